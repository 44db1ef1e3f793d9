//! What an operator may know of its readers' filters, so that it need not offer again what they have turned down.

use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use epzilla_expr::Expr;

/// No other filters in the process have it, since state can move from one network to another.
pub type FiltersId = NonZeroU64;

/// A reader that goes changes nothing here: what all have turned down, fewer turn down too.
#[derive(Default)]
pub struct Filters {
    id: Option<FiltersId>,
    /// One bit for each column that any reads. The last stands for all further ones.
    columns: u64,
}

#[inline(always)]
fn bit(column: usize) -> u64 {
    1 << column.min(63)
}

impl Filters {
    pub fn add(&mut self, filter: &Expr) {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        self.id = FiltersId::new(NEXT.fetch_add(1, Relaxed));
        filter.visit_columns(&mut |column| self.columns |= bit(column));
    }

    #[inline(always)]
    pub fn blind_to(&self, mut columns: Range<usize>) -> Option<FiltersId> {
        self.id.filter(|_| columns.all(|column| self.columns & bit(column) == 0))
    }
}
