//! Tells the retained log anew, for definitions that were not there when it was written, or that are to see it otherwise.
//!
//! Such a definition was planned against the streams and tables as they are now, so each batch is brought into those
//! columns. And late events and backfilled history stand in the log where they arrived, behind their stream's watermark.
//! Here each comes just before the watermark passes it, as if it had been on time.
//!
//! Like [`Compute`](super::Compute) it does no I/O, and says what it needs.

mod misplaced;
mod survey;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use epzilla_catalog::{Backfilled, Barrier, Catalog, Corrected, Correction, Derived, Input, Key, Row, Table, Write};
use epzilla_common::LogIndex;
use epzilla_definitions::Schemas;
use epzilla_engine::Shard;
use epzilla_model::{
    Batch, Chunk, Derivation, Digest, Entry, Layout, Name, Origin, Position, SchemaKind, Signature, TableChange, Time,
};
use epzilla_protocol::log::{Action, BackfillBatch, Change, Events, LogPage, ReadLog, Step, Wanted, row_changes};
use epzilla_sql::stored::decode_formula_over;
use misplaced::{Item, Kind, Misplaced, Picked};
use survey::Survey;

use super::step::undecodable;
use super::{Error, Script};

pub enum Scene {
    /// It starts at its own position, whatever came before.
    Chunk(Chunk),
    /// The same, of late events that its correction brings.
    New(Chunk),
    /// A table loses all its rows.
    Cleared(Name),
    /// A stream has been created anew, with a clock of its own.
    Restarted(Name),
    /// These operators of a definition have started cold here.
    Born(Name, Vec<Digest>),
}

pub enum Need {
    /// The page that `request` asks for, through `feed`.
    Page,
    /// That entry's batch, through `feed_backfill`.
    Backfill(LogIndex),
    /// All is told.
    Nothing,
}

pub struct Retelling {
    /// The streams and tables as the definitions know them, and as the log has them so far.
    wanted: BTreeMap<Name, Input>,
    logged: BTreeMap<Name, Input>,
    /// The same for the definitions, if they are the system's own.
    definitions: Catalog,
    live: BTreeMap<Name, Derived>,
    schemas: Schemas,
    takes_namesakes: bool,
    steps: VecDeque<Step>,
    next: LogIndex,
    /// Where the log stands before and after `steps`.
    told: Position,
    frontier: Position,
    end: Position,
    /// Its handover ends it sooner.
    correction: Option<Arc<Correction>>,
    /// Of the step that it is telling.
    pub arrival: Time,
    /// The latest time of a backfilled event so far.
    pub backfilled: Option<Time>,
    scenes: VecDeque<Scene>,
    watermarks: BTreeMap<Name, Time>,
    /// The state from a checkpoint can take no event before these.
    floors: BTreeMap<Name, Time>,
    /// Whether it has had to tell one as if it were at its floor.
    pub has_shifted: bool,
    misplaced: Misplaced,
    /// The batches whose events are put in their place: the entries of history, and where each stream's late ones are.
    backfill: BTreeSet<LogIndex>,
    late: BTreeMap<Name, Range<Position>>,
    /// As `Corrected::lost`.
    lost: BTreeMap<Name, Vec<(Range<Position>, Time)>>,
    survey: Option<Survey>,
    /// For each correction of its streams that it has passed, where the first of that one's late events stands.
    pub corrected: Vec<Position>,
    /// If there is one, each event's origin names its file by a place in it.
    pub sources: Option<Vec<String>>,
}

