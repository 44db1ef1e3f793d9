//! Keeps each table with the shard groups that read it.
//!
//! A group that comes to hold a table with rows must get those from a checkpoint, so that change is a barrier.

use std::collections::BTreeSet;

use epzilla_catalog::{Catalog, Derived, FIRST_SHARD, Holders, Input, Key, Row, Table, Write};
use epzilla_common::ShardId;
use epzilla_model::Name;
use foldhash::{HashMap, HashSet};

/// Adds to `writes` the rows that they call for. Returns whether a shard group gains a table that was there before.
pub fn settle(before: &Catalog, writes: &mut Vec<Write>) -> bool {
    if !may_concern_tables(before, writes) {
        return false;
    }
    let mut after = before.clone();
    after.write(writes);
    let mut readers = HashMap::<&Name, Vec<&Derived>>::default();
    for row in after.all::<Derived>() {
        let others = row.reads.iter().filter(|read| after.get::<Input>(*read).is_none_or(Input::is_table));
        others.for_each(|read| readers.entry(read).or_default().push(row));
    }
    let mut gains = false;
    for table in after.all::<Input>().filter(|input| input.is_table()) {
        let (row, old) =
            (Holders { table: table.name.clone(), groups: groups(&table.name, &readers) }, before.get(&table.name));
        let is_kept = before.get::<Input>(&table.name).is_some_and(|old| old.created == table.created);
        gains |= is_kept && old.is_some_and(|old: &Holders| row.groups.iter().any(|it| !old.groups.contains(it)));
        if old != Some(&row) {
            writes.push(Write::Put(row.into_record()));
        }
    }
    let gone = before.all::<Holders>().filter(|row| !after.get(&row.table).is_some_and(Input::is_table));
    writes.extend(gone.map(|row| Write::Delete(Table::Holders, (&row.table).into())));
    gains
}

/// Most changes are of triggers that read only streams, and those need no pass over the catalog.
fn may_concern_tables(before: &Catalog, writes: &[Write]) -> bool {
    let declares =
        |write: &Write| matches!(write, Write::Put(record) if Input::of(record).is_some_and(Input::is_table));
    let mut tables = before.all::<Input>().filter(|input| input.is_table()).peekable();
    if tables.peek().is_none() {
        return writes.iter().any(declares);
    }
    let reads_more = |row: &Derived| row.reads.iter().any(|read| before.get::<Input>(read).is_none_or(Input::is_table));
    let had_more = |name: &Name| before.get(name).is_some_and(reads_more);
    tables.any(|table| before.get::<Holders>(&table.name).is_none())
        || writes.iter().any(|write| match write {
            _ if write.table() == Table::Input => true,
            Write::Put(record) => Derived::of(record).is_some_and(|row| reads_more(row) || had_more(&row.name)),
            Write::Delete(Table::Derived, Key::Name(name)) => had_more(name),
            Write::Delete(..) => false,
        })
}

/// Of all that read it, also through others.
fn groups(table: &Name, readers: &HashMap<&Name, Vec<&Derived>>) -> Vec<ShardId> {
    let (mut open, mut seen, mut groups) = (vec![table], HashSet::default(), BTreeSet::new());
    while let Some(name) = open.pop() {
        for row in readers.get(name).into_iter().flatten().filter(|row| seen.insert(&row.name)) {
            groups.insert(row.shard);
            open.push(&row.name);
        }
    }
    if groups.is_empty() { vec![FIRST_SHARD] } else { groups.into_iter().collect() }
}
