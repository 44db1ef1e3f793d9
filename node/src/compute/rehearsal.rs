//! Runs definitions over the retained log as if they had always been there.
//!
//! That is how a new trigger gets its state, and how a query or a back-test gets its rows. Tables are as they stood at each
//! event. One that was not there yet has a *stand-in* until it is, mostly its present rows: a trigger that comes together
//! with its allow-list must not take all earlier events for unlisted.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use epzilla_catalog::{Barrier, Catalog, Correction, Derived, Holders, Input, LogStart, RunCause, TableVersion};
use epzilla_common::LogIndex;
use epzilla_definitions::{bare_schema, load};
use epzilla_engine::{KeySet, Limits, Output, Shard, TableRows, Watch};
use epzilla_model::{Chunk, Digest, Name, Pace, Position, SlotRange};
use epzilla_protocol::checkpoint::Part;
use epzilla_protocol::log::{BackfillBatch, LogPage, ReadLog};
use epzilla_sql::Program;

use super::part::{self, Parts};
use super::retelling::{Need, Retelling, Scene};
use super::scope::{Starting, parts_with};
use super::{Error, Origin, PORTION_EFFORT, PORTION_RECORDS, panic_message};

/// Memory is looked at after so many positions.
const STRIDE: usize = 1_024;

pub(super) type Excess = (Vec<Name>, RunCause);

/// What to run, and over which part of the log.
#[derive(Clone)]
pub struct Script {
    /// It has the definitions, all that they read, and the streams and tables that they were planned for.
    pub catalog: Catalog,
    pub names: Vec<Name>,
    /// Tables to follow besides those that they read.
    pub tables: Vec<Name>,
    pub start: LogStart,
    pub end: Position,
    /// It computes these, and all that feed them.
    pub slots: SlotRange,
    /// Those whose rows it gives.
    pub reported_slots: SlotRange,
    pub stand_ins: BTreeMap<Name, TableRows>,
    /// The tables whose stand-in stays for all time.
    pub frozen: BTreeSet<Name>,
    /// Whether a stream or table that has since been created anew counts too, if it had the same time column or key.
    pub takes_namesakes: bool,
    /// Whether it is to tell what the system has done, with each definition's cold starts and pauses.
    pub is_faithful: bool,
    /// If only these operators' states are wanted, and no rows. The others then start with what the checkpoint has.
    pub states: Option<BTreeSet<Digest>>,
    /// It ends early if a step exceeds this pace, or the state so many bytes.
    pub limits: Option<(Pace, u64)>,
    /// If it is for a correction. All operators then start with what the checkpoint has.
    pub correction: Option<Arc<Correction>>,
    /// An earlier checkpoint and its catalog. The log after it has the late events that were waiting at `start`.
    pub lead_in: Option<(Barrier, Catalog)>,
}

/// The retained log, for a caller that may block.
pub trait Archive {
    /// Makes it read from there. Returns whether it can.
    fn turn_to(&mut self, _start: &LogStart) -> Result<bool, Error> {
        Ok(true)
    }

    fn origin(&mut self, script: &Script, barrier: &Barrier) -> Result<Origin, Error>;
    fn page(&mut self, request: &ReadLog) -> Result<LogPage, Error>;
    fn backfill(&mut self, index: LogIndex) -> Result<BackfillBatch, Error>;
}

impl Script {
    pub fn new(catalog: Catalog, names: Vec<Name>, start: LogStart, end: Position) -> Self {
        let (tables, stand_ins, frozen) = Default::default();
        Self {
            catalog,
            names,
            tables,
            start,
            end,
            slots: SlotRange::ALL,
            reported_slots: SlotRange::ALL,
            stand_ins,
            frozen,
            takes_namesakes: false,
            is_faithful: false,
            states: None,
            limits: None,
            correction: None,
            lead_in: None,
        }
    }

    pub fn program(&self) -> Result<Program, Error> {
        let mut program = load(&self.catalog, &self.names).whole().map_err(Error::new)?;
        if let Some(states) = &self.states {
            program.cut_down(|_| true, |name, plan| states.contains(&plan.nth(birth(&self.catalog, name, plan))));
            program.definitions.iter_mut().for_each(|definition| definition.is_trigger = false);
        }
        Ok(program)
    }

