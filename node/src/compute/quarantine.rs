//! Finds the definitions that make the engine panic, and keeps them from running on.
//!
//! Operators are shared, so a panic has no single owner. It is found by running halves of the shard's definitions over
//! the step, each on a copy of the state. A reader brings along what it reads, and so is found with it.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use bytes::Bytes;
use epzilla_common::LogIndex;
use epzilla_common::catalog::{Derived, Mark, Quarantine, Row, Write};
use epzilla_common::protocol::log::{Action, Step};
use epzilla_common::protocol::output::Record;
use epzilla_model::{Name, Position, Time};

use super::scope::Share;
use super::{Compute, Error, Next, Origin};

const MAX_CAUSE_BYTES: usize = 300;

pub fn message(panic: &(dyn Any + Send)) -> &str {
    panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied()).unwrap_or("no message")
}

impl Compute {
    /// It stops before this entry, to give `Next::Quarantine`.
    pub fn suspect(&mut self, entry: Option<LogIndex>) {
        self.suspected = entry;
    }

    /// None may lie before its position, unless it was in force there.
    pub fn quarantine(&mut self, rows: Vec<Quarantine>) {
        self.quarantines = rows;
    }

    pub(super) fn is_barred(&self, name: &Name) -> bool {
        self.in_force().any(|row| row.name == *name && row.at < self.position())
    }

    /// Takes out the definitions whose end has come, each with a reject. Returns where the next one ends.
    pub(super) fn enforce(&mut self, records: &mut Vec<Record>) -> Position {
        let running: Vec<_> = self.in_force().filter(|row| self.roster.has(&row.name)).cloned().collect();
        let (due, later): (Vec<_>, Vec<_>) = running.into_iter().partition(|row| row.at <= self.position());
        if !due.is_empty() {
            records.extend(due.iter().map(|row| self.roster.notice(row, self.engine.position(), &self.catalog)));
            self.remove(&due.into_iter().map(|row| row.name).collect::<Vec<_>>());
        }
        later.iter().map(|row| row.at).min().unwrap_or(Position(u64::MAX))
    }

    fn in_force(&self) -> impl Iterator<Item = &Quarantine> {
        self.quarantines.iter().filter(|row| row.holds(&self.catalog))
    }

    /// Empty if the step goes through this time, or fails whatever the definitions.
    pub(super) fn culprits(&self, step: &Step) -> Result<Vec<Quarantine>, Error> {
        let mut names = self.roster.names();
        if let Action::Change(change) = &step.action {
            let written = change.writes.iter().filter_map(|write| match write {
                Write::Put(record) => Derived::of(record),
                Write::Delete(..) => None,
            });
            let is_new =
                |row: &&Derived| self.catalog.get(&row.name).is_none_or(|old: &Derived| old.created != row.created);
            names.extend(written.filter(is_new).filter(|row| self.share.owns(row)).map(|row| row.name.clone()));
        }
        let (names, state, mut culprits) = (Vec::from_iter(names), self.save(), Vec::new());
        let mut groups = if self.try_out(&[], &state, step)?.is_none() { vec![&names[..]] } else { Vec::new() };
        while let Some(group) = groups.pop() {
            match (self.try_out(group, &state, step)?, group) {
                (None, _) => {}
                (Some((trial, cause)), [name]) => culprits.extend(trial.blame(name, step, &cause)),
                (Some(_), _) => groups.extend(<[_; 2]>::from(group.split_at(group.len() / 2))),
            }
        }
        Ok(culprits)
    }

    /// Gives the copy as the panic has left it, if there is one.
    fn try_out(&self, names: &[Name], state: &Bytes, step: &Step) -> Result<Option<(Self, String)>, Error> {
        let (position, shards) = (self.position(), vec![Default::default()]);
        let mark = Mark { index: step.index, position, time: Time::START, shards, moves: Vec::new() };
        let origin = Origin { catalog: self.catalog.clone(), mark, parts: vec![state.clone()] };
        let share = Share::Trial(names.iter().cloned().collect());
        let mut trial = Self::with(share, Some(origin), self.quarantines.clone())?;
        trial.feed([step.clone()], step.end);
        let run = || {
            while trial.proceed()?.next == Next::Advance {}
            Ok(())
        };
        match catch_unwind(AssertUnwindSafe(run)) {
            Ok(outcome) => outcome.map(|()| None),
            Err(panic) => Ok(Some((trial, message(&*panic).into()))),
        }
    }

    /// A trial goes one position at a time, so it stands at the one that has failed.
    fn blame(&self, name: &Name, step: &Step, cause: &str) -> Option<Quarantine> {
        let Derived { name, created, .. } = self.catalog.get::<Derived>(name)?.clone();
        let at = if matches!(step.action, Action::Change(_)) { step.first } else { self.position() };
        Some(Quarantine { name, created, at, cause: cause[..cause.floor_char_boundary(MAX_CAUSE_BYTES)].into() })
    }
}
