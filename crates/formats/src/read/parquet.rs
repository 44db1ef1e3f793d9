//! A Parquet file as JSON Lines, so that paths, conversions, rejects and `infer` work as they do for JSON.
//!
//! A Parquet file is read from its end, which a pipe does not allow. So the input is first copied to a temporary file.

use std::io::{self, Cursor, Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use epzilla_model::{self as model, Date, Name, Schema, Time};
use foldhash::HashSet;
use parquet::basic::{ConvertedType, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::reader::RowIter;
use parquet::record::{Field, Row};
use parquet::schema::types::Type;

use super::{BLOCK_BYTES, json_of_double};

pub(super) struct JsonLines {
    rows: RowIter<'static>,
    /// Of the rows.
    ty: Type,
    text: Cursor<Vec<u8>>,
}

impl JsonLines {
    /// With a schema, the columns that it does not read are left out.
    pub fn open(mut input: impl Read, schema: Option<&Schema>) -> io::Result<Self> {
        let mut file = tempfile::tempfile()?;
        io::copy(&mut input, &mut file)?;
        guarded(|| {
            let reader = SerializedFileReader::new(file)?;
            let ty = wanted(reader.metadata().file_metadata().schema(), schema)?;
            let rows = RowIter::from_file_into(Box::new(reader)).project(Some(ty.clone()))?;
            Ok(Self { rows, ty, text: Cursor::default() })
        })
    }
}

/// The keys that lead to a column, and its type.
pub(super) type Typed = (Vec<String>, model::Type);

impl JsonLines {
    /// Those of the columns whose JSON would not show them: a string may look like a number, and a decimal like a double.
    pub fn types(&self) -> Vec<Typed> {
        let mut types = Vec::new();
        collect_types(&self.ty, &[], &mut types);
        types
    }
}

fn collect_types(group: &Type, keys: &[String], types: &mut Vec<Typed>) {
    for field in group.get_fields() {
        let keys = [keys, &[field.name().into()]].concat();
        match field.get_basic_info().converted_type() {
            ConvertedType::LIST => types.extend(scalar_type(inner(field)).map(|element| (keys, element.array()))),
            ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE => {}
            _ if field.get_basic_info().has_repetition()
                && field.get_basic_info().repetition() == Repetition::REPEATED => {}
            _ if field.is_group() => collect_types(field, &keys, types),
            _ => types.extend(scalar_type(field).map(|ty| (keys, ty))),
        }
    }
}

fn scalar_type(ty: &Type) -> Option<model::Type> {
    const MOST_DIGITS: u8 = 28;
    match (ty.get_basic_info().converted_type(), ty.is_primitive().then(|| ty.get_physical_type())?) {
        (ConvertedType::DECIMAL, _) => {
            let size = u8::try_from(ty.get_precision()).ok().zip(u8::try_from(ty.get_scale()).ok());
            Some(model::Type::Decimal(size.filter(|&(digits, _)| digits <= MOST_DIGITS)))
        }
        (_, Physical::BYTE_ARRAY) => Some(model::Type::Varchar),
        (_, Physical::FLOAT | Physical::DOUBLE) => Some(model::Type::Double),
        _ => None,
    }
}

impl Read for JsonLines {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.text.position() == self.text.get_ref().len() as u64 {
            let mut text = Vec::new();
            guarded(|| {
                while text.len() < BLOCK_BYTES
                    && let Some(row) = self.rows.next()
                {
                    write_row(&row?, &self.ty, &mut text)?;
                    text.push(b'\n');
                }
                Ok(())
            })?;
            self.text = Cursor::new(text);
        }
        self.text.read(out)
    }
}

/// The library panics on some damaged files.
fn guarded<T>(work: impl FnOnce() -> Result<T, ParquetError>) -> io::Result<T> {
    let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or(Err(ParquetError::General("it is damaged".into())));
    outcome.map_err(|error| {
        let cause = error.to_string().replace("Parquet error: ", "");
        if let Some((_, codec)) = cause.split_once("Disabled feature at compile time: ") {
            return io::Error::other(format!(
                "the Parquet file is compressed with {codec}; export it with Snappy, gzip, LZ4 or zstd"
            ));
        }
        io::Error::other(format!("the Parquet file cannot be read ({cause}); fetch or export it again"))
    })
}

/// The part of the file's columns that is read.
fn wanted(all: &Type, schema: Option<&Schema>) -> Result<Type, ParquetError> {
    let read = schema.iter().flat_map(|schema| &schema.columns).filter(|column| column.is_read());
    let names: HashSet<_> = read.flat_map(|column| [column.field(), column.outermost_key()]).map(Name::new).collect();
    let is_named = |field: &Arc<Type>| names.contains(&Name::new(field.name().trim()));
    if let Some(field) = all.get_fields().iter().find(|field| is_named(field) && has_interval(field)) {
        return Err(ParquetError::General(format!("`{}` is an INTERVAL, and must be a number or text", field.name())));
    }
    let takes_all = schema.is_none_or(Schema::keeps_records) || !all.get_fields().iter().any(is_named);
    let fields = all.get_fields().iter().filter(|field| is_named(field) || takes_all && !has_interval(field));
    Type::group_type_builder(all.name()).with_fields(fields.cloned().collect()).build()
}

/// The library cannot give that type in rows.
fn has_interval(ty: &Type) -> bool {
    ty.get_basic_info().converted_type() == ConvertedType::INTERVAL
        || ty.is_group() && ty.get_fields().iter().any(|field| has_interval(field))
}

fn write_row(row: &Row, ty: &Type, out: &mut Vec<u8>) -> io::Result<()> {
    out.push(b'{');
    for (nth, (name, value)) in row.get_column_iter().enumerate() {
        write_key(nth, name, out)?;
        write_value(value, ty.get_fields().get(nth).map_or(ty, |field| field), out)?;
    }
    out.write_all(b"}")
}

fn write_key(nth: usize, key: &str, out: &mut Vec<u8>) -> io::Result<()> {
    out.extend((nth > 0).then_some(b','));
    serde_json::to_writer(&mut *out, key)?;
    out.write_all(b":")
}

/// The type of a list's elements or of a map's values, past the groups that only wrap them.
fn inner(ty: &Type) -> &Type {
    if !matches!(ty.get_basic_info().converted_type(), ConvertedType::LIST | ConvertedType::MAP) {
        return ty;
    }
    let Some(repeated) = ty.get_fields().first() else { return ty };
    let is_map = ty.get_basic_info().converted_type() == ConvertedType::MAP;
    let is_wrapper = repeated.is_group() && (is_map || repeated.get_fields().len() == 1 && repeated.name() != "array");
    if is_wrapper { repeated.get_fields().last().unwrap_or(repeated) } else { repeated }
}

fn write_value(value: &Field, ty: &Type, out: &mut Vec<u8>) -> io::Result<()> {
    let logical = ty.get_basic_info().logical_type_ref();
    // A time that is not adjusted to UTC gets no zone here, so the option `timezone` applies.
    let instant = |micros: i64| match logical {
        _ if !(Time::EARLIEST..=Time::LATEST).contains(&Time(micros)) => format!("{micros} microseconds after 1970"),
        Some(LogicalType::Timestamp(it)) if !it.is_adjusted_to_u_t_c => Time(micros).to_string().replace('Z', ""),
        _ => Time(micros).to_string(),
    };
    let text = match (value, logical) {
        (Field::Group(row), _) if ty.is_group() => return write_row(row, ty, out),
        (Field::ListInternal(list), _) => {
            out.push(b'[');
            for (nth, element) in list.elements().iter().enumerate() {
                out.extend((nth > 0).then_some(b','));
                write_value(element, inner(ty), out)?;
            }
            return out.write_all(b"]");
        }
        (Field::MapInternal(map), _) => {
            out.push(b'{');
            for (nth, (key, value)) in map.entries().iter().enumerate() {
                write_key(nth, &if let Field::Str(key) = key { key.clone() } else { key.to_string() }, out)?;
                write_value(value, inner(ty), out)?;
            }
            return out.write_all(b"}");
        }
        (Field::Str(text), _) => return Ok(serde_json::to_writer(out, text)?),
        (Field::Double(number), _) => return write!(out, "{}", json_of_double(*number)),
        (Field::Float(number), _) if number.is_finite() => return write!(out, "{number:?}"),
        (Field::Float(number), _) => return write!(out, "{}", json_of_double((*number).into())),
        (Field::Float16(number), _) => return write!(out, "{}", json_of_double(number.to_f64())),
        (Field::Decimal(_), _) => return write!(out, "{}", value.to_string().trim_end_matches('.')),
        (Field::Long(nanos), Some(LogicalType::Timestamp(it))) if it.unit == TimeUnit::NANOS => {
            instant(nanos.div_euclid(1000))
        }
        (Field::TimestampMicros(micros), _) => instant(*micros),
        (Field::TimestampMillis(millis), _) => instant(millis.saturating_mul(1000)),
        (Field::Date(days), _) => Date(*days).to_string(),
        (Field::Long(nanos), Some(LogicalType::Time(_))) => time_of_day(nanos / 1000),
        (Field::TimeMicros(micros), _) => time_of_day(*micros),
        (Field::TimeMillis(millis), _) => time_of_day(i64::from(*millis) * 1000),
        (Field::Bytes(bytes), Some(LogicalType::Uuid)) if bytes.len() == 16 => {
            [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&bytes.data()[part])).join("-")
        }
        (Field::Bytes(bytes), _) => {
            str::from_utf8(bytes.data()).map_or_else(|_| hex::encode(bytes.data()), String::from)
        }
        (Field::Group(_), _) => value.to_string(),
        // NULL, a boolean or a whole number.
        _ => return write!(out, "{value}"),
    };
    Ok(serde_json::to_writer(out, &text)?)
}

fn time_of_day(micros: i64) -> String {
    Time(micros.rem_euclid(epzilla_model::DAY)).to_string()["1970-01-01T".len()..].replace('Z', "")
}
