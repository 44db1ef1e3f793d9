//! The catalog: the system's shared state, in typed tables, changed by optimistic transactions.
//!
//! A transaction reads a copy, and commits only if nothing that it read has changed since.

mod access;
mod births;
mod corrections;
mod revisions;
mod rows;
mod runs;
mod sinks;
mod stored;
mod tables;
#[cfg(test)]
mod tests;
mod topology;
mod transaction;
pub mod v1;

use std::collections::BTreeMap;

pub use access::{Act, Audited, Revoked};
pub use births::{Backfilled, Birth, Gap, LogStart, Pinned, WarmUp};
pub use corrections::{Arrears, Corrected, Correction, CorrectionStart, Horizon, Serves};
use immutable_chunkmap::map::Map;
pub use revisions::{Prior, Revised};
pub use rows::*;
pub use runs::*;
use serde::{Deserialize, Serialize};
pub use sinks::{Delivery, Exceptions, Refused, Resent, Silence, Sink, Withheld};
pub use stored::Stored;
pub use tables::{Filled, Holders, TablePart, TableVersion};
pub use topology::*;
pub use transaction::{Commit, Transaction, Write};

use epzilla_common::Revision;

/// A clone is cheap: it shares the rows, and a write copies only those near its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Catalog {
    revision: Revision,
    tables: BTreeMap<Table, Rows>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Rows {
    changed: Revision,
    by_key: Map<Key, (Revision, Record), 16>,
}

impl Catalog {
    pub fn revision(&self) -> Revision {
        self.revision
    }

    pub fn get<R: Row>(&self, key: impl Into<Key>) -> Option<&R> {
        R::of(&self.tables.get(&R::TABLE)?.by_key.get(&key.into())?.1)
    }

    /// In the order of their keys.
    pub fn all<R: Row>(&self) -> impl Iterator<Item = &R> {
        let rows = self.tables.get(&R::TABLE).into_iter().flat_map(|rows| &rows.by_key);
        rows.filter_map(|(_, (_, record))| R::of(record))
    }

    /// The rows from `key` on.
    pub fn starting_at<R: Row>(&self, key: impl Into<Key>) -> impl Iterator<Item = &R> {
        let rows = self.tables.get(&R::TABLE).map(|rows| rows.by_key.range(key.into()..));
        rows.into_iter().flatten().filter_map(|(_, (_, record))| R::of(record))
    }

    /// When any of `tables` last changed.
    pub fn changed(&self, tables: &[Table]) -> Revision {
        tables.iter().filter_map(|table| self.tables.get(table)).map(|rows| rows.changed).max().unwrap_or_default()
    }

    /// A copy in which all other tables are empty.
    #[must_use]
    pub fn only(&self, tables: &[Table]) -> Self {
        let kept = self.tables.iter().filter(|(table, _)| tables.contains(table));
        Self { revision: self.revision, tables: kept.map(|(table, rows)| (*table, rows.clone())).collect() }
    }

    pub fn begin(&self) -> Transaction<'_> {
        Transaction::new(self)
    }

    /// Whether all that the transaction read is as it was.
    pub fn admits(&self, commit: &Commit) -> bool {
        commit.reads.iter().all(|(table, key, seen)| self.revision_of(*table, key.as_ref()) == *seen)
    }

    /// Makes the writes, as one revision.
    pub fn write(&mut self, writes: &[Write]) {
        self.revision.0 += 1;
        for write in writes {
            let rows = self.tables.entry(write.table()).or_default();
            rows.changed = self.revision;
            match write {
                Write::Put(record) => rows.by_key.insert_cow(record.key(), (self.revision, record.clone())),
                Write::Delete(_, key) => rows.by_key.remove_cow(key),
            };
        }
    }

    /// Of a row, or of a whole table. 0 for what is not there.
    fn revision_of(&self, table: Table, key: Option<&Key>) -> Revision {
        let rows = self.tables.get(&table);
        rows.and_then(|rows| key.map_or(Some(rows.changed), |key| Some(rows.by_key.get(key)?.0))).unwrap_or_default()
    }
}
