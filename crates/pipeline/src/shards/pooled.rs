//! Shards on the pool: each works through its chunks a task at a time, and pauses while its output is not collected.
//!
//! A shard of a later stage goes only as far as those that feed it. Their pause bounds the rows that wait for it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use epzilla_engine::{Output, Parcel, Shard, StatePiece};
use epzilla_model::{Chunk, Position, SlotRange};
use epzilla_pool::{Pool, Task};

use crate::report::Reporter;
use crate::{AnnotatedChunk, Result};

const OUTPUTS_IN_FLIGHT: usize = 6;

pub struct PooledShards(Vec<Arc<PooledShard>>);

impl PooledShards {
    /// The shards of the same sets follow each other, in the order of their slots.
    pub fn new(shards: Vec<Shard>, pool: &Pool) -> Self {
        let mut pooled = VecDeque::<Arc<PooledShard>>::new();
        for (home, shard) in shards.into_iter().enumerate().rev() {
            let (slots, position) = (shard.slots(), shard.position());
            let later = pooled.iter().take_while(|other| other.slots.first != SlotRange::ALL.first);
            let readers = later.filter_map(|other| Some((other.clone(), other.add_feeder(slots, position)?))).collect();
            let state = State { shard: Some(shard), ..State::default() };
            pooled.push_front(Arc::new(PooledShard { pool: pool.clone(), home, slots, readers, state: state.into() }));
        }
        Self(pooled.into())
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
    slots: SlotRange,
    /// Each with this shard's place among its feeders.
    readers: Vec<(Arc<Self>, usize)>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// `None` while a task has it.
    shard: Option<Shard>,
    chunks: VecDeque<Arc<Chunk>>,
    /// How far each of its feeders has come, and what they have sent since its last task began.
    fed_until: Vec<Position>,
    parcels: Vec<Arc<Parcel>>,
    /// Oldest first. Only the last can still be running.
    outputs: VecDeque<Task<(Output, Position)>>,
}

impl PooledShard {
    /// Gives its place, if the shard with these slots is one.
    fn add_feeder(self: &Arc<Self>, slots: SlotRange, position: Position) -> Option<usize> {
        self.change(|state| {
            state.shard.as_ref()?.is_fed_by(slots).then(|| {
                state.fed_until.push(position);
                state.fed_until.len() - 1
            })
        })
    }

    /// Waits for the shard's next output, and the position that it reached. That is never past a chunk's end.
    /// The caller has fed a chunk that the outputs so far do not cover, and has had later outputs of its feeders.
    fn next_output(self: &Arc<Self>) -> (Output, Position) {
        self.change(|state| state.outputs.pop_front()).expect("a task starts the next one before it ends").join()
    }

    /// Every change may be the one that lets the shard go on.
    fn change<T>(self: &Arc<Self>, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let result = change(&mut state);
        let limit = state.fed_until.iter().copied().min().unwrap_or(Position(u64::MAX));
        if state.outputs.len() < OUTPUTS_IN_FLIGHT
            && let Some(chunk) = state.chunks.front().cloned()
            && let Some(shard) = state.shard.take_if(|shard| shard.position() < limit)
        {
            let (this, parcels) = (self.clone(), std::mem::take(&mut state.parcels));
            state.outputs.push_back(self.pool.spawn_at(self.home, move || this.step(shard, &chunk, limit, parcels)));
        }
        result
    }

    fn step(
        self: &Arc<Self>,
        mut shard: Shard,
        chunk: &Chunk,
        limit: Position,
        parcels: Vec<Arc<Parcel>>,
    ) -> (Output, Position) {
        for parcel in parcels {
            let mut rows = Vec::with_capacity(parcel.size());
            parcel.copy_to(self.slots, Position(0), &mut rows);
            shard.receive(rows);
        }
        let mut output = Output::default();
        shard.apply_before(limit, chunk, &mut output);
        shard.end_sums();
        let (parcel, reached) = shard.send();
        let parcel = Arc::new(parcel);
        for (reader, place) in &self.readers {
            reader.change(|state| {
                state.fed_until[*place] = reached;
                state.parcels.push(parcel.clone());
            });
        }
        self.change(|state| {
            state.chunks.pop_front_if(|chunk| reached >= chunk.end());
            state.shard = Some(shard);
        });
        (output, reached)
    }
}
