//! What a connector implements. It moves bytes, and knows neither how they are read nor how they were written.

use std::collections::BTreeMap;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;

use crate::failure::Result;
use crate::options::{Options, Rule};

/// A source gives about this much at a time.
pub const PORTION_MESSAGES: usize = 4_096;
pub const PORTION_BYTES: usize = 4 << 20;

/// One kind of outside system, which may be a sink, a source or both.
pub struct Connector {
    /// What a sink's `type` or a stream's `source` says to choose it.
    pub name: &'static str,
    pub sink: Option<Factory<dyn Sink>>,
    pub source: Option<Factory<dyn Source>>,
}

/// The options that a sink or source takes, and how it is opened with them.
pub struct Factory<T: ?Sized> {
    pub rules: &'static [Rule],
    /// The options have passed the rules.
    pub open: fn(&Options) -> BoxFuture<'_, Result<Box<T>>>,
}

/// An alert, rendered for a sink.
pub struct Outgoing {
    pub id: String,
    #[cfg_attr(not(feature = "kafka"), expect(dead_code))]
    pub trigger: String,
    pub body: Bytes,
}

#[async_trait]
pub trait Sink: Send {
    /// Is given at least one. Returns how many of the first have surely arrived, which is at least one.
    async fn deliver(&mut self, alerts: &[Outgoing]) -> Result<usize>;
}

pub struct Message {
    pub offset: u64,
    pub body: Bytes,
}

/// What a source says of one partition.
pub enum News {
    Message(Message),
    /// The broker no longer has the offsets from `from` on, and goes on at `to`.
    Gap {
        from: u64,
        to: u64,
    },
    /// It has nothing more for now, and nothing for us before this offset.
    End(u64),
}

/// Numbered partitions of messages, each of which can be read from any offset that the broker still has.
#[async_trait]
pub trait Source: Send {
    /// What it reads, such as a topic's name. Stored offsets hold only while this stays the same.
    fn name(&self) -> &str;
    /// Of each partition, the oldest offset that the broker has, and the one after its last.
    fn extents(&self) -> BTreeMap<i32, (u64, u64)>;
    /// Tells it from an earlier one of the same name, if the broker can.
    fn created(&self) -> Option<i64>;
    async fn begin(&mut self, offsets: &BTreeMap<i32, u64>) -> Result<()>;
    /// With the partition of each. It waits a moment at most, and reads no more of the partitions that are `full`.
    async fn next(&mut self, full: &[i32]) -> Result<Vec<(i32, News)>>;
    /// What is amiss with the broker, while the source itself waits for it.
    fn trouble(&self) -> Option<String>;
    /// Whether the broker still has nothing after these offsets. For a source that is told of an end only once.
    async fn confirms_end(&mut self, _offsets: &BTreeMap<i32, u64>) -> bool {
        true
    }
}
