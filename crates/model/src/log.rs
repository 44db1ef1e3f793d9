//! The log: the one order of events, table changes and watermark steps. Alerts are a pure function of it.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Batch, Formula, Name, Time};

/// A place in the log. Every event, tick and table change has its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Position(pub u64);

impl Position {
    #[inline]
    #[must_use]
    pub fn plus(self, count: usize) -> Self {
        Self(self.0 + count as u64)
    }
}

/// A stretch of the log without gaps. Where one chunk ends and the next begins changes no alert.
#[derive(Clone, Debug, Default)]
pub struct Chunk {
    pub first: Position,
    pub entries: Vec<Entry>,
    /// For each position, the watermark of its stream afterwards. An event before its own watermark is late.
    pub watermarks: Vec<Time>,
}

impl Chunk {
    /// In which other events only move the watermark. `keeps` gets each one's batch, row and watermark.
    pub fn only(self, mut keeps: impl FnMut(&Batch, usize, Time) -> bool) -> Self {
        let (mut entries, mut at) = (Vec::new(), 0);
        for entry in self.entries {
            let watermarks = &self.watermarks[at..];
            at += entry.positions();
            let Entry::Events { stream, batch, rows, ordinal, is_ahead } = entry else {
                entries.push(entry);
                continue;
            };
            let are_kept = Vec::from_iter(rows.clone().zip(watermarks).map(|(row, it)| keeps(&batch, row, *it)));
            let mut done = 0;
            for run in are_kept.chunk_by(|a, b| a == b) {
                let (stream, start, ordinal) = (stream.clone(), rows.start + done, ordinal + done as u64);
                entries.push(match run[0] {
                    true => Entry::Events {
                        stream,
                        batch: batch.clone(),
                        rows: start..start + run.len(),
                        ordinal,
                        is_ahead,
                    },
                    false => Entry::Elsewhere { stream, events: run.len() },
                });
                done += run.len();
            }
        }
        Self { entries, ..self }
    }

    /// The position after the last.
    pub fn end(&self) -> Position {
        self.first.plus(self.watermarks.len())
    }

    /// Replaces the batch that its events are from, if `change` gives another. All must be from one.
    pub fn change_batch(&mut self, change: impl FnOnce(&Batch) -> Option<Batch>) {
        let batches = self
            .entries
            .iter_mut()
            .filter_map(|it| if let Entry::Events { batch, .. } = it { Some(batch) } else { None });
        let mut batches: Vec<_> = batches.collect();
        if let Some(changed) = batches.first().and_then(|batch| change(batch)).map(Arc::new) {
            batches.iter_mut().for_each(|batch| **batch = changed.clone());
        }
    }
}

#[derive(Clone, Debug)]
pub enum Entry {
    /// One position for each of `rows`. `ordinal` counts the stream's events before the first of them.
    Events {
        stream: Name,
        batch: Arc<Batch>,
        rows: Range<usize>,
        ordinal: u64,
        /// They are from the future. Like late ones, only definitions without state see them.
        is_ahead: bool,
    },
    /// So many events that only other key slots need. Here each just moves the watermark.
    Elsewhere {
        stream: Name,
        events: usize,
    },
    /// The stream's watermark moves without an event.
    Tick {
        stream: Name,
    },
    Table {
        table: Name,
        change: TableChange,
    },
}

impl Entry {
    pub fn positions(&self) -> usize {
        match self {
            Self::Events { rows, .. } => rows.len(),
            Self::Elsewhere { events, .. } => *events,
            Self::Tick { .. } | Self::Table { .. } => 1,
        }
    }
}

#[derive(Clone, Debug)]
pub enum TableChange {
    /// Each row replaces the one with its key.
    Upsert(Arc<Batch>),
    /// Removes the rows for which a condition holds. If it fails for any, that is reported and all rows stay.
    Delete(Formula),
    /// Removes the rows with these primary keys. The batch has only the key's columns.
    Remove(Arc<Batch>),
    /// Removes the rows that `Declare` has given the table, as far as they are still there.
    Retract,
    /// As `Upsert`, right after a `Retract` or another `Declare`. A row that `is_repeated` from the last declaration does
    /// not replace one that was sent.
    Declare { rows: Arc<Batch>, is_repeated: Arc<[bool]> },
}
