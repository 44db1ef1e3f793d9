//! What a connector implements. A source only moves bytes, and a sink only says how its receiver wants an alert.

use std::collections::BTreeMap;

use async_trait::async_trait;
use bytes::Bytes;
use epzilla_model::Time;
use epzilla_protocol::connectors::Offsets;
use futures::future::BoxFuture;

use crate::failure::Result;
use crate::options::{Options, Rules};
use crate::sink::Outgoing;

/// A source gives about this much at a time.
pub const PORTION_MESSAGES: usize = 4_096;
pub const PORTION_BYTES: usize = 4 << 20;

/// One kind of outside system, which may be a sink, a source or both.
pub struct Connector {
    /// What a sink's `type` or a stream's `source` says to choose it.
    pub name: &'static str,
    pub sink: Option<SinkKind>,
    pub source: Option<SourceKind>,
}

/// The options have passed the rules.
pub type Open<T> = fn(&Options) -> BoxFuture<'_, Result<Box<T>>>;

pub struct SinkKind {
    pub rules: Rules,
    pub open: Open<dyn Sink>,
    pub receiver: Receiver,
    /// How many deliveries may be under way, how many alerts one may have, and how many alerts may go in a second.
    pub concurrency: usize,
    pub batch: usize,
    pub rate: Option<f64>,
}

/// What is at the other end of a sink.
#[derive(Clone, Copy, PartialEq)]
pub enum Receiver {
    /// It expects only alerts, and all in one order, unless the options say otherwise.
    Program,
    /// People, who are also told of withdrawals.
    Chat,
    /// It keeps incidents open until they are closed. Only the alerts of one incident have an order.
    Pager,
}

#[async_trait]
pub trait Sink: Send + Sync {
    /// Is given at least one. Returns how many of the first have surely arrived, which is at least one.
    async fn deliver(&self, alerts: &[Outgoing]) -> Result<usize>;
}

pub struct SourceKind {
    pub rules: Rules,
    pub open: Open<dyn Source>,
    /// Senders come to it. So it runs on every dispatcher, and has no offsets to keep.
    pub listens: bool,
    /// Makes the JSON of a message's text, if that is in a protocol's own form.
    pub parse: Option<fn(&str, &Message) -> String>,
}

#[derive(Clone, Default)]
pub struct Message {
    pub offset: u64,
    /// As in `Offsets`.
    pub mark: Option<u64>,
    /// `None` for a tombstone.
    pub body: Option<Bytes>,
    pub key: Option<Bytes>,
    pub topic: Option<String>,
    pub headers: Vec<(String, Bytes)>,
    /// The broker's, or else that at which it was received.
    pub time: Option<Time>,
}

/// What a source says of one partition.
pub enum News {
    Message(Message),
    /// The broker no longer has the offsets from `from` on, and goes on at `to`.
    Gap {
        from: u64,
        to: u64,
    },
    /// Something is lost or unreadable, and to stop would only lose more.
    Mishap {
        why: String,
        record: String,
    },
    /// It has nothing for us before this offset. With `is_end` it has nothing more for now.
    Passed {
        next: u64,
        mark: Option<u64>,
        is_end: bool,
    },
}

impl News {
    pub const END: Self = Self::Passed { next: 0, mark: None, is_end: true };
}

/// Where a source begins to read, and what it has found on the way there.
pub struct Beginning {
    pub offsets: Offsets,
    pub news: Vec<(i32, News)>,
}

/// Numbered partitions of messages.
#[async_trait]
pub trait Source: Send {
    /// `stored` may be of another origin, or blank. `identity` is the same at every dispatcher, and only for this input.
    async fn begin(&mut self, stored: &Offsets, identity: i64) -> Result<Beginning>;

    /// With the partition of each. It waits a moment at most, and reads no more of the partitions that are `full`.
    async fn next(&mut self, full: &[i32]) -> Result<Vec<(i32, News)>>;

    /// All before these offsets is durable.
    async fn acknowledge(&mut self, _offsets: &BTreeMap<i32, u64>) -> Result<()> {
        Ok(())
    }

    /// What is amiss with the broker, while the source itself waits for it.
    fn trouble(&self) -> Option<String> {
        None
    }

    /// Whether the broker still has nothing after these offsets. For a source that is told of an end only once.
    async fn confirms_end(&mut self, _offsets: &BTreeMap<i32, u64>) -> bool {
        true
    }
}

impl Beginning {
    /// Of one partition that has no place to go back to.
    pub fn at(origin: String, next: u64) -> Self {
        Self { offsets: Offsets { origin, next: [(0, next)].into(), ..Offsets::default() }, news: Vec::new() }
    }

    /// In a broker that can be read from any offset. `extents` has each partition's oldest offset, and the one after
    /// its last. A partition that is new to us is read from its start.
    pub fn resume(
        origin: String,
        stored: &Offsets,
        extents: &BTreeMap<i32, (u64, u64)>,
        starts_at_end: bool,
        is_created_anew: bool,
    ) -> Self {
        let (stored, mut news) = (Some(stored).filter(|stored| stored.origin == origin), Vec::new());
        let start =
            |(&partition, &(first, end)): (&i32, &(u64, u64))| match stored.map(|stored| stored.next.get(&partition)) {
                Some(Some(&next)) if !is_created_anew && (first..=end).contains(&next) => (partition, next),
                Some(Some(&from)) => {
                    news.push((partition, News::Gap { from, to: first }));
                    (partition, first)
                }
                None if starts_at_end => (partition, end),
                _ => (partition, first),
            };
        let next = extents.iter().map(start).collect();
        Self { offsets: Offsets { origin, next, ..stored.cloned().unwrap_or_default() }, news }
    }
}
