//! A source's events in small, evenly spaced blocks.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use epzilla_model::Schema;

use crate::input::Source;
use crate::{Events, Next, Result};

const STEP: Duration = Duration::from_millis(5);
/// A longer delay is not made up for, so that no burst follows a stall.
const MOST_ARREARS: Duration = Duration::from_millis(100);

pub struct Paced {
    source: Box<dyn Source>,
    pace: Pace,
    events: Events,
    /// The first of `events` that has not been given.
    row: usize,
}

pub struct Pace {
    events_a_second: f64,
    /// When the next event may go.
    due: Option<Instant>,
}

impl Paced {
    pub fn new(source: Box<dyn Source>, events_a_second: f64) -> Self {
        Self { events: Events::none(source.schema()), source, pace: Pace::new(events_a_second), row: 0 }
    }
}

impl Pace {
    pub fn new(events_a_second: f64) -> Self {
        Self { events_a_second, due: None }
    }

    /// How many events go together.
    pub fn step(&self) -> usize {
        1.max((self.events_a_second * STEP.as_secs_f64()) as usize)
    }

    pub fn wait_for_turn(&mut self, events: usize) {
        let now = Instant::now();
        let due = self.due.filter(|&due| now.saturating_duration_since(due) <= MOST_ARREARS).unwrap_or(now);
        thread::sleep(due.saturating_duration_since(now));
        self.due = Some(due + Duration::from_secs_f64(events as f64 / self.events_a_second));
    }
}

impl Source for Paced {
    fn schema(&self) -> &Arc<Schema> {
        self.source.schema()
    }

    fn next(&mut self) -> Result<Next> {
        let mut malformed = Vec::new();
        if self.row == self.events.batch.len() {
            match self.source.next()? {
                Next::Block(events, found) if !events.batch.is_empty() => {
                    (self.events, self.row, malformed) = (events, 0, found);
                }
                other => return Ok(other),
            }
        }
        let rows = self.row..self.row + self.pace.step().min(self.events.batch.len() - self.row);
        self.row = rows.end;
        self.pace.wait_for_turn(rows.len());
        if rows.len() == self.events.batch.len() {
            return Ok(Next::Block(self.events.clone(), malformed));
        }
        Ok(Next::Block(Events::gather(self.schema(), rows.map(|row| (&self.events, row))), malformed))
    }
}
