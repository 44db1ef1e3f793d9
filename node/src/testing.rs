//! For tests: a log written by hand, as the dispatchers would give it, and shards that run it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use epzilla_alerts::{Alert, Body, Header, Item, Kind};
use epzilla_catalog::{Barrier, Catalog, Input, Shard, Write};
use epzilla_common::{LogIndex, ShardId};
use epzilla_definitions::Reshaping;
use epzilla_model::{Batch, Clock, DAY, Name, Origin, Position, SECOND, Time, Value, codec};
use epzilla_protocol::definitions::{Apply, RulesFile};
use epzilla_protocol::log::{Action, Change, Events, Step};
use epzilla_protocol::output::Record;

use crate::compute::{self, Compute, Next, Scope};

/// The values of the columns `ts` (in seconds), `k` and `n`. Any other column has 7.
pub type Event = (i64, i64, i64);

#[derive(Clone, Default)]
pub struct Log {
    pub catalog: Catalog,
    pub steps: Vec<Step>,
    pub checkpoints: Vec<(Barrier, Catalog)>,
    clocks: BTreeMap<Name, Clock>,
    shards: usize,
}

impl Log {
    /// New sets are spread over this many shards.
    pub fn new(shards: usize) -> Self {
        Self { shards, ..Self::default() }
    }

    pub fn end(&self) -> Position {
        self.steps.last().map_or(Position(0), |step| step.end)
    }

    pub fn shards(&self) -> Vec<ShardId> {
        self.catalog.all::<Shard>().map(|shard| shard.id).collect()
    }

    fn push(&mut self, positions: usize, action: Action) {
        let (index, first) = (LogIndex(self.steps.len() as u64), self.end());
        self.steps.push(Step { index, first, end: first.plus(positions), action, barrier: None });
    }

    /// Makes the definitions those of `rules`, and drops all others.
    pub fn apply(&mut self, rules: &str) -> &mut Self {
        let files = vec![RulesFile { name: "rules.sql".into(), text: rules.into() }];
        let request = Apply { id: self.steps.len() as u128, owner: "ops".into(), files, dry_run: false, prune: true };
        let plan =
            epzilla_definitions::plan(&self.catalog, &request, self.shards).unwrap_or_else(|text| panic!("{text}"));
        let (before, clocks) = (self.catalog.clone(), self.clocks.clone().into_iter().collect());
        self.catalog.write(&plan.commit.writes);
        let created = |catalog: &Catalog, name: &Name| catalog.get::<Input>(name).map(|input| input.created);
        self.clocks.retain(|name, _| created(&before, name) == created(&self.catalog, name));
        let change = Change { writes: plan.commit.writes, table_changes: plan.table_changes, clocks };
        self.push(1 + change.table_changes.len(), Action::Change(Arc::new(change)));
        if !plan.moves.is_empty() {
            self.barrier_last(plan.moves);
        }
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

    fn batch(&self, input: &str, rows: &[Event]) -> (Input, Batch) {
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
        (input.clone(), batch)
    }

    pub fn send(&mut self, stream: &str, events: &[Event]) -> &mut Self {
        let (Input { name: stream, kind, .. }, batch) = self.batch(stream, events);
        let (clock, arrival) = (self.clocks.entry(stream.clone()).or_default(), Time(DAY));
        let (before, source) = (*clock, format!("{stream}.jsonl"));
        let admitted = clock.admit(&kind, &batch, arrival).watermarks.len();
        let events = Events { stream, source, batch: codec::encode(&batch).into(), kind, clock: before, arrival };
        self.push(1 + admitted, Action::Events(events));
        self
    }

    pub fn fill(&mut self, table: &str, replace: bool, rows: &[Event]) -> &mut Self {
        let batch = codec::encode(&self.batch(table, rows).1).into();
        self.push(2, Action::Rows { table: table.into(), replace, batch });
        self
    }

    pub fn tick(&mut self, stream: &str, seconds: i64) -> &mut Self {
        let clock = self.clocks.entry(stream.into()).or_default();
        clock.watermark = clock.watermark.max(Time(seconds * SECOND));
        let ticks = vec![(stream.into(), clock.watermark)];
        self.push(1, Action::Ticks(ticks));
        self
    }

    pub fn barrier(&mut self) -> &mut Self {
        self.push(1, Action::Ticks(Vec::new()));
        self.barrier_last(Vec::new());
        self
    }

    fn barrier_last(&mut self, moves: Vec<(ShardId, ShardId)>) {
        let shards: BTreeSet<_> = self.shards().into_iter().chain(moves.iter().map(|&(from, _)| from)).collect();
        let (shards, step) = (shards.into_iter().collect(), self.steps.last_mut().unwrap());
        let barrier = Barrier { index: step.index, position: step.end, time: Time(0), shards, moves };
        step.barrier = Some(barrier.clone());
        self.checkpoints.push((barrier, self.catalog.clone()));
    }

    /// What one instance with this scope gives for the whole log.
    pub fn replay(&self, scope: Scope) -> Vec<Record> {
        let mut compute = Compute::start(scope, None).unwrap();
        compute.feed(self.steps.clone(), self.end());
        drain(&mut compute)
    }

    pub fn run(&self) -> Run {
        self.run_from(None, &Run::default())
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
        let mut run = Run { shards, ..Run::default() };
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
    pub parts: BTreeMap<(LogIndex, ShardId), Bytes>,
    pub shards: BTreeMap<ShardId, Compute>,
}

impl Run {
    pub fn origin(&self, scope: &Scope, (barrier, catalog): &(Barrier, Catalog)) -> compute::Origin {
        let parts = scope.parts(barrier).into_iter().map(|shard| self.parts[&(barrier.index, shard)].clone()).collect();
        compute::Origin { catalog: catalog.clone(), barrier: barrier.clone(), parts }
    }

    fn take(&mut self, step: &Step) {
        self.shards
            .values_mut()
            .for_each(|shard| shard.feed([excerpted(trimmed(step, &shard.streams()), shard)], step.end));
        let ids: Vec<_> = self.shards.keys().copied().collect();
        for (id, next) in ids.into_iter().map(|id| (id, self.advance(id))).collect::<Vec<_>>() {
            if let Next::Parts { barrier, shards } = next {
                let parts: Vec<_> = shards.into_iter().map(|source| self.parts[&(barrier, source)].clone()).collect();
                self.shards.get_mut(&id).unwrap().receive(&parts).unwrap();
                assert_eq!(self.advance(id), Next::Steps);
            }
        }
    }

    fn advance(&mut self, id: ShardId) -> Next {
        let shard = self.shards.get_mut(&id).unwrap();
        loop {
            let (before, portion) = (shard.position(), shard.advance().unwrap());
            assert!(portion.records.is_sorted_by(|a, b| a.order(b).is_le()));
            assert!(portion.records.iter().all(|record| (before..portion.frontier).contains(&record.position)));
            assert!(!portion.is_partial && shard.warning().is_none());
            self.records.extend(portion.records);
            self.parts.extend(portion.saved.map(|(barrier, part)| ((barrier, id), part.seal())));
            if portion.next != Next::Advance && !portion.is_saving {
                return portion.next;
            }
        }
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
