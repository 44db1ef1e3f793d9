//! Decides how much of the log, and which complete checkpoints, a dispatcher keeps.
//!
//! The log always starts at a kept checkpoint, or at its first entry, so that all of it can be replayed. Older
//! checkpoints are kept as anchors, an eighth of either limit apart, and so the log is cut in steps of that size.
//! Where late events occur, younger ones are kept closer together.
//!
//! Whatever its age, the log is not cut past a checkpoint that a background run or a warm-up starts from, nor at one that
//! lacks some definition's state. Only the limit in bytes does that, once no correction starts before.

use std::collections::BTreeSet;
use std::time::Duration;

use epzilla_common::LogIndex;
use epzilla_model::Time;
use epzilla_store::Segment;

const STEPS: u32 = 8;

pub struct Retention {
    pub age: Duration,
    pub bytes: u64,
    pub now: Time,
    pub segments: Vec<Segment>,
    pub first_kept: LogIndex,
    /// Feeds or corrections still read from here on.
    pub first_served: LogIndex,
    /// Those of background runs and warm-ups. 0 for the log's beginning.
    pub origins: BTreeSet<LogIndex>,
    /// Those that lack some definition's state.
    pub partial: BTreeSet<LogIndex>,
    /// Whether late events occur, whose corrections start from a checkpoint not long before them.
    pub keeps_recent: bool,
}

#[derive(Debug, PartialEq)]
pub struct Plan {
    /// A checkpoint, if the log should start later than it does.
    pub cut_through: Option<LogIndex>,
    pub kept: BTreeSet<LogIndex>,
}

/// A checkpoint's barrier: its entry and its time.
type Anchor = (LogIndex, Time);

impl Retention {
    /// `complete` is oldest first.
    pub fn plan(&self, mut complete: Vec<Anchor>) -> Plan {
        let start = self.start(&complete).filter(|index| *index >= self.first_kept);
        complete.retain(|(index, _)| Some(*index) >= start && index.0 + 1 >= self.first_kept.0);
        let latest = complete.pop();
        let is_better = |later: &Anchor, earlier: &Anchor| self.is_whole(later) && !self.is_whole(earlier);
        complete.dedup_by(|later, earlier| self.are_close(*earlier, *later) && !is_better(later, earlier));
        let origins = self.origins.iter().copied().filter(|index| Some(*index) >= start);
        let kept = complete.into_iter().chain(latest).map(|(index, _)| index).chain(origins).collect();
        Plan { cut_through: start, kept }
    }

    /// The last checkpoint that is old enough, or the first after which the log is small enough, whichever is later.
    fn start(&self, complete: &[Anchor]) -> Option<LogIndex> {
        let allowed = &complete[..complete.partition_point(|(index, _)| *index < self.first_served)];
        let unneeded = allowed.iter().filter(|(index, _)| self.origins.first().is_none_or(|origin| index <= origin));
        let by_age = unneeded.rev().find(|it| self.is_whole(it) && between(it.1, self.now) >= self.age);
        by_age.max(self.by_size(allowed)).map(|(index, _)| *index)
    }

    /// A later one that is whole is worth up to half of the log, but no origin that could stay.
    fn by_size<'a>(&self, allowed: &'a [Anchor]) -> Option<&'a Anchor> {
        if self.bytes_from(self.first_kept) <= self.bytes {
            return None;
        }
        let fitting = &allowed[allowed.partition_point(|(index, _)| self.bytes_from(*index) > self.bytes)..];
        let Some(first) = fitting.first() else { return allowed.last() };
        let origin = self.origins.range(first.0..).next();
        let is_near = |(index, _): &&Anchor| {
            self.bytes_from(*index) >= self.bytes / 2 && origin.is_none_or(|origin| index <= origin)
        };
        fitting.iter().take_while(is_near).find(|it| self.is_whole(it)).or(Some(first))
    }

    fn is_whole(&self, (index, _): &Anchor) -> bool {
        !self.partial.contains(index)
    }

    fn are_close(&self, earlier: Anchor, later: Anchor) -> bool {
        let bytes = self.bytes_from(earlier.0) - self.bytes_from(later.0);
        let gap = between(earlier.1, later.1);
        let is_recent = self.keeps_recent && gap >= between(later.1, self.now) * 2;
        gap < self.age / STEPS && bytes < self.bytes / u64::from(STEPS) && !is_recent
    }

    /// Of the segment that holds `index`, and all later ones.
    fn bytes_from(&self, index: LogIndex) -> u64 {
        let holder = self.segments.partition_point(|segment| segment.first <= index.0).saturating_sub(1);
        self.segments[holder..].iter().map(|segment| segment.bytes).sum()
    }
}

