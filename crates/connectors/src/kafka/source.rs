//! Reads a topic.
//!
//! The reader assigns itself every partition and joins no group, so there are no rebalances. Offsets that compaction or
//! transactions leave out are no gap.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use epzilla_model::Time;
use epzilla_protocol::connectors::Offsets;
use futures::future::BoxFuture;
use rdkafka::consumer::{BaseConsumer, Consumer as _};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::{BorrowedHeaders, BorrowedMessage, Headers};
use rdkafka::{Message as _, Offset, TopicPartitionList};
use tokio::task::spawn_blocking;
use tokio::time::Instant;

use super::client::{Context, Shared, config, unusable};
use crate::connector::{Beginning, Message, News, PORTION_BYTES, PORTION_MESSAGES, Source};
use crate::failure::Result;
use crate::options::Options;

const ANSWER_WITHIN: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(100);
/// A handshake that fails is reported without pause.
const HEAR_FOR: Duration = Duration::from_millis(500);
/// For new partitions, and for whether the brokers answer.
const LOOK_EVERY: Duration = Duration::from_secs(5);
const CONFIRM_EVERY: Duration = Duration::from_millis(500);

const SETTINGS: &[(&str, &str)] = &[
    // librdkafka wants a group's id even if it joins none.
    ("group.id", "epzilla"),
    ("enable.auto.commit", "false"),
    ("auto.offset.reset", "error"),
    ("enable.partition.eof", "true"),
    ("fetch.wait.max.ms", "100"),
    // By default it stops fetching for a second whenever its queue has been full.
    ("fetch.queue.backoff.ms", "10"),
    ("isolation.level", "read_committed"),
];

type Consumer = BaseConsumer<Shared>;

pub fn open(options: &Options) -> BoxFuture<'_, Result<Box<dyn Source>>> {
    Box::pin(async {
        let consumer =
            config(options, SETTINGS)?.create_with_context(Shared(Context::new(options)?)).map_err(unusable)?;
        Ok(Box::new(Reader {
            consumer: Some(Arc::new(consumer)),
            topic: options.get("topic").unwrap_or_default().into(),
            starts_at_end: options.says("start", "latest"),
            partitions: 0,
            paused: Vec::new(),
            looked: Instant::now(),
            trouble: None,
            busy: Instant::now(),
            ends: None,
        }) as _)
    })
}

struct Reader {
    /// `None` only while it is dropped.
    consumer: Option<Arc<Consumer>>,
    topic: String,
    starts_at_end: bool,
    partitions: usize,
    paused: Vec<i32>,
    looked: Instant,
    trouble: Option<String>,
    /// When it last had news or asked for the ends, and the ends with since when they have been so.
    busy: Instant,
    ends: Option<(Vec<u64>, Instant)>,
}

impl Reader {
    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Consumer, &str) -> KafkaResult<T> + Send + 'static,
    ) -> Result<T> {
        let (consumer, topic) = (self.consumer.clone().ok_or("it is closed")?, self.topic.clone());
        let work = move || {
            work(&consumer, &topic)
                .map_err(|error| format!("cannot read `{topic}`: {}", consumer.context().0.explain(&error)))
        };
        Ok(spawn_blocking(work).await??)
    }
}

/// Closing it blocks.
impl Drop for Reader {
    fn drop(&mut self) {
        let consumer = self.consumer.take();
        std::thread::spawn(move || drop(consumer));
    }
}

fn partitions(consumer: &Consumer, topic: &str) -> KafkaResult<Vec<i32>> {
    match consumer.fetch_metadata(Some(topic), ANSWER_WITHIN)?.topics() {
        [found] if found.error().is_none() => Ok(found.partitions().iter().map(|partition| partition.id()).collect()),
        found => {
            let code = found.first().and_then(|found| found.error()).map_or(RDKafkaErrorCode::UnknownTopic, Into::into);
            Err(KafkaError::MetadataFetch(code))
        }
    }
}

