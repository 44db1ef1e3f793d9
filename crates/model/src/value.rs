//! One SQL value.
//!
//! `Eq`, `Ord` and `Hash` are those of `GROUP BY` and `ORDER BY`: NULL equals NULL and sorts last, NaN equals NaN and
//! sorts after every other number, and `-0` equals `0`. They are meant for values of one type; the checker casts first.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::mem::ManuallyDrop;

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use crate::{Array, Date, Inet, Interval, KeyHash, Text, Time, Type, decimal};

/// Stored formats hold a variant's index: add new ones at the end.
#[derive(Debug, Default, Serialize, Deserialize)]
pub enum Value {
    #[default]
    Null,
    Boolean(bool),
    BigInt(i64),
    Double(f64),
    Decimal(#[serde(with = "crate::codec::decimal")] Decimal),
    Varchar(Text),
    Timestamp(Time),
    Date(Date),
    Interval(Interval),
    Inet(Inet),
    Array(Array),
}

impl Value {
    #[inline(always)]
    pub fn text(text: &str) -> Self {
        Self::Varchar(Text::new(text))
    }

    /// Empties the list.
    #[inline(always)]
    pub fn clear(values: &mut Vec<Self>) {
        Self::truncate(values, 0);
    }

    #[inline(always)]
    pub fn truncate(values: &mut Vec<Self>, len: usize) {
        while let Some(value) = values.get(len..).and_then(<[_]>::last) {
            if value.owns_nothing() { std::mem::forget(values.pop()) } else { drop(values.pop()) }
        }
    }

    #[inline(always)]
    pub fn drop_first(values: &mut Vec<Self>, count: usize) {
        let dropped = values.drain(..count);
        if dropped.as_slice().iter().all(Self::owns_nothing) {
            dropped.for_each(std::mem::forget)
        } else {
            drop(dropped)
        }
    }

    /// As `*self = value`, in the way of `Put`.
    #[inline(always)]
    pub fn set(&mut self, value: Self) {
        let value = ManuallyDrop::new(value);
        if !self.owns_nothing() {
            *self = Self::Null;
        }
        std::mem::forget(std::mem::replace(self, ManuallyDrop::into_inner(value)));
    }

    /// Most values own nothing, and a test for that is much quicker than a call to drop each.
    #[inline(always)]
    fn owns_nothing(&self) -> bool {
        match self {
            Self::Varchar(text) => !text.is_heap_allocated(),
            other => !matches!(other, Self::Array(_)),
        }
    }

    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    #[inline]
    pub fn is_true(&self) -> bool {
        matches!(self, Self::Boolean(true))
    }

    #[inline]
    pub fn as_time(&self) -> Option<Time> {
        if let Self::Timestamp(time) = self { Some(*time) } else { None }
    }

    #[inline]
    pub fn as_str(&self) -> Option<&str> {
        if let Self::Varchar(text) = self { Some(text) } else { None }
    }

    pub fn as_array(&self) -> Option<&[Self]> {
        if let Self::Array(elements) = self { Some(elements) } else { None }
    }

    /// What it points to, also if it shares that with its clones.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        const COUNTERS: usize = 2 * size_of::<usize>();
        match self {
            Self::Varchar(text) if text.is_heap_allocated() => COUNTERS + text.len(),
            Self::Array(elements) => {
                COUNTERS + elements.iter().map(|element| size_of::<Self>() + element.heap_bytes()).sum::<usize>()
            }
            _ => 0,
        }
    }

    /// Says nothing of an array's elements, or of a decimal's declared digits.
    pub fn ty(&self) -> Type {
        match self {
            Self::Null => Type::Null,
            Self::Boolean(_) => Type::Boolean,
            Self::BigInt(_) => Type::BigInt,
            Self::Double(_) => Type::Double,
            Self::Decimal(_) => Type::Decimal(None),
            Self::Varchar(_) => Type::Varchar,
            Self::Timestamp(_) => Type::Timestamp,
            Self::Date(_) => Type::Date,
            Self::Interval(_) => Type::Interval,
            Self::Inet(_) => Type::Inet,
            Self::Array(_) => Type::Null.array(),
        }
    }

