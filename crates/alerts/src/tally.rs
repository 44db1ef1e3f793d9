//! Counts of alerts or rejects: by time, by trigger and by owner.

use std::collections::BTreeMap;

use epzilla_model::{DAY, HOUR, MINUTE, Micros, Name, SECOND, Time};
use serde::{Deserialize, Serialize};

use crate::item::Item;

/// From the first bucket to the last.
const MOST_BUCKETS: i64 = 120;
/// Each divides the next, so buckets can be joined without the alerts. Beyond the last they double.
const STEPS: [Micros; 13] = [
    SECOND,
    5 * SECOND,
    10 * SECOND,
    30 * SECOND,
    MINUTE,
    5 * MINUTE,
    10 * MINUTE,
    30 * MINUTE,
    HOUR,
    3 * HOUR,
    6 * HOUR,
    12 * HOUR,
    DAY,
];

/// Its buckets widen as the times spread, so it stays small without knowing their range beforehand.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    step: Micros,
    /// By the number of steps since 1970. Empty ones are left out.
    buckets: BTreeMap<i64, u64>,
    pub names: BTreeMap<Name, u64>,
    pub owners: BTreeMap<Name, u64>,
}

impl Tally {
    /// With buckets of at least this length.
    pub fn new(least_step: Micros) -> Self {
        let mut tally =
            Self { step: SECOND, buckets: BTreeMap::new(), names: BTreeMap::new(), owners: BTreeMap::new() };
        tally.widen_to(least_step.min(Time::LATEST.0));
        tally
    }

    pub fn step(&self) -> Micros {
        self.step
    }

    /// Also of those without a time, which are in no bucket.
    pub fn total(&self) -> u64 {
        self.owners.values().sum()
    }

    /// Each with its start, the earliest first.
    pub fn buckets(&self) -> impl Iterator<Item = (Time, u64)> {
        self.buckets.iter().map(|(number, count)| (Time(number.saturating_mul(self.step)), *count))
    }

    pub fn add(&mut self, item: &Item) {
        raise(&mut self.names, &item.name, 1);
        raise(&mut self.owners, &item.header.owner, 1);
        if let Some(time) = item.as_alert().and_then(|alert| alert.time) {
            self.add_at(time, 1);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        other.names.iter().for_each(|(name, count)| raise(&mut self.names, name, *count));
        other.owners.iter().for_each(|(owner, count)| raise(&mut self.owners, owner, *count));
        self.widen_to(other.step);
        other.buckets().for_each(|(start, count)| self.add_at(start, count));
    }

    fn add_at(&mut self, time: Time, count: u64) {
        *self.buckets.entry(time.0.div_euclid(self.step)).or_default() += count;
        while let Some((first, last)) = self.buckets.keys().next().zip(self.buckets.keys().next_back())
            && last - first >= MOST_BUCKETS
        {
            self.widen_to(self.step + 1);
        }
    }

    fn widen_to(&mut self, least: Micros) {
        while self.step < least {
            let wider = STEPS.into_iter().find(|step| *step > self.step).unwrap_or(2 * self.step);
            for (number, count) in std::mem::take(&mut self.buckets) {
                *self.buckets.entry(number.div_euclid(wider / self.step)).or_default() += count;
            }
            self.step = wider;
        }
    }
}

fn raise(counts: &mut BTreeMap<Name, u64>, name: &Name, by: u64) {
    match counts.get_mut(name) {
        Some(count) => *count += by,
        None => drop(counts.insert(name.clone(), by)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn however_the_times_are_split_and_ordered_each_ends_in_its_own_bucket() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let spread = 10_i64.pow(random.u32(5..18));
            let times = Vec::from_iter((0..100).map(|_| Time(random.i64(-spread..spread))));
            let mut parts = [Tally::new(0), Tally::new(0)];
            times.iter().for_each(|time| parts[random.usize(..2)].add_at(*time, 1));
            let [mut tally, other] = parts;
            tally.merge(&other);
            let within = |start: Time| times.iter().filter(|it| (start..start.plus(tally.step)).contains(it)).count();
            assert!(tally.buckets().all(|(start, count)| count == within(start) as u64), "seed {seed}");
            assert_eq!(tally.buckets().map(|(_, count)| count).sum::<u64>(), 100, "seed {seed}");
            assert!(tally.step == SECOND || tally.step < spread / 10, "seed {seed}");
        }
    }
}
