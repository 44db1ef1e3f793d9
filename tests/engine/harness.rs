//! Compiles SQL and runs a log through any arrangement of shards, in memory.

use std::sync::Arc;

use epzilla_engine::{Limits, Output, RestoreError, Shard, ShardSpec, StatePiece, partition};
use epzilla_model::codec::tagged;
use epzilla_model::{
    Batch, Chunk, Origin, Position, Schema, Sequencer, SlotRange, Stage, StageSlot, TableChange, Value,
};

use epzilla_sql::{Program, Source};
use fastrand::Rng;

use crate::model::{STREAMS, Step, TABLE};

pub fn compile(sql: &str) -> Program {
    try_compile(sql).unwrap_or_else(|errors| panic!("{errors}"))
}

/// Each plan has been stored and loaded, as those that nodes run have.
pub fn try_compile(sql: &str) -> Result<Program, String> {
    let sources = [Source { name: "rules.sql".into(), text: sql.into() }];
    let mut program = epzilla_sql::compile(&sources).map_err(|errors| epzilla_sql::render(&errors, &sources, false))?;
    for definition in &mut program.definitions {
        let loaded = tagged::decode(&tagged::encode(&definition.plan)).unwrap();
        assert_eq!(format!("{loaded:?}"), format!("{:?}", definition.plan));
        definition.plan = loaded;
    }
    Ok(program)
}

/// Everything about a run that must not change its output, and the cap on state, which may.
#[derive(Clone)]
pub struct Setup {
    pub shards: Vec<ShardSpec>,
    pub limits: Limits,
    pub chunk_positions: usize,
    pub batch_rows: usize,
}

impl Setup {
    /// One shard, one chunk and one batch for each stream.
    pub fn plain(program: &Program) -> Self {
        let (chunk_positions, batch_rows) = (usize::MAX, usize::MAX);
        Self { shards: partition(program, 1), limits: Limits::default(), chunk_positions, batch_rows }
    }

    pub fn random(program: &Program, rng: &mut Rng) -> Self {
        let shards = if rng.bool() { partition(program, rng.usize(1..=8)) } else { random_shards(program, rng) };
        let mut size = || 1 << rng.u32(..8);
        let limits = Limits { output_rows: size(), ..Limits::default() };
        Self { shards, limits, chunk_positions: size(), batch_rows: size() }
    }

    pub fn with_state_rows(mut self, state_rows: usize) -> Self {
        self.limits.state_rows = state_rows;
        self
    }
}

/// Packs the sets into a few groups, and cuts the slots of each at random.
pub fn random_shards(program: &Program, rng: &mut Rng) -> Vec<ShardSpec> {
    let mut groups = vec![Vec::new(); 3];
    (0..program.sets.len()).for_each(|set| groups[rng.usize(..3)].push(set));
    let mut shards = Vec::new();
    for sets in groups.into_iter().filter(|sets| !sets.is_empty()) {
        let last = sets.iter().map(|&set| program.sets[set].last_stage).fold(Stage::FIRST, Stage::max);
        let (first, cuts) = (if rng.bool() { 1 } else { 257 }, rng.usize(..4 + usize::from(last.0)));
        let mut starts = rng.choose_multiple(first..=last.slots().last.0, cuts);
        starts.sort_unstable();
        let ranges = SlotRange::cut_at(starts.into_iter().map(StageSlot));
        shards.extend(ranges.into_iter().map(|slots| ShardSpec { sets: sets.clone(), slots }));
    }
    shards
}

pub struct Engine<'a> {
    program: &'a Program,
    setup: &'a Setup,
    pub shards: Vec<Shard>,
    /// Of the rows that have gone from one shard to another.
    pub crossed_bytes: usize,
}

impl<'a> Engine<'a> {
    pub fn new(program: &'a Program, setup: &'a Setup) -> Self {
        let shard = |spec: &ShardSpec| {
            let mut shard = Shard::new(program, spec, &setup.limits);
            shard.link(setup.shards.iter().filter(|other| other.sets == spec.sets).map(|other| other.slots));
            shard
        };
        Self { program, setup, shards: setup.shards.iter().map(shard).collect(), crossed_bytes: 0 }
    }

    pub fn restored(program: &'a Program, setup: &'a Setup, pieces: &[StatePiece]) -> Result<Self, RestoreError> {
        let mut engine = Self::new(program, setup);
        epzilla_engine::restore(&mut engine.shards, pieces)?;
        Ok(engine)
    }

