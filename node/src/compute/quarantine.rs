//! Finds the definitions that make the engine panic, and keeps them from running on.
//!
//! Operators are shared, so a panic has no single owner. It is found by running halves of the shard's definitions over
//! the step, each on a copy of the state. A reader brings along what it reads, and so is found with it.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use epzilla_catalog::{Barrier, Derived, Quarantine, Row, StopReason, Write};
use epzilla_common::{LogIndex, ShardId};
use epzilla_engine::StateLayer;
use epzilla_model::{Name, Position, SlotRange, Time};
use epzilla_protocol::log::{Action, Step};
use epzilla_protocol::output::Record;

use super::scope::ActiveScope;
use super::{Compute, Environment, Error, Next, Origin};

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
    /// those of panics: any other takes effect where the log has it. A replay also stops a definition where its
    /// background run has ended.
    pub fn quarantine(&mut self, mut rows: Vec<Quarantine>) {
        rows.retain(|row| match row.reason {
            StopReason::Panic => self.scope.shard().is_none_or(|shard| shard == row.shard),
            StopReason::Behind => matches!(self.scope, ActiveScope::All(_)),
            StopReason::Unrestorable => false,
        });
        self.quarantines = rows;
    }

    pub(super) fn is_barred(&self, name: &Name) -> bool {
        let passed = self.quarantines.iter().filter(|row| row.at < self.position());
        self.stopped.has(name)
            || self.is_absent(name)
            || passed.chain(self.catalog.all()).any(|row| row.name == *name && row.holds(&self.catalog))
    }

    /// Takes out the definitions whose end has come, with a reject where they have panicked. Returns where the next
    /// ends.
    pub(super) fn enforce(&mut self, records: &mut Vec<Record>) -> Position {
        let (position, mut next) = (self.position(), Position(u64::MAX));
        let (own, mut ending) = (self.quarantines.iter().map(|row| (row, true)), Vec::new());
        for (row, is_own) in own.chain(self.catalog.all().map(|row| (row, false))) {
            if !row.holds(&self.catalog) || !self.own.runs(&row.name) {
                continue;
            } else if is_own && row.at > position {
                next = next.min(row.at);
                continue;
            }
            if is_own && row.reason == StopReason::Panic {
                records.push(self.own.notice(row, position, &self.catalog));
            }
            self.own.bar(std::slice::from_ref(&row.name));
            ending.push(row.name.clone());
        }
        if !ending.is_empty() {
            self.finish_draft();
            self.engine.remove(&ending);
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
        let (names, state, mut culprits) = (Vec::from_iter(names), self.whole_layer(), Vec::new());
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

    /// Gives the copy as the earliest panic has left it, if there is one.
    ///
    /// A split shard may test a definition's condition on another shard's event, which it reads for some other
    /// definition. So it tries with all slots too.
    fn try_out(&self, names: &[Name], state: &StateLayer, step: &Step) -> Result<Option<(Self, String)>, Error> {
        let mut ranges = vec![self.scope.slots(), SlotRange::ALL];
        ranges.dedup();
        let panics: Vec<_> =
            ranges.into_iter().map(|slots| self.try_with(names, slots, state, step)).collect::<Result<_, _>>()?;
        Ok(panics.into_iter().flatten().min_by_key(|(trial, _)| trial.attempted))
    }

    fn try_with(
        &self,
        names: &[Name],
        slots: SlotRange,
        state: &StateLayer,
        step: &Step,
    ) -> Result<Option<(Self, String)>, Error> {
        let (position, shards) = (self.position(), vec![Default::default()]);
        let barrier = Barrier::plain(step.index, position, Time::START, shards);
        let (parts, tables) = (vec![vec![self.seal(slots, state.clone())]], self.tables_for_trial());
        let origin = Origin { catalog: self.catalog.clone(), barrier, parts, tables };
        let scope = ActiveScope::Trial(names.iter().cloned().collect(), slots, self.scope.enforces_the_pace());
        // What it makes of the tables is not what the log makes of them.
        let environment = Environment { tables: Default::default(), ..self.environment() };
        let mut trial = Self::with(environment, scope, Some(origin))?;
        trial.engine.receive_as(&self.engine);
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

    /// A trial goes one position at a time, so its last attempt is the one that has failed.
    fn blame(&self, name: &Name, shard: ShardId, step: &Step, cause: &str) -> Option<Quarantine> {
        let Derived { name, created, .. } = self.catalog.get::<Derived>(name)?.clone();
        let at = if matches!(step.action, Action::Change(_)) { step.first } else { self.attempted.max(step.first) };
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
