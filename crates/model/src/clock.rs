//! A stream's watermark clock, for files and for live streams alike.
//!
//! The clock stands at the greatest event time so far, and the watermark trails it by the stream's declared delay. An
//! event before the watermark is late. With a delay of 5, the times 10, 5, 4 and 12 put the watermark at 5, 5, 5 and 7,
//! and only the event at 4 is late.
//!
//! A live event also has an arrival time, and moves the clock no further than that. Otherwise one sender whose own
//! clock runs ahead would make everyone else's events late. A file's events count as arriving at the end of time.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Batch, Micros, SchemaKind, Time};

/// Checkpoints hold these fields, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clock {
    /// Never ahead of the last arrival time. `Time::START` before the first event.
    pub time: Time,
    /// The greatest time of an accepted event, which may be ahead of the clock.
    pub latest_event: Time,
    /// Never decreases.
    pub watermark: Time,
    /// The decoded events so far, late and future ones included: the next event's ordinal.
    pub events: u64,
}

impl Default for Clock {
    fn default() -> Self {
        Self { time: Time::START, latest_event: Time::START, watermark: Time::START, events: 0 }
    }
}

/// What else decides the fate of a live batch. The default is that of release 0.1.0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    /// Whether an event from the future gets a position.
    pub places_future: bool,
    /// The clock stands still, so that all producers can deliver what an outage has held up.
    pub is_held: bool,
}

/// What became of a batch's rows.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Admitted {
    /// The rows that get a position, and whether they are from the future.
    pub runs: Vec<(Range<usize>, bool)>,
    /// For each of those, the watermark afterwards.
    pub watermarks: Vec<Time>,
    /// With the watermark that each is before.
    pub late: Vec<(usize, Time)>,
    pub future: Vec<usize>,
}

impl Clock {
    /// Takes a batch that has arrived for a live stream of this `kind`.
    pub fn admit(&mut self, kind: &SchemaKind, batch: &Batch, arrival: Time, terms: Terms) -> Admitted {
        self.events += batch.len() as u64;
        let mut admitted = Admitted { watermarks: Vec::with_capacity(batch.len()), ..Admitted::default() };
        let mut run_start = 0;
        if let &SchemaKind::Stream { watermark: Some(declared), max_future, .. } = kind {
            let horizon = arrival.plus(max_future);
            for (row, &time) in batch.columns[declared.column].times().iter().enumerate() {
                if time > horizon {
                    admitted.runs.push((run_start..row, false));
                    if terms.places_future {
                        admitted.runs.push((row..row + 1, true));
                        admitted.watermarks.push(self.watermark);
                    }
                    admitted.future.push(row);
                    run_start = row + 1;
                    continue;
                }
                self.observe(time, if terms.is_held { Time::START } else { arrival }, declared.delay);
                if self.is_late(time) {
                    admitted.late.push((row, self.watermark));
                }
                admitted.watermarks.push(self.watermark);
            }
        } else {
            admitted.watermarks.resize(batch.len(), self.watermark);
        }
        admitted.runs.push((run_start..batch.len(), false));
        admitted.runs.retain(|(run, _)| !run.is_empty());
        admitted
    }

    /// Takes the time of one event.
    #[inline]
    pub fn observe(&mut self, time: Time, arrival: Time, delay: Micros) {
        self.latest_event = self.latest_event.max(time);
        self.reach(time.min(arrival), delay);
    }

    /// Moves the clock to `time`, unless it is there already, and the watermark with it.
    #[inline]
    pub fn reach(&mut self, time: Time, delay: Micros) {
        if time > self.time {
            self.time = time;
            self.watermark = self.watermark.max(Time(time.0.saturating_sub(delay)));
        }
    }

    /// An event at the watermark is on time.
    #[inline]
    pub fn is_late(&self, time: Time) -> bool {
        time < self.watermark
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ColumnDef, Origin, Schema, Type, Value, Watermark, codec};

    fn admit(clock: &mut Clock, times: &[i64], arrival: i64) -> Admitted {
        let watermark = Some(Watermark { column: 0, delay: 5 });
        let kind = SchemaKind::stream(watermark, 100);
        let columns = vec![ColumnDef::new("ts", Type::Timestamp)];
        let stream = Schema { name: "s".into(), kind, columns, read: Default::default() };
        let mut batch = Batch::new(&stream, 0);
        times.iter().for_each(|&time| batch.push(Origin::default(), [Value::Timestamp(Time(time))]));
        clock.admit(&stream.kind, &batch, Time(arrival), Terms { places_future: true, is_held: false })
    }

    #[test]
    fn an_event_far_ahead_moves_nothing() {
        let mut clock = Clock::default();
        let admitted = admit(&mut clock, &[10, 9_999, 11, 2], 50);
        assert_eq!((admitted.runs, admitted.future), (vec![(0..1, false), (1..2, true), (2..4, false)], vec![1]));
        assert_eq!(admitted.watermarks, [5, 5, 6, 6].map(Time));
        assert_eq!(admitted.late, [(3, Time(6))]);
        assert_eq!(clock.events, 4);
    }

    #[test]
    fn an_event_moves_the_clock_no_further_than_its_arrival() {
        let mut clock = Clock::default();
        assert_eq!(admit(&mut clock, &[140, 46], 50).late, []);
        assert_eq!((clock.time, clock.latest_event, clock.watermark), (Time(50), Time(140), Time(45)));
    }

    #[test]
    fn the_stored_form_is_that_of_the_first_release() {
        let clock = Clock { time: Time(1), latest_event: Time(2), watermark: Time(3), events: 4 };
        assert_eq!(codec::encode(&clock), codec::encode(&(1_i64, 2_i64, 3_i64, 4_u64)));
    }
}
