//! How the definitions that an apply brings get their state.
//!
//! A row belongs to the version that is live where the row becomes final. So nothing is forced out when a version ends.
//! The operators that its successor keeps stay as they are, with their waiting rows and deadlines. The successor's other
//! operators get the state that they would have if they had always run, from a [rehearsal](super::rehearsal) of the log.
//!
//! A shard cannot wait for that. It makes the definition absent, and a background run takes it from there. That run, like
//! any instance that is no shard, comes to the apply in its turn, asks for the rehearsal, and goes on. A run also stands
//! in where a kept operator is not at hand: in another shard, or in an earlier run.

use std::collections::BTreeSet;

use epzilla_catalog::{Catalog, Corrected, Derived, Key, LogStart, Reading, RunCause, WarmUp};
use epzilla_model::{Digest, Name, Position};
use epzilla_protocol::log::Change;

use super::change::PendingInstall;
use super::rehearsal::{Rehearsal, Script};
use super::scope::ActiveScope;
use super::{Compute, Error, Phase};

/// The definitions whose operators are to be built from the log before `end`.
#[derive(Default)]
pub struct Warming {
    pub names: Vec<Name>,
    end: Position,
}

/// What an instance has had of those that end, before it lets them go.
pub struct Predecessors {
    absent: BTreeSet<Name>,
    stopped: BTreeSet<Name>,
}

impl Compute {
    /// Removes those that end, but for the operators that `successors` keep.
    pub(super) fn retire(&mut self, ending: &[Name], successors: &[&Derived]) -> Predecessors {
        let those = |holds: &dyn Fn(&Name) -> bool| ending.iter().filter(|name| holds(name)).cloned().collect();
        let predecessors = Predecessors {
            absent: those(&|name| self.is_absent(name)),
            stopped: those(&|name| self.stopped.has(name)),
        };
        self.engine.remove_keeping(ending, &successors.iter().flat_map(|row| row.kept_states()).collect());
        // One whose state is only built anew keeps its counts.
        let goes_on =
            |row: &&&Derived| self.catalog.get(&row.name).is_some_and(|old: &Derived| old.version == row.version);
        let same = BTreeSet::from_iter(successors.iter().filter(goes_on).map(|row| &row.name));
        self.own.remove(&Vec::from_iter(ending.iter().filter(|name| !same.contains(name)).cloned()));
        ending.iter().for_each(|name| _ = self.absent.remove(name));
        predecessors
    }

    /// Once the catalog has the successors, and before they are installed.
    pub(super) fn provide_for(
        &mut self,
        successors: &[&Derived],
        predecessors: &Predecessors,
        change: &Change,
        pending: &mut PendingInstall,
    ) {
        let catalog = self.catalog.clone();
        let has_history = |row: &Derived| {
            let has_events =
                |name: &Name| change.clocks.iter().any(|(stream, clock)| stream == name && clock.events > 0);
            catalog.streams_beneath(row).iter().any(|stream| stream.created < row.created && has_events(&stream.name))
        };
        let (mut warm, mut lacking) = (Vec::new(), Vec::new());
        for row in successors.iter().filter(|row| row.birth.is_some()) {
            let lacks = row.kept_states().any(|state| !self.engine.has_operator(state));
            if lacks && predecessors.stopped.contains(&row.name) {
                pending.unrestorable.push(row.name.clone());
            } else if lacks && (self.scope.shard().is_some() || predecessors.absent.contains(&row.name))
                || row.reads.iter().any(|read| self.is_absent(read))
            {
                lacking.push(row.name.clone());
            } else if row.warm_states().any(|state| self.scope.wants(row, state)) && has_history(row) {
                warm.push(row.name.clone());
            }
        }
        let lacking = with_readers(&catalog, lacking);
        warm.retain(|name| !lacking.contains(name));
        match self.scope {
            ActiveScope::Shard(_) => {
                self.take_out_here(&Vec::from_iter(&with_readers(&catalog, warm) - &lacking), RunCause::History)
            }
            ActiveScope::Trial(..) => {}
            ActiveScope::All(_) | ActiveScope::Run(_) => {
                pending.warming = Warming { names: warm, end: self.position() }
            }
        }
        self.take_out_own(lacking, RunCause::Company);
    }

    /// Of those that are its own.
    pub(super) fn take_out_own(&mut self, mut names: BTreeSet<Name>, cause: RunCause) {
        names.retain(|name| self.catalog.get(name).is_some_and(|row| self.scope.owns(row)));
        self.take_out_here(&Vec::from_iter(names), cause);
    }

    /// The position of the apply whose warm-up is yet to come. If that panics, a new start gives a reject there.
    pub fn warm_up_ahead(&self) -> Option<Position> {
        let warming = match &self.phase {
            Phase::Applying(step) => &step.pending.as_ref()?.warming,
            Phase::Saving(_, Some(pending)) | Phase::Installing(pending) => &pending.warming,
            Phase::Warming(warming) => warming,
            _ => return None,
        };
        Some(warming.end).filter(|_| !warming.names.is_empty())
    }

    /// What `Next::Warm` asks for.
    pub fn script(&self) -> Script {
        let Phase::Warming(Warming { names, end }) = &self.phase else { panic!("it does not wait for a rehearsal") };
        let start = self.catalog.get::<WarmUp>(Key::Only).map(|row| row.start.clone()).unwrap_or_default();
        let start = LogStart { late: Corrected::so_far(&self.catalog), ..start };
        let tables = self.engine.tables().filter_map(|name| Some((name.clone(), self.table(name)?)));
        Script {
            slots: self.scope.slots(),
            reported_slots: self.scope.reported_slots(),
            stand_ins: tables.collect(),
            states: Some(self.wanted_states(names)),
            limits: self.pace().filter(|_| self.scope.enforces_the_pace()).map(|pace| (pace, self.room)),
            ..Script::new(self.catalog.clone(), names.clone(), start, *end)
        }
    }

    fn wanted_states(&self, names: &[Name]) -> BTreeSet<Digest> {
        let rows = names.iter().filter_map(|name| self.catalog.get::<Derived>(name));
        rows.flat_map(|row| row.warm_states().filter(|state| self.scope.wants(row, *state))).collect()
    }

    /// Answers `Next::Warm`. Without a rehearsal the definitions are absent, until some checkpoint has their state.
    pub fn warm(&mut self, rehearsal: Option<Rehearsal>) -> Result<(), Error> {
        let Phase::Warming(Warming { names, .. }) = std::mem::take(&mut self.phase) else {
            return Err(Error::new("it does not wait for a rehearsal".into()));
        };
        let (left_out, cause) = match rehearsal {
            None => (names, RunCause::History),
            Some(Rehearsal { excess: Some(excess), .. }) => excess,
            Some(mut rehearsal) => {
                let states = self.wanted_states(&names);
                self.engine.take_operators(&mut rehearsal.engine, states);
                return Ok(());
            }
        };
        self.take_out_own(with_readers(&self.catalog, left_out), cause);
        Ok(())
    }
}

/// These, and all that read them, also through others.
pub(super) fn with_readers(catalog: &Catalog, mut open: Vec<Name>) -> BTreeSet<Name> {
    let mut all = BTreeSet::new();
    while let Some(name) = open.pop() {
        if all.insert(name.clone()) {
            open.extend(Reading::readers(catalog, &name).cloned());
        }
    }
    all
}
