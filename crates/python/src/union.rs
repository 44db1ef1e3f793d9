//! An inferred stream has every column that one of its inputs has. It is `sparse` if another input lacks that.

use std::collections::HashSet;

use epzilla_formats::infer::{Guess, MAX_COLUMNS, Sketch, words};
use epzilla_model::Type;

use crate::cell::Cell;
use crate::data::{Content, Data, Part};

/// Adds the columns of a further file, and makes those that both have take its values too.
pub fn add_file(sketch: &mut Sketch, other: &Sketch) {
    let is_read = |column: &&Guess| column.joins.is_none();
    let mut shared = 0;
    let before = sketch.columns.iter().filter(is_read).count();
    let joined = Vec::from_iter(sketch.columns.iter().flat_map(|it| it.joins).flat_map(<[usize; 2]>::from));
    for column in other.columns.iter().filter(is_read) {
        match place_of(column, &sketch.columns) {
            Some(place) => {
                shared += 1;
                if !joined.contains(&place) && sketch.clock.as_ref().is_none_or(|clock| clock.column != place) {
                    make_fit(&mut sketch.columns[place], column);
                }
            }
            None if sketch.columns.len() < MAX_COLUMNS => sketch.columns.push(column.clone()),
            None => {}
        }
    }
    let is_sparse = shared < before.max(other.columns.iter().filter(is_read).count());
    let nullstr = other.options.iter().find(|(name, _)| *name == "nullstr").cloned();
    for option in nullstr.into_iter().chain(is_sparse.then(|| ("sparse", "true".into()))) {
        if sketch.options.iter().all(|(name, _)| *name != option.0) {
            sketch.options.push(option);
        }
    }
}

/// A CSV header may spell it in another way.
fn place_of(column: &Guess, columns: &[Guess]) -> Option<usize> {
    let letters = |column: &Guess| words(&column.field.path).concat();
    let is_alike = |own: &Guess| column.field.answers_to(&own.field.path) && letters(own) == letters(column);
    let find = |is_it: &dyn Fn(&Guess) -> bool| columns.iter().position(|own| own.joins.is_none() && is_it(own));
    find(&|own| own.field.labels == column.field.labels).or_else(|| find(&is_alike))
}

fn make_fit(column: &mut Guess, other: &Guess) {
    match (&column.ty, &other.ty) {
        _ if other.is_unknown => {}
        _ if column.is_unknown => *column = Guess { field: column.field.clone(), ..other.clone() },
        (own, ty) if own == ty => {}
        (Type::Array(_), Type::Array(_)) => column.ty = Type::Varchar.array(),
        (Type::Double, ty) | (ty, Type::Double) if ty.is_numeric() => column.ty = Type::Double,
        (own, ty) if own.is_numeric() && ty.is_numeric() => column.ty = Type::Decimal(None),
        (Type::Date, Type::Timestamp) | (Type::Timestamp, Type::Date) if column.format == other.format => {
            column.ty = Type::Timestamp;
        }
        _ => (column.ty, column.format) = (Type::Varchar, None),
    }
}

/// What follows the columns in the declaration of data that has been kept. `keys` are those that the columns read.
pub fn options<'a>(all: &[&mut Data], keys: impl Iterator<Item = &'a String> + Clone) -> &'static str {
    let lacks_some = |part: &Part| {
        let header: HashSet<&str> = match part {
            Part::Arrow(batch) => batch.schema_ref().fields().iter().map(|field| field.name().as_str()).collect(),
            Part::Rows(rows) => rows.iter().take(1).flat_map(Cell::members).map(|(key, _)| &**key).collect(),
            // A dict may lack any key.
            Part::Records(_) => return false,
        };
        keys.clone().any(|key| !header.contains(key.as_str()))
    };
    let is_sparse =
        all.iter().any(|data| matches!(&data.content, Content::Kept(parts) if parts.iter().any(lacks_some)));
    if is_sparse { " WITH (sparse = 'true')" } else { "" }
}