impl Retelling {
    /// `inputs` are the streams and tables to follow, and `log` is the catalog where the script starts.
    pub fn new(script: &Script, inputs: impl Iterator<Item = Name>, log: &Catalog) -> Self {
        let (start, mut misplaced) = (&script.start, Misplaced::default());
        let wanted = BTreeMap::from_iter(
            inputs.filter_map(|name| Some((name.clone(), script.catalog.get::<Input>(&name)?.clone()))),
        );
        let declared = |log: &Catalog| {
            BTreeMap::from_iter(wanted.keys().filter_map(|name| Some((name.clone(), log.get::<Input>(name)?.clone()))))
        };
        let backfill = || start.backfill.iter().filter(|row| wanted.contains_key(&row.stream));
        backfill().for_each(|row| misplaced.note(row.clone(), Kind::Backfill));
        let (next, position) =
            start.checkpoint.as_ref().map_or(Default::default(), |it| (Barrier::next(it), it.position));
        let watermarks = || start.watermarks.iter().filter(|(stream, _)| wanted.contains_key(stream));
        let ticks = || watermarks().map(|(stream, watermark)| tick(position, stream, *watermark)).collect();
        let first_late = |stream: &Name| match &script.lead_in {
            Some((barrier, _)) => log.get(stream).map_or(barrier.position, |row: &Corrected| row.through).min(position),
            None => position,
        };
        let late = start.late.iter().map(|(stream, end)| (stream.clone(), first_late(stream)..script.end.min(*end)));
        let late = BTreeMap::from_iter(late.filter(|(stream, it)| wanted.contains_key(stream) && !it.is_empty()));
        let survey = late.values().map(|positions| positions.end).max().map(|end| Survey {
            steps: VecDeque::new(),
            end,
            is_fed: false,
            start: (next, declared(log), ticks()),
            held_bytes: 0,
        });
        let (next, frontier, logged) = match script.lead_in.as_ref().filter(|_| survey.is_some()) {
            Some((barrier, catalog)) => (barrier.next(), barrier.position, declared(catalog)),
            None => (next, position, declared(log)),
        };
        let definitions = if script.takes_state() || script.is_faithful {
            script.catalog.excerpt(&script.names)
        } else {
            Catalog::default()
        };
        let live = definitions.all().filter_map(|row: &Derived| Some((row.name.clone(), log.get(&row.name).cloned()?)));
        let lost = |stream: &Name| Some((stream.clone(), script.catalog.get::<Corrected>(stream)?.lost.clone()));
        Self {
            scenes: ticks(),
            floors: watermarks().filter(|_| script.takes_state()).cloned().collect(),
            backfill: backfill().map(|row| row.index).collect(),
            backfilled: backfill().map(|row| row.latest).max(),
            lost: late.keys().filter_map(lost).collect(),
            live: live.collect(),
            wanted,
            logged,
            definitions,
            schemas: Schemas::default(),
            takes_namesakes: script.takes_namesakes,
            steps: VecDeque::new(),
            next,
            told: position,
            frontier,
            end: script.end,
            correction: script.correction.clone(),
            arrival: Time(0),
            watermarks: BTreeMap::new(),
            has_shifted: false,
            misplaced,
            late,
            survey,
            corrected: Vec::new(),
            sources: None,
        }
    }

    /// How far it has come in the log.
    pub fn position(&self) -> Position {
        self.told
    }

    /// Whether the system has given this trigger's alerts at the step that it is telling.
    pub fn has_given(&self, trigger: &Signature) -> bool {
        self.excuse(trigger).is_none()
    }

    /// Where the state that the system had for this definition, at the step that it is telling, was built.
    pub fn born(&self, name: &Name) -> Position {
        self.live.get(name).and_then(|row| row.birth.as_ref()).map_or(Position(0), |birth| birth.made)
    }

    /// Makes an engine ready for the chunk that it has just told.
    pub fn prepare(&self, engine: &mut Shard, chunk: &Chunk) {
        engine.set_arrival(self.arrival);
        engine.set_backfilled(engine.backfilled().max(self.backfilled));
        engine.jump_to(chunk.first);
    }

