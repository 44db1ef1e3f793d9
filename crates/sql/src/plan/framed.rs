//! The window functions that [`Sliding`](super::Sliding) cannot give, because they look ahead, rank peers or count in
//! calendar months.

use epzilla_model::{DAY, Interval, Micros};
use serde::{Deserialize, Serialize};

use super::{Aggregate, SortKey};

/// It emits each row with the results appended, once all are known. A row that has waited has the time of that.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Framed {
    /// Orders the rows of one key and time, ahead of their own time and their arrival.
    pub order: Vec<SortKey>,
    pub functions: Vec<FramedFunction>,
    pub partitions: Partitions,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Partitions {
    /// A partition is all rows of a key.
    Endless,
    /// It is the rows of one key and one time, such as a window's end.
    Closed,
    /// As `Closed`, for a query's `ORDER BY`: the rows keep their order as alerts.
    Sorted,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FramedFunction {
    Aggregate(Aggregate, Extent),
    /// `lead`, or with a negative offset `lag`.
    Neighbour {
        column: usize,
        offset: i64,
        default: Option<usize>,
        ignore_nulls: bool,
    },
    DenseRank,
}

/// A frame's first and last place, counted from the current row and negative before it. `None` has no bound.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Extent {
    Rows([Option<i64>; 2]),
    /// Rows that `ORDER BY` does not tell apart have one place.
    Groups([Option<i64>; 2]),
    /// In a closed partition, the time is the first key of `order`.
    Time([Option<Interval>; 2]),
}

impl Framed {
    /// How far its functions reach before a row, and after it. No two rows of a key are further apart than `ttl`.
    pub fn reach(&self, ttl: Option<Micros>) -> [Option<Micros>; 2] {
        [0, 1].map(|side| {
            let mut own = self.functions.iter().filter(|_| self.partitions == Partitions::Endless);
            own.try_fold(0, |longest: Micros, function| Some(function.reach(side, ttl)?.max(longest)))
        })
    }

    /// Whether only time decides what its functions read.
    pub fn is_timed(&self) -> bool {
        self.reach(None).iter().all(Option::is_some)
    }
}

impl FramedFunction {
    /// Side 0 is before the row.
    fn reach(&self, side: usize, ttl: Option<Micros>) -> Option<Micros> {
        let outwards = |distance: i64| if side == 0 { distance.saturating_neg() } else { distance };
        let rows = |count: i64| if outwards(count) > 0 { ttl?.checked_mul(outwards(count)) } else { Some(0) };
        match *self {
            Self::Aggregate(_, Extent::Rows(ends) | Extent::Groups(ends)) => rows(ends[side]?),
            Self::Aggregate(_, Extent::Time(ends)) => {
                ends[side].map(|end| outwards(Micros::from(end.months) * 31 * DAY + end.micros))
            }
            Self::Neighbour { offset, ignore_nulls, .. } => rows(offset).filter(|reach| *reach == 0 || !ignore_nulls),
            Self::DenseRank => (side == 1).then_some(0),
        }
    }
}
