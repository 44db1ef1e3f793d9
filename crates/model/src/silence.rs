//! How time goes on while a stream is silent.
//!
//! Two things wait for the watermark. Events that have arrived need only a silence, and then the watermark passes them.
//! Deadlines after the last event need a clock. That follows arrival time, less the greatest *lag* that the stream has shown
//! recently, which is how long after its time an event arrived. So a source that delivers five minutes of events every
//! five minutes is not overtaken, and neither is a load of history that pauses.
//!
//! All of this is a guess, and a wrong one makes events late.

use serde::{Deserialize, Serialize};

use crate::{Clock, MINUTE, Micros, SECOND, SchemaKind, Time, Watermark};

/// Without `idle_timeout`, a silence is as long as the stream's delay, and by default at least this.
pub const SHORTEST: Micros = 2 * SECOND;
/// A stream is *current* if its last delivery came within this of its latest event.
pub const CURRENT: Micros = MINUTE;
/// Lags are remembered for one to two spells of this much activity.
const SPELL: Micros = MINUTE;
/// Once a stream is current, a greater lag was that of history and is forgotten, unless it delivers as rarely.
const LONGEST_USUAL_LAG: Micros = 10 * MINUTE;

/// How a stream's events have arrived.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rhythm {
    pub first: Time,
    pub last: Time,
    pub is_current: bool,
    /// The earlier and the present one, which has begun at `since`.
    spells: [Spell; 2],
    since: Time,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Spell {
    lag: Micros,
    /// The longest between two deliveries.
    pause: Micros,
}

/// Where a silence has brought a stream.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reached {
    pub clock: Time,
    pub watermark: Time,
}

/// How long a stream must be without events to be silent. `None` if only events move its time.
pub fn timeout(kind: &SchemaKind, shortest: Micros) -> Option<Micros> {
    let SchemaKind::Stream { watermark: Some(declared), idle_timeout, .. } = kind else { return None };
    Some(idle_timeout.unwrap_or(declared.delay.max(shortest))).filter(|timeout| *timeout != SchemaKind::NEVER)
}

impl Rhythm {
    /// Takes a delivery with events at these times, after those that `clock` has had. An event that is further than the
    /// delay behind other events is a straggler, and says nothing of the stream.
    pub fn after(known: Option<Self>, clock: &Clock, kind: &SchemaKind, times: &[Time], arrival: Time) -> Option<Self> {
        let &SchemaKind::Stream { watermark: Some(Watermark { delay, .. }), max_future, .. } = kind else {
            return None;
        };
        let (mut latest, mut earliest) = (clock.latest_event.min(arrival), Time::END);
        for time in times.iter().filter(|time| **time <= arrival.plus(max_future)).map(|time| arrival.min(*time)) {
            latest = latest.max(time);
            if time >= latest.plus(-delay) {
                earliest = earliest.min(time);
            }
        }
        if earliest == Time::END {
            return known;
        }
        let new = Self { first: arrival, last: arrival, is_current: false, spells: Default::default(), since: arrival };
        let mut rhythm = known.unwrap_or(new);
        if arrival >= rhythm.since.plus(SPELL) {
            (rhythm.spells, rhythm.since) = ([rhythm.spells[1], Spell::default()], arrival);
        }
        // A source that delivers so rarely shows its lag each time.
        if arrival >= rhythm.last.plus(SPELL) {
            rhythm.spells[0].lag = 0;
        }
        rhythm.spells[1].pause = arrival.0.saturating_sub(rhythm.last.0).max(rhythm.spells[1].pause);
        let is_current = latest.plus(CURRENT) >= arrival;
        let most = if is_current { rhythm.pause().saturating_mul(2).max(LONGEST_USUAL_LAG) } else { Micros::MAX };
        let usual = |lag: Micros| if lag <= most { lag } else { 0 };
        rhythm.spells.iter_mut().for_each(|spell| spell.lag = usual(spell.lag));
        rhythm.spells[1].lag = usual(arrival.0.saturating_sub(earliest.0)).max(rhythm.spells[1].lag);
        Some(Self { last: arrival, is_current, ..rhythm })
    }

    fn pause(&self) -> Micros {
        self.spells[0].pause.max(self.spells[1].pause)
    }

    /// How far behind arrival time its clock stays in a silence. It allows for the next event being a little slower.
    pub fn lag(&self, timeout: Micros) -> Micros {
        self.spells[0].lag.max(self.spells[1].lag).saturating_add((timeout / 2).min(SECOND))
    }

