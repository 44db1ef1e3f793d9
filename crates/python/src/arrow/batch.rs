//! Turns an Arrow batch into the engine's columns, as long as every value fits without a doubt.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, GenericStringArray, OffsetSizeTrait, RecordBatch};
use arrow_schema::{DataType, Field};
use epzilla_formats::Names;
use epzilla_model::read::{self, Step, TimeReader, fit_decimal, quote};
use epzilla_model::{Batch, Column, ColumnDef, Derivation, Name, Origin, Schema, Time, Type, Value};
use epzilla_sql::did_you_mean;

use super::cells::{cells, micros, time_counts};
use crate::cell::{Cell, clocks};

const NAMES_LISTED: usize = 20;

/// Where a batch has what a declared column reads.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub column: usize,
    /// What that column must be called for the reader of JSON to find it.
    pub key: &'a str,
    /// From there to the value.
    steps: &'a [Step],
}

/// One for each declared column that is read and is there. Names match as those in the header of a CSV file do.
pub fn places<'a>(header: &[String], schema: &'a Schema) -> Result<Vec<Option<Place<'a>>>, String> {
    let names = Names::new(header);
    // `a.b` is a column of that very name, or else the field of a column `a`, or else a column such as `a_b`.
    let is_nested = |def: &ColumnDef| match names.find(def.field()).first() {
        Some(&flat) => !Name::new(def.field()).is(&header[flat]) && !names.find(def.outermost_key()).is_empty(),
        None => true,
    };
    let place = |def: &'a ColumnDef| {
        let (key, steps) = match &def.from {
            _ if !def.is_read() => return Ok(None),
            Some(path) if is_nested(def) => (def.outermost_key(), &path.steps()[1..]),
            _ => (def.field(), &[][..]),
        };
        match *names.find(key) {
            [column] => Ok(Some(Place { column, key, steps })),
            [] if schema.read.lets_input_lack(def) => Ok(None),
            [] => Err(lack(def, key, header)),
            [one, other, ..] => {
                Err(format!("both {} and {} could be {key}", quote(&header[one]), quote(&header[other])))
            }
        }
    };
    schema.columns.iter().map(place).collect()
}

fn lack(def: &ColumnDef, key: &str, header: &[String]) -> String {
    let listed = Vec::from_iter(header.iter().take(NAMES_LISTED).map(|name| quote(name))).join(", ");
    let help = match (def.why_it_must_be_given(), did_you_mean(key, header)) {
        (Some(reason), _) => reason.into(),
        (None, Some(near)) => format!("if it is {}, rename that, or name it with FROM", quote(near)),
        (None, None) => format!("it has {listed}{}", if header.len() > NAMES_LISTED { ", ..." } else { "" }),
    };
    format!("it has no column {}\n  help: {help}", quote(key))
}

/// `None` if the reader of JSON must judge some value.
pub fn typed(batch: &RecordBatch, schema: &Schema, places: &[Option<Place>], first_line: u64) -> Option<Batch> {
    let nullstr = schema.read.nullstr.as_deref();
    if schema.keeps_records() || nullstr.is_some_and(|word| word.parse::<f64>().is_ok()) {
        return None;
    }
    let (rows, zone) = (batch.num_rows(), clocks(schema).ok()?.zone);
    let mut typed = Batch::new(schema, rows);
    typed.origins.extend((first_line..).take(rows).map(|line| Origin { input: 0, line }));
    for ((def, place), column) in schema.columns.iter().zip(places).zip(&mut typed.columns) {
        let Some(place) = place else {
            (0..rows).for_each(|_| column.push(Value::Null));
            continue;
        };
        let times = TimeReader { format: def.format.clone(), zone: zone.clone() };
        let (field, array) = (batch.schema_ref().field(place.column), batch.column(place.column));
        Fitter { times, nullstr, token: Vec::new() }.fill(column, &def.ty, field, array, place.steps)?;
        if def.why_it_must_be_given().is_some() && column.null_rows().next().is_some() {
            return None;
        }
    }
    if !schema.columns.iter().all(ColumnDef::is_read) {
        typed = derived(&typed, schema)?;
    }
    typed.check(&schema.columns).ok().map(|()| typed)
}

fn derived(read: &Batch, schema: &Schema) -> Option<Batch> {
    let (derivation, mut whole, mut values) = (Derivation::of(schema), Batch::new(schema, read.len()), Vec::new());
    for (row, origin) in read.origins.iter().enumerate() {
        values.extend(read.row(row));
        derivation.complete(&mut values, &Value::Null).ok()?;
        whole.push(*origin, values.drain(..));
    }
    Some(whole)
}

/// Gives cells the type of one column.
struct Fitter<'a> {
    times: TimeReader,
    nullstr: Option<&'a str>,
    token: Vec<u8>,
}

