//! Puts all sources into the one order: the rules' own table changes, tables, streams without time, and then the other
//! streams merged by time.
//!
//! Each decision rests on the next event of every source and on nothing else, so where blocks end changes no position.
//! A malformed record is reported right after the record before it.
//!
//! A stream that waits for its turn must not hold back the state that it shares with others. So its watermark is raised
//! at once to where its next event will put it, which makes no event late that would not have been. That also holds
//! for a stream with several files: the least of their next events is the stream's next.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::Arc;
use std::{mem, slice};

use epzilla_model::{Batch, Position, Schema, Sequencer, TableChange, Time};
use epzilla_sql::Program;

use super::Survey;
use super::cursor::{Cursor, Key};
use super::source::Source;
use super::stretch::{Fault, Run, Stretch};
use crate::error::Result;

/// A table is changed in steps of this many rows, whatever the size of its blocks.
const TABLE_STEP_ROWS: usize = 4096;
/// A stretch ends early once it has this many entries, as it may when many files interleave.
const STRETCH_RUNS: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum AtEnd {
    /// Time ends: windows close and deadlines fire
    Close,
    /// Time stands still, as on a live stream that has gone quiet
    Hold,
}

pub struct Log {
    streams: Vec<Arc<Schema>>,
    at_end: AtEnd,
    cursors: Vec<Cursor>,
    /// Tables and streams without time that are still to be read, in order.
    untimed: VecDeque<usize>,
    /// Streams with time whose next event is not known. Nothing is merged until there are none.
    unknown: VecDeque<usize>,
    heads: BinaryHeap<Reverse<(Key, usize)>>,
    /// The cursor that the merge took from last.
    previous: Option<usize>,
    ended: bool,
    table_step: Option<Batch>,
    sequencer: Sequencer,
    open: Stretch,
    surveys: Vec<Survey>,
}

impl Log {
    pub fn new(program: &Program, sources: Vec<Box<dyn Source>>, at_end: AtEnd) -> Self {
        let cursors: Vec<_> = sources.into_iter().map(Cursor::new).collect();
        let (timed, mut untimed): (Vec<_>, Vec<_>) =
            (0..cursors.len()).partition(|&cursor| cursors[cursor].schema.watermark().is_some());
        untimed.sort_by_key(|&cursor| !cursors[cursor].schema.is_table());
        let mut sequencer = Sequencer::default();
        program.table_changes.iter().for_each(|(table, change)| sequencer.change_table(table, change.clone()));
        Self {
            streams: program.schemas.iter().filter(|schema| schema.watermark().is_some()).cloned().collect(),
            at_end,
            cursors,
            untimed: untimed.into(),
            unknown: timed.into(),
            heads: BinaryHeap::new(),
            previous: None,
            ended: false,
            table_step: None,
            sequencer,
            open: Stretch::default(),
            surveys: Vec::new(),
        }
    }

    /// Reads at most one block, and then goes as far as it can. So it never waits for input while it holds events.
    pub fn next(&mut self) -> Result<Option<Stretch>> {
        if self.ended {
            return Ok(None);
        }
        if let Some(&cursor) = self.untimed.front() {
            self.read_untimed(cursor)?;
        } else {
            if let Some(cursor) = self.unknown.pop_front() {
                self.refill(cursor)?;
                self.enqueue(cursor);
            }
            while self.unknown.is_empty() && !self.ended && self.open.runs.len() < STRETCH_RUNS {
                self.merge_run();
            }
        }
        self.open.faults.make_contiguous().sort_by_key(Fault::order);
        Ok(Some(Stretch { chunk: Arc::new(self.sequencer.take()), ..mem::take(&mut self.open) }))
    }

    /// One for each input, in their order.
    pub fn into_surveys(mut self) -> Vec<Survey> {
        self.surveys.sort_by_key(|survey| survey.input);
        self.surveys
    }

    fn refill(&mut self, cursor: usize) -> Result<()> {
        self.cursors[cursor].refill(&mut self.surveys)?;
        self.report_malformed(cursor);
        Ok(())
    }

