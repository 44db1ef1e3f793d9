//! Where a stream's events enter the network.

use std::ops::Range;

use epzilla_expr::Expr;
use epzilla_model::{Batch, Digest, Name, Schema, Type};

use super::batched::Batched;
use super::{Network, NodeId, Projection, Work};
use crate::HashMap;
use crate::schedule::StreamId;

/// An event enters as a row as wide as the stream, in which only the columns that some definition reads are filled.
pub struct Source {
    pub node: NodeId,
    pub clock: StreamId,
    /// With an event's ordinal, its lineage.
    pub identity: u64,
    pub time_column: Option<usize>,
    pub columns: Vec<Name>,
    pub(super) places: HashMap<Name, usize>,
    pub(super) types: Vec<Type>,
    /// The columns that conditions read: filled for every event.
    pub tested: Vec<usize>,
    /// The other columns that are read: filled only for an event that some reader wants.
    pub carried: Vec<usize>,
    /// By column: whether it is in one of those two.
    is_read: Vec<bool>,
    pub(super) batched: Batched,
}

impl Source {
    pub(super) fn new(schema: &Schema, node: NodeId, clock: StreamId) -> Self {
        Self {
            node,
            clock,
            identity: Self::identity_of(&schema.name),
            time_column: schema.watermark().map(|watermark| watermark.column),
            columns: schema.columns.iter().map(|column| column.name.clone()).collect(),
            places: schema.columns.iter().enumerate().map(|(place, column)| (column.name.clone(), place)).collect(),
            types: schema.columns.iter().map(|column| column.ty.clone()).collect(),
            tested: Vec::new(),
            carried: Vec::new(),
            is_read: vec![false; schema.columns.len()],
            batched: Batched::default(),
        }
    }

    pub fn identity_of(stream: &Name) -> u64 {
        Digest::of(&stream.folded()).0[0]
    }

    pub(super) fn test(&mut self, column: usize) {
        if !self.tested.contains(&column) {
            self.is_read[column] = true;
            self.tested.push(column);
            self.carried.retain(|other| *other != column);
        }
    }

    pub(super) fn carry(&mut self, column: usize) {
        if !std::mem::replace(&mut self.is_read[column], true) {
            self.carried.push(column);
        }
    }
}

impl Network {
    /// One bit for each of up to 64 events: whether a stream's `reader` must not see it, because it reads a column in
    /// which the event's field could not be read. To take that for NULL would make `IS NULL` and `count` wrong.
    #[cold]
    pub(super) fn hidden_from(&self, reader: NodeId, batch: &Batch, rows: Range<usize>) -> u64 {
        let first = batch.unreadable.partition_point(|&(row, _)| row < rows.start);
        let cells = batch.unreadable[first..].iter().take_while(|&&(row, _)| row < rows.end);
        let work = &self.node(reader).work;
        cells.filter(|&&(_, column)| reads(work, column)).fold(0, |bits, (row, _)| bits | 1 << (row - rows.start))
    }
}

fn reads(work: &Work, column: usize) -> bool {
    let is_in = |expr: &Expr| {
        let mut is_in = false;
        expr.visit_columns(&mut |other| is_in |= other == column);
        is_in
    };
    match work {
        Work::Select { filter, columns: Projection::Plain(plain) } => {
            is_in(filter) || plain.iter().any(|&other| usize::from(other) == column)
        }
        Work::Select { filter, columns: Projection::Computed(columns) } | Work::Costly { filter, columns, .. } => {
            is_in(filter) || columns.iter().any(is_in)
        }
        _ => unreachable!("only selections read a stream"),
    }
}
