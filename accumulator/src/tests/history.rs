//! A made-up log with its shards' output, which answers as dispatchers and nodes do.

use std::collections::BTreeMap;
use std::sync::Arc;

use epzilla_alerts::{Alert, Body, Content, Header, Item, Kind, Reject};
use epzilla_catalog::{Barrier, Row, Shard, Table, Write};
use epzilla_common::{LogIndex, ShardId};
use epzilla_model::{Digest, Name, Position, Rank, SlotRange, Time, Value};
use epzilla_protocol::log::{Action, Change, LogPage, Step};
use epzilla_protocol::output::{OutputPage, Place, Record};
use fastrand::Rng;

use crate::merge::count_in;

#[derive(Clone, Default)]
pub struct History {
    /// The entries that an accumulator is told of.
    pub steps: Vec<Step>,
    pub next: LogIndex,
    pub end: Position,
    /// Those that exist now.
    pub shards: Vec<ShardId>,
    output: BTreeMap<ShardId, Vec<(Place, Record)>>,
}

/// An alert of trigger `t0`, `t1` or `t2`, which belongs to `o0`, `o1` or `o0`.
pub fn alert(position: u64, tie: u64, padding: usize) -> Record {
    let (name, owner) = (Name::new(&format!("t{}", tie % 3)), Name::new(&format!("o{}", tie % 3 % 2)));
    let row = epzilla_alerts::Row::of(&[Value::text(&" ".repeat(padding))]);
    let body = Body::Alert(Alert { id: Digest([position, tie]), time: Some(Time(0)), row });
    let item = Item { name, header: Header::new(Kind::Trigger, owner, vec!["padding".into()]).share(), body };
    Record { position: Position(position), rank: Rank { tie, ..Rank::default() }, item }
}

fn reject(position: u64, tie: u64) -> Record {
    let (mut record, message) = (alert(position, tie, 0), format!("{position} {tie}"));
    record.item.body =
        Body::Reject(Arc::new(Reject { reason: "late".into(), message, place: None, record: Content::Nothing }));
    record
}

impl History {
    pub fn add_shard(&mut self) -> ShardId {
        let id = ShardId(self.output.len() as u32 + 1);
        self.shards.push(id);
        self.output.insert(id, Vec::new());
        self.change(Write::Put(Shard { id, shard_group: id, slots: SlotRange::ALL, weight: 0 }.into_record()));
        id
    }

    pub fn remove_shard(&mut self) {
        if let Some(id) = self.shards.pop() {
            self.change(Write::Delete(Table::Shard, id.into()));
        }
    }

    pub fn add_barrier(&mut self) -> Barrier {
        let (index, position, shards) = (self.next, self.end.plus(1), self.shards.clone());
        let barrier =
            Barrier { index, position, time: Time(0), shards, moves: Vec::new(), runs: Vec::new(), tables: Vec::new() };
        self.step(Action::Ticks(Vec::new()), 1, Some(barrier.clone()));
        barrier
    }

    /// An entry of one position, at which each shard has `count` alerts.
    pub fn add_burst(&mut self, count: u64, padding: usize) {
        self.emit(self.end.0, count, padding);
        self.pass(1);
    }

    /// Batches with a few rejects and alerts.
    pub fn add_events(&mut self, batches: usize, chance: &mut Rng) {
        for _ in 0..batches {
            let (first, positions) = (self.end.0, chance.usize(1..5));
            (first..first + positions as u64).for_each(|position| self.emit(position, chance.u64(..3), 0));
            let rejects: Vec<_> = (0..chance.u64(..3)).map(|tie| reject(first, 3 * tie)).collect();
            if rejects.is_empty() { self.pass(positions) } else { self.step(Action::Rejects(rejects), positions, None) }
        }
    }

    /// An entry that gives nothing.
    pub fn pass(&mut self, positions: usize) {
        (self.next, self.end) = (LogIndex(self.next.0 + 1), self.end.plus(positions));
    }

    /// The alert log.
    pub fn records(&self) -> Vec<Record> {
        let rejects = self.steps.iter().flat_map(|step| match &step.action {
            Action::Rejects(records) => records.as_slice(),
            _ => &[],
        });
        let mut all: Vec<_> =
            self.output.values().flatten().map(|(_, record)| record).chain(rejects).cloned().collect();
        all.sort_by(Record::order);
        all
    }

    pub fn read_log(&self, from: LogIndex, most_steps: usize) -> LogPage {
        let mut rest = self.steps.iter().filter(|step| step.index >= from);
        let steps = rest.by_ref().take(most_steps).cloned().collect();
        let (next, frontier) = rest.next().map_or((self.next, self.end), |step| (step.index, step.first));
        LogPage { steps, next, frontier, is_before_large: false }
    }

    pub fn read_output(&self, shard: ShardId, from: Place, most_records: usize) -> OutputPage {
        let output = &self.output[&shard];
        let mut rest = output[output.partition_point(|(place, _)| *place < from)..].iter();
        let records = rest.by_ref().take(most_records).map(|(_, record)| record.clone()).collect();
        OutputPage { records, next: rest.next().map_or(Place { position: self.end, seen: 0 }, |(place, _)| *place) }
    }

    fn emit(&mut self, position: u64, count: u64, padding: usize) {
        for shard in &self.shards {
            let mut records: Vec<_> =
                (0..count).map(|n| alert(position, n * 100 + u64::from(shard.0), padding)).collect();
            records.sort_by(Record::order);
            let mut place = Place::default();
            let placed = records.into_iter().map(|record| (count_in(&mut place, record.position), record));
            self.output.entry(*shard).or_default().extend(placed);
        }
    }

    fn change(&mut self, write: Write) {
        self.emit(self.end.0, 1, 0);
        self.step(Action::Change(Arc::new(Change { writes: vec![write], ..Change::default() })), 1, None);
    }

    fn step(&mut self, action: Action, positions: usize, barrier: Option<Barrier>) {
        self.steps.push(Step {
            backfill: None,
            late_from: None,
            index: self.next,
            first: self.end,
            end: self.end.plus(positions),
            arrival: Time(0),
            action,
            barrier,
        });
        self.pass(positions);
    }
}
