//! From a live definition to those that read it.
//!
//! The readers of views and triggers are indexed in the catalog. Those of streams and tables are not, since that would
//! double its rows for the sake of a rare change: the first question about one costs a pass over the catalog.

use std::cell::OnceCell;

use epzilla_catalog::{Catalog, Derived, Input, Reading};
use epzilla_model::Name;
use foldhash::HashMap;

pub struct Readers<'a> {
    catalog: &'a Catalog,
    of_inputs: OnceCell<HashMap<&'a Name, Vec<&'a Derived>>>,
}

impl<'a> Readers<'a> {
    pub fn new(catalog: &'a Catalog) -> Self {
        Self { catalog, of_inputs: OnceCell::new() }
    }

    /// Those whose text names it, by name.
    pub fn of(&self, name: &Name) -> Vec<&'a Derived> {
        if self.catalog.get::<Input>(name).is_some() {
            return self.of_inputs.get_or_init(|| self.index_inputs()).get(name).cloned().unwrap_or_default();
        }
        Reading::readers(self.catalog, name).filter_map(|reader| self.catalog.get(reader)).collect()
    }

    fn index_inputs(&self) -> HashMap<&'a Name, Vec<&'a Derived>> {
        let mut index: HashMap<_, _> = self.catalog.all::<Input>().map(|input| (&input.name, Vec::new())).collect();
        for row in self.catalog.all::<Derived>() {
            for read in &row.reads {
                index.entry(read).and_modify(|readers| readers.push(row));
            }
        }
        index
    }
}
