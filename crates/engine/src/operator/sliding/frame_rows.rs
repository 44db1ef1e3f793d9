//! The rows in a key's frames. Window functions keep only values, so the rows are kept here while they are traced.

use std::collections::VecDeque;
use std::ops::Range;

use epzilla_model::{Micros, Time};
use epzilla_sql::plan::{Frame, WindowFunction};

use crate::row::{Row, Stamp};
use crate::trace::{Note, SOURCES_AT_EACH_END, Source, Sources, Tracer};

const ROWS_CITED: usize = 2 * SOURCES_AT_EACH_END;

/// Holds what a bounded frame can reach, and of an unbounded one the last rows. A place counts all rows of the key.
#[derive(Default)]
pub struct FrameRows {
    dropped: u64,
    rows: VecDeque<(Time, Stamp)>,
}

impl FrameRows {
    /// Takes rows that `ORDER BY` does not tell apart, and gives the place of the first.
    pub fn add(&mut self, functions: &[WindowFunction], now: Time, peers: &[Row]) -> u64 {
        let first = self.end();
        self.rows.extend(peers.iter().map(|row| (now, row.stamp)));
        let starts = functions.iter().map(|function| self.frame(function, now, first)).map(|(frame, is_bounded)| {
            if is_bounded { frame.start } else { frame.end.saturating_sub(ROWS_CITED as u64 + 1) }
        });
        let keep_from = starts.min().unwrap_or(first).clamp(self.dropped, first);
        self.rows.drain(..(keep_from - self.dropped) as usize);
        self.dropped = keep_from;
        first
    }

    /// Names the frames of one of those rows, if it is watched.
    pub fn cite(&self, functions: &[WindowFunction], now: Time, place: u64, row: &Row, tracer: &mut Tracer) {
        tracer.note(&row.stamp, || Note::MadeFrom(self.frames(functions, now, place)));
    }

    fn end(&self) -> u64 {
        self.dropped + self.rows.len() as u64
    }

    /// The places that the function reads for the row at `place`, and whether their start moves on.
    fn frame(&self, function: &WindowFunction, now: Time, place: u64) -> (Range<u64>, bool) {
        let from = |ago: Micros| self.dropped + self.rows.partition_point(|(time, _)| *time < now.plus(-ago)) as u64;
        let (start, end) = match *function {
            WindowFunction::Aggregate(_, Frame::Range { start, end, .. }) => (start.map(from), from(end - 1)),
            WindowFunction::Aggregate(_, Frame::Rows { start, end }) => {
                (start.map(|start| place.saturating_sub(start)), (place + 1).saturating_sub(end))
            }
            WindowFunction::Lag { offset, ignore_nulls, .. } => {
                ((!ignore_nulls).then(|| place.saturating_sub(offset)), (place + 1).saturating_sub(offset))
            }
        };
        (start.unwrap_or(0)..end, start.is_some())
    }

    /// The other rows that are in any of the row's frames.
    fn frames(&self, functions: &[WindowFunction], now: Time, place: u64) -> Sources {
        let frames: Vec<_> = functions.iter().map(|function| self.frame(function, now, place).0).collect();
        let is_framed = |other: u64| other != place && frames.iter().any(|frame| frame.contains(&other));
        let framed = (self.dropped..).zip(&self.rows).filter(|(other, _)| is_framed(*other));
        let not_cited = framed.clone().count().saturating_sub(ROWS_CITED);
        let dropped = frames.iter().map(|frame| frame.end.min(self.dropped).saturating_sub(frame.start)).max();
        Sources {
            first: Vec::new(),
            left_out: dropped.unwrap_or(0) + not_cited as u64,
            last: framed.skip(not_cited).map(|(_, (_, stamp))| Source { stamp: *stamp, label: None }).collect(),
        }
    }
}
