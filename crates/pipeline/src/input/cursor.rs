//! A merge's place in one source.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use epzilla_formats::Malformed;
use epzilla_model::merge::{Lead, TimeMerge};
use epzilla_model::{Schema, Time};

use super::InputReport;
use super::source::{Events, Next, Source};
use crate::Result;

pub struct Cursor {
    pub schema: Arc<Schema>,
    /// `None` once it has ended.
    source: Option<Box<dyn Source>>,
    pub events: Events,
    /// The first row of `events` that has not been taken.
    pub row: usize,
    malformed: VecDeque<Malformed>,
}

impl Cursor {
    pub fn new(source: Box<dyn Source>) -> Self {
        let schema = source.schema().clone();
        Self { events: Events::none(&schema), schema, source: Some(source), row: 0, malformed: VecDeque::new() }
    }

    pub fn has_ended(&self) -> bool {
        self.source.is_none()
    }

    pub fn rows_left(&self) -> usize {
        self.events.batch.len() - self.row
    }

    /// Whether `refill` would not wait, after waiting so long at most.
    pub fn is_ready_within(&mut self, wait: Duration) -> bool {
        self.source.as_mut().is_none_or(|source| source.is_ready_within(wait))
    }

    /// Replaces the used-up block with the next, which may be empty too. May wait for input.
    pub fn refill(&mut self, reports: &mut Vec<InputReport>) -> Result<()> {
        (self.events, self.row) = (Events::none(&self.schema), 0);
        match self.source.as_mut().map(|source| source.next()).transpose()? {
            Some(Next::Block(events, malformed)) => (self.events, self.malformed) = (events, malformed.into()),
            Some(Next::End(found)) => {
                reports.extend(found);
                self.source = None;
            }
            None => {}
        }
        Ok(())
    }

    /// The next malformed record, if every row before it has been passed.
    pub fn passed_malformed(&mut self) -> Option<Malformed> {
        self.malformed.pop_front_if(|malformed| malformed.row <= self.row)
    }

    /// All malformed records of the block that have not been given yet.
    pub fn take_malformed(&mut self) -> Vec<Malformed> {
        self.malformed.drain(..).collect()
    }

    /// Tells the merge, which knows it as `index`, when its next event is. Equal times go by the order of the inputs.
    pub fn report_to(&self, merge: &mut TimeMerge, index: usize) {
        match self.events.batch.origins.get(self.row) {
            // Without a time a source is always first, so such sources follow each other whole.
            Some(origin) => merge.ready(index, self.times().first().copied().unwrap_or(Time::START), origin.input),
            None if self.has_ended() => {}
            None => merge.pending(index, Time::START),
        }
    }

    /// How many of the rows that are left come before any of another source, given that this one has the `lead`.
    pub fn rows_ahead(&self, lead: &Lead) -> usize {
        if lead.is_alone() || self.schema.watermark().is_none() {
            return self.rows_left();
        }
        let rows = self.times().iter().zip(&self.events.batch.origins[self.row..]);
        rows.take_while(|&(&time, origin)| lead.covers(time, origin.input)).count()
    }

    /// Of the rows that are left.
    pub fn times(&self) -> &[Time] {
        self.schema.watermark().map_or(&[], |time| &self.events.batch.columns[time.column].times()[self.row..])
    }
}
