//! On the leader: gives events their `METADATA FROM 'arrival_time'`, in the order in which they enter the log.

use std::sync::Arc;

use bytes::Bytes;
use epzilla_catalog::Input;
use epzilla_common::rpc::{Answer, Cause};
use epzilla_model::{Batch, Derivation, Schema, Time, codec};
use tokio::sync::MutexGuard;

use super::Service;
use crate::state_machine::{Content, StateMachine, Submission};

/// Of an encoded batch.
pub fn stamped(schema: &Schema, batch: Bytes, arrival: Time) -> Result<Bytes, codec::Error> {
    if schema.arrival_column().is_none() {
        return Ok(batch);
    }
    let mut batch: Batch = codec::decode(&batch)?;
    Derivation::of(schema).stamp(&mut batch, arrival);
    Ok(codec::encode(&batch).into())
}

impl Service {
    /// The batch must be proposed before the guard goes.
    pub async fn with_arrival_time(
        &self,
        submission: Arc<Submission>,
    ) -> Answer<(Arc<Submission>, Option<MutexGuard<'_, ()>>)> {
        let (catalog, Ok(content)) = (self.catalog(), &submission.content) else { return Ok((submission, None)) };
        // One of another version will be decoded again.
        let input = catalog.get::<Input>(&content.target).filter(|input| input.version == content.version);
        let schema = input.and_then(|input| self.schemas.of(input).ok());
        let Some(schema) = schema.filter(|schema| schema.arrival_column().is_some()) else {
            return Ok((submission, None));
        };
        let (turn, batch) = (self.stamping.lock().await, content.batch.clone());
        let arrival = self.member.host().now().max(self.applied.with(StateMachine::arrival));
        let batch = self.member.host().work(move || stamped(&schema, batch, arrival)).await;
        let content = Ok(Content { batch: batch.map_err(|cause| Cause::Invalid.because(cause))?, ..content.clone() });
        Ok((Arc::new(Submission { content, ..*submission }), Some(turn)))
    }
}
