//! Rows that have left a shard. Each is encoded once, and copied for whichever reader has its slot.

use bytes::{Buf, Bytes};
use epzilla_model::codec::{Error, fixed};
use epzilla_model::{Position, Put, SlotRange, StageSlot};

use super::Crossing;
use crate::row::Spares;

/// A row begins with its position, and the number of its bytes after that.
const HEAD_BYTES: usize = 16;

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
        let mut bytes = Vec::with_capacity(160 * rows.len());
        let label = |(slot, row): &(StageSlot, Crossing)| {
            let (start, Crossing { position, operator, port, row: contents, sum }) = (bytes.len(), row);
            fixed::encode_into(&mut bytes, &(position, 0_u64, operator, port, sum, &contents.stamp, &contents.values));
            let length = (bytes.len() - start - HEAD_BYTES) as u64;
            bytes[start + HEAD_BYTES / 2..start + HEAD_BYTES].copy_from_slice(&length.to_le_bytes());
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

/// What `Parcel::copy_to` has given, in order of position. A row is decoded only as it is needed, into spare storage.
#[derive(Clone)]
pub struct Unpacking(pub Bytes);

impl Unpacking {
    /// Of the next row.
    #[inline]
    pub fn position(&self) -> Option<Position> {
        self.0.first_chunk().map(|bytes| Position(u64::from_le_bytes(*bytes)))
    }

    #[inline]
    pub fn next_before(&mut self, end: Position, spares: &mut Spares) -> Option<Crossing> {
        self.position().filter(|position| *position < end)?;
        Some(self.next(spares).expect("rows load as another shard has sent them"))
    }

    #[inline]
    fn next(&mut self, spares: &mut Spares) -> Result<Crossing, Error> {
        let mut reader = fixed::Reader::new(&self.0);
        let (position, length, operator, port, sum, stamp, width): (_, usize, _, _, _, _, usize) = reader.read()?;
        let mut row = spares.take(&stamp);
        for _ in 0..width {
            row.values.put(reader.read()?);
        }
        self.0.advance(HEAD_BYTES + length);
        Ok(Crossing { position, operator, port, row, sum })
    }
}
