//! Finds the rows whose range may hold a value: networks that hold an address, or tariffs that hold an amount.
//!
//! Values are mapped to numbers in a way that keeps their order. At level `n` the numbers are cut into cells of `2^n`. A
//! range belongs to the lowest level whose cells are as long as it is, so it touches two cells at most, and a network
//! exactly one. A search looks at the value's cell on each level that has any range. That takes a few hash lookups, and
//! a write changes two entries, so shards can share all the rest.

use std::collections::BTreeMap;

use epzilla_model::{KeyHash, Value};
use rust_decimal::prelude::ToPrimitive;
use smallvec::SmallVec;

use super::parted::{Hashed, Parted};

pub type Numbers = SmallVec<[u64; 4]>;

#[derive(Clone, Default)]
pub struct Spans {
    cells: Parted<Cell>,
    /// How many ranges each level has.
    levels: BTreeMap<u32, usize>,
}

#[derive(Clone)]
struct Cell {
    /// Of its level, its place and the rows' key. Cells that share one only name some rows in vain.
    id: u64,
    /// Ascending.
    numbers: SmallVec<[u64; 1]>,
}

impl Hashed for Cell {
    fn hash(&self) -> u32 {
        self.id as u32
    }
}

/// A greater value has no smaller number.
fn ordinal(value: &Value) -> Option<u128> {
    let signed = |number: i64| u128::from(number as u64 ^ 1 << 63);
    let float = |number: f64| {
        let bits = if number.is_nan() { i64::MAX } else { (number + 0.0).to_bits() as i64 };
        signed(if bits < 0 { bits ^ i64::MAX } else { bits })
    };
    Some(match value {
        Value::Null => return None,
        Value::BigInt(number) => signed(*number),
        Value::Timestamp(time) => signed(time.0),
        Value::Date(date) => signed(date.0.into()),
        Value::Double(number) => float(*number),
        // In billionths, which is exact where a conversion to binary need not even keep the order.
        Value::Decimal(number) => {
            let billionths = (number.fract() * rust_decimal::Decimal::from(1_000_000_000)).to_i128()?;
            (number.trunc().to_i128()? * 1_000_000_000 + billionths) as u128 ^ 1 << 127
        }
        Value::Interval(interval) => interval.nominal() as u128 ^ 1 << 127,
        Value::Inet(inet) if inet.is_v6() => inet.network().bits().max(1 << 32),
        Value::Inet(inet) => inet.network().bits() >> 96,
        Value::Varchar(text) => {
            u128::from_be_bytes(std::array::from_fn(|at| text.as_bytes().get(at).copied().unwrap_or(0)))
        }
        Value::Boolean(_) | Value::Array(_) => 0,
    })
}

#[inline]
fn cell_id(key: KeyHash, level: u32, ordinal: u128) -> u64 {
    const ODD: u128 = 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835;
    let place = ordinal.unbounded_shr(level);
    let mixed =
        ((place ^ place >> 64).wrapping_mul(ODD) ^ u128::from(key.0 ^ u64::from(level) << 56)).wrapping_mul(ODD);
    (mixed >> 64) as u64
}

/// The level of a range, and its one or two cells. `None` if it holds nothing.
fn placed(key: KeyHash, [low, high]: &[Value; 2]) -> Option<(u32, impl Iterator<Item = u64>)> {
    let (low, high) = (ordinal(low)?, ordinal(high)?);
    let level = u128::BITS - high.checked_sub(low)?.leading_zeros();
    let [first, last] = [low, high].map(|end| cell_id(key, level, end));
    Some((level, [first].into_iter().chain(Some(last).filter(|last| *last != first))))
}

impl Spans {
    /// The number is greater than all that it has.
    pub fn insert(&mut self, key: KeyHash, range: &[Value; 2], number: u64) {
        let Some((level, ids)) = placed(key, range) else { return };
        *self.levels.entry(level).or_default() += 1;
        for id in ids {
            match self.cells.find_mut(id as u32, |cell| cell.id == id) {
                Some(cell) => cell.numbers.push(number),
                None => _ = self.cells.insert(Cell { id, numbers: SmallVec::from_slice(&[number]) }),
            }
        }
    }

    /// The numbers are ascending. Taking many out of one cell one by one would be quadratic.
    pub fn remove(&mut self, rows: impl Iterator<Item = (KeyHash, [Value; 2], u64)>) {
        let mut by_cell = BTreeMap::<u64, Numbers>::new();
        for (key, range, number) in rows {
            let Some((level, ids)) = placed(key, &range) else { continue };
            self.levels.entry(level).and_modify(|count| *count -= 1);
            ids.for_each(|id| by_cell.entry(id).or_default().push(number));
        }
        self.levels.retain(|_, count| *count > 0);
        for (id, gone) in by_cell {
            let Some(mut cell) = self.cells.remove(id as u32, |cell| cell.id == id) else { continue };
            cell.numbers.retain(|number| gone.binary_search(number).is_err());
            if !cell.numbers.is_empty() {
                self.cells.insert(cell);
            }
        }
    }

    /// Ascending. They include all rows of that key whose range holds the value.
    pub fn candidates(&self, key: KeyHash, value: &Value) -> Numbers {
        let (mut numbers, ordinal) = (Numbers::new(), ordinal(value));
        for id in self.levels.keys().filter_map(|&level| Some(cell_id(key, level, ordinal?))) {
            numbers
                .extend_from_slice(self.cells.find(id as u32, |cell| cell.id == id).map_or(&[], |cell| &cell.numbers));
        }
        numbers.sort_unstable();
        numbers.dedup();
        numbers
    }

    pub fn bytes(&self) -> usize {
        self.cells.bytes() + self.levels.values().sum::<usize>() * size_of::<u64>()
    }
}
