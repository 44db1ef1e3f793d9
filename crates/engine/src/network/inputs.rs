//! Declares streams and tables, changes them and drops them.
//!
//! When a stream's columns change places its readers are rewritten, once. Mapping each batch instead would tax every
//! event for the sake of a rare change.

use epzilla_expr::Expr;
use epzilla_model::{Digest, Name, Schema};
use smallvec::SmallVec;

use super::readers::Readers;
use super::{Edge, Form, Network, Node, NodeId, Projection, Source, Work};
use crate::schedule::Schedule;

impl Network {
    /// One that is known keeps its watermark or its rows. A stream must then still have the columns that are read.
    pub fn declare(&mut self, schema: &Schema, schedule: &mut Schedule) {
        if schema.is_table() {
            return self.tables.declare(schema);
        }
        let source = match self.sources.remove(&schema.name) {
            Some(old) => self.widen(&old, schema),
            None => {
                let node = self.add_node(
                    Work::Source(Box::default()),
                    SmallVec::new(),
                    (Digest::default(), Form::Plain),
                    None,
                );
                Source::new(schema, node, schedule.add_stream(&schema.name))
            }
        };
        self.sources.insert(schema.name.clone(), source);
    }

    /// Drops a stream or a table that nothing reads.
    pub fn undeclare(&mut self, name: &Name, schedule: &mut Schedule) {
        self.tables.remove(name);
        if let Some(source) = self.sources.remove(name) {
            assert!(!self.is_read(&source), "the stream `{name}` is dropped while a definition reads it");
            self.nodes.remove(source.node as usize);
            schedule.remove_stream(source.clock);
        }
    }

    pub fn is_read(&self, source: &Source) -> bool {
        !self.node(source.node).readers.is_empty()
    }

    fn widen(&mut self, old: &Source, schema: &Schema) -> Source {
        let places: Vec<_> = old.columns.iter().map(|name| schema.column(name)).collect();
        let mut source = Source::new(schema, old.node, old.clock);
        old.tested.iter().filter_map(|&column| places[column]).for_each(|place| source.test(place));
        source.scanned.extend(old.scanned.iter().filter_map(|&column| places[column]));
        if !source.columns.starts_with(&old.columns) || !source.types.starts_with(&old.types) {
            self.rewire(source.node, &places);
        }
        source
    }

    fn rewire(&mut self, source: NodeId, places: &[Option<usize>]) {
        let node = &mut self.nodes[source as usize];
        (node.work, node.readers) = (Work::Source(Box::default()), Readers::default());
        let readers = self.nodes.iter().filter(|(_, node)| node.wiring.inputs[..] == [source]);
        for reader in readers.map(|(id, _)| id).collect::<Vec<_>>() {
            self.nodes[reader].move_columns(places);
            self.connect(source, Edge { node: reader as NodeId, port: 0 });
        }
    }
}

impl Node {
    /// Makes a stream's reader find each column at its new place.
    fn move_columns(&mut self, places: &[Option<usize>]) {
        let place = |column: usize| places[column].expect("a stream keeps the columns that are read");
        let moved = |column: usize| Expr::Column(place(column));
        self.work = match &self.work {
            Work::Select { filter, columns: Projection::Plain(plain) } => {
                Work::select(filter.substitute(&moved), plain.iter().map(|&column| moved(column.into())))
            }
            Work::Select { filter, columns: Projection::Computed(columns) } | Work::Costly { filter, columns, .. } => {
                Work::select(filter.substitute(&moved), columns.iter().map(|column| column.substitute(&moved)))
            }
            _ => unreachable!("only selections read a stream"),
        };
        let names = self.wiring.names.iter_mut().flat_map(|names| &mut names.inputs);
        names.for_each(|(column, _)| *column = place(*column));
    }
}
