//! Decides who is evicted. It owns no clock and no socket.
//!
//! An accumulator goes only if a live one that stays has all that it announced, so the last never goes, nor the only
//! one that holds some alerts.

use std::time::Duration;

use epzilla_catalog::InSync;
use epzilla_model::Position;
use tokio::time::Instant;

/// An accumulator that is in sync.
pub struct Observed {
    pub row: InSync,
    /// With the folder that its row names.
    pub is_live: bool,
    /// As it last announced, or 0.
    pub position: Position,
}

pub struct Verdict<'a> {
    pub laggard: &'a Observed,
    pub heir: &'a Observed,
}

pub struct Watchdog {
    patience: Duration,
    /// No less than `patience`: positions are known from beacons, so one that keeps up seems behind now and then.
    patience_while_live: Duration,
    /// Who has been down or behind, at which position, since when.
    suspects: Vec<(InSync, Position, Instant)>,
}

impl Watchdog {
    pub fn new(replace_after: Duration, down_after: Duration) -> Self {
        Self { patience: replace_after, patience_while_live: replace_after.max(down_after), suspects: Vec::new() }
    }

    pub fn judge<'a>(&mut self, now: Instant, all: &'a [Observed]) -> Option<Verdict<'a>> {
        let earlier = std::mem::take(&mut self.suspects);
        let heir = all.iter().filter(|it| it.is_live).max_by_key(|it| it.position)?;
        let mut verdict = None;
        for laggard in
            all.iter().filter(|it| it.position < heir.position || (!it.is_live && it.position == heir.position))
        {
            let known = earlier.iter().find(|(row, position, _)| *row == laggard.row && *position == laggard.position);
            let since = known.map_or(now, |(_, _, since)| *since);
            self.suspects.push((laggard.row.clone(), laggard.position, since));
            if now - since >= if laggard.is_live { self.patience_while_live } else { self.patience } {
                verdict = Some(Verdict { laggard, heir });
            }
        }
        verdict
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const UP: bool = true;
    const DOWN: bool = false;

    /// Who is evicted in the last of these seconds, with a patience of two, or three for one that is live.
    fn evicted(seconds: &[[(bool, u64); 2]]) -> Option<String> {
        let (mut watchdog, start, mut evicted) =
            (Watchdog::new(Duration::from_secs(2), Duration::from_secs(3)), Instant::now(), None);
        for (second, states) in (0..).zip(seconds) {
            let observed = |(id, &(is_live, position)): (&str, &(bool, u64))| Observed {
                row: InSync { accumulator: id.into(), folder: 1 },
                is_live,
                position: Position(position),
            };
            let all: Vec<_> = ["a", "b"].into_iter().zip(states).map(observed).collect();
            let verdict = watchdog.judge(start + Duration::from_secs(second), &all);
            evicted = verdict.map(|verdict| verdict.laggard.row.accumulator.to_string());
        }
        evicted
    }

    #[test]
    fn one_that_is_down_or_stuck_goes_after_a_while() {
        assert_eq!(evicted(&[[(UP, 5), (DOWN, 5)]; 2]), None);
        assert_eq!(evicted(&[[(UP, 5), (DOWN, 5)]; 3]).unwrap(), "b");
        assert_eq!(evicted(&[[(UP, 4), (UP, 5)]; 3]), None);
        assert_eq!(evicted(&[[(UP, 4), (UP, 5)]; 4]).unwrap(), "a");
    }

    #[test]
    fn one_that_is_slow_or_idle_stays() {
        assert_eq!(evicted(&[1, 1, 1, 2].map(|slow| [(UP, slow), (UP, 9)])), None);
        assert_eq!(evicted(&[5, 5, 5, 6].map(|ahead| [(UP, 5), (UP, ahead)])), None);
    }

    #[test]
    fn the_only_holder_of_some_alerts_stays() {
        assert_eq!(evicted(&[[(UP, 4), (DOWN, 5)]; 9]), None);
        assert_eq!(evicted(&[[(DOWN, 5), (DOWN, 5)]; 9]), None);
    }
}