    /// A late event can move a row from any slot of a later stage to any other, so a correction must see them all.
    pub(super) fn computed_slots(&self) -> SlotRange {
        let wider = if self.correction.is_some() { SlotRange::ALL } else { self.slots.with_feeders() };
        let has_cuts = || self.catalog.excerpt(&self.names).all().any(|row: &Derived| row.last_stage.is_some());
        if wider != self.slots && has_cuts() { wider } else { self.slots }
    }

    /// Whether its definitions are the system's own, and go on from their state.
    pub(super) fn takes_state(&self) -> bool {
        self.states.is_some() || self.correction.is_some()
    }

    /// The streams and tables that it reads.
    pub(super) fn inputs(&self) -> Vec<Input> {
        let excerpt = self.catalog.excerpt(&self.names);
        let names = BTreeSet::from_iter(excerpt.all::<Derived>().flat_map(|row| &row.reads).chain(&self.tables));
        names.into_iter().filter_map(|name| self.catalog.get(name)).cloned().collect()
    }

    /// Its telling of the log, and the rows with which each table begins.
    pub fn open(&self, origin: Option<&Origin>) -> Result<(Retelling, Vec<(Name, TableRows)>), Error> {
        let (inputs, log) = (self.inputs(), origin.map(|origin| origin.catalog.clone()).unwrap_or_default());
        let followed = inputs.iter().map(|input| input.name.clone()).filter(|name| !self.frozen.contains(name));
        let (retelling, mut tables) = (Retelling::new(self, followed, &log), Vec::new());
        for table in inputs.iter().filter(|input| input.is_table()) {
            let rows = match origin.zip(log.get::<Input>(&table.name).filter(|logged| retelling.follows(logged))) {
                Some((origin, logged)) => rows_at(origin, logged, table)?,
                None => self.stand_ins.get(&table.name).cloned(),
            };
            tables.extend(rows.map(|rows| (table.name.clone(), rows)));
        }
        Ok((retelling, tables))
    }

    /// The definitions of a checkpoint's catalog that have state for it.
    fn seeds<'a>(&self, log: &'a Catalog) -> Vec<&'a Derived> {
        if !self.takes_state() {
            return Vec::new();
        }
        let holder = |row: &Derived| {
            log.get::<Derived>(&row.name).filter(|old| old.states().any(|it| row.states().any(|own| own == it)))
        };
        self.catalog.excerpt(self.seeded()).all().filter_map(holder).collect()
    }

    /// A checkpoint's state is no use to the readers of a stream whose history is to be put in its place.
    fn seeded(&self) -> impl Iterator<Item = &Name> {
        let backfilled = BTreeSet::from_iter(self.start.backfill.iter().map(|row| &row.stream));
        let is_spared = move |row: &&Derived| {
            backfilled.is_empty() || self.catalog.streams_beneath(row).iter().all(|it| !backfilled.contains(&it.name))
        };
        self.names.iter().filter_map(|name| self.catalog.get(name)).filter(is_spared).map(|row| &row.name)
    }

    /// The checkpoint's parts, if they have state for it.
    pub(super) fn open_parts(&self, origin: Option<Origin>) -> Result<Option<Parts>, Error> {
        let origin = origin.filter(|origin| !self.seeds(&origin.catalog).is_empty());
        origin.map(|Origin { barrier, parts, .. }| Parts::open(parts, barrier.position, self.slots)).transpose()
    }

    /// An engine at its start. With `keys` it has no others.
    pub(super) fn engine(
        &self,
        program: &Program,
        (tables, parts): (&[(Name, TableRows)], Option<&Parts>),
        keys: Option<&Arc<KeySet>>,
        watch: Option<Watch>,
    ) -> Result<Shard, Error> {
        let slots = self.computed_slots();
        let mut engine = Shard::empty(slots, false, &Limits { output_rows: PORTION_RECORDS, state_rows: usize::MAX });
        engine.report_only(self.reported_slots);
        if self.correction.is_some() && slots == SlotRange::ALL && slots != self.reported_slots {
            engine.keep_unreported();
        }
        engine.set_watch(watch);
        engine.set_pace(self.limits.map(|(pace, _)| pace), self.limits.is_some());
        self.inputs().iter().for_each(|input| engine.declare(&bare_schema(input)));
        tables.iter().for_each(|(name, rows)| engine.fill_table(name, Digest::of(name), rows.clone()));
        if let Some((parts, barrier)) = parts.zip(self.start.checkpoint.as_ref()) {
            self.install(program, &mut engine, self.seeded().collect());
            keys.into_iter().for_each(|keys| engine.confine(keys));
            engine.jump_to(barrier.position);
            engine.set_backfilled(parts.backfilled);
            let unfit = engine.load_operators(&parts.saves, &parts.gauges).map_err(part::unfit)?;
            unfit.unreadable.into_values().next().map_or(Ok(()), |cause| Err(part::unfit(cause)))?;
        }
        self.install(program, &mut engine, self.names.iter().collect());
        keys.into_iter().for_each(|keys| engine.confine(keys));
        Ok(engine)
    }

    fn install(&self, program: &Program, engine: &mut Shard, names: BTreeSet<&Name>) {
        for definition in program.definitions.iter().filter(|it| names.contains(&it.signature.name)) {
            engine.add(program, definition, &|name, plan| birth(&self.catalog, name, plan));
        }
    }

    /// Applies some more of a chunk. Gives the definitions that have exceeded its limits, if any.
    pub(super) fn stride(
        &self,
        engine: &mut Shard,
        chunk: &Chunk,
        output: &mut Output,
    ) -> Result<Option<Excess>, Error> {
        engine.apply_before(engine.position().plus(STRIDE), chunk, output);
        if !engine.consult_watch() {
            return Err(Error::cancelled());
        }
        let Some((_, bytes)) = self.limits else { return Ok(None) };
        let overdrawn = Vec::from_iter(engine.overdrafts().into_iter().flat_map(|it| it.definitions));
        Ok(match overdrawn.is_empty() {
            true => (engine.reported_bytes() > bytes).then(|| (engine.largest(), RunCause::Memory)),
            false => Some((overdrawn, RunCause::Time)),
        })
    }
}

