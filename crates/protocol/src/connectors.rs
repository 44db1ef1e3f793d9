//! Between the dispatchers and the leaders that feed sinks and read from brokers.

use std::collections::BTreeMap;
use std::time::Duration;

use epzilla_model::{Digest, Name, Time};
use serde::{Deserialize, Serialize};

/// Of a stream or table. It sees every batch that has been acknowledged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GetOffsets {
    pub stream: Name,
}

/// Where a stream goes on in its broker. They are stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Offsets {
    /// The topic or stream that they are of.
    pub origin: String,
    /// When that was created, in seconds, where the broker says so.
    pub created: Option<i64>,
    /// By partition.
    pub next: BTreeMap<i32, u64>,
    /// By which the source recognises the last message, where an offset alone does not do that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mark: Option<u64>,
    /// How many messages have been read.
    #[serde(default)]
    pub messages: u64,
    /// When the broker was last found to have lost the session in which it keeps the messages.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session_lost: Option<Time>,
}

impl Offsets {
    /// What a `Bookmark` follows. Stored logs hold it, so it covers these three fields whatever others are added.
    pub fn digest(&self) -> Digest {
        Digest::of(&(&self.origin, self.created, &self.next))
    }
}

/// Goes into the log with a batch, which is refused unless the stream's offsets are those that it follows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bookmark {
    pub follows: Digest,
    pub offsets: Offsets,
}

/// A dispatcher answers for the sources that it runs, and an accumulator for the sinks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GetHealth {}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Health {
    /// Why the last attempt has failed, until one succeeds.
    pub error: Option<String>,
    /// The attempts that have failed since then.
    pub failures: u64,
    /// Of a source: the last time at which it had delivered all that its broker had.
    #[serde(default)]
    pub at_end: Option<Time>,
    /// Of a sink: the alerts that it has read and not delivered yet, and how long the first of them has waited.
    #[serde(default)]
    pub waiting: Option<(u64, Duration)>,
}
