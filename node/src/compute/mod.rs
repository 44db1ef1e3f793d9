//! A shard as a pure function: steps of the log go in, and records and checkpoint parts come out.
//!
//! Replicas, restarts, moves and `replay` all rest on one promise. Two instances of one shard give the same records and
//! the same parts, byte for byte, whichever checkpoints they started from and however the steps were cut into calls. So
//! [`Compute`] does no I/O and reads no clock. Its caller feeds it steps and calls [`Compute::advance`], which does a
//! bounded amount of work and says in [`Next`] what it needs: another call, more steps, other shards' parts, or a row
//! in the catalog.
//!
//! A step goes through phases, and a call may end between any two. The longest way is that of an apply which joins a
//! set of shard 2 to one of shard 1. Both shards drop what the apply drops, and make its table changes. The entry is a
//! checkpoint barrier, so both save their state, shard 2 still with the set that leaves. Shard 1 then asks for the part
//! of shard 2, installs the set and loads its state from there. A shard whose key slots change simply starts anew from
//! the parts, as it would after a restart, so those two ways cannot differ.
//!
//! A definition that panics, or that cannot be restored, must not take its shard with it. [`quarantine`] and
//! [`stopped`] stop it, and put that decision into the log, so that every later run of the same steps agrees.

mod assignment;
mod backtest;
mod change;
mod definitions;
mod part;
mod quarantine;
mod saving;
mod scope;
mod step;
mod stopped;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};

use assignment::Routes;
use bytes::Bytes;
use change::PendingInstall;
use definitions::OwnDefinitions;
use epzilla_catalog::{Barrier, Catalog, Input, Quarantine, Table};
use epzilla_common::{LogIndex, ShardId};
use epzilla_engine::{Limits, Shard, Usage};
use epzilla_model::{Name, Position, SlotRange};
use epzilla_protocol::excerpt::Selection;
use epzilla_protocol::load::Profile;
use epzilla_protocol::log::{Action, Step};
use epzilla_protocol::output::Record;
use epzilla_protocol::status::TriggerReport;
use part::Parts;
pub use part::Unsealed;
pub use quarantine::message as panic_message;
use saving::Draft;
use scope::ActiveScope;
pub use scope::Scope;
use step::OpenStep;
pub use stopped::LEFT_OUT;
use stopped::Stopped;

/// A portion ends with the position at which it has this many records.
const PORTION_RECORDS: usize = 4_096;
const PROFILED_DEFINITIONS: usize = 256;

/// Why a shard cannot go on. The instance that returned it must not be used again.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    /// The entry at which the engine has panicked, if that is what happened.
    pub panicked_at: Option<LogIndex>,
}

impl Error {
    fn new(message: String) -> Self {
        Self { message, panicked_at: None }
    }
}

/// A complete checkpoint.
pub struct Origin {
    pub catalog: Catalog,
    pub barrier: Barrier,
    /// Those that `Scope::parts` names, in any order.
    pub parts: Vec<Bytes>,
}

/// What one call of `Compute::advance` gave.
pub struct Portion {
    /// In `Record::order`. A position's records are all in one portion.
    pub records: Vec<Record>,
    /// No later record is before it.
    pub frontier: Position,
    /// Whether `frontier` is at a barrier. Only `Scope::Shard` stops and saves there.
    pub is_at_barrier: bool,
    /// The shard's part of the checkpoint at this barrier. A large one comes some portions after its barrier.
    pub saved: Option<(LogIndex, Unsealed)>,
    /// Whether more calls of `advance` are needed for that, also without steps.
    pub is_saving: bool,
    /// Whether it lacks the records of a definition that could not be restored, and which another replica may still
    /// run.
    pub is_partial: bool,
    pub next: Next,
}

/// What a shard needs in order to go on.
#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    /// Another call of `advance`.
    Advance,
    /// More steps, through `feed`.
    Steps,
    /// These shards' parts at this barrier, through `receive`: definitions arrive from them.
    Parts { barrier: LogIndex, shards: Vec<ShardId> },
    /// That these are in the catalog, and then all of its rows through `quarantine`.
    Quarantine(Vec<Quarantine>),
}

