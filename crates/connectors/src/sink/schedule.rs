//! Decides which alerts go next. It owns no clock.
//!
//! Alerts whose order matters share a *lane*, which has one delivery under way at a time. Lanes go side by side, the one
//! with the oldest alert first. A failure may be the alert's or the receiver's, so it has two effects. Its lane rests, for
//! longer each time. And the whole sink pauses, then tries one lane that has failed least, and widens by one delivery
//! with each success. So a receiver that is down is asked seldom, and an alert that always fails holds up only its lane.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use epzilla_model::Digest;
use tokio::time::Instant;

const FIRST_WIDTH: usize = 16;
/// Timers are coarser than a high rate, so this much may be made up for.
const RATE_SLACK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub struct Limits {
    pub concurrency: usize,
    pub batch: usize,
    /// The least time between two alerts.
    pub gap: Option<Duration>,
}

pub struct Schedule<T> {
    limits: Limits,
    lanes: BTreeMap<Digest, Lane<T>>,
    /// By the count of their first alert.
    ready: BTreeSet<(u64, Digest)>,
    resting: BTreeSet<(Instant, Digest)>,
    /// The deliveries that are under way, and that may be.
    under_way: usize,
    width: usize,
    /// In a row, where those that were under way together count as one.
    failures: u64,
    round: u64,
    failing_lanes: usize,
    not_before: Instant,
}

struct Lane<T> {
    /// Each with its count.
    waiting: VecDeque<(u64, T)>,
    failures: u64,
}

/// One delivery. It must be given back to `finish`.
pub struct Flight<T> {
    pub counts: Vec<u64>,
    pub alerts: Vec<T>,
    lane: Digest,
    round: u64,
}

pub enum Ending<P> {
    /// So many of the first need not go again.
    Settled(usize),
    /// It gives the pause after so many failures in a row.
    Failed(P),
}

impl<T> Schedule<T> {
    pub fn new(limits: Limits, now: Instant) -> Self {
        let (lanes, ready, resting) = Default::default();
        let width = FIRST_WIDTH.min(limits.concurrency);
        Self {
            limits,
            lanes,
            ready,
            resting,
            under_way: 0,
            width,
            failures: 0,
            round: 0,
            failing_lanes: 0,
            not_before: now,
        }
    }

    pub fn push(&mut self, lane: Digest, count: u64, alert: T) {
        let begin = || {
            self.ready.insert((count, lane));
            Lane { waiting: VecDeque::new(), failures: 0 }
        };
        self.lanes.entry(lane).or_insert_with(begin).waiting.push_back((count, alert));
    }

    pub fn is_failing(&self) -> bool {
        self.failing_lanes > 0
    }

    /// When `start` may next have something, unless a delivery finishes first.
    pub fn due(&self) -> Option<Instant> {
        let first = if self.ready.is_empty() { self.resting.first()?.0 } else { self.not_before };
        (self.under_way < self.width).then_some(first.max(self.not_before))
    }

    pub fn start(&mut self, now: Instant) -> Option<Flight<T>> {
        self.due().filter(|due| *due <= now)?;
        while let Some(&(until, lane)) = self.resting.first().filter(|(until, _)| *until <= now) {
            self.resting.remove(&(until, lane));
            self.ready.insert((self.lanes[&lane].waiting[0].0, lane));
        }
        let least_failed = || self.ready.iter().min_by_key(|(_, lane)| self.lanes[lane].failures);
        let next @ (_, lane) = *if self.failures > 0 { least_failed() } else { self.ready.first() }?;
        self.ready.remove(&next);
        let Lane { waiting, failures } = self.lanes.get_mut(&lane)?;
        // Alone, an alert is the only one that a refusal can be about.
        let most = if *failures > 0 || self.limits.gap.is_some() { 1 } else { self.limits.batch };
        let (counts, alerts) = waiting.drain(..most.min(waiting.len())).unzip();
        if let Some(gap) = self.limits.gap {
            let slack = if gap < RATE_SLACK { RATE_SLACK } else { Duration::ZERO };
            self.not_before = (self.not_before + slack).max(now) + gap - slack;
        }
        self.under_way += 1;
        Some(Flight { counts, alerts, lane, round: self.round })
    }

