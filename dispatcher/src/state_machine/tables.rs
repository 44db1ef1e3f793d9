//! Names the state of each table at a barrier, so that one which has not changed is not saved again.

use epzilla_catalog::{Catalog, Commit, Edition, Holders, Input, Key, Row, TablePart, TableVersion, Write};
use epzilla_model::Name;

use super::StateMachine;

impl StateMachine {
    /// The entry that is being applied changes its rows, and may add some that no declaration has.
    pub(super) fn note_table_change(&mut self, table: &Name, adds_others: bool) {
        if adds_others {
            self.pristine.remove(table);
        }
        if let Some(input) = self.catalog.get::<Input>(table).filter(|_| self.catalog.get::<Holders>(table).is_some()) {
            self.tables.insert(table.clone(), (input.created, self.position));
        }
    }

    /// After an apply. Of a table that release 0.1.0 has created, it is not known where its rows are from.
    pub(super) fn follow_tables(&mut self, commit: &Commit, declares_rows: bool) {
        let edition = self.catalog.get::<Edition>(Key::Only).map(|edition| edition.number);
        let inputs =
            commit.writes.iter().filter_map(|write| if let Write::Put(row) = write { Input::of(row) } else { None });
        let new = inputs.filter(|input| declares_rows && input.is_table() && Some(input.created) == edition);
        self.pristine.extend(new.map(|table| (table.name.clone(), table.created)));
        let is_there =
            |name: &Name, created: u64| self.catalog.get(name).is_some_and(|it: &Input| it.created == created);
        self.tables.retain(|name, (created, _)| is_there(name, *created));
        self.pristine.retain(|name, created| is_there(name, *created));
    }

    /// The tables that have had no rows but those of their declaration.
    pub fn pristine(&self) -> impl Iterator<Item = &Name> {
        self.pristine.keys()
    }

    /// `before` is the catalog before the barrier's entry: a shard that gains a table there cannot save it.
    pub(super) fn table_parts(&self, before: &Catalog) -> Vec<TablePart> {
        let part = |after: &Holders| {
            let (name, created) = self.catalog.get::<Input>(&after.table).map(|it| (it.name.clone(), it.created))?;
            let is_kept = before.get(&name).is_some_and(|old: &Input| old.created == created);
            let makers = before.get::<Holders>(&name).filter(|_| is_kept).unwrap_or(after).groups.clone();
            let changed = self.tables.get(&name).map(|(_, changed)| *changed).unwrap_or_default();
            Some(TablePart { version: TableVersion { name, created, changed }, makers })
        };
        self.catalog.all().filter_map(part).collect()
    }
}
