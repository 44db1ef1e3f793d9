//! The alerts of one trigger as an Arrow batch.

use std::sync::Arc;

use arrow_array::builder::{NullBufferBuilder, OffsetBufferBuilder};
use arrow_array::*;
use arrow_schema::{ArrowError, DECIMAL128_MAX_PRECISION, Field};
use epzilla_model::{Alert, Name, Type, Value};
use rust_decimal::Decimal;

use crate::object::length;

/// The selected columns, and then each alert's time, id and change.
pub fn batch(
    names: &[Name],
    types: &[Type],
    alerts: &[&Alert],
    changes: Option<&[&str]>,
) -> Result<RecordBatch, ArrowError> {
    let mut columns = Vec::new();
    for (place, (name, ty)) in names.iter().zip(types).enumerate() {
        let values = Vec::from_iter(alerts.iter().map(|alert| &alert.row[place]));
        columns.push((name.to_string(), array(ty, &values)?, true));
    }
    let times = TimestampMicrosecondArray::from_iter(alerts.iter().map(|alert| alert.time.map(|time| time.0)));
    let ids = LargeBinaryArray::from_iter_values(alerts.iter().map(|alert| alert.id().hex()));
    columns.push((free_name("alert_time", names), Arc::new(times.with_timezone("UTC")), true));
    columns.push((free_name("alert_id", names), Arc::new(LargeStringArray::try_from_binary(ids)?), true));
    if let Some(changes) = changes {
        columns.push((free_name("alert_change", names), Arc::new(LargeStringArray::from_iter_values(changes)), true));
    }
    RecordBatch::try_from_iter_with_nullable(columns)
}

fn free_name(wanted: &str, taken: &[Name]) -> String {
    if taken.iter().any(|name| name.is(wanted)) { free_name(&format!("{wanted}_"), taken) } else { wanted.into() }
}

fn array(ty: &Type, values: &[&Value]) -> Result<ArrayRef, ArrowError> {
    macro_rules! each {
        ($pattern:pat => $result:expr) => {
            values.iter().map(|value| if let $pattern = value { Some($result) } else { None })
        };
    }
    Ok(match ty {
        Type::Null => Arc::new(NullArray::new(values.len())),
        Type::Boolean => Arc::new(BooleanArray::from_iter(each!(Value::Boolean(truth) => *truth))),
        Type::BigInt => Arc::new(Int64Array::from_iter(each!(Value::BigInt(number) => *number))),
        Type::Double => Arc::new(Float64Array::from_iter(each!(Value::Double(number) => *number))),
        Type::Decimal(declared) => decimals(*declared, Vec::from_iter(each!(Value::Decimal(number) => *number)))?,
        Type::Varchar => Arc::new(LargeStringArray::from_iter(values.iter().map(|value| value.as_str()))),
        Type::Inet => Arc::new(LargeStringArray::from_iter(each!(Value::Inet(inet) => inet.to_string()))),
        Type::Timestamp => {
            Arc::new(TimestampMicrosecondArray::from_iter(each!(Value::Timestamp(time) => time.0)).with_timezone("UTC"))
        }
        Type::Date => Arc::new(Date32Array::from_iter(each!(Value::Date(date) => date.0))),
        Type::Interval => Arc::new(DurationMicrosecondArray::from_iter(each!(Value::Interval(it) => length(*it)))),
        Type::Array(element) => {
            let (mut ends, mut nulls) = (OffsetBufferBuilder::new(values.len()), NullBufferBuilder::new(values.len()));
            let mut elements = Vec::new();
            for list in values.iter().map(|value| value.as_array()) {
                nulls.append(list.is_some());
                ends.push_length(list.map_or(0, <[_]>::len));
                elements.extend(list.into_iter().flatten());
            }
            let elements = array(element, &elements)?;
            let field = Arc::new(Field::new_list_field(elements.data_type().clone(), true));
            Arc::new(LargeListArray::try_new(field, ends.finish(), elements, nulls.finish())?)
        }
    })
}

/// A computed decimal has no declared digits, so the column gets as many places as its longest has and as fit.
fn decimals(declared: Option<(u8, u8)>, numbers: Vec<Option<Decimal>>) -> Result<ArrayRef, ArrowError> {
    let most = |digits: fn(&Decimal) -> u32| numbers.iter().flatten().map(digits).max().unwrap_or(0) as u8;
    let places = most(Decimal::scale);
    let whole = most(|it| (it.mantissa().unsigned_abs().checked_ilog10().unwrap_or(0) + 1).saturating_sub(it.scale()));
    let (precision, scale) = declared
        .filter(|&(precision, scale)| places <= scale && whole + scale <= precision)
        .unwrap_or((DECIMAL128_MAX_PRECISION, places.min(DECIMAL128_MAX_PRECISION - whole)));
    let mantissa = |number: Decimal| {
        let number = number.round_dp(scale.into());
        number.mantissa() * 10_i128.pow(u32::from(scale) - number.scale())
    };
    let array = Decimal128Array::from_iter(numbers.into_iter().map(|number| number.map(mantissa)));
    Ok(Arc::new(array.with_precision_and_scale(precision, scale as i8)?))
}
