//! Publishes alerts to a topic, each with its trigger as the key.

use async_trait::async_trait;
use futures::future::BoxFuture;
use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord};

use super::client::{config, unusable};
use crate::connector::{Outgoing, Sink};
use crate::failure::Result;
use crate::options::Options;

const MOST_IN_FLIGHT: usize = 1_000;

pub fn open(options: &Options) -> BoxFuture<'_, Result<Box<dyn Sink>>> {
    Box::pin(async { Ok(Box::new(Publisher::new(options)?) as _) })
}

struct Publisher {
    config: ClientConfig,
    producer: Option<FutureProducer>,
    topic: String,
}

impl Publisher {
    fn new(options: &Options) -> Result<Self> {
        let mut config = config(options)?;
        config
            .set("enable.idempotence", "true")
            .set("enable.gapless.guarantee", "true")
            .set("message.timeout.ms", "10000");
        config.set("partitioner", "murmur2_random");
        Ok(Self { config, producer: None, topic: options.get("topic").unwrap_or_default().into() })
    }
}

#[async_trait]
impl Sink for Publisher {
    /// A producer that has failed is not used again, since the error may be fatal to it.
    async fn deliver(&mut self, alerts: &[Outgoing]) -> Result<usize> {
        let producer = self.producer.take().map_or_else(|| self.config.create(), Ok).map_err(unusable)?;
        let send = |alert: &Outgoing| {
            let headers = OwnedHeaders::new().insert(Header { key: "id", value: Some(&alert.id) });
            let record = FutureRecord::to(&self.topic).key(&alert.trigger).payload(&alert.body[..]).headers(headers);
            FutureProducer::send_result(&producer, record).map_err(|(error, _)| error)
        };
        let failed = |error: KafkaError| format!("cannot publish to `{}`: {error}", self.topic);
        let mut sent = vec![send(&alerts[0]).map_err(failed)?];
        sent.extend(alerts[1..].iter().take(MOST_IN_FLIGHT).map_while(|alert| send(alert).ok()));
        let count = sent.len();
        for (done, delivery) in sent.into_iter().enumerate() {
            if let Err((error, _)) = delivery.await? {
                return if done > 0 { Ok(done) } else { Err(failed(error).into()) };
            }
        }
        self.producer = Some(producer);
        Ok(count)
    }
}
