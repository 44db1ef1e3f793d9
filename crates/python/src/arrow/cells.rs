//! Reads an Arrow array of any type row by row.

use std::borrow::Cow;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrowPrimitiveType, RecordBatch, downcast_dictionary_array, downcast_run_array};
use arrow_schema::{DataType, Field, IntervalUnit, TimeUnit};
use epzilla_model::{DAY, Date, Interval, Micros, SECOND, Time, Value};
use rust_decimal::Decimal;

use crate::cell::Cell;

pub type Cells<'a> = Box<dyn Fn(usize) -> Cell<'a> + 'a>;

/// Each row as an object. `members` are keys, each with the place of its column.
pub fn records<'a>(batch: &'a RecordBatch, members: &[(&'a str, usize)]) -> Cells<'a> {
    object(members.iter().map(|&(key, place)| (key, column(batch, place))).collect())
}

pub fn column(batch: &RecordBatch, place: usize) -> Cells<'_> {
    cells(batch.schema_ref().field(place), batch.column(place))
}

/// An extension type shows only in the `field`.
pub fn cells<'a>(field: &Field, array: &'a dyn Array) -> Cells<'a> {
    let cells = present(field, array);
    match array.nulls().filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => Box::new(move |row| if nulls.is_null(row) { Cell::NULL } else { cells(row) }),
        None => cells,
    }
}

