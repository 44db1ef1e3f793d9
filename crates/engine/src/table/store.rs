//! Lets the shards of one process hold each table once.
//!
//! Shards apply the same changes, each at its own time. After a change, a shard offers the result under a name for that
//! state of the table. If another shard has that state already, it takes that one and drops its own. A shard that is
//! ahead or behind has its own copy only of what has changed in between.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use epzilla_model::Digest;

use super::TableRows;
use super::index::Index;
use super::rows::Rows;
use crate::HashMap;

/// It keeps nothing alive. A clone is the same store.
#[derive(Clone, Default)]
pub struct TableStore(Arc<Mutex<Shelves>>);

#[derive(Default)]
struct Shelves {
    rows: HashMap<Digest, Weak<Rows>>,
    indexes: HashMap<Digest, Weak<Index>>,
    sizes: Vec<Weak<Size>>,
}

pub(super) struct Size {
    family: u64,
    bytes: u64,
}

impl TableStore {
    fn shelves(&self) -> MutexGuard<'_, Shelves> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get(&self, version: Digest) -> Option<TableRows> {
        self.shelves().rows.get(&version)?.upgrade().map(TableRows)
    }

    /// Returns those that are to be used.
    pub fn offer(&self, version: Digest, rows: TableRows) -> TableRows {
        let shared = share(&mut self.shelves().rows, version, &rows.0);
        TableRows(shared)
    }

    pub(super) fn get_index(&self, name: Digest) -> Option<Arc<Index>> {
        self.shelves().indexes.get(&name)?.upgrade()
    }

    pub(super) fn offer_index(&self, name: Digest, index: &Arc<Index>) -> Arc<Index> {
        share(&mut self.shelves().indexes, name, index)
    }

    /// Counts a table for as long as the result is kept.
    pub(super) fn count(&self, rows: &Rows, bytes: usize) -> Arc<Size> {
        let (size, sizes) = (Arc::new(Size { family: rows.family, bytes: bytes as u64 }), &mut self.shelves().sizes);
        sizes.retain(|size| size.strong_count() > 0);
        sizes.push(Arc::downgrade(&size));
        size
    }

    /// About what all tables take. Of those that share their blocks, the largest counts.
    pub fn bytes(&self) -> u64 {
        let mut largest = HashMap::<u64, u64>::default();
        for size in self.shelves().sizes.iter().filter_map(Weak::upgrade) {
            largest.entry(size.family).and_modify(|bytes| *bytes = size.bytes.max(*bytes)).or_insert(size.bytes);
        }
        largest.values().sum()
    }
}

fn share<K: Eq + std::hash::Hash, T>(shelf: &mut HashMap<K, Weak<T>>, name: K, own: &Arc<T>) -> Arc<T> {
    shelf.retain(|_, item| item.strong_count() > 0);
    shelf.get(&name).and_then(Weak::upgrade).unwrap_or_else(|| {
        shelf.insert(name, Arc::downgrade(own));
        own.clone()
    })
}
