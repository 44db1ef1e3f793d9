//! The log's place in one source.

use std::collections::VecDeque;
use std::sync::Arc;

use epzilla_formats::Malformed;
use epzilla_model::{Schema, Time};

use super::Survey;
use super::source::{Events, Next, Source};
use crate::error::Result;

/// The order in which events of different sources are merged: by time, then by input.
pub type Key = (Time, u32);

pub struct Cursor {
    pub schema: Arc<Schema>,
    /// `None` once it has ended.
    source: Option<Box<dyn Source>>,
    pub events: Events,
    /// The first row of `events` that is not in the log.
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

    /// Replaces the used-up block with the next, which may be empty too. May wait for input.
    pub fn refill(&mut self, surveys: &mut Vec<Survey>) -> Result<()> {
        (self.events, self.row) = (Events::none(&self.schema), 0);
        match self.source.as_mut().map(|source| source.next()).transpose()? {
            Some(Next::Block(events, malformed)) => (self.events, self.malformed) = (events, malformed.into()),
            Some(Next::End(found)) => {
                surveys.extend(found);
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

    /// The keys of the rows that are left. None for a source without time.
    pub fn keys(&self) -> impl Iterator<Item = Key> {
        let batch = &self.events.batch;
        let times = self.schema.watermark().map_or(&[][..], |time| &batch.columns[time.column].times()[self.row..]);
        times.iter().zip(&batch.origins[self.row..]).map(|(&time, origin)| (time, origin.input))
    }
}
