//! Reference tables, and the hash indexes through which lookups read them.

use std::collections::BTreeMap;
use std::sync::Arc;

use epzilla_expr::{Expr, Row};
use epzilla_model::{
    Digest, Failure, Formula, Name, Origin, Position, Rank, Reason, Schema, SchemaKind, Signature, TableChange, Value,
};
use epzilla_sql::plan::TableIndex;
use slab::Slab;
use smallvec::SmallVec;

use crate::HashMap;

pub type IndexId = usize;
type Key = SmallVec<[Value; 1]>;

#[derive(Default)]
pub struct Tables {
    tables: BTreeMap<Name, Table>,
    indexes: Slab<Index>,
    by_plan: HashMap<Digest, IndexId>,
}

struct Table {
    /// Its name and columns, for a failure.
    signature: Arc<Signature>,
    key: Vec<usize>,
    /// By identity.
    rows: HashMap<Digest, Arc<Fact>>,
    written: u64,
}

/// A row of a table.
pub struct Fact {
    /// Its place in the order of writing, which is the order in which lookups meet rows.
    pub number: u64,
    /// Of its primary key, or of its number in a table without one.
    pub identity: Digest,
    pub values: Box<[Value]>,
}

struct Index {
    plan: TableIndex,
    users: usize,
    rows: HashMap<Key, SmallVec<[Arc<Fact>; 1]>>,
}

/// A table as it is stored: how many rows have been written, and those that remain with their numbers.
pub type SavedTable = (Name, u64, Vec<(u64, Box<[Value]>)>);

impl Tables {
    /// A table that is known keeps its rows.
    pub fn declare(&mut self, schema: &Schema) {
        if let SchemaKind::Table { key } = &schema.kind {
            let (name, columns) =
                (schema.name.clone(), schema.columns.iter().map(|column| column.name.clone()).collect());
            let signature = Arc::new(Signature { version: Digest::of(&name), name, columns, labels: Box::default() });
            let (rows, written) =
                self.tables.remove(&schema.name).map(|old| (old.rows, old.written)).unwrap_or_default();
            self.tables.insert(schema.name.clone(), Table { signature, key: key.clone(), rows, written });
        }
    }

    /// No lookup reads it any more.
    pub fn remove(&mut self, name: &Name) {
        self.tables.remove(name);
    }

    /// Removes all rows.
    pub fn clear(&mut self, name: &Name) {
        self.tables.entry(name.clone()).and_modify(|table| table.rows.clear());
        self.indexes
            .iter_mut()
            .filter(|(_, index)| index.plan.table == *name)
            .for_each(|(_, index)| index.rows.clear());
    }

    pub fn open_index(&mut self, plan: &TableIndex) -> IndexId {
        let id = *self.by_plan.entry(Digest::of(plan)).or_insert_with(|| {
            let mut index = Index { plan: plan.clone(), users: 0, rows: HashMap::default() };
            self.tables.get(&plan.table).into_iter().flat_map(Table::in_order).for_each(|fact| index.insert(fact));
            self.indexes.insert(index)
        });
        self.indexes[id].users += 1;
        id
    }

    pub fn close_index(&mut self, id: IndexId) {
        self.indexes[id].users -= 1;
        if self.indexes[id].users == 0 {
            self.by_plan.remove(&Digest::of(&self.indexes.remove(id).plan));
        }
    }

    /// The rows whose keys equal `keys`, evaluated on `row`.
    #[inline]
    pub fn find(&self, index: IndexId, keys: &[Expr], row: &[Value]) -> &[Arc<Fact>] {
        key_of(keys, row).and_then(|key| self.indexes[index].rows.get(&key)).map_or(&[], |facts| facts)
    }

    /// Returns the failure of a `DELETE`, which then has changed nothing.
    pub fn change(&mut self, name: &Name, change: &TableChange, position: Position) -> Option<Failure> {
        match change {
            TableChange::Upsert(batch) => {
                (0..batch.len()).for_each(|row| self.write(name, None, batch.row(row).collect()));
                None
            }
            TableChange::Delete(condition) => self.delete(name, condition, position),
        }
    }

