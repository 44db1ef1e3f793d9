//! The fast way through a record: a guess that it differs from an earlier one in its values alone.
//!
//! A shape is a record's text with holes for the values. If the text between the holes is the same, so are the keys,
//! their order and their nesting, and one comparison for each hole takes the place of scanning and looking up a key.

use std::ops::Range;

use epzilla_model::read::FieldPath;
use epzilla_model::{Column, Value};

use super::gather::{Window, gather};
use super::paths::Found;
use super::{push_token, scan};
use crate::read::block::Rows;
use crate::read::field::{Field, Quick};
use crate::read::lines::{Lines, for_kind};
use crate::read::number::Separators;

/// No hole lies deeper than this. A value that is too deep from here gets an exact count in the walk.
const HOLE_DEPTH: usize = FieldPath::MAX_STEPS;
/// Fewer lines do not pay for setting up the gathering.
const FEWEST_GATHERED: usize = 16;

pub(super) struct Shape<'a> {
    holes: Vec<Hole<'a>>,
    tail: Literal,
    absent: Vec<usize>,
}

struct Hole<'a> {
    before: Literal,
    column: Option<(usize, &'a Field)>,
}

/// Text to compare with. Its start is held as numbers, which is quicker than a call to compare memory.
struct Literal {
    head: [u64; 2],
    mask: [u64; 2],
    text: Box<[u8]>,
}

impl<'a> Shape<'a> {
    /// For a record that was accepted. `None` if a value serves two columns, or lies inside another column's.
    pub fn of(text: &str, record: Range<usize>, found: &Found, fields: &'a [Field]) -> Option<Self> {
        let mut at = record.start;
        let hole = |leaf: &Range<usize>| Hole {
            before: Literal::new(&text[std::mem::replace(&mut at, leaf.end)..leaf.start]),
            column: None,
        };
        let mut holes: Vec<_> = found.leaves.iter().map(hole).collect();
        let mut absent = Vec::new();
        for (column, value) in found.values.iter().enumerate() {
            let Some((span, _)) = value else {
                absent.push(column);
                continue;
            };
            let leaf = found.leaves.binary_search_by_key(&span.start, |leaf| leaf.start).ok()?;
            if holes[leaf].column.replace((column, &fields[column])).is_some() {
                return None;
            }
        }
        Some(Self { holes, tail: Literal::new(&text[at..record.end]), absent })
    }

    /// Accepts the record, if it has this shape and nothing is wrong with it.
    pub fn read_record(&self, rows: &mut Rows, record: &Range<usize>) -> bool {
        let fits = self.push(rows, record.start, record.end) == Some(record.end);
        if fits {
            rows.accept(record.clone())
        } else {
            rows.batch.abandon_row()
        }
        fits
    }

    /// Accepts lines for as long as they have this shape, which was learned from a line. Gives the start of the rest.
    #[inline(never)]
    pub fn read_lines(&self, rows: &mut Rows, lines: &Range<usize>) -> usize {
        let (text, bytes, separators) = (rows.text, rows.text.as_bytes(), rows.separators);
        Lines::read_all(rows, lines, |lines, rows| {
            for Hole { before, column } in &self.holes {
                match column.map(|(column, field)| (&mut rows.batch.columns[column], field)) {
                    None => lines.each(|at, end| end_of_value(bytes, before.skip(bytes, at)?, end)),
                    Some((column, field)) => {
                        let window = before.window(bytes).filter(|_| lines.count() >= FEWEST_GATHERED);
                        let done = window.map_or(0, |window| gather(lines, field, column, window));
                        for_kind!(field, QUICK => lines.each_after(done, |at, end| {
                            push_value(field, QUICK, column, text, before.skip(bytes, at)?, separators, end)
                        }))
                    }
                }
            }
            lines.each(|at, _| {
                self.absent.iter().for_each(|&column| rows.batch.columns[column].push(Value::Null));
                self.tail.skip(bytes, at)
            });
        })
    }

    /// Pushes the values of the record at `at` and gives its end, or else may push some.
    ///
    /// Looking past the record's end saves care at its last bytes; the caller tests where it ended. Only an object or
    /// an array could run on over lines, so only those are held to the `limit`.
    #[inline(always)]
    fn push(&self, rows: &mut Rows, mut at: usize, limit: usize) -> Option<usize> {
        let (text, separators) = (rows.text, rows.separators);
        let columns = &mut rows.batch.columns[..];
        for hole in &self.holes {
            at = hole.before.skip(text.as_bytes(), at)?;
            at = match hole.column {
                Some((column, field)) => {
                    push_value(field, field.quick, &mut columns[column], text, at, separators, limit)?
                }
                None => end_of_value(text.as_bytes(), at, limit)?,
            };
        }
        self.absent.iter().for_each(|&column| columns[column].push(Value::Null));
        self.tail.skip(text.as_bytes(), at)
    }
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
        let len = scan::end_of_plain_text(string, 0);
        if string.get(len) == Some(&b'"') {
            let string = text.get(at + 1..)?;
            if quick == Quick::Text {
                column.push_prefix(string, len);
            } else {
                field.push_text(column, &string[..len], separators).ok()?;
            }
            return Some(at + len + 2);
        }
    } else if let Some(len) =
        field.push_short_number(quick, column, rest, |_, next| next != b'.' && next | 0x20 != b'e')
    {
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

impl Literal {
    const HEAD: usize = size_of::<[u64; 2]>();

    fn new(text: &str) -> Self {
        let (mut head, mut mask) = ([0; Self::HEAD], [0; Self::HEAD]);
        let len = text.len().min(Self::HEAD);
        head[..len].copy_from_slice(&text.as_bytes()[..len]);
        mask[..len].fill(0xff);
        Self { head: Self::words(&head), mask: Self::words(&mask), text: text.as_bytes().into() }
    }

    #[inline(always)]
    fn words(bytes: &[u8; Self::HEAD]) -> [u64; 2] {
        std::array::from_fn(|nth| u64::from_le_bytes(bytes.as_chunks().0[nth]))
    }

    /// For a short text: what finds it at a position, and gives its length and the bytes after it.
    #[inline(always)]
    fn window<'a>(&self, bytes: &'a [u8]) -> Option<impl Fn(usize) -> Option<(usize, &'a Window)> + use<'a>> {
        let (head, mask, len) = (self.head, self.mask, self.text.len().min(Self::HEAD));
        (len == self.text.len()).then_some(move |at: usize| {
            let near: &[u8; Self::HEAD + size_of::<Window>()] = bytes.get(at..)?.first_chunk()?;
            let [first, second] = Self::words(near.first_chunk()?);
            let is_same = (first & mask[0] ^ head[0]) | (second & mask[1] ^ head[1]) == 0;
            Some((len, near[len.min(Self::HEAD)..].first_chunk().filter(|_| is_same)?))
        })
    }

    /// The position after this text, if it stands at `at`.
    #[inline(always)]
    fn skip(&self, bytes: &[u8], at: usize) -> Option<usize> {
        let rest = bytes.get(at..)?;
        let same = match rest.first_chunk() {
            Some(head) if self.text.len() <= Self::HEAD => {
                let [first, second] = Self::words(head);
                first & self.mask[0] == self.head[0]
                    && (self.text.len() <= size_of::<u64>() || second & self.mask[1] == self.head[1])
            }
            _ => rest.starts_with(&self.text),
        };
        same.then_some(at + self.text.len())
    }
}
