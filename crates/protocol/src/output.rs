//! From an accumulator to a node: a shard's alerts and rejects.

use std::cmp::Ordering;

use bytes::Bytes;
use epzilla_model::{Name, Position, Rank, Time};
use serde::{Deserialize, Serialize};

use epzilla_common::{MemberId, ShardId};

/// A long poll, answered once there are records from `from` on, or the frontier is past `from.position`.
///
/// `Gone` says that the replica no longer has them. `Unavailable` says that the node does not run the shard yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReadOutput {
    pub shard: ShardId,
    pub from: Place,
    pub reader: MemberId,
    /// The reader has everything before it durably. A node keeps its output until all who are in sync have it.
    pub durable: Position,
}

/// A place in a shard's output. It means the same at every replica.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub position: Position,
    /// How many of that position's records are before it.
    pub seen: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct OutputPage {
    /// In `Record::order`.
    pub records: Vec<Record>,
    /// Where to go on. Its position is the frontier: nothing more comes before it.
    pub next: Place,
}

/// An alert or a reject on its way to the alert log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub position: Position,
    /// `None` for a reject.
    pub time: Option<Time>,
    /// For a batch's reject, `tie` is its number among them.
    pub rank: Rank,
    pub item: Item,
}

/// What the alert log keeps of a record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    pub is_reject: bool,
    /// The trigger, or whatever rejected the record.
    pub name: Name,
    pub owner: Name,
    /// That of its trigger at the time.
    pub sink: Option<Name>,
    /// One JSON object as `epzilla run` writes it, without a line end.
    pub json: Bytes,
}

impl Record {
    /// The order of the alert log. Alerts are in the order of `epzilla run`, after their position's rejects.
    pub fn order(&self, other: &Self) -> Ordering {
        fn key(record: &Record) -> impl Ord {
            (record.position, !record.item.is_reject, record.time, &record.item.name, record.rank, &record.item.json)
        }
        key(self).cmp(&key(other))
    }
}
