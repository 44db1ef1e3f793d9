//! Rows that have left a shard. Each is encoded once, and copied for whichever reader has its slot.

use epzilla_model::{Position, SlotRange, StageSlot, codec};

use super::Crossing;

/// In order of position.
#[derive(Default)]
pub struct Parcel {
    bytes: Vec<u8>,
    labels: Vec<Label>,
}

struct Label {
    position: Position,
    slot: StageSlot,
    /// Of its bytes.
    end: usize,
}

impl Parcel {
    pub(super) fn of(rows: &[(StageSlot, Crossing)]) -> Self {
        let mut bytes = Vec::with_capacity(128 * rows.len());
        let label = |(slot, row): &(StageSlot, Crossing)| {
            codec::encode_into(&mut bytes, row);
            Label { position: row.position, slot: *slot, end: bytes.len() }
        };
        let labels = rows.iter().map(label).collect();
        bytes.shrink_to_fit();
        Self { bytes, labels }
    }

    /// What it holds in memory.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.bytes.len() + size_of_val(&self.labels[..])
    }

    /// Of its last row, if it has any.
    pub fn last_position(&self) -> Option<Position> {
        self.labels.last().map(|label| label.position)
    }

    /// Appends its rows for these slots, from that position on. What is appended so is for `Shard::receive`.
    pub fn copy_to(&self, slots: SlotRange, from: Position, bytes: &mut Vec<u8>) {
        let first = self.labels.partition_point(|label| label.position < from);
        let mut start = first.checked_sub(1).map_or(0, |before| self.labels[before].end);
        for label in &self.labels[first..] {
            if slots.contains(label.slot) {
                bytes.extend_from_slice(&self.bytes[start..label.end]);
            }
            start = label.end;
        }
    }
}