/// Nothing if the clock has jumped back.
fn between(earlier: Time, later: Time) -> Duration {
    Duration::from_micros(later.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use epzilla_model::SECOND;

    use super::*;

    /// Adds a segment of 100 bytes, with a checkpoint at its end, each second. Returns the most segments and
    /// checkpoints that were kept at once, and the segments at the end.
    fn run(age_s: u64, bytes: u64, feeds_stay_at: u64) -> (usize, usize, usize) {
        run_with(limits(age_s, bytes), feeds_stay_at)
    }

    fn limits(age_s: u64, bytes: u64) -> Retention {
        let (segments, first_kept, first_served, origins, partial, keeps_recent) = Default::default();
        let (age, now) = (Duration::from_secs(age_s), Time(0));
        Retention { age, bytes, now, segments, first_kept, first_served, origins, partial, keeps_recent }
    }

    fn run_with(mut retention: Retention, feeds_stay_at: u64) -> (usize, usize, usize) {
        let (mut complete, mut most) = (Vec::new(), (0, 0));
        for second in 0..1_000 {
            retention.now = Time(second as i64 * SECOND);
            retention.segments.push(Segment { first: second * 10, bytes: 100 });
            retention.first_served = LogIndex(feeds_stay_at.min(second * 10 + 10));
            complete.push((LogIndex(second * 10 + 9), retention.now));
            let plan = retention.plan(complete.clone());
            complete.retain(|(index, _)| plan.kept.contains(index));
            assert_eq!(complete.last().unwrap().1, retention.now);
            if let Some(through) = plan.cut_through {
                assert!(through < retention.first_served && through == complete[0].0);
                retention.first_kept = LogIndex(through.0 + 1);
                retention.segments.retain(|segment| segment.first + 10 > through.0);
            }
            most = (most.0.max(retention.segments.len()), most.1.max(complete.len()));
        }
        (most.0, most.1, retention.segments.len())
    }

    #[test]
    fn the_log_is_kept_for_its_age_and_little_longer() {
        let (most_segments, most_checkpoints, segments) = run(80, u64::MAX, u64::MAX);
        assert!(segments >= 80 && most_segments <= 91 && most_checkpoints <= 10);
    }

    #[test]
    fn the_log_is_kept_within_its_bytes() {
        let (most_segments, most_checkpoints, segments) = run(1_000_000, 8_000, u64::MAX);
        assert!(segments >= 70 && most_segments <= 81 && most_checkpoints <= 10);
    }

    #[test]
    fn with_late_events_a_few_younger_checkpoints_are_kept() {
        let mut retention = Retention { keeps_recent: true, ..limits(24 * 3_600, u64::MAX) };
        let mut complete = Vec::new();
        for nth in 1..=360 {
            retention.now = Time(nth * 30 * SECOND);
            complete.push((LogIndex(nth as u64), retention.now));
            let kept = retention.plan(complete.clone()).kept;
            complete.retain(|(index, _)| kept.contains(index));
        }
        let is_dense = |pair: &[Anchor]| {
            between(pair[0].1, retention.now) <= 12 * between(pair[1].1, retention.now.plus(30 * SECOND))
        };
        assert!(complete.len() <= 8 && complete.windows(2).all(is_dense), "{complete:?}");
    }

    #[test]
    fn without_retention_only_the_latest_checkpoint_stays() {
        assert_eq!(run(0, 0, u64::MAX), (1, 1, 1));
    }

    #[test]
    fn a_background_run_keeps_the_log_beyond_its_age_but_not_beyond_its_bytes() {
        let with_run = |bytes| run_with(Retention { origins: [LogIndex(99)].into(), ..limits(0, bytes) }, u64::MAX);
        assert_eq!(with_run(u64::MAX).2, 991);
        assert!(with_run(8_000).0 <= 81);
    }

    #[test]
    fn only_its_bytes_cut_the_log_at_a_checkpoint_that_lacks_state() {
        let whole_each = |seconds, bytes| {
            let partial = (0..1_000).filter(|second| second % seconds > 0).map(|second| LogIndex(second * 10 + 9));
            run_with(Retention { partial: partial.collect(), ..limits(80, bytes) }, u64::MAX)
        };
        assert_eq!(whole_each(300, u64::MAX).2, 100);
        assert_eq!(whole_each(1_000, u64::MAX).2, 1_000);
        assert!(whole_each(1_000, 8_000).0 <= 81);
    }

    #[test]
    fn a_cut_by_size_goes_on_to_a_whole_checkpoint_if_that_is_near() {
        let cut = |whole: u64, origins: &[u64]| {
            let complete = Vec::from_iter((0..100).map(|nth| (LogIndex(nth * 10 + 9), Time(0))));
            let retention = Retention {
                segments: (0..100).map(|nth| Segment { first: nth * 10, bytes: 100 }).collect(),
                first_served: LogIndex(1_000),
                partial: complete.iter().map(|(index, _)| *index).filter(|index| index.0 != whole).collect(),
                origins: origins.iter().copied().map(LogIndex).collect(),
                ..limits(1_000, 8_000)
            };
            retention.plan(complete).cut_through.unwrap().0
        };
        assert_eq!([cut(409, &[]), cut(409, &[9, 409])], [409, 409]);
        assert_eq!([cut(909, &[]), cut(409, &[309]), cut(109, &[])], [209, 209, 209]);
    }

    #[test]
    fn nothing_is_cut_that_feeds_still_read() {
        assert_eq!(run(80, 8_000, 0).2, 1_000);
    }
}
