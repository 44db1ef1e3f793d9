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
//! A definition that an apply brings gets its state from its predecessor or from the retained log: see [`cut_over`].
//! Late events get into that state through a [`correction`]. Rows whose key changes may come from other shards: see [`links`].
//!
//! A definition that panics, or that cannot be restored, must not take its shard with it. [`quarantine`] and
//! [`stopped`] stop it, and put that decision into the log, so that every later run of the same steps agrees. One
//! that takes too much time or memory is only moved to a background run ([`absence`]), and comes back ([`rejoin`]).

mod absence;
mod assignment;
mod change;
mod consult;
mod correction;
mod cut_over;
mod definitions;
mod delays;
mod links;
mod part;
mod quarantine;
mod rehearsal;
mod rejoin;
mod retelling;
mod saving;
mod scope;
mod step;
mod stopped;
mod tables;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

pub use absence::TakeOut;
use assignment::Routes;
use bytes::Bytes;
use change::PendingInstall;
pub use correction::{Brief, Finding, Pending, Studio, work_off, work_off_in};
use cut_over::Warming;
pub use definitions::{OwnDefinitions, Sent};
pub use delays::Delays;
use epzilla_catalog::{Barrier, Catalog, Counts, Quarantine, Table, TableVersion, Versions};
use epzilla_common::{LogIndex, ShardId};
use epzilla_engine::{Limits, Shard, TableStore, Usage, Watch};
use epzilla_model::{Name, Position, SlotRange, Stage, Time};
use epzilla_protocol::excerpt::Selection;
use epzilla_protocol::load::Profile;
use epzilla_protocol::log::{Action, Step};
use epzilla_protocol::output::Record;
use epzilla_protocol::status::TriggerReport;
use links::Links;
pub use links::{Demand, Gap, Incoming, Lack as Lacking, Outgoing};
use part::Parts;
pub use part::{SavedLayer, Unsealed, unfit};
pub use quarantine::message as panic_message;
pub use rehearsal::{Archive, Rehearsal, Script};
use rejoin::PendingRejoin;
pub use rejoin::{CatchUp, CaughtUp};
pub use retelling::{Need, Retelling, Scene};
pub use saving::SavedTable;
use saving::{Awaiting, Bases, Draft};
use scope::ActiveScope;
pub use scope::{Scope, Starting};
use step::OpenStep;
pub use stopped::LEFT_OUT;
use stopped::Stopped;
pub use tables::GivenTable;

/// A portion ends with the position at which it has this many records.
const PORTION_RECORDS: usize = 4_096;
/// Or so many bytes of them.
const PORTION_WEIGHT: usize = 2 << 20;
/// Or once it has taken this much of the engine's effort, which is some milliseconds.
const PORTION_EFFORT: u64 = 200_000;
const PROFILED_DEFINITIONS: usize = 256;

/// Why a shard cannot go on. The instance that returned it must not be used again.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    /// The entry at which the engine has panicked, if that is what happened.
    pub panicked_at: Option<LogIndex>,
    /// Whether its watch has said to stop.
    pub is_cancelled: bool,
}

impl Error {
    pub fn new(message: String) -> Self {
        Self { message, panicked_at: None, is_cancelled: false }
    }

    pub fn cancelled() -> Self {
        Self { is_cancelled: true, ..Self::new("it has been told to stop".into()) }
    }

    pub fn unrestorable(row: &Quarantine) -> Self {
        Self::new(format!("`{}` cannot be restored: {}", row.name, row.cause))
    }
}

/// A complete checkpoint.
#[derive(Clone)]
pub struct Origin {
    pub catalog: Catalog,
    pub barrier: Barrier,
    /// Those that `Starting::parts` and `Starting::tables` name, each part with all its layers.
    pub parts: Vec<Vec<Bytes>>,
    pub tables: Vec<GivenTable>,
}

