//! Text lines: the named groups of a pattern are the fields. Without a pattern the line is the only column.

use std::ops::Range;

use epzilla_model::Schema;
use epzilla_model::read::quote;
use regex::Regex;

use super::block::Rows;
use super::field::Field;

pub(super) struct Pattern {
    regex: Option<Regex>,
    /// The group of each column.
    groups: Vec<Option<usize>>,
}

impl Pattern {
    pub fn new(schema: &Schema) -> Self {
        let regex = schema.read.pattern();
        let groups = schema.columns.iter().map(|column| column.group_in(regex.as_ref()?)).collect();
        Self { regex, groups }
    }

    pub fn decoder(&self, fields: &[Field]) -> impl FnMut(&mut Rows, Range<usize>) {
        let mut matcher = self.regex.as_ref().map(|regex| (regex, regex.capture_locations()));
        move |rows, span| {
            let line = rows.text[span.clone()].trim_start_matches('\u{feff}');
            if line.trim().is_empty() {
                return;
            }
            if let Some((regex, found)) = &mut matcher
                && regex.captures_read(found, line).is_none()
                && regex.captures_read(found, line.trim_end()).is_none()
            {
                return rows.reject(span, format!("the line {} does not match the `pattern`", quote(line)));
            }
            let outcome = fields.iter().zip(&self.groups).zip(&mut rows.batch.columns).try_for_each(
                |((field, group), column)| {
                    let cell = match &matcher {
                        Some((_, found)) => {
                            group.and_then(|group| found.get(group)).map_or("", |(start, end)| &line[start..end])
                        }
                        None => line,
                    };
                    field.push_cell(column, cell, rows.separators)
                },
            );
            rows.finish(span, outcome);
        }
    }
}
