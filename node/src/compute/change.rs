//! What an apply does to a shard.
//!
//! First the dropped definitions give their last output and go, and streams and tables change. Then, after the step's
//! table changes and its barrier, definitions leave, arrive and are created. So a part holds what leaves, for its new shard.

use std::collections::{BTreeMap, BTreeSet};

use epzilla_catalog::{Catalog, Derived, Input, Key, Row, Write};
use epzilla_engine::{Output, StateSize};
use epzilla_model::{Name, SlotRange, Time};
use epzilla_protocol::log::Change;
use epzilla_protocol::output::Record;
use epzilla_sql::Program;

use super::part::{self, Parts};
use super::scope::Share;
use super::{Compute, Error};

/// The second half of a change.
#[derive(Default)]
pub struct Turnover {
    leaving: Vec<Name>,
    /// From other shards, with their state.
    arriving: Vec<Name>,
    /// New ones, and those that stay with a changed row.
    written: Vec<Name>,
    /// Its slots or its shard group change, so it starts anew from the parts of the barrier.
    pub starts_anew: bool,
}

impl Turnover {
    pub fn is_empty(&self) -> bool {
        !self.starts_anew && [&self.leaving, &self.arriving, &self.written].iter().all(|names| names.is_empty())
    }
}

impl Compute {
    /// The first half.
    pub(super) fn change(&mut self, change: &Change, records: &mut Vec<Record>) -> Result<Turnover, Error> {
        let inputs = final_rows::<Input>(&change.writes);
        let is_ended = |name: &Name, new: Option<&Input>| {
            self.catalog.get::<Input>(name).is_some_and(|old| new.is_none_or(|new| new.created != old.created))
        };
        let ended: Vec<_> =
            inputs.iter().filter(|(name, new)| is_ended(name, **new)).map(|(name, _)| name.clone()).collect();
        let (dropped, mut turnover) = match &self.share {
            Share::Backtest(rules) => {
                (rules.reading(&ended).filter(|name| self.own.has(name)).cloned().collect(), Turnover::default())
            }
            _ => self.sort_out(&change.writes),
        };
        self.run_out(&dropped, change, records)?;
        self.remove(&dropped);
        ended.iter().for_each(|name| self.engine.undeclare(name));
        self.catalog.write(&change.writes);
        inputs.values().flatten().try_for_each(|input| self.declare(input))?;
        if let Share::Backtest(rules) = &self.share
            && !inputs.is_empty()
        {
            turnover.written = rules.fitting(&self.catalog).filter(|name| !self.own.has(name)).cloned().collect();
        }
        Ok(turnover)
    }

    /// Returns its own definitions that are dropped or replaced, and what else happens to it.
    fn sort_out(&mut self, writes: &[Write]) -> (Vec<Name>, Turnover) {
        let (mut dropped, mut turnover) = (Vec::new(), Turnover::default());
        if let Share::Shard(seat) = &mut self.share {
            let next = seat.after(writes);
            if !seat.leads_to(next) {
                return (dropped, Turnover { starts_anew: true, ..turnover });
            }
            *seat = next;
        }
        for (name, new) in final_rows::<Derived>(writes) {
            let old = self.catalog.get::<Derived>(&name);
            let is_kept =
                old.zip(new).is_some_and(|(old, new)| (old.created, old.version) == (new.created, new.version));
            let [was_own, is_own] = [old, new].map(|row| row.is_some_and(|row| self.share.owns(row)));
            if was_own && !is_kept {
                dropped.push(name.clone());
            }
            match (is_kept, was_own, is_own) {
                (true, true, false) => turnover.leaving.push(name),
                (true, false, true) => turnover.arriving.push(name),
                (_, _, true) => turnover.written.push(name),
                (_, _, false) => {}
            }
        }
        (dropped, turnover)
    }

    fn run_out(&mut self, dropped: &[Name], change: &Change, records: &mut Vec<Record>) -> Result<(), Error> {
        let holds_state = |name: &&Name| self.engine.holding(name).size != StateSize::default();
        let ending: Vec<_> = dropped.iter().filter(holds_state).cloned().collect();
        if ending.is_empty() {
            return Ok(());
        }
        let program = compile(self.share.definitions(&self.catalog), &ending)?;
        let (ending, mut output): (BTreeSet<_>, _) = (ending.iter().collect(), Output::default());
        let latest: BTreeMap<_, _> = change.clocks.iter().map(|(stream, clock)| (stream, clock.latest_event)).collect();
        let latest_event = |stream: &Name| latest.get(stream).copied().unwrap_or(Time::START);
        self.engine.run_out(&program, |name| ending.contains(name), latest_event, &mut output);
        self.own.record(output, None, &self.catalog, records);
        Ok(())
    }

    /// The second half. `parts` are those of the shards that definitions arrive from.
    pub(super) fn turn_over(&mut self, turnover: &Turnover, parts: Option<&Parts>) -> Result<(), Error> {
        let Turnover { leaving, arriving, written, .. } = turnover;
        self.remove(leaving);
        self.install(&[&arriving[..], written].concat())?;
        let keeps_state = |name: &&Name| self.catalog.get::<Derived>(*name).is_some_and(|row| row.keeps_state);
        match (parts, arriving.iter().find(keeps_state)) {
            (Some(parts), _) => self.inherit(parts, arriving),
            (None, Some(name)) => {
                Err(Error::new(format!("`{name}` arrives from another shard, but no barrier has its state")))
            }
            (None, None) => Ok(()),
        }
    }

    pub(super) fn declare(&mut self, input: &Input) -> Result<(), Error> {
        let schema = epzilla_definitions::schema(input);
        let schema = schema.map_err(|cause| Error::new(format!("`{}` does not compile: {cause}", input.name)))?;
        self.engine.declare(&schema);
        Ok(())
    }

    /// Makes the definitions its own, or brings them up to date.
    pub(super) fn install(&mut self, names: &[Name]) -> Result<(), Error> {
        let (barred, names): (Vec<_>, Vec<_>) = names.iter().cloned().partition(|name| self.is_barred(name));
        barred.iter().filter_map(|name| self.catalog.get(name)).for_each(|row| self.own.insert(row));
        self.own.bar(&barred);
        if names.is_empty() {
            return Ok(());
        }
        let catalog = self.share.definitions(&self.catalog);
        let (program, names) = (compile(catalog, &names)?, names.iter().collect::<BTreeSet<_>>());
        let row = |name: &Name| catalog.get::<Derived>(name).expect("a definition is compiled from its row");
        for definition in program.definitions.iter().filter(|definition| names.contains(&definition.signature.name)) {
            self.engine.add(&program, definition, &|name| row(name).created);
            self.own.insert(row(&definition.signature.name));
        }
        if self.share.slots() != SlotRange::ALL {
            self.routes.extend(epzilla_sql::routes(&program));
        }
        Ok(())
    }

    /// Gives definitions that were just installed their state and counts.
    pub(super) fn inherit(&mut self, parts: &Parts, names: &[Name]) -> Result<(), Error> {
        for name in names {
            self.own.set_counts(name, parts.counts.get(name).copied().unwrap_or_default());
        }
        self.engine.load_operators(&parts.pieces).map_err(part::unfit)
    }

    fn remove(&mut self, names: &[Name]) {
        self.engine.remove(names);
        self.own.remove(names);
    }
}

pub fn compile(catalog: &Catalog, names: &[Name]) -> Result<Program, Error> {
    epzilla_definitions::compile(catalog, names)
        .map_err(|cause| Error::new(format!("a definition does not load: {cause}")))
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
