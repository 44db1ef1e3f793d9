//! Publishes alerts to a topic. The key is the incident of an alert that has one, and else its trigger.

use async_trait::async_trait;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use rdkafka::ClientConfig;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord};

use super::client::{Context, Shared, config, unusable};
use crate::connector::Sink;
use crate::failure::{Failure, Result};
use crate::options::Options;
use crate::sink::Outgoing;

const SETTINGS: &[(&str, &str)] = &[
    ("enable.idempotence", "true"),
    ("enable.gapless.guarantee", "true"),
    ("message.timeout.ms", "10000"),
    ("partitioner", "murmur2_random"),
];

pub fn open(options: &Options) -> BoxFuture<'_, Result<Box<dyn Sink>>> {
    Box::pin(async {
        let (config, context) = (config(options, SETTINGS)?, Shared(Context::new(options)?));
        let topic = options.get("topic").unwrap_or_default().into();
        Ok(Box::new(Publisher { config, context, producer: Mutex::default(), topic }) as _)
    })
}

struct Publisher {
    config: ClientConfig,
    context: Shared,
    producer: Mutex<Option<FutureProducer<Shared>>>,
    topic: String,
}

impl Publisher {
    fn failure(&self, error: KafkaError) -> Failure {
        use RDKafkaErrorCode::{InvalidRecord, MessageBatchTooLarge, MessageSizeTooLarge};
        let is_refusal =
            matches!(error.rdkafka_error_code(), Some(MessageSizeTooLarge | MessageBatchTooLarge | InvalidRecord));
        Failure {
            is_refusal,
            ..format!("cannot publish to `{}`: {}", self.topic, self.context.0.explain(&error)).into()
        }
    }
}

/// Closing a producer waits for its thread, which may be waiting for a token.
fn close(producer: Option<FutureProducer<Shared>>) {
    std::thread::spawn(move || drop(producer));
}

impl Drop for Publisher {
    fn drop(&mut self) {
        close(self.producer.get_mut().take());
    }
}

#[async_trait]
impl Sink for Publisher {
    /// A producer that has failed is not used again, since the error may be fatal to it.
    async fn deliver(&self, alerts: &[Outgoing]) -> Result<usize> {
        let create = || self.config.create_with_context(self.context.clone()).map_err(unusable);
        let known = self.producer.lock().clone();
        let producer: FutureProducer<Shared> = known.map_or_else(create, Ok)?;
        let send = |alert: &Outgoing| {
            let key = alert.incident.map_or_else(|| alert.trigger().into(), |incident| incident.to_string());
            let headers = OwnedHeaders::new().insert(Header { key: "id", value: Some(&alert.delivery_id()) });
            let record = FutureRecord::to(&self.topic).key(&key).payload(&alert.json[..]).headers(headers);
            producer.send_result(record).map_err(|(error, _)| error)
        };
        let mut sent = Vec::new();
        let unsent = alerts.iter().try_for_each(|alert| send(alert).map(|it| sent.push(it))).err();
        *self.producer.lock() = Some(producer);
        let (mut done, mut failed) = (0, unsent.filter(|_| sent.is_empty()));
        for delivery in sent {
            failed = delivery.await?.err().map(|(error, _)| error);
            if failed.is_some() {
                break;
            }
            done += 1;
        }
        if failed.is_some() {
            close(self.producer.lock().take());
        }
        failed.filter(|_| done == 0).map_or(Ok(done), |error| Err(self.failure(error)))
    }
}
