//! Reference tables, and the indexes through which lookups read them.

mod delete;
mod index;
mod parted;
mod rows;
mod spans;
mod store;
mod stored;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use epzilla_expr::{Expr, Row};
use epzilla_model::{Digest, Failure, Name, Position, Schema, Signature, TableChange, Value};
use epzilla_sql::plan::TableIndex;
use index::{Found, GUESSED, Index, Key};
pub use rows::Fact;
use rows::Rows;
use slab::Slab;
pub use store::TableStore;
pub use stored::TableRows;

type Values = smallvec::SmallVec<[Value; 8]>;

/// A table, and one of its indexes.
pub type IndexId = (u32, u32);

#[derive(Default)]
pub struct Tables {
    tables: Slab<Table>,
    by_name: BTreeMap<Name, usize>,
    pub store: TableStore,
}

struct Table {
    /// Its name and columns, for a failure.
    signature: Arc<Signature>,
    rows: Arc<Rows>,
    /// Each with the number of its users. That of the primary key comes first, and has the table itself as one.
    indexes: Slab<(Arc<Index>, usize)>,
    /// Names its present state in the store, and counts its size there. Such a table is saved apart from the shard.
    shared: Option<(Digest, Arc<store::Size>)>,
    scans: delete::Scans,
}

/// A table within a shard's state: how many rows have been written, and those that remain with their numbers.
pub type SavedTable = (Name, u64, Vec<(u64, Box<[Value]>)>);

impl Tables {
    /// A table that is known keeps its rows, with NULL in any new column.
    pub fn declare(&mut self, schema: &Schema) {
        let Some(TableRows(rows)) = TableRows::empty(schema) else { return };
        let (name, columns) = (schema.name.clone(), schema.columns.iter().map(|column| column.name.clone()).collect());
        let signature = Arc::new(Signature { version: Digest::of(&name), name, columns, labels: Box::default() });
        let mut indexes = Slab::new();
        if !rows.key.is_empty() {
            let keys = rows.key.iter().copied().map(Expr::Column).collect();
            let plan = TableIndex { table: schema.name.clone(), filter: Expr::TRUE, keys, span: None };
            indexes.insert((Arc::new(Index::of(plan.into(), true, &rows)), 1));
        }
        if let Some(table) = self.table(&schema.name) {
            if table.signature.columns != signature.columns {
                indexes.drain().for_each(|(primary, _)| table.indexes[0].0 = primary);
                table.take_columns(&signature.columns, rows.key.clone());
            }
            table.signature = signature;
            return;
        }
        let id = self.tables.insert(Table { signature, rows, indexes, shared: None, scans: Default::default() });
        self.by_name.insert(schema.name.clone(), id);
    }