/// How far the present step has come.
#[derive(Default)]
enum Phase {
    #[default]
    Between,
    Applying(Box<OpenStep>),
    /// With what is left to install if the step is a change.
    Saving(Barrier, Option<PendingInstall>),
    /// For other shards' parts, with its own at hand.
    Awaiting(Barrier, Bytes, PendingInstall),
    Installing(PendingInstall),
}

pub struct Compute {
    scope: ActiveScope,
    /// The definitions tables, as the log has them.
    catalog: Catalog,
    engine: Shard,
    own: OwnDefinitions,
    phase: Phase,
    steps: VecDeque<Step>,
    /// Where the log stands after `steps`.
    frontier: Position,
    /// Of the step that was begun last.
    entry: LogIndex,
    quarantines: Vec<Quarantine>,
    suspected: Option<LogIndex>,
    stopped: Stopped,
    /// Only while it has part of the slots.
    routes: Routes,
    draft: Option<Draft>,
}

impl Compute {
    /// Without an origin it starts before the log's first entry.
    pub fn start(scope: Scope, origin: Option<Origin>) -> Result<Self, Error> {
        Self::start_without(Vec::new(), scope, origin)
    }

    /// The definitions of `quarantines` stop where those say.
    pub fn start_without(quarantines: Vec<Quarantine>, scope: Scope, origin: Option<Origin>) -> Result<Self, Error> {
        Self::with(ActiveScope::new(scope, origin.as_ref().map(|origin| &origin.catalog))?, origin, quarantines)
    }

    fn with(scope: ActiveScope, origin: Option<Origin>, quarantines: Vec<Quarantine>) -> Result<Self, Error> {
        let limits = Limits { output_rows: PORTION_RECORDS, ..Limits::default() };
        let engine = Shard::empty(scope.slots(), scope.reports_tables(), &limits);
        let mut compute = Self {
            scope,
            catalog: Catalog::default(),
            engine,
            own: OwnDefinitions::default(),
            phase: Phase::Between,
            steps: VecDeque::new(),
            frontier: Position(0),
            entry: LogIndex(0),
            quarantines: Vec::new(),
            suspected: None,
            stopped: Stopped::default(),
            routes: Routes::default(),
            draft: None,
        };
        compute.quarantine(quarantines);
        origin.map_or(Ok(()), |origin| compute.restore(&origin))?;
        Ok(compute)
    }

    fn restore(&mut self, Origin { catalog, barrier, parts }: &Origin) -> Result<(), Error> {
        self.catalog = catalog.only(Table::COMPUTED);
        for input in catalog.all::<Input>() {
            self.declare(input);
        }
        let parts = Parts::open(parts, barrier.position, self.scope.slots())?;
        // Before the first apply there is no shard, and so no part.
        if !barrier.shards.is_empty() {
            self.engine.restore_inputs(&parts.pieces).map_err(part::unfit)?;
        }
        self.engine.skip_to(barrier.position);
        let own = self.scope.own(&self.catalog);
        self.install(&own);
        if self.scope.runs_the_logs_definitions() { self.inherit(&parts, &own) } else { Ok(()) }
    }

    /// Queues steps. `frontier` is the first position of the entry after them.
    pub fn feed(&mut self, steps: impl IntoIterator<Item = Step>, frontier: Position) {
        self.steps.extend(steps);
        self.frontier = self.frontier.max(frontier);
    }

    /// Computes until it has a portion of records, has saved a part, or needs something.
    pub fn advance(&mut self) -> Result<Portion, Error> {
        catch_unwind(AssertUnwindSafe(|| self.proceed())).unwrap_or_else(|panic| {
            let message = format!("the engine panicked at log entry {}: {}", self.entry, panic_message(&*panic));
            Err(Error { message, panicked_at: Some(self.entry) })
        })
    }

