//! The quick way through flat objects whose keys come in any order. Whatever is in doubt is left to the walk.
//!
//! In a group of lines it first finds where each column's value is in each, and then reads them column by column.

use std::ops::Range;

use epzilla_model::Value;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x32};

use super::FIRST_GROUP_LINES;
use super::keys::Keys;
use super::paths::{Meaning, Paths};
use super::scan::{blanks, past};
use super::value::{ABSENT, Json, end_of_value, push_value, read_values};
use crate::read::field::Field;
use crate::read::gather::{Gatherer, Lead};
use crate::read::lines::{Lines, MOST};
use crate::read::rows::Rows;

pub(super) struct AnyOrder<'a> {
    keys: Keys<'a>,
    /// By column: where its value starts in each line, and where it seems to end.
    spans: Vec<[[u32; MOST]; 2]>,
}

impl<'a> AnyOrder<'a> {
    pub fn new(paths: &'a Paths) -> Self {
        Self { keys: Keys::new(paths), spans: Vec::new() }
    }

    /// Accepts the record, unless something is unusual about it.
    pub fn read_record(&mut self, fields: &[Field], rows: &mut Rows, record: &Range<usize>) -> bool {
        let end = dispatch!(Level::new(), simd => self.push(simd, fields, rows, record));
        rows.accept_if(end == Some(record.end), record)
    }

    /// Pushes the record's values and gives its end, or else may push some.
    #[inline(always)]
    fn push<S: Simd>(&mut self, simd: S, fields: &[Field], rows: &mut Rows, record: &Range<usize>) -> Option<usize> {
        let (text, separators, row) = (rows.text, rows.separators, rows.batch.len());
        let (bytes, columns) = (text.as_bytes(), &mut rows.batch.columns[..]);
        let (mut at, mut seen) = (past(&bytes[..record.end], record.start, b'{')?, 0);
        let end = loop {
            let (meaning, start) = self.keys.read(simd, text, at)?;
            let start = blanks(bytes, start);
            let after = match meaning {
                Meaning::Column(column) if columns[column].len() == row => {
                    let (field, column) = (&fields[column], &mut columns[column]);
                    seen += 1;
                    push_value(field, field.quick, column, text, start, separators, record.end)?
                }
                Meaning::Nothing => end_of_value(bytes, start, record.end)?,
                Meaning::Column(_) | Meaning::More => return None,
            };
            match past(bytes, after, b',') {
                Some(next) if next < record.end => at = next,
                _ => break past(bytes, after, b'}').filter(|_| seen > 0)?,
            }
        };
        if seen < fields.len() {
            for (field, column) in fields.iter().zip(columns).filter(|(_, column)| column.len() == row) {
                (!field.def.not_null).then(|| column.push(Value::Null))?;
            }
        }
        Some(end)
    }

    /// Accepts lines until something is unusual about one. Gives the start of the rest.
    #[inline(never)]
    pub fn read_lines(&mut self, fields: &[Field], rows: &mut Rows, span: &Range<usize>) -> usize {
        let gatherer = Lead::new(&[]).map(|lead| Gatherer { bytes: rows.text.as_bytes(), lead, dialect: Json });
        Lines::read_all(rows, span, FIRST_GROUP_LINES, |lines, rows| {
            self.spans.clear();
            self.spans.resize(fields.len(), [[ABSENT; MOST]; 2]);
            dispatch!(Level::new(), simd => self.find_values(simd, rows.text, lines));
            for (column, (field, [starts, ends])) in fields.iter().zip(&self.spans).enumerate() {
                let places = lines.places(0);
                places.copy_from_slice(&starts[..places.len()]);
                read_values(lines, rows, column, field, gatherer, Some);
                lines.expect(ends);
            }
            lines.go_to_ends();
        })
    }

    /// Takes one member of every line in each round, so that no line waits for the one before it.
    #[inline(always)]
    fn find_values<S: Simd>(&mut self, simd: S, text: &str, lines: &mut Lines) {
        let (bytes, Self { keys, spans }, mut goes_on) = (text.as_bytes(), self, true);
        let spans = &mut spans[..];
        lines.each(|at, end| past(&bytes[..end], at, b'{').filter(|&at| at < end));
        while std::mem::take(&mut goes_on) {
            let mut next_line = 0;
            lines.each(
                #[inline(always)]
                |at, end| {
                    let line = next_line % MOST;
                    next_line += 1;
                    if at == end {
                        return Some(at);
                    }
                    let (meaning, start) = keys.read(simd, text, at)?;
                    let start = start + usize::from(bytes.get(start) == Some(&b' '));
                    let after = match meaning {
                        Meaning::Column(column)
                            if let [starts, ends] = &mut spans[column]
                                && starts[line] == ABSENT =>
                        {
                            let (start, after) = match likely_end(simd, bytes, start) {
                                Some(after) => (start, after),
                                None => extent(bytes, start, end)?,
                            };
                            (starts[line], ends[line]) = (start as u32, after as u32);
                            after
                        }
                        Meaning::Nothing => extent(bytes, start, end)?.1,
                        Meaning::Column(_) | Meaning::More => return None,
                    };
                    if let Some(next) = past(bytes, after, b',').filter(|&next| next < end) {
                        goes_on = true;
                        return Some(next);
                    }
                    let has_a_field = spans.iter().any(|[starts, _]| starts[line] != ABSENT);
                    past(bytes, after, b'}').filter(|&after| after == end && has_a_field)
                },
            );
        }
    }
}

/// The start and end of the value that follows.
#[inline(never)]
fn extent(bytes: &[u8], at: usize, limit: usize) -> Option<(usize, usize)> {
    let start = blanks(bytes, at);
    Some((start, end_of_value(bytes, start, limit)?))
}

/// Of a short string, number or word, without a branch on which it is. Reading the value shows whether it is right.
#[inline(always)]
fn likely_end<S: Simd>(simd: S, bytes: &[u8], at: usize) -> Option<usize> {
    let near = u8x32::load_array_ref(simd, bytes.get(at..)?.first_chunk()?);
    let quotes = near.simd_eq(b'"').to_bitmask();
    let stops = (near.simd_eq(b',') | near.simd_eq(b'}') | near.simd_le(b' ')).to_bitmask();
    let ends = std::hint::select_unpredictable(quotes & 1 == 1, (quotes & !1) << 1, stops);
    let doubts = (near.simd_eq(b'\\') | (near | 0x20).simd_eq(b'{')).to_bitmask();
    (1..doubts.trailing_zeros()).contains(&ends.trailing_zeros()).then(|| at + ends.trailing_zeros() as usize)
}
