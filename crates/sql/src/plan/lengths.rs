//! Lets sliding windows that differ only in their length keep one history.
//!
//! Lengths fall into classes, such as "more than 30 minutes, and up to an hour". An operator keeps the rows for the
//! longest of its class, and its identity names only that. So sums over 40 and over 55 minutes have the same operator, from
//! which each reads its own frame. What the operator keeps never depends on who reads it.

use epzilla_model::{DAY, HOUR, MINUTE, Micros, SECOND};

use super::{Aggregate, AggregateFunction, Frame, Sliding, WindowFunction};

/// Where the classes end. Those are the lengths that people mostly write, so most windows keep no more than they need.
const ENDS: [(Micros, &[Micros]); 4] = [
    (SECOND, &[1, 2, 3, 5, 10, 15, 20, 30]),
    (MINUTE, &[1, 2, 3, 5, 10, 15, 20, 30]),
    (HOUR, &[1, 2, 3, 4, 6, 8, 12]),
    (DAY, &[1, 2, 3, 5, 7, 10, 14, 21, 31, 60, 92, 183, 366]),
];

impl WindowFunction {
    /// What its length is more than, and what it is at most, if it can be read from the history of a longer frame.
    pub fn class(&self) -> Option<[Micros; 2]> {
        let Self::Aggregate(aggregate, Frame::Range { start: Some(length), end, without_current: false }) = self else {
            return None;
        };
        let ends = || ENDS.iter().flat_map(|(unit, counts)| counts.iter().map(move |count| count * unit));
        let class = [ends().rfind(|end| end < length)?, ends().find(|end| end >= length)?];
        (aggregate.combines_in_any_grouping() && 2 * end <= class[0]).then_some(class)
    }
}

impl Sliding {
    /// Whether each of its functions has a class.
    pub fn can_share(&self) -> bool {
        self.functions.iter().all(|function| function.class().is_some())
    }

    /// Whether it can share, and a frame is not the longest of its class.
    pub(crate) fn falls_short_of_its_class(&self) -> bool {
        let is_short = |function: &WindowFunction| matches!(function, WindowFunction::Aggregate(_, Frame::Range { start, .. }) if *start != function.class().map(|it| it[1]));
        self.can_share() && self.functions.iter().any(is_short)
    }

    /// The frames whose rows it keeps.
    pub fn kept(&self) -> Self {
        let mut kept = Self { is_shared: false, ..self.clone() };
        for function in kept.functions.iter_mut().filter(|_| self.is_shared) {
            if let (Some([_, longest]), WindowFunction::Aggregate(_, Frame::Range { start, .. })) =
                (function.class(), function)
            {
                *start = Some(longest);
            }
        }
        kept
    }
}

impl Aggregate {
    /// Whether its result can be put together from summaries of neighbouring runs of rows, wherever those are cut.
    pub fn combines_in_any_grouping(&self) -> bool {
        use AggregateFunction::{ArgMax, ArgMin, Avg, Count, First, Last, Max, Min, Sum};
        matches!(self.function, Count | Sum(_) | Avg(_) | Min | Max | First { .. } | Last { .. } | ArgMin | ArgMax)
            && !self.distinct
            && self.order.is_empty()
    }
}
