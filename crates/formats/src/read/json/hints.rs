//! Guesses at what the user meant, for messages.

use std::collections::BTreeSet;

use epzilla_model::read::Step;
use epzilla_model::{ColumnDef, Schema};
use serde_json::Value;

use crate::read::names::essence;

/// The path of a field in the record whose name is like the last part of `wanted`.
pub(in crate::read) fn similar_field(record: &str, wanted: &str) -> Option<String> {
    let record = serde_json::from_str(record).ok()?;
    let others = fields(&record).into_iter().filter(|(path, _)| !path.eq_ignore_ascii_case(wanted));
    let scored = others.map(|(path, _)| (likeness(&path, wanted), path)).filter(|(likeness, _)| *likeness > 0.8);
    scored.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, path)| path)
}

/// Of two paths, from 0 to 1.
pub fn likeness(path: &str, wanted: &str) -> f64 {
    let last_part = |path: &str| essence(path.rsplit('.').next().unwrap_or(path));
    strsim::jaro_winkler(&last_part(path), &last_part(wanted)).max(strsim::jaro(&essence(path), &essence(wanted)))
}

/// The paths of the values in a JSON record that no column reads.
pub fn unknown_fields(record: &str, schema: &Schema) -> Vec<String> {
    let Ok(record) = serde_json::from_str(record) else { return Vec::new() };
    let path_of = |column: &ColumnDef| {
        let steps = column.from.iter().flat_map(|path| path.steps());
        let keys = Vec::from_iter(steps.map_while(|step| if let Step::Key(key) = step { Some(&**key) } else { None }));
        if keys.is_empty() { column.field().to_lowercase() } else { keys.join(".").to_lowercase() }
    };
    let read = BTreeSet::from_iter(schema.columns.iter().filter(|column| column.is_read()).map(path_of));
    let is_read = |path: &str| {
        let path = path.to_lowercase();
        read.contains(&path) || path.match_indices('.').any(|(end, _)| read.contains(&path[..end]))
    };
    let holds_read = |path: &str| read.iter().any(|read| read.starts_with(&format!("{}.", path.to_lowercase())));
    let is_leaf = |(path, value): &(String, &Value)| !(value.is_object() || value.is_null() && holds_read(path));
    let leaves = fields(&record).into_iter().filter(is_leaf);
    leaves.map(|(path, _)| path).filter(|path| !is_read(path)).collect()
}

/// The path of the longest array of objects in the record.
pub(super) fn array_of_objects(record: &str) -> Option<String> {
    let record = record.contains('[').then(|| serde_json::from_str(record).ok())??;
    let arrays = fields(&record).into_iter().filter_map(|(path, value)| Some((path, value.as_array()?)));
    arrays
        .filter(|(_, array)| array.first().is_some_and(Value::is_object))
        .max_by_key(|(_, array)| array.len())
        .map(|(path, _)| path)
}

/// The fields of an object and of the objects in it, the outer ones first.
fn fields(record: &Value) -> Vec<(String, &Value)> {
    const MAX_FIELDS: usize = 500;
    let mut fields = vec![(String::new(), record)];
    let mut next = 0;
    while let Some((path, value)) = fields.get(next).cloned() {
        let members = value.as_object().into_iter().flatten().take(MAX_FIELDS - fields.len());
        fields
            .extend(members.map(|(key, value)| (if next == 0 { key.clone() } else { format!("{path}.{key}") }, value)));
        next += 1;
    }
    fields.split_off(1)
}
