//! Declares a stream that the rules do not, from its data.
//!
//! A file is inferred as `epzilla infer` does it. Arrow data and dicts have names and types already, and keep them. Only
//! the time column is left to find: `infer` chooses it from the first rows, and one pass over that column gives its disorder.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::sync::Arc;

use arrow_schema::DataType;
use epzilla::embedding::{self, literal};
use epzilla_formats::Reader;
use epzilla_formats::infer::{MAX_COLUMNS, infer};
use epzilla_model::{Batch, Micros, Name, Time, Type};
use epzilla_pipeline::Given;
use epzilla_sql::{Source, is_plain_name};
use pyo3::prelude::*;

use crate::arrow::cells;
use crate::cell::Cell;
use crate::data::{self, Content, Data, Part};
use crate::error::{self, bad_input};
use crate::watch::Watch;

const SAMPLE_ROWS: usize = 2000;
/// A nested object with more keys is one value: they are data, and not names.
const MOST_NESTED_KEYS: usize = 100;
const DECIMAL_DIGITS: u8 = 28;

pub struct Inferred {
    pub stream: String,
    pub table: String,
    pub has_time: bool,
}

pub fn declare(data: &mut Data, watch: &Watch) -> PyResult<Inferred> {
    let name = spelled(&data.name);
    if let Content::File(path) = &data.content {
        let (file, size) = data::open(path)?;
        let sketch = infer(Box::new(watch.meter(Some(size)).reading(file)));
        let mut sketch = sketch.map_err(|cause| bad_input(format_args!("cannot read {}: {cause}", path.display())))?;
        error::warn(sketch.doubts.iter().map(|doubt| format!("{}: {doubt}", path.display())))?;
        let names = embedding::column_names(&sketch.columns);
        let stream = embedding::declaration("STREAM", &name, &sketch, &names);
        let has_time = sketch.clock.take().is_some();
        return Ok(Inferred { stream, table: embedding::declaration("TABLE", &name, &sketch, &names), has_time });
    }
    data.keep(watch)?;
    let mut columns = columns(data, watch)?;
    let time = choose_time(data, &mut columns)?;
    let mut elements = Vec::from_iter(columns.iter().map(Guess::definition));
    let statement = |kind, elements: &[String]| format!("CREATE {kind} {name} (\n  {}\n);\n", elements.join(",\n  "));
    let table = statement("TABLE", &elements);
    if let Some(time) = time {
        let column = spelled(&columns[time].name);
        let probe = statement("STREAM", &[elements[time].clone(), embedding::watermark(&column, 0)]);
        elements.push(embedding::watermark(&column, disorder(data, probe, watch)?));
    }
    Ok(Inferred { stream: statement("STREAM", &elements), table, has_time: time.is_some() })
}

