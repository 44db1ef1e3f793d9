//! This dispatcher's state machine, with the decisions that feeds still need, for all who read it or wait for it.
//!
//! Verdicts go back to the checkpoint before the latest complete one, so that a reader who is a little late is not sent
//! back to a checkpoint. Backpressure bounds how many there are after it.

use std::collections::VecDeque;
use std::time::Duration;

use epzilla_catalog::{Barrier, Catalog};
use epzilla_common::LogIndex;
use epzilla_common::rpc::{Answer, Cause};
use epzilla_model::Position;
use epzilla_protocol::log::Wanted;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::{Arrivals, Decision, Entry, Outcome, StateMachine};

const MAX_PAGE_STEPS: usize = 4_096;
/// A page ends with the entry that reaches this.
pub const PAGE_BYTES: u64 = 2 << 20;
/// About what a reject takes in a page.
const REJECT_BYTES: u64 = 384;

/// The size of a range of the log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Extent {
    pub entries: u64,
    pub bytes: u64,
}

impl Extent {
    pub fn exceeds(self, limit: Self) -> bool {
        self.entries > limit.entries || self.bytes > limit.bytes
    }
}

#[derive(Default)]
pub struct Applied {
    state: Mutex<State>,
    catalog: watch::Sender<Catalog>,
    next: watch::Sender<LogIndex>,
    turn: Mutex<()>,
}

#[derive(Default)]
struct State {
    state_machine: StateMachine,
    /// Of the entries from `first` up to `next`.
    decisions: VecDeque<Kept>,
    first: LogIndex,
    next: LogIndex,
    /// Of all entries that this process has applied.
    bytes: u64,
    arrivals: Arrivals,
    /// It lets none go while it has no more than so many.
    spared: usize,
}

struct Kept {
    decision: Decision,
    /// `State::bytes` before and after its entry.
    span: std::ops::Range<u64>,
}

/// The decisions behind one page of a feed.
#[derive(Debug)]
pub struct PagePlan {
    pub decisions: Vec<Decision>,
    pub next: LogIndex,
    pub frontier: Position,
    /// Its one decision is a change that fills more than a page.
    pub is_large: bool,
}

impl Applied {
    /// For a stretch of the log that is read again and again.
    pub fn keep_at_least(&self, decisions: usize) {
        self.state.lock().spared = decisions;
    }

    /// Takes each committed entry in order, with `None` for Raft's own. After a barrier it also returns the state
    /// machine to save.
    pub fn apply(&self, index: LogIndex, entry: Option<&Entry>) -> (Outcome, Option<(Barrier, StateMachine)>) {
        let mut state = self.state.lock();
        let revision = state.state_machine.catalog.revision();
        let applied = entry.map(|entry| state.apply(index, entry)).unwrap_or_default();
        let next = LogIndex(index.0 + 1);
        state.next = next;
        let changed = (state.state_machine.catalog.revision() != revision).then(|| state.state_machine.catalog.clone());
        drop(state);
        self.announce(changed, next);
        applied
    }

    /// As `apply`, unless the entry is not the next. Returns whether it is a barrier.
    pub fn apply_next(&self, index: LogIndex, entry: Option<&Entry>) -> Option<bool> {
        let _turn = self.turn.lock();
        let is_next = self.state.lock().next == index;
        is_next.then(|| self.apply(index, entry).1.is_some())
    }

    /// Goes on from a complete checkpoint.
    pub fn reset(&self, barrier: &Barrier, state_machine: StateMachine) {
        let (catalog, next) = (state_machine.catalog.clone(), barrier.next());
        *self.state.lock() = State { state_machine, first: next, next, ..State::default() };
        self.announce(Some(catalog), next);
    }

    /// The catalog comes first, so that who has waited for an entry sees its writes.
    fn announce(&self, catalog: Option<Catalog>, next: LogIndex) {
        if let Some(catalog) = catalog {
            self.catalog.send_replace(catalog);
        }
        self.next.send_replace(next);
    }

    pub fn catalog(&self) -> watch::Receiver<Catalog> {
        self.catalog.subscribe()
    }

    /// The first entry that is not applied yet.
    pub fn next(&self) -> watch::Receiver<LogIndex> {
        self.next.subscribe()
    }

    /// Holds up the log while it runs.
    pub fn with<T>(&self, read: impl FnOnce(&StateMachine) -> T) -> T {
        read(&self.state.lock().state_machine)
    }

