//! Text lines: the named groups of a pattern are the fields. Without a pattern the line is the only column.

use std::borrow::Cow;
use std::ops::Range;

use epzilla_model::read::{Multiline, quote};
use epzilla_model::{Schema, Type};
use regex::Regex;

use super::field::Field;
use super::rows::Rows;

pub(super) struct Pattern {
    regex: Option<Regex>,
    /// The group of each column.
    groups: Vec<Option<usize>>,
    /// Whether it is matched against a record's first line alone. The group that ends that line takes the others too.
    is_for_first_line: bool,
}

impl Pattern {
    pub fn new(schema: &Schema) -> Self {
        let regex = schema.read.pattern();
        let groups = schema.columns.iter().map(|column| column.group_in(regex.as_ref()?)).collect();
        Self { regex, groups, is_for_first_line: matches!(schema.read.multiline(), Some(Multiline::Implied)) }
    }

    /// Takes every line, and leaves every column NULL.
    pub fn without_groups(schema: &Schema) -> Self {
        Self { regex: Regex::new("").ok(), groups: vec![None; schema.columns.len()], is_for_first_line: false }
    }

    pub fn decoder(&self, fields: &[Field]) -> impl FnMut(&mut Rows, Range<usize>) {
        let mut matcher = self.regex.as_ref().map(|regex| (regex, regex.capture_locations()));
        move |rows, span| {
            let record = rows.text[span.clone()].trim_start_matches('\u{feff}');
            // A log's lines end in LF within a value, wherever it was written.
            let record =
                &*if record.contains("\r\n") { Cow::Owned(record.replace("\r\n", "\n")) } else { record.into() };
            if record.trim().is_empty() {
                return;
            }
            let Some((regex, found)) = &mut matcher else {
                rows.read_fields(span, fields, |_, field, column, separators| {
                    field.push_cell(column, record, separators)
                });
                return;
            };
            let line = if self.is_for_first_line { record.lines().next().unwrap_or(record) } else { record };
            if regex.captures_read(found, line).is_none() && regex.captures_read(found, line.trim_end()).is_none() {
                return rows.reject(span, format!("the line {} does not match the `pattern`", quote(line)));
            }
            let mut line_end = usize::MAX;
            if line.len() < record.len() {
                let ends = (1..found.len()).filter_map(|group| found.get(group)).map(|(_, end)| end);
                line_end = ends.fold(line.trim_end().len(), usize::max);
            }
            rows.read_fields(span, fields, |index, field, column, separators| {
                let cell = match self.groups[index].and_then(|group| found.get(group)) {
                    Some((start, end)) if end >= line_end && field.def.ty == Type::Varchar => &record[start..],
                    Some((start, end)) => &record[start..end],
                    None => "",
                };
                field.push_cell(column, cell, separators)
            });
        }
    }
}