fn spelled(name: &str) -> String {
    if is_plain_name(name) { name.into() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

struct Guess {
    name: String,
    /// The keys that lead to it.
    path: Vec<String>,
    ty: Type,
    format: Option<String>,
}

impl Guess {
    fn definition(&self) -> String {
        let mut text = format!("{} {}", spelled(&self.name), self.ty);
        if self.path != [self.name.as_str()] {
            let step = |key: &String| match is_plain_name(key) {
                true => format!(".{key}"),
                false => format!("[{}]", serde_json::Value::from(key.as_str())),
            };
            let path = self.path[0].clone() + &String::from_iter(self.path[1..].iter().map(step));
            text += &format!(" FROM {}", literal(&path));
        }
        text.extend(self.format.iter().map(|format| format!(" FORMAT {}", literal(format))));
        text
    }
}

/// What the values at one place have been.
#[derive(Default)]
struct Shape {
    /// Of those that are no objects.
    ty: Option<Type>,
    members: Vec<(String, Shape)>,
    places: HashMap<String, usize>,
}

impl Shape {
    fn of_arrow(ty: &DataType) -> Self {
        match ty {
            DataType::Struct(fields) => {
                let members = fields.iter().map(|field| (field.name().clone(), Self::of_arrow(field.data_type())));
                Self { members: members.collect(), ..Self::default() }
            }
            other => Self { ty: Some(type_of_arrow(other)), ..Self::default() },
        }
    }

    fn add(&mut self, cell: &Cell) {
        let Cell::Object(members) = cell else {
            if !cell.is_null() {
                self.ty = Some(common(self.ty.take().unwrap_or(Type::Null), type_of_cell(cell)));
            }
            return;
        };
        for (key, cell) in members {
            if !self.places.contains_key(&**key) && self.members.len() <= MAX_COLUMNS {
                self.places.insert(key.to_string(), self.members.len());
                self.members.push((key.to_string(), Self::default()));
            }
            if let Some(&place) = self.places.get(&**key) {
                self.members[place].1.add(cell);
            }
        }
    }

    fn flatten(self, path: Vec<String>, columns: &mut Vec<Guess>) {
        let ty = match self.members.len() {
            _ if path.is_empty() => None,
            0 => Some(self.ty.map_or(Type::Varchar, settled)),
            1..=MOST_NESTED_KEYS if self.ty.is_none() => None,
            _ => Some(Type::Varchar),
        };
        if let Some(ty) = ty {
            return columns.push(Guess { name: path.join("_"), path, ty, format: None });
        }
        for (key, shape) in self.members.into_iter().filter(|(key, _)| !key.is_empty()) {
            shape.flatten([&path[..], &[key]].concat(), columns);
        }
    }
}

fn columns(data: &mut Data, watch: &Watch) -> PyResult<Vec<Guess>> {
    let (mut shape, mut columns) = (Shape::default(), Vec::new());
    if let Some(schema) = &data.arrow_schema {
        shape = Shape::of_arrow(&DataType::Struct(schema.fields().clone()));
    } else if let Content::Kept(parts) = &data.content {
        for part in parts.iter() {
            let Part::Records(records) = part else { continue };
            watch.look()?;
            records.iter().for_each(|record| shape.add(record));
        }
    }
    shape.flatten(Vec::new(), &mut columns);
    if !(1..=MAX_COLUMNS).contains(&columns.len()) {
        let count = if columns.is_empty() { "no columns".into() } else { format!("more than {MAX_COLUMNS} columns") };
        return Err(bad_input(format_args!(
            "cannot infer {}: it has {count}; declare it with CREATE STREAM",
            data.name
        )));
    }
    // Those at the top keep their names.
    let (mut taken, mut by_depth) = (BTreeSet::new(), Vec::from_iter(&mut columns));
    by_depth.sort_by_key(|column| column.path.len());
    for column in by_depth {
        let mut choices = [column.name.clone()].into_iter().chain((2..).map(|nth| format!("{}_{nth}", column.name)));
        column.name = choices.find(|name| taken.insert(Name::new(name))).unwrap_or_default();
    }
    Ok(columns)
}

fn type_of_arrow(ty: &DataType) -> Type {
    use DataType::*;
    match ty {
        Boolean => Type::Boolean,
        _ if ty.is_integer() => Type::BigInt,
        _ if ty.is_floating() => Type::Double,
        &(Decimal32(digits, scale)
        | Decimal64(digits, scale)
        | Decimal128(digits, scale)
        | Decimal256(digits, scale)) => {
            let digits = digits.min(DECIMAL_DIGITS);
            Type::Decimal(u8::try_from(scale).ok().filter(|&scale| scale <= digits).map(|scale| (digits, scale)))
        }
        Timestamp(..) => Type::Timestamp,
        Date32 | Date64 => Type::Date,
        Time32(_) | Time64(_) | Duration(_) | Interval(_) => Type::Interval,
        List(it) | LargeList(it) | ListView(it) | LargeListView(it) | FixedSizeList(it, _) => {
            type_of_arrow(it.data_type()).array()
        }
        Dictionary(_, values) => type_of_arrow(values),
        RunEndEncoded(_, values) => type_of_arrow(values.data_type()),
        _ => Type::Varchar,
    }
}

fn type_of_cell(cell: &Cell) -> Type {
    match cell {
        Cell::Value(value) => value.ty(),
        Cell::Clock(_) => Type::Timestamp,
        Cell::List(cells) => cells.iter().map(type_of_cell).fold(Type::Null, common).array(),
        Cell::Text(_) | Cell::Digits(_) | Cell::Object(_) => Type::Varchar,
    }
}

fn common(one: Type, other: Type) -> Type {
    use Type::*;
    match (one, other) {
        (one, other) if one == other => one,
        (Null, ty) | (ty, Null) => ty,
        (Double, ty) | (ty, Double) if ty.is_numeric() => Double,
        (one, other) if one.is_numeric() && other.is_numeric() => Decimal(None),
        (Date, Timestamp) | (Timestamp, Date) => Timestamp,
        (Array(one), Array(other)) => common(*one, *other).array(),
        _ => Varchar,
    }
}

/// Text where no value has shown a type.
fn settled(ty: Type) -> Type {
    match ty {
        Type::Null => Type::Varchar,
        Type::Array(element) => settled(*element).array(),
        ty => ty,
    }
}

/// Makes that column a `TIMESTAMP`, and gives its place. A column of times has the first claim, and then one whose values
/// can be read as times.
fn choose_time(data: &mut Data, columns: &mut [Guess]) -> PyResult<Option<usize>> {
    let places = |suits: fn(&Type) -> bool| Vec::from_iter((0..columns.len()).filter(|&at| suits(&columns[at].ty)));
    let typed = places(|ty| *ty == Type::Timestamp);
    let others = places(|ty| matches!(ty, Type::Date | Type::Varchar | Type::BigInt | Type::Double));
    let candidates = if typed.is_empty() { &others } else { &typed };
    let sketch = infer(Box::new(io::Cursor::new(sample(data, columns, candidates)?))).ok();
    let chosen = sketch.as_ref().and_then(|sketch| {
        let guess = &sketch.columns[sketch.clock.as_ref()?.column];
        let place = candidates.iter().find(|&&at| guess.field.labels == [columns[at].name.as_str()])?;
        Some((*place, guess.format.clone().filter(|_| typed.is_empty())))
    });
    let Some((time, format)) = chosen.or(typed.first().map(|&time| (time, None))) else { return Ok(None) };
    if typed.is_empty() {
        let is_about_time = |doubt: &&String| doubt.contains(&epzilla_model::read::quote(&columns[time].name));
        let doubts = sketch.iter().flat_map(|sketch| &sketch.doubts).filter(is_about_time);
        error::warn(doubts.map(|doubt| format!("{}: {doubt}", data.name)))?;
    }
    (columns[time].ty, columns[time].format) = (Type::Timestamp, format);
    Ok(Some(time))
}

/// The first rows as JSON lines, with only these columns.
fn sample(data: &mut Data, columns: &[Guess], wanted: &[usize]) -> PyResult<Vec<u8>> {
    let (mut text, mut times, mut left) = (Vec::new(), Default::default(), SAMPLE_ROWS);
    let mut write = |mut record: Cell| {
        let mut value = |path: &[String]| path.iter().try_fold(&mut record, |cell, key| cell.member(key)).cloned();
        let member = |&at: &usize| (columns[at].name.clone().into(), value(&columns[at].path).unwrap_or(Cell::NULL));
        let members = Vec::from_iter(wanted.iter().map(member));
        // A row without any time is a reject, and says nothing against a column.
        if members.iter().any(|(_, cell)| !cell.is_null()) {
            Cell::Object(members).write_line(&mut times, &mut text);
        }
    };
    for part in data.parts() {
        let part = part?;
        let rows = part.rows().min(left);
        match part {
            Part::Records(records) => records.into_iter().take(rows).for_each(&mut write),
            Part::Arrow(batch) => {
                let members = Vec::from_iter(batch.schema_ref().fields().iter().map(|it| it.name().as_str()).zip(0..));
                (0..rows).map(cells::records(&batch, &members)).for_each(&mut write);
            }
        }
        left -= rows;
        if left == 0 {
            break;
        }
    }
    Ok(text)
}

/// The furthest that a row lies behind an earlier one. `probe` declares the time column alone.
fn disorder(data: &mut Data, probe: String, watch: &Watch) -> PyResult<Micros> {
    // Where the probe has a mistake, the whole declaration will show it.
    let Ok(program) = epzilla_sql::compile(&[Source { name: String::new(), text: probe }]) else { return Ok(0) };
    let (mut latest, mut disorder) = (Time::EARLIEST, 0);
    let mut add = |batch: &Batch| {
        for &time in batch.columns[0].times() {
            latest = latest.max(time);
            disorder = disorder.max(latest.0 - time.0);
        }
    };
    for given in data.given(&program.schemas[0], 0, watch) {
        match given? {
            Given::Batch(batch) => add(&batch),
            Given::JsonLines { text, read_as, .. } => {
                let mut reader = Reader::json_lines(text, Arc::clone(&read_as), 1).map_err(bad_input)?;
                while let Some(block) = reader.next_block().map_err(bad_input)? {
                    add(&block.decode().batch);
                }
            }
        }
    }
    Ok(disorder)
}
