//! Which tables an instance holds, and what it does to hold them together with the others on its node.

use epzilla_catalog::{Barrier, Catalog, Holders, Input, TableVersion};
use epzilla_definitions::bare_schema;
use epzilla_engine::TableRows;
use epzilla_model::{Name, Position};

use super::{Compute, Error};

/// A table's rows, for an instance that is to hold it.
pub type GivenTable = (TableVersion, TableRows);

/// What a change does to the tables that an instance holds, after its own table changes.
#[derive(Default)]
pub struct TableMoves {
    pub gained: Vec<Name>,
    lost: Vec<Name>,
}

impl TableMoves {
    pub fn is_empty(&self) -> bool {
        self.gained.is_empty() && self.lost.is_empty()
    }
}

impl Compute {
    pub(super) fn has_table(&self, name: &Name) -> bool {
        self.engine.tables().any(|table| table == name)
    }

    /// Declares the streams, and the tables whose rows come from the shard's own part or from `given`.
    pub(super) fn declare_inputs(&mut self, given: Vec<GivenTable>) {
        let catalog = self.catalog.clone();
        catalog
            .all::<Input>()
            .filter(|input| catalog.get::<Holders>(&input.name).is_none())
            .for_each(|it| self.declare(it));
        self.take_tables(given);
    }

    pub(super) fn take_tables(&mut self, given: Vec<GivenTable>) {
        for (version, rows) in given {
            self.catalog.get::<Input>(&version.name).cloned().iter().for_each(|input| self.declare(input));
            self.engine.fill_table(&version.name, version.digest(), rows);
        }
    }

    /// In the first half of a change, once the catalog has it. A table that is new is held from its first row on.
    pub(super) fn follow_tables(&mut self, before: &Catalog) -> TableMoves {
        let (mut moves, catalog) = (TableMoves::default(), self.catalog.clone());
        for input in catalog.all::<Input>().filter(|input| input.is_table()) {
            let (name, is_wanted) = (&input.name, self.scope.holds(input, &catalog));
            let is_new = before.get::<Input>(name).is_none_or(|old| old.created != input.created);
            if is_new && is_wanted || self.has_table(name) {
                self.declare(input);
                moves.lost.extend((!is_wanted).then(|| name.clone()));
                if self.engine.table_rows(name).is_none() {
                    self.share_table(name, Position(0));
                }
            } else if is_wanted {
                moves.gained.push(name.clone());
            }
        }
        moves
    }

    /// After the entry that starts at `changed` has changed its rows.
    pub(super) fn share_table(&mut self, name: &Name, changed: Position) {
        if let Some(input) = self.catalog.get::<Input>(name).filter(|_| self.catalog.get::<Holders>(name).is_some()) {
            let version = TableVersion { name: name.clone(), created: input.created, changed };
            self.engine.share_table(name, version.digest());
        }
    }

    /// In the second half, once the definitions that leave have gone.
    pub(super) fn finish_table_moves(&mut self, TableMoves { gained, lost }: &TableMoves) -> Result<(), Error> {
        lost.iter().for_each(|name| self.engine.undeclare(name));
        match gained.iter().find(|name| !self.has_table(name)) {
            Some(name) => Err(Error::new(format!("the table `{name}` arrives, but no barrier has its rows"))),
            None => Ok(()),
        }
    }

    /// Those of the barrier that it has, and that `is_wanted`.
    pub(super) fn tables_at(&self, barrier: &Barrier, is_wanted: impl Fn(&Name) -> bool) -> Vec<GivenTable> {
        let wanted = barrier.tables.iter().map(|table| &table.version).filter(|version| is_wanted(&version.name));
        wanted.filter_map(|version| Some((version.clone(), self.engine.table_rows(&version.name)?.1))).collect()
    }

    /// One that it does not hold is empty there.
    pub(super) fn tables_for_trial(&self) -> Vec<GivenTable> {
        let given = |input: &Input| {
            let version = TableVersion { name: input.name.clone(), created: input.created, changed: Position(0) };
            Some((version, self.table(&input.name).or_else(|| TableRows::empty(&bare_schema(input)))?))
        };
        self.catalog.all::<Holders>().filter_map(|row| self.catalog.get(&row.table)).filter_map(given).collect()
    }

    /// The rows of a table that is saved apart, after `Next::Steps`.
    pub fn table(&self, name: &Name) -> Option<TableRows> {
        self.engine.table_rows(name).map(|(_, rows)| rows)
    }
}