    fn delete(&mut self, name: &Name, condition: &Formula, position: Position) -> Option<Failure> {
        let table = self.tables.get_mut(name)?;
        let mut doomed = Vec::new();
        let failed = table.candidates(condition).filter_map(|fact| match condition.holds(&fact.values) {
            Ok(holds) => {
                doomed.extend(holds.then_some(fact.identity));
                None
            }
            Err(cause) => Some((fact, cause)),
        });
        if let Some((fact, cause)) = failed.min_by_key(|(fact, _)| fact.number) {
            return Some(table.failure(fact, &cause, position));
        }
        let mut gone: Vec<_> = doomed.iter().filter_map(|identity| table.rows.remove(identity)).collect();
        gone.sort_unstable_by_key(|fact| fact.number);
        for (_, index) in self.indexes.iter_mut().filter(|(_, index)| index.plan.table == *name) {
            index.remove_all(&gone);
        }
        None
    }

    fn write(&mut self, name: &Name, number: Option<u64>, values: Box<[Value]>) {
        let Some(table) = self.tables.get_mut(name) else { return };
        let number = number.unwrap_or(table.written);
        table.written = table.written.max(number + 1);
        let fact = Arc::new(Fact { number, identity: table.identity(number, &values), values });
        let replaced = table.rows.insert(fact.identity, fact.clone());
        for (_, index) in self.indexes.iter_mut().filter(|(_, index)| index.plan.table == *name) {
            replaced.iter().for_each(|old| index.remove(old));
            index.insert(&fact);
        }
    }

    pub fn save(&self) -> Vec<SavedTable> {
        let rows =
            |table: &Table| table.in_order().into_iter().map(|fact| (fact.number, fact.values.clone())).collect();
        self.tables.iter().map(|(name, table)| (name.clone(), table.written, rows(table))).collect()
    }

    pub fn load(&mut self, (name, written, rows): SavedTable) {
        rows.into_iter().for_each(|(number, values)| self.write(&name, Some(number), values));
        self.tables.entry(name).and_modify(|table| table.written = written);
    }
}

impl Table {
    fn identity(&self, number: u64, values: &[Value]) -> Digest {
        if self.key.is_empty() {
            return Digest::default().nth(number);
        }
        identity_of_key(self.key.iter().map(|&column| &values[column]))
    }

    /// The rows on which a condition must be tried.
    fn candidates(&self, condition: &Formula) -> Box<dyn Iterator<Item = &Arc<Fact>> + '_> {
        match condition.keys(&self.key) {
            Some(keys) => Box::new(keys.into_iter().filter_map(|key| self.rows.get(&identity_of_key(key.iter())))),
            None => Box::new(self.rows.values()),
        }
    }

    fn failure(&self, fact: &Fact, cause: &str, position: Position) -> Failure {
        Failure {
            position,
            definition: self.signature.clone(),
            rank: Rank::default(),
            reason: Reason::Error,
            message: format!("DELETE removed nothing: {cause}"),
            origin: Origin::default(),
            row: self.signature.columns.iter().cloned().zip(fact.values.iter().cloned()).collect(),
        }
    }

    fn in_order(&self) -> Vec<&Arc<Fact>> {
        let mut facts: Vec<_> = self.rows.values().collect();
        facts.sort_unstable_by_key(|fact| fact.number);
        facts
    }
}

impl Index {
    fn key(&self, fact: &Fact) -> Option<Key> {
        self.plan.filter.test(Row::one(&fact.values)).ok().filter(|passes| *passes)?;
        key_of(&self.plan.keys, &fact.values)
    }

    fn insert(&mut self, fact: &Arc<Fact>) {
        if let Some(key) = self.key(fact) {
            self.rows.entry(key).or_default().push(fact.clone());
        }
    }

    fn remove(&mut self, fact: &Fact) {
        if let Some(key) = self.key(fact) {
            self.remove_numbers(&key, &[fact.number]);
        }
    }

    /// `facts` are in order. Taking many out of one key's list one by one would be quadratic.
    fn remove_all(&mut self, facts: &[Arc<Fact>]) {
        let mut by_key = HashMap::<Key, SmallVec<[u64; 1]>>::default();
        for (key, fact) in facts.iter().filter_map(|fact| self.key(fact).zip(Some(fact))) {
            by_key.entry(key).or_default().push(fact.number);
        }
        by_key.iter().for_each(|(key, numbers)| self.remove_numbers(key, numbers));
    }

    fn remove_numbers(&mut self, key: &Key, numbers: &[u64]) {
        let Some(facts) = self.rows.get_mut(key) else { return };
        match numbers {
            [one] => _ = facts.binary_search_by_key(one, |fact| fact.number).map(|at| facts.remove(at)),
            _ => facts.retain(|fact| numbers.binary_search(&fact.number).is_err()),
        }
        if facts.is_empty() {
            self.rows.remove(key);
        }
    }
}

