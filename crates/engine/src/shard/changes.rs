//! Changes to a running shard, between two positions. None disturbs a definition that it does not name.

use epzilla_model::{Name, Schema};
use epzilla_sql::{Definition, Program};
use smallvec::SmallVec;

use super::Shard;

impl Shard {
    /// Declares a stream or a table. One that is known keeps its watermark or its rows, and a stream may have gained
    /// columns anywhere in its list. To replace one, `undeclare` it first.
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

    /// Makes a definition the shard's own. A new one sees the log from the shard's position on. One that runs here
    /// already, as its own or as a copy, keeps its state and takes the labels of `definition`.
    ///
    /// What it reads and the shard lacks comes along as a copy, which reports nothing. `created` gives each
    /// definition's creation number: only those with the same number share operators, and it names their stored state.
    pub fn add(&mut self, program: &Program, definition: &Definition, created: &impl Fn(&Name) -> u64) {
        let is_missing = |shard: &Self, other: &Definition| shard.network.created(&other.signature.name).is_none();
        // A stack, since a chain of views can be longer than the call stack is deep.
        let mut open: SmallVec<[_; 4]> = [definition].into_iter().filter(|it| is_missing(self, it)).collect();
        while let Some(&next) = open.last() {
            let mut reads = next.reads.iter().map(|&read| &program.definitions[read]);
            if let Some(read) = reads.find(|read| is_missing(self, read)) {
                open.push(read);
            } else {
                let (number, cap) = (created(&next.signature.name), self.limits.state_rows);
                self.network.install(program, next, number, self.slots, cap, &mut self.schedule);
                open.pop();
            }
        }
        self.network.adopt(definition);
    }

    /// The definitions stop being the shard's own, without output. One that others still read stays as a copy until
    /// the last of them goes. State that nothing else uses is freed. Removing many at once is cheaper than one by one.
    pub fn remove<'a>(&mut self, names: impl IntoIterator<Item = &'a Name>) {
        self.network.release(names, &mut self.schedule);
    }

    /// The streams whose events some definition reads, by name. Of the others it needs only the watermarks.
    pub fn streams_read(&self) -> Vec<Name> {
        let read = self.network.sources.iter().filter(|(_, source)| self.network.is_read(source));
        let mut names: Vec<_> = read.map(|(name, _)| name.clone()).collect();
        names.sort_unstable();
        names
    }
}
