//! What an apply does to a shard.
//!
//! First the definitions go that are dropped or replaced, and streams and tables change. Then, after the step's
//! table changes and its barrier, definitions leave, arrive and are created. So a part holds what leaves, for its new
//! shard.

use std::collections::{BTreeMap, BTreeSet};

use epzilla_catalog::{Catalog, Derived, Input, Key, Quarantine, Row, RunCause, StopReason, Write};
use epzilla_definitions::{Loaded, bare_schema, load};
use epzilla_engine::{Output, StateSize};
use epzilla_model::{Name, SlotRange, Time};
use epzilla_protocol::log::Change;
use epzilla_protocol::output::Record;

use super::cut_over::Warming;
use super::part::{self, Parts};
use super::rehearsal::birth;
use super::scope::ActiveScope;
use super::stopped::{LEFT_OUT, reads_stopped};
use super::tables::TableMoves;
use super::{Compute, Error, Phase};

/// The second half of a change: what is installed once the outgoing definitions have gone.
#[derive(Default)]
pub struct PendingInstall {
    leaving: Vec<Name>,
    /// From other shards, with their state.
    arriving: Vec<Name>,
    /// New ones, and those that stay with a changed row.
    written: Vec<Name>,
    /// Its slots or its shard group change, so it starts anew from the parts of the barrier.
    pub starts_anew: bool,
    pub tables: TableMoves,
    /// Among the written ones.
    pub warming: Warming,
    pub unrestorable: Vec<Name>,
}

impl PendingInstall {
    pub fn is_empty(&self) -> bool {
        !self.starts_anew
            && self.tables.is_empty()
            && [&self.leaving, &self.arriving, &self.written].iter().all(|names| names.is_empty())
    }
}

impl Compute {
    /// The first half. `before` is the catalog as it stands.
    pub(super) fn change(
        &mut self,
        change: &Change,
        before: &Catalog,
        records: &mut Vec<Record>,
    ) -> Result<PendingInstall, Error> {
        let inputs = final_rows::<Input>(&change.writes);
        let is_ended = |name: &Name, new: Option<&Input>| {
            self.catalog.get::<Input>(name).is_some_and(|old| new.is_none_or(|new| new.created != old.created))
        };
        let ended: Vec<_> =
            inputs.iter().filter(|(name, new)| is_ended(name, **new)).map(|(name, _)| name.clone()).collect();
        let (dropped, mut pending) = self.sort_out(&change.writes);
        if change.runs_out {
            self.run_out(&dropped, change, records)?;
        }
        let is_new = |row: &&Derived| before.get(&row.name).is_none_or(|old: &Derived| old.created != row.created);
        let written = final_rows::<Derived>(&change.writes).into_values().flatten();
        let successors =
            Vec::from_iter(written.filter(|row| !pending.starts_anew && self.scope.owns(row)).filter(is_new));
        let predecessors = self.retire(&dropped, &successors);
        ended.iter().for_each(|name| self.engine.undeclare(name));
        self.catalog.write(&change.writes);
        self.stopped.follow(&self.catalog);
        self.follow_allowance();
        self.link();
        inputs.values().flatten().filter(|input| !input.is_table()).for_each(|input| self.declare(input));
        pending.tables = self.follow_tables(before);
        self.announce_stops(&change.writes, records);
        self.provide_for(&successors, &predecessors, change, &mut pending);
        self.announce_failed_warm_ups(&pending.warming.names, records);
        Ok(pending)
    }

    /// Gives a reject for each definition that could not be restored or has fallen too far behind. All replicas give it here, at its row.
    fn announce_stops(&mut self, writes: &[Write], records: &mut Vec<Record>) {
        for write in writes {
            if let Write::Put(record) = write
                && let Some(row) = Quarantine::of(record).filter(|row| row.reason != StopReason::Panic)
                && self.scope.announces_stops()
                && self.scope.shard().is_none_or(|shard| shard == row.shard)
            {
                records.push(self.own.notice(row, self.position(), &self.catalog));
            }
        }
    }

