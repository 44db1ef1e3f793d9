//! The fixed parts into which work is divided.
//!
//! Every operator's keys fall into 256 slots, and every operator belongs to a stage. A row changes its slot only on its
//! way into a later stage. So with the stages' slots laid end to end, rows go only forwards, and any ranges of them can run
//! apart without waiting for each other in a circle.

use std::fmt;

use serde::{Deserialize, Serialize};

/// One of the fixed parts into which every operator's keys fall.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Slot(pub u8);

impl Slot {
    pub const COUNT: usize = 256;

    /// The slot that answers for what an event gives without any state. Consecutive events spread evenly.
    #[inline]
    pub fn of_event(ordinal: u64) -> Self {
        Self((ordinal.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8)
    }
}

/// The operators of a set between two changes of its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Stage(pub u8);

impl Stage {
    /// It has no operators. It sums up events for those that can add such sums together.
    pub const SUMS: Self = Self(0);
    /// It also has whatever keeps no state.
    pub const FIRST: Self = Self(1);
    /// It has all further operators, and so only one slot.
    pub const LAST: Self = Self(8);

    #[must_use]
    pub fn next(self) -> Self {
        Self(self.0 + 1).min(Self::LAST)
    }

    #[inline(always)]
    pub fn slot(self, slot: Slot) -> StageSlot {
        StageSlot(u16::from_be_bytes([self.0, slot.0])).min(SlotRange::ALL.last)
    }

    pub fn slots(self) -> SlotRange {
        SlotRange { first: self.slot(Slot(0)), last: self.slot(Slot(u8::MAX)) }
    }
}

/// A slot of one stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StageSlot(pub u16);

impl StageSlot {
    pub const COUNT: usize = SlotRange::ALL.last.0 as usize + 1;

    pub fn stage(self) -> Stage {
        Stage((self.0 >> 8) as u8)
    }

    pub fn slot(self) -> Slot {
        Slot(self.0 as u8)
    }
}

/// The slots from `first` to `last`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct SlotRange {
    pub first: StageSlot,
    pub last: StageSlot,
}

impl SlotRange {
    pub const ALL: Self = Self { first: StageSlot(0), last: StageSlot((Stage::LAST.0 as u16) << 8) };

    /// These slots of the first stage. With its first slot go all before it, and with its last all after it.
    pub fn of_keys(first: Slot, last: Slot) -> Self {
        Self {
            first: if first.0 == 0 { Self::ALL.first } else { Stage::FIRST.slot(first) },
            last: if last.0 == u8::MAX { Self::ALL.last } else { Stage::FIRST.slot(last) },
        }
    }

    /// All slots, in ranges that begin at these. They ascend, and none is the very first.
    pub fn cut_at(starts: impl IntoIterator<Item = StageSlot>) -> Vec<Self> {
        let mut ranges = vec![Self::ALL];
        for first in starts {
            let lower = ranges.len() - 1;
            ranges[lower].last = StageSlot(first.0 - 1);
            ranges.push(Self { first, ..Self::ALL });
        }
        ranges
    }

    #[inline(always)]
    pub fn contains(self, slot: StageSlot) -> bool {
        self.first <= slot && slot <= self.last
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }

    pub fn shared_with(self, other: Self) -> Option<Self> {
        self.overlaps(other).then(|| Self { first: self.first.max(other.first), last: self.last.min(other.last) })
    }

    pub fn has_any_of(self, stage: Stage) -> bool {
        self.overlaps(stage.slots())
    }

    /// With all slots that can feed them, if rows change their key.
    #[must_use]
    pub fn with_feeders(self) -> Self {
        if self.last.stage() > Stage::FIRST { Self { last: self.last, ..Self::ALL } } else { self }
    }

    pub fn count(self) -> usize {
        usize::from(self.last.0 - self.first.0) + 1
    }

    pub fn iter(self) -> impl DoubleEndedIterator<Item = StageSlot> {
        (self.first.0..=self.last.0).map(StageSlot)
    }

    /// The ranges into which ascending slots fall, if one also ends wherever a slot `starts` another.
    pub fn runs(slots: impl Iterator<Item = StageSlot>, starts: impl Fn(StageSlot) -> bool) -> Vec<Self> {
        let slots = Vec::from_iter(slots);
        let runs = slots.chunk_by(|slot, next| slot.0 + 1 == next.0 && !starts(*next));
        runs.map(|run| Self { first: run[0], last: run[run.len() - 1] }).collect()
    }

    /// Its slots in each of the stages from `first` to `last` of which it has any.
    pub fn by_stage(self, first: Stage, last: Stage) -> impl Iterator<Item = (Stage, [Slot; 2])> {
        (first.0..=last.0).map(Stage).filter_map(move |stage| {
            let own = self.shared_with(stage.slots())?;
            Some((stage, [own.first.slot(), if stage == Stage::LAST { Slot(u8::MAX) } else { own.last.slot() }]))
        })
    }
}

/// It names stages only where the range is not one of `of_keys`.
impl fmt::Display for SlotRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Stored { first, last, stages } = (*self).into();
        match stages {
            None => write!(f, "{}-{}", first.0, last.0),
            Some([stage, other]) if stage == other || self.last == Self::ALL.last && stage > Stage::FIRST => {
                write!(f, "{}-{} of stage {}", first.0, last.0, stage.0)
            }
            Some([stage, other]) => write!(f, "{} of stage {} to {} of stage {}", first.0, stage.0, last.0, other.0),
        }
    }
}

/// Only for the tagged encoding.
#[derive(Serialize, Deserialize)]
struct Stored {
    first: Slot,
    last: Slot,
    /// Without them it is `SlotRange::of_keys`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    stages: Option<[Stage; 2]>,
}

impl From<Stored> for SlotRange {
    fn from(Stored { first, last, stages }: Stored) -> Self {
        stages.map_or(Self::of_keys(first, last), |[from, to]| Self { first: from.slot(first), last: to.slot(last) })
    }
}

impl From<SlotRange> for Stored {
    fn from(range: SlotRange) -> Self {
        let last = if range.last == SlotRange::ALL.last { Slot(u8::MAX) } else { range.last.slot() };
        let (first, stages) = (range.first.slot(), [range.first.stage(), range.last.stage()]);
        Self { first, last, stages: (range != SlotRange::of_keys(first, last)).then_some(stages) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codec::tagged;

    #[test]
    fn every_range_is_stored_as_it_is() {
        let edges = [0, 1, 255, 256, 257, 510, 511, 512, 600, 767, 2047, 2048].map(StageSlot);
        for (at, &first) in edges.iter().enumerate() {
            for range in edges[at..].iter().map(|&last| SlotRange { first, last }) {
                assert_eq!(tagged::decode(&tagged::encode(&range)), Ok(range));
            }
        }
    }

    #[test]
    fn ranges_that_were_stored_without_stages_still_have_all_slots_between_them() {
        let stored = |first, last| tagged::encode(&Stored { first: Slot(first), last: Slot(last), stages: None });
        let loaded = [stored(0, 99), stored(100, 255)].map(|bytes| tagged::decode::<SlotRange>(&bytes).unwrap());
        assert_eq!(loaded[..], SlotRange::cut_at([Stage::FIRST.slot(Slot(100))]));
        assert_eq!(loaded.map(|range| range.to_string()), ["0-99", "100-255"]);
    }
}
