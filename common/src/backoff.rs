//! Pauses between attempts that double up to a limit. They have no jitter, so a simulation replays.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

#[derive(Debug)]
pub struct Backoff {
    schedule: ExponentialBuilder,
    pauses: ExponentialBackoff,
}

impl Backoff {
    pub fn new(first: Duration, longest: Duration) -> Self {
        let schedule =
            ExponentialBuilder::new().with_min_delay(first.min(longest)).with_max_delay(longest).without_max_times();
        Self { schedule, pauses: schedule.build() }
    }

    /// The pause after one more failure.
    pub fn next_pause(&mut self) -> Duration {
        self.pauses.next().expect("the schedule has no end")
    }

    /// The pause after so many failures in a row, for a caller that counts them itself.
    pub fn pause_after(&self, failures: u64) -> Duration {
        const ENOUGH_DOUBLINGS: u64 = 64;
        let earlier = failures.saturating_sub(1).min(ENOUGH_DOUBLINGS) as usize;
        self.schedule.build().nth(earlier).expect("the schedule has no end")
    }

    /// After a success: the next pause is the first again.
    pub fn reset(&mut self) {
        self.pauses = self.schedule.build();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_longest_and_start_again_after_a_reset() {
        let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(5));
        assert_eq!([(); 5].map(|()| backoff.next_pause().as_secs()), [1, 2, 4, 5, 5]);
        assert!((0..1_000).all(|_| backoff.next_pause() == Duration::from_secs(5)));
        assert_eq!([1, 3, u64::MAX].map(|failures| backoff.pause_after(failures).as_secs()), [1, 4, 5]);
        backoff.reset();
        assert_eq!(backoff.next_pause(), Duration::from_secs(1));
    }
}
