//! Sends rows on to the shards that have their keys, and adds the sums that come from other shards.

use epzilla_model::{KeyHash, Time};

use super::Keyed;
use crate::crossing::Crossing;
use crate::network::Flow;
use crate::operator::inbox::Waiting;
use crate::operator::keys::Key;
use crate::operator::{Logic, Round, Turn};

impl<L: Logic> Keyed<L> {
    /// Each comes with the number of its position in the round.
    #[inline(never)]
    pub(super) fn send_across(&self, round: Round, leaving: &mut Vec<(usize, Waiting)>, flow: &mut Flow) {
        let operator = flow.network.identity(round.node);
        let two_steps = flow.network.two_steps(round.node).filter(|_| flow.share.sums_up);
        if two_steps.is_some() {
            // So that the same row begins a sum at every replica.
            leaving.sort();
        }
        for (at, Waiting { port, hash, row, .. }) in leaving.drain(..) {
            let (summed, scratch) =
                (two_steps.as_ref().filter(|(_, doubts)| doubts.allow(&row.values)), &mut *flow.scratch);
            let crossing = Crossing { position: round.first.plus(at), operator, port: port as u32, row, sum: None };
            let labelled = (self.slot(hash), crossing);
            match summed {
                Some((plan, _)) => {
                    scratch.outflow.sum_up((round.node, &self.ports[0].key, plan), labelled, &mut scratch.spares)
                }
                None => scratch.outflow.rows.push(labelled),
            }
        }
    }

    /// The sums that have come for this round, the first last.
    #[inline(always)]
    pub(super) fn sums(round: Round, flow: &mut Flow) -> Vec<Crossing> {
        if flow.scratch.sums.is_empty() {
            return Vec::new();
        }
        let mut sums = flow.scratch.sums.remove(&round.node).unwrap_or_default();
        sums.sort_by_key(|it| std::cmp::Reverse((it.position, it.row.stamp.time, it.row.stamp.rank)));
        sums
    }

    #[inline(never)]
    pub(super) fn add_sum(&mut self, Crossing { row, sum, .. }: Crossing, turn: &mut Turn) -> KeyHash {
        let columns = &self.ports[0].key;
        let (hash, sum) = (KeyHash::of(columns.iter().map(|&column| &row.values[column])), *sum.expect("it is a sum"));
        turn.flow.speak_for(self.slot(hash));
        let id = self.keys.find(hash, columns, &row.values).unwrap_or_else(|| {
            self.gauge.see(hash, &row, columns, || self.keys.len());
            self.keys.insert(Key::of(columns, &row.values), hash, self.logic.start(), Time::START)
        });
        // It makes the slot's counts, if this is the operator's first row.
        self.counts(hash);
        self.before_changing(id);
        self.take_turn(id, turn, |logic, state, _, _, turn| logic.add_sum(state, &row, &sum, turn));
        turn.discard(row);
        hash
    }
}