    /// Gives a reject for each of these that has panicked on the retained log. It is quarantined from its creation on.
    fn announce_failed_warm_ups(&mut self, names: &[Name], records: &mut Vec<Record>) {
        let position = self.position();
        for stop in self.quarantines.iter().filter(|it| it.reason == StopReason::Panic && it.at == position) {
            if let Some(row) =
                self.catalog.get(&stop.name).filter(|_| names.contains(&stop.name) && stop.holds(&self.catalog))
            {
                self.own.insert(row);
                records.push(self.own.notice(stop, position, &self.catalog));
                self.own.bar(std::slice::from_ref(&stop.name));
            }
        }
    }

    /// Returns its own definitions that are dropped or replaced, and what else happens to it.
    fn sort_out(&mut self, writes: &[Write]) -> (Vec<Name>, PendingInstall) {
        let (mut dropped, mut pending) = (Vec::new(), PendingInstall::default());
        if let ActiveScope::Shard(assignment) = &mut self.scope {
            let next = assignment.after(writes);
            if !assignment.leads_to(next) {
                return (dropped, PendingInstall { starts_anew: true, ..pending });
            }
            *assignment = next;
        }
        for (name, new) in final_rows::<Derived>(writes) {
            let old = self.catalog.get::<Derived>(&name);
            let is_kept =
                old.zip(new).is_some_and(|(old, new)| (old.created, old.version) == (new.created, new.version));
            let [was_own, is_own] = [old, new].map(|row| row.is_some_and(|row| self.scope.owns(row)));
            if was_own && !is_kept {
                dropped.push(name.clone());
            }
            match (is_kept, was_own, is_own) {
                (true, true, false) => pending.leaving.push(name),
                (true, false, true) => pending.arriving.push(name),
                (_, _, true) => pending.written.push(name),
                (_, _, false) => {}
            }
        }
        (dropped, pending)
    }

    fn run_out(&mut self, dropped: &[Name], change: &Change, records: &mut Vec<Record>) -> Result<(), Error> {
        let holds_state = |name: &&Name| self.engine.holding(name).size != StateSize::default();
        let ending: Vec<_> = dropped.iter().filter(holds_state).cloned().collect();
        if ending.is_empty() {
            return Ok(());
        }
        let program = load(&self.catalog, &ending).whole().map_err(Error::new)?;
        let (names, mut output): (BTreeSet<_>, _) = (ending.iter().collect(), Output::default());
        let latest: BTreeMap<_, _> = change.clocks.iter().map(|(stream, clock)| (stream, clock.latest_event)).collect();
        let latest_event = |stream: &Name| latest.get(stream).copied().unwrap_or(Time::START);
        let births = |name: &Name, plan| birth(&self.catalog, name, plan);
        if self.engine.run_out(&program, |name| names.contains(name), &births, latest_event, &mut output) {
            self.own.record(output, None, self.arrival, &self.catalog, records);
        } else {
            self.take_out_here(&ending, RunCause::Time);
        }
        Ok(())
    }

    /// The second half. `parts` are those of the shards that definitions arrive from.
    pub(super) fn finish_change(&mut self, mut pending: PendingInstall, parts: Option<&Parts>) -> Result<(), Error> {
        let PendingInstall { leaving, arriving, written, unrestorable, .. } = &pending;
        self.remove(leaving);
        self.finish_table_moves(&pending.tables)?;
        parts.into_iter().for_each(|parts| self.note_absences(parts, arriving));
        self.install(&[&arriving[..], written].concat());
        self.stop(
            unrestorable.iter().map(|name| (name.clone(), "the state that it keeps cannot be read".into())).collect(),
        );
        self.engine.drop_kept();
        let keeps_state = |name: &&Name| self.catalog.get::<Derived>(*name).is_some_and(|row| row.keeps_state);
        match (parts, arriving.iter().find(keeps_state)) {
            (Some(parts), _) => self.inherit(parts, arriving)?,
            (None, Some(name)) => {
                return Err(Error::new(format!("`{name}` arrives from another shard, but no barrier has its state")));
            }
            (None, None) => {}
        }
        pending.warming.names.retain(|name| self.own.runs(name));
        if !pending.warming.names.is_empty() {
            self.phase = Phase::Warming(pending.warming);
        }
        Ok(())
    }

