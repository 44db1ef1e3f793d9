//! Takes definitions out of a shard, and knows which are out.
//!
//! A definition is **absent** where it is the instance's own but does not run, because its state is with a background
//! run. A shard makes it so unprompted, at a position that follows from the log, for one of these causes:
//!
//! | Cause | Position |
//! | --- | --- |
//! | One of its steps is overdrawn at the engine's meter | Where that happens |
//! | It has the largest operator, and the shard holds more than its allowance | The end of a step or of a stride |
//! | It is created, and [needs state](super::cut_over) from the log or from elsewhere | Its creation |
//! | It is created, and reads one that is absent | Its creation |
//! | A shard that feeds it [lacks it](super::links) | Where that gap begins |
//! | Shards merge, and it was absent from only some of them | The merge |
//!
//! Each gives a [`TakeOut`], which must be in the log before the shard's output passes it. A checkpoint cannot complete
//! without that output, so the latest one still has the definition's state when the run is logged.

use std::collections::{BTreeMap, BTreeSet};

use epzilla_catalog::{
    Allowance, Catalog, Checkpoint, Delivered, Derived, Input, Key, Run, RunCause, Transaction, Versions,
};
use epzilla_common::{RunId, ShardId};
use epzilla_engine::{Output, Overdraft};
use epzilla_model::{Digest, Name, Pace, Position, SlotRange, StageSlot};

use super::Compute;
use super::part::Parts;
use super::scope::ActiveScope;

/// Memory is looked at wherever the position is a multiple of this, or of less where hops make the state grow quickly.
pub const STRIDE: u64 = 256;

#[derive(Clone, Debug, PartialEq)]
pub struct TakeOut {
    pub shard: ShardId,
    pub slots: SlotRange,
    /// As in `Run`.
    is_fed: bool,
    pub members: Versions,
    /// What they read, also through others.
    pub needs: Versions,
    /// Those among both that have state from an earlier version, and those states.
    heirs: BTreeSet<Name>,
    kept: BTreeSet<Digest>,
    /// Their first position that the shard has not given, and the one at which it has decided so.
    pub from: Position,
    pub decided: Position,
    pub cause: RunCause,
}

impl TakeOut {
    /// Logs its runs, unless another replica has. It makes several if earlier runs have parts of its slots, so that
    /// each finds a definition's state for all its slots in one checkpoint.
    pub fn open_runs(&self, transaction: &mut Transaction) {
        let Self { shard, slots, is_fed, members, needs, kept, from, decided, cause, .. } = self.clone();
        let id = Digest::of(&(shard, decided, slots, &members)).0[0];
        let latest = transaction.get::<Checkpoint>(Key::Only).map(|Checkpoint(barrier)| barrier.clone());
        if transaction.get::<Run>(RunId(id)).is_some() || latest.as_ref().is_some_and(|it| it.position > decided) {
            return;
        }
        let has_predecessor =
            |run: &Run| run.members.keys().chain(run.former.keys()).any(|name| self.heirs.contains(name));
        let computed = |slots: SlotRange| if is_fed { slots.with_feeders() } else { slots };
        let concerns = |run: &&Run| {
            run.computed_slots().overlaps(computed(slots))
                && (run.shares_members(&members) || run.shares_members(&needs) || has_predecessor(run))
        };
        let earlier: Vec<_> = transaction.all::<Run>().filter(concerns).collect();
        let starts =
            |slot: StageSlot| earlier.iter().any(|run| run.slots.first == slot || run.slots.last.0 == slot.0 - 1);
        for (nth, slots) in (0..).zip(SlotRange::runs(slots.iter(), starts)) {
            let overlapping = earlier.iter().filter(|run| run.computed_slots().overlaps(computed(slots)));
            let inherited = overlapping.flat_map(|run| run.origins.clone());
            let mut origins: Vec<_> = inherited.chain([latest.clone()]).collect();
            origins.sort_by_key(|origin| origin.as_ref().map(|barrier| barrier.index));
            origins.dedup();
            let (id, members, needs) = (RunId(id.wrapping_add(nth)), members.clone(), needs.clone());
            let (kept, former) = (kept.clone(), Versions::new());
            transaction.put(Run {
                id,
                shard,
                slots,
                is_fed,
                members,
                needs,
                kept,
                former,
                from,
                cause,
                origins,
                end: None,
            });
        }
    }

