//! Finds the definitions that make the engine panic, and keeps them from running on.
//!
//! Operators are shared, so a panic has no single owner. It is found by running halves of the shard's definitions over
//! the step, each on a copy of the state. A reader brings along what it reads, and so is found with it.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use bytes::Bytes;
use epzilla_catalog::{Barrier, Derived, Quarantine, Row, StopReason, Write};
use epzilla_common::{LogIndex, ShardId};
use epzilla_model::{Name, Position, Time};
use epzilla_protocol::log::{Action, Step};
use epzilla_protocol::output::Record;

use super::scope::ActiveScope;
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

    /// None may lie before its position, unless it was in force there. A shard takes only its own, and only
    /// those of panics: any other takes effect where the log has it.
    pub fn quarantine(&mut self, mut rows: Vec<Quarantine>) {
        rows.retain(|row| row.reason == StopReason::Panic && self.scope.shard().is_none_or(|shard| shard == row.shard));
        self.quarantines = rows;
    }

    pub(super) fn is_barred(&self, name: &Name) -> bool {
        let passed = self.quarantines.iter().filter(|row| row.at < self.position());
        self.stopped.has(name)
            || passed.chain(self.catalog.all()).any(|row| row.name == *name && row.holds(&self.catalog))
    }

    /// Takes out the definitions whose end has come, with a reject where they have panicked. Returns where the next
    /// ends.
    pub(super) fn enforce(&mut self, records: &mut Vec<Record>) -> Position {
        let (position, mut next) = (self.position(), Position(u64::MAX));
        let own = self.quarantines.iter().map(|row| (row, true));
        for (row, is_own) in own.chain(self.catalog.all().map(|row| (row, false))) {
            if !row.holds(&self.catalog) || !self.own.runs(&row.name) {
                continue;
            } else if is_own && row.at > position {
                next = next.min(row.at);
                continue;
            }
            self.draft.iter_mut().for_each(|draft| _ = self.engine.go_on_saving(&mut draft.saving, usize::MAX));
            records.extend(is_own.then(|| self.own.notice(row, position, &self.catalog)));
            self.own.bar(std::slice::from_ref(&row.name));
            self.engine.remove([&row.name]);
        }
        next
    }

    /// Empty if the step goes through this time, or fails whatever the definitions.
    pub(super) fn culprits(&self, step: &Step) -> Result<Vec<Quarantine>, Error> {
        let mut names = self.own.names();
        if let Action::Change(change) = &step.action {
            let written = change.writes.iter().filter_map(|write| match write {
                Write::Put(record) => Derived::of(record),
                Write::Delete(..) => None,
            });
            let is_new =
                |row: &&Derived| self.catalog.get(&row.name).is_none_or(|old: &Derived| old.created != row.created);
            names.extend(written.filter(is_new).filter(|row| self.scope.owns(row)).map(|row| row.name.clone()));
        }
        let (names, state, mut culprits) = (Vec::from_iter(names), self.save(), Vec::new());
        let mut groups = if self.try_out(&[], &state, step)?.is_none() { vec![&names[..]] } else { Vec::new() };
        while let Some(group) = groups.pop() {
            match (self.try_out(group, &state, step)?, group) {
                (None, _) => {}
                (Some((trial, cause)), [name]) => {
                    culprits.extend(trial.blame(name, self.scope.shard().unwrap_or_default(), step, &cause))
                }
                (Some(_), _) => groups.extend(<[_; 2]>::from(group.split_at(group.len() / 2))),
            }
        }
        Ok(culprits)
    }

    /// Gives the copy as the panic has left it, if there is one.
    fn try_out(&self, names: &[Name], state: &Bytes, step: &Step) -> Result<Option<(Self, String)>, Error> {
        let (position, shards) = (self.position(), vec![Default::default()]);
        let barrier = Barrier { index: step.index, position, time: Time::START, shards, moves: Vec::new() };
        let origin = Origin { catalog: self.catalog.clone(), barrier, parts: vec![state.clone()] };
        let scope = ActiveScope::Trial(names.iter().cloned().collect(), self.scope.slots());
        let mut trial = Self::with(scope, Some(origin), self.quarantines.clone())?;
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
    fn blame(&self, name: &Name, shard: ShardId, step: &Step, cause: &str) -> Option<Quarantine> {
        let Derived { name, created, .. } = self.catalog.get::<Derived>(name)?.clone();
        let at = if matches!(step.action, Action::Change(_)) { step.first } else { self.position() };
        Some(Quarantine {
            name,
            created,
            shard,
            at,
            reason: StopReason::Panic,
            cause: cause[..cause.floor_char_boundary(MAX_CAUSE_BYTES)].into(),
        })
    }
}
