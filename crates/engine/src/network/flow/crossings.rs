//! Lets in the rows that have come from other shards.

use std::ops::Range;

use epzilla_model::Position;

use super::Flow;
use crate::crossing::Crossing;
use crate::network::{Edge, Maker, NodeId};

impl Flow<'_> {
    /// Those of a round. Returns how many they are. One whose operator has gone is dropped, also at a position that was skipped.
    pub(super) fn let_in(&mut self, round: Range<Position>) -> u64 {
        let (mut rows, mut known) = (Vec::new(), None);
        self.scratch.inflow.take_before(round.end, &mut self.scratch.spares, &mut rows);
        let count = rows.len() as u64;
        for crossing in rows {
            known.take_if(|(identity, _)| *identity != crossing.operator);
            let (_, node) = *known.get_or_insert_with(|| (crossing.operator, self.network.find(crossing.operator)));
            if let Some(node) = node.filter(|_| crossing.position >= round.start) {
                self.bring(node, crossing);
            }
        }
        count
    }

    /// To its operator, which runs in this round.
    pub fn bring(&mut self, id: NodeId, crossing: Crossing) {
        let node = self.network.node(id);
        if crossing.sum.is_some() {
            self.scratch.agenda.wake(id, || node.wiring.depth);
            self.scratch.sums.entry(id).or_default().push(crossing);
        } else {
            (self.position, self.is_late, self.maker) = (crossing.position, false, Maker::Operator);
            self.gather(Edge { node: id, port: crossing.port }, node, crossing.row);
        }
    }
}