    /// `steps` is the log from its very beginning; the shards skip what they have seen.
    pub fn run(&mut self, steps: &[Step]) -> Output {
        let mut parts: Vec<_> = self.shards.iter().map(|_| Output::default()).collect();
        let mut whole = Output::default();
        for chunk in sequence(self.program, steps, self.setup) {
            while self.position() < chunk.end() {
                // Only a shard that is furthest behind takes a turn, so the others' output has to wait for it.
                let (before, specs) = (self.position(), &self.setup.shards);
                let own = self.shards.iter().position(|shard| shard.position() == before).expect("there is a shard");
                let feeds = |shards: &[Shard], from: usize, to: usize| {
                    specs[from].sets == specs[to].sets && shards[to].is_fed_by(specs[from].slots)
                };
                let feeders = (0..own).filter(|&other| feeds(&self.shards, other, own));
                let limit = feeders.map(|other| self.shards[other].position()).fold(chunk.end(), Position::min);
                self.shards[own].apply_before(limit, &chunk, &mut parts[own]);
                assert!(self.shards[own].position() > before, "a shard is stuck at {before:?}");
                self.shards[own].end_sums();
                let (parcel, _) = self.shards[own].send();
                for other in (0..specs.len()).filter(|&other| specs[other].sets == specs[own].sets) {
                    let mut rows = Vec::new();
                    parcel.copy_to(specs[other].slots, before, &mut rows);
                    assert!(
                        rows.is_empty() || feeds(&self.shards, own, other),
                        "a shard gets rows that it does not wait for"
                    );
                    self.crossed_bytes += rows.len();
                    self.shards[other].receive(rows);
                }
                append(&mut whole, Output::merge(&mut parts, self.position()));
            }
        }
        whole
    }

    fn position(&self) -> Position {
        self.shards.iter().map(Shard::position).min().expect("there is a shard")
    }

    pub fn save(&self) -> Vec<StatePiece> {
        self.shards.iter().flat_map(Shard::save).collect()
    }

    /// The keys and the rows that all shards hold.
    pub fn state_size(&self) -> (usize, usize) {
        let sizes = self.shards.iter().map(Shard::state_size);
        sizes.fold((0, 0), |(keys, rows), size| (keys + size.keys, rows + size.rows))
    }
}

pub fn run(program: &Program, steps: &[Step]) -> Output {
    Engine::new(program, &Setup::plain(program)).run(steps)
}

pub fn append(output: &mut Output, later: Output) {
    output.alerts.extend(later.alerts);
    output.failures.extend(later.failures);
}

pub fn sequence(program: &Program, steps: &[Step], setup: &Setup) -> Vec<Chunk> {
    let schema = |name: &str| program.schema(&name.into()).expect("every program declares the same inputs");
    let batches = [0, 1, 2].map(|of| {
        let events = steps.iter().enumerate().filter_map(|(position, step)| match step {
            Step::Event { stream, cells } if *stream == of => Some((position, &**cells)),
            _ => None,
        });
        let events: Vec<_> = events.collect();
        events.chunks(setup.batch_rows).map(|rows| batch(schema(STREAMS[of]), rows.iter().copied())).collect::<Vec<_>>()
    });
    let same_stream = |a: &Step, b: &Step| match (a, b) {
        (Step::Event { stream: a, .. }, Step::Event { stream: b, .. }) => a == b,
        _ => false,
    };

    let (mut sequencer, mut sent) = (Sequencer::default(), [0; STREAMS.len()]);
    let chunk = |steps: &[Step]| {
        for run in steps.chunk_by(same_stream) {
            match &run[0] {
                &Step::Event { stream, .. } => {
                    let end = sent[stream] + run.len();
                    while sent[stream] < end {
                        let batch = &batches[stream][sent[stream] / setup.batch_rows];
                        let first = sent[stream] % setup.batch_rows;
                        let rows = first..batch.len().min(first + end - sent[stream]);
                        sent[stream] += rows.len();
                        sequencer.events(schema(STREAMS[stream]), batch, rows, &mut Vec::new());
                    }
                }
                Step::Tick { stream, watermark } => sequencer.advance(&STREAMS[*stream].into(), *watermark),
                Step::Upsert(rows) => {
                    let rows = batch(schema(TABLE), rows.iter().map(|cells| &**cells).enumerate());
                    sequencer.change_table(&TABLE.into(), TableChange::Upsert(rows));
                }
            }
        }
        assert_eq!(sequencer.pending(), steps.len(), "every step takes one position");
        sequencer.take()
    };
    steps.chunks(setup.chunk_positions).map(chunk).collect()
}

/// Each row comes with the line to give as its origin.
pub fn batch<'a>(schema: &Schema, rows: impl Iterator<Item = (usize, &'a [Value])>) -> Arc<Batch> {
    let mut batch = Batch::new(schema, 0);
    rows.for_each(|(line, cells)| batch.push(Origin { input: 0, line: line as u64 }, cells.iter().cloned()));
    Arc::new(batch)
}