    /// Why the system has not given this trigger's alerts at that step, if so.
    pub fn excuse(&self, trigger: &Signature) -> Option<&'static str> {
        match self.live.get(&trigger.name).filter(|row| row.version == trigger.version) {
            Some(row) => row.is_paused(self.arrival).then_some("the trigger was paused"),
            None => Some("this version of the trigger was not live then"),
        }
    }

    /// An earlier event of the stream is told as if it were at this time.
    fn floor(&self, stream: &Name) -> Time {
        self.floors.get(stream).copied().unwrap_or(Time::START)
    }

    /// For the page after those that it has been fed. `None` if it has them all.
    pub fn request(&self) -> Option<ReadLog> {
        let wanted = match self.survey.as_ref().is_some_and(|survey| !survey.is_fed) {
            true => Wanted::Late(self.late.keys().cloned().collect()),
            false => Wanted::Streams(self.wanted.keys().cloned().collect()),
        };
        (self.frontier < self.end).then_some(ReadLog { from: self.next, wanted, selection: None, reaches_back: true })
    }

    pub fn feed(&mut self, LogPage { steps, next, frontier, .. }: LogPage) {
        (self.next, self.frontier) = (next, self.frontier.max(frontier));
        if let Some(survey) = self.survey.as_mut().filter(|survey| !survey.is_fed) {
            survey.steps.extend(steps.into_iter().filter(|step| step.first < survey.end));
            if self.frontier >= survey.end {
                (survey.is_fed, self.next, self.frontier) = (true, survey.start.0, self.told);
            }
            return;
        }
        let number = self.correction.as_ref().map(|correction| correction.number);
        let is_handover = |step: &&Step| matches!(&step.action, Action::Correct(it) if Some(it.number) == number);
        self.end = steps.iter().find(is_handover).map_or(self.end, |step| step.first);
        self.steps.extend(steps.into_iter().filter(|step| step.first < self.end));
    }

    /// Answers `Need::Backfill`.
    pub fn feed_backfill(&mut self, BackfillBatch { source, batch }: BackfillBatch) -> Result<(), Error> {
        let asked = self.moving().and_then(|(stream, ..)| self.misplaced.take(&stream, Time::END));
        let Some((_, Item::Logged(row, kind))) = asked else {
            return Err(Error::new("it has asked for no batch".into()));
        };
        let Backfilled { first, stream, kind: declared, columns, clock, arrival, terms, .. } = *row;
        let events = Events { stream, source, batch, kind: declared, clock, arrival, terms };
        if let Some((picked, column)) = self.pick(&events, first, &columns, kind)? {
            self.hold(&events.stream, picked, column, kind);
        }
        Ok(())
    }

    pub fn next_scene(&mut self) -> Result<Result<Scene, Need>, Error> {
        if let Some(need) = self.survey(|_, _| {})? {
            return Ok(Err(need));
        }
        while self.scenes.is_empty() {
            let Some(step) = self.steps.pop_front() else {
                self.told = self.frontier.min(self.end);
                return Ok(Err(if self.frontier < self.end { Need::Page } else { Need::Nothing }));
            };
            (self.told, self.arrival) = (step.first, step.arrival);
            self.take(step)?;
        }
        if let Some((stream, first, last)) = self.moving() {
            let watermark = self.watermark(&stream);
            match self.misplaced.first(&stream).filter(|(time, _)| *time < last) {
                Some((time, Item::Logged(row, _))) if first.min(time) <= watermark => {
                    return Ok(Err(Need::Backfill(row.index)));
                }
                // So that the batches before it need not all wait at once.
                Some((time, Item::Logged(..))) => {
                    self.watermarks.insert(stream.clone(), first.min(time));
                    return Ok(Ok(tick(self.told, &stream, first.min(time))));
                }
                Some((_, Item::Held(_))) => {
                    let Some((position, Item::Held(run))) = self.misplaced.take(&stream, last) else { unreachable!() };
                    let is_new = run.kind != Kind::Backfill && self.is_new(&stream, position);
                    let chunk = run.chunk(stream, position, watermark);
                    return Ok(Ok(if is_new { Scene::New(chunk) } else { Scene::Chunk(chunk) }));
                }
                None => _ = self.watermarks.insert(stream, last),
            }
        }
        Ok(self.scenes.pop_front().ok_or(Need::Nothing))
    }

    /// The stream whose watermark the next scene moves, and where to at its first and last position.
    fn moving(&self) -> Option<(Name, Time, Time)> {
        let Scene::Chunk(Chunk { entries, watermarks, .. }) = self.scenes.front()? else { return None };
        let (Entry::Events { stream, .. } | Entry::Elsewhere { stream, .. } | Entry::Tick { stream }) =
            entries.first()?
        else {
            return None;
        };
        Some((stream.clone(), *watermarks.first()?, *watermarks.last()?))
    }

    /// The time from which the step's late events are told in their place, and not here.
    fn displaced_from(&self, step: &Step) -> Option<Time> {
        let Action::Events(events) = &step.action else { return None };
        let is_placed = self.late.get(&events.stream).is_some_and(|positions| positions.contains(&step.first));
        // An alert must not have a time that its event has not.
        let floor = self.is_new(&events.stream, step.first).then(|| self.floor(&events.stream));
        let lost = self.lost.get(&events.stream).and_then(|all| all.iter().find(|it| it.0.contains(&step.first)));
        let least = floor.or(lost.map(|(_, floor)| *floor)).unwrap_or(Time::START);
        let late_from = step.late_from.filter(|_| is_placed).map(|from| from.max(least));
        if self.backfill.contains(&step.index) { Some(Time::START) } else { late_from }
    }

    /// Whether a late event at that position is one that its correction brings.
    fn is_new(&self, stream: &Name, position: Position) -> bool {
        let arrears = self.correction.as_ref().and_then(|correction| correction.arrears.get(stream));
        arrears.is_some_and(|arrears| (arrears.first..arrears.end).contains(&position))
    }

    /// In the wanted columns, with the place of the time among those.
    fn pick(
        &mut self,
        events: &Events,
        first: Position,
        columns: &Layout,
        kind: Kind,
    ) -> Result<Option<(Picked, usize)>, Error> {
        let Some((logged, wanted)) = events.kind.watermark().zip(self.wanted[&events.stream].kind.watermark()) else {
            return Ok(None);
        };
        let from = if let Kind::Late(from) = kind { from } else { Time::START };
        let picked = misplaced::pick(&events.chunk(first).map_err(undecodable)?, logged.column, from);
        Ok(picked.map(|Picked { batch, places }| {
            let adapted = self.adapted(&batch, events, columns, matches!(kind, Kind::Backfill));
            (Picked { batch: adapted.unwrap_or(batch), places }, wanted.column)
        }))
    }

    fn hold(&mut self, stream: &Name, picked: Picked, time_column: usize, kind: Kind) {
        let floor = if let Kind::Late(_) = kind { self.floor(stream) } else { Time::START };
        self.has_shifted |= picked.batch.columns[time_column].times().iter().any(|time| *time < floor);
        self.misplaced.hold(stream, picked, (time_column, kind), floor);
    }

    fn watermark(&self, stream: &Name) -> Time {
        self.watermarks.get(stream).copied().unwrap_or(Time::START)
    }

    /// Whether the log's stream or table is the wanted one, or a namesake that is taken for it.
    pub fn follows(&self, logged: &Input) -> bool {
        let role = |input: &Input| match &input.kind {
            SchemaKind::Stream { watermark, .. } => {
                (false, watermark.iter().map(|it| input.columns[it.column].clone()).collect())
            }
            SchemaKind::Table { key } => {
                (true, Vec::from_iter(key.iter().map(|column| input.columns[*column].clone())))
            }
        };
        let wanted = self.wanted.get(&logged.name);
        wanted.is_some_and(|wanted| {
            wanted.created == logged.created || self.takes_namesakes && role(wanted) == role(logged)
        })
    }

    fn followed(&self, name: &Name) -> Option<&Input> {
        self.logged.get(name).filter(|logged| self.follows(logged))
    }

    fn take(&mut self, step: Step) -> Result<(), Error> {
        let (displaced_from, Step { first, end, action, backfill, .. }) = (self.displaced_from(&step), step);
        self.backfilled = self.backfilled.max(backfill);
        match action {
            Action::Events(events) => {
                let Some(columns) = self.followed(&events.stream).map(|input| input.columns.clone()) else {
                    return Ok(());
                };
                let mut chunk = events.chunk(first).map_err(undecodable)?;
                // Definitions with state pass late events by.
                if let Some((from, declared)) =
                    displaced_from.zip(events.kind.watermark()).filter(|_| self.correction.is_none())
                {
                    chunk = chunk.only(|batch, row, watermark| {
                        !(from..watermark).contains(&batch.columns[declared.column].times()[row])
                    });
                }
                chunk.change_batch(|batch| self.adapted(batch, &events, &columns, backfill.is_some()));
                self.scenes.extend((!chunk.entries.is_empty()).then_some(Scene::Chunk(chunk)));
            }
            Action::Ticks(ticks) => {
                for (at, (stream, watermark)) in (end.0 - ticks.len() as u64..).map(Position).zip(&ticks) {
                    self.scenes.extend(self.followed(stream).map(|_| tick(at, stream, *watermark)));
                }
            }
            Action::Rows { table, replace, removed, batch } if self.followed(&table).is_some() => {
                self.scenes.extend(replace.then(|| Scene::Cleared(table.clone())));
                for change in row_changes(removed.as_ref(), &batch).map_err(undecodable)? {
                    self.change_table(first, &table, change)?;
                }
            }
            Action::Change(change) => {
                self.declare_all(&change);
                change.writes.iter().for_each(|write| self.follow_definition(write));
                for statement in &change.table_changes {
                    if let Some(table) = self.followed(&statement.table) {
                        let change = epzilla_definitions::table_change(table, statement).map_err(Error::new)?;
                        self.change_table(first, &statement.table, change)?;
                    }
                }
            }
            Action::Correct(correction) => {
                let own = correction.arrears.iter().filter(|(stream, _)| self.wanted.contains_key(stream));
                self.corrected.extend(own.map(|(_, arrears)| arrears.first).min());
            }
            Action::Rows { .. }
            | Action::Excerpt(_)
            | Action::Rejects(_)
            | Action::Delayed { .. }
            | Action::Rejoin(_) => {}
        }
        Ok(())
    }

    fn follow_definition(&mut self, write: &Write) {
        match write {
            Write::Delete(Table::Derived, Key::Name(name)) => _ = self.live.remove(name),
            Write::Put(record) if let Some(row) = Derived::of(record) => {
                let Some(wanted) = self.definitions.get::<Derived>(&row.name) else { return };
                let earlier = self.live.insert(row.name.clone(), row.clone());
                let has = |row: &Derived, state: &Digest| row.states().any(|own| own == *state);
                let born =
                    wanted.states().filter(|it| has(row, it) && !earlier.as_ref().is_some_and(|row| has(row, it)));
                let born = Vec::from_iter(born.filter(|_| wanted.birth.as_ref().is_some_and(|birth| birth.is_cold)));
                self.scenes.extend((!born.is_empty()).then(|| Scene::Born(row.name.clone(), born)));
            }
            _ => {}
        }
    }

    fn declare_all(&mut self, change: &Change) {
        let rows =
            change.writes.iter().filter_map(|write| if let Write::Put(row) = write { Input::of(row) } else { None });
        rows.for_each(|row| self.declare(row));
    }

    fn declare(&mut self, row: &Input) {
        if !self.wanted.contains_key(&row.name) {
            return;
        }
        let earlier = self.logged.insert(row.name.clone(), row.clone());
        if earlier.as_ref().is_some_and(|it| it.created == row.created) || !self.follows(row) {
            return;
        }
        if row.is_table() {
            self.scenes.push_back(Scene::Cleared(row.name.clone()));
        } else if self.takes_namesakes && earlier.is_some() {
            self.watermarks.remove(&row.name);
            self.scenes.push_back(Scene::Restarted(row.name.clone()));
        }
    }

    fn change_table(&mut self, at: Position, table: &Name, change: TableChange) -> Result<(), Error> {
        let (from, to) = (&self.logged[table].columns, &self.wanted[table].columns);
        let change = match change {
            same if from == to => same,
            TableChange::Upsert(rows) => TableChange::Upsert(rows.conformed(from, to).into()),
            TableChange::Declare { rows, is_repeated } => {
                TableChange::Declare { rows: rows.conformed(from, to).into(), is_repeated }
            }
            // A table that goes on keeps its key.
            same @ (TableChange::Retract | TableChange::Remove(_)) => same,
            TableChange::Delete(condition) => {
                let places = Vec::from_iter(
                    from.iter().map(|(name, old)| to.iter().position(|it| it.0 == *name && old.fits_in(&it.1))),
                );
                let Some(condition) = decode_formula_over(condition.code(), &places).map_err(undecodable)? else {
                    return Ok(());
                };
                TableChange::Delete(condition)
            }
        };
        let entries = vec![Entry::Table { table: table.clone(), change }];
        self.scenes.push_back(Scene::Chunk(Chunk { first: at, entries, watermarks: vec![Time::START] }));
        Ok(())
    }

    /// `None` if it can stay as it is.
    fn adapted(&mut self, batch: &Batch, events: &Events, columns: &Layout, is_backfill: bool) -> Option<Batch> {
        let wanted = &self.wanted[&events.stream];
        let conformed = (*columns != wanted.columns).then(|| {
            let mut batch = batch.conformed(columns, &wanted.columns);
            self.schemas.of(wanted).iter().for_each(|schema| Derivation::of(schema).make_up(&mut batch, columns));
            batch
        });
        let input = match &mut self.sources {
            Some(sources) => {
                let known = sources.iter().rposition(|source| *source == events.source);
                sources.extend(known.is_none().then(|| events.source.clone()));
                Some(known.unwrap_or(sources.len() - 1) as u32)
            }
            None => is_backfill.then_some(Origin::BACKFILL),
        };
        input.map(|input| with_input(conformed.as_ref().unwrap_or(batch), input)).or(conformed)
    }
}

/// In the origins of all its events.
pub fn with_input(batch: &Batch, input: u32) -> Batch {
    let origins = batch.origins.iter().map(|origin| Origin { input, ..*origin }).collect();
    Batch { columns: batch.columns.clone(), origins, unreadable: batch.unreadable.clone() }
}

fn tick(at: Position, stream: &Name, watermark: Time) -> Scene {
    Scene::Chunk(Chunk {
        first: at,
        entries: vec![Entry::Tick { stream: stream.clone() }],
        watermarks: vec![watermark],
    })
}
