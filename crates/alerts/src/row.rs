//! The values of an alert or a reject.

use std::borrow::Cow;

use bytes::Bytes;
use epzilla_model::{Array, Value, codec};
use serde::{Deserialize, Serialize, Serializer};

/// Stored formats hold a variant's index: add new ones at the end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cell<V = Value> {
    Value(V),
    /// A value that was stored as JSON text, which does not tell its SQL type.
    Json(Box<str>),
}

/// One cell for each column of a header, encoded. The same values give the same bytes on every host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row(pub(crate) Bytes);

impl Row {
    pub fn of(values: &[Value]) -> Self {
        Self(codec::encode(&Values(values)).into())
    }

    /// The rows share one allocation. One that is the very slice before it is encoded once.
    pub fn of_each<'a>(rows: impl Iterator<Item = &'a [Value]>) -> Vec<Self> {
        let (mut bytes, mut ranges) = (Vec::new(), Vec::with_capacity(rows.size_hint().0));
        let (mut last, mut start) = (None::<&[Value]>, 0);
        for row in rows {
            if !last.is_some_and(|last| std::ptr::eq(last, row)) {
                (last, start) = (Some(row), bytes.len());
                codec::encode_into(&mut bytes, &Values(row));
            }
            ranges.push(start..bytes.len());
        }
        let bytes = Bytes::from(bytes);
        ranges.into_iter().map(|range| Self(bytes.slice(range))).collect()
    }

    pub fn of_cells(cells: &[Cell]) -> Self {
        Self(codec::encode(&cells).into())
    }

    pub fn cells(&self) -> Result<Vec<Cell>, codec::Error> {
        codec::decode(&self.0)
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

/// Is encoded as a `Vec<Cell>`.
struct Values<'a>(&'a [Value]);

impl Serialize for Values<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|value| Cell::Value(with_one_nan(value))))
    }
}

/// Processors differ in the bits of the NaN that they compute, and replicas compare their rows byte for byte.
#[inline]
fn with_one_nan(value: &Value) -> Cow<'_, Value> {
    match value {
        Value::Double(number) if number.is_nan() => Cow::Owned(Value::Double(f64::NAN)),
        Value::Array(elements) if elements.iter().any(has_nan) => {
            let array = Array::new(elements.iter().map(|element| with_one_nan(element).into_owned()));
            array.map_or(Cow::Borrowed(value), |array| Cow::Owned(Value::Array(array)))
        }
        _ => Cow::Borrowed(value),
    }
}

fn has_nan(value: &Value) -> bool {
    match value {
        Value::Double(number) => number.is_nan(),
        Value::Array(elements) => elements.iter().any(has_nan),
        _ => false,
    }
}
