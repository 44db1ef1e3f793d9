//! The nodes that read a node's rows. A few are simply tried in turn; many are found through a predicate index.

use epzilla_model::Value;
use smallvec::SmallVec;

use super::{Edge, Network, NodeId};
use crate::index::Index;

/// Up to this many conditions are evaluated sooner than an index is searched.
const FEW: usize = 4;

pub enum Readers {
    Few(SmallVec<[Edge; 2]>),
    Many { index: Box<Index<Edge>>, count: usize },
}

impl Default for Readers {
    fn default() -> Self {
        Self::Few(SmallVec::new())
    }
}

impl Readers {
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Many { count: 0, .. }) || matches!(self, Self::Few(edges) if edges.is_empty())
    }

    /// Appends the readers that may want the row.
    #[inline]
    pub fn find(&self, row: &[Value], edges: &mut Vec<Edge>, scratch: &mut Vec<u32>) {
        match self {
            Self::Few(few) => edges.extend(few.iter().copied()),
            Self::Many { index, .. } => index.find(row, edges, scratch),
        }
    }
}

impl Network {
    pub(super) fn connect(&mut self, from: NodeId, edge: Edge) {
        let mut readers = std::mem::take(&mut self.nodes[from as usize].readers);
        match &mut readers {
            Readers::Few(edges) if edges.len() < FEW => edges.push(edge),
            Readers::Few(edges) => {
                let mut index = Box::<Index<Edge>>::default();
                edges.iter().chain([&edge]).for_each(|edge| index.insert(self.node(edge.node).filter(), *edge));
                readers = Readers::Many { index, count: FEW + 1 };
            }
            Readers::Many { index, count } => {
                index.insert(self.node(edge.node).filter(), edge);
                *count += 1;
            }
        }
        if matches!(readers, Readers::Many { .. }) && self.unsettled.last() != Some(&from) {
            self.unsettled.push(from);
        }
        self.nodes[from as usize].readers = readers;
    }

    pub(super) fn disconnect(&mut self, from: NodeId, edge: Edge) {
        let Some((from, reader)) = self.nodes.get2_mut(from as usize, edge.node as usize) else { return };
        match &mut from.readers {
            Readers::Few(edges) => edges.retain(|other| *other != edge),
            Readers::Many { index, count } => {
                index.remove(reader.filter(), edge);
                *count -= 1;
            }
        }
    }

    /// Makes the indexes ready for rows, after any number of changes.
    pub fn settle(&mut self) {
        for id in std::mem::take(&mut self.unsettled) {
            if let Some(Readers::Many { index, .. }) = self.nodes.get_mut(id as usize).map(|node| &mut node.readers) {
                index.settle();
            }
        }
    }
}