    /// Reports those that the cursor has passed, each at the position after the record before it.
    fn report_malformed(&mut self, cursor: usize) {
        let cursor = &mut self.cursors[cursor];
        while let Some(malformed) = cursor.passed_malformed() {
            let position = Position(self.sequencer.position().0 - (cursor.row - malformed.row) as u64);
            self.open.faults.push_back(Fault::Malformed(position, malformed));
        }
    }

    fn read_untimed(&mut self, cursor: usize) -> Result<()> {
        self.refill(cursor)?;
        if self.cursors[cursor].schema.is_table() {
            self.append_table_rows(cursor);
        } else {
            self.append_events(cursor, self.cursors[cursor].rows_left());
        }
        self.untimed.pop_front_if(|_| self.cursors[cursor].has_ended());
        Ok(())
    }

    fn append_table_rows(&mut self, cursor: usize) {
        let (table, batch) = (self.cursors[cursor].schema.clone(), self.cursors[cursor].events.batch.clone());
        for row in 0..batch.len() {
            let step = self.table_step.get_or_insert_with(|| Batch::new(&table, TABLE_STEP_ROWS));
            step.push(batch.origins[row], batch.row(row));
            if step.len() == TABLE_STEP_ROWS {
                self.end_table_step(&table);
            }
            self.cursors[cursor].row += 1;
            self.report_malformed(cursor);
        }
        if self.cursors[cursor].has_ended() {
            self.end_table_step(&table);
        }
    }

    fn end_table_step(&mut self, table: &Schema) {
        if let Some(rows) = self.table_step.take() {
            self.sequencer.change_table(&table.name, TableChange::Upsert(Arc::new(rows)));
        }
    }

    fn append_events(&mut self, index: usize, count: usize) {
        if count == 0 {
            return;
        }
        let cursor = &mut self.cursors[index];
        let (first, rows, mut late) = (self.sequencer.position(), cursor.row..cursor.row + count, Vec::new());
        cursor.row = rows.end;
        self.sequencer.events(&cursor.schema, &cursor.events.batch, rows.clone(), &mut late);
        self.open.runs.push(Run { first, events: cursor.events.clone(), rows });
        self.open.faults.extend(late.into_iter().map(Fault::Late));
        self.report_malformed(index);
    }

    fn enqueue(&mut self, index: usize) {
        let cursor = &self.cursors[index];
        match cursor.keys().next() {
            Some(key) => self.heads.push(Reverse((key, index))),
            None if cursor.has_ended() => {}
            None => self.unknown.push_front(index),
        }
    }

    /// Appends the events of the earliest source, up to the next event of any other.
    fn merge_run(&mut self) {
        let next = self.heads.pop().map(|Reverse((_, cursor))| cursor);
        let stream_of = |cursor: Option<usize>| cursor.map(|cursor| &self.cursors[cursor].schema);
        let entered = stream_of(next);
        for stream in stream_of(self.previous).map_or(&self.streams[..], slice::from_ref) {
            if !entered.is_some_and(|entered| Arc::ptr_eq(entered, stream))
                && let Some(watermark) = self.watermark_while_waiting(stream)
            {
                self.sequencer.advance(&stream.name, watermark);
            }
        }
        self.previous = next;
        let Some(next) = next else { return self.ended = true };
        let cursor = &self.cursors[next];
        let count = match self.heads.peek() {
            Some(Reverse((bound, _))) => cursor.keys().take_while(|key| key < bound).count(),
            None => cursor.rows_left(),
        };
        self.append_events(next, count);
        self.enqueue(next);
    }

    /// Where the stream's next event will put its watermark, or the end of time if it has none and may end.
    fn watermark_while_waiting(&self, stream: &Arc<Schema>) -> Option<Time> {
        let own = self.heads.iter().filter(|Reverse((_, cursor))| Arc::ptr_eq(&self.cursors[*cursor].schema, stream));
        match own.map(|Reverse(((time, _), _))| *time).min() {
            Some(next) => Some(next.plus(-stream.watermark()?.delay)),
            None => (self.at_end == AtEnd::Close).then_some(Time::END),
        }
    }
}
