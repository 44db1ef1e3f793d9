//! A cheap first test, on a stream's raw columns or on a row, which passes over most that no reader wants.
//!
//! If every reader's condition confines a numeric column, an event outside all those ranges need not be looked at.
//! The prefilter only ever widens: after a reader has gone it passes more than it must, which is still right.

use std::ops::Range;

use epzilla_expr::Expr;
use epzilla_model::{Batch, Value};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};
use smallvec::SmallVec;

use super::Edge;
use crate::index::paths::{Access, Path, Test};
use crate::index::ranges;

/// Beyond this many ranges on a column, the nearest two are joined.
const MOST_RANGES: usize = 3;

/// Keys of `ranges::key`, ascending and apart.
type Ranges = SmallVec<[(u64, u64); MOST_RANGES + 1]>;

#[derive(Default)]
pub struct Prefilter {
    /// An event passes if each of these columns is in one of its ranges. `None` until there is a reader.
    columns: Option<Vec<(usize, Ranges)>>,
    /// The readers of a stream that want every event. It passes no event for their sake.
    pub(super) unconditional: Vec<Edge>,
}

impl Prefilter {
    /// The most rows that `passes` takes.
    pub const ROWS: usize = u64::BITS as usize;

    pub fn admit(&mut self, access: &Access) {
        if !access.hazards.is_empty() {
            self.columns = Some(Vec::new());
        }
        for path in &access.paths {
            let columns =
                self.columns.get_or_insert_with(|| confined(path).map(|(column, _)| (column, Ranges::new())).collect());
            columns.retain_mut(|(column, ranges)| {
                confined(path).find(|own| own.0 == *column).map(|(_, range)| widen(ranges, range)).is_some()
            });
        }
    }

    #[inline(always)]
    pub fn passes_row(&self, row: &[Value]) -> bool {
        let passes = |(column, ranges): &(usize, Ranges)| {
            let key = row.get(*column).and_then(ranges::key);
            key.is_some_and(|key| ranges.iter().any(|(low, high)| (low..=high).contains(&&key)))
        };
        self.columns.as_ref().is_some_and(|columns| columns.iter().all(passes))
    }

    /// One bit for each of the rows, the lowest for the first.
    #[inline]
    pub fn passes(&self, batch: &Batch, rows: Range<usize>) -> u64 {
        let Some(columns) = &self.columns else { return 0 };
        columns.iter().fold(u64::MAX, |passes, (column, ranges)| {
            let column = &batch.columns[*column];
            let within = |&(low, high): &(u64, u64)| match (column.integers(), column.doubles()) {
                (Some(values), _) => bits(&values[rows.clone()], low, high, ranges::integer_key),
                (_, Some(values)) => bits(&values[rows.clone()], low, high, ranges::double_key),
                _ => u64::MAX,
            };
            if passes == 0 { 0 } else { passes & ranges.iter().map(within).fold(0, |any, bits| any | bits) }
        })
    }
}

#[inline]
fn bits<T: Copy>(values: &[T], low: u64, high: u64, key: impl Fn(T) -> u64) -> u64 {
    dispatch!(Level::new(), simd => {
        let mut within = [0; Prefilter::ROWS];
        for (within, &value) in within.iter_mut().zip(values) {
            *within = u8::from(key(value).wrapping_sub(low) <= high - low);
        }
        u8x64::load_array(simd, within).simd_eq(1).to_bitmask()
    })
}

fn confined(path: &Path) -> impl Iterator<Item = (usize, (u64, u64))> {
    path.iter().filter_map(|atom| match (atom.subject, &atom.test) {
        (Expr::Column(column), Test::Between(low, high)) => Some((*column, (*low, *high.max(low)))),
        (Expr::Column(column), Test::Equal(value @ (Value::BigInt(_) | Value::Double(_)))) => {
            ranges::key(value).map(|key| (*column, (key, key)))
        }
        _ => None,
    })
}

fn widen(ranges: &mut Ranges, range: (u64, u64)) {
    ranges.insert(ranges.partition_point(|other| *other < range), range);
    while let Some((gap, at)) = (1..ranges.len()).map(|at| (ranges[at].0.saturating_sub(ranges[at - 1].1), at)).min()
        && (gap == 0 || ranges.len() > MOST_RANGES)
    {
        let (_, high) = ranges.remove(at);
        ranges[at - 1].1 = ranges[at - 1].1.max(high);
    }
}