fn identity_of_key<'a>(key: impl Iterator<Item = &'a Value>) -> Digest {
    Digest::of(&key.map(Value::canonical).collect::<Key>())
}

/// `None` if a part is NULL, and so equals nothing.
#[inline]
fn key_of(keys: &[Expr], row: &[Value]) -> Option<Key> {
    keys.iter().map(|key| key.eval(Row::one(row)).ok().filter(|value| !value.is_null())).collect()
}

#[cfg(test)]
mod tests {
    use epzilla_model::{Batch, Sequencer};
    use epzilla_sql::{Source, compile, compile_changes};

    use super::*;
    use crate::{Limits, Output, Shard, partition};

    fn source(text: &str) -> Source {
        Source { name: "rules".into(), text: text.into() }
    }

    #[test]
    fn a_delete_by_key_tries_only_its_rows_and_removes_what_a_scan_would() {
        let rows: Vec<_> = (0..100).map(|n| format!("({}, {}.50, {n})", n / 10, n % 10)).collect();
        let table = "CREATE TABLE t (a INT, b DECIMAL(5, 2), n INT, PRIMARY KEY (a, b))";
        let program = compile(&[source(&format!("{table}; INSERT INTO t VALUES {}", rows.join(", ")))]).unwrap();
        let cases = [
            ("a = 1 AND b = 2.5", 1, 1),
            ("2.50 = b AND n > 20 AND a IN (1, 2, 3, 77)", 3, 2),
            ("(a = 1 AND b = 1.5) OR (a = 2 AND b = 2.5) OR (a = 1 AND b = 1.5)", 3, 2),
            ("a = 1", 100, 10),
            ("a = 1 AND b = 1.5 OR n = 99", 100, 2),
            ("a = 1 AND b = 1.5 AND 100 / n > 0", 100, 1),
        ];
        for (condition, tried, removed) in cases {
            let (mut tables, name) = (Tables::default(), Name::new("t"));
            tables.declare(&program.schemas[0]);
            let plan = TableIndex { table: name.clone(), filter: Expr::TRUE, keys: vec![Expr::Column(0)] };
            let index = tables.open_index(&plan);
            tables.change(&name, &program.table_changes[0].1, Position(0));
            let changes = compile_changes(&program, &source(&format!("DELETE FROM t WHERE {condition}"))).unwrap();
            let TableChange::Delete(formula) = &changes[0].1 else { panic!() };
            assert_eq!(tables.tables[&name].candidates(formula).count(), tried, "{condition}");

            assert!(tables.change(&name, &changes[0].1, Position(1)).is_none());
            let left: Vec<_> = tables.indexes[index].rows.values().flatten().collect();
            assert_eq!([left.len(), tables.tables[&name].rows.len()], [100 - removed; 2], "{condition}");
            assert!(left.iter().all(|fact| formula.holds(&fact.values) != Ok(true)));
        }
    }

    #[test]
    fn a_delete_that_fails_is_reported_once_and_removes_nothing() {
        let rules = "CREATE STREAM e (k INT); CREATE TABLE t (n INT); INSERT INTO t VALUES (1), (0), (2), (2);
                     CREATE TRIGGER rest AS SELECT n FROM e CROSS JOIN t";
        let program = compile(&[source(rules)]).unwrap();
        let later = compile_changes(&program, &source("DELETE FROM t WHERE 1 / n = 1; DELETE FROM t WHERE n = 2"));
        let (mut sequencer, mut event) = (Sequencer::default(), Batch::new(&program.schemas[0], 1));
        for (table, change) in program.table_changes.iter().cloned().chain(later.unwrap()) {
            sequencer.change_table(&table, change);
        }
        event.push(Origin::default(), [Value::Null]);
        sequencer.events(&program.schemas[0], &Arc::new(event), 0..1, &mut Vec::new());
        let (chunk, mut output) = (sequencer.take(), Output::default());
        for spec in partition(&program, 3) {
            Shard::new(&program, &spec, &Limits::default()).apply(&chunk, &mut output);
        }

        assert_eq!(output.alerts.iter().map(|alert| alert.row[0].to_string()).collect::<Vec<_>>(), ["1", "0"]);
        let failures: Vec<_> = output.failures.iter().map(|failure| (&*failure.message, &failure.row[0].1)).collect();
        assert_eq!(failures, [("DELETE removed nothing: division by zero", &Value::BigInt(0))]);
    }
}
