//! How rows, conditions and records are put in an explanation.

use epzilla_expr::{Expr, Row};
use epzilla_model::read::quote;
use epzilla_model::{Name, Value};
use epzilla_sql::Definition;

const LONGEST_RECORD: usize = 1000;

/// On one line, and cut if it is long.
pub fn record(text: &str) -> String {
    let text = text.trim_end_matches(['\r', '\n']);
    let end = text.char_indices().nth(LONGEST_RECORD).map_or(text.len(), |(end, _)| end);
    text[..end].replace('\n', "\\n") + if end < text.len() { "..." } else { "" }
}

pub fn definition(definition: &Definition) -> String {
    format!("{} {}", if definition.is_trigger { "trigger" } else { "view" }, definition.signature.name)
}

/// `k = 'a', n = 1`
pub fn row(names: &[Name], values: &[Value]) -> String {
    columns(names, values, 0..names.len().min(values.len()))
}

pub fn columns(names: &[Name], values: &[Value], columns: impl IntoIterator<Item = usize>) -> String {
    let shown = columns.into_iter().map(|column| format!("{} = {}", short(&names[column]), value(&values[column])));
    shown.collect::<Vec<_>>().join(", ")
}

/// A plan names a fixed window's edges by how they are computed.
fn short(name: &Name) -> &str {
    let is_edge = |(edge, rest): &(&str, &str)| matches!(*edge, "window_start" | "window_end") && !rest.contains(") ");
    name.as_str().split_once('(').filter(is_edge).map_or(name.as_str(), |(edge, _)| edge)
}

pub fn value(value: &Value) -> String {
    value.as_str().map_or_else(|| record(&value.to_string()), quote)
}

/// The first part of a condition that is not true for a row.
pub struct Unmet<'a> {
    pub term: &'a Expr,
    /// Those that it reads, each once.
    pub columns: Vec<usize>,
    is_null: bool,
}

impl<'a> Unmet<'a> {
    pub fn find(condition: &'a Expr, values: &[Value]) -> Option<Self> {
        let term = condition.conjuncts().iter().find(|term| matches!(term.test(Row::one(values)), Ok(false)))?;
        let term = if let Expr::Possible(inner) = term { inner } else { term };
        let mut columns = Vec::new();
        term.visit_columns(&mut |column| columns.extend((!columns.contains(&column)).then_some(column)));
        Some(Self { term, columns, is_null: term.eval(Row::one(values)).is_ok_and(|value| value.is_null()) })
    }

    /// `n > 5 is false, with n = 3`
    pub fn show(&self, names: &[Name], values: &[Value]) -> String {
        let term = record(&self.term.show(&|column| names[column].to_string()));
        let outcome = if self.is_null { "NULL" } else { "false" };
        let with = if self.columns.is_empty() { "" } else { ", with " };
        format!("`{term}` is {outcome}{with}{}", columns(names, values, self.columns.iter().copied()))
    }
}

pub fn rows(count: u64) -> String {
    format!("{count} row{}", if count == 1 { "" } else { "s" })
}
