//! How busy a replica is, and how far behind. It owns no clock.

use std::collections::VecDeque;
use std::time::Duration;

use epzilla_model::{Position, SlotRange};
use tokio::time::Instant;

/// Busy time is averaged over about this long.
const WINDOW: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Meter {
    total: Duration,
    working_since: Option<Instant>,
    /// `total` at some recent times, oldest first.
    samples: VecDeque<(Instant, Duration)>,
    /// Since when there has always been more of the log waiting.
    pub behind_since: Option<Instant>,
}

impl Meter {
    /// Work that was abandoned, and so has had no `end`, counts until here.
    pub fn begin(&mut self, now: Instant) {
        (self.total, self.working_since) = (self.total_at(now), Some(now));
    }

    pub fn end(&mut self, now: Instant) {
        (self.total, self.working_since) = (self.total_at(now), None);
    }

    /// To be called a few times in each window.
    pub fn sample(&mut self, now: Instant) {
        self.samples.push_back((now, self.total_at(now)));
        while self.samples.get(1).is_some_and(|(at, _)| now - *at >= WINDOW) {
            self.samples.pop_front();
        }
    }

    pub fn busy(&self, now: Instant) -> f64 {
        let Some(&(at, total)) = self.samples.front() else { return 0.0 };
        (self.total_at(now) - total).div_duration_f64((now - at).max(WINDOW))
    }

    /// How long it has worked in all.
    pub fn total_at(&self, now: Instant) -> Duration {
        self.total + self.working_since.map_or(Duration::ZERO, |since| now - since)
    }
}

/// What a position has lately cost a shard. Unlike its busy time, that does not change while it waits for others or catches up.
#[derive(Clone, Copy, Default)]
pub struct PositionCost {
    /// Its slots, its position and how long it had worked, as of the last sample.
    last: Option<(SlotRange, Position, Duration)>,
    /// Each earlier sample counts half as much as the next.
    seconds: f64,
    positions: f64,
}

impl PositionCost {
    pub fn is_for(&self, slots: SlotRange) -> bool {
        self.last.is_some_and(|(known, ..)| known == slots)
    }

    #[must_use]
    pub fn after(self, slots: SlotRange, position: Position, worked: Duration) -> Self {
        let last = Some((slots, position, worked));
        match self.last.filter(|(known, earlier, _)| *known == slots && *earlier <= position) {
            Some((_, earlier, before)) => Self {
                last,
                seconds: self.seconds / 2.0 + worked.saturating_sub(before).as_secs_f64(),
                positions: self.positions / 2.0 + (position.0 - earlier.0) as f64,
            },
            None => Self { last, ..Self::default() },
        }
    }

    pub fn seconds(&self) -> Option<f64> {
        (self.positions >= 1.0).then(|| self.seconds / self.positions)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_counts_work_that_is_under_way_and_forgets_what_is_old() {
        let (mut meter, start) = (Meter::default(), Instant::now());
        let at = |quarters: u32| start + WINDOW / 4 * quarters;
        meter.sample(at(0));
        meter.begin(at(1));
        assert_eq!(meter.busy(at(4)), 0.75);
        meter.end(at(4));
        (4..=6).for_each(|quarters| meter.sample(at(quarters)));
        assert_eq!(meter.busy(at(6)), 0.5);
        meter.sample(at(8));
        assert_eq!(meter.busy(at(8)), 0.0);
    }

    #[test]
    fn work_that_was_abandoned_stays_counted() {
        let (mut meter, start) = (Meter::default(), Instant::now());
        meter.begin(start);
        meter.sample(start + WINDOW);
        meter.begin(start + WINDOW);
        assert_eq!(meter.busy(start + 2 * WINDOW), 1.0);
    }
}
