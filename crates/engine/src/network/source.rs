//! Where a stream's events enter the network.

use epzilla_model::{Digest, Name, Schema, Type};

use super::NodeId;
use super::batched::Batched;
use crate::schedule::StreamId;

/// An event enters as a row as wide as the stream, in which only the columns that some definition reads are filled.
pub struct Source {
    pub node: NodeId,
    pub clock: StreamId,
    /// With an event's ordinal, its lineage.
    pub identity: u64,
    pub time_column: Option<usize>,
    pub columns: Vec<Name>,
    pub(super) types: Vec<Type>,
    /// The columns that conditions read: filled for every event.
    pub tested: Vec<usize>,
    /// The other columns that are read: filled only for an event that some reader wants.
    pub carried: Vec<usize>,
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
            types: schema.columns.iter().map(|column| column.ty.clone()).collect(),
            tested: Vec::new(),
            carried: Vec::new(),
            batched: Batched::default(),
        }
    }

    pub fn identity_of(stream: &Name) -> u64 {
        Digest::of(&stream.folded()).0[0]
    }

    pub(super) fn test(&mut self, column: usize) {
        if !self.tested.contains(&column) {
            self.tested.push(column);
            self.carried.retain(|other| *other != column);
        }
    }

    pub(super) fn carry(&mut self, column: usize) {
        if !self.tested.contains(&column) && !self.carried.contains(&column) {
            self.carried.push(column);
        }
    }
}
