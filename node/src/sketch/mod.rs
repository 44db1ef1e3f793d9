//! A log that is written in memory, as the dispatchers would give it. Scenarios with late events are played on one.

mod whole;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use epzilla_catalog::{Arrears, Barrier, Catalog, Corrected, Holders, Input, Shard, TablePart, TableVersion};
use epzilla_common::{LogIndex, ShardId};
use epzilla_definitions::{Anchor, Clocks, Facts, Past, corrections, plan_with, table_edit};
use epzilla_model::{Batch, Clock, Name, Position, TableChange, Terms, Time, codec};
use epzilla_protocol::definitions::{Apply, RulesFile};
use epzilla_protocol::log::{Action, Change, Events, Step, TableStatement};
pub use whole::Whole;

/// After every event.
const ARRIVAL: Time = Time::LATEST;

#[derive(Clone, Default)]
pub struct Log {
    pub catalog: Catalog,
    pub steps: Vec<Step>,
    pub checkpoints: Vec<(Barrier, Catalog)>,
    clocks: BTreeMap<Name, Clock>,
    shards: usize,
    /// The catalog before the last step, and where each table has last changed.
    before: Catalog,
    latest: Catalog,
    changed: BTreeMap<Name, Position>,
    /// Whether late events are accepted from now on, and those that no correction has yet.
    pub takes_late: bool,
    arrears: BTreeMap<Name, Arrears>,
    /// The checkpoints from which a correction may start.
    pub(crate) anchors: Vec<Anchor>,
    /// Where the log counts as beginning.
    oldest: Anchor,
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

    pub(crate) fn push(&mut self, positions: usize, action: Action) {
        let (index, first) = (LogIndex(self.steps.len() as u64), self.end());
        self.before = std::mem::replace(&mut self.latest, self.catalog.clone());
        match &action {
            Action::Rows { table, .. } => _ = self.changed.insert(table.clone(), first),
            Action::Change(change) => {
                self.changed.extend(change.table_changes.iter().map(|it| (it.table.clone(), first)))
            }
            _ => {}
        }
        self.steps.push(Step {
            index,
            first,
            end: first.plus(positions),
            arrival: ARRIVAL,
            action,
            barrier: None,
            backfill: None,
            late_from: None,
        });
    }

    /// Makes the definitions those of the files, and drops all others.
    pub fn define(&mut self, files: Vec<RulesFile>) -> Result<(), String> {
        let request = Apply {
            id: self.steps.len() as u128,
            owner: "ops".into(),
            files,
            prune: true,
            allows_state_loss: true,
            ..Apply::default()
        };
        let past = Past { position: self.end(), ..Past::default() };
        let plan = plan_with(&self.catalog, &request, &Facts { shards: self.shards, past, ..Facts::default() })?;
        let (before, clocks) = (self.catalog.clone(), self.clocks.clone().into_iter().collect());
        self.catalog.write(&plan.commit.writes);
        let created = |catalog: &Catalog, name: &Name| catalog.get::<Input>(name).map(|input| input.created);
        self.clocks.retain(|name, _| created(&before, name) == created(&self.catalog, name));
        let change = Change { writes: plan.commit.writes, table_changes: plan.table_changes, clocks, runs_out: false };
        self.push(1 + change.table_changes.len(), Action::Change(Arc::new(change)));
        if !plan.moves.is_empty() || plan.moves_tables {
            self.barrier_last(plan.moves);
        }
        Ok(())
    }

    pub fn change_table(&mut self, table: &Name, change: &TableChange) {
        let statement = TableStatement { table: table.clone(), text: String::new(), edit: Some(table_edit(change)) };
        self.push(2, Action::Change(Arc::new(Change { table_changes: vec![statement], ..Change::default() })));
    }

    pub fn watermark(&self, stream: &Name) -> Time {
        self.clocks.get(stream).map_or(Time::START, |clock| clock.watermark)
    }

