//! One JSON value on the quick ways: into its column, or passed over.

use epzilla_model::read::FieldPath;
use epzilla_model::{Column, Value};
use fearless_simd::prelude::*;
use fearless_simd::{mask8x16, u8x16};

use super::{plain, push_token, scan};
use crate::read::field::{Field, Quick};
use crate::read::gather::{Dialect, Gatherer};
use crate::read::lines::{Lines, for_kind};
use crate::read::number::Separators;
use crate::read::rows::Rows;

/// No hole lies deeper than this. A value that is too deep from here gets an exact count in the walk.
const HOLE_DEPTH: usize = FieldPath::MAX_STEPS;

/// In place of a value's position: the record lacks the field.
pub(super) const ABSENT: u32 = u32::MAX;

#[derive(Clone, Copy)]
pub(super) struct Json;

impl Dialect for Json {
    const QUOTE: Option<u8> = Some(b'"');

    #[inline(always)]
    fn ends_number(self, next: u8) -> bool {
        next != b'.' && next | 0x20 != b'e'
    }

    #[inline(always)]
    fn ends_text<S: Simd>(self, bytes: u8x16<S>) -> mask8x16<S> {
        plain::which_end_text(bytes)
    }
}

/// Takes the lines past one field each. `find` leads from a line's place to its value.
#[inline(always)]
pub(super) fn read_values(
    lines: &mut Lines,
    rows: &mut Rows,
    column: usize,
    field: &Field,
    gatherer: Option<Gatherer<Json>>,
    find: impl Fn(usize) -> Option<usize>,
) {
    let (text, separators) = (rows.text, rows.separators);
    lines.read_field(
        &mut rows.batch.columns[column],
        |lines, first, column| gatherer.map_or(0, |it| it.read(lines, first, field, column)),
        |lines, rest, column| {
            for_kind!(field, QUICK => lines.each_of(rest, |at, end| match at as u32 {
                ABSENT => (!field.def.not_null).then(|| column.push(Value::Null)).map(|()| at),
                _ => push_value(field, QUICK, column, text, find(at)?, separators, end),
            }))
        },
    );
}

#[inline(always)]
pub(super) fn push_value(
    field: &Field,
    quick: Quick,
    column: &mut Column,
    text: &str,
    at: usize,
    separators: Separators,
    limit: usize,
) -> Option<usize> {
    let rest = text.as_bytes().get(at..)?;
    if let [b'"', string @ ..] = rest {
        let len = plain::end_of_plain_text(string, 0);
        if string.get(len) == Some(&b'"') {
            let string = text.get(at + 1..)?;
            if quick == Quick::Text {
                column.push_prefix(string, len);
            } else {
                field.push_text(column, &string[..len], separators).ok()?;
            }
            return Some(at + len + 2);
        }
    } else if let Some(len) = field.push_short_number(quick, column, rest, |_, next| Json.ends_number(next)) {
        return Some(at + len);
    }
    push_other(field, column, text, at, separators, limit)
}

#[inline(never)]
fn push_other(
    field: &Field,
    column: &mut Column,
    text: &str,
    at: usize,
    separators: Separators,
    limit: usize,
) -> Option<usize> {
    let end = end_of_value(text.as_bytes(), at, limit)?;
    push_token(field, column, &text[at..end], separators).ok().map(|()| end)
}

#[inline(always)]
pub(super) fn end_of_value(bytes: &[u8], at: usize, limit: usize) -> Option<usize> {
    match bytes.get(at)? {
        b'"' => scan::string(bytes, at).ok(),
        b'{' | b'[' => scan::value(&bytes[..limit.max(at)], at, HOLE_DEPTH).ok(),
        b'0'..=b'9' => scan::number(bytes, at),
        _ => scan::value(bytes, at, HOLE_DEPTH).ok(),
    }
}
