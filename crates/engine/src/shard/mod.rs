//! A shard: some sets of definitions, for a range of key slots, applied to the log one position after the other.

mod changes;
mod correcting;
mod events;
mod holding;
mod metering;
mod run_out;
mod suppose;
mod usage;

use epzilla_model::{Chunk, Entry, Name, Position, Slot, SlotRange, Time};
use epzilla_sql::Program;
use events::Rounds;
pub use holding::{Holding, Pending, StateSize};
pub use metering::Overdraft;
pub use suppose::{Supposed, Supposition};
pub use usage::Usage;

use crate::network::{Events, Flow, Network, Scratch};
use crate::schedule::Schedule;
use crate::trace::Tracer;
use crate::{Epoch, Output, ShardSpec};

#[derive(Clone, Debug)]
pub struct Limits {
    /// For each operator and key slot: the most rows that wait for the watermark, and the most that are kept.
    /// A row beyond that is rejected, so this limit is part of what decides the alerts.
    pub state_rows: usize,
    /// `Shard::apply` returns soon after its output holds this many rows. It changes no alert.
    pub output_rows: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { state_rows: 4_000_000, output_rows: 16_384 }
    }
}

pub struct Shard {
    pub(crate) network: Network,
    pub(crate) schedule: Schedule,
    /// The next position to apply.
    pub(crate) position: Position,
    pub(crate) slots: SlotRange,
    /// Counts its saves.
    pub(crate) epoch: Epoch,
    /// Of the shards that have a table, one reports the changes that fail.
    reports_tables: bool,
    limits: Limits,
    scratch: Scratch,
    round_length: usize,
}

impl Shard {
    /// One that runs some sets of a program, from the start of the log.
    pub fn new(program: &Program, spec: &ShardSpec, limits: &Limits) -> Self {
        let mut shard = Self::declared(program, spec, limits);
        spec.members(program)
            .into_iter()
            .for_each(|member| shard.add(program, &program.definitions[member], &|_, _| 0));
        shard
    }

    /// As `new`, before the spec's members are added.
    pub fn declared(program: &Program, spec: &ShardSpec, limits: &Limits) -> Self {
        let reports_tables =
            spec.slots.contains(Slot::of_event(0)) && (spec.sets.contains(&0) || program.sets.is_empty());
        let mut shard = Self::empty(spec.slots, reports_tables, limits);
        program.schemas.iter().for_each(|schema| shard.declare(schema));
        shard
    }

    /// One without streams, tables or definitions. With `reports_tables` it reports the table changes that fail.
    pub fn empty(slots: SlotRange, reports_tables: bool, limits: &Limits) -> Self {
        let (network, schedule, position, scratch) = Default::default();
        Self {
            reports_tables,
            network,
            schedule,
            position,
            slots,
            epoch: 0,
            limits: limits.clone(),
            scratch,
            round_length: 1,
        }
    }

    /// Passes over positions at which nothing happens. It never goes back.
    pub fn skip_to(&mut self, position: Position) {
        self.position = self.position.max(position);
    }

    /// As `skip_to`, but also back: for events that are applied in the order of their time, and not of their arrival.
    pub fn jump_to(&mut self, position: Position) {
        self.position = position;
    }

    /// The next position that it will apply. Its output is complete before it.
    pub fn position(&self) -> Position {
        self.position
    }

    /// Each column that its definitions read, after its stream.
    pub fn columns_read(&self) -> impl Iterator<Item = (&Name, &Name)> {
        let sources = self.network.sources.iter();
        sources.flat_map(|(stream, source)| source.scanned.iter().map(move |&at| (stream, &source.columns[at])))
    }

    pub(crate) fn tracer(&mut self) -> &mut Option<Box<Tracer>> {
        &mut self.scratch.tracer
    }

    /// Applies the chunk from the shard's position on, until its end or until `output` is full.
    pub fn apply(&mut self, chunk: &Chunk, output: &mut Output) {
        self.apply_before(Position(u64::MAX), chunk, output);
    }

    /// As `apply`, but it also stops at `limit`.
    pub fn apply_before(&mut self, limit: Position, chunk: &Chunk, output: &mut Output) {
        assert!(chunk.first <= self.position, "the log has a gap before {:?}", chunk.first);
        self.network.settle();
        self.scratch.alert_bytes = 0;
        let (full, mut start) = (self.limits.output_rows.max(output.len() + 1), 0);
        for entry in &chunk.entries {
            let (next, end) = ((self.position.0 - chunk.first.0) as usize, start + entry.positions());
            let stop = limit.0.saturating_sub(chunk.first.0).min(end as u64) as usize;
            if next < stop {
                self.apply_entry(entry, next - start, &chunk.watermarks[next..stop], output, full);
                if self.scratch.rows_in(output) >= full {
                    return;
                }
            }
            start = end;
        }
    }

    /// Applies the entry's positions after the first `done`, each with one of `watermarks`.
    fn apply_entry(&mut self, entry: &Entry, done: usize, watermarks: &[Time], output: &mut Output, full: usize) {
        if let Entry::Table { table, change } = entry {
            let failure = self.network.tables.change(table, change, self.position);
            output.failures.extend(failure.filter(|_| self.reports_tables));
        }
        let Self { network, schedule, scratch, position, slots, round_length: length, .. } = self;
        let source = match entry {
            Entry::Events { stream, .. } | Entry::Elsewhere { stream, .. } | Entry::Tick { stream } => {
                network.sources.get(stream)
            }
            Entry::Table { .. } => None,
        };
        let Some(source) = source else { return *position = position.plus(watermarks.len()) };
        let events = match entry {
            &Entry::Events { ref batch, ref rows, ordinal, is_ahead, .. } => Some(Events {
                source,
                batch,
                rows: rows.start + done..rows.end,
                ordinal: ordinal + done as u64,
                is_ahead,
            }),
            _ => None,
        };
        Rounds { flow: Flow::new(network, scratch, output, *slots), schedule, position, length, full }
            .apply(source, events, watermarks);
    }
}

#[cfg(test)]
mod tests;
