//! A chunk of the log with what its rejects need, and the writer that makes one after another.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use epzilla_formats::Malformed;
use epzilla_model::{
    Chunk, Late, Name, Origin, Position, Reason, Schema, Sequencer, SequencerState, TableChange, Time,
};
use epzilla_sql::Program;

use crate::Events;

#[derive(Default)]
pub struct AnnotatedChunk {
    pub chunk: Arc<Chunk>,
    /// The chunk's events, by position.
    runs: Vec<Run>,
    /// Those that are not yet reported, in order.
    pub rejects: VecDeque<EarlyReject>,
}

/// Events at consecutive positions.
struct Run {
    first: Position,
    events: Events,
    rows: Range<usize>,
}

/// A reject that is known before any trigger runs.
pub enum EarlyReject {
    /// It has no position of its own, and comes before whatever has this one.
    Malformed(Position, Malformed),
    Late(Late),
}

impl EarlyReject {
    pub(crate) fn order(&self) -> (Position, Reason) {
        match self {
            Self::Malformed(position, _) => (*position, Reason::Malformed),
            Self::Late(late) => (late.position, Reason::Late),
        }
    }
}

impl AnnotatedChunk {
    /// The origin and text of the event at `position`, if there is one.
    pub fn event(&self, position: Position) -> Option<(Origin, Cow<'_, str>)> {
        let run = self.runs[..self.runs.partition_point(|run| run.first <= position)].last()?;
        let row = run.rows.clone().nth((position.0 - run.first.0) as usize)?;
        Some((run.events.batch.origins[row], run.events.records.text(row)))
    }
}

/// The end of the log.
pub struct LogWriter {
    sequencer: Sequencer,
    open: AnnotatedChunk,
}

impl LogWriter {
    pub fn new(sequencer: Sequencer) -> Self {
        Self { sequencer, open: AnnotatedChunk::default() }
    }

    /// A log that starts with the rules' own table changes.
    pub fn opening(program: &Program) -> Self {
        let mut log = Self::new(Sequencer::default());
        program.table_changes.iter().for_each(|(table, change)| log.change_table(table, change.clone()));
        log
    }

    pub fn state(&self) -> SequencerState {
        self.sequencer.state()
    }

    /// The position that the next entry gets.
    pub fn position(&self) -> Position {
        self.sequencer.position()
    }

    /// How often `events` has been called since `take`.
    pub fn runs(&self) -> usize {
        self.open.runs.len()
    }

    pub fn events(&mut self, stream: &Schema, events: &Events, rows: Range<usize>) {
        let (first, mut late) = (self.position(), Vec::new());
        self.sequencer.events(stream, &events.batch, rows.clone(), &mut late);
        self.open.runs.push(Run { first, events: events.clone(), rows });
        self.open.rejects.extend(late.into_iter().map(EarlyReject::Late));
    }

    pub fn malformed(&mut self, before: Position, record: Malformed) {
        self.open.rejects.push_back(EarlyReject::Malformed(before, record));
    }

    pub fn change_table(&mut self, table: &Name, change: TableChange) {
        self.sequencer.change_table(table, change);
    }

    pub fn advance(&mut self, stream: &Name, watermark: Time) {
        self.sequencer.advance(stream, watermark);
    }

    /// Everything appended since the last call.
    pub fn take(&mut self) -> AnnotatedChunk {
        self.open.rejects.make_contiguous().sort_by_key(EarlyReject::order);
        AnnotatedChunk { chunk: Arc::new(self.sequencer.take()), ..mem::take(&mut self.open) }
    }
}
