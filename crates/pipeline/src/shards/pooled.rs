//! Shards on the pool: each works through its chunks a task at a time, and pauses while its output is not collected.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use epzilla_engine::{Output, Shard, StatePiece};
use epzilla_model::{Chunk, Position};
use epzilla_pool::{Pool, Task};

use crate::report::Reporter;
use crate::{AnnotatedChunk, Result};

const OUTPUTS_IN_FLIGHT: usize = 6;

pub struct PooledShards(Vec<Arc<PooledShard>>);

impl PooledShards {
    pub fn new(shards: Vec<Shard>, pool: &Pool) -> Self {
        Self(shards.into_iter().enumerate().map(|(home, shard)| PooledShard::new(shard, pool, home)).collect())
    }

    pub fn feed(&self, chunk: &Arc<Chunk>) {
        if chunk.first < chunk.end() {
            self.0.iter().for_each(|shard| shard.change(|state| state.chunks.push_back(chunk.clone())));
        }
    }

    /// All their output must have been collected.
    pub fn save(&self) -> Vec<StatePiece> {
        let save = |state: &mut State| state.shard.as_ref().expect("a task puts it back before it ends").save();
        self.0.iter().flat_map(|shard| shard.change(save)).collect()
    }
}

/// Merges the shards' outputs.
pub struct Collector {
    parts: Vec<Output>,
    reached: Vec<Position>,
    /// What all shards have reached.
    frontier: Position,
}

impl Collector {
    pub fn new(shards: &[Shard]) -> Self {
        let (parts, reached) = shards.iter().map(|shard| (Output::default(), shard.position())).unzip();
        Self { parts, reached, frontier: shards[0].position() }
    }

    /// Waits for the results of the next chunk, which the shards have been fed.
    pub fn deliver(
        &mut self,
        shards: &PooledShards,
        mut annotated: AnnotatedChunk,
        reporter: &mut Reporter,
    ) -> Result<()> {
        while self.frontier < annotated.chunk.end() {
            // The parts of the shards at the frontier are empty, and the others wait, so no part ever grows.
            for (index, shard) in shards.0.iter().enumerate() {
                if self.reached[index] == self.frontier {
                    (self.parts[index], self.reached[index]) = shard.next_output();
                }
            }
            self.frontier = self.reached.iter().copied().fold(annotated.chunk.end(), Position::min);
            reporter.deliver(&mut annotated, &Output::merge(&mut self.parts, self.frontier))?;
        }
        reporter.finish(annotated)
    }
}

struct PooledShard {
    pool: Pool,
    home: usize,
    state: Mutex<State>,
}

struct State {
    /// `None` while a task has it.
    shard: Option<Shard>,
    chunks: VecDeque<Arc<Chunk>>,
    /// Oldest first. Only the last can still be running.
    outputs: VecDeque<Task<(Output, Position)>>,
}

impl PooledShard {
    fn new(shard: Shard, pool: &Pool, home: usize) -> Arc<Self> {
        let state = State { shard: Some(shard), chunks: VecDeque::new(), outputs: VecDeque::new() };
        Arc::new(Self { pool: pool.clone(), home, state: Mutex::new(state) })
    }

    /// Waits for the shard's next output, and the position that it reached. That is never past a chunk's end.
    /// The caller has fed a chunk that the outputs so far do not cover.
    fn next_output(self: &Arc<Self>) -> (Output, Position) {
        self.change(|state| state.outputs.pop_front()).expect("a task starts the next one before it ends").join()
    }

    /// Every change may be the one that lets the shard go on.
    fn change<T>(self: &Arc<Self>, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let result = change(&mut state);
        if state.outputs.len() < OUTPUTS_IN_FLIGHT
            && let Some(chunk) = state.chunks.front().cloned()
            && let Some(shard) = state.shard.take()
        {
            let this = self.clone();
            state.outputs.push_back(self.pool.spawn_at(self.home, move || this.step(shard, &chunk)));
        }
        result
    }

    fn step(self: &Arc<Self>, mut shard: Shard, chunk: &Chunk) -> (Output, Position) {
        let mut output = Output::default();
        shard.apply(chunk, &mut output);
        let reached = shard.position();
        self.change(|state| {
            state.chunks.pop_front_if(|chunk| reached >= chunk.end());
            state.shard = Some(shard);
        });
        (output, reached)
    }
}
