//! From files and pipes to alerts and rejects.
//!
//! ```text
//! input -> decode -> (sort) -> log -> shards -> sink
//! ```
//!
//! What a sink is given, and in which order, depends on the bytes of the inputs alone: not on the number of threads,
//! nor on where blocks end, nor on how a pipe delivers them. Every queue on the way is bounded, so a slow sink slows
//! the reading.

mod bytes;
mod cursor;
mod decode;
mod feed;
mod input;
mod lane;
mod log;
mod reject;
pub mod report;
mod sort;
mod source;
mod stretch;

use std::mem::ManuallyDrop;
use std::num::NonZeroUsize;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::mpsc::sync_channel;
use std::thread;

use epzilla_engine::{Limits, Output, Shard, partition};
use epzilla_model::{Alert, Position};
use epzilla_pool::{Pool, Task};
use epzilla_sql::Program;

use crate::error::{Error, Result};
pub use bytes::{Bytes, Meter, wait_for_closed_output};
pub use decode::Survey;
pub use feed::Feed;
pub use input::{InputArgument, Inputs, SourceInfo, kind, read_error};
use lane::Lane;
use log::{AtEnd, Log};
pub use reject::{Record, Reject};
pub use source::{Events, Next};
use stretch::Courier;
pub use stretch::{Fault, Stretch};

const MAX_THREADS: u16 = 256;
/// How far the log may be ahead of the sink.
const STRETCHES_IN_FLIGHT: usize = 6;
/// Few enough that alerts are still in the cache when they are printed.
const OUTPUT_ROWS: usize = 2048;

#[derive(clap::Args)]
pub struct Options {
    /// Read a stream or table from a file, which may be gzipped, or from standard input if FILE is -. May be repeated
    #[arg(short, long = "input", value_name = "NAME=FILE")]
    pub inputs: Vec<InputArgument>,

    /// First order each stream by time, so that no event is late
    #[arg(long)]
    sort: bool,

    /// What the end of the input means
    #[arg(long, value_enum, value_name = "ACTION", default_value = "close", ignore_case = true)]
    at_end: AtEnd,

    /// Worker threads; the output is the same for any number [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=i64::from(MAX_THREADS)))]
    threads: Option<u16>,

    /// The most rows that one operator keeps for one of the 256 key slots; a row beyond that is rejected
    #[arg(long, value_name = "N", default_value_t = Limits::default().state_rows)]
    max_state_rows: usize,
}

impl Options {
    fn threads(&self) -> NonZeroUsize {
        NonZeroUsize::new(self.threads.map_or_else(cores, usize::from)).unwrap_or(NonZeroUsize::MIN)
    }

    pub fn limits(&self) -> Limits {
        Limits { state_rows: self.max_state_rows, output_rows: OUTPUT_ROWS }
    }

    fn pool(&self) -> Result<Option<Pool>> {
        pool(self.threads().get())
    }

    fn log(&self, program: &Program, inputs: Inputs, pool: Option<&Pool>) -> Result<Log> {
        let sources = decode::start(inputs, pool)?;
        Ok(Log::new(program, if self.sort { sort::each_stream(sources) } else { sources }, self.at_end))
    }
}

fn cores() -> usize {
    thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS.into()))
}

/// One thread needs none.
fn pool(threads: usize) -> Result<Option<Pool>> {
    NonZeroUsize::new(threads).filter(|_| threads > 1).map(Pool::new).transpose().map_err(Error::of_thread)
}

/// Takes a run's results, on the calling thread. Alerts come in log order, and so do rejects.
pub trait Sink {
    fn alerts(&mut self, alerts: &[Alert]) -> Result<()>;

    fn reject(&mut self, reject: &Reject) -> Result<()>;

    /// All results of the input so far have been given, and the next may be long in coming.
    fn flush(&mut self) -> Result<()>;
}

/// Runs to the end of the inputs, and returns a survey of each.
///
/// The program and the shards are never dropped: the process ends next, and frees them much faster.
pub fn run(program: Program, inputs: Inputs, options: &Options, sink: &mut dyn Sink) -> Result<Vec<Survey>> {
    let (pool, limits) = (options.pool()?, options.limits());
    let courier = Courier::new(&program, inputs.sources(), sink);
    let log = options.log(&program, inputs, pool.as_ref())?;
    let Some(pool) = pool else {
        let shard = Shard::taking_plans(&mut ManuallyDrop::new(program), &limits);
        return run_inline(log, &mut ManuallyDrop::new(shard), courier);
    };
    let specs = partition(&program, pool.workers());
    let program = ManuallyDrop::new(Arc::new(program));
    let building = specs.into_iter().enumerate().map(|(home, spec)| {
        let (program, limits) = (Arc::clone(&program), limits.clone());
        pool.spawn_at(home, move || Shard::new(&program, &spec, &limits))
    });
    let shards = building.collect::<Vec<_>>().into_iter().map(Task::join);
    let lanes = shards.enumerate().map(|(home, shard)| Lane::new(shard, &pool, home)).collect();
    run_pooled(log, &ManuallyDrop::new(lanes), courier)
}

/// Gives `visit` the log that `run` would apply, a stretch at a time.
pub fn read(program: &Program, inputs: Inputs, options: &Options, mut visit: impl FnMut(&Stretch)) -> Result<()> {
    let mut log = options.log(program, inputs, options.pool()?.as_ref())?;
    while let Some(stretch) = log.next()? {
        visit(&stretch);
    }
    Ok(())
}

fn run_inline(mut log: Log, shard: &mut Shard, mut courier: Courier) -> Result<Vec<Survey>> {
    let mut output = Output::default();
    while let Some(mut stretch) = log.next()? {
        while shard.position() < stretch.chunk.end() {
            shard.apply(&stretch.chunk, &mut output);
            courier.deliver(&mut stretch, &output)?;
            output.alerts.clear();
            output.failures.clear();
        }
        courier.finish(stretch)?;
    }
    Ok(log.into_surveys())
}

/// The log gets a thread of its own, because it may wait for input while results are due. If the sink fails, that
/// thread is not waited for: it ends with its next stretch.
fn run_pooled(mut log: Log, lanes: &Arc<[Arc<Lane>]>, mut courier: Courier) -> Result<Vec<Survey>> {
    let (sender, stretches) = sync_channel(STRETCHES_IN_FLIGHT);
    let fed = lanes.clone();
    let feed = move || {
        while let Some(stretch) = log.next()? {
            fed.iter().for_each(|lane| lane.feed(&stretch.chunk));
            if sender.send(stretch).is_err() {
                break;
            }
        }
        Ok(log.into_surveys())
    };
    let feeder = thread::Builder::new().name("log".into()).spawn(feed).map_err(Error::of_thread)?;

    let mut parts: Vec<Output> = lanes.iter().map(|_| Output::default()).collect();
    let mut reached = vec![Position::default(); lanes.len()];
    let mut frontier = Position::default();
    for mut stretch in stretches {
        while frontier < stretch.chunk.end() {
            // The parts of the shards at the frontier are empty, and the others wait, so no part ever grows.
            for (shard, lane) in lanes.iter().enumerate() {
                if reached[shard] == frontier {
                    (parts[shard], reached[shard]) = lane.next_output();
                }
            }
            frontier = reached.iter().copied().fold(stretch.chunk.end(), Position::min);
            courier.deliver(&mut stretch, &Output::merge(&mut parts, frontier))?;
        }
        courier.finish(stretch)?;
    }
    feeder.join().unwrap_or_else(|panic| resume_unwind(panic))
}
