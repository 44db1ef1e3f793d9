//! How a stream or table that is declared again stands to the live one.
//!
//! It stays the same one, with its clock and its retained events or with its rows, wherever those still make sense. Only
//! the readers whose plans no longer fit are replaced.

use epzilla_catalog::{Derived, Input};
use epzilla_model::{ColumnDef, Name, Schema, SchemaKind, Type};
use epzilla_sql::live::{Canonical, CreateInput, Likeness, Statement};
use epzilla_sql::plan::Step;
use epzilla_sql::stored::decode_plan;

use crate::live::{Live, statement};
use crate::stored;

pub fn likeness(syntax: &CreateInput, schema: &Schema, live: &Input) -> Likeness {
    let earlier = statement(0, Live::Input(live).text(), &mut Vec::new());
    if matches!(earlier, Some(Statement::Input(earlier)) if earlier.digest() == syntax.digest()) {
        return Likeness::Same;
    }
    let (old_name, new_name) = (|at: &usize| &live.columns[*at].0, |at: &usize| &schema.columns[*at].name);
    let goes_on = match (&live.kind, &schema.kind) {
        (SchemaKind::Stream { watermark: old, .. }, SchemaKind::Stream { watermark: new, .. }) => {
            old.as_ref().map(|it| old_name(&it.column)) == new.as_ref().map(|it| new_name(&it.column))
                && live.columns.iter().all(|(name, old)| type_of(schema, name).is_none_or(|new| old.widens_to(new)))
        }
        (SchemaKind::Table { key: old }, SchemaKind::Table { key: new }) => {
            old.iter().map(old_name).eq(new.iter().map(new_name)) && holds_rows_of(schema, live)
        }
        _ => false,
    };
    if goes_on { Likeness::Compatible } else { Likeness::Different }
}

fn type_of<'a>(schema: &'a Schema, column: &Name) -> Option<&'a Type> {
    schema.column(column).map(|at| &schema.columns[at].ty)
}

/// With NULL in its new columns.
fn holds_rows_of(schema: &Schema, live: &Input) -> bool {
    let Ok(old) = stored::schema(live) else { return false };
    let fits = |new: &ColumnDef| match old.column(&new.name).map(|at| &old.columns[at]) {
        Some(old) => {
            old.ty.fits_in(&new.ty) && (old.not_null || !new.not_null) && (new.is_read() || old.source == new.source)
        }
        None => new.is_read() && !new.not_null,
    };
    old.columns.iter().all(|column| schema.column(&column.name).is_some()) && schema.columns.iter().all(fits)
}

/// Whether some plan that reads the live one may not fit it. Plans find a stream's columns by name, and a table's by place.
pub fn unsettles(schema: &Schema, live: &Input) -> bool {
    let has_moved = |(at, (name, _)): (usize, &(Name, Type))| schema.column(name) != Some(at);
    match schema.kind {
        SchemaKind::Table { .. } => live.columns.iter().enumerate().any(has_moved),
        SchemaKind::Stream { .. } => live.columns.iter().any(|column| !stays(schema, column)),
    }
}

fn stays(schema: &Schema, (name, old): &(Name, Type)) -> bool {
    type_of(schema, name).is_some_and(|new| old.fits_in(new))
}

/// Of a reader, where the change `unsettles`.
pub fn concerns(schema: &Schema, live: &Input, reader: &Derived) -> bool {
    schema.is_table() || scans(reader, live, |column| !stays(schema, column))
}

pub fn takes_a_column_from(schema: &Schema, live: &Input, reader: &Derived) -> bool {
    scans(reader, live, |(name, _)| schema.column(name).is_none())
}

pub fn gains_a_field(schema: &Schema, live: &Input) -> bool {
    schema.columns.iter().any(|new| new.is_read() && live.columns.iter().all(|(name, _)| *name != new.name))
}

/// With the columns noted that it gains now, or has gained before.
pub fn with_gains(schema: &Schema, live: &Input) -> Schema {
    let earlier = stored::schema(live).map(|it| it.read.gained.clone()).unwrap_or_default();
    let is_new = |name: &Name| live.columns.iter().all(|(known, _)| known != name);
    stored::noting_gains(schema.clone(), |name| is_new(name) || earlier.contains(name))
}

/// Whether its own plan reads such a column of the stream, or may.
fn scans(reader: &Derived, live: &Input, is_such: impl Fn(&(Name, Type)) -> bool) -> bool {
    let Some(Ok(planned)) = reader.plan.as_deref().map(decode_plan) else { return true };
    let mut is_concerned = false;
    planned.plan.visit(&mut |plan| {
        if let Step::Scan { stream, columns } = &plan.step
            && *stream == live.name
        {
            is_concerned |= live.columns.iter().any(|column| columns.contains(&column.0) && is_such(column));
        }
    });
    is_concerned
}
