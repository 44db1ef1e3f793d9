//! Shards on the pool: each works through its chunks a task at a time, and pauses while its output is not collected.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use epzilla_engine::{Output, Shard};
use epzilla_model::{Chunk, Position};
use epzilla_pool::{Pool, Task};

use super::stretch::{Courier, Stretch};
use crate::error::Result;

const OUTPUTS_IN_FLIGHT: usize = 6;

#[derive(Clone)]
pub struct Lanes(Vec<Arc<Lane>>);

impl Lanes {
    pub fn new(shards: Vec<Shard>, pool: &Pool) -> Self {
        Self(shards.into_iter().enumerate().map(|(home, shard)| Lane::new(shard, pool, home)).collect())
    }

    pub fn feed(&self, chunk: &Arc<Chunk>) {
        if chunk.first < chunk.end() {
            self.0.iter().for_each(|lane| lane.change(|state| state.chunks.push_back(chunk.clone())));
        }
    }
}

/// Merges the lanes' outputs.
pub struct Collector<'a> {
    lanes: &'a [Arc<Lane>],
    parts: Vec<Output>,
    reached: Vec<Position>,
    frontier: Position,
}

impl<'a> Collector<'a> {
    pub fn new(Lanes(lanes): &'a Lanes) -> Self {
        let (parts, reached) = lanes.iter().map(|_| (Output::default(), Position::default())).unzip();
        Self { lanes, parts, reached, frontier: Position::default() }
    }

    /// Waits for the results of the next stretch, which the lanes have been fed.
    pub fn deliver(&mut self, mut stretch: Stretch, courier: &mut Courier) -> Result<()> {
        while self.frontier < stretch.chunk.end() {
            // The parts of the shards at the frontier are empty, and the others wait, so no part ever grows.
            for (shard, lane) in self.lanes.iter().enumerate() {
                if self.reached[shard] == self.frontier {
                    (self.parts[shard], self.reached[shard]) = lane.next_output();
                }
            }
            self.frontier = self.reached.iter().copied().fold(stretch.chunk.end(), Position::min);
            courier.deliver(&mut stretch, &Output::merge(&mut self.parts, self.frontier))?;
        }
        courier.finish(stretch)
    }
}

struct Lane {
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

impl Lane {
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
            let lane = self.clone();
            state.outputs.push_back(self.pool.spawn_at(self.home, move || lane.step(shard, &chunk)));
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
