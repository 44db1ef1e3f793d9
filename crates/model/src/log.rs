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
    /// The position after the last.
    pub fn end(&self) -> Position {
        self.first.plus(self.watermarks.len())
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
}