    /// Where a run has taken them out: gives them a run of their own, which goes on from what that one has delivered.
    pub fn split_off(&self, from: RunId, transaction: &mut Transaction) {
        let Some(mut run) = transaction.get::<Run>(from).filter(|run| run.end.is_none()).cloned() else { return };
        let members = Versions::from_iter(run.members.extract_if(.., |name, _| self.members.contains_key(name)));
        if members.is_empty() {
            return;
        } else if run.members.is_empty() {
            return transaction.put(Run { members, cause: self.cause, ..run });
        }
        let id = RunId(Digest::of(&(from, &members)).0[0]);
        if let Some(mut delivered) = transaction.get::<Delivered>(from).cloned() {
            let counts = delivered.counts.extract_if(.., |name, _| members.contains_key(name)).collect();
            transaction.put(Delivered { run: id, counts, ..delivered.clone() });
            transaction.put(delivered);
        }
        let mut needs = self.needs.clone();
        needs.extend(self.members.clone().into_iter().filter(|(name, _)| !members.contains_key(name)));
        transaction.put(Run { id, members, needs, cause: self.cause, ..run.clone() });
        transaction.put(run);
    }
}

impl Compute {
    pub(super) fn is_absent(&self, name: &Name) -> bool {
        self.absent.contains_key(name)
    }

    /// Those that it does not run for want of their state.
    pub fn absent(&self) -> &Versions {
        &self.absent
    }

    /// After the catalog has changed.
    pub(super) fn follow_allowance(&mut self) {
        let allowance = self.catalog.get::<Allowance>(Key::Only);
        self.room = allowance.zip(self.scope.allowance_of()).map_or(u64::MAX, |(it, shard)| it.bytes_of(shard));
        self.engine.set_pace(self.pace(), self.scope.enforces_the_pace());
        self.absent.retain(|name, created| Derived::present(&self.catalog, name, *created).is_some());
    }

    pub(super) fn pace(&self) -> Option<Pace> {
        self.catalog.get::<Allowance>(Key::Only).map(|allowance| allowance.pace)
    }

    /// Takes out what is overdrawn, and removes from `output` what that has given since.
    pub(super) fn take_out_overdrawn(&mut self, output: &mut Output) {
        let mut ends = BTreeMap::new();
        for Overdraft { at, mut definitions } in self.engine.overdrafts() {
            definitions.retain(|name| !ends.contains_key(name));
            ends.extend(definitions.iter().map(|name| (name.clone(), at)));
            self.take_out(&definitions, self.scope.slots(), (at, at), RunCause::Time);
        }
        if !ends.is_empty() {
            let is_sound = |name: &Name, position| ends.get(name).is_none_or(|end| position < *end);
            output.alerts.retain(|alert| is_sound(&alert.trigger.name, alert.position));
            output.failures.retain(|failure| is_sound(&failure.definition.name, failure.position));
        }
    }

    /// Where it is next to look at its memory.
    pub(super) fn end_of_stride(&self) -> Position {
        let most = (self.room / 4 / self.engine.growth().max(1)).clamp(1, STRIDE);
        Position((self.position().0 + 1).next_multiple_of(1 << most.ilog2()))
    }

    /// It sheds a tenth more than it must, so that it need not again at once. Only then is the node asked whether the
    /// rest fits, since a shard that gave up earlier would do so on every node.
    pub(super) fn shed_state(&mut self) -> Result<(), super::Error> {
        let most = if self.engine.state_bytes() <= self.room { self.room } else { self.room / 10 * 9 };
        let mut names = Vec::new();
        while self.engine.state_bytes() > most {
            let largest = self.engine.largest();
            if largest.is_empty() {
                break;
            }
            self.finish_draft();
            self.engine.remove(&largest);
            names.extend(largest);
        }
        self.take_out_here(&names, RunCause::Memory);
        if self.engine.consult_watch() { Ok(()) } else { Err(super::Error::cancelled()) }
    }

    pub(super) fn take_out_here(&mut self, names: &[Name], cause: RunCause) {
        self.take_out(names, self.scope.slots(), (self.position(), self.position()), cause);
    }