/// What an instance takes from where it runs.
#[derive(Default)]
pub struct Environment {
    /// These definitions stop where the rows say.
    pub quarantines: Vec<Quarantine>,
    /// It is also asked while state is loaded, and after each stride.
    pub watch: Option<Watch>,
    pub tables: TableStore,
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
    pub saved_tables: Vec<SavedTable>,
    /// Whether more calls of `advance` are needed for that, also without steps.
    pub is_saving: bool,
    /// Whether it lacks the records of a definition that could not be restored, and which another replica may still
    /// run.
    pub is_partial: bool,
    /// These must be in the log before anything else of the portion is used.
    pub taken_out: Vec<TakeOut>,
    pub outgoing: Outgoing,
    /// The shards whose rows it reads.
    pub feeders: Vec<ShardId>,
    pub next: Next,
}

/// What a shard needs in order to go on.
#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    /// Another call of `advance`.
    Advance,
    /// More steps, through `feed`.
    Steps,
    /// Rows from other shards, through `take_rows`.
    Rows(Vec<Demand>),
    /// These shards' parts and these tables at this barrier, through `receive`: definitions arrive with them.
    Parts { barrier: Barrier, shards: Vec<ShardId>, tables: Vec<TableVersion> },
    /// That these are in the catalog, and then all of its rows through `quarantine`.
    Quarantine(Vec<Quarantine>),
    /// These, computed up to `end`, through `rejoin`.
    CatchUp { runs: Vec<CatchUp>, end: Position },
    /// The parts at this barrier through `recover`, if they are to be had. They may have what is absent.
    Checkpoint(Barrier),
    /// A rehearsal of `script`, through `warm`. A shard never asks for one.
    Warm,
    /// The findings for `awaited_brief`, through `correct`.
    Correct,
}

/// How far the present step has come.
#[derive(Default)]
enum Phase {
    #[default]
    Between,
    Applying(Box<OpenStep>),
    /// With what is left to install if the step is a change.
    Saving(Barrier, Option<PendingInstall>),
    Awaiting(Box<Awaiting>),
    Installing(PendingInstall),
    Warming(Warming),
    Rejoining(PendingRejoin),
    Correcting(Arc<Brief>),
    /// The records of a rejoin or a correction.
    Giving(Vec<Record>),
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
    arrival: Time,
    quarantines: Vec<Quarantine>,
    suspected: Option<LogIndex>,
    /// Where its last call of the engine began. After a panic, the engine may stand anywhere within that.
    attempted: Position,
    stopped: Stopped,
    /// Only while it has part of the slots.
    routes: Routes,
    links: Links,
    draft: Option<Draft>,
    bases: Bases,
    saved_tables: Vec<SavedTable>,
    absent: Versions,
    taken_out: Vec<TakeOut>,
    /// The bytes that its state may take.
    room: u64,
    /// Of the present step, until that is done.
    barrier: Option<Barrier>,
}

impl Compute {
    /// Without an origin it starts before the log's first entry.
    pub fn start(scope: Scope, origin: Option<Origin>) -> Result<Self, Error> {
        Self::start_without(Vec::new(), scope, origin)
    }

    /// The definitions of `quarantines` stop where those say.
    pub fn start_without(quarantines: Vec<Quarantine>, scope: Scope, origin: Option<Origin>) -> Result<Self, Error> {
        Self::start_in(Environment { quarantines, ..Environment::default() }, scope, origin)
    }

    pub fn start_in(environment: Environment, scope: Scope, origin: Option<Origin>) -> Result<Self, Error> {
        Self::with(environment, ActiveScope::new(scope, origin.as_ref().map(|origin| &origin.catalog)), origin)
    }

    /// For another instance in its place.
    fn environment(&self) -> Environment {
        Environment {
            quarantines: self.quarantines.clone(),
            watch: self.engine.watch(),
            tables: self.engine.table_store(),
        }
    }

