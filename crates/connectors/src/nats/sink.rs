//! Publishes alerts to a subject. The server drops a repeat by its id.

use std::error::Error;

use async_nats::jetstream::context::PublishErrorKind;
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::{self, Context, ErrorCode};
use async_trait::async_trait;
use futures::future::BoxFuture;

use super::client::connect;
use crate::connector::Sink;
use crate::failure::{Failure, Result};
use crate::options::Options;
use crate::sink::Outgoing;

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
    async fn deliver(&self, alerts: &[Outgoing]) -> Result<usize> {
        let message = PublishMessage::build().message_id(alerts[0].delivery_id()).payload(alerts[0].json.clone());
        let stored = async { self.context.send_publish(self.subject.clone(), message).await?.await }.await;
        stored.map(|_| 1).map_err(|cause| {
            let code = cause.source().and_then(|it| it.downcast_ref()).map(jetstream::Error::error_code);
            let is_refusal = cause.kind() == PublishErrorKind::MaxPayloadExceeded
                || code == Some(ErrorCode::STREAM_MESSAGE_EXCEEDS_MAXIMUM);
            Failure { is_refusal, ..format!("cannot publish to `{}`: {cause}", self.subject).into() }
        })
    }
}