    pub fn send_batch(&mut self, stream: &str, batch: &Batch) -> &mut Self {
        let Input { name: stream, kind, .. } = self.catalog.get::<Input>(&Name::new(stream)).unwrap().clone();
        let (clock, arrival) = (self.clocks.entry(stream.clone()).or_default(), ARRIVAL);
        let (before, source) = (*clock, format!("{stream}.jsonl"));
        let terms = Terms { places_future: true, is_held: false };
        let (admitted, first) = (clock.admit(&kind, batch, arrival, terms), self.end());
        let times = kind.watermark().map_or(&[][..], |declared| batch.columns[declared.column].times());
        let earliest = admitted.late.iter().map(|(row, _)| times[*row]).min().filter(|_| self.takes_late);
        let events = Events {
            stream: stream.clone(),
            source,
            batch: codec::encode(batch).into(),
            kind,
            clock: before,
            arrival,
            terms,
        };
        self.push(1 + admitted.watermarks.len(), Action::Events(events));
        if let Some((earliest, step)) = earliest.zip(self.steps.last_mut()) {
            let new = Arrears { first, end: step.end, arrival, earliest, count: admitted.late.len() as u64 };
            step.late_from = Some(Time::START);
            let all = Arrears::joined(self.arrears.remove(&stream), Some(new));
            self.arrears.extend(all.map(|all| (stream, all)));
        }
        self
    }

    /// Works off the late events so far.
    pub fn correct(&mut self) -> &mut Self {
        if self.arrears.is_empty() {
            return self;
        }
        let mut late = Corrected::so_far(&self.catalog);
        late.extend(self.arrears.iter().map(|(stream, arrears)| (stream.clone(), arrears.end)));
        let (oldest, later) = (self.oldest.clone(), self.anchors.clone());
        let past = Past { oldest, later, clocks: self.clocks(), position: self.end(), late, ..Past::default() };
        let correction = corrections::plan(&self.catalog, &past, std::mem::take(&mut self.arrears));
        self.catalog.write(&correction.writes(&self.catalog, self.end()));
        self.push(1, Action::Correct(correction.into()));
        self
    }

    /// Corrections no longer read the log before its next checkpoint.
    pub fn cut(&mut self) -> &mut Self {
        self.oldest = self.anchors.remove(0);
        self
    }

    fn clocks(&self) -> Clocks {
        let created = |name| self.catalog.get::<Input>(name).map_or(0, |input| input.created);
        self.clocks.iter().map(|(name, clock)| (name.clone(), (created(name), *clock))).collect()
    }

    pub fn fill_batch(&mut self, table: &str, replace: bool, batch: &Batch) -> &mut Self {
        let batch = codec::encode(batch).into();
        self.push(2, Action::Rows { table: table.into(), replace, removed: None, batch });
        self
    }

    pub fn tick_to(&mut self, stream: &str, watermark: Time) -> &mut Self {
        let clock = self.clocks.entry(stream.into()).or_default();
        clock.watermark = clock.watermark.max(watermark);
        let ticks = vec![(stream.into(), clock.watermark)];
        self.push(1, Action::Ticks(ticks));
        self
    }

    pub(crate) fn barrier_last(&mut self, moves: Vec<(ShardId, ShardId)>) {
        let shards: BTreeSet<_> = self.shards().into_iter().chain(moves.iter().map(|&(from, _)| from)).collect();
        let (shards, step) = (shards.into_iter().collect(), self.steps.last_mut().unwrap());
        let part = |after: &Holders| {
            let Input { name, created, .. } = self.catalog.get::<Input>(&after.table).unwrap().clone();
            let is_kept = self.before.get(&name).is_some_and(|old: &Input| old.created == created);
            let makers = self.before.get::<Holders>(&name).filter(|_| is_kept).unwrap_or(after).groups.clone();
            let changed = self.changed.get(&name).copied().unwrap_or_default();
            TablePart { version: TableVersion { name, created, changed }, makers }
        };
        let tables = self.catalog.all().map(part).collect();
        let barrier = Barrier { moves, tables, ..Barrier::plain(step.index, step.end, Time(0), shards) };
        step.barrier = Some(barrier.clone());
        let arrears = self.arrears.iter().map(|(stream, arrears)| (stream.clone(), arrears.first)).collect();
        self.anchors.push(Anchor {
            checkpoint: Some(barrier.clone()),
            clocks: self.clocks(),
            lacking: Default::default(),
            arrears,
        });
        self.checkpoints.push((barrier, self.catalog.clone()));
    }
}