    /// Makes them absent. Only what has an allowance asks for a run, over `slots`.
    pub(super) fn take_out(
        &mut self,
        names: &[Name],
        slots: SlotRange,
        (from, decided): (Position, Position),
        cause: RunCause,
    ) {
        if names.is_empty() {
            return;
        }
        let members = versions(&self.catalog, names);
        self.finish_draft();
        self.engine.remove(names);
        self.own.bar(names);
        self.absent.extend(members.clone());
        if let Some(shard) = self.scope.allowance_of() {
            let needs = needs(&self.catalog, &members);
            let rows = || members.keys().chain(needs.keys()).filter_map(|name| self.catalog.get::<Derived>(name));
            let heirs = rows().filter(|row| row.kept_states().next().is_some()).map(|row| row.name.clone()).collect();
            let kept = rows().flat_map(Derived::kept_states).collect();
            let is_fed = rows().any(|row| row.last_stage.is_some());
            self.taken_out.push(TakeOut { shard, slots, is_fed, members, needs, heirs, kept, from, decided, cause });
        }
    }

    /// Before these are installed with the state of `parts`: those that it lacks for any slot are absent. Where it has
    /// their state, a run must take that over too.
    pub(super) fn note_absences(&mut self, parts: &Parts, names: &[Name]) {
        let mut partly = BTreeMap::<(StageSlot, StageSlot), Vec<Name>>::new();
        for (name, created) in versions(&self.catalog, names.iter().filter(|name| parts.lacks_any_of(name))) {
            let had = parts.slots_with(&name, created, self.scope.slots());
            if had != [self.scope.slots()] && Derived::present(&self.catalog, &name, created).is_some() {
                had.iter().for_each(|slots| partly.entry((slots.first, slots.last)).or_default().push(name.clone()));
                self.absent.insert(name, created);
            }
        }
        for ((first, last), names) in partly {
            self.take_out(&names, SlotRange { first, last }, (self.position(), self.position()), RunCause::Company);
        }
    }

    /// Whether it would take state from the checkpoint at this entry.
    pub(super) fn wants_state_at(&self, barrier: &epzilla_catalog::Barrier) -> bool {
        !self.absent.is_empty()
            && match &self.scope {
                ActiveScope::Run(run) => run.row.origins.iter().flatten().any(|origin| origin.index == barrier.index),
                ActiveScope::All(_) => true,
                ActiveScope::Shard(_) | ActiveScope::Trial(..) => false,
            }
    }

    /// At the end of a replay: no checkpoint has had their state.
    pub fn stop_absent(&mut self) {
        let names = Vec::from_iter(std::mem::take(&mut self.absent).into_keys());
        names.iter().filter_map(|name| self.catalog.get(name)).for_each(|row| self.own.insert(row));
        self.stop(
            names.into_iter().map(|name| (name, "it ran in the background, and its state is gone".into())).collect(),
        );
    }

    /// Answers `Next::Checkpoint`: brings back those whose state is in these parts.
    pub fn recover(&mut self, sealed: Vec<Vec<bytes::Bytes>>) -> Result<(), super::Error> {
        let (slots, parts) = (self.scope.slots(), Parts::open(sealed, self.position(), self.scope.slots())?);
        let found = self.absent.extract_if(.., |name, created| parts.slots_with(name, *created, slots) == [slots]);
        let names: Vec<_> = found.map(|(name, _)| name).collect();
        self.finish_draft();
        self.install(&names);
        self.inherit(&parts, &names)
    }
}

pub(super) fn versions<'a>(catalog: &Catalog, names: impl IntoIterator<Item = &'a Name>) -> Versions {
    let rows = names.into_iter().filter_map(|name| catalog.get::<Derived>(name));
    rows.map(|row| (row.name.clone(), row.created)).collect()
}

fn needs(catalog: &Catalog, members: &Versions) -> Versions {
    let (mut open, mut needs) = (Vec::from_iter(members.keys()), Versions::new());
    while let Some(name) = open.pop() {
        let reads = catalog.get::<Derived>(name).into_iter().flat_map(|row| &row.reads);
        let tables = reads.clone().filter_map(|read| catalog.get::<Input>(read)).filter(|input| input.is_table());
        needs.extend(tables.map(|table| (table.name.clone(), table.created)));
        for read in reads.filter_map(|read| catalog.get::<Derived>(read)) {
            if !members.contains_key(&read.name) && needs.insert(read.name.clone(), read.created).is_none() {
                open.push(&read.name);
            }
        }
    }
    needs
}
