//! Puts all sources into the one order: tables, streams without time, and then the other streams merged by time.
//!
//! Each decision rests on the next event of every source and on nothing else, so where blocks end changes no position.
//! A malformed record is reported right after the record before it.
//!
//! A stream that waits for its turn must not hold back the state that it shares with others. So its watermark is raised
//! at once to where its next event will put it, which makes no event late that would not have been. That also holds
//! for a stream with several files: the least of their next events is the stream's next.

use std::collections::VecDeque;
use std::slice;
use std::sync::Arc;
use std::time::Duration;

use epzilla_model::merge::{Lead, TimeMerge, Turn};
use epzilla_model::{Batch, Position, Schema, TableChange, Time};
use epzilla_pool::Pool;
use epzilla_sql::Program;

use super::pipes::Pipes;
use super::{AnnotatedChunk, LogWriter};
use crate::input::Cursor;
use crate::{AtEnd, Error, InputReport, Inputs, Monitor, Result};

/// A table is changed in steps of this many rows, whatever the size of its blocks.
const TABLE_STEP_ROWS: usize = 4096;
/// A chunk ends early once it has this many runs of events, as it may when many files interleave.
const CHUNK_RUNS: usize = 4096;
/// How often a silent pipe's time moves, and the other pipes are looked at.
const LOOK_EVERY: Duration = Duration::from_millis(50);

pub struct Interleaver<'a> {
    log: &'a mut LogWriter,
    streams: Vec<Arc<Schema>>,
    at_end: AtEnd,
    monitor: Monitor,
    cursors: Vec<Cursor>,
    /// Tables and streams without time that are still to be read, in order.
    untimed: VecDeque<usize>,
    /// The other cursors.
    merge: TimeMerge,
    /// The cursor that the merge took from last.
    previous: Option<usize>,
    /// If silence counts, and how often a pipe has had nothing.
    pipes: Option<Pipes>,
    looks: i64,
    ended: bool,
    table_step: Option<Batch>,
    reports: Vec<InputReport>,
}

impl<'a> Interleaver<'a> {
    /// The inputs are numbered from `first_id` in their events' origins.
    pub fn new(program: &Program, inputs: Inputs, first_id: u32, pool: &Pool, log: &'a mut LogWriter) -> Result<Self> {
        let is_own = |schema: &Arc<Schema>| program.schema(&schema.name).is_some_and(|own| Arc::ptr_eq(own, schema));
        if let Some(input) = inputs.infos().iter().find(|input| !is_own(&input.schema)) {
            return Err(Error::Unknown {
                expected: "stream or table with this declaration",
                name: input.schema.name.clone(),
            });
        }
        let (at_end, monitor) = (inputs.at_end, inputs.monitor());
        let pipes = Pipes::new(inputs.live()).filter(|_| inputs.minds_silence && !inputs.sort);
        let cursors: Vec<_> = inputs.start(first_id, pool)?.into_iter().map(Cursor::new).collect();
        let (timed, mut untimed): (Vec<_>, Vec<_>) =
            (0..cursors.len()).partition(|&cursor| cursors[cursor].schema.watermark().is_some());
        untimed.sort_by_key(|&cursor| !cursors[cursor].schema.is_table());
        let mut merge = TimeMerge::default();
        timed.into_iter().for_each(|cursor| cursors[cursor].report_to(&mut merge, cursor));
        Ok(Self {
            log,
            streams: program.schemas.iter().filter(|schema| schema.watermark().is_some()).cloned().collect(),
            at_end,
            monitor,
            cursors,
            untimed: untimed.into(),
            merge,
            previous: None,
            pipes,
            looks: 0,
            ended: false,
            table_step: None,
            reports: Vec::new(),
        })
    }

    /// Reads at most one block, and then goes as far as it can. So it never waits for input while it holds events.
    pub fn next(&mut self) -> Result<Option<AnnotatedChunk>> {
        if self.ended {
            return Ok(None);
        }
        let outcome = match self.untimed.front() {
            _ if self.monitor.is_cancelled() => Err(Error::Cancelled),
            Some(&cursor) => self.read_untimed(cursor),
            None => self.merge_timed(),
        };
        // A cancelled input fails to read, which is no fault of its own.
        outcome.map_err(|error| if self.monitor.is_cancelled() { Error::Cancelled } else { error })?;
        Ok(Some(self.log.take()))
    }

