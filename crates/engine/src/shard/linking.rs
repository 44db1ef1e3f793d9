//! How a shard gets the rows that other slots have for it: from their shards, or by computing those slots too.

use bytes::Bytes;
use epzilla_model::{Name, Position, SlotRange, Stage};

use super::{Limits, Shard};
use crate::network::Census;
use crate::{Output, Parcel};

impl Shard {
    /// Makes it one of these shards, which run the same definitions and have all slots between them. It may be called again
    /// between two positions, if it is for all of them.
    ///
    /// Events go through `Stage::SUMS` once one of the shards has nothing else.
    pub fn link(&mut self, all: impl IntoIterator<Item = SlotRange>) {
        self.share.is_linked = true;
        // Rows in a sum do not wait, so a cap that is ever reached would fall on other rows.
        self.share.sums_up = self.limits.state_rows >= Limits::default().state_rows;
        self.share.has_sums_stage = all.into_iter().any(|slots| slots.last.stage() == Stage::SUMS);
    }

    pub fn slots(&self) -> SlotRange {
        self.share.slots
    }

    pub fn has_sums_stage(&self) -> bool {
        self.share.has_sums_stage
    }

    /// Whether it must have received all rows of a position from that shard before it applies it.
    pub fn is_fed_by(&self, other: SlotRange) -> bool {
        self.network.census.is_fed_by(&self.share, other)
    }

    /// The same for one definition, with those that it reads.
    pub fn is_fed_for(&self, definition: &Name, other: SlotRange) -> bool {
        let mut census = Census::default();
        for id in self.network.operators_of(definition) {
            census.count(self.network.staging(self.schedule.operators[id as usize].node), 1);
        }
        census.is_fed_by(&self.share, other)
    }

    /// It must come before any change to its definitions or their state, and at the same positions for all replicas.
    pub fn end_sums(&mut self) {
        self.scratch.outflow.end_sums();
    }

    /// The rows that have left since the last call, and up to which position those are all. That is its own unless a sum is open.
    pub fn send(&mut self) -> (Parcel, Position) {
        self.scratch.outflow.take(self.position, &mut self.scratch.spares)
    }

    pub fn unsent_rows(&self) -> usize {
        self.scratch.outflow.len()
    }

    /// Takes rows from one shard's consecutive parcels.
    pub fn receive(&mut self, rows: impl Into<Bytes>) {
        self.scratch.inflow.add(rows.into());
    }

    /// Takes a copy of what the other has received and not applied.
    pub fn receive_as(&mut self, other: &Self) {
        self.scratch.inflow = other.scratch.inflow.clone();
    }

    /// It gives the alerts and failures of only these among its slots.
    pub fn report_only(&mut self, slots: SlotRange) {
        self.share.reported = slots;
    }

    /// From now on it keeps what its other slots give.
    pub fn keep_unreported(&mut self) {
        self.scratch.unreported = Some(Output::default());
    }

    pub fn take_unreported(&mut self) -> Output {
        self.scratch.unreported.as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// About how many of its `state_bytes` are of the slots that it reports.
    pub fn reported_bytes(&mut self) -> u64 {
        if self.share.reported == self.share.slots {
            return self.state_bytes();
        }
        let count =
            |slots: SlotRange, stage: Stage| slots.shared_with(stage.slots()).map_or(0, SlotRange::count) as u64;
        let own = |(stage, bytes)| bytes * count(self.share.reported, stage) / count(self.share.slots, stage).max(1);
        self.bytes_by_stage().into_iter().map(own).sum()
    }

    /// Of those stages that have any.
    pub fn bytes_by_stage(&self) -> Vec<(Stage, u64)> {
        let mut sums = std::collections::BTreeMap::<_, u64>::new();
        for (_, scheduled) in &self.schedule.operators {
            *sums.entry(self.network.staging(scheduled.node).stage).or_default() += scheduled.operator.bytes();
        }
        sums.into_iter().filter(|(_, bytes)| *bytes > 0).collect()
    }
}