    /// Whether its clock is near the time of day, or has followed that at a distance for a while.
    pub fn keeps_pace(&self, clock: Time, now: Time) -> bool {
        let is_steady = self.first.plus(SPELL) <= self.last && clock.plus(self.lag(0)) <= now.plus(3 * SPELL);
        is_steady || clock.plus(2 * LONGEST_USUAL_LAG) >= now
    }

    /// Whether it is current with each delivery, and its lag is the time between those.
    fn comes_in_batches(&self) -> bool {
        let lag = self.lag(0);
        self.is_current && lag <= self.pause().saturating_mul(2) && lag <= 2 * LONGEST_USUAL_LAG
    }
}

/// A stream that has been without events for its timeout.
pub struct Silent<'a> {
    pub clock: &'a Clock,
    pub rhythm: Option<&'a Rhythm>,
    pub delay: Micros,
    pub timeout: Micros,
}

impl Silent<'_> {
    /// `partner` is the clock of a stream that it is not to hold back.
    pub fn reached(&self, now: Time, partner: Option<Time>) -> Reached {
        let own = self.rhythm.map_or(Time::START, |rhythm| now.plus(-rhythm.lag(self.timeout)));
        let partner = partner.filter(|_| !self.rhythm.is_some_and(Rhythm::comes_in_batches));
        let clock = own.max(partner.map_or(Time::START, |time| time.min(now))).max(self.clock.time);
        let latest = self.clock.latest_event;
        let passed = match latest {
            Time::START => Time::START,
            _ if latest < now => latest.plus(1),
            _ => now.plus(-self.delay.max(self.timeout)),
        };
        Reached { clock, watermark: clock.plus(-self.delay).max(passed).max(self.clock.watermark) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::DAY;

    /// Each delivery is an arrival and its events' times, in seconds. Gives the watermark at `now`, in whole seconds.
    fn watermark(deliveries: &[(i64, &[i64])], now: i64, partner: Option<i64>) -> i64 {
        let (at, mut clock, mut rhythm) = (|seconds: i64| Time(seconds * SECOND), Clock::default(), None);
        let kind = SchemaKind::stream(Some(Watermark { column: 0, delay: 0 }), 10 * MINUTE);
        for (arrival, times) in deliveries {
            let times = Vec::from_iter(times.iter().copied().map(at));
            rhythm = Rhythm::after(rhythm, &clock, &kind, &times, at(*arrival));
            times.into_iter().for_each(|time| clock.observe(time, at(*arrival), 0));
        }
        let silent = Silent { clock: &clock, rhythm: rhythm.as_ref(), delay: 0, timeout: 2 * SECOND };
        silent.reached(at(now), partner.map(at)).watermark.0 / SECOND
    }

    #[test]
    fn a_current_stream_keeps_up_with_the_time_of_day_whatever_its_stragglers() {
        assert_eq!(watermark(&[(5_000, &[5_000, 1_400])], 5_020, None), 5_019);
    }

    #[test]
    fn batches_and_history_are_not_overtaken() {
        let batches: [(_, &[_]); 2] = [(300, &[1, 299]), (600, &[301, 599])];
        assert_eq!([None, Some(899)].map(|partner| watermark(&batches, 899, partner)), [599; 2]);
        assert_eq!(watermark(&batches, 1_000, None), 700);
        assert_eq!(watermark(&[(90_000, &[0, 7_200])], 93_000, None), 7_200);
    }

    #[test]
    fn a_stream_that_is_behind_or_has_never_spoken_follows_its_partner() {
        let old = 3 * DAY / SECOND;
        assert_eq!(watermark(&[(old, &[0])], old + 5, Some(old + 4)), old + 4);
        assert_eq!(watermark(&[], 50, Some(40)), 40);
    }

    #[test]
    fn history_does_not_slow_a_stream_that_has_caught_up() {
        let year = 365 * DAY / SECOND;
        assert_eq!(watermark(&[(year, &[0]), (year + 1, &[year])], year + 1_000, None), year + 998);
        assert_eq!(watermark(&[(year, &[0]), (year + 900, &[year + 900])], year + 910, None), year + 909);
    }

    #[test]
    fn a_clock_that_is_fast_does_not_stop_time() {
        assert_eq!(watermark(&[(5_000, &[5_120])], 6_000, None), 5_999);
    }
}