    fn table(&mut self, name: &Name) -> Option<&mut Table> {
        self.by_name.get(name).map(|&id| &mut self.tables[id])
    }

    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.by_name.keys()
    }

    /// No lookup reads it any more.
    pub fn remove(&mut self, name: &Name) {
        self.by_name.remove(name).map(|id| self.tables.remove(id));
    }

    /// Removes all rows.
    pub fn clear(&mut self, name: &Name) {
        if let Some(table) = self.table(name) {
            table.replace(Rows::new(table.rows.width, table.rows.key.clone(), table.rows.written));
        }
    }

    pub fn open_index(&mut self, plan: &TableIndex) -> IndexId {
        let id = *self.by_name.get(&plan.table).expect("a plan reads tables that are declared");
        let table = &mut self.tables[id];
        table.end_scans();
        let known = table.indexes.iter().find(|(_, (index, _))| *index.plan == *plan).map(|(at, _)| at);
        let at = known.unwrap_or_else(|| {
            let build = || Index::of(Arc::new(plan.clone()), false, &table.rows);
            let index = shared_index(&self.store, table.shared.as_ref().map(|(version, _)| *version), plan, build);
            table.indexes.insert((index, 0))
        });
        table.indexes[at].1 += 1;
        table.shared = table.shared.as_ref().map(|(version, _)| (*version, table.count_in(&self.store)));
        (id as u32, at as u32)
    }

    pub fn close_index(&mut self, (id, at): IndexId) {
        let indexes = &mut self.tables[id as usize].indexes;
        indexes[at as usize].1 -= 1;
        if indexes[at as usize].1 == 0 {
            indexes.remove(at as usize);
        }
    }

    /// The rows whose keys equal `keys`, evaluated on `row`. A NULL equals nothing.
    #[inline(always)]
    pub fn find<'t>(&'t self, (id, at): IndexId, keys: &[Expr], row: &[Value], guess: Option<Fact<'t>>) -> Found<'t> {
        let table = &self.tables[id as usize];
        table.indexes[at as usize].0.find(&table.rows, key_of(keys, row).as_deref(), guess)
    }

    /// Fetches what `find` will read for each of these rows, and gives its `guess`.
    pub fn guess<'a>(
        &self,
        (id, at): IndexId,
        keys: &[Expr],
        rows: impl Iterator<Item = &'a [Value]>,
    ) -> [Option<Fact<'_>>; GUESSED] {
        let table = &self.tables[id as usize];
        table.indexes[at as usize].0.guess(&table.rows, rows.map(|row| key_of(keys, row)))
    }

    /// Of those, the ones whose span may hold `probe`.
    pub fn holding(
        &self,
        (id, at): IndexId,
        keys: &[Expr],
        probe: &Expr,
        row: &[Value],
    ) -> impl Iterator<Item = Fact<'_>> + use<'_> {
        let table = &self.tables[id as usize];
        table.indexes[at as usize].0.holding(
            &table.rows,
            key_of(keys, row).map(|key| key.iter().cloned().collect()),
            &probe.eval(Row::one(row)).unwrap_or_default(),
        )
    }

    /// Returns the failure of a `DELETE`, which then has changed nothing.
    pub fn change(&mut self, name: &Name, change: &TableChange, position: Position) -> Option<Failure> {
        let table = self.table(name)?;
        match change {
            TableChange::Upsert(batch) => {
                (0..batch.len()).for_each(|row| table.write(batch.row(row).collect()));
                None
            }
            TableChange::Delete(condition) => table.delete(condition, position),
            TableChange::Remove(keys) => {
                let found = (0..keys.len()).filter_map(|row| table.with_key(&Key::from_iter(keys.row(row))));
                let numbers = BTreeSet::from_iter(found.map(|fact| fact.number));
                table.remove(&Vec::from_iter(numbers));
                None
            }
            TableChange::Retract => {
                table.retract();
                None
            }
            TableChange::Declare { rows, is_repeated } => {
                (0..rows.len()).for_each(|row| table.declare_row(rows.row(row).collect(), is_repeated[row]));
                None
            }
        }
    }

    /// Names the table's present state, and holds it together with the other shards that have it.
    pub fn share(&mut self, name: &Name, version: Digest) {
        let Some(table) = self.by_name.get(name).map(|&id| &mut self.tables[id]) else { return };
        table.end_scans();
        table.rows = self.store.offer(version, TableRows(table.rows.clone())).0;
        for (_, (index, _)) in &mut table.indexes {
            *index = self.store.offer_index(version.and(Digest::of(&*index.plan)), index);
        }
        table.shared = Some((version, table.count_in(&self.store)));
    }

    /// Gives a table the rows of that version.
    pub fn fill(&mut self, name: &Name, version: Digest, rows: TableRows) {
        let Some(table) = self.by_name.get(name).map(|&id| &mut self.tables[id]) else { return };
        for (_, (index, _)) in &mut table.indexes {
            *index = shared_index(&self.store, Some(version), &index.plan, || index.over(&rows.0));
        }
        table.rows = rows.0;
        self.share(name, version);
    }

    /// Of one that is shared.
    pub fn rows(&self, name: &Name) -> Option<(Digest, TableRows)> {
        let table = &self.tables[*self.by_name.get(name)?];
        table.shared.as_ref().map(|(version, _)| (*version, TableRows(table.rows.clone())))
    }

    /// Those that are not shared.
    pub fn save(&self) -> Vec<SavedTable> {
        let own = self.by_name.iter().map(|(name, &id)| (name, &self.tables[id])).filter(|(_, it)| it.shared.is_none());
        let rows = |table: &Table| table.rows.starting_at(0).map(|fact| (fact.number, fact.values.into())).collect();
        own.map(|(name, table)| (name.clone(), table.rows.written, rows(table))).collect()
    }

    pub fn load(&mut self, (name, written, saved): SavedTable) {
        let Some(table) = self.table(&name) else { return };
        let mut rows = Rows::new(table.rows.width, table.rows.key.clone(), written);
        saved.into_iter().for_each(|(number, values)| rows.push(number, values));
        table.replace(rows);
    }
}

