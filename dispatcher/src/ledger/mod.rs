//! The state machine behind the log: the catalog, the streams' clocks and the producers. It does no I/O.

use epzilla_common::LogIndex;
use epzilla_common::catalog::{Catalog, Commit, Mark};
use epzilla_common::protocol::log::{Step, Wanted};
use epzilla_model::{Position, Time};
use serde::{Deserialize, Serialize};

/// What the leader appends. A clone is cheap.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// The leader's time of day. The ledger never lets it decrease.
    pub arrival: Time,
    pub command: Command,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Command {
    Transact(std::sync::Arc<Commit>),
    Mark,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Outcome {
    #[default]
    Done,
}

/// What the ledger decided about an entry: small, and enough to make its step from the entry.
#[derive(Clone, Debug)]
pub struct Verdict {
    pub mark: Option<Mark>,
}

impl Verdict {
    /// `None` if the entry means nothing to that reader.
    pub fn step(&self, _entry: &Entry, _wanted: &Wanted) -> Option<Step> {
        todo!()
    }
}

/// A clone is cheap enough to take at each mark.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ledger {
    /// It is a part of its own in a checkpoint.
    #[serde(skip)]
    pub catalog: Catalog,
}

impl Ledger {
    /// An entry without a verdict takes no position.
    pub fn apply(&mut self, _index: LogIndex, _entry: &Entry) -> (Outcome, Option<Verdict>) {
        todo!()
    }

    pub fn position(&self) -> Position {
        todo!()
    }

    /// Makes it the ledger of a restored system, whose first checkpoint is at `index`: keeps the definitions, clocks and
    /// position, forgets members and producers, and records the mark as complete.
    pub fn refound(&mut self, _index: LogIndex, _now: Time) -> Mark {
        todo!()
    }
}

/// This dispatcher's ledger, with the verdicts that feeds still need, for all who read it or wait for it.
#[derive(Default)]
pub struct Applied {}

impl Applied {
    /// Takes each committed entry in order, with `None` for Raft's own. After a mark it also returns the ledger to save.
    pub fn apply(&self, _index: LogIndex, _entry: Option<&Entry>) -> (Outcome, Option<(Mark, Ledger)>) {
        todo!()
    }

    /// Goes on from a checkpoint.
    pub fn reset(&self, _mark: &Mark, _ledger: Ledger) {
        todo!()
    }

    pub fn catalog(&self) -> tokio::sync::watch::Receiver<Catalog> {
        todo!()
    }

    /// Feeds read no entry before this one, so the log may be cut there.
    pub fn first_served(&self) -> LogIndex {
        todo!()
    }
}
