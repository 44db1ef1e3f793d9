//! Changes to a running shard, between two positions. None disturbs a definition that it does not name.

use std::collections::BTreeSet;

use epzilla_model::{Digest, Name, Schema, Time};
use epzilla_sql::{Definition, Program};
use smallvec::SmallVec;

use super::Shard;
use crate::{TableRows, TableStore};

impl Shard {
    /// Declares a stream or a table. One that is known keeps its watermark or its rows, and may have gained columns
    /// anywhere in its list. No lookup may remain that reads a column of a table which has moved. To replace one, `undeclare` it first.
    pub fn declare(&mut self, schema: &Schema) {
        self.network.declare(schema, &mut self.schedule);
    }

    /// Drops a stream or a table, after all that read it.
    pub fn undeclare(&mut self, name: &Name) {
        self.network.undeclare(name, &mut self.schedule);
    }

    /// Removes all rows of a table.
    pub fn clear_table(&mut self, table: &Name) {
        self.network.tables.clear(table);
    }

    /// Where it finds the tables of other shards, and offers its own. To be set before any is declared.
    pub fn set_table_store(&mut self, store: TableStore) {
        self.network.tables.store = store;
    }

    pub fn table_store(&self) -> TableStore {
        self.network.tables.store.clone()
    }

    /// Names a table's present state, which it then holds together with the shards that name theirs alike. From then on
    /// the table is left out of the shard's saves, and each change to it must get a name.
    pub fn share_table(&mut self, table: &Name, version: Digest) {
        self.network.tables.share(table, version);
    }

    /// Gives a declared table the rows of that version, and shares it.
    pub fn fill_table(&mut self, table: &Name, version: Digest, rows: TableRows) {
        self.network.tables.fill(table, version, rows);
    }

    /// Of one that is shared.
    pub fn table_rows(&self, table: &Name) -> Option<(Digest, TableRows)> {
        self.network.tables.rows(table)
    }

    /// Those that are declared, by name.
    pub fn tables(&self) -> impl Iterator<Item = &Name> {
        self.network.tables.names()
    }

    /// Makes a definition the shard's own. A new one sees the log from the shard's position on. One that runs here
    /// already, as its own or as a copy, keeps its state and takes the labels of `definition`.
    ///
    /// What it reads and the shard lacks comes along as a copy, which reports nothing. `births` gives a number for each
    /// operator, by its definition and its plan. Only operators with the same number are shared, and it names their
    /// stored state.
    pub fn add(&mut self, program: &Program, definition: &Definition, births: &impl Fn(&Name, Digest) -> u64) {
        let is_missing = |shard: &Self, other: &Definition| !shard.network.has_definition(&other.signature.name);
        // A stack, since a chain of views can be longer than the call stack is deep.
        let mut open: SmallVec<[_; 4]> = [definition].into_iter().filter(|it| is_missing(self, it)).collect();
        while let Some(&next) = open.last() {
            let mut reads = next.reads.iter().map(|&read| &program.definitions[read]);
            if let Some(read) = reads.find(|read| is_missing(self, read)) {
                open.push(read);
            } else {
                let (birth_of, cap) = (|plan| births(&next.signature.name, plan), self.limits.state_rows);
                self.network.install(program, next, &birth_of, self.share.slots, cap, &mut self.schedule);
                open.pop();
            }
        }
        self.network.adopt(definition);
    }

    /// The definitions stop being the shard's own, without output. One that others still read stays as a copy until
    /// the last of them goes. State that nothing else uses is freed. Removing many at once is cheaper than one by one.
    pub fn remove<'a>(&mut self, names: impl IntoIterator<Item = &'a Name>) {
        self.remove_keeping(names, &BTreeSet::new());
    }

    /// As `remove`, but the operators with these state identities stay, for definitions that are about to be added. They
    /// are saved like any other. No event may come before `drop_kept`.
    pub fn remove_keeping<'a>(&mut self, names: impl IntoIterator<Item = &'a Name>, kept: &BTreeSet<Digest>) {
        self.network.release(names, kept, &mut self.schedule);
        self.scratch.meter.keep_only(|node| self.network.has(node));
    }

    /// Frees those that no definition has taken over.
    pub fn drop_kept(&mut self) {
        self.network.release_orphans(&mut self.schedule);
        self.remove([]);
    }

    pub fn has_operator(&self, identity: Digest) -> bool {
        self.network.operator(identity).is_some()
    }

    /// Takes the state of these operators from a shard that has all its slots, and has come to the same watermarks.
    pub fn take_operators(&mut self, from: &mut Self, identities: impl IntoIterator<Item = Digest>) {
        for identity in identities {
            if let Some((own, other)) = self.network.operator(identity).zip(from.network.operator(identity)) {
                from.schedule.touch(other).narrow(self.share.slots);
                let [own_state, other_state] = [(&mut self.schedule, own), (&mut from.schedule, other)]
                    .map(|(schedule, id)| &mut schedule.operators[id as usize].operator);
                std::mem::swap(own_state, other_state);
                self.schedule.wake(own);
            }
        }
    }

    pub fn watermark(&self, stream: &Name) -> Option<Time> {
        self.network.sources.get(stream).map(|source| self.schedule.watermark(source.clock))
    }

    /// From now on it gives no alert up to this time whose last event was backfilled.
    pub fn set_backfilled(&mut self, latest: Option<Time>) {
        self.scratch.backfilled = latest;
    }

    pub fn backfilled(&self) -> Option<Time> {
        self.scratch.backfilled
    }

    /// The streams whose events some definition reads, by name. Of the others it needs only the watermarks.
    pub fn streams_read(&self) -> Vec<Name> {
        let read = self.network.sources.iter().filter(|(_, source)| self.network.is_read(source));
        let mut names: Vec<_> = read.map(|(name, _)| name.clone()).collect();
        names.sort_unstable();
        names
    }
}