/// Before any partition is assigned. Only a poll makes it ask for a token, and brings its reports.
fn extents(consumer: &Consumer, topic: &str) -> KafkaResult<BTreeMap<i32, (u64, u64)>> {
    let hear = || {
        let begun = Instant::now();
        while consumer.poll(POLL).is_some() && begun.elapsed() < HEAR_FOR {}
    };
    let extent = |number| {
        consumer.fetch_watermarks(topic, number, ANSWER_WITHIN).map(|(low, high)| (number, (low as u64, high as u64)))
    };
    hear();
    let extents = partitions(consumer, topic).and_then(|all| all.into_iter().map(extent).collect::<KafkaResult<_>>());
    if extents.is_err() {
        hear();
    }
    extents
}

fn list(topic: &str, partitions: impl IntoIterator<Item = (i32, Offset)>) -> KafkaResult<TopicPartitionList> {
    TopicPartitionList::from_topic_map(
        &partitions.into_iter().map(|(number, offset)| ((topic.into(), number), offset)).collect(),
    )
}

fn message(record: &BorrowedMessage) -> Message {
    let header = |headers: &BorrowedHeaders, at| {
        // The library panics on a name that is not UTF-8, which no column can name.
        let header = catch_unwind(AssertUnwindSafe(|| headers.get(at))).ok()?;
        Some((header.key.into(), Bytes::copy_from_slice(header.value?)))
    };
    let headers = record.headers().into_iter().flat_map(|all| (0..all.count()).filter_map(move |at| header(all, at)));
    Message {
        offset: record.offset() as u64,
        mark: None,
        body: record.payload().map(Bytes::copy_from_slice),
        key: record.key().map(Bytes::copy_from_slice),
        topic: Some(record.topic().into()),
        headers: headers.collect(),
        time: record.timestamp().to_millis().map(|millis| Time(millis.saturating_mul(1_000))),
    }
}

fn poll(consumer: &Consumer) -> KafkaResult<Vec<(i32, News)>> {
    use RDKafkaErrorCode::*;
    let (mut news, mut bytes) = (Vec::new(), 0);
    while news.len() < PORTION_MESSAGES && bytes < PORTION_BYTES {
        match consumer.poll(if news.is_empty() { POLL } else { Duration::ZERO }) {
            None => break,
            Some(Ok(record)) => {
                bytes += record.payload_len() + record.key_len();
                news.push((record.partition(), News::Message(message(&record))));
            }
            Some(Err(KafkaError::PartitionEOF(partition))) => news.push((partition, News::END)),
            // They are about one broker, to which it reconnects by itself. The next look shows whether any answers.
            Some(Err(KafkaError::MessageConsumption(
                BrokerTransportFailure | AllBrokersDown | Resolve | OperationTimedOut | Authentication | SSL,
            ))) => break,
            Some(Err(error)) => return Err(error),
        }
    }
    if !news.is_empty() {
        // Its position is also past the transactions' markers, which are never given as messages.
        let positions = consumer.position()?;
        news.extend(positions.elements().iter().filter_map(|it| match it.offset() {
            Offset::Offset(next) => {
                Some((it.partition(), News::Passed { next: next as u64, mark: None, is_end: false }))
            }
            _ => None,
        }));
    }
    Ok(news)
}

#[async_trait]
impl Source for Reader {
    async fn begin(&mut self, stored: &Offsets, _: i64) -> Result<Beginning> {
        let extents = self.with(extents).await?;
        let beginning = Beginning::resume(format!("kafka:{}", self.topic), stored, &extents, self.starts_at_end, false);
        let offsets = beginning.offsets.next.iter().map(|(&number, &next)| (number, Offset::Offset(next as i64)));
        let offsets = Vec::from_iter(offsets);
        self.partitions = offsets.len();
        self.with(move |consumer, topic| consumer.assign(&list(topic, offsets)?)).await.map(|()| beginning)
    }

    async fn next(&mut self, full: &[i32]) -> Result<Vec<(i32, News)>> {
        if self.looked.elapsed() >= LOOK_EVERY {
            let found = self.with(partitions).await;
            if found.as_ref().is_ok_and(|found| found.len() != self.partitions) {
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

    /// Compaction may have taken the last records, which are then never given. So ends that stay as they are count too.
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