#[inline(always)]
fn key_of<'a>(keys: &[Expr], row: &'a [Value]) -> Option<Cow<'a, [Value]>> {
    let key: Cow<[Value]> = match keys {
        [Expr::Column(column)] => row.get(*column..=*column)?.into(),
        _ => keys.iter().map(|part| part.eval(Row::one(row)).ok()).collect::<Option<_>>()?,
    };
    (!key.iter().any(Value::is_null)).then_some(key)
}

/// Builds it only if no other shard has it.
fn shared_index(
    store: &TableStore,
    version: Option<Digest>,
    plan: &TableIndex,
    build: impl FnOnce() -> Index,
) -> Arc<Index> {
    let Some(name) = version.map(|version| version.and(Digest::of(plan))) else { return Arc::new(build()) };
    store.get_index(name).unwrap_or_else(|| store.offer_index(name, &Arc::new(build())))
}

impl Table {
    fn replace(&mut self, rows: Rows) {
        self.indexes.iter_mut().for_each(|(_, (index, _))| *index = Arc::new(index.over(&rows)));
        self.rows = Arc::new(rows);
    }

    /// Each row gets a new number, so that no layer of the earlier ones is needed.
    fn take_columns(&mut self, columns: &[Name], key: Arc<[usize]>) {
        let places: Vec<_> =
            columns.iter().map(|name| self.signature.columns.iter().position(|old| old == name)).collect();
        let (old, mut rows) = (self.rows.clone(), Rows::new(columns.len(), key, self.rows.written));
        for fact in old.starting_at(0) {
            let number = rows.written;
            rows.push(number, places.iter().map(|place| place.map_or(Value::Null, |place| fact.values[place].clone())));
            if old.declared.contains(&fact.number) {
                rows.declared = if rows.declared.is_empty() { number } else { rows.declared.start }..number + 1;
            }
        }
        self.replace(rows);
    }

    fn retract(&mut self) {
        let numbers = self.rows.starting_at(self.rows.declared.start).map(|fact| fact.number);
        self.remove(&Vec::from_iter(numbers.take_while(|number| *number < self.rows.declared.end)));
        Arc::make_mut(&mut self.rows).declared = self.rows.written..self.rows.written;
    }

    fn declare_row(&mut self, values: Values, is_repeated: bool) {
        if !is_repeated || self.namesake(&values).is_none_or(|number| self.rows.declared.contains(&number)) {
            self.write(values);
            Arc::make_mut(&mut self.rows).declared.end = self.rows.written;
        }
    }

    fn count_in(&self, store: &TableStore) -> Arc<store::Size> {
        let indexes: usize = self.indexes.iter().map(|(_, (index, _))| index.bytes()).sum();
        store.count(&self.rows, self.rows.bytes() + indexes)
    }

    /// In a table with a primary key.
    fn with_key(&self, key: &[Value]) -> Option<Fact<'_>> {
        self.indexes[0].0.find(&self.rows, Some(key), None).next()
    }

    /// The number of the row that these values would replace.
    fn namesake(&self, values: &[Value]) -> Option<u64> {
        let key: Key = self.rows.key.iter().map(|&column| values[column].clone()).collect();
        if key.is_empty() { None } else { self.with_key(&key).map(|old| old.number) }
    }

    fn write(&mut self, values: Values) {
        if let Some(old) = self.namesake(&values) {
            self.remove(&[old]);
        }
        let number = self.rows.written;
        Arc::make_mut(&mut self.rows).push(number, values);
        for (_, (index, _)) in &mut self.indexes {
            Arc::make_mut(index).insert(&self.rows, self.rows.get(number));
        }
    }

    /// `numbers` are ascending.
    fn remove(&mut self, numbers: &[u64]) {
        self.indexes.iter_mut().for_each(|(_, (index, _))| Arc::make_mut(index).remove(&self.rows, numbers));
        let rows = Arc::make_mut(&mut self.rows);
        numbers.iter().rev().for_each(|number| rows.remove(*number));
    }
}
