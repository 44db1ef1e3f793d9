//! Where a stream's events enter the network.

use epzilla_expr::Expr;
use epzilla_model::{Batch, Digest, Name, Schema, Type};
use epzilla_sql::{Doubts, TwoSteps};

use super::{Network, NodeId, Projection, Work};
use crate::schedule::StreamId;
use crate::{HashMap, HashSet};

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
    /// Those that any definition reads, or has read.
    pub scanned: HashSet<usize>,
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
            scanned: HashSet::default(),
        }
    }

    pub fn identity_of(stream: &Name) -> u64 {
        Digest::of(&stream.folded()).0[0]
    }

    pub(super) fn test(&mut self, column: usize) {
        if !self.tested.contains(&column) {
            self.tested.push(column);
        }
    }
}

impl Network {
    /// Of an operator's node, if its rows can be summed up apart with the streams' present types.
    pub fn two_steps(&self, id: NodeId) -> Option<(&TwoSteps, Doubts)> {
        let type_of = |stream: &Name, column: &Name| {
            self.sources.get(stream).and_then(|it| Some(&it.types[*it.places.get(column)?]))
        };
        let plan = self.staging(id).two_steps.as_ref()?;
        Some((plan, plan.doubts(type_of)?))
    }

    /// Whether a stream's `reader` must not see an event, because it reads a column in which the event's field could not
    /// be read. To take that for NULL would make `IS NULL` and `count` wrong.
    #[cold]
    pub(super) fn is_hidden_from(&self, reader: NodeId, batch: &Batch, row: usize) -> bool {
        batch.unreadable_in(row).any(|column| reads(&self.node(reader).work, column))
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
