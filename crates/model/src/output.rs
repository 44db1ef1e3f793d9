//! What the engine gives back: alerts, and rows that a definition could not evaluate.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Digest, Name, Origin, Position, Time, Value};

/// What all rows of one trigger or view have in common.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    pub name: Name,
    pub version: Digest,
    /// Triggers that are variations of one another share them.
    pub columns: Arc<[Name]>,
    pub labels: Box<[(Name, String)]>,
}

impl Signature {
    /// The id that the row with this lineage has as an alert.
    #[inline]
    pub fn alert_id(&self, lineage: Digest) -> Digest {
        self.version.and(lineage)
    }
}

/// Orders rows of equal time, by the arrival of the events behind them, and identifies a row within its query.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Rank {
    /// The position of the last event to arrive.
    pub arrival: Position,
    /// Orders rows that share that event: by their other event, union branch or window.
    pub tie: u64,
    /// Comes from the source events' streams and ordinals, never from their positions.
    pub lineage: Digest,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Alert {
    /// The position that made the row final.
    pub position: Position,
    /// `None` for a stream without `WATERMARK`, whose events have no time.
    pub time: Option<Time>,
    pub trigger: Arc<Signature>,
    pub rank: Rank,
    /// Triggers that select the same columns of one event share it.
    pub row: Arc<[Value]>,
}

impl Alert {
    pub fn id(&self) -> Digest {
        self.trigger.alert_id(self.rank.lineage)
    }

    /// The order of the alert log.
    pub fn order(&self, other: &Self) -> Ordering {
        (self.position, self.time, &self.trigger.name, self.rank).cmp(&(
            other.position,
            other.time,
            &other.trigger.name,
            other.rank,
        ))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Reason {
    Malformed,
    Late,
    Future,
    Error,
    Limit,
    /// An alert that a late event has disproved.
    Withdrawn,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Malformed => "malformed",
            Self::Late => "late",
            Self::Future => "future",
            Self::Error => "error",
            Self::Limit => "limit",
            Self::Withdrawn => "withdrawn",
        })
    }
}

/// A row that one trigger or view rejected, for the reason `Error` or `Limit`.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub position: Position,
    pub definition: Arc<Signature>,
    /// If `rank.arrival` is `position`, the event at that position is the one that failed.
    pub rank: Rank,
    pub reason: Reason,
    pub message: String,
    /// The event that `rank.arrival` names.
    pub origin: Origin,
    /// The values that the failing step was given.
    pub row: Vec<(Name, Value)>,
}

impl Failure {
    /// The order in which failures are reported.
    pub fn order(&self, other: &Self) -> Ordering {
        (self.position, &self.definition.name, self.rank, &self.message, &self.row).cmp(&(
            other.position,
            &other.definition.name,
            other.rank,
            &other.message,
            &other.row,
        ))
    }
}
