//! Cuts consecutive positions of one stream into rounds.

use epzilla_model::{Alert, Failure, Position, Time};

use crate::network::{Events, Flow, Prefilter, Source};
use crate::schedule::Schedule;

pub struct Rounds<'a, 'f> {
    pub flow: Flow<'f>,
    pub schedule: &'a mut Schedule,
    /// The next to apply.
    pub position: &'a mut Position,
    /// Of the next round. It is halved while rounds hold or give many rows, so that memory stays bounded, and grows slowly.
    pub length: &'a mut usize,
    pub full: usize,
}

impl Rounds<'_, '_> {
    /// Takes the positions that have these watermarks, or as many as fill the output. Without `events`, only time passes.
    pub fn apply(&mut self, source: &Source, mut events: Option<Events>, mut watermarks: &[Time]) {
        while !watermarks.is_empty() && self.flow.output_rows() < self.full {
            if events.is_none() {
                let quiet_until = self.schedule.quiet_until(source.clock);
                let quiet = watermarks.partition_point(|watermark| *watermark <= quiet_until).min(watermarks.len() - 1);
                (*self.position, watermarks) = (self.position.plus(quiet), &watermarks[quiet..]);
            }
            let (first, mut count, rows) =
                (*self.position, watermarks.len().min(*self.length), self.flow.output_rows());
            let (alerts, failures) = (self.flow.output.alerts.len(), self.flow.output.failures.len());
            if let Some(events) = &mut events {
                let some = Events { rows: events.rows.start..events.rows.start + count, ..*events };
                count = self.flow.send_in(&some, first, watermarks, self.full);
                (events.rows.start, events.ordinal) = (events.rows.start + count, events.ordinal + count as u64);
                self.schedule.count_events(source.clock, count as u64);
            }
            self.flow.end_round(self.schedule, first, Some(source.clock), &watermarks[..count]);
            self.flow.output.alerts[alerts..].sort_by(Alert::order);
            self.flow.output.failures[failures..].sort_by(Failure::order);
            let is_too_long = self.flow.has_held_much() || self.flow.output_rows() - rows > self.full / 2;
            *self.length = if is_too_long { count.div_ceil(2) } else { Prefilter::ROWS.min(*self.length + 1) };
            (*self.position, watermarks) = (first.plus(count), &watermarks[count..]);
        }
    }
}