impl Fitter<'_> {
    fn fill<'a>(
        &mut self,
        column: &mut Column,
        ty: &Type,
        mut field: &'a Field,
        mut array: &'a dyn Array,
        steps: &[Step],
    ) -> Option<()> {
        let mut outer_nulls = Vec::new();
        for step in steps {
            let Step::Key(key) = step else { return None };
            outer_nulls.extend(array.nulls().filter(|nulls| nulls.null_count() > 0));
            let object = array.as_struct_opt()?;
            let (place, member) = object.fields().find(key)?;
            (field, array) = (&**member, &**object.column(place));
        }
        if outer_nulls.is_empty() && array.null_count() == 0 && self.copy(column, ty, array).is_some() {
            return Some(());
        }
        let cells = cells(field, array);
        for row in 0..array.len() {
            match if outer_nulls.iter().any(|nulls| nulls.is_null(row)) { Cell::NULL } else { cells(row) } {
                Cell::Text(text) if *ty == Type::Varchar && self.nullstr != Some(&text) => column.push_text(&text),
                cell => column.push(self.fit(cell, ty)?),
            }
        }
        Some(())
    }

    /// For an array without NULLs, if it is laid out as the column is.
    fn copy(&self, column: &mut Column, ty: &Type, array: &dyn Array) -> Option<()> {
        match (array.data_type(), ty) {
            (DataType::Int64, Type::BigInt) => column.extend_integers(array.as_primitive::<Int64Type>().values()),
            (DataType::Float64, Type::Double) => {
                let numbers = array.as_primitive::<Float64Type>().values();
                if numbers.iter().fold(false, |found, number| found | number.is_nan()) {
                    return None;
                }
                column.extend_doubles(numbers.iter().copied());
            }
            (&DataType::Timestamp(unit, ref zone), Type::Timestamp) if zone.is_some() || self.times.zone.is_none() => {
                let times = time_counts(array, unit).iter().map(|&count| Time(micros(count, unit)));
                column.extend_times(&Vec::from_iter(times));
            }
            (DataType::Int64, Type::Timestamp) => {
                let (counts, mut times) = (array.as_primitive::<Int64Type>().values(), vec![Time(0); array.len()]);
                if self.times.epochs(counts, &mut times) < times.len() {
                    return None;
                }
                column.extend_times(&times);
            }
            (DataType::Utf8, Type::Varchar) if self.nullstr.is_none() => copy_texts(column, array.as_string::<i32>())?,
            (DataType::LargeUtf8, Type::Varchar) if self.nullstr.is_none() => {
                copy_texts(column, array.as_string::<i64>())?
            }
            _ => return None,
        }
        Some(())
    }

    fn fit(&mut self, cell: Cell, ty: &Type) -> Option<Value> {
        match (cell, ty) {
            (Cell::Text(text), _) if self.nullstr == Some(&text) => Some(Value::Null),
            (Cell::Value(Value::Decimal(number)), &Type::Decimal(Some((precision, scale)))) => {
                fit_decimal(number, precision, scale).ok().map(Value::Decimal)
            }
            (Cell::Value(value), ty) if value.is_null() || value.ty() == *ty => Some(value),
            (Cell::Value(Value::BigInt(number)), Type::Double) => Some(Value::Double(number as f64)),
            (Cell::Value(number), ty) if number.ty().is_numeric() && !matches!(ty, Type::Array(_)) => {
                self.token.clear();
                Cell::Value(number).write(&mut Default::default(), &mut self.token);
                let token = str::from_utf8(&self.token).ok().filter(|token| !token.starts_with('"'))?;
                read::parse_with(ty, token, &self.times).ok()
            }
            (Cell::Clock(clock), Type::Timestamp) => self.times.of_clock(clock).map(Value::Timestamp),
            (Cell::Clock(clock), Type::Date) => Some(Value::Date(clock.date())),
            // How a text is read as a number depends on the stream's options.
            (Cell::Text(text), ty) if !ty.is_numeric() && !matches!(ty, Type::Array(_)) => {
                read::parse_with(ty, &text, &self.times).ok()
            }
            (Cell::List(cells), Type::Array(element)) if self.nullstr.is_none() => {
                let elements = cells.into_iter().map(|cell| self.fit(cell, element)).collect::<Option<Vec<_>>>()?;
                epzilla_model::Array::new(elements).ok().map(Value::Array)
            }
            _ => None,
        }
    }
}

fn copy_texts<O: OffsetSizeTrait>(column: &mut Column, texts: &GenericStringArray<O>) -> Option<()> {
    let (start, ends) = texts.value_offsets().split_first()?;
    let ends = Vec::from_iter(ends.iter().map(|end| end.as_usize() - start.as_usize()));
    column.extend_texts(str::from_utf8(&texts.value_data()[start.as_usize()..][..*ends.last()?]).ok()?, &ends);
    Some(())
}
