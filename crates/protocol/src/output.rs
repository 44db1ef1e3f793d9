//! From an accumulator to a node: a shard's alerts and rejects.

use std::cmp::Ordering;

use epzilla_alerts::Item;
use epzilla_alerts::page::Keyed;
use epzilla_model::{Position, Rank};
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
    #[serde(with = "epzilla_alerts::page")]
    pub records: Vec<Record>,
    /// Where to go on. Its position is the frontier: nothing more comes before it.
    pub next: Place,
}

/// An alert or a reject on its way to the alert log.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub position: Position,
    /// For a batch's reject, `tie` is its number among them.
    pub rank: Rank,
    pub item: Item,
}

impl Record {
    /// The order of the alert log. Alerts are in the order of `epzilla run`, after their position's rejects.
    ///
    /// Cursors count items, so no release may change it. The JSON decides only among those that one definition gives
    /// for one row, such as two rejects with different messages.
    pub fn order(&self, other: &Self) -> Ordering {
        fn key(Record { position, rank, item }: &Record) -> impl Ord {
            (position, !item.is_reject(), item.as_alert().and_then(|alert| alert.time), &item.name, rank)
        }
        key(self).cmp(&key(other)).then_with(|| self.item.json().ok().cmp(&other.item.json().ok()))
    }
}

impl Keyed for Record {
    type Key = (Position, Rank);

    fn split(&self) -> (Self::Key, &Item) {
        ((self.position, self.rank), &self.item)
    }

    fn join((position, rank): Self::Key, item: Item) -> Self {
        Self { position, rank, item }
    }
}

#[cfg(test)]
mod tests {
    use epzilla_alerts::{Alert, Body, Content, Header, Kind, Reject, Row};
    use epzilla_model::{Digest, Time, Value};

    use super::*;

    fn record(name: &str, body: Body) -> Record {
        let header = Header::new(Kind::Trigger, "o".into(), vec!["n".into()]).share();
        Record { position: Position(1), rank: Rank::default(), item: Item { name: name.into(), header, body } }
    }

    #[test]
    fn rejects_come_first_and_those_of_one_row_are_in_the_order_of_their_json() {
        let row = |n| Row::of(&[Value::BigInt(n)]);
        let reject = |message: &str, n| {
            let reject =
                Reject { reason: "error".into(), message: message.into(), place: None, record: Content::Row(row(n)) };
            record("z", Body::Reject(reject.into()))
        };
        let alert = |name, time| record(name, Body::Alert(Alert { id: Digest::default(), time, row: row(0) }));
        // A blank sorts before the quote that ends a message, and the digit 1 before 9.
        let rejects = [reject("a b", 0), reject("a", 10), reject("a", 9)];
        let all = [rejects, [alert("z", None), alert("a", Some(Time(0))), alert("B", Some(Time(0)))]].concat();
        assert!(all.is_sorted_by(|one, other| one.order(other).is_lt()));
    }
}
