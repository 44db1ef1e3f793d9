//! Decides whose turn it is when several sources are merged by time: files, sorted runs, or a broker's partitions.
//!
//! The merge holds no events. Its user reports on each source: either it is *ready*, with the time of its next event,
//! or it is *pending*, with a time before which it is not expected to bring anything. The source with the least time
//! has the turn. If that one is pending, the user has to read from it or wait for it, because any other event might be
//! overtaken. A source that has ended is simply not reported again.
//!
//! ```
//! use epzilla_model::Time;
//! use epzilla_model::merge::{TimeMerge, Turn};
//!
//! let mut merge = TimeMerge::default();
//! merge.ready(0, Time(3), 0);
//! merge.pending(1, Time(5));
//! // Source 0 may give its events up to the time 5 in one go.
//! let Some(Turn::Ready(lead)) = merge.next_turn() else { unreachable!() };
//! assert!(lead.source == 0 && lead.covers(Time(5), 0) && !lead.covers(Time(6), 0));
//! merge.ready(0, Time(6), 0);
//! assert!(matches!(merge.next_turn(), Some(Turn::Pending(1))));
//! ```
//!
//! A source need not be in order itself. Only its next event is compared, so its own order is always kept.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::Time;

#[derive(Debug, Default)]
pub struct TimeMerge {
    heads: BinaryHeap<Reverse<Head>>,
}

/// The order of the fields is the order of the merge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Head {
    time: Time,
    is_pending: bool,
    tie: u32,
    source: usize,
}

#[derive(Debug)]
pub enum Turn {
    Ready(Lead),
    /// No event may be taken until more is known of this source.
    Pending(usize),
}

/// The source whose next event comes first, and how far it is ahead of the others.
#[derive(Debug)]
pub struct Lead {
    pub source: usize,
    pub time: Time,
    runner_up: Option<Head>,
}

impl TimeMerge {
    /// Of events with equal times, the one with the least `tie` goes first, and then that of the least `source`.
    #[inline]
    pub fn ready(&mut self, source: usize, time: Time, tie: u32) {
        self.heads.push(Reverse(Head { time, is_pending: false, tie, source }));
    }

    /// Other sources' events go on up to `not_before`, and including it.
    pub fn pending(&mut self, source: usize, not_before: Time) {
        self.heads.push(Reverse(Head { time: not_before, is_pending: true, tie: 0, source }));
    }

    /// Forgets the source whose turn it is, until that is reported again. `None` if all have ended.
    #[inline]
    pub fn next_turn(&mut self) -> Option<Turn> {
        let Reverse(Head { time, is_pending, source, .. }) = self.heads.pop()?;
        let runner_up = self.heads.peek().map(|Reverse(head)| *head);
        Some(if is_pending { Turn::Pending(source) } else { Turn::Ready(Lead { source, time, runner_up }) })
    }

    /// Whether the next turn is that of a pending source.
    pub fn is_held_up(&self) -> bool {
        self.heads.peek().is_some_and(|Reverse(head)| head.is_pending)
    }

    /// Each source with its time, in no order.
    pub fn times(&self) -> impl Iterator<Item = (usize, Time)> {
        self.heads.iter().map(|Reverse(head)| (head.source, head.time))
    }
}

impl Lead {
    /// Whether all other sources have ended.
    pub fn is_alone(&self) -> bool {
        self.runner_up.is_none()
    }

    /// Whether a further event of the leading source would also come before those of all others.
    #[inline]
    pub fn covers(&self, time: Time, tie: u32) -> bool {
        self.runner_up.is_none_or(|runner_up| Head { time, is_pending: false, tie, source: self.source } < runner_up)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn turns_go_by_time_then_readiness_then_tie_then_source() {
        let mut merge = TimeMerge::default();
        merge.pending(0, Time(2));
        merge.ready(1, Time(3), 0);
        merge.ready(2, Time(2), 9);
        merge.ready(4, Time(2), 1);
        merge.ready(3, Time(2), 1);
        merge.ready(5, Time(1), 9);
        let turns = std::iter::from_fn(|| {
            let is_held_up = merge.is_held_up();
            Some(match merge.next_turn()? {
                Turn::Ready(lead) => (lead.source, is_held_up),
                Turn::Pending(source) => (source, is_held_up),
            })
        });
        assert_eq!(Vec::from_iter(turns), [(5, false), (3, false), (4, false), (2, false), (0, true), (1, false)]);
    }
}