    /// Returns those that are settled, each with whether it is the last that has its count.
    pub fn finish(
        &mut self,
        flight: Flight<T>,
        ending: Ending<impl Fn(u64) -> Duration>,
        now: Instant,
    ) -> Vec<(u64, T, bool)> {
        let Flight { counts, alerts, lane: id, round } = flight;
        let Some(lane) = self.lanes.get_mut(&id) else { return Vec::new() };
        counts.into_iter().zip(alerts).rev().for_each(|alert| lane.waiting.push_front(alert));
        self.under_way -= 1;
        match ending {
            Ending::Settled(count) => {
                self.failing_lanes -= usize::from(std::mem::take(&mut lane.failures) > 0);
                if round == self.round {
                    (self.failures, self.width) = (0, self.limits.concurrency.min(self.width + 1));
                }
                let mut settled = Vec::new();
                while settled.len() < count
                    && let Some((count, alert)) = lane.waiting.pop_front()
                {
                    settled.push((count, alert, lane.waiting.front().is_none_or(|(next, _)| *next != count)));
                }
                match lane.waiting.front() {
                    Some((next, _)) => _ = self.ready.insert((*next, id)),
                    None => _ = self.lanes.remove(&id),
                }
                settled
            }
            Ending::Failed(pause) => {
                (self.failing_lanes, lane.failures) =
                    (self.failing_lanes + usize::from(lane.failures == 0), lane.failures + 1);
                self.resting.insert((now + pause(lane.failures), id));
                if round == self.round {
                    (self.round, self.failures, self.width) = (round + 1, self.failures + 1, 1);
                }
                // An alert that keeps failing alone says little about the receiver, and must not delay the next one.
                let others = pause(if self.failing_lanes > 1 { self.failures.max(1) } else { 1 });
                self.not_before = self.not_before.max(now + others);
                Vec::new()
            }
        }
    }

    /// Takes out the alerts that are not under way and meet a condition, as `finish` returns them.
    pub fn remove(&mut self, is_unwanted: impl Fn(&T) -> bool) -> Vec<(u64, T, bool)> {
        self.remove_with(|waiting| {
            let (gone, kept) = waiting.drain(..).partition(|(_, alert)| is_unwanted(alert));
            *waiting = kept;
            gone
        })
    }

    /// As `remove`, but in each lane only up to the first alert that stays.
    pub fn remove_first(&mut self, is_unwanted: impl Fn(&T) -> bool) -> Vec<(u64, T, bool)> {
        self.remove_with(|waiting| std::iter::from_fn(|| waiting.pop_front_if(|(_, it)| is_unwanted(it))).collect())
    }

