//! What a sliding window keeps of one key. It takes a larger form as rows come, and never goes back.

use epzilla_model::{Put, Time, Value};
use serde::{Deserialize, Serialize};

use super::frame_rows::FrameRows;
use super::memory::Memory;
use super::short;
use crate::operator::footprint::LEAST_ROOM;
use crate::operator::packed::Packed;
use crate::prefetch::{prefetch_all, prefetch_list};

/// A `Time` is that of the key's last row.
#[derive(Default, Serialize, Deserialize)]
pub enum History {
    #[default]
    Empty,
    /// The inputs of the only row that matters. Most keys never get a second, and this takes a fraction of the room.
    Single(Packed, Time),
    /// One for each function, and what `held` gives.
    Full(Box<[Memory]>, Time, u32),
    /// A list as [`short::Short`] has them, and the number of its rows.
    Short(Vec<Value>, u32),
    /// One of the others, while rows are traced. So a trace has the very arithmetic of the run that it explains.
    Traced(Box<Self>, #[serde(skip)] Box<FrameRows>),
}

/// The most that any one function holds, and 1 for a key that holds only totals.
#[inline(always)]
pub fn held_by(memories: &[Memory]) -> u32 {
    memories.iter().map(Memory::held).fold(1, usize::max) as u32
}

impl History {
    pub fn full(memories: Box<[Memory]>, last: Time) -> Self {
        let held = held_by(&memories);
        Self::Full(memories, last, held)
    }

    /// Itself, or what it wraps.
    #[inline(always)]
    pub fn and_frame_rows(&mut self, is_traced: bool) -> (&mut Self, Option<&mut FrameRows>) {
        if is_traced && !matches!(self, Self::Traced(..)) {
            *self = Self::Traced(Box::new(std::mem::take(self)), Box::default());
        }
        match self {
            Self::Traced(history, frame_rows) => (history, Some(frame_rows)),
            history => (history, None),
        }
    }

    #[inline(always)]
    fn untraced(&self) -> &Self {
        if let Self::Traced(history, _) = self { history } else { self }
    }

    /// Of one that is not full, as `Short` has them.
    #[inline(always)]
    pub fn into_rows(self) -> Vec<Value> {
        match self {
            Self::Single(mut inputs, time) => {
                let mut kept = Vec::with_capacity(LEAST_ROOM * (inputs.len() + 1));
                inputs.iter_mut().for_each(|value| kept.put(std::mem::take(value)));
                kept.put(Value::Timestamp(time));
                kept
            }
            Self::Short(kept, _) => kept,
            Self::Empty | Self::Full(..) | Self::Traced(..) => Vec::new(),
        }
    }

    #[inline(always)]
    pub fn last_time(&self) -> Option<Time> {
        match self.untraced() {
            Self::Empty | Self::Short(_, 0) | Self::Traced(..) => None,
            Self::Single(_, last) | Self::Full(_, last, _) => Some(*last),
            Self::Short(kept, _) => Some(short::time_of(kept)),
        }
    }

    /// As `Logic::held`.
    #[inline(always)]
    pub fn held(&self) -> usize {
        match self.untraced() {
            Self::Empty | Self::Traced(..) => 0,
            Self::Single(..) => 1,
            Self::Full(_, _, held) | Self::Short(_, held) => *held as usize,
        }
    }

    /// As `Logic::prefetch`.
    #[inline(always)]
    pub fn prefetch(&self, step: usize) {
        match self {
            Self::Single(Packed::Others(inputs), _) if step == 0 => prefetch_all(inputs),
            Self::Short(kept, _) if step == 0 => prefetch_list(kept),
            Self::Full(memories, ..) if step == 0 => prefetch_all(memories),
            Self::Full(memories, ..) => {
                for memory in memories {
                    memory.prefetch();
                }
            }
            _ => {}
        }
    }
}
