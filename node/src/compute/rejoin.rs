//! Gives absent definitions back to their shard.
//!
//! Their run has saved its state in a checkpoint, and has delivered their alerts to some place after that. The shard
//! has them computed from that checkpoint up to the entry that says they rejoin. It gives the alerts that are left
//! within that entry's positions, and takes the state.
//!
//! That *catch-up* is held to the pace, so it takes a bounded time and ends alike at every replica. If it fails, say
//! because a burst has come just then, the definitions stay absent and a new run goes on from what was delivered.

use std::collections::BTreeMap;

use bytes::Bytes;
use epzilla_catalog::{Quarantine, Run, RunCause, Versions};
use epzilla_model::{Name, Position};
use epzilla_protocol::log::Rejoining;
use epzilla_protocol::output::Record;

use super::part::Parts;
use super::{Compute, Error, Phase};

/// What the caller must compute with `Scope::CatchUp`, up to `Next::CatchUp`'s position.
#[derive(Clone, Debug, PartialEq)]
pub struct CatchUp {
    /// With only the shard's own members and slots, and with the end of what is delivered as `from`.
    pub run: Run,
    pub quarantines: Vec<Quarantine>,
}

/// The records of a catch-up that has come through, and its state at the end.
pub struct CaughtUp {
    pub records: Vec<Record>,
    pub part: Bytes,
}

pub struct PendingRejoin {
    pub runs: Vec<CatchUp>,
    first_undelivered: Position,
    end: Position,
}

impl Compute {
    /// `None` if the step does not concern it.
    pub(super) fn begin_rejoin(&mut self, all: &[Rejoining], end: Position) -> Option<PendingRejoin> {
        let (own, mut runs) = (self.scope.slots(), Vec::new());
        for Rejoining { run, delivered } in all.iter().filter(|it| it.run.slots.overlaps(own)) {
            let (members, others): (Versions, Versions) =
                run.members.clone().into_iter().partition(|(name, created)| self.absent.get(name) == Some(created));
            if members.is_empty() || self.scope.shard().is_none() {
                continue;
            }
            for (name, counts) in delivered.counts.iter().filter(|_| own.contains(run.slots.first)) {
                self.own.add_counts(name, *counts);
            }
            let slots = own.shared_with(run.slots).expect("they overlap");
            let needs = run.needs.clone().into_iter().chain(others).collect();
            let run = Run { slots, members, needs, from: delivered.mark.position, ..run.clone() };
            runs.push(CatchUp { run, quarantines: self.catalog.all().cloned().collect() });
        }
        let first_undelivered = Rejoining::first_undelivered(all);
        Some(PendingRejoin { runs, first_undelivered, end }).filter(|pending| !pending.runs.is_empty())
    }

    /// Answers `Next::CatchUp`, with `None` for each that was overdrawn or has panicked.
    pub fn rejoin(&mut self, outcomes: Vec<Option<CaughtUp>>) -> Result<(), Error> {
        let Phase::Rejoining(PendingRejoin { runs, first_undelivered, end }) = std::mem::take(&mut self.phase) else {
            return Err(Error::new("the shard does not wait for a catch-up".into()));
        };
        let (position, mut slots) = (self.position(), BTreeMap::<&Name, usize>::new());
        for (CatchUp { run, .. }, _) in runs.iter().zip(&outcomes).filter(|(_, outcome)| outcome.is_some()) {
            run.members.keys().for_each(|name| *slots.entry(name).or_default() += run.slots.count());
        }
        slots.retain(|_, count| *count == self.scope.slots().count());
        for CatchUp { run, .. } in &runs {
            let staying: Vec<_> = run.members.keys().filter(|name| !slots.contains_key(name)).cloned().collect();
            self.take_out(&staying, run.slots, (run.from, position), RunCause::Time);
        }
        let (mut records, mut sealed) = (Vec::new(), Vec::new());
        for CaughtUp { records: own, part } in outcomes.into_iter().flatten() {
            records.extend(own.into_iter().filter(|record| slots.contains_key(&record.item.name)));
            sealed.push(vec![part]);
        }
        for record in &mut records {
            record.position = shifted(record.position, first_undelivered, position);
            self.own.count(&record.item);
        }
        records.sort_by(Record::order);
        let back: Vec<_> = slots.into_keys().cloned().collect();
        back.iter().for_each(|name| _ = self.absent.remove(name));
        self.install(&back);
        self.take_state(&Parts::open(sealed, position, self.scope.slots())?)?;
        self.engine.skip_to(end);
        self.phase = Phase::Giving(records);
        Ok(())
    }
}

/// Where a record goes within the rejoin that starts at `rejoin`.
pub fn shifted(position: Position, first_undelivered: Position, rejoin: Position) -> Position {
    Position(rejoin.0 + 1 + position.0 - first_undelivered.0)
}
