//! A few values in the room of one: most keys have a single column, and need no allocation.

use std::ops::{Deref, DerefMut};

use epzilla_model::Value;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// It is stored as a list.
#[derive(Clone)]
pub enum Packed {
    One(Value),
    Others(Box<[Value]>),
}

impl Packed {
    #[inline(always)]
    pub fn of(columns: &[usize], row: &[Value]) -> Self {
        match *columns {
            [] => Self::Others(Box::default()),
            [column] => Self::One(row[column].clone()),
            _ => Self::Others(columns.iter().map(|&column| row[column].clone()).collect()),
        }
    }

    /// Whether it equals `Self::of(columns, row)`.
    #[inline(always)]
    pub fn is_in(&self, columns: &[usize], row: &[Value]) -> bool {
        match self {
            Self::One(value) => *value == row[columns[0]],
            Self::Others(values) => values.iter().zip(columns).all(|(value, &column)| *value == row[column]),
        }
    }
}

impl From<Vec<Value>> for Packed {
    fn from(values: Vec<Value>) -> Self {
        <[Value; 1]>::try_from(values).map_or_else(|values| Self::Others(values.into()), |[value]| Self::One(value))
    }
}

impl Deref for Packed {
    type Target = [Value];

    #[inline(always)]
    fn deref(&self) -> &[Value] {
        match self {
            Self::One(value) => std::slice::from_ref(value),
            Self::Others(values) => values,
        }
    }
}

impl DerefMut for Packed {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [Value] {
        match self {
            Self::One(value) => std::slice::from_mut(value),
            Self::Others(values) => values,
        }
    }
}

impl Serialize for Packed {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (**self).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Packed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(Self::from)
    }
}
