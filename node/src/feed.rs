//! Reads the log from the dispatchers.

use epzilla_common::LogIndex;
use epzilla_common::rpc::{Answer, Cause, POLL};
use epzilla_model::codec::tagged;
use epzilla_protocol::log::{LogPage, ReadLargeStep, ReadLog};
use tokio::time::sleep;

use crate::fetch::{Lack, Patience};
use crate::node::Node;

impl Node {
    pub async fn read_log(&self, request: &ReadLog) -> Answer<LogPage> {
        let page = self.dispatchers.call(request).await?;
        if page.is_before_large { self.read_large_step(page.next).await } else { Ok(page) }
    }

    /// For a request that reaches back.
    pub async fn read_retained(&self, request: &ReadLog, patience: Patience) -> Result<LogPage, Lack> {
        loop {
            match self.read_log(request).await {
                Ok(page) => return Ok(page),
                Err(_) if matches!(patience, Patience::None) || self.has_run_out(patience) => return Err(Lack::Gone),
                Err(_) => sleep(POLL / 4).await,
            }
        }
    }

    async fn read_large_step(&self, index: LogIndex) -> Answer<LogPage> {
        let (mut whole, mut digest) = (Vec::new(), None);
        loop {
            let Some(piece) = self.dispatchers.call(&ReadLargeStep { index, offset: whole.len() }).await? else {
                continue;
            };
            if digest.replace(piece.digest).is_some_and(|earlier| earlier != piece.digest) {
                whole.clear();
                continue;
            }
            whole.extend_from_slice(&piece.bytes);
            if piece.is_last {
                let page = self.member.host().work(move || tagged::decode(&whole)).await;
                return page.map_err(|cause| Cause::Invalid.because(cause));
            }
        }
    }
}
