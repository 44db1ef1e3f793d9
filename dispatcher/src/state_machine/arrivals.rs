//! When this dispatcher applied the log's recent positions, by a clock that no other host's can put wrong.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use epzilla_model::Position;
use tokio::time::Instant;

/// Positions that come within this time share one mark.
const GRAIN: Duration = Duration::from_millis(250);
/// Some hours' worth under a steady load.
const MOST_MARKS: usize = 32_768;

#[derive(Clone, Default)]
pub struct Arrivals {
    /// Each with the first position that came from then on.
    marks: VecDeque<(Position, Instant)>,
    end: Position,
}

impl Arrivals {
    pub fn note(&mut self, positions: Range<Position>) {
        if !positions.is_empty() && self.marks.back().is_none_or(|(_, at)| at.elapsed() >= GRAIN) {
            self.marks.push_back((positions.start, Instant::now()));
            self.marks.drain(..self.marks.len().saturating_sub(MOST_MARKS));
        }
        self.end = positions.end;
    }

    /// How long ago the position came, to within the grain. `None` if that was before all that it knows.
    pub fn age(&self, position: Position) -> Option<Duration> {
        if position >= self.end {
            return Some(Duration::ZERO);
        }
        let after = self.marks.partition_point(|(first, _)| *first <= position);
        Some(self.marks[after.checked_sub(1)?].1.elapsed())
    }

    /// How long the log has waited for a reader that stands at this position, at the least.
    pub fn wait(&self, position: Position) -> Duration {
        self.age(position).or_else(|| self.marks.front().map(|(_, at)| at.elapsed())).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_reader_is_as_far_behind_as_the_first_position_that_it_lacks_is_old() {
        let mut arrivals = Arrivals::default();
        for (first, end, pause) in [(10, 20, 0), (20, 25, 3), (25, 25, 4), (25, 30, 5)] {
            arrivals.note(Position(first)..Position(end));
            tokio::time::advance(Duration::from_secs(pause)).await;
        }
        assert_eq!([0, 10, 24, 25, 29, 30].map(|at| arrivals.wait(Position(at)).as_secs()), [12, 12, 12, 5, 5, 0]);
        assert_eq!(arrivals.age(Position(9)), None);
    }
}
