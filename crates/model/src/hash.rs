//! Hashes that are the same on every host and in every release: they place stored state and name alerts.

use std::fmt;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

use crate::{Slot, Value, codec};

/// A 128-bit identity: of an alert, a definition's version, an operator or a row's lineage.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(pub [u64; 2]);

impl Digest {
    pub fn of(content: &impl Serialize) -> Self {
        Self::of_bytes(&codec::encode(content))
    }

    #[inline]
    pub fn of_bytes(bytes: &[u8]) -> Self {
        let hash = xxh3_128(bytes);
        Self([(hash >> 64) as u64, hash as u64])
    }

    /// The identity of the ordered pair.
    #[inline]
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self::of_bytes([self.0[0], self.0[1], other.0[0], other.0[1]].map(u64::to_le_bytes).as_flattened())
    }

    /// The identity of one of several things that come from this one.
    #[inline]
    #[must_use]
    pub fn nth(self, number: u64) -> Self {
        self.and(Self([0, number]))
    }

    /// 32 lower-case hexadecimal digits.
    #[inline]
    pub fn hex(self) -> [u8; 32] {
        let mut text = [0; 32];
        let quarters = [self.0[0] >> 32, self.0[0], self.0[1] >> 32, self.0[1]];
        for (digits, quarter) in text.as_chunks_mut().0.iter_mut().zip(quarters) {
            *digits = eight_hex_digits(quarter as u32);
        }
        text
    }
}

/// Spreads the nibbles over the bytes of a word, and turns them all into digits at once.
#[inline]
fn eight_hex_digits(number: u32) -> [u8; 8] {
    const EACH: u64 = 0x0101_0101_0101_0101;
    let number = u64::from(number);
    let halves = (number | number << 16) & 0x0000_ffff_0000_ffff;
    let bytes = (halves | halves << 8) & 0x00ff_00ff_00ff_00ff;
    let nibbles = (bytes | bytes << 4) & (EACH * 0xf);
    let letters = (nibbles + EACH * 6) >> 4 & EACH;
    (nibbles + EACH * u64::from(b'0') + letters * u64::from(b'a' - b'0' - 10)).to_be_bytes()
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}{:016x}", self.0[0], self.0[1])
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The hash of an operator's key. Equal keys have equal hashes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct KeyHash(pub u64);

impl KeyHash {
    #[inline(always)]
    pub fn of<'a>(key: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut hash = Self(0);
        for part in key {
            hash = match part {
                Value::Varchar(text) => hash.and_text(text),
                Value::BigInt(number) => Self(xxh3_64_with_seed(&number.to_le_bytes(), hash.0)),
                _ => hash.and(part),
            };
        }
        hash
    }

    #[inline(always)]
    pub(crate) fn and_text(self, text: &str) -> Self {
        Self(xxh3_64_with_seed(text.as_bytes(), self.0))
    }

    /// Of the key that has one more part.
    pub(crate) fn and(self, value: &Value) -> Self {
        let seed = self.0;
        let word = |word: i64| xxh3_64_with_seed(&word.to_le_bytes(), seed);
        Self(match value {
            Value::Varchar(text) => self.and_text(text).0,
            Value::BigInt(number) => word(*number),
            Value::Null => word(i64::MIN),
            Value::Boolean(truth) => word((*truth).into()),
            Value::Double(number) if number.is_nan() => word(-1),
            Value::Double(number) => word((number + 0.0).to_bits() as i64),
            Value::Decimal(number) => xxh3_64_with_seed(&number.normalize().serialize(), seed),
            Value::Timestamp(time) => word(time.0),
            Value::Date(date) => word(date.0.into()),
            Value::Interval(interval) => word(interval.nominal() as i64),
            Value::Inet(inet) => xxh3_64_with_seed(&inet.bits().to_le_bytes(), word(inet.prefix().into())),
            Value::Array(elements) => word(Self::of(&**elements).0 as i64),
        })
    }

    /// Hash tables use the lowest and the highest bits, so the slot takes bits from the middle.
    #[inline]
    pub fn slot(self) -> Slot {
        Slot((self.0 >> 40) as u8)
    }
}
