//! For tests: more ways to write a log by hand, and shards that run it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use epzilla_alerts::{Alert, Body, Header, Item, Kind};
use epzilla_catalog::{Backfilled, Barrier, Catalog, Input, Row, Shard, TableVersion, Write};
use epzilla_common::{LogIndex, ShardId};
use epzilla_definitions::Reshaping;
use epzilla_engine::TableRows;
use epzilla_model::{Batch, Name, Origin, SECOND, Time, Value};
use epzilla_protocol::checkpoint::Part;
use epzilla_protocol::definitions::RulesFile;
use epzilla_protocol::log::{Action, Change, Events, Step};
use epzilla_protocol::output::Record;

use crate::compute::{self, Compute, Demand, GivenTable, Next, SavedLayer, SavedTable, Scope, Starting};
use crate::crossing::Outlet;
pub use crate::sketch::{Log, Whole};

/// The values of the columns `ts` (in seconds), `k` and `n`. Any other column has 7.
pub type Event = (i64, i64, i64);

impl Log {
    /// As `define`, of one file that has no mistake.
    pub fn apply(&mut self, rules: &str) -> &mut Self {
        self.define(vec![RulesFile { name: "rules.sql".into(), text: rules.into() }])
            .unwrap_or_else(|text| panic!("{text}"));
        self
    }

    /// A transaction that is no apply.
    pub fn write(&mut self, writes: Vec<Write>) {
        self.catalog.write(&writes);
        self.push(1, Action::Change(Arc::new(Change { writes, ..Change::default() })));
    }

    /// Nothing is logged if `change` changes nothing.
    pub fn reshape(&mut self, change: impl FnOnce(&mut Reshaping)) -> &mut Self {
        let catalog = self.catalog.clone();
        let (mut shape, mut transaction) = (Reshaping::new(&catalog), catalog.begin());
        change(&mut shape);
        let (moves, writes) = (shape.finish(&mut transaction), transaction.finish().writes);
        if !moves.is_empty() {
            self.write(writes);
            self.barrier_last(moves);
        }
        self
    }

    fn batch(&self, input: &str, rows: &[Event]) -> Batch {
        let input = self.catalog.get::<Input>(&Name::new(input)).unwrap();
        let mut batch = Batch::new(&epzilla_definitions::schema(input).unwrap(), rows.len());
        for (line, &(ts, k, n)) in (1..).zip(rows) {
            let value = |name: &Name| match name.as_str() {
                "ts" => Value::Timestamp(Time(ts * SECOND)),
                "k" => Value::BigInt(k),
                "n" => Value::BigInt(n),
                _ => Value::BigInt(7),
            };
            batch.push(Origin { input: 0, line }, input.columns.iter().map(|(name, _)| value(name)));
        }
        batch
    }

    pub fn send(&mut self, stream: &str, events: &[Event]) -> &mut Self {
        self.send_batch(stream, &self.batch(stream, events))
    }

    /// Of events that are all before the watermark.
    pub fn backfill(&mut self, stream: &str, events: &[Event]) -> &mut Self {
        let Input { name: stream, created, kind, columns, .. } = self.catalog.get(&Name::new(stream)).cloned().unwrap();
        let times = || events.iter().map(|(ts, ..)| Time(ts * SECOND));
        let (earliest, latest) = times().min().zip(times().max()).unwrap();
        let took_late = std::mem::take(&mut self.takes_late);
        let step = self.send(stream.as_str(), events).steps.last_mut().unwrap();
        step.backfill = Some(latest);
        let Step { index, first, action: Action::Events(Events { clock, arrival, terms, .. }), .. } = *step else {
            unreachable!()
        };
        let row = Backfilled { index, first, stream, created, kind, columns, clock, arrival, terms, earliest, latest };
        self.catalog.write(&[Write::Put(row.into_record())]);
        self.takes_late = took_late;
        self
    }

    pub fn fill(&mut self, table: &str, replace: bool, rows: &[Event]) -> &mut Self {
        self.fill_batch(table, replace, &self.batch(table, rows))
    }

    pub fn tick(&mut self, stream: &str, seconds: i64) -> &mut Self {
        self.tick_to(stream, Time(seconds * SECOND))
    }