/// For the rows that are not NULL.
fn present<'a>(field: &Field, array: &'a dyn Array) -> Cells<'a> {
    macro_rules! by_row {
        ($typed:expr, $make:expr) => {{
            let typed = $typed;
            Box::new(move |row| $make(typed.value(row)))
        }};
    }
    macro_rules! list {
        ($element:expr, $list:expr, |$typed:ident, $row:ident| $length:expr) => {{
            let ($typed, elements) = ($list, cells($element, $list.values()));
            Box::new(move |$row| {
                let start = $typed.value_offsets()[$row] as usize;
                Cell::List((start..start + $length as usize).map(&elements).collect())
            })
        }};
    }
    let (text, bytes) = (|text: &'a str| Cell::Text(text.into()), |bytes| Cell::Text(Cell::bytes(bytes)));
    match array.data_type() {
        DataType::Null => Box::new(|_| Cell::NULL),
        DataType::Boolean => by_row!(array.as_boolean(), |truth| Cell::Value(Value::Boolean(truth))),
        DataType::Int8 => each::<Int8Type>(array, integer),
        DataType::Int16 => each::<Int16Type>(array, integer),
        DataType::Int32 => each::<Int32Type>(array, integer),
        DataType::Int64 => each::<Int64Type>(array, integer),
        DataType::UInt8 => each::<UInt8Type>(array, integer),
        DataType::UInt16 => each::<UInt16Type>(array, integer),
        DataType::UInt32 => each::<UInt32Type>(array, integer),
        DataType::UInt64 => each::<UInt64Type>(array, integer),
        DataType::Float16 => each::<Float16Type>(array, |number| single(number.to_f32())),
        DataType::Float32 => each::<Float32Type>(array, single),
        DataType::Float64 => each::<Float64Type>(array, Cell::double),
        &DataType::Decimal32(_, scale) => each::<Decimal32Type>(array, move |it| decimal(it.into(), scale)),
        &DataType::Decimal64(_, scale) => each::<Decimal64Type>(array, move |it| decimal(it.into(), scale)),
        &DataType::Decimal128(_, scale) => each::<Decimal128Type>(array, move |it| decimal(it, scale)),
        &DataType::Decimal256(_, scale) => each::<Decimal256Type>(array, move |it| {
            it.to_i128().map_or_else(|| digits(it, scale), |it| decimal(it, scale))
        }),
        DataType::Utf8 => by_row!(array.as_string::<i32>(), text),
        DataType::LargeUtf8 => by_row!(array.as_string::<i64>(), text),
        DataType::Utf8View => by_row!(array.as_string_view(), text),
        DataType::Binary => by_row!(array.as_binary::<i32>(), bytes),
        DataType::LargeBinary => by_row!(array.as_binary::<i64>(), bytes),
        DataType::BinaryView => by_row!(array.as_binary_view(), bytes),
        DataType::FixedSizeBinary(16) if field.extension_type_name() == Some("arrow.uuid") => {
            by_row!(array.as_fixed_size_binary(), uuid)
        }
        DataType::FixedSizeBinary(_) => by_row!(array.as_fixed_size_binary(), bytes),
        DataType::Timestamp(unit, zone) => {
            let counts = time_counts(array, *unit);
            Box::new(move |row| match Time(micros(counts[row], *unit)) {
                time if !(Time::EARLIEST..=Time::LATEST).contains(&time) => text("a time outside the years 1 to 9999"),
                time if zone.is_some() => Cell::Value(Value::Timestamp(time)),
                clock => Cell::Clock(clock),
            })
        }
        DataType::Date32 => each::<Date32Type>(array, |days| Cell::Value(Value::Date(Date(days)))),
        DataType::Date64 => {
            each::<Date64Type>(array, |it| Cell::Value(Value::Date(Time(micros(it, TimeUnit::Millisecond)).date())))
        }
        // A time of day is the span since midnight, which can be added to a date.
        DataType::Time32(TimeUnit::Second) => span::<Time32SecondType>(array, TimeUnit::Second),
        DataType::Time32(unit) => span::<Time32MillisecondType>(array, *unit),
        DataType::Time64(TimeUnit::Nanosecond) => span::<Time64NanosecondType>(array, TimeUnit::Nanosecond),
        DataType::Time64(unit) => span::<Time64MicrosecondType>(array, *unit),
        DataType::Duration(unit @ TimeUnit::Second) => span::<DurationSecondType>(array, *unit),
        DataType::Duration(unit @ TimeUnit::Millisecond) => span::<DurationMillisecondType>(array, *unit),
        DataType::Duration(unit @ TimeUnit::Microsecond) => span::<DurationMicrosecondType>(array, *unit),
        DataType::Duration(unit @ TimeUnit::Nanosecond) => span::<DurationNanosecondType>(array, *unit),
        DataType::Interval(IntervalUnit::YearMonth) => each::<IntervalYearMonthType>(array, |it| interval(it, 0, 0)),
        DataType::Interval(IntervalUnit::DayTime) => {
            each::<IntervalDayTimeType>(array, |it| interval(0, it.days, i64::from(it.milliseconds) * 1000))
        }
        DataType::Interval(IntervalUnit::MonthDayNano) => {
            each::<IntervalMonthDayNanoType>(array, |it| interval(it.months, it.days, it.nanoseconds / 1000))
        }
        DataType::List(it) => list!(it, array.as_list::<i32>(), |list, row| list.value_length(row)),
        DataType::LargeList(it) => list!(it, array.as_list::<i64>(), |list, row| list.value_length(row)),
        DataType::ListView(it) => list!(it, array.as_list_view::<i32>(), |list, row| list.value_size(row)),
        DataType::LargeListView(it) => list!(it, array.as_list_view::<i64>(), |list, row| list.value_size(row)),
        DataType::FixedSizeList(element, size) => {
            let (elements, size) = (cells(element, array.as_fixed_size_list().values()), *size as usize);
            Box::new(move |row| Cell::List((row * size..(row + 1) * size).map(&elements).collect()))
        }
        DataType::Struct(fields) => {
            let columns = fields.iter().zip(array.as_struct().columns()).map(|(field, column)| cells(field, column));
            object(fields.iter().map(|field| field.name().as_str()).zip(columns).collect())
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let (fields, ends) = (map.entries().fields(), map.value_offsets());
            let (keys, values) = (cells(&fields[0], map.keys()), cells(&fields[1], map.values()));
            Box::new(move |row| {
                Cell::Object(
                    (ends[row] as usize..ends[row + 1] as usize).map(|at| (key(keys(at)), values(at))).collect(),
                )
            })
        }
        DataType::Union(fields, _) => {
            let union = array.as_union();
            let kinds = Vec::from_iter(fields.iter().map(|(id, field)| (id, cells(field, union.child(id)))));
            Box::new(move |row| {
                let kind = kinds.iter().find(|(id, _)| *id == union.type_id(row));
                kind.map_or(Cell::NULL, |(_, cells)| cells(union.value_offset(row)))
            })
        }
        DataType::Dictionary(..) => downcast_dictionary_array! {
            array => {
                let values = cells(field, array.values());
                Box::new(move |row| array.key(row).map_or(Cell::NULL, &values))
            },
            other => unreachable!("{other} is no dictionary"),
        },
        DataType::RunEndEncoded(_, field) => downcast_run_array! {
            array => {
                let values = cells(field, array.values());
                Box::new(move |row| values(array.get_physical_index(row)))
            },
            other => unreachable!("{other} has no runs"),
        },
    }
}

