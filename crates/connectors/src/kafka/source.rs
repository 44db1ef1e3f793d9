//! Reads a topic.
//!
//! The reader assigns itself every partition and joins no group, so there are no rebalances. Offsets that compaction or
//! transactions leave out are no gap.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{Message as _, Offset, TopicPartitionList};
use tokio::task::spawn_blocking;
use tokio::time::Instant;

use super::client::{config, unusable};
use crate::connector::{Message, News, PORTION_BYTES, PORTION_MESSAGES, Source};
use crate::failure::Result;
use crate::options::Options;

const ANSWER_WITHIN: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(100);
/// For new partitions, and for whether the brokers answer.
const LOOK_EVERY: Duration = Duration::from_secs(5);
const CONFIRM_EVERY: Duration = Duration::from_millis(500);

pub fn open(options: &Options) -> BoxFuture<'_, Result<Box<dyn Source>>> {
    Box::pin(async { Ok(Box::new(Reader::connect(options).await?) as _) })
}

struct Reader {
    /// `None` only while it is dropped.
    consumer: Option<Arc<BaseConsumer>>,
    topic: String,
    extents: BTreeMap<i32, (u64, u64)>,
    paused: Vec<i32>,
    looked: Instant,
    trouble: Option<String>,
    /// When it last had news or asked for the ends, and the ends with since when they have been so.
    busy: Instant,
    ends: Option<(Vec<u64>, Instant)>,
}

impl Reader {
    async fn connect(options: &Options) -> Result<Self> {
        let mut config = config(options)?;
        // librdkafka wants a group's id even if it joins none.
        config.set("group.id", "epzilla").set("enable.auto.commit", "false").set("auto.offset.reset", "error");
        config
            .set("enable.partition.eof", "true")
            .set("fetch.wait.max.ms", "100")
            .set("isolation.level", "read_committed");
        let (consumer, topic) =
            (Some(Arc::new(config.create().map_err(unusable)?)), options.get("topic").unwrap_or_default().into());
        let mut reader = Self {
            consumer,
            topic,
            extents: BTreeMap::new(),
            paused: Vec::new(),
            looked: Instant::now(),
            trouble: None,
            busy: Instant::now(),
            ends: None,
        };
        let extents = reader.with(|consumer, topic| {
            let extent = |number| {
                consumer
                    .fetch_watermarks(topic, number, ANSWER_WITHIN)
                    .map(|(low, high)| (number, (low as u64, high as u64)))
            };
            partitions(consumer, topic)?.into_iter().map(extent).collect()
        });
        reader.extents = extents.await?;
        Ok(reader)
    }

    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&BaseConsumer, &str) -> KafkaResult<T> + Send + 'static,
    ) -> Result<T> {
        let (consumer, topic) = (self.consumer.clone().ok_or("it is closed")?, self.topic.clone());
        Ok(spawn_blocking(move || work(&consumer, &topic))
            .await?
            .map_err(|error| format!("cannot read `{}`: {error}", self.topic))?)
    }
}

/// Closing it blocks.
impl Drop for Reader {
    fn drop(&mut self) {
        let consumer = self.consumer.take();
        std::thread::spawn(move || drop(consumer));
    }
}

fn partitions(consumer: &BaseConsumer, topic: &str) -> KafkaResult<Vec<i32>> {
    match consumer.fetch_metadata(Some(topic), ANSWER_WITHIN)?.topics() {
        [found] if found.error().is_none() => Ok(found.partitions().iter().map(|partition| partition.id()).collect()),
        found => {
            let code = found.first().and_then(|found| found.error()).map_or(RDKafkaErrorCode::UnknownTopic, Into::into);
            Err(KafkaError::MetadataFetch(code))
        }
    }
}

fn list(topic: &str, partitions: impl IntoIterator<Item = (i32, Offset)>) -> KafkaResult<TopicPartitionList> {
    TopicPartitionList::from_topic_map(
        &partitions.into_iter().map(|(number, offset)| ((topic.into(), number), offset)).collect(),
    )
}

