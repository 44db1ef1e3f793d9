//! What a caller needs in order to keep a definition from holding up the others: see [`crate::meter`].

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use epzilla_model::{Digest, Name, Pace, Position, Time};

use super::Shard;
use crate::meter::{Meter, ROW, Watch};
use crate::operator::TextGauge;

/// A step that has been stopped. Its definitions and all that read them are wrong from `at` on.
#[derive(Debug, PartialEq, Eq)]
pub struct Overdraft {
    pub at: Position,
    pub definitions: Vec<Name>,
}

impl Shard {
    pub(super) fn meter(&mut self) -> &mut Meter {
        &mut self.scratch.meter
    }

    /// Unless it `enforces` the pace, no step is stopped.
    pub fn set_pace(&mut self, pace: Option<Pace>, enforces: bool) {
        let meter = self.meter();
        (meter.pace, meter.enforces) = (pace, enforces);
    }

    /// The arrival time of what is applied next.
    pub fn set_arrival(&mut self, time: Time) {
        self.meter().time = time.0;
    }

    /// To be called wherever another instance may start from saved state.
    pub fn fill_accounts(&mut self) {
        self.meter().fill_accounts();
    }

    pub fn set_watch(&mut self, watch: Option<Watch>) {
        self.meter().watch = watch;
    }

    pub fn watch(&self) -> Option<Watch> {
        self.scratch.meter.watch.clone()
    }

    /// Returns whether it may go on.
    pub fn consult_watch(&mut self) -> bool {
        let bytes = self.state_bytes();
        self.meter().consult_watch(bytes)
    }

    pub fn is_cancelled(&self) -> bool {
        self.scratch.meter.is_cancelled
    }

    pub fn last_overdraft(&self) -> Option<Position> {
        self.scratch.meter.last_overdraft
    }

    /// Those of the steps that are still there, the earliest first. At one position a step comes before its readers,
    /// whose own overdrafts may only be its doing.
    pub fn overdrafts(&self) -> Vec<Overdraft> {
        let mut overdrawn = self.scratch.meter.overdrawn.clone();
        overdrawn.sort_by_key(|&(at, node)| (at, self.network.depth(node), self.network.identity(node)));
        overdrawn.into_iter().map(|(at, node)| Overdraft { at, definitions: self.network.dependants(node) }).collect()
    }

    /// About what its operators hold.
    pub fn state_bytes(&mut self) -> u64 {
        self.schedule.bytes()
    }

    /// About the bytes that its hops can add to its state for one event.
    pub fn growth(&self) -> u64 {
        self.network.windows * ROW
    }

    /// The definitions that would free the most by going: those of the largest operator, and all that read them.
    pub fn largest(&self) -> Vec<Name> {
        let operators = self.schedule.operators.iter().map(|(_, scheduled)| scheduled);
        let largest = operators.max_by_key(|it| (it.operator.bytes(), self.network.identity(it.node)));
        largest.map(|scheduled| self.network.dependants(scheduled.node)).unwrap_or_default()
    }

    /// Each operator's bytes, shared out among its definitions. The largest first.
    pub fn bytes_by_definition(&self) -> Vec<(Name, u64)> {
        let mut sums = BTreeMap::<&Name, u64>::new();
        for (_, scheduled) in &self.schedule.operators {
            let each = scheduled.operator.bytes() / self.network.owners(scheduled.node).count().max(1) as u64;
            self.network.owners(scheduled.node).for_each(|owner| *sums.entry(owner).or_default() += each);
        }
        let mut all: Vec<_> = sums.into_iter().map(|(name, bytes)| (name.clone(), bytes)).collect();
        all.sort_by_key(|(_, bytes)| std::cmp::Reverse(*bytes));
        all
    }

    /// What `state_bytes` depends on besides the state, by operator.
    pub fn gauges(&self) -> BTreeMap<Digest, TextGauge> {
        let all = self.schedule.operators.iter().map(|(_, it)| (self.network.identity(it.node), it.operator.gauge()));
        all.filter(|(_, gauge)| *gauge != TextGauge::default()).collect()
    }
}