    fn with(environment: Environment, scope: ActiveScope, origin: Option<Origin>) -> Result<Self, Error> {
        let Environment { quarantines, watch, tables } = environment;
        // Bytes are limited instead, which drops no row.
        let limits = Limits { output_rows: PORTION_RECORDS, state_rows: usize::MAX };
        let mut engine = Shard::empty(scope.slots(), true, &limits);
        engine.report_only(scope.reported_slots());
        engine.set_watch(watch);
        engine.set_table_store(tables);
        let mut compute = Self {
            scope,
            catalog: Catalog::default(),
            engine,
            own: OwnDefinitions::default(),
            phase: Phase::Between,
            steps: VecDeque::new(),
            frontier: Position(0),
            entry: LogIndex(0),
            arrival: Time::START,
            quarantines: Vec::new(),
            suspected: None,
            attempted: Position(0),
            stopped: Stopped::default(),
            routes: Routes::default(),
            links: Links::default(),
            draft: None,
            bases: Bases::default(),
            saved_tables: Vec::new(),
            absent: Versions::new(),
            taken_out: Vec::new(),
            room: u64::MAX,
            barrier: None,
        };
        compute.quarantine(quarantines);
        origin.map_or(Ok(()), |origin| compute.restore(origin))?;
        Ok(compute)
    }

