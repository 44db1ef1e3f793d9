//! JSON records to events, straight into columns and without a tree of values in between.
//!
//! Most of the time of a JSON reader goes into keys: finding the end of each, and looking it up. But the records of one
//! source nearly always repeat the same few keys. So beside the *walk* (`paths`, `scan`), which follows the whole grammar
//! and takes any record, there is a quick way that knows keys by their spelling (`leads`, `sweeps`).
//!
//! What that knows is learned anew in each block, and where blocks end depends on how the bytes arrive. The result must
//! not. So the quick way accepts only what the walk would accept, with the same values, and never rejects.
//!
//! JSON that is not one record to a line is first cut into records by `cut`, which goes by brackets and quotes alone.

mod cut;
mod extent;
mod hints;
mod leads;
mod paths;
mod plain;
pub(super) mod scan;
mod sweeps;
mod tokens;

use std::ops::Range;

use epzilla_model::read::{json, quote};
use epzilla_model::{Column, Name, Type};

pub(super) use cut::Cutter;
pub(super) use hints::similar_field;
pub use hints::{likeness, unknown_fields};
pub(super) use paths::Paths;

use super::block::Decode;
use super::cells::Cells;
use super::field::{Field, Unfit};
use super::number::Separators;
use super::rows::Rows;
use paths::Found;
use sweeps::Sweeps;

pub(super) struct Decoder<'a> {
    paths: &'a Paths,
    fields: &'a [Field],
    /// Whether a column takes each record's text, so that a record with no declared field is still of use.
    keeps_records: bool,
    found: Found,
    /// Unless a column takes the record itself.
    quick: Option<Cells<'a, Sweeps<'a>>>,
}

impl Decode for Decoder<'_> {
    fn record(&mut self, rows: &mut Rows, span: Range<usize>) {
        self.walk(rows, span);
    }

    fn familiar_lines(&mut self, rows: &mut Rows, lines: Range<usize>) -> usize {
        self.quick.as_mut().map_or(lines.start, |quick| quick.read_lines(rows, &lines))
    }

    fn familiar_record(&mut self, rows: &mut Rows, span: &Range<usize>) -> bool {
        self.quick.as_mut().is_some_and(|quick| quick.read_record(rows, span))
    }
}

impl<'a> Decoder<'a> {
    /// `text` is the block's.
    pub fn new(paths: &'a Paths, fields: &'a [Field], text: &'a str, keeps_records: bool) -> Self {
        let quick = paths.needs_only_members().then(|| Cells::new(Sweeps::new(paths, text, fields.len()), fields));
        Self { paths, fields, keeps_records, found: Found::default(), quick }
    }

    /// Decodes a line, which may hold any number of records.
    #[inline(never)]
    fn walk(&mut self, rows: &mut Rows, line: Range<usize>) {
        let text = &rows.text[..line.end];
        let next_record =
            |at: usize| line.end - text[at..].trim_start_matches(|c| c <= ' ' || c == ',' || c == '\u{feff}').len();
        let mut start = next_record(line.start);
        let first = start;
        while start < line.end && !is_comment(&text.as_bytes()[start..]) {
            let rest = &text[start..];
            if !(rest.starts_with('{') || (rest.starts_with('[') && self.paths.takes_arrays())) {
                return rows.reject(start..line.end, format!("expected a JSON object, but found {}", quote(rest)));
            }
            let end = match self.paths.walk(text, start, self.fields.len(), &mut self.found) {
                Ok(end) => end,
                Err(flaw) => return rows.reject(start..line.end, flaw.describe(text)),
            };
            let next = next_record(end);
            if next < line.end && !text[next..].starts_with(['{', '[']) && !is_comment(&text.as_bytes()[next..]) {
                return rows
                    .reject(start..line.end, format!("invalid JSON: {} follows the record", quote(&text[next..])));
            }
            let is_alone = start == first && next == line.end;
            self.read_found(rows, if is_alone { line.clone() } else { start..end }, &text[start..end]);
            start = next;
        }
    }

    fn read_found(&self, rows: &mut Rows, span: Range<usize>, record: &str) {
        let mut values = self.fields.iter().zip(&self.found);
        let lacking = values.find(|(field, value)| field.def.not_null && value.is_none()).map(|(field, _)| field);
        if (lacking.is_some() || self.is_foreign() && !self.keeps_records)
            && let Some(path) = hints::array_of_objects(record)
        {
            let lacks = lacking.map_or("the declared fields".into(), |field| quote(field.def.field()));
            let fix = format!("if that has the events, set the option records = {}", quote(&path));
            return rows.reject(span, format!("the object lacks {lacks} but holds an array; {fix}"));
        }
        let text = rows.text;
        rows.read_fields(span, self.fields, |index, field, column, separators| match &self.found[index] {
            Some((value, _)) => push_token(field, column, &text[value.clone()], separators),
            None => field.push_null(column, "is missing").map_err(|unfit| {
                match (unfit, similar_field(record, field.def.field())) {
                    (Unfit::Unreadable(problem), Some(path)) => {
                        Unfit::Unreadable(format!("{problem}; if it is {0}, add FROM {0} to the column", quote(&path)))
                    }
                    (unfit, _) => unfit,
                }
            }),
        })
    }

    /// Whether the record has none of the declared fields.
    fn is_foreign(&self) -> bool {
        self.found.iter().all(Option::is_none)
    }
}

/// Pushes a value that has been scanned. A `VARCHAR` takes anything that is not a string as it is written.
pub(super) fn push_token(field: &Field, column: &mut Column, token: &str, separators: Separators) -> Result<(), Unfit> {
    match token.as_bytes()[0] {
        b'n' => field.push_null(column, "is null"),
        b'"' => field.push_text(column, &scan::unquote(token), separators),
        b'[' if !field.within_array.is_empty() => push_each(field, column, token),
        b'[' if field.def.ty.element().is_some() => field.push_text(column, token, Separators::PLAIN),
        b'{' | b'[' if field.def.ty != Type::Varchar => {
            Err(field.blame(&format!("{} is not a {}; point FROM at a value inside it", quote(token), field.def.ty)))
        }
        _ => field.push_cell(column, token, Separators::PLAIN),
    }
}

/// Pushes what a path with `[*]` finds in an array.
fn push_each(field: &Field, column: &mut Column, array: &str) -> Result<(), Unfit> {
    let ty = &field.def.ty;
    if ty.element().is_none() && *ty != Type::Varchar {
        return Err(field.blame(&format!("`[*]` gives a list; declare the column as ARRAY<{ty}>, or write `[0]`")));
    }
    match json::select(array, &field.within_array, |wanted, key| Name::new(wanted).is(key)) {
        Some(found) => field.push_text(column, &found, Separators::PLAIN),
        None => Err(field.blame(&format!("`[*]` needs standard JSON, which {} is not", quote(array)))),
    }
}

fn is_comment(line: &[u8]) -> bool {
    line.starts_with(b"#") || line.starts_with(b"//") || line.starts_with(b"```")
}

/// JSON has no number for NaN or an infinity, and the reader takes those as text.
pub fn json_of_double(number: f64) -> serde_json::Value {
    if number.is_finite() { number.into() } else { epzilla_model::Value::Double(number).to_string().into() }
}