    pub(super) fn declare(&mut self, input: &Input) {
        self.engine.declare(&bare_schema(input));
    }

    /// Makes the definitions its own, or brings them up to date. One whose plan does not load is stopped, and one
    /// that reads an absent one is absent too.
    pub(super) fn install(&mut self, names: &[Name]) {
        let catalog = &self.catalog;
        let (barred, runnable): (Vec<_>, Vec<_>) = names.iter().cloned().partition(|name| self.is_barred(name));
        names.iter().filter_map(|name| catalog.get(name)).for_each(|row| self.own.insert(row));
        self.own.bar(&barred);
        if runnable.is_empty() {
            return;
        }
        let (Loaded { mut program, mut unloadable }, runnable) =
            (load(catalog, &runnable), BTreeSet::from_iter(&runnable));
        let (scope, births) = (&self.scope, |name: &Name, plan| birth(catalog, name, plan));
        let row = |name: &Name| catalog.get::<Derived>(name).expect("a plan is loaded from its row");
        program.cut_down(
            |name| scope.is_only_predecessor(row(name)),
            |name, plan| scope.wants(row(name), plan.nth(births(name, plan))),
        );
        // For each definition, a stopped or absent one with state beneath it. A copy of that would start empty.
        let mut followers = Vec::new();
        let mut lacking = Vec::<Option<&Name>>::with_capacity(program.definitions.len());
        for definition in &program.definitions {
            let (name, lacks) = (&definition.signature.name, definition.reads.iter().find_map(|&read| lacking[read]));
            lacking.push(lacks.or_else(|| Some(name).filter(|_| definition.keeps_state && self.is_barred(name))));
            match lacks {
                _ if !runnable.contains(name) => {}
                _ if self.scope.leaves_out(name) => unloadable.push((name.clone(), LEFT_OUT.into())),
                Some(read) if self.is_absent(read) => followers.push(name.clone()),
                Some(read) => unloadable.push((name.clone(), reads_stopped(read))),
                None => self.engine.add(&program, definition, &births),
            }
        }
        if self.scope.slots() != SlotRange::ALL {
            self.routes.extend(epzilla_sql::routes(&program));
        }
        self.stop(unloadable);
        followers.sort_unstable();
        self.take_out_here(&followers, RunCause::Company);
    }

    /// Gives definitions that were just installed their state and counts. One whose state does not load is stopped.
    pub(super) fn inherit(&mut self, parts: &Parts, names: &[Name]) -> Result<(), Error> {
        for name in names {
            self.own.set_counts(name, parts.counts.get(name).copied().unwrap_or_default());
        }
        self.take_state(parts)
    }

    pub(super) fn take_state(&mut self, parts: &Parts) -> Result<(), Error> {
        self.own.amendments.merge(&parts.amendments);
        let without_state = parts.stopped.iter().filter(|row| row.holds(&self.catalog));
        self.stop(without_state.map(|row| (row.name.clone(), row.cause.clone())).collect());
        let unfit = self.engine.load_operators(&parts.saves, &parts.gauges).map_err(part::unfit)?;
        if self.engine.is_cancelled() {
            return Err(Error::cancelled());
        }
        self.account_for(unfit);
        Ok(())
    }

    fn remove(&mut self, names: &[Name]) {
        self.engine.remove(names);
        self.own.remove(names);
        names.iter().for_each(|name| _ = self.absent.remove(name));
    }
}

/// The rows of one table that `writes` touch, as they are afterwards.
fn final_rows<R: Row>(writes: &[Write]) -> BTreeMap<Name, Option<&R>> {
    let mut rows = BTreeMap::new();
    for write in writes.iter().filter(|write| write.table() == R::TABLE) {
        let (key, row) = match write {
            Write::Put(record) => (record.key(), R::of(record)),
            Write::Delete(_, key) => (key.clone(), None),
        };
        if let Key::Name(name) = key {
            rows.insert(name, row);
        }
    }
    rows
}