    fn remove_with(&mut self, take: impl Fn(&mut VecDeque<(u64, T)>) -> VecDeque<(u64, T)>) -> Vec<(u64, T, bool)> {
        let mut removed = Vec::new();
        let idle = self.ready.iter().map(|(_, lane)| (None, *lane));
        for (until, id) in Vec::from_iter(idle.chain(self.resting.iter().map(|(until, lane)| (Some(*until), *lane)))) {
            let Some(lane) = self.lanes.get_mut(&id) else { continue };
            let first = lane.waiting[0].0;
            for (count, alert) in take(&mut lane.waiting) {
                removed.push((count, alert, lane.waiting.binary_search_by_key(&count, |(count, _)| *count).is_err()));
            }
            self.ready.remove(&(first, id));
            match (lane.waiting.front(), until) {
                (Some((next, _)), None) => _ = self.ready.insert((*next, id)),
                (Some(_), Some(_)) => {}
                (None, until) => {
                    until.iter().for_each(|until| _ = self.resting.remove(&(*until, id)));
                    self.failing_lanes -= usize::from(lane.failures > 0);
                    self.lanes.remove(&id);
                }
            }
        }
        removed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TENTH: Duration = Duration::from_millis(100);

    /// Runs for a minute against a receiver that takes a tenth of a second. Alert `n` is in the lane `n % lanes`.
    /// Gives each attempt with its time and whether it has succeeded.
    fn run(
        alerts: u64,
        lanes: u64,
        gap: Option<Duration>,
        takes: impl Fn(u64, Duration) -> bool,
    ) -> Vec<(Duration, u64, bool)> {
        let start = Instant::now();
        let mut schedule = Schedule::new(Limits { concurrency: 256, batch: 1, gap }, start);
        (0..alerts).for_each(|n| schedule.push(Digest([n % lanes, 0]), n, n));
        let (mut now, mut flights, mut attempts) = (start, VecDeque::<(Instant, Flight<u64>)>::new(), Vec::new());
        while now - start < Duration::from_secs(60) {
            flights.extend(std::iter::from_fn(|| schedule.start(now)).map(|flight| (now + TENTH, flight)));
            let Some(next) = flights.front().map(|(end, _)| *end).into_iter().chain(schedule.due()).min() else {
                break;
            };
            now = next;
            if let Some((_, flight)) = flights.pop_front_if(|(end, _)| *end <= now) {
                let is_taken = takes(flight.alerts[0], now - start);
                attempts.push((now - start, flight.alerts[0], is_taken));
                let pause =
                    |failures: u64| (TENTH * 2_u32.pow(failures.min(10) as u32 - 1)).min(Duration::from_secs(30));
                let ending = if is_taken { Ending::Settled(1) } else { Ending::Failed(pause) };
                schedule.finish(flight, ending, now);
            }
        }
        attempts
    }

    #[test]
    fn lanes_go_side_by_side_and_each_keeps_its_order_through_failures() {
        let quick = run(10_000, 500, None, |_, _| true);
        assert!(quick.len() == 10_000 && quick[9_999].0 < Duration::from_secs(5));
        let shaky = run(2_000, 50, None, |n, at| !(n + at.as_millis() as u64).is_multiple_of(41));
        for lane in 0..50 {
            let taken = shaky.iter().filter(|(_, n, is_taken)| *is_taken && n % 50 == lane).map(|(_, n, _)| *n);
            assert!(taken.eq((lane..2_000).step_by(50)), "lane {lane}");
        }
    }

    #[test]
    fn an_alert_that_always_fails_holds_up_only_its_lane_and_a_receiver_that_is_down_is_asked_seldom() {
        let poisoned = run(5_000, 100, None, |n, _| n != 0);
        assert_eq!(poisoned.iter().filter(|(_, _, is_taken)| *is_taken).count(), 4_950);
        assert!(poisoned.iter().filter(|(_, n, _)| *n == 0).count() <= 11);
        assert!(run(5_000, 5_000, None, |_, _| false).len() <= FIRST_WIDTH + 11);
        assert!(run(5_000, 1, None, |_, _| false).len() <= 11);
    }

    #[test]
    fn the_first_alerts_are_removed_only_when_their_turn_has_come() {
        let now = Instant::now();
        let mut schedule = Schedule::new(Limits { concurrency: 1, batch: 1, gap: None }, now);
        [1, 2, 4, 5, 6].into_iter().for_each(|n| schedule.push(Digest([0; 2]), n, n));
        let is_even = |n: &u64| n.is_multiple_of(2);
        let flight = schedule.start(now).unwrap();
        assert_eq!(schedule.remove_first(is_even), []);
        schedule.finish(flight, Ending::<fn(u64) -> Duration>::Settled(1), now);
        assert_eq!(schedule.remove_first(is_even), [(2, 2, true), (4, 4, true)]);
        assert_eq!(schedule.start(now).unwrap().alerts, [5]);
    }

    #[test]
    fn a_rate_is_kept() {
        for (gap, expected) in [(Duration::from_secs(1), 60..=60), (Duration::from_millis(2), 29_900..=30_010)] {
            assert!(expected.contains(&run(40_000, 40_000, Some(gap), |_, _| true).len()));
        }
    }
}
