//! Applies the log to a program's shards, on the calling thread or on a pool, and reports their output in log order.

mod load;
mod pooled;

use std::collections::VecDeque;
use std::panic::resume_unwind;
use std::sync::mpsc::sync_channel;
use std::thread;

use epzilla_engine::{Output, Shard, StatePiece};
use epzilla_pool::{Pool, STACK_BYTES};
pub use load::load;
use pooled::{Collector, PooledShards};

use crate::report::Reporter;
use crate::{AnnotatedChunk, Error, Monitor, Result};

/// How far the log may be ahead of the sink.
const LIVE_CHUNKS_IN_FLIGHT: usize = 6;
/// Fewer, so that events are still in the cache when the shards come to them.
const CHUNKS_IN_FLIGHT: usize = 3;

/// Gives the log a chunk at a time, and `None` at its end.
type NextChunk<'a> = &'a mut (dyn FnMut() -> Result<Option<AnnotatedChunk>> + Send);

pub enum Shards {
    Inline(Box<Shard>),
    Pooled(PooledShards, Collector),
}

impl Shards {
    /// All are at one position. There is just one unless the pool has several workers.
    pub fn new(mut shards: Vec<Shard>, pool: &Pool) -> Self {
        if pool.workers() == 1 {
            return Self::Inline(Box::new(shards.remove(0)));
        }
        let collector = Collector::new(&shards);
        Self::Pooled(PooledShards::new(shards, pool), collector)
    }

    /// Only between calls that have succeeded are all shards at rest, and at one position.
    pub fn save(&self) -> Vec<StatePiece> {
        match self {
            Self::Inline(shard) => shard.save(),
            Self::Pooled(shards, _) => shards.save(),
        }
    }

    /// The calling thread keeps the log and the sink, and works for the pool whenever it would wait.
    ///
    /// If the log fails, what came before is still reported.
    pub fn apply_all(&mut self, next: NextChunk, reporter: &mut Reporter) -> Result<()> {
        let (shards, collector) = match self {
            Self::Inline(shard) => return apply_inline(shard, next, reporter),
            Self::Pooled(shards, collector) => (shards, collector),
        };
        let mut in_flight = VecDeque::new();
        let ending = loop {
            let annotated = match next() {
                Ok(Some(annotated)) => annotated,
                ending => break ending,
            };
            shards.feed(&annotated.chunk);
            in_flight.push_back(annotated);
            if in_flight.len() >= CHUNKS_IN_FLIGHT
                && let Some(oldest) = in_flight.pop_front()
            {
                collector.deliver(shards, oldest, reporter)?;
            }
        };
        in_flight.into_iter().try_for_each(|annotated| collector.deliver(shards, annotated, reporter))?;
        ending.map(drop)
    }

    /// For a log that may wait for input while results are due. With a pool, it gets a thread of its own.
    pub fn apply_live(&mut self, next: NextChunk, monitor: &Monitor, reporter: &mut Reporter) -> Result<()> {
        let (shards, collector) = match self {
            Self::Inline(shard) => return apply_inline(shard, next, reporter),
            Self::Pooled(shards, collector) => (&*shards, collector),
        };
        thread::scope(|scope| {
            // However the sink ends, the log's thread must not go on waiting for input.
            let _guard = monitor.cancel_on_drop();
            let (sender, chunks) = sync_channel(LIVE_CHUNKS_IN_FLIGHT);
            let feed = move || {
                while let Some(annotated) = next()? {
                    shards.feed(&annotated.chunk);
                    if sender.send(annotated).is_err() {
                        break;
                    }
                }
                Ok(())
            };
            let builder = thread::Builder::new().name("log".into()).stack_size(STACK_BYTES);
            let feeder = builder.spawn_scoped(scope, feed).map_err(Error::Thread)?;
            chunks.into_iter().try_for_each(|annotated| collector.deliver(shards, annotated, reporter))?;
            feeder.join().unwrap_or_else(|panic| resume_unwind(panic))
        })
    }
}

fn apply_inline(shard: &mut Shard, next: NextChunk, reporter: &mut Reporter) -> Result<()> {
    let mut output = Output::default();
    while let Some(mut annotated) = next()? {
        while shard.position() < annotated.chunk.end() {
            shard.apply(&annotated.chunk, &mut output);
            reporter.deliver(&mut annotated, &output)?;
            output.alerts.clear();
            output.failures.clear();
        }
        reporter.finish(annotated)?;
    }
    Ok(())
}