    pub fn barrier(&mut self) -> &mut Self {
        self.push(1, Action::Ticks(Vec::new()));
        self.barrier_last(Vec::new());
        self
    }

    /// What one instance with this scope gives for the whole log.
    pub fn replay(&self, scope: Scope) -> Vec<Record> {
        let mut whole = Whole::new(Compute::start(scope, None).unwrap());
        self.steps.iter().flat_map(|step| whole.take(step.clone()).unwrap()).collect()
    }

    pub fn run(&self) -> Run {
        self.run_from(None, &Run::default())
    }

    /// As `run`, but the shards save only what has changed.
    pub fn run_in_layers(&self) -> Run {
        self.run_from(None, &Run { is_layered: true, ..Run::default() })
    }

    /// Runs every shard that will ever exist, from a checkpoint whose parts are in `earlier`.
    pub fn run_from(&self, checkpoint: Option<&(Barrier, Catalog)>, earlier: &Run) -> Run {
        let start = |scope: Scope| {
            let origin = checkpoint.map(|checkpoint| earlier.origin(&scope, checkpoint));
            Compute::start(scope, origin).unwrap()
        };
        let later = self
            .checkpoints
            .iter()
            .filter(|(barrier, _)| checkpoint.is_none_or(|(first, _)| barrier.index > first.index));
        let ids: BTreeSet<_> = later.flat_map(|(barrier, _)| barrier.shards.clone()).chain(self.shards()).collect();
        let shards = ids.into_iter().map(|shard| (shard, start(Scope::Shard(shard)))).collect();
        let mut run = Run { shards, is_layered: earlier.is_layered && checkpoint.is_none(), ..Run::default() };
        let first = checkpoint.map_or(0, |(barrier, _)| barrier.index.0 as usize + 1);
        self.steps[first..].iter().for_each(|step| run.take(step));
        run.records.sort_by(Record::order);
        run
    }
}

/// A step as a reader of `streams` gets it.
pub fn trimmed(step: &Step, streams: &[Name]) -> Step {
    match &step.action {
        Action::Events(events) if !streams.contains(&events.stream) => {
            let watermark = events.chunk(step.first).unwrap().watermarks.pop();
            let ticks = watermark.map(|watermark| (events.stream.clone(), watermark)).into_iter().collect();
            Step { action: Action::Ticks(ticks), ..step.clone() }
        }
        _ => step.clone(),
    }
}

fn excerpted(step: Step, reader: &Compute) -> Step {
    let (Action::Events(events), Some(selection)) = (&step.action, reader.selection()) else { return step };
    Step { action: selection.excerpt(events).unwrap().map_or(step.action.clone(), Action::Excerpt), ..step }
}

pub fn drain(compute: &mut Compute) -> Vec<Record> {
    let mut records = Vec::new();
    loop {
        let portion = compute.advance().unwrap();
        records.extend(portion.records);
        if portion.next != Next::Advance {
            return records;
        }
    }
}

#[derive(Default)]
pub struct Run {
    /// Of all shards, merged.
    pub records: Vec<Record>,
    /// Each with its layers.
    pub parts: BTreeMap<(LogIndex, Part), Vec<Bytes>>,
    pub shards: BTreeMap<ShardId, Compute>,
    outlets: BTreeMap<ShardId, Outlet>,
    pub crossed_bytes: usize,
    /// Whether each checkpoint counts as complete at the next barrier, so that the shards save only changes.
    is_layered: bool,
}

impl Run {
    pub fn origin(&self, scope: &Scope, (barrier, catalog): &(Barrier, Catalog)) -> compute::Origin {
        let parts = scope.parts(barrier, catalog).into_iter().map(|part| self.parts[&(barrier.index, part)].clone());
        let tables = self.tables(barrier, scope.tables(barrier, catalog));
        compute::Origin { catalog: catalog.clone(), barrier: barrier.clone(), parts: parts.collect(), tables }
    }

    fn tables(&self, barrier: &Barrier, versions: Vec<TableVersion>) -> Vec<GivenTable> {
        let layers = |version: &TableVersion| self.parts[&(barrier.index, Part::Table(version.table_id()))].clone();
        versions.into_iter().map(|version| (version.clone(), TableRows::open(layers(&version)).unwrap())).collect()
    }

