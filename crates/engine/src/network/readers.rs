//! The nodes that read a node's rows. A few are simply tried in turn; many are found through a predicate index.

use epzilla_expr::Expr;
use smallvec::SmallVec;

use super::{Edge, Network, NodeId, Prefilter, Work};
use crate::HashSet;
use crate::index::Index;
use crate::index::paths::{self, Access};

/// Up to this many conditions are evaluated sooner than an index is searched.
const FEW: usize = 4;
/// The same for the pieces of text that one condition looks for.
const FEW_NEEDLES: usize = 8;

pub enum Readers {
    Few(SmallVec<[Edge; 2]>),
    Many { many: Box<Many>, count: usize },
}

#[derive(Default)]
pub struct Many {
    pub prefilter: Prefilter,
    pub index: Index<Edge>,
}

impl Many {
    fn insert(&mut self, access: &Access, edge: Edge) {
        self.prefilter.admit(access);
        self.index.insert(access, edge);
    }
}

impl Default for Readers {
    fn default() -> Self {
        Self::Few(SmallVec::new())
    }
}

impl Readers {
    #[inline]
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Many { count: 0, .. }) || matches!(self, Self::Few(edges) if edges.is_empty())
    }
}

impl Network {
    pub(super) fn connect(&mut self, from_id: NodeId, edge: Edge) {
        if matches!(self.node(edge.node).work, Work::Frames(_))
            && let Work::Operator(stateful) = &mut self.nodes[from_id as usize].work
        {
            return stateful.frames.push(edge.node);
        }
        if let Readers::Few(edges) = &self.node(from_id).readers
            && (edges.len() == FEW || paths::access(self.node(edge.node).filter()).clue.size() > FEW_NEEDLES)
        {
            let mut many = Box::<Many>::default();
            edges.iter().for_each(|edge| many.insert(&paths::access(self.node(edge.node).filter()), *edge));
            self.nodes[from_id as usize].readers = Readers::Many { many, count: edges.len() };
        }
        let Some((from, reader)) = self.nodes.get2_mut(from_id as usize, edge.node as usize) else { return };
        let access = paths::access(reader.filter());
        match &mut from.work {
            Work::Source(prefilter) if reader.filter().conjuncts().is_empty() => prefilter.unconditional.push(edge),
            Work::Source(prefilter) => prefilter.admit(&access),
            Work::Operator(stateful) => stateful.filters.add(reader.filter()),
            _ => {}
        }
        match &mut from.readers {
            Readers::Few(edges) => edges.push(edge),
            Readers::Many { many, count } => {
                many.insert(&access, edge);
                *count += 1;
                if self.unsettled.last() != Some(&from_id) {
                    self.unsettled.push(from_id);
                }
            }
        }
        let is_exact = access.is_exact;
        drop(access);
        reader.is_indexed_exactly = is_exact;
    }

    /// `readers` are the edges, each with its node's filter.
    pub(super) fn disconnect(&mut self, from: NodeId, readers: &[(&Expr, Edge)]) {
        let Some(from) = self.nodes.get_mut(from as usize) else { return };
        let gone = HashSet::from_iter(readers.iter().map(|(_, edge)| edge.node));
        match &mut from.work {
            Work::Operator(stateful) => stateful.frames.retain(|node| !gone.contains(node)),
            Work::Source(prefilter) => prefilter.unconditional.retain(|it| !gone.contains(&it.node)),
            _ => {}
        }
        match &mut from.readers {
            Readers::Few(edges) => edges.retain(|edge| readers.iter().all(|(_, gone)| gone != edge)),
            Readers::Many { many, count } => {
                many.index
                    .remove(&readers.iter().map(|(filter, edge)| (paths::access(filter), *edge)).collect::<Vec<_>>());
                *count -= readers.len();
            }
        }
    }

    /// Makes the indexes ready for rows, after any number of changes.
    pub fn settle(&mut self) {
        for id in std::mem::take(&mut self.unsettled) {
            if let Some(Readers::Many { many, .. }) = self.nodes.get_mut(id as usize).map(|node| &mut node.readers) {
                many.index.settle();
            }
        }
    }
}
