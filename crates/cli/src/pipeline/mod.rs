//! From files and pipes to alerts and rejects.
//!
//! ```text
//! input -> decode -> (sort) -> log -> shards -> sink
//! ```
//!
//! What a sink is given, and in which order, depends on the bytes of the inputs alone: not on the number of threads,
//! nor on where blocks end, nor on how a pipe delivers them. Every queue on the way is bounded, so a slow sink slows
//! the reading.

mod ahead;
mod bytes;
mod cursor;
mod decode;
mod feed;
mod input;
mod lane;
mod load;
mod log;
mod reject;
pub mod report;
mod sort;
mod source;
mod stretch;

use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::num::NonZeroUsize;
use std::panic::resume_unwind;
use std::sync::mpsc::sync_channel;
use std::thread;

use epzilla_engine::{Limits, Output, Shard};
use epzilla_model::Alert;
use epzilla_pool::{Pool, STACK_BYTES};
use epzilla_sql::Program;

use crate::error::{Error, Result};
pub use bytes::{Bytes, Meter, wait_for_closed_output};
pub use decode::Survey;
pub use feed::Feed;
pub use input::{InputArgument, Inputs, SourceInfo, kind, read_error};
use lane::{Collector, Lanes};
use log::{AtEnd, Log};
pub use reject::{Record, Reject};
pub use source::{Events, Next};
use stretch::Courier;
pub use stretch::{Fault, Stretch};

const MAX_THREADS: u16 = 256;
/// How far the log may be ahead of the sink.
const STRETCHES_IN_FLIGHT: usize = 6;
/// Fewer, so that events are still in the cache when the shards come to them.
const FILE_STRETCHES_IN_FLIGHT: usize = 3;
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

    /// Threads that share the work; the output is the same for any number [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=i64::from(MAX_THREADS)))]
    threads: Option<u16>,

    /// The most rows that one operator keeps for one of the 256 key slots; a row beyond that is rejected
    #[arg(long, value_name = "N", default_value_t = Limits::default().state_rows)]
    max_state_rows: usize,
}

impl Options {
    pub fn limits(&self) -> Limits {
        Limits { state_rows: self.max_state_rows, output_rows: OUTPUT_ROWS }
    }

    fn pool(&self) -> Result<Pool> {
        pool(self.threads.map_or_else(cores, usize::from))
    }

    fn log(&self, program: &Program, inputs: Inputs, pool: &Pool) -> Result<Log> {
        let sources = decode::start(inputs, pool)?;
        Ok(Log::new(program, if self.sort { sort::each_stream(sources) } else { sources }, self.at_end))
    }
}

fn cores() -> usize {
    thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS.into()))
}

fn pool(workers: usize) -> Result<Pool> {
    Pool::new(NonZeroUsize::new(workers).unwrap_or(NonZeroUsize::MIN)).map_err(Error::of_thread)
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
/// The shards are never dropped: the process ends next, and frees them much faster.
pub fn run(program: Program, inputs: Inputs, options: &Options, sink: &mut dyn Sink) -> Result<Vec<Survey>> {
    let (pool, is_live) = (options.pool()?, inputs.size().is_none());
    let courier = Courier::new(&program, inputs.sources(), sink);
    let log = options.log(&program, inputs, &pool)?;
    let mut shards = load::shards(program, &options.limits(), &pool);
    if pool.workers() == 1 {
        return run_inline(log, &mut ManuallyDrop::new(shards.remove(0)), courier);
    }
    let lanes = ManuallyDrop::new(Lanes::new(shards, &pool));
    if is_live { run_live(log, &lanes, courier) } else { run_files(log, &lanes, courier) }
}

/// Gives `visit` the log that `run` would apply, a stretch at a time.
pub fn read(program: &Program, inputs: Inputs, options: &Options, mut visit: impl FnMut(&Stretch)) -> Result<()> {
    let mut log = options.log(program, inputs, &options.pool()?)?;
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

/// The calling thread keeps the log and the sink, and works for the pool whenever it would wait.
fn run_files(mut log: Log, lanes: &Lanes, mut courier: Courier) -> Result<Vec<Survey>> {
    let (mut collector, mut stretches) = (Collector::new(lanes), VecDeque::new());
    let ending = loop {
        let stretch = match log.next() {
            Ok(Some(stretch)) => stretch,
            ending => break ending,
        };
        lanes.feed(&stretch.chunk);
        stretches.push_back(stretch);
        if stretches.len() >= FILE_STRETCHES_IN_FLIGHT
            && let Some(oldest) = stretches.pop_front()
        {
            collector.deliver(oldest, &mut courier)?;
        }
    };
    stretches.into_iter().try_for_each(|stretch| collector.deliver(stretch, &mut courier))?;
    ending.map(|_| log.into_surveys())
}

/// The log gets a thread of its own, because it may wait for input while results are due. If the sink fails, that
/// thread is not waited for: it ends with its next stretch.
fn run_live(mut log: Log, lanes: &Lanes, mut courier: Courier) -> Result<Vec<Survey>> {
    let (sender, stretches) = sync_channel(STRETCHES_IN_FLIGHT);
    let fed = lanes.clone();
    let feed = move || {
        while let Some(stretch) = log.next()? {
            fed.feed(&stretch.chunk);
            if sender.send(stretch).is_err() {
                break;
            }
        }
        Ok(log.into_surveys())
    };
    let feeder =
        thread::Builder::new().name("log".into()).stack_size(STACK_BYTES).spawn(feed).map_err(Error::of_thread)?;
    let mut collector = Collector::new(lanes);
    stretches.into_iter().try_for_each(|stretch| collector.deliver(stretch, &mut courier))?;
    feeder.join().unwrap_or_else(|panic| resume_unwind(panic))
}
