//! What an apply does to a shard.
//!
//! First the dropped definitions give their last output and go, and streams and tables change. Then, after the step's
//! table changes and its barrier, definitions leave, arrive and are created. So a part holds what leaves, for its new
//! shard.

use std::collections::{BTreeMap, BTreeSet};

use epzilla_catalog::{Derived, Input, Key, Quarantine, Row, StopReason, Write};
use epzilla_definitions::{Loaded, bare_schema, load};
use epzilla_engine::{Output, StateSize};
use epzilla_model::{Name, SlotRange, Time};
use epzilla_protocol::log::Change;
use epzilla_protocol::output::Record;

use super::part::{self, Parts};
use super::scope::ActiveScope;
use super::stopped::{LEFT_OUT, reads_stopped};
use super::{Compute, Error};

/// The second half of a change: what is installed once the outgoing definitions have been run to their end.
#[derive(Default)]
pub struct PendingInstall {
    leaving: Vec<Name>,
    /// From other shards, with their state.
    arriving: Vec<Name>,
    /// New ones, and those that stay with a changed row.
    written: Vec<Name>,
    /// Its slots or its shard group change, so it starts anew from the parts of the barrier.
    pub starts_anew: bool,
}

impl PendingInstall {
    pub fn is_empty(&self) -> bool {
        !self.starts_anew && [&self.leaving, &self.arriving, &self.written].iter().all(|names| names.is_empty())
    }
}

impl Compute {
    /// The first half.
    pub(super) fn change(&mut self, change: &Change, records: &mut Vec<Record>) -> Result<PendingInstall, Error> {
        let inputs = final_rows::<Input>(&change.writes);
        let is_ended = |name: &Name, new: Option<&Input>| {
            self.catalog.get::<Input>(name).is_some_and(|old| new.is_none_or(|new| new.created != old.created))
        };
        let ended: Vec<_> =
            inputs.iter().filter(|(name, new)| is_ended(name, **new)).map(|(name, _)| name.clone()).collect();
        let (dropped, mut pending) = match &self.scope {
            ActiveScope::Backtest(rules) => {
                (rules.reading(&ended).filter(|name| self.own.has(name)).cloned().collect(), PendingInstall::default())
            }
            _ => self.sort_out(&change.writes),
        };
        self.run_out(&dropped, change, records)?;
        self.remove(&dropped);
        ended.iter().for_each(|name| self.engine.undeclare(name));
        self.catalog.write(&change.writes);
        self.stopped.follow(&self.catalog);
        inputs.values().flatten().for_each(|input| self.declare(input));
        self.announce_stops(&change.writes, records);
        if let ActiveScope::Backtest(rules) = &self.scope
            && !inputs.is_empty()
        {
            pending.written = rules.fitting(&self.catalog).filter(|name| !self.own.has(name)).cloned().collect();
        }
        Ok(pending)
    }

    /// Gives a reject for each definition that its shard could not restore. All replicas give it here, at its row.
    fn announce_stops(&mut self, writes: &[Write], records: &mut Vec<Record>) {
        for write in writes {
            if let Write::Put(record) = write
                && let Some(row) = Quarantine::of(record).filter(|row| row.reason == StopReason::Unrestorable)
                && self.scope.runs_the_logs_definitions()
                && self.scope.shard().is_none_or(|shard| shard == row.shard)
            {
                records.push(self.own.notice(row, self.position(), &self.catalog));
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
        let program = load(self.scope.definitions(&self.catalog), &ending).whole().map_err(Error::new)?;
        let (ending, mut output): (BTreeSet<_>, _) = (ending.iter().collect(), Output::default());
        let latest: BTreeMap<_, _> = change.clocks.iter().map(|(stream, clock)| (stream, clock.latest_event)).collect();
        let latest_event = |stream: &Name| latest.get(stream).copied().unwrap_or(Time::START);
        self.engine.run_out(&program, |name| ending.contains(name), latest_event, &mut output);
        self.own.record(output, None, &self.catalog, records);
        Ok(())
    }

    /// The second half. `parts` are those of the shards that definitions arrive from.
    pub(super) fn finish_change(&mut self, pending: &PendingInstall, parts: Option<&Parts>) -> Result<(), Error> {
        let PendingInstall { leaving, arriving, written, .. } = pending;
        self.remove(leaving);
        self.install(&[&arriving[..], written].concat());
        let keeps_state = |name: &&Name| self.catalog.get::<Derived>(*name).is_some_and(|row| row.keeps_state);
        match (parts, arriving.iter().find(keeps_state)) {
            (Some(parts), _) => self.inherit(parts, arriving),
            (None, Some(name)) => {
                Err(Error::new(format!("`{name}` arrives from another shard, but no barrier has its state")))
            }
            (None, None) => Ok(()),
        }
    }

    pub(super) fn declare(&mut self, input: &Input) {
        self.engine.declare(&bare_schema(input));
    }

    /// Makes the definitions its own, or brings them up to date. One whose plan does not load is stopped.
    pub(super) fn install(&mut self, names: &[Name]) {
        let catalog = self.scope.definitions(&self.catalog);
        let (barred, runnable): (Vec<_>, Vec<_>) = names.iter().cloned().partition(|name| self.is_barred(name));
        names.iter().filter_map(|name| catalog.get(name)).for_each(|row| self.own.insert(row));
        self.own.bar(&barred);
        if runnable.is_empty() {
            return;
        }
        let (Loaded { program, mut unloadable }, runnable) = (load(catalog, &runnable), BTreeSet::from_iter(&runnable));
        let created = |name: &Name| catalog.get::<Derived>(name).expect("a plan is loaded from its row").created;
        // For each definition, a stopped one with state beneath it. A copy of that would start empty.
        let mut lacking = Vec::<Option<&Name>>::with_capacity(program.definitions.len());
        for definition in &program.definitions {
            let (name, lacks) = (&definition.signature.name, definition.reads.iter().find_map(|&read| lacking[read]));
            lacking.push(lacks.or_else(|| Some(name).filter(|_| definition.keeps_state && self.is_barred(name))));
            match lacks {
                _ if !runnable.contains(name) => {}
                _ if self.scope.leaves_out(name) => unloadable.push((name.clone(), LEFT_OUT.into())),
                Some(read) => unloadable.push((name.clone(), reads_stopped(read))),
                None => self.engine.add(&program, definition, &created),
            }
        }
        if self.scope.slots() != SlotRange::ALL {
            self.routes.extend(epzilla_sql::routes(&program));
        }
        self.stop(unloadable);
    }

    /// Gives definitions that were just installed their state and counts. One whose state does not load is stopped.
    pub(super) fn inherit(&mut self, Parts { pieces, notes }: &Parts, names: &[Name]) -> Result<(), Error> {
        for name in names {
            self.own.set_counts(name, notes.counts.get(name).copied().unwrap_or_default());
        }
        let without_state = notes.stopped.iter().filter(|row| row.holds(&self.catalog));
        self.stop(without_state.map(|row| (row.name.clone(), row.cause.clone())).collect());
        let unfit = self.engine.load_operators(pieces).map_err(part::unfit)?;
        self.account_for(unfit);
        Ok(())
    }

    fn remove(&mut self, names: &[Name]) {
        self.engine.remove(names);
        self.own.remove(names);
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
