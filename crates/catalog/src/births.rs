//! The catalog's rows about where new definitions get their state: from their predecessors, or from the retained log.

use std::collections::BTreeMap;

use epzilla_common::LogIndex;
use epzilla_model::{Clock, Digest, Micros, Name, Position, SchemaKind, Terms, Time, Type};
use serde::{Deserialize, Serialize};

use super::{Barrier, Derived};

/// Of a definition that keeps state, or reads one that does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Birth {
    /// With its plan, it names the state of each operator that this version has brought.
    pub number: u64,
    /// The numbers of the others, by plan. They go on with their predecessor's state.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub kept: BTreeMap<Digest, u64>,
    /// Whether those that it has brought start empty, and not from the log.
    pub is_cold: bool,
    /// About where the youngest of its operators was made, and from where on all of them have seen the log.
    pub made: Position,
    pub since: Position,
    /// The lengths of its windows and bounds, also through what it reads. `None` if it remembers keys for ever.
    pub reach: Option<Micros>,
    pub gap: Option<Gap>,
}

/// That something reaches further back than the events which it has seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    /// It may lack events up to this time.
    pub since: Time,
    /// That makes no difference to rows after this time. `None` if it always may.
    pub until: Option<Time>,
}

impl Gap {
    /// One that covers both.
    pub fn widest(a: Option<Self>, b: Option<Self>) -> Option<Self> {
        let both = a
            .zip(b)
            .map(|(a, b)| Self { since: a.since.max(b.since), until: a.until.zip(b.until).map(|(a, b)| a.max(b)) });
        both.or(a).or(b)
    }

    pub fn matters_at(self, time: Time) -> bool {
        self.until.is_none_or(|until| time <= until)
    }
}

/// Where a reading of the retained log begins.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LogStart {
    /// `None` is the log's beginning.
    pub checkpoint: Option<Barrier>,
    /// As they were there.
    pub watermarks: Vec<(Name, Time)>,
    /// Their late events are to be put in their place. Their streams' readers take no state from the checkpoint.
    pub backfill: Vec<Backfilled>,
    /// So are these streams' other late events, as far as they have arrived before that position.
    #[serde(default)]
    pub late: BTreeMap<Name, Position>,
}

impl LogStart {
    /// Of its checkpoint. 0 for the log's beginning.
    pub fn index(&self) -> LogIndex {
        self.checkpoint.as_ref().map_or(LogIndex(0), |barrier| barrier.index)
    }
}

/// Where the operators that an apply has brought get their state. The next apply that brings any replaces the row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WarmUp {
    pub start: LogStart,
}

/// That the log from this checkpoint on is kept, for as long as anything may have to compute the entry at `at` again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pinned {
    pub at: Position,
    /// 0 for the log's beginning.
    pub checkpoint: LogIndex,
}

/// A batch of history that has events before its stream's watermark.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Backfilled {
    pub index: LogIndex,
    pub first: Position,
    /// The stream as it was then, with its clock before the batch.
    pub stream: Name,
    pub created: u64,
    pub kind: SchemaKind,
    pub columns: Vec<(Name, Type)>,
    pub clock: Clock,
    pub arrival: Time,
    pub terms: Terms,
    /// Of the times of those events.
    pub earliest: Time,
    pub latest: Time,
}

impl Derived {
    /// Of one of its own operators.
    pub fn birth_of(&self, plan: Digest) -> u64 {
        self.birth.as_ref().map_or(self.created, |birth| birth.kept.get(&plan).copied().unwrap_or(birth.number))
    }

    /// The identities of its own operators' states. Definitions that have one in common share that operator.
    pub fn states(&self) -> impl Iterator<Item = Digest> {
        self.operators.iter().map(|plan| plan.nth(self.birth_of(*plan)))
    }

    /// Those that it has from its predecessor.
    pub fn kept_states(&self) -> impl Iterator<Item = Digest> {
        self.birth.iter().flat_map(|birth| &birth.kept).map(|(plan, number)| plan.nth(*number))
    }

    /// Those that are built from the log.
    pub fn warm_states(&self) -> impl Iterator<Item = Digest> {
        let births = self.birth.iter().filter(|birth| !birth.is_cold);
        births.flat_map(|birth| {
            self.operators.iter().filter(|plan| !birth.kept.contains_key(plan)).map(|plan| plan.nth(birth.number))
        })
    }

    /// At that arrival time.
    pub fn is_paused(&self, time: Time) -> bool {
        self.paused_until.is_some_and(|until| time < until)
    }
}
