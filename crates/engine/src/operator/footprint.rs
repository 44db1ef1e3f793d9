//! Estimates the memory that an operator's state takes.
//!
//! It decides where a trigger is taken out of its shard, so it must follow from the log alone. The capacity of a list
//! does not, since a restore changes it. So keys and rows are counted, and each gets the size that is usual for it.

use epzilla_model::{KeyHash, Value};
use serde::{Deserialize, Serialize};

use crate::row::Contents;

/// The room that a list takes at the least, in items.
pub const LEAST_ROOM: usize = 4;
const SAMPLED_ONE_IN: u64 = 8;
/// After every so many samples, it forgets those of rows that have gone.
const FEWEST_SAMPLES: u64 = 16;

/// In bytes, without long texts and arrays.
#[derive(Clone, Copy, Default)]
pub struct Footprint {
    /// What a key's state points to, however little it holds.
    pub key: usize,
    /// Each of what `Logic::held` counts.
    pub held: usize,
    /// Whether each of those keeps the texts of its row.
    pub keeps_text: bool,
}

/// The mean size of the long texts and arrays in an operator's latest rows, and in their keys.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TextGauge {
    samples: u64,
    row_bytes: u64,
    key_bytes: u64,
}

impl TextGauge {
    #[inline(always)]
    pub(super) fn see(&mut self, hash: KeyHash, row: &Contents, key: &[usize], held: impl FnOnce() -> usize) {
        if (hash.0 ^ row.stamp.rank.arrival.0).is_multiple_of(SAMPLED_ONE_IN) {
            self.sample(&row.values, key, held);
        }
    }

    #[inline(never)]
    fn sample(&mut self, values: &[Value], key: &[usize], held: impl FnOnce() -> usize) {
        if self.samples.is_multiple_of(FEWEST_SAMPLES) {
            let most = (held() as u64 / SAMPLED_ONE_IN).next_multiple_of(FEWEST_SAMPLES).max(FEWEST_SAMPLES);
            if self.samples > most {
                let (row_bytes, key_bytes) = (self.of_row() as u64 * most, self.of_key() as u64 * most);
                *self = Self { samples: most, row_bytes, key_bytes };
            }
        }
        self.samples += 1;
        self.row_bytes += values.iter().map(Value::heap_bytes).sum::<usize>() as u64;
        self.key_bytes += key.iter().map(|&column| values[column].heap_bytes()).sum::<usize>() as u64;
    }

    pub(super) fn of_row(&self) -> usize {
        (self.row_bytes / self.samples.max(1)) as usize
    }

    pub(super) fn of_key(&self) -> usize {
        (self.key_bytes / self.samples.max(1)) as usize
    }
}

/// An item in a list that grows by doubling.
pub const fn listed(bytes: usize) -> usize {
    bytes + bytes / 2
}

pub const fn values(count: usize) -> usize {
    count * size_of::<Value>()
}

/// A whole row with so many columns.
pub fn row(width: usize) -> usize {
    size_of::<Contents>() + values(width.max(LEAST_ROOM).next_power_of_two())
}
