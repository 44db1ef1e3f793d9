//! Collects what a change to the catalog has read and what it writes.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Catalog, Key, Record, Row, Table};
use epzilla_common::Revision;

/// Its reads see the catalog as it was, without its own writes.
pub struct Transaction<'a> {
    catalog: &'a Catalog,
    reads: BTreeSet<(Table, Option<Key>)>,
    writes: Vec<Write>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Commit {
    /// Rows, or whole tables, with the revision that each had.
    pub(super) reads: Vec<(Table, Option<Key>, Revision)>,
    pub writes: Vec<Write>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Write {
    Put(Record),
    Delete(Table, Key),
}

impl Write {
    pub fn table(&self) -> Table {
        match self {
            Self::Put(record) => record.table(),
            Self::Delete(table, _) => *table,
        }
    }
}

impl<'a> Transaction<'a> {
    pub(super) fn new(catalog: &'a Catalog) -> Self {
        Self { catalog, reads: BTreeSet::new(), writes: Vec::new() }
    }

    pub fn get<R: Row>(&mut self, key: impl Into<Key>) -> Option<&'a R> {
        let key = key.into();
        self.reads.insert((R::TABLE, Some(key.clone())));
        self.catalog.get(key)
    }

    /// Any change to the table, a new row included, then makes the commit fail.
    pub fn all<R: Row>(&mut self) -> impl Iterator<Item = &'a R> + use<'a, R> {
        self.reads.insert((R::TABLE, None));
        self.catalog.all()
    }

    pub fn put(&mut self, row: impl Row) {
        self.writes.push(Write::Put(row.into_record()));
    }

    pub fn delete<R: Row>(&mut self, key: impl Into<Key>) {
        self.writes.push(Write::Delete(R::TABLE, key.into()));
    }

    pub fn extend(&mut self, writes: Vec<Write>) {
        self.writes.extend(writes);
    }

    pub fn finish(self) -> Commit {
        let seen = |(table, key): (Table, Option<Key>)| {
            let revision = self.catalog.revision_of(table, key.as_ref());
            (table, key, revision)
        };
        Commit { reads: self.reads.into_iter().map(seen).collect(), writes: self.writes }
    }
}
