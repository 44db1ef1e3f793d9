//! Events that come as values and not as text. They get the checks and the computed columns that reading would give.

use std::borrow::Cow;
use std::sync::Arc;

use epzilla_formats::Malformed;
use epzilla_formats::write::json;
use epzilla_model::read::{fit_decimal, quote};
use epzilla_model::{Batch, Column, ColumnDef, Derivation, Origin, Schema, Type, Value};

use super::{Events, Records};
use crate::{Error, Result};

/// A batch that fits as a whole is taken as it is, and any other row by row.
pub fn from_batch(schema: &Arc<Schema>, input: u32, mut batch: Batch) -> Result<(Events, Vec<Malformed>)> {
    if batch.columns.iter().any(|column| column.len() != batch.len()) {
        return Err(Error::Ragged(schema.name.clone()));
    }
    batch.origins.iter_mut().for_each(|origin| origin.input = input);
    let has_its_digits = |(def, column): (&ColumnDef, &Column)| {
        let Type::Decimal(Some((precision, scale))) = def.ty else { return true };
        let limit = 10_u128.saturating_pow(precision.into());
        (0..column.len()).all(|row| match column.get(row) {
            Value::Decimal(number) => number.scale() == u32::from(scale) && number.mantissa().unsigned_abs() < limit,
            _ => true,
        })
    };
    if batch.check(&schema.columns).is_ok() && schema.columns.iter().zip(&batch.columns).all(has_its_digits) {
        return Ok((events(schema, batch), Vec::new()));
    }
    let mut rows = batch.origins.iter().enumerate().map(|(row, &origin)| (origin, batch.row(row).collect()));
    let is_whole = batch.columns.len() == schema.columns.len();
    Ok(fitted(schema, &mut rows, |row| batch.unreadable_in(row).filter(|_| is_whole).collect()))
}

pub fn from_rows(
    schema: &Arc<Schema>,
    rows: &mut dyn Iterator<Item = (Origin, Vec<Value>)>,
) -> (Events, Vec<Malformed>) {
    fitted(schema, rows, |_| Vec::new())
}

/// `unreadable` gives those columns for the number of a row.
fn fitted(
    schema: &Arc<Schema>,
    rows: &mut dyn Iterator<Item = (Origin, Vec<Value>)>,
    unreadable: impl Fn(usize) -> Vec<usize>,
) -> (Events, Vec<Malformed>) {
    let (mut batch, mut malformed, derivation) =
        (Batch::new(schema, rows.size_hint().0), Vec::new(), Derivation::of(schema));
    for (nth, (origin, given)) in rows.enumerate() {
        match complete(schema, &derivation, &given) {
            Ok(row) => {
                batch.mark_unreadable(batch.len(), unreadable(nth));
                batch.push(origin, row);
            }
            Err(message) => {
                malformed.push(Malformed {
                    origin,
                    row: batch.len(),
                    message,
                    record: list(&given),
                    is_evaluated: false,
                });
            }
        }
    }
    (events(schema, batch), malformed)
}

/// The values of all columns, from those of all or of the ones that are not computed.
fn complete(schema: &Schema, derivation: &Derivation, given: &[Value]) -> std::result::Result<Vec<Value>, String> {
    let is_whole = given.len() == schema.columns.len();
    let needed = schema.columns.iter().filter(|column| column.is_read()).count();
    if !is_whole && given.len() != needed {
        return Err(format!("{needed} values are expected, and the row has {}", given.len()));
    }
    let (mut given, mut row) = (given.iter(), Vec::with_capacity(schema.columns.len()));
    for column in &schema.columns {
        let value = if is_whole || column.is_read() { given.next() } else { None };
        let fitted = value.map_or(Ok(Value::Null), |value| fit(column, value));
        row.push(fitted.map_err(|cause| format!("column `{}`: {cause}", column.name))?);
    }
    if !is_whole {
        derivation.complete(&mut row, &Value::Null)?;
    }
    Ok(row)
}

fn fit(column: &ColumnDef, value: &Value) -> std::result::Result<Value, String> {
    match (value, &column.ty) {
        (Value::Null, _) if column.not_null => Err("it is NULL, and needs a value".into()),
        _ if !column.takes(value) => {
            Err(format!("the {} {} is no valid {}", value.ty(), quote(&value.to_string()), column.ty))
        }
        (Value::Decimal(number), Type::Decimal(Some((precision, scale)))) => {
            fit_decimal(*number, *precision, *scale).map(Value::Decimal)
        }
        _ => Ok(value.clone()),
    }
}

/// As a JSON array, since there may be no telling which value is meant for which column.
fn list(values: &[Value]) -> String {
    let mut out = vec![b'['];
    for (index, value) in values.iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        json::value(value, &mut out);
    }
    out.push(b']');
    String::from_utf8_lossy(&out).into_owned()
}

fn events(schema: &Arc<Schema>, batch: Batch) -> Events {
    let batch = Arc::new(batch);
    Events { records: Arc::new(AsJson { schema: schema.clone(), batch: batch.clone() }), batch }
}

/// Writes a row only when a reject needs it.
struct AsJson {
    schema: Arc<Schema>,
    batch: Arc<Batch>,
}

impl Records for AsJson {
    fn text(&self, row: usize) -> Cow<'_, str> {
        let (names, mut out) = (self.schema.columns.iter().map(|column| &column.name), Vec::new());
        json::object(names.zip(self.batch.row(row)), &mut out, |value, out| json::value(&value, out));
        String::from_utf8_lossy(&out).into_owned().into()
    }
}
