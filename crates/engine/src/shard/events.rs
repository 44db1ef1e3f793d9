//! Cuts consecutive positions into rounds. Where streams take turns, a round has events of them all.

use epzilla_model::{Alert, Failure, Position, Time};

use crate::network::{Events, Flow, Prefilter, Source};
use crate::schedule::{Schedule, Steps};

pub struct Rounds<'a, 'f> {
    flow: Flow<'f>,
    schedule: &'a mut Schedule,
    /// The next to apply.
    position: &'a mut Position,
    /// Of the next round. It is halved while rounds hold or give many rows, so that memory stays bounded, and grows slowly.
    length: &'a mut usize,
    full: usize,
    /// Of the round that is open, with the output as it was when that began.
    steps: Steps,
    before: Given,
}

#[derive(Clone, Copy)]
struct Given {
    alerts: usize,
    failures: usize,
    rows: usize,
}

impl Given {
    fn by(flow: &Flow) -> Self {
        Self { alerts: flow.output.alerts.len(), failures: flow.output.failures.len(), rows: flow.output_rows() }
    }
}

impl<'a, 'f> Rounds<'a, 'f> {
    pub fn new(
        flow: Flow<'f>,
        schedule: &'a mut Schedule,
        position: &'a mut Position,
        length: &'a mut usize,
        full: usize,
    ) -> Self {
        Self { before: Given::by(&flow), flow, schedule, position, length, full, steps: Steps::default() }
    }

    pub fn is_full(&self) -> bool {
        self.flow.output_rows() >= self.full
    }

    /// Takes the positions that have these watermarks, or as many as fill the output. Without `events`, only time passes.
    /// The last round may stay open.
    pub fn take(&mut self, source: &Source, mut events: Option<Events>, mut watermarks: &[Time]) {
        while !watermarks.is_empty() && !self.is_full() {
            if events.is_none() && self.steps.is_empty() {
                let quiet_until = self.schedule.quiet_until(source.clock);
                let quiet = watermarks.partition_point(|watermark| *watermark <= quiet_until).min(watermarks.len() - 1);
                let next_row = self.flow.scratch.inflow.first_position().unwrap_or(Position(u64::MAX));
                let quiet = next_row.0.saturating_sub(self.position.0).min(quiet as u64) as usize;
                (*self.position, watermarks) = (self.position.plus(quiet), &watermarks[quiet..]);
            }
            let offered = watermarks.len().min(*self.length - self.steps.len());
            let mut count = offered;
            if let Some(events) = &mut events {
                let some = Events { rows: events.rows.start..events.rows.start + count, ..*events };
                count = self.flow.send_in(&some, *self.position, watermarks, self.full);
                (events.rows.start, events.ordinal) = (events.rows.start + count, events.ordinal + count as u64);
                self.schedule.count_events(source.clock, count as u64);
            }
            self.steps.extend(source.clock, &watermarks[..count]);
            (*self.position, watermarks) = (self.position.plus(count), &watermarks[count..]);
            if count < offered || self.steps.len() == *self.length || self.flow.holds_much() {
                self.end();
            }
        }
    }

    /// For positions of a stream that the shard does not know.
    pub fn pass(&mut self, count: usize) {
        self.end();
        *self.position = self.position.plus(count);
    }

    /// Ends the round that is open.
    pub fn end(&mut self) {
        if self.steps.is_empty() {
            return;
        }
        let (count, Given { alerts, failures, rows }) = (self.steps.len(), self.before);
        self.flow.end_round(self.schedule, Position(self.position.0 - count as u64), &mut self.steps);
        self.flow.output.alerts[alerts..].sort_by(Alert::order);
        self.flow.output.failures[failures..].sort_by(Failure::order);
        let is_too_long = self.flow.has_held_much() || self.flow.output_rows() - rows > self.full / 2;
        *self.length = if is_too_long { count.div_ceil(2) } else { Prefilter::ROWS.min(*self.length + 1) };
        self.before = Given::by(&self.flow);
    }
}