    /// Equal, and also shown alike: `1.0` and `1.00` are equal but not identical.
    pub fn is_identical(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Double(a), Self::Double(b)) => a.to_bits() == b.to_bits(),
            (Self::Decimal(a), Self::Decimal(b)) => a.serialize() == b.serialize(),
            (Self::Interval(a), Self::Interval(b)) => a == b,
            (Self::Array(a), Self::Array(b)) => {
                a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| a.is_identical(b))
            }
            _ => self == other,
        }
    }

    /// The one value that stands for all that equal this one.
    #[must_use]
    pub fn canonical(&self) -> Self {
        match self {
            Self::Double(number) => Self::Double(if number.is_nan() { f64::NAN } else { number + 0.0 }),
            Self::Decimal(number) => Self::Decimal(number.normalize()),
            Self::Interval(interval) => {
                i64::try_from(interval.nominal()).map_or(self.clone(), |length| Self::Interval(Interval::of(length)))
            }
            Self::Array(array) => Array::new(array.iter().map(Self::canonical)).map_or(self.clone(), Self::Array),
            _ => self.clone(),
        }
    }

    fn type_order(&self) -> u8 {
        match self {
            Self::Boolean(_) => 0,
            Self::BigInt(_) => 1,
            Self::Double(_) => 2,
            Self::Decimal(_) => 3,
            Self::Varchar(_) => 4,
            Self::Timestamp(_) => 5,
            Self::Date(_) => 6,
            Self::Interval(_) => 7,
            Self::Inet(_) => 8,
            Self::Array(_) => 9,
            Self::Null => u8::MAX,
        }
    }
}

impl Clone for Value {
    #[inline(always)]
    #[allow(unsafe_code, reason = "one copy of three words is much quicker than a jump to a copy for each kind")]
    fn clone(&self) -> Self {
        match self {
            Self::Varchar(text) if text.is_heap_allocated() => std::mem::forget(text.clone()),
            Self::Array(array) => std::mem::forget(array.clone()),
            _ => {}
        }
        // SAFETY: whatever it points to has just counted one more owner.
        unsafe { std::ptr::read(self) }
    }
}

impl Ord for Value {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::BigInt(a), Self::BigInt(b)) | (Self::Timestamp(Time(a)), Self::Timestamp(Time(b))) => a.cmp(b),
            _ => self.cmp_any(other),
        }
    }
}

impl Value {
    fn cmp_any(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::BigInt(a), Self::BigInt(b)) => a.cmp(b),
            (Self::Double(a), Self::Double(b)) => a.partial_cmp(b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan())),
            (Self::Timestamp(a), Self::Timestamp(b)) => a.cmp(b),
            (Self::Varchar(a), Self::Varchar(b)) => a.cmp(b),
            (Self::Boolean(a), Self::Boolean(b)) => a.cmp(b),
            (Self::Decimal(a), Self::Decimal(b)) => decimal::compare(a, b),
            (Self::Date(a), Self::Date(b)) => a.cmp(b),
            (Self::Interval(a), Self::Interval(b)) => a.nominal().cmp(&b.nominal()),
            (Self::Inet(a), Self::Inet(b)) => a.cmp(b),
            (Self::Array(a), Self::Array(b)) => a.cmp(b),
            _ => self.type_order().cmp(&other.type_order()),
        }
    }
}

impl PartialOrd for Value {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Varchar(a), Self::Varchar(b)) => a == b,
            _ => self.cmp(other).is_eq(),
        }
    }
}

impl Eq for Value {}

impl Hash for Value {
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Varchar(text) => text.hash(state),
            Self::BigInt(number) => number.hash(state),
            _ => KeyHash(0).and(self).hash(state),
        }
    }
}

/// The value's text; `NULL` for a NULL.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.pad("NULL"),
            Self::Boolean(value) => value.fmt(f),
            Self::BigInt(value) => value.fmt(f),
            Self::Double(value) if value.is_infinite() => f.pad(if *value > 0.0 { "Infinity" } else { "-Infinity" }),
            Self::Double(value) => {
                let mut digits = ryu::Buffer::new();
                let text = digits.format(*value);
                f.pad(text.strip_suffix(".0").unwrap_or(text))
            }
            Self::Decimal(value) => value.fmt(f),
            Self::Varchar(value) => f.pad(value),
            Self::Timestamp(value) => value.fmt(f),
            Self::Date(value) => value.fmt(f),
            Self::Interval(value) => value.fmt(f),
            Self::Inet(value) => value.fmt(f),
            Self::Array(value) => value.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_hash_alike() {
        let pairs = [
            (Value::Double(0.0), Value::Double(-0.0)),
            (Value::Double(f64::NAN), Value::Double(-f64::NAN)),
            (Value::Decimal(Decimal::new(10, 1)), Value::Decimal(Decimal::new(100, 2))),
            (Value::Interval(Interval { months: 1, micros: 0 }), Value::Interval(Interval::of(30 * crate::DAY))),
        ];
        for (a, b) in pairs {
            assert_eq!(a, b);
            assert_eq!(KeyHash::of([&a]), KeyHash::of([&b]));
            assert!(!a.is_identical(&b));
            assert!(a.canonical().is_identical(&b.canonical()));
        }
    }

    #[test]
    fn nan_and_null_sort_last() {
        assert!(Value::Double(f64::INFINITY) < Value::Double(f64::NAN));
        assert!(Value::Double(f64::NAN) < Value::Null);
    }

    #[test]
    fn a_value_is_three_words() {
        assert_eq!(size_of::<Value>(), 24);
    }
}