    fn proceed(&mut self) -> Result<Portion, Error> {
        let (mut records, mut saved, mut is_at_barrier) = (Vec::new(), None, false);
        let was_partial = !self.stopped.is_empty();
        let next = loop {
            if !self.stopped.unreported.is_empty() {
                break Next::Quarantine(std::mem::take(&mut self.stopped.unreported));
            }
            match std::mem::take(&mut self.phase) {
                Phase::Between => {
                    let ends_saving = |step: &Step| step.barrier.is_some() || matches!(step.action, Action::Change(_));
                    if self.draft.is_some() && self.steps.front().is_some_and(ends_saving) {
                        saved = self.go_on_saving(usize::MAX);
                        break Next::Advance;
                    }
                    let Some(step) = self.steps.pop_front() else {
                        self.engine.skip_to(self.frontier);
                        break Next::Steps;
                    };
                    self.entry = step.index;
                    if self.suspected.take_if(|entry| *entry == step.index).is_some() {
                        let culprits = self.culprits(&step)?;
                        self.steps.push_front(step);
                        break Next::Quarantine(culprits);
                    }
                    self.phase = Phase::Applying(Box::new(self.begin(step, &mut records)?));
                }
                Phase::Applying(open_step) => {
                    self.phase = self.apply(open_step, &mut records);
                    // Saving takes long, and the records need not wait for it.
                    if records.len() >= PORTION_RECORDS || matches!(self.phase, Phase::Saving(..)) {
                        break Next::Advance;
                    }
                }
                Phase::Saving(barrier, pending) => {
                    (saved, is_at_barrier) = (self.save_at(barrier, pending)?, true);
                    break Next::Advance;
                }
                Phase::Awaiting(barrier, own, pending) => {
                    let next = Next::Parts { barrier: barrier.index, shards: self.scope.sources(&barrier) };
                    self.phase = Phase::Awaiting(barrier, own, pending);
                    break next;
                }
                Phase::Installing(pending) => self.finish_change(&pending, None)?,
            }
        };
        if !self.quarantines.is_empty() || self.catalog.all::<Quarantine>().next().is_some() {
            records.sort_by(Record::order);
        }
        let saved = saved.or_else(|| self.go_on_saving(saving::PORTION_BYTES));
        Ok(Portion {
            records,
            frontier: self.position(),
            is_at_barrier,
            saved,
            is_saving: self.draft.is_some(),
            is_partial: was_partial || !self.stopped.is_empty(),
            next,
        })
    }

    /// The next position to compute.
    pub fn position(&self) -> Position {
        self.engine.position()
    }

    /// Those whose events it wants after the steps that it has computed.
    pub fn streams(&self) -> Vec<Name> {
        self.engine.streams_read()
    }

    /// The definitions tables after the steps that it has computed.
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// Which of those streams' events it needs, if not all.
    pub fn selection(&self) -> Option<Selection> {
        Some(self.scope.slots())
            .filter(|slots| *slots != SlotRange::ALL)
            .map(|slots| assignment::selection(&self.routes, slots, &self.catalog))
    }

    /// In the engine's units, since it last started anew.
    pub fn effort(&self) -> u64 {
        self.engine.effort()
    }

    /// Where its work has gone since the last call, if that `is_wanted`, and how many rows it holds.
    pub fn take_profile(&mut self, is_wanted: bool) -> (Profile, usize) {
        let Usage { by_slot, mut by_definition, hot_key } =
            if is_wanted { self.engine.usage() } else { Usage::default() };
        self.engine.reset_usage();
        by_definition.truncate(PROFILED_DEFINITIONS);
        let hot_key = hot_key.map(|(name, key)| (name, definitions::key_json(&key)));
        (Profile { by_slot, by_definition, hot_key }, self.engine.state_size().rows)
    }

    /// Of each definition that has rejected a row since this instance started.
    pub fn last_rejects(&self) -> Vec<(Name, Position)> {
        self.own.last_rejects()
    }

    /// Its own triggers, by name.
    pub fn report(&self) -> Vec<TriggerReport> {
        let report = |(name, counts): (&Name, part::Counts)| {
            let holding = self.engine.holding(name);
            TriggerReport {
                name: name.clone(),
                alerts: counts.alerts,
                rejects: counts.rejects,
                state_keys: holding.size.keys as u64,
                state_rows: holding.size.rows as u64,
                held_by: holding.held_by,
            }
        };
        self.own.triggers().into_iter().map(report).collect()
    }
}
