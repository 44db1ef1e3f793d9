//! Runs a scenario's log, straight through or with a save and a restore at every stop.

use epzilla_engine::{Limits, Output, RestoreError, Shard, partition};
use epzilla_model::{Chunk, Position, Sequencer, Time};
use epzilla_sql::Program;

/// The splits that the restores go through, as numbers of threads.
const SPLITS: [usize; 4] = [2, 3, 1, 5];

pub fn straight(program: &Program, log: &Chunk) -> Output {
    apply(&mut shards(program, 1), log)
}

/// Each entry of the log has one position, and `stops` ascend to its end.
pub fn interrupted(program: &Program, log: &Chunk, stops: &[Position]) -> Result<Output, RestoreError> {
    let (mut whole, mut running) = (Output::default(), shards(program, 1));
    for (&stop, &threads) in stops.iter().zip(SPLITS.iter().cycle()) {
        let pieces: Vec<_> = running.iter().flat_map(Shard::save).collect();
        running = shards(program, threads);
        running.iter_mut().try_for_each(|shard| shard.restore(&pieces))?;
        let part = part(log, running[0].position(), stop);
        let Output { alerts, failures } = apply(&mut running, &part);
        whole.alerts.extend(alerts);
        whole.failures.extend(failures);
    }
    Ok(whole)
}

/// Whether more alerts would come if every stream ended at `until`.
pub fn holds_back_alerts(program: &Program, log: &Chunk, until: Position) -> bool {
    let (mut running, mut ending) = (shards(program, 1), Sequencer::default());
    apply(&mut running, &part(log, log.first, until));
    for stream in program.schemas.iter().filter(|schema| schema.watermark().is_some()) {
        ending.advance(&stream.name, Time::END);
    }
    !apply(&mut running, &Chunk { first: until, ..ending.take() }).alerts.is_empty()
}

fn shards(program: &Program, threads: usize) -> Vec<Shard> {
    let limits = Limits { output_rows: usize::MAX, ..Limits::default() };
    partition(program, threads).iter().map(|spec| Shard::new(program, spec, &limits)).collect()
}

fn apply(shards: &mut [Shard], log: &Chunk) -> Output {
    let mut parts: Vec<_> = shards.iter().map(|_| Output::default()).collect();
    shards.iter_mut().zip(&mut parts).for_each(|(shard, part)| shard.apply(log, part));
    Output::merge(&mut parts, log.end())
}

fn part(log: &Chunk, first: Position, end: Position) -> Chunk {
    let range = first.0 as usize..end.0 as usize;
    Chunk { first, entries: log.entries[range.clone()].to_vec(), watermarks: log.watermarks[range].to_vec() }
}