    /// Waits until an entry makes `find` find something.
    pub async fn until<T>(&self, mut find: impl FnMut(&StateMachine) -> Option<T>) -> T {
        let mut next = self.next();
        loop {
            if let Some(found) = self.with(&mut find) {
                return found;
            }
            _ = next.changed().await;
        }
    }

    /// Feeds read no entry before this one, so the log may be cut there.
    pub fn first_served(&self) -> LogIndex {
        self.state.lock().first
    }

    pub fn arrivals(&self) -> Arrivals {
        self.state.lock().arrivals.clone()
    }

    /// As `Arrivals::wait`.
    pub fn wait_for_reader(&self, position: Position) -> Duration {
        self.state.lock().arrivals.wait(position)
    }

    /// How much of the log that feeds serve has positions from `position` on.
    pub fn past(&self, position: Position) -> Extent {
        let state = self.state.lock();
        let at = state.decisions.partition_point(|kept| kept.decision.end <= position);
        state.decisions.get(at).map_or_else(Extent::default, |kept| Extent {
            entries: state.next.0 - kept.decision.index.0,
            bytes: state.bytes - kept.span.start,
        })
    }

    /// What the next page of a reader covers. `Unavailable` if the reader is ahead of this dispatcher.
    pub fn plan_page(&self, from: LogIndex, wanted: &Wanted) -> Answer<PagePlan> {
        self.plan_page_of(PAGE_BYTES, from, wanted)
    }

    /// It ends with the entry that reaches `size`.
    pub fn plan_page_of(&self, size: u64, from: LogIndex, wanted: &Wanted) -> Answer<PagePlan> {
        let state = self.state.lock();
        let State { first, next, .. } = *state;
        if from < first {
            return Err(Cause::Gone.because(format!("entry {from} is before {first}, the first that is still served")));
        } else if from > next {
            return Err(Cause::Unavailable.because(format!("it is at entry {next}, and has not reached {from}")));
        }
        let start = state.decisions.partition_point(|kept| kept.decision.index < from);
        let (mut decisions, mut bytes) = (Vec::new(), 0u64);
        for Kept { decision, span } in state.decisions.range(start..) {
            let is_for_shard = !matches!(wanted, Wanted::Rejects);
            let is_large = is_for_shard && decision.is_change() && span.end - span.start > PAGE_BYTES;
            if is_large && !decisions.is_empty() {
                return Ok(PagePlan { decisions, next: decision.index, frontier: decision.first, is_large: false });
            }
            decisions.push(decision.clone());
            if decision.needs_entry(wanted) {
                let rejects = if is_for_shard { 0 } else { decision.rejects().saturating_mul(REJECT_BYTES) };
                bytes = (bytes + span.end - span.start).saturating_add(rejects);
            }
            if bytes >= size || decisions.len() == MAX_PAGE_STEPS || (is_for_shard && decision.is_change()) {
                return Ok(PagePlan {
                    decisions,
                    next: LogIndex(decision.index.0 + 1),
                    frontier: decision.end,
                    is_large,
                });
            }
        }
        Ok(PagePlan { decisions, next, frontier: state.state_machine.position(), is_large: false })
    }
}

impl State {
    fn apply(&mut self, index: LogIndex, entry: &Entry) -> (Outcome, Option<(Barrier, StateMachine)>) {
        let complete = |state_machine: &StateMachine| state_machine.checkpoint().map(|barrier| barrier.index);
        let (earlier, start) = (complete(&self.state_machine), self.bytes);
        let first = self.state_machine.position();
        let (outcome, decision) = self.state_machine.apply(index, entry);
        self.arrivals.note(first..self.state_machine.position());
        self.bytes += entry.bytes();
        if let Some(earlier) = earlier.filter(|&earlier| Some(earlier) != complete(&self.state_machine))
            && let Some(last) = self.decisions.len().checked_sub(self.spared)
        {
            let spared = self.decisions.get(last).map(|kept| LogIndex(kept.decision.index.0.saturating_sub(1)));
            let earlier = earlier.min(spared.unwrap_or(earlier));
            self.first = self.first.max(LogIndex(earlier.0 + 1));
            self.decisions.drain(..self.decisions.partition_point(|kept| kept.decision.index <= earlier));
        }
        let barrier = decision.as_ref().and_then(|decision| decision.barrier.clone());
        self.decisions.extend(decision.map(|decision| Kept { decision, span: start..self.bytes }));
        (outcome, barrier.map(|barrier| (barrier, self.state_machine.clone())))
    }
}