    /// One for each input, in their order.
    pub fn into_reports(mut self) -> Vec<InputReport> {
        self.reports.sort_by_key(|report| report.input);
        self.reports
    }

    fn refill(&mut self, cursor: usize) -> Result<()> {
        self.cursors[cursor].refill(&mut self.reports)?;
        self.report_malformed(cursor);
        Ok(())
    }

    /// Reports those that the cursor has passed, each at the position after the record before it.
    fn report_malformed(&mut self, cursor: usize) {
        let cursor = &mut self.cursors[cursor];
        while let Some(malformed) = cursor.passed_malformed() {
            let position = Position(self.log.position().0 - (cursor.row - malformed.row) as u64);
            self.log.malformed(position, malformed);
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
            self.log.change_table(&table.name, TableChange::Upsert(Arc::new(rows)));
        }
    }

    fn append_events(&mut self, index: usize, count: usize) {
        if count == 0 {
            return;
        }
        let cursor = &mut self.cursors[index];
        self.log.events(&cursor.schema, &cursor.events, cursor.row..cursor.row + count);
        cursor.row += count;
        self.report_malformed(index);
    }

    fn merge_timed(&mut self) -> Result<()> {
        loop {
            match self.merge.next_turn() {
                Some(Turn::Pending(cursor))
                    if self.pipes.is_some() && !self.cursors[cursor].is_ready_within(LOOK_EVERY) =>
                {
                    self.pass_over(cursor);
                }
                Some(Turn::Pending(cursor)) => {
                    self.refill(cursor)?;
                    self.pipes.iter_mut().for_each(|pipes| pipes.hear(cursor, &self.cursors[cursor]));
                    self.cursors[cursor].report_to(&mut self.merge, cursor);
                }
                Some(Turn::Ready(lead)) => self.append_run(&lead),
                None => {
                    self.advance_waiting(None);
                    self.ended = true;
                }
            }
            if self.ended || self.merge.is_held_up() || self.log.runs() >= CHUNK_RUNS {
                return Ok(());
            }
        }
    }

    /// Of a pipe that has nothing. Once it is silent, the others' events go on as far as its clock.
    fn pass_over(&mut self, index: usize) {
        let (cursor, schema) = (&self.cursors[index], self.cursors[index].schema.clone());
        self.looks += 1;
        let Some(reached) = self.pipes.as_mut().and_then(|pipes| pipes.reached(index, cursor)) else {
            // Before any event, and after the other pipes that wait.
            return self.merge.pending(index, Time(Time::START.0 + self.looks));
        };
        let own = self.merge.times().filter(|(other, _)| Arc::ptr_eq(&self.cursors[*other].schema, &schema));
        let delay = schema.watermark().map_or(0, |declared| declared.delay);
        self.log.advance(&schema.name, own.map(|(_, next)| next.plus(-delay)).fold(reached.watermark, Time::min));
        self.merge.pending(index, reached.clock);
    }

    /// Appends the events of the leading source, up to the next event of any other.
    fn append_run(&mut self, lead: &Lead) {
        self.advance_waiting(Some(lead.source));
        self.append_events(lead.source, self.cursors[lead.source].rows_ahead(lead));
        self.cursors[lead.source].report_to(&mut self.merge, lead.source);
    }

    /// Raises the watermarks of the streams that begin to wait as the turn goes to `next`.
    fn advance_waiting(&mut self, next: Option<usize>) {
        let stream_of = |cursor: Option<usize>| cursor.map(|cursor| &self.cursors[cursor].schema);
        let entered = stream_of(next);
        for stream in stream_of(self.previous).map_or(&self.streams[..], slice::from_ref) {
            if !entered.is_some_and(|entered| Arc::ptr_eq(entered, stream))
                && let Some(watermark) = self.watermark_while_waiting(stream)
            {
                self.log.advance(&stream.name, watermark);
            }
        }
        self.previous = next;
    }

    /// Where the stream's next event will put its watermark, or the end of time if it has none and may end.
    fn watermark_while_waiting(&self, stream: &Arc<Schema>) -> Option<Time> {
        let own = self.merge.times().filter(|(cursor, _)| Arc::ptr_eq(&self.cursors[*cursor].schema, stream));
        match own.map(|(_, time)| time).min() {
            Some(next) => Some(next.plus(-stream.watermark()?.delay)),
            None => (self.at_end == AtEnd::Close).then_some(Time::END),
        }
    }
}
