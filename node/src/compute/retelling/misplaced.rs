//! Events that stand in the log behind their stream's watermark, until the watermark is about to pass them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use epzilla_catalog::Backfilled;
use epzilla_model::{Batch, Chunk, Column, Entry, Name, Position, Time, Type};

/// By stream, and by the time and position of each one's first event.
#[derive(Default)]
pub struct Misplaced(BTreeMap<Name, BTreeMap<(Time, Position), Item>>);

pub enum Item {
    /// A batch that is to be read again.
    Logged(Box<Backfilled>, Kind),
    Held(Run),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Backfill,
    /// Those of its late events that are from this time on.
    Late(Time),
}

/// Consecutive events of the log, in order of time.
#[derive(Clone)]
pub struct Run {
    pub kind: Kind,
    batch: Arc<Batch>,
    time_column: usize,
    rows: Range<usize>,
    ordinal: u64,
}

/// Some events of one batch, each with its position and ordinal.
pub struct Picked {
    pub batch: Batch,
    pub places: Vec<(Position, u64)>,
}

impl Misplaced {
    pub fn note(&mut self, row: Backfilled, kind: Kind) {
        self.0.entry(row.stream.clone()).or_default().insert((row.earliest, row.first), Item::Logged(row.into(), kind));
    }

    /// An event before `floor` is taken as if it were at that time.
    pub fn hold(
        &mut self,
        stream: &Name,
        Picked { mut batch, places }: Picked,
        (time_column, kind): (usize, Kind),
        floor: Time,
    ) {
        let times = Vec::from_iter(batch.columns[time_column].times().iter().map(|time| floor.max(*time)));
        batch.columns[time_column] = Column::new(&Type::Timestamp, times.len());
        batch.columns[time_column].extend_times(&times);
        let (batch, queue, all) =
            (Arc::new(batch), self.0.entry(stream.clone()).or_default(), Vec::from_iter(0..times.len()));
        for rows in all.chunk_by(|&a, &b| places[a].1 + 1 == places[b].1 && times[a] <= times[b]) {
            let ((first, ordinal), start) = (places[rows[0]], rows[0]);
            let run = Run { kind, batch: batch.clone(), time_column, rows: start..start + rows.len(), ordinal };
            queue.insert((times[start], first), Item::Held(run));
        }
    }

    pub fn forget(&mut self, stream: &Name) {
        self.0.remove(stream);
    }

    /// With its time.
    pub fn first(&self, stream: &Name) -> Option<(Time, &Item)> {
        self.0.get(stream)?.first_key_value().map(|((time, _), item)| (*time, item))
    }

    /// Of the first, it leaves the events from `limit` on.
    pub fn take(&mut self, stream: &Name, limit: Time) -> Option<(Position, Item)> {
        let queue = self.0.get_mut(stream)?;
        let ((_, first), mut item) = queue.pop_first()?;
        if let Item::Held(run) = &mut item {
            let times = &run.batch.columns[run.time_column].times()[run.rows.clone()];
            let count = times.partition_point(|time| *time < limit);
            if let Some(next) = times.get(count) {
                let rest = Run {
                    rows: run.rows.start + count..run.rows.end,
                    ordinal: run.ordinal + count as u64,
                    ..run.clone()
                };
                queue.insert((*next, first.plus(count)), Item::Held(rest));
                run.rows.end = run.rows.start + count;
            }
        }
        Some((first, item))
    }
}

impl Run {
    pub fn chunk(self, stream: Name, first: Position, watermark: Time) -> Chunk {
        let (watermarks, Self { batch, rows, ordinal, .. }) = (vec![watermark; self.rows.len()], self);
        Chunk { first, entries: vec![Entry::Events { stream, batch, rows, ordinal, is_ahead: false }], watermarks }
    }
}

/// The late events of a batch's chunk that are from that time on.
pub fn pick(chunk: &Chunk, time_column: usize, from: Time) -> Option<Picked> {
    let (mut rows, mut places, mut at, mut whole) = (Vec::new(), Vec::new(), 0, None);
    for entry in &chunk.entries {
        if let Entry::Events { batch, rows: own, ordinal, .. } = entry {
            let times = batch.columns[time_column].times()[own.clone()].iter().zip(&chunk.watermarks[at..]);
            for (nth, _) in times.enumerate().filter(|(_, (time, watermark))| (from..**watermark).contains(*time)) {
                rows.push(own.start + nth);
                places.push((chunk.first.plus(at + nth), ordinal + nth as u64));
            }
            whole = Some(batch);
        }
        at += entry.positions();
    }
    whole.filter(|_| !rows.is_empty()).map(|batch| Picked { batch: batch.pick(&rows), places })
}