impl Starting for Script {
    fn parts(&self, barrier: &Barrier, catalog: &Catalog) -> Vec<Part> {
        let seeds = self.seeds(catalog);
        let is_in_parts = |table: &Input| {
            table.is_table()
                && catalog.get::<Input>(&table.name).is_some()
                && catalog.get::<Holders>(&table.name).is_none()
        };
        if seeds.is_empty() && !self.inputs().iter().any(is_in_parts) {
            return Vec::new();
        }
        parts_with(seeds.into_iter(), self.computed_slots(), barrier, catalog)
    }

    fn tables(&self, barrier: &Barrier, _: &Catalog) -> Vec<TableVersion> {
        let inputs = self.inputs();
        let is_followed =
            |it: &TableVersion| !self.frozen.contains(&it.name) && inputs.iter().any(|input| input.name == it.name);
        barrier.tables.iter().map(|table| table.version.clone()).filter(is_followed).collect()
    }
}

pub(super) fn birth(catalog: &Catalog, name: &Name, plan: Digest) -> u64 {
    catalog.get::<Derived>(name).expect("a plan is loaded from its row").birth_of(plan)
}

/// A table's rows at a checkpoint, in the wanted columns.
fn rows_at(origin: &Origin, logged: &Input, wanted: &Input) -> Result<Option<TableRows>, Error> {
    let (name, mut shard) = (&logged.name, Shard::empty(SlotRange::ALL, false, &Limits::default()));
    shard.declare(&bare_schema(logged));
    if let Some((_, rows)) = origin.tables.iter().find(|(version, _)| version.name == *name) {
        shard.fill_table(name, Digest::of(&0), rows.clone());
    } else {
        let parts =
            Parts::open(origin.parts.iter().take(1).cloned().collect(), origin.barrier.position, SlotRange::ALL)?;
        parts
            .saves
            .iter()
            .flat_map(|layers| layers.last())
            .try_for_each(|top| shard.restore_inputs(&top.pieces))
            .map_err(part::unfit)?;
    }
    shard.declare(&bare_schema(wanted));
    shard.share_table(name, Digest::of(&1));
    Ok(shard.table_rows(name).map(|(_, rows)| rows))
}

/// Makes an error of a panic.
pub(super) fn guarded<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = format!("the engine panicked on the retained events: {}", panic_message(&*panic));
        Err(Error { panicked_at: Some(LogIndex(0)), ..Error::new(message) })
    })
}

pub struct Rehearsal {
    script: Script,
    program: Program,
    pub retelling: Retelling,
    pub engine: Shard,
    /// The one that it is applying.
    chunk: Option<Chunk>,
    /// Those for whose sake it has ended early.
    pub(super) excess: Option<Excess>,
}