fn each<'a, T: ArrowPrimitiveType>(array: &'a dyn Array, make: impl Fn(T::Native) -> Cell<'a> + 'a) -> Cells<'a> {
    let values = array.as_primitive::<T>().values();
    Box::new(move |row| make(values[row]))
}

fn object<'a>(members: Vec<(&'a str, Cells<'a>)>) -> Cells<'a> {
    Box::new(move |row| Cell::Object(members.iter().map(|(key, cells)| ((*key).into(), cells(row))).collect()))
}

fn key(cell: Cell<'_>) -> Cow<'_, str> {
    if let Cell::Text(text) = cell {
        return text;
    }
    let mut json = Vec::new();
    cell.write(&mut Default::default(), &mut json);
    String::from_utf8_lossy(&json).trim_matches('"').to_owned().into()
}

fn uuid<'a>(bytes: &[u8]) -> Cell<'a> {
    Cell::Text([0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&bytes[part])).join("-").into())
}

fn integer<'a>(number: impl Into<i128>) -> Cell<'a> {
    let number = number.into();
    number.try_into().map_or_else(|_| decimal(number, 0), |number| Cell::Value(Value::BigInt(number)))
}

/// By the digits that it shows, so that a 0.1 is not greater than 0.1.
fn single<'a>(number: f32) -> Cell<'a> {
    Cell::double(zmij::Buffer::new().format(number).parse().unwrap_or(number.into()))
}

fn decimal<'a>(mantissa: i128, scale: i8) -> Cell<'a> {
    let number = u32::try_from(scale).ok().and_then(|scale| Decimal::try_from_i128_with_scale(mantissa, scale).ok());
    number.map_or_else(|| digits(mantissa, scale), |number| Cell::Value(Value::Decimal(number)))
}

fn digits<'a>(mantissa: impl std::fmt::Display, scale: i8) -> Cell<'a> {
    Cell::Digits(format!("{mantissa}e{}", -i16::from(scale)))
}

fn span<'a, T: ArrowPrimitiveType<Native: Into<i64>>>(array: &'a dyn Array, unit: TimeUnit) -> Cells<'a> {
    each::<T>(array, move |count| interval(0, 0, micros(count.into(), unit)))
}

fn interval<'a>(months: i32, days: i32, micros: Micros) -> Cell<'a> {
    Cell::Value(Value::Interval(Interval {
        months,
        micros: i64::from(days).saturating_mul(DAY).saturating_add(micros),
    }))
}

pub fn time_counts(array: &dyn Array, unit: TimeUnit) -> &[i64] {
    match unit {
        TimeUnit::Second => array.as_primitive::<TimestampSecondType>().values(),
        TimeUnit::Millisecond => array.as_primitive::<TimestampMillisecondType>().values(),
        TimeUnit::Microsecond => array.as_primitive::<TimestampMicrosecondType>().values(),
        TimeUnit::Nanosecond => array.as_primitive::<TimestampNanosecondType>().values(),
    }
}

#[inline]
pub fn micros(count: i64, unit: TimeUnit) -> Micros {
    match unit {
        TimeUnit::Second => count.saturating_mul(SECOND),
        TimeUnit::Millisecond => count.saturating_mul(1000),
        TimeUnit::Microsecond => count,
        TimeUnit::Nanosecond => count.div_euclid(1000),
    }
}
