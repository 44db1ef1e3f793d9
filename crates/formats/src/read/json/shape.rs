//! The fast way through a record: a guess that it differs from an earlier one in its values alone.
//!
//! A shape is a record's text with holes for the values. If the text between the holes is the same, so are the keys,
//! their order and their nesting, and one comparison for each hole takes the place of scanning and looking up a key.

use std::ops::Range;

use epzilla_model::Value;

use super::FIRST_GROUP_LINES;
use super::paths::Found;
use super::value::{Json, end_of_value, push_value, read_values};
use crate::read::field::Field;
use crate::read::gather::{Gatherer, Lead};
use crate::read::lines::Lines;
use crate::read::rows::Rows;

pub(super) struct Shape<'a> {
    holes: Vec<Hole<'a>>,
    tail: Literal,
    absent: Vec<usize>,
}

struct Hole<'a> {
    before: Literal,
    column: Option<(usize, &'a Field)>,
    /// Whether the record that it was learned from had a string here. If not, a number is expected.
    held_string: bool,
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
            held_string: text[leaf.start..].starts_with('"'),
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
        rows.accept_if(fits, record)
    }

    /// Accepts lines for as long as they have this shape, which was learned from a line. Gives the start of the rest.
    #[inline(never)]
    pub fn read_lines(&self, rows: &mut Rows, lines: &Range<usize>) -> usize {
        let bytes = rows.text.as_bytes();
        Lines::read_all(rows, lines, FIRST_GROUP_LINES, |lines, rows| {
            for Hole { before, column, held_string } in &self.holes {
                let gatherer = Lead::new(&before.text).map(|lead| Gatherer { bytes, lead, dialect: Json });
                match *column {
                    None => lines.read_field(
                        &mut (),
                        |lines, first, ()| gatherer.map_or(0, |it| it.skip(lines, first, !held_string)),
                        |lines, rest, ()| {
                            lines.each_of(rest, |at, end| end_of_value(bytes, before.skip(bytes, at)?, end))
                        },
                    ),
                    Some((column, field)) => {
                        read_values(lines, rows, column, field, gatherer, |at| before.skip(bytes, at))
                    }
                }
            }
            match self.tail.text[..] {
                [only] => lines.each(|at, _| (bytes.get(at) == Some(&only)).then_some(at + 1)),
                _ => lines.each(|at, _| self.tail.skip(bytes, at)),
            }
            for &column in &self.absent {
                (0..lines.count()).for_each(|_| rows.batch.columns[column].push(Value::Null));
            }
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
