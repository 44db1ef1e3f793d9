//! The rows that have reached a step which takes them in bulk, and the order in which those steps run.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use epzilla_model::Position;

use super::NodeId;
use crate::row::Row;

pub struct Arrival {
    pub position: Position,
    pub port: u32,
    /// As in `Flow`.
    pub is_late: bool,
    pub reports: bool,
    pub maker: Maker,
    pub row: Row,
}

/// Who has a row, which decides whether it must be sent on if its key is elsewhere.
#[derive(Clone, Copy, PartialEq)]
pub enum Maker {
    /// Any shard that has the event.
    Any,
    /// The same, but this one has the event's slot in `Stage::SUMS`.
    Summer,
    /// Only this shard, since it comes from an operator.
    Operator,
}

#[derive(Default)]
pub struct Agenda {
    /// By depth, so that a step runs after all that feed it.
    ready: BinaryHeap<Reverse<(u32, NodeId)>>,
    /// By node: the place of its list, counted from 1, while it is ready.
    places: Vec<u32>,
    lists: Vec<Vec<Arrival>>,
    vacant: Vec<u32>,
    /// In all lists.
    pub rows: usize,
    pub most_rows: usize,
}

impl Agenda {
    /// Makes the step run in this round, and gives its list.
    #[inline(always)]
    pub fn wake(&mut self, node: NodeId, depth: impl FnOnce() -> u32) -> &mut Vec<Arrival> {
        let place = match self.places.get(node as usize) {
            Some(&place @ 1..) => place,
            _ => self.enlist(node, depth()),
        };
        &mut self.lists[place as usize - 1]
    }

    #[inline(never)]
    fn enlist(&mut self, node: NodeId, depth: u32) -> u32 {
        let place = self.vacant.pop().unwrap_or_else(|| {
            self.lists.push(Vec::new());
            self.lists.len() as u32
        });
        self.places.resize(self.places.len().max(node as usize + 1), 0);
        self.places[node as usize] = place;
        self.ready.push(Reverse((depth, node)));
        place
    }

    /// The next step. Its list changes places with `arrivals`, which are empty.
    #[inline]
    pub fn next(&mut self, arrivals: &mut Vec<Arrival>) -> Option<NodeId> {
        let Reverse((_, node)) = self.ready.pop()?;
        let place = std::mem::take(&mut self.places[node as usize]);
        std::mem::swap(arrivals, &mut self.lists[place as usize - 1]);
        self.vacant.push(place);
        self.most_rows = self.most_rows.max(self.rows);
        self.rows -= arrivals.len();
        Some(node)
    }
}
