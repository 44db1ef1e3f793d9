//! What a shard does at a barrier.
//!
//! At an ordinary one it saves a little with each portion, and computes on. At one that changes its definitions or
//! slots it saves at once, since other shards wait for that part.

use bytes::Bytes;
use epzilla_catalog::Barrier;
use epzilla_common::LogIndex;
use epzilla_engine::Saving;

use super::change::PendingInstall;
use super::part::{self, Notes, Parts, Unsealed};
use super::{Compute, Error, Origin, Phase, Scope};

/// A few milliseconds' work.
pub const PORTION_BYTES: usize = 1 << 20;

pub struct Draft {
    barrier: LogIndex,
    pub saving: Saving,
    notes: Notes,
}

type Saved = Option<(LogIndex, Unsealed)>;

impl Compute {
    /// The state after `Next::Steps`. That of `Scope::All` serves as the part of every shard.
    pub fn save(&self) -> Bytes {
        part::seal(self.position(), self.scope.slots(), self.engine.save(), self.notes())
    }

    fn notes(&self) -> Notes {
        Notes { counts: self.own.counts(), stopped: self.stopped() }
    }

    pub(super) fn save_at(&mut self, barrier: Barrier, pending: Option<PendingInstall>) -> Result<Saved, Error> {
        let is_involved =
            barrier.moves.iter().flat_map(|&(from, to)| [from, to]).any(|it| Some(it) == self.scope.shard());
        let Some(pending) = pending.filter(|pending| is_involved || !pending.is_empty()) else {
            let (saving, notes) = (self.engine.begin_saving(), self.notes());
            self.draft = Some(Draft { barrier: barrier.index, saving, notes });
            return Ok(None);
        };
        let (own, index) = (self.save(), barrier.index);
        if self.scope.sources(&barrier).is_empty() {
            self.go_on_from(barrier, own.clone(), &pending, &[])?;
        } else {
            self.phase = Phase::Awaiting(barrier, own.clone(), pending);
        }
        Ok(Some((index, Unsealed::Sealed(own))))
    }

    pub(super) fn go_on_saving(&mut self, budget_bytes: usize) -> Saved {
        let complete = self.draft.take_if(|draft| self.engine.go_on_saving(&mut draft.saving, budget_bytes));
        complete.map(|Draft { barrier, saving, notes }| {
            (barrier, Unsealed::Draft(saving.into(), self.scope.slots(), notes))
        })
    }

    /// Takes the parts that `Next::Parts` asked for.
    pub fn receive(&mut self, parts: &[Bytes]) -> Result<(), Error> {
        match std::mem::take(&mut self.phase) {
            Phase::Awaiting(barrier, own, pending) if self.scope.sources(&barrier).len() == parts.len() => {
                self.go_on_from(barrier, own, &pending, parts)
            }
            _ => Err(Error::new(format!("the shard does not wait for {} parts", parts.len()))),
        }
    }

    /// Starting anew is the very same as a restart from this barrier's checkpoint.
    fn go_on_from(
        &mut self,
        barrier: Barrier,
        own: Bytes,
        pending: &PendingInstall,
        others: &[Bytes],
    ) -> Result<(), Error> {
        let Some(shard) = self.scope.shard().filter(|_| pending.starts_anew) else {
            let parts = Parts::open(others, self.position(), self.scope.slots())?;
            return self.finish_change(pending, Some(&parts).filter(|_| !others.is_empty()));
        };
        let origin = Origin { catalog: self.catalog.clone(), barrier, parts: [&[own], others].concat() };
        let anew = Self::start_without(self.quarantines.clone(), Scope::Shard(shard), Some(origin))?;
        let Self { steps, frontier, entry, suspected, .. } = std::mem::replace(self, anew);
        (self.steps, self.frontier, self.entry, self.suspected) = (steps, frontier, entry, suspected);
        Ok(())
    }
}