impl Rehearsal {
    pub fn start(script: Script, origin: Option<Origin>, watch: Option<Watch>) -> Result<Self, Error> {
        let (program, (retelling, tables)) = (script.program()?, script.open(origin.as_ref())?);
        let engine = script.engine(&program, (&tables, script.open_parts(origin)?.as_ref()), None, watch)?;
        Ok(Self { script, program, retelling, engine, chunk: None, excess: None })
    }

    /// To the end, unless `take` says to stop.
    pub fn perform(
        script: Script,
        archive: &mut impl Archive,
        watch: Option<Watch>,
        mut take: impl FnMut(Output) -> bool,
    ) -> Result<Self, Error> {
        let origin = script.start.checkpoint.as_ref().map(|barrier| archive.origin(&script, barrier)).transpose()?;
        let mut rehearsal = Self::start(script, origin, watch)?;
        loop {
            let mut output = Output::default();
            let need = rehearsal.advance(&mut output)?;
            if !take(output) || !need.map_or(Ok(true), |need| rehearsal.retelling.supply(need, archive))? {
                return Ok(rehearsal);
            }
        }
    }

    /// Applies one more chunk, once it has come to the end.
    pub fn finish_with(&mut self, chunk: Chunk, mut take: impl FnMut(Output) -> bool) -> Result<(), Error> {
        self.append(chunk);
        loop {
            let mut output = Output::default();
            let is_done = self.advance(&mut output)?.is_some();
            if !take(output) || is_done {
                return Ok(());
            }
        }
    }

    fn append(&mut self, chunk: Chunk) {
        self.engine.jump_to(chunk.first);
        self.chunk = Some(chunk);
    }

    /// A table's present rows.
    pub fn table(&mut self, name: &Name) -> Option<TableRows> {
        self.engine.share_table(name, Digest::of(&(name, self.script.end)));
        self.engine.table_rows(name).map(|(_, rows)| rows)
    }

    /// Does a bounded amount of work. `None` asks for another call.
    pub fn advance(&mut self, output: &mut Output) -> Result<Option<Need>, Error> {
        guarded(|| self.proceed(output))
    }

    fn proceed(&mut self, output: &mut Output) -> Result<Option<Need>, Error> {
        let effort = self.engine.effort();
        while output.len() < PORTION_RECORDS && self.engine.effort() - effort < PORTION_EFFORT {
            if self.excess.is_some() {
                return Ok(Some(Need::Nothing));
            } else if let Some(chunk) = self.chunk.take_if(|chunk| self.engine.position() < chunk.end()) {
                self.excess = self.script.stride(&mut self.engine, &chunk, output)?;
                self.chunk = Some(chunk);
                continue;
            }
            match self.retelling.next_scene()? {
                Ok(Scene::Chunk(chunk) | Scene::New(chunk)) => {
                    self.engine.set_arrival(self.retelling.arrival);
                    self.append(chunk);
                }
                Ok(Scene::Cleared(table)) => self.engine.clear_table(&table),
                Ok(Scene::Restarted(stream)) => self.restart(&stream),
                Ok(Scene::Born(_, states)) => self.engine.empty_operators(states),
                Err(need) => {
                    self.chunk = None;
                    return Ok(Some(need));
                }
            }
        }
        Ok(None)
    }

    fn restart(&mut self, stream: &Name) {
        let (catalog, names) = (&self.script.catalog, &self.script.names);
        let reads_it = |row: &&Derived| catalog.streams_beneath(row).iter().any(|input| input.name == *stream);
        self.engine.remove(names.iter().filter_map(|name| catalog.get(name)).filter(reads_it).map(|row| &row.name));
        self.engine.undeclare(stream);
        catalog.get(stream).into_iter().for_each(|input| self.engine.declare(&bare_schema(input)));
        self.script.install(&self.program, &mut self.engine, names.iter().collect());
    }
}

impl Retelling {
    /// Returns whether there is more to tell.
    pub fn supply(&mut self, need: Need, archive: &mut impl Archive) -> Result<bool, Error> {
        match (need, self.request()) {
            (Need::Page, Some(request)) => self.feed(archive.page(&request)?),
            (Need::Backfill(index), _) => self.feed_backfill(archive.backfill(index)?)?,
            (Need::Page | Need::Nothing, _) => return Ok(false),
        }
        Ok(true)
    }
}