    fn restore(&mut self, Origin { catalog, barrier, parts: sealed, tables }: Origin) -> Result<(), Error> {
        self.catalog = catalog.only(Table::COMPUTED);
        self.declare_inputs(tables);
        let sizes = if let [only] = &sealed[..] { only.iter().map(Bytes::len).collect() } else { Vec::new() };
        let parts = Parts::open(sealed, barrier.position, self.scope.slots())?;
        // Before the first apply there is no shard, and so no part.
        if let Some(top) = parts.saves.first().and_then(|layers| layers.last()) {
            self.engine.restore_inputs(&top.pieces).map_err(part::unfit)?;
        }
        self.engine.skip_to(barrier.position);
        let own = self.scope.own(&self.catalog);
        self.follow_allowance();
        self.link();
        self.links.settled = barrier.position;
        self.engine.set_backfilled(parts.backfilled);
        self.routes = parts.routes(self.scope.slots());
        self.note_absences(&parts, &own);
        self.install(&own);
        self.inherit(&parts, &own)?;
        let has_own_part = self.scope.shard().is_some_and(|shard| barrier.shards.contains(&shard));
        if has_own_part && !sizes.is_empty() && parts.starts_with_slots(self.scope.slots()) {
            self.note_start(&barrier, sizes);
        }
        Ok(())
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
            Err(Error { panicked_at: Some(self.entry), ..Error::new(message) })
        })
    }

    fn proceed(&mut self) -> Result<Portion, Error> {
        let (mut records, mut saved, mut is_at_barrier) = (Vec::new(), None, false);
        let (was_partial, effort, mut weight) = (!self.stopped.is_empty(), self.effort(), 0);
        let (is_of_table_rows, start, lacks) = (self.is_at_table_rows(), self.position(), self.lacks());
        let next = loop {
            if !self.stopped.unreported.is_empty() {
                break Next::Quarantine(std::mem::take(&mut self.stopped.unreported));
            }
            match std::mem::take(&mut self.phase) {
                // A run starts again once it has lost members.
                Phase::Between if self.scope.shard().is_none() && !self.taken_out.is_empty() => break Next::Advance,
                Phase::Between => {
                    self.shed_state()?;
                    if let Some(barrier) = self.barrier.take() {
                        self.engine.fill_accounts();
                        if self.wants_state_at(&barrier) {
                            break Next::Checkpoint(barrier);
                        }
                    }
                    if self.draft.is_some() && self.steps.front().is_some_and(saving::is_ended_by) {
                        saved = self.go_on_saving(usize::MAX);
                        break Next::Advance;
                    }
                    if !self.steps.is_empty() && self.is_at_table_rows() != is_of_table_rows {
                        break Next::Advance;
                    }
                    let ahead = self.steps.front().map(|step| (step.first, self.needed_for(step), step.end));
                    let (next, needed, soon) = ahead.unwrap_or((self.frontier, self.frontier, self.frontier));
                    if let Some(lacking) = self.follow_feeders(next, needed, soon) {
                        break lacking;
                    } else if !self.stopped.unreported.is_empty() {
                        continue;
                    }
                    let Some(step) = self.steps.pop_front() else { break Next::Steps };
                    self.entry = step.index;
                    if self.suspected.take_if(|entry| *entry == step.index).is_some() {
                        let culprits = self.culprits(&step)?;
                        self.steps.push_front(step);
                        break Next::Quarantine(culprits);
                    }
                    self.phase = self.begin(step, &mut records)?;
                }
                Phase::Applying(open_step) => {
                    let (position, end) = (self.position(), open_step.end());
                    if !open_step.is_change()
                        && let Some(lacking) = self.follow_feeders(position, position.plus(1).min(end), end)
                    {
                        self.phase = Phase::Applying(open_step);
                        break lacking;
                    }
                    let before = records.len();
                    self.phase = self.apply(open_step, &mut records)?;
                    weight += records[before..].iter().map(|record| record.item.weight()).sum::<usize>();
                    let is_full = records.len() >= PORTION_RECORDS
                        || weight >= PORTION_WEIGHT
                        || self.effort() - effort >= PORTION_EFFORT;
                    // Saving takes long, and the records need not wait for it.
                    if is_full || matches!(self.phase, Phase::Saving(..)) {
                        break Next::Advance;
                    }
                }
                Phase::Saving(barrier, pending) => {
                    (saved, is_at_barrier) = (self.save_at(barrier, pending), true);
                    break Next::Advance;
                }
                Phase::Awaiting(awaiting) => {
                    let (barrier, gained) = (awaiting.barrier.clone(), &awaiting.pending.tables.gained);
                    let versions = barrier.tables.iter().map(|table| table.version.clone());
                    let tables: Vec<_> = versions.filter(|version| gained.contains(&version.name)).collect();
                    let shards = self.scope.sources(&barrier);
                    self.phase = Phase::Awaiting(awaiting);
                    if !shards.is_empty() || !tables.is_empty() {
                        break Next::Parts { barrier, shards, tables };
                    }
                    self.receive(Vec::new(), Vec::new())?;
                }
                Phase::Installing(pending) => self.finish_change(pending, None)?,
                Phase::Warming(warming) => {
                    self.phase = Phase::Warming(warming);
                    break Next::Warm;
                }
                Phase::Correcting(brief) => {
                    self.phase = Phase::Correcting(brief);
                    break Next::Correct;
                }
                Phase::Rejoining(pending) => {
                    let next = Next::CatchUp { runs: pending.runs.clone(), end: self.position() };
                    self.phase = Phase::Rejoining(pending);
                    break next;
                }
                Phase::Giving(given) => records.extend(given),
            }
        };
        if self.engine.is_cancelled() {
            return Err(Error::cancelled());
        }
        let is_whole = self.scope.keep_own(&mut records, &self.absent, self.position());
        if self.taken_out.is_empty() {
            is_whole?;
        }
        if !self.quarantines.is_empty() || self.catalog.all::<Quarantine>().next().is_some() {
            records.sort_by(Record::order);
        }
        let saved = saved.or_else(|| self.go_on_saving(saving::PORTION_BYTES));
        Ok(Portion {
            records,
            outgoing: self.outgoing(start, lacks),
            feeders: self.feeders(),
            frontier: self.position(),
            is_at_barrier,
            saved,
            is_saving: self.draft.is_some(),
            is_partial: was_partial || !self.stopped.is_empty(),
            saved_tables: std::mem::take(&mut self.saved_tables),
            taken_out: std::mem::take(&mut self.taken_out),
            next,
        })
    }

    pub fn slots(&self) -> SlotRange {
        self.scope.slots()
    }

    /// The next position to compute.
    pub fn position(&self) -> Position {
        self.engine.position()
    }

    /// When the step arrived that it has begun last.
    pub fn arrival(&self) -> Option<Time> {
        Some(self.arrival).filter(|arrival| *arrival != Time::START)
    }

    /// The streams and tables whose rows it wants after the steps that it has computed.
    pub fn streams(&self) -> Vec<Name> {
        // Unlike a shard, a run takes an absent definition back at a checkpoint, where no page ends.
        let awaited = self.absent.keys().filter(|_| self.scope.shard().is_none()).filter_map(|it| self.catalog.get(it));
        let beneath = awaited.flat_map(|row| self.catalog.streams_beneath(row)).map(|stream| stream.name.clone());
        let streams = BTreeSet::from_iter(beneath.chain(self.engine.streams_read()));
        streams.into_iter().chain(self.engine.tables().cloned()).collect()
    }

    /// Whether the next portion is of rows for tables. It then has nothing else.
    pub fn is_at_table_rows(&self) -> bool {
        let is_between = matches!(self.phase, Phase::Between);
        is_between && self.steps.front().is_some_and(|step| matches!(step.action, Action::Rows { .. }))
    }

    /// The definitions tables after the steps that it has computed.
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// Which of those streams' events it needs, if not all.
    pub fn selection(&self) -> Option<Selection> {
        Some(self.scope.slots())
            .filter(|slots| *slots != SlotRange::ALL)
            .map(|slots| assignment::selection(&self.routes, (slots, self.engine.has_sums_stage()), &self.catalog))
    }

    /// In the engine's units, since it last started anew.
    pub fn effort(&self) -> u64 {
        self.engine.effort()
    }

    /// Where its work has gone since the last call, so many `seconds` ago, if that `is_wanted`.
    pub fn take_profile(&mut self, is_wanted: bool, seconds: f64) -> Profile {
        let Usage { mut by_slot, fed, mut by_definition, hot_key, takes_sums } =
            if is_wanted { self.engine.usage() } else { Usage::default() };
        self.engine.reset_usage();
        by_definition.truncate(PROFILED_DEFINITIONS);
        let hot_key = hot_key.map(|(name, key)| (name, definitions::key_json(&key)));
        let fed = fed.into_iter().map(|(stage, rows)| (stage, rows as f64 / seconds)).collect();
        let first_slot = by_slot.drain(..by_slot.iter().take_while(|cost| **cost == 0).count()).len();
        Profile { first_slot, by_slot, fed, by_definition, hot_key, takes_sums }
    }

    /// An estimate.
    pub fn state_bytes(&mut self) -> u64 {
        self.engine.state_bytes()
    }

    pub fn state_by_stage(&self) -> Vec<(Stage, u64)> {
        self.engine.bytes_by_stage()
    }

    /// How much of its state it holds only to feed the slots that it reports.
    pub fn feeding_bytes(&mut self) -> u64 {
        self.engine.state_bytes() - self.engine.reported_bytes()
    }

    /// Those that hold the most.
    pub fn largest_definitions(&self) -> Vec<(Name, u64)> {
        self.engine.bytes_by_definition().into_iter().take(PROFILED_DEFINITIONS).collect()
    }

    /// The last position at which it has exceeded the pace.
    pub fn last_overdraft(&self) -> Option<Position> {
        self.engine.last_overdraft()
    }

    /// Of some of a background run's members, each with its part of the run's recent work as `busy`.
    pub fn report_of_run(&mut self, most: usize) -> Vec<TriggerReport> {
        let mut triggers = self.report();
        triggers.retain(|trigger| self.scope.reports(&trigger.name));
        triggers.truncate(most);
        self.take_profile(true, 1.0).share_out(1.0, &mut triggers);
        triggers
    }

    /// Of each definition that has rejected a row since this instance started.
    pub fn last_rejects(&self) -> Vec<(Name, Position)> {
        self.own.last_rejects()
    }

    /// Its own triggers, by name.
    pub fn report(&self) -> Vec<TriggerReport> {
        let report = |(name, counts): (&Name, Counts)| {
            let holding = self.engine.holding(name);
            TriggerReport {
                name: name.clone(),
                alerts: counts.alerts,
                rejects: counts.rejects,
                state_keys: holding.size.keys as u64,
                state_rows: holding.size.rows as u64,
                state_bytes: holding.bytes,
                busy: 0.0,
                held_by: holding.held_by,
                due: holding.due,
            }
        };
        self.own.triggers().into_iter().map(report).collect()
    }
}