fn poll(consumer: &BaseConsumer) -> KafkaResult<Vec<(i32, News)>> {
    let (mut news, mut bytes) = (Vec::new(), 0);
    while news.len() < PORTION_MESSAGES && bytes < PORTION_BYTES {
        match consumer.poll(if news.is_empty() { POLL } else { Duration::ZERO }) {
            None => break,
            Some(Ok(message)) => {
                let (offset, body) =
                    (message.offset() as u64, Bytes::copy_from_slice(message.payload().unwrap_or_default()));
                bytes += body.len();
                news.push((message.partition(), News::Message(Message { offset, body })));
            }
            Some(Err(KafkaError::PartitionEOF(partition))) => news.push((partition, News::End(0))),
            // It reconnects by itself.
            Some(Err(KafkaError::MessageConsumption(
                RDKafkaErrorCode::BrokerTransportFailure | RDKafkaErrorCode::AllBrokersDown,
            ))) => break,
            Some(Err(error)) => return Err(error),
        }
    }
    Ok(news)
}

#[async_trait]
impl Source for Reader {
    fn name(&self) -> &str {
        &self.topic
    }

    fn extents(&self) -> BTreeMap<i32, (u64, u64)> {
        self.extents.clone()
    }

    fn created(&self) -> Option<i64> {
        None
    }

    async fn begin(&mut self, offsets: &BTreeMap<i32, u64>) -> Result<()> {
        let offsets: Vec<_> =
            offsets.iter().map(|(&number, &offset)| (number, Offset::Offset(offset as i64))).collect();
        self.with(move |consumer, topic| consumer.assign(&list(topic, offsets)?)).await
    }

    async fn next(&mut self, full: &[i32]) -> Result<Vec<(i32, News)>> {
        if self.looked.elapsed() >= LOOK_EVERY {
            let found = self.with(partitions).await;
            if found.as_ref().is_ok_and(|found| found.len() != self.extents.len()) {
                return Err("the topic has other partitions now, so reading starts again".into());
            }
            (self.looked, self.trouble) = (Instant::now(), found.err().map(|failure| failure.message));
        }
        let lacking = |all: &[i32], others: &[i32]| {
            Vec::from_iter(all.iter().filter(|it| !others.contains(it)).map(|&it| (it, Offset::Invalid)))
        };
        let (pause, resume) = (lacking(full, &self.paused), lacking(&self.paused, full));
        self.paused = full.into();
        let news = self.with(move |consumer, topic| {
            if !pause.is_empty() || !resume.is_empty() {
                consumer.pause(&list(topic, pause)?)?;
                consumer.resume(&list(topic, resume)?)?;
            }
            poll(consumer)
        });
        let news = news.await?;
        if !news.is_empty() {
            self.busy = Instant::now();
        }
        Ok(news)
    }

    /// A transaction's marker may be last, which is never delivered. So ends that stay as they are count too.
    async fn confirms_end(&mut self, offsets: &BTreeMap<i32, u64>) -> bool {
        if self.busy.elapsed() < CONFIRM_EVERY {
            return false;
        }
        let numbers = Vec::from_iter(offsets.keys().copied());
        let ends = self.with(move |consumer, topic| {
            let end = |number| Ok(consumer.fetch_watermarks(topic, number, ANSWER_WITHIN)?.1 as u64);
            numbers.into_iter().map(end).collect::<KafkaResult<Vec<_>>>()
        });
        let (ends, now) = (ends.await.ok(), Instant::now());
        let known = self.ends.take().filter(|(known, _)| Some(known) == ends.as_ref());
        (self.busy, self.ends) = (now, known.or(ends.map(|ends| (ends, now))));
        self.ends.as_ref().is_some_and(|(ends, since)| {
            ends.iter().zip(offsets.values()).all(|(end, next)| end <= next) || now - *since >= LOOK_EVERY
        })
    }

    fn trouble(&self) -> Option<String> {
        self.trouble.clone()
    }
}
