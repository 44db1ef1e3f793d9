//! A shard: some sets of definitions, for a range of key slots, applied to the log one position after the other.

mod changes;
mod correcting;
mod events;
mod holding;
mod linking;
mod metering;
mod run_out;
mod suppose;
mod usage;

use epzilla_model::{Chunk, Entry, Name, Position, SlotRange, Time};
use epzilla_sql::Program;
use events::Rounds;
pub use holding::{Holding, Pending, StateSize};
pub use metering::Overdraft;
pub use suppose::{Supposed, Supposition};
pub use usage::Usage;

use crate::crossing::Share;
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
    pub(crate) share: Share,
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
            spec.slots.contains(SlotRange::ALL.first) && (spec.sets.contains(&0) || program.sets.is_empty());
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
            share: Share::of(slots),
            epoch: 0,
            limits: limits.clone(),
            scratch,
            round_length: 1,
        }
    }

    /// Passes over positions at which nothing happens. It never goes back.
    pub fn skip_to(&mut self, position: Position) {
        self.position = self.position.max(position);
        self.scratch.inflow.take_before(self.position, &mut self.scratch.spares, &mut Vec::new());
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
        (self.scratch.alert_bytes, self.scratch.held_back) = (0, self.scratch.outflow.len());
        let full = self.limits.output_rows.max(output.len() + 1);
        let (next, stop) = ((self.position.0 - chunk.first.0) as usize, limit.0.saturating_sub(chunk.first.0) as usize);
        let mut end = 0;
        // Each with how many of its positions are done, and the watermarks of those to apply.
        let entries = chunk.entries.iter().filter_map(|entry| {
            let start = end;
            end += entry.positions();
            let watermarks = chunk.watermarks.get(start.max(next)..end.min(stop)).filter(|it| !it.is_empty())?;
            Some((entry, next.saturating_sub(start), watermarks))
        });
        let mut entries = entries.peekable();
        while self.scratch.rows_in(output) < full && entries.peek().is_some() {
            if let Some(&(Entry::Table { table, change }, _, watermarks)) = entries.peek() {
                let failure = self.network.tables.change(table, change, self.position);
                output.failures.extend(failure.filter(|_| self.reports_tables));
                self.position = self.position.plus(watermarks.len());
                entries.next();
            } else {
                let run = std::iter::from_fn(|| entries.next_if(|(entry, ..)| !matches!(entry, Entry::Table { .. })));
                self.apply_streams(run, output, full);
            }
        }
    }

    /// For entries that change no table.
    fn apply_streams<'c>(
        &mut self,
        entries: impl Iterator<Item = (&'c Entry, usize, &'c [Time])>,
        output: &mut Output,
        full: usize,
    ) {
        let Self { network, schedule, scratch, position, share, round_length, .. } = self;
        let mut rounds =
            Rounds::new(Flow::new(network, scratch, output, *share), schedule, position, round_length, full);
        for (entry, done, watermarks) in entries {
            let source = match entry {
                Entry::Events { stream, .. } | Entry::Elsewhere { stream, .. } | Entry::Tick { stream } => {
                    network.sources.get(stream)
                }
                Entry::Table { .. } => None,
            };
            match (source, entry) {
                (Some(source), &Entry::Events { ref batch, ref rows, ordinal, is_ahead, .. }) => {
                    let (rows, ordinal) = (rows.start + done..rows.end, ordinal + done as u64);
                    rounds.take(source, Some(Events { source, batch, rows, ordinal, is_ahead }), watermarks);
                }
                (Some(source), _) => rounds.take(source, None, watermarks),
                (None, _) => rounds.pass(watermarks.len()),
            }
            if rounds.is_full() {
                break;
            }
        }
        rounds.end();
    }
}

#[cfg(test)]
mod tests;
