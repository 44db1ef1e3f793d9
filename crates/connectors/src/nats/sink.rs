//! Publishes alerts to a subject. The server drops a repeat by its id.

use async_nats::jetstream::Context;
use async_nats::jetstream::message::PublishMessage;
use async_trait::async_trait;
use futures::future::BoxFuture;

use super::client::connect;
use crate::connector::{Outgoing, Sink};
use crate::failure::Result;
use crate::options::Options;

pub fn open(options: &Options) -> BoxFuture<'_, Result<Box<dyn Sink>>> {
    Box::pin(async { Ok(Box::new(Publisher::connect(options).await?) as _) })
}

struct Publisher {
    context: Context,
    subject: String,
}

impl Publisher {
    async fn connect(options: &Options) -> Result<Self> {
        Ok(Self { context: connect(options).await?, subject: options.get("subject").unwrap_or_default().into() })
    }
}

#[async_trait]
impl Sink for Publisher {
    /// One at a time, since a later one could be stored while an earlier one fails.
    async fn deliver(&mut self, alerts: &[Outgoing]) -> Result<usize> {
        let message = PublishMessage::build().message_id(&alerts[0].id).payload(alerts[0].body.clone());
        let stored = async { self.context.send_publish(self.subject.clone(), message).await?.await }.await;
        Ok(stored.map(|_| 1).map_err(|cause| format!("cannot publish to `{}`: {cause}", self.subject))?)
    }
}