    fn take(&mut self, step: &Step) {
        self.shards
            .values_mut()
            .for_each(|shard| shard.feed([excerpted(trimmed(step, &shard.streams()), shard)], step.end));
        let mut ids: Vec<_> = self.shards.keys().copied().collect();
        // Feeders go first.
        ids.sort_by_key(|id| self.shards[id].catalog().get::<Shard>(*id).map(|row| row.slots.first));
        for (id, next) in ids.into_iter().map(|id| (id, self.advance(id))).collect::<Vec<_>>() {
            if let Next::Parts { barrier, shards, tables } = next {
                let parts = shards.into_iter().map(|source| self.parts[&(barrier.index, Part::Shard(source))].clone());
                let (parts, tables) = (parts.collect(), self.tables(&barrier, tables));
                self.shards.get_mut(&id).unwrap().receive(parts, tables).unwrap();
                assert_eq!(self.advance(id), Next::Steps);
            }
        }
        if let Some(barrier) = step.barrier.as_ref().filter(|barrier| self.is_layered && barrier.index.0 % 3 > 0) {
            self.shards.values_mut().for_each(|shard| shard.note_complete(barrier.index));
        }
    }

    fn advance(&mut self, id: ShardId) -> Next {
        loop {
            let shard = self.shards.get_mut(&id).unwrap();
            let (before, portion) = (shard.position(), shard.advance().unwrap());
            assert!(portion.records.is_sorted_by(|a, b| a.order(b).is_le()));
            assert!(portion.records.iter().all(|record| (before..portion.frontier).contains(&record.position)));
            assert!(!portion.is_partial && shard.warning().is_none());
            self.records.extend(portion.records);
            for SavedTable { barrier, version, rows, base } in portion.saved_tables {
                let bytes = rows.seal(base.map_or(0, |(_, written)| written)).into();
                self.store(barrier, Part::Table(version.table_id()), SavedLayer { bytes, base: base.map(|it| it.0) });
            }
            portion.saved.into_iter().for_each(|(barrier, part)| self.store(barrier, Part::Shard(id), part.seal()));
            self.outlets.entry(id).or_insert_with(|| Outlet::new(before, usize::MAX)).push(portion.outgoing);
            if let Next::Rows(demands) = portion.next {
                let read = |it: Demand| (it.feeder, self.outlets[&it.feeder].read(it.from).unwrap().pick(it.slots));
                let rows = Vec::from_iter(demands.into_iter().map(read));
                self.crossed_bytes += rows.iter().map(|(_, it)| it.rows.len()).sum::<usize>();
                self.shards.get_mut(&id).unwrap().take_rows(rows);
            } else if portion.next != Next::Advance && !portion.is_saving {
                return portion.next;
            }
        }
    }

    /// As a dispatcher does: on top of the latest that it has.
    fn store(&mut self, barrier: LogIndex, part: Part, SavedLayer { bytes, base }: SavedLayer) {
        let latest = self.parts.iter().rfind(|((index, own), _)| *own == part && *index < barrier);
        let lower = base.map(|_| latest.unwrap().1.clone()).unwrap_or_default();
        self.parts.insert((barrier, part), [lower, vec![bytes]].concat());
    }
}

pub fn json(record: &Record) -> String {
    record.item.json().unwrap()
}

/// An alert whose row is this text.
pub fn alert_with(text: &str) -> Item {
    let header = Header::new(Kind::Trigger, "o".into(), vec!["text".into()]).share();
    let alert = Alert { id: Default::default(), time: None, row: epzilla_alerts::Row::of(&[Value::text(text)]) };
    Item { name: "t".into(), header, body: Body::Alert(alert) }
}

/// The `row` of each of a trigger's alerts, without its braces and quotes.
pub fn rows(records: &[Record], trigger: &str) -> Vec<String> {
    let alerts = records.iter().filter(|record| record.item.name.is(trigger) && !record.item.is_reject());
    let row = |record| json(record).split_once("\"row\":{").unwrap().1.split_once('}').unwrap().0.replace('"', "");
    alerts.map(row).collect()
}
