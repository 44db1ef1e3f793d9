//! The columns that Arrow data or dicts have. The fields of nested objects become columns of their own.

use std::collections::{BTreeSet, HashMap};

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{Array, StructArray};
use arrow_schema::DataType;
use epzilla_formats::infer::MAX_COLUMNS;
use epzilla_formats::infer::statement::literal;
use epzilla_model::{Name, Type};
use epzilla_sql::is_plain_name;
use pyo3::prelude::*;

use super::spelled;
use crate::cell::Cell;
use crate::data::{Content, Data, Part};
use crate::error::bad_input;
use crate::watch::Watch;

/// A nested object with more keys is one value: they are data, and not names.
const MOST_NESTED_KEYS: usize = 100;
const DECIMAL_DIGITS: u8 = 28;

pub struct Guess {
    pub name: String,
    /// The keys that lead to it.
    pub path: Vec<String>,
    pub ty: Type,
    pub format: Option<String>,
}

impl Guess {
    pub fn definition(&self) -> String {
        let mut text = format!("{} {}", spelled(&self.name), self.ty);
        if self.path != [self.name.as_str()] {
            let step = |key: &String| match is_plain_name(key) {
                true => format!(".{key}"),
                false => format!("[{}]", serde_json::Value::from(key.as_str())),
            };
            text +=
                &format!(" FROM {}", literal(String::from_iter(self.path.iter().map(step)).trim_start_matches('.')));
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
    fn add_part(&mut self, part: &Part) {
        match part {
            Part::Arrow(batch) => self.add_array(&StructArray::from(batch.clone())),
            Part::Records(records) | Part::Rows(records) => records.iter().for_each(|record| self.add_cell(record)),
        }
    }

    fn add_array(&mut self, array: &dyn Array) {
        let is_huge = |number: Option<u64>| number.is_some_and(|number| i64::try_from(number).is_err());
        if let Some(object) = array.as_struct_opt() {
            for (field, column) in object.fields().iter().zip(object.columns()) {
                self.member(field.name()).into_iter().for_each(|member| member.add_array(column));
            }
        } else if array.as_primitive_opt::<UInt64Type>().is_some_and(|numbers| numbers.iter().any(is_huge)) {
            self.add(Type::Decimal(None));
        } else {
            self.add(type_of_arrow(array.data_type()));
        }
    }

    fn add_cell(&mut self, cell: &Cell) {
        let Cell::Object(members) = cell else { return self.add(type_of_cell(cell)) };
        for (key, cell) in members {
            self.member(key).into_iter().for_each(|member| member.add_cell(cell));
        }
    }

    fn add(&mut self, ty: Type) {
        if ty != Type::Null {
            self.ty = Some(common(self.ty.take().unwrap_or(Type::Null), ty));
        }
    }

    /// `None` once there are too many.
    fn member(&mut self, key: &str) -> Option<&mut Self> {
        if !self.places.contains_key(key) && self.members.len() <= MAX_COLUMNS {
            self.places.insert(key.into(), self.members.len());
            self.members.push((key.into(), Self::default()));
        }
        Some(&mut self.members[*self.places.get(key)?].1)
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

/// The data must have been kept.
pub fn of(all: &[&mut Data], watch: &Watch) -> PyResult<Vec<Guess>> {
    let (mut shape, mut columns) = (Shape::default(), Vec::new());
    for data in all {
        let Content::Kept(parts) = &data.content else { continue };
        for part in data.pattern.iter().chain(parts.iter()) {
            watch.look()?;
            shape.add_part(part);
        }
    }
    shape.flatten(Vec::new(), &mut columns);
    if !(1..=MAX_COLUMNS).contains(&columns.len()) {
        let count = if columns.is_empty() { "no columns".into() } else { format!("more than {MAX_COLUMNS} columns") };
        return Err(bad_input(format_args!(
            "cannot infer {}: it has {count}; declare it with CREATE STREAM",
            all[0].name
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
        Null => Type::Null,
        Boolean => Type::Boolean,
        _ if ty.is_integer() => Type::BigInt,
        _ if ty.is_floating() => Type::Double,
        &(Decimal32(digits, scale)
        | Decimal64(digits, scale)
        | Decimal128(digits, scale)
        | Decimal256(digits, scale)) => {
            Type::Decimal(u8::try_from(scale).ok().filter(|_| digits <= DECIMAL_DIGITS).map(|scale| (digits, scale)))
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

pub fn common(one: Type, other: Type) -> Type {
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
