//! A set of column ids. Most are small and grow in ascending order, so a sorted list serves better than a tree.

use smallvec::SmallVec;

use super::ColumnId;

#[derive(Clone, Default)]
pub struct Columns(SmallVec<[ColumnId; 8]>);

impl Columns {
    pub fn contains(&self, id: &ColumnId) -> bool {
        self.0.binary_search(id).is_ok()
    }

    pub fn insert(&mut self, id: ColumnId) {
        if let Err(place) = self.0.binary_search(&id) {
            self.0.insert(place, id);
        }
    }

    /// In ascending order.
    pub fn iter(&self) -> impl Iterator<Item = ColumnId> {
        self.0.iter().copied()
    }
}

impl Extend<ColumnId> for Columns {
    fn extend<I: IntoIterator<Item = ColumnId>>(&mut self, ids: I) {
        self.0.extend(ids);
        if !self.0.is_sorted_by(|a, b| a < b) {
            self.0.sort_unstable();
            self.0.dedup();
        }
    }
}

impl FromIterator<ColumnId> for Columns {
    fn from_iter<I: IntoIterator<Item = ColumnId>>(ids: I) -> Self {
        let mut columns = Self::default();
        columns.extend(ids);
        columns
    }
}
