//! A chunk of the log with what its rejects need, and how its results reach a sink in log order.

use std::borrow::Cow;
use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use epzilla_engine::Output;
use epzilla_formats::Malformed;
use epzilla_model::{Chunk, Failure, Late, Name, Origin, Position, Reason};
use epzilla_sql::Program;

use super::source::Events;
use super::{Record, Reject, Sink, SourceInfo};
use crate::error::Result;

#[derive(Default)]
pub struct Stretch {
    pub chunk: Arc<Chunk>,
    /// The chunk's events, by position.
    pub runs: Vec<Run>,
    /// Those that are not yet delivered, in order.
    pub faults: VecDeque<Fault>,
}

/// Events at consecutive positions.
pub struct Run {
    pub first: Position,
    pub events: Events,
    pub rows: Range<usize>,
}

/// A reject that is known before any trigger runs.
pub enum Fault {
    /// It has no position of its own, and comes before whatever has this one.
    Malformed(Position, Malformed),
    Late(Late),
}

impl Fault {
    pub fn order(&self) -> (Position, Reason) {
        match self {
            Self::Malformed(position, _) => (*position, Reason::Malformed),
            Self::Late(late) => (late.position, Reason::Late),
        }
    }
}

impl Stretch {
    /// The origin and text of the event at `position`, if there is one.
    pub fn event(&self, position: Position) -> Option<(Origin, Cow<'_, str>)> {
        let run = self.runs[..self.runs.partition_point(|run| run.first <= position)].last()?;
        let row = run.rows.clone().nth((position.0 - run.first.0) as usize)?;
        Some((run.events.batch.origins[row], run.events.records.text(row)))
    }
}

pub struct Courier<'a> {
    sink: &'a mut dyn Sink,
    sources: Arc<[SourceInfo]>,
    views: BTreeSet<Name>,
}

impl<'a> Courier<'a> {
    pub fn new(program: &Program, sources: Arc<[SourceInfo]>, sink: &'a mut dyn Sink) -> Self {
        let views = program.definitions.iter().filter(|definition| !definition.is_trigger);
        Self { sink, sources, views: views.map(|view| view.signature.name.clone()).collect() }
    }

    /// Takes the next part of the stretch's output, from all shards.
    pub fn deliver(&mut self, stretch: &mut Stretch, output: &Output) -> Result<()> {
        for failure in &output.failures {
            self.faults_up_to(failure.position, stretch)?;
            self.failure(failure, stretch)?;
        }
        self.sink.alerts(&output.alerts)
    }

    pub fn finish(&mut self, mut stretch: Stretch) -> Result<()> {
        self.faults_up_to(stretch.chunk.end(), &mut stretch)?;
        self.sink.flush()
    }

    fn faults_up_to(&mut self, position: Position, stretch: &mut Stretch) -> Result<()> {
        while let Some(fault) = stretch.faults.pop_front_if(|fault| fault.order().0 <= position) {
            let (message, (origin, text), late) = match &fault {
                Fault::Malformed(_, bad) => (Cow::from(&bad.message), (bad.origin, Cow::from(&bad.record)), None),
                Fault::Late(late) => {
                    let message = format!("its time {} is before the watermark {}", late.time, late.watermark);
                    (message.into(), stretch.event(late.position).expect("a late event is in its stretch"), Some(late))
                }
            };
            let (reason, source, record) = (fault.order().1, &self.sources[origin.input as usize], Record::Text(text));
            self.sink.reject(&Reject { reason, message, definition: None, source, line: origin.line, record, late })?;
        }
        Ok(())
    }

    fn failure(&mut self, failure: &Failure, stretch: &Stretch) -> Result<()> {
        let name = &failure.definition.name;
        let event = stretch.event(failure.position).filter(|_| failure.rank.arrival == failure.position);
        self.sink.reject(&Reject {
            reason: failure.reason,
            message: Cow::from(&failure.message),
            definition: Some((if self.views.contains(name) { "view" } else { "trigger" }, name)),
            source: &self.sources[failure.origin.input as usize],
            line: failure.origin.line,
            record: event.map_or(Record::Row(&failure.row), |(_, text)| Record::Text(text)),
            late: None,
        })
    }
}
