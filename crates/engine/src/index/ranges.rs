//! Finds the ranges that hold a value: bounds sorted by their low end, searched as an implicit interval tree.

use epzilla_model::Value;

use super::LevelId;
use super::tiers::Search;

/// Maps values of one type to integers without ever reversing their order. Values that differ may share a key, so a
/// range of keys, with both ends included, holds at least the values that it should.
#[inline(always)]
pub fn key(value: &Value) -> Option<u64> {
    Some(match value {
        Value::Double(number) => double_key(*number),
        Value::BigInt(number) => integer_key(*number),
        Value::Timestamp(time) => integer_key(time.0),
        Value::Date(date) => integer_key(date.0.into()),
        Value::Interval(interval) => integer_key(interval.nominal().clamp(i64::MIN.into(), i64::MAX.into()) as i64),
        Value::Decimal(number) => {
            // Whole ten-thousandths: a conversion to a double rounds twice, and could reverse two close values.
            let scaled = match number.scale() {
                scale @ ..=4 => number.mantissa() * 10_i128.pow(4 - scale),
                scale => number.mantissa() / 10_i128.pow(scale - 4),
            };
            integer_key(scaled.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
        }
        Value::Varchar(text) => {
            let mut first = [0; 8];
            first.iter_mut().zip(text.bytes()).for_each(|(place, byte)| *place = byte);
            u64::from_be_bytes(first)
        }
        Value::Inet(inet) => u64::from(inet.is_v6()) << 63 | (inet.network().bits() >> 65) as u64,
        _ => return None,
    })
}

#[inline]
pub fn integer_key(number: i64) -> u64 {
    (number as u64) ^ (1 << 63)
}

#[inline]
pub fn double_key(number: f64) -> u64 {
    let bits = (number + 0.0).to_bits();
    if number.is_nan() { u64::MAX } else { bits ^ ((bits as i64 >> 63) as u64 | 1 << 63) }
}

/// Whether no other value of its type has the same key.
pub fn has_own_key(value: &Value) -> bool {
    matches!(value, Value::BigInt(_) | Value::Double(_) | Value::Timestamp(_) | Value::Date(_))
}

pub struct Ranges(Box<[Range]>);

struct Range {
    low: u64,
    high: u64,
    /// The highest end in the stretch of which this range is the middle.
    highest: u64,
}

impl Search for Ranges {
    type Key = (u64, u64);
    type Probe = u64;

    fn build(items: &mut [(Self::Key, Option<LevelId>)]) -> Self {
        fn note_highest(ranges: &mut [Range]) -> u64 {
            let (before, rest) = ranges.split_at_mut(ranges.len() / 2);
            let Some((middle, after)) = rest.split_first_mut() else { return 0 };
            middle.highest = middle.high.max(note_highest(before)).max(note_highest(after));
            middle.highest
        }
        items.sort_unstable();
        let mut ranges: Box<[_]> = items.iter().map(|&((low, high), _)| Range { low, high, highest: high }).collect();
        note_highest(&mut ranges);
        Self(ranges)
    }

    #[inline]
    fn find(&self, probe: &u64, found: &mut impl FnMut(usize)) {
        self.find_in(0, self.0.len(), *probe, found);
    }
}

impl Ranges {
    fn find_in(&self, mut start: usize, end: usize, probe: u64, found: &mut impl FnMut(usize)) {
        while start < end && self.0[start].low <= probe {
            let middle = start + (end - start) / 2;
            let range = &self.0[middle];
            if range.highest < probe {
                return;
            }
            self.find_in(start, middle, probe, found);
            if range.low <= probe && probe <= range.high {
                found(middle);
            }
            start = middle + 1;
        }
    }
}
