//! The tightest loop through one field of like lines: plain values are gathered, and enter the column together.
//!
//! It stops at the first value of another sort, which is left to the format's own way. Each loop is compiled for every
//! set of vector instructions and for none, and the best that the processor has is chosen at run time.

use epzilla_model::{Column, Time};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, mask8x16, u8x16, u8x32};

use super::digits::Numbers;
use super::field::{Field, Quick};
use super::lines::{Lines, MOST};

/// The text of one round. A longer value is not gathered.
const TEXT_BYTES: usize = 4096;
const STEP: usize = 16;

/// How a format writes plain values.
pub(super) trait Dialect: Copy {
    /// What stands on both sides of a text.
    const QUOTE: Option<u8>;

    fn ends_number(self, next: u8) -> bool;

    /// Which of these bytes a plain text cannot hold.
    fn ends_text<S: Simd>(self, bytes: u8x16<S>) -> mask8x16<S>;

    /// Whether the text stands for itself.
    fn is_plain(self, _text: &[u8]) -> bool {
        true
    }
}

/// The fixed text that stands ahead of a field's value in every line.
#[derive(Clone, Copy)]
pub(super) struct Lead {
    text: [u8; Self::LONGEST],
    len: usize,
}

impl Lead {
    const LONGEST: usize = 32;

    pub fn new(bytes: &[u8]) -> Option<Self> {
        let mut text = [0; Self::LONGEST];
        text.get_mut(..bytes.len())?.copy_from_slice(bytes);
        Some(Self { text, len: bytes.len() })
    }

    /// What finds it at a position, and gives the position after it and the next bytes.
    #[inline(always)]
    fn finder<'a, S: Simd>(self, simd: S, bytes: &'a [u8]) -> impl Fn(usize) -> Option<(usize, &'a [u8; 32])> {
        let (text, len) = (u8x32::load_array(simd, self.text), self.len.min(Self::LONGEST));
        let mask = (1 << len) - 1;
        #[inline(always)]
        move |at| {
            let near: &[u8; 2 * Self::LONGEST] = bytes.get(at..at + 2 * Self::LONGEST)?.first_chunk()?;
            let same = u8x32::load_array_ref(simd, near.first_chunk()?).simd_eq(text).to_bitmask();
            (mask & !same == 0).then_some((at + len, near[len..].first_chunk()?))
        }
    }
}

/// One field of some lines.
#[derive(Clone, Copy)]
pub(super) struct Gatherer<'a, D> {
    pub bytes: &'a [u8],
    pub lead: Lead,
    pub dialect: D,
}

impl<D: Dialect> Gatherer<'_, D> {
    /// Moves the lines from number `first` on past their values, for as long as it can. Gives the number that moved.
    pub fn read(self, lines: &mut Lines, first: usize, field: &Field, column: &mut Column) -> usize {
        let places = lines.places(first);
        match field.quick {
            Quick::Integer => dispatch!(Level::new(), simd => {
                let mut numbers = Numbers::EMPTY;
                let count = self.numbers::<_, false>(simd, places, &mut numbers);
                column.extend_integers(&numbers.integers(simd, count)[..count]);
                count
            }),
            Quick::Double => dispatch!(Level::new(), simd => {
                let mut numbers = Numbers::EMPTY;
                let count = self.numbers::<_, true>(simd, places, &mut numbers);
                column.extend_doubles(&numbers.doubles(simd, count)[..count]);
                count
            }),
            Quick::Epoch => dispatch!(Level::new(), simd => self.times(simd, places, field, column)),
            Quick::Text => dispatch!(Level::new(), simd => self.texts(simd, places, Some(column))),
            Quick::Nothing => 0,
        }
    }

    /// As `read`, for values that no column takes.
    pub fn skip(self, lines: &mut Lines, first: usize, are_numbers: bool) -> usize {
        let places = lines.places(first);
        dispatch!(Level::new(), simd => match are_numbers {
            true => self.numbers::<_, true>(simd, places, &mut { Numbers::EMPTY }),
            false => self.texts(simd, places, None),
        })
    }

    #[inline(always)]
    fn numbers<S: Simd, const FRACTIONS: bool>(self, simd: S, places: &mut [u32], numbers: &mut Numbers) -> usize {
        let find = self.lead.finder(simd, self.bytes);
        each(
            places,
            #[inline(always)]
            |line, at| {
                let (start, window) = find(at)?;
                let len = numbers.read::<S, FRACTIONS>(simd, line, window)?;
                self.dialect.ends_number(window[len]).then_some(start + len)
            },
        )
    }

    #[inline(always)]
    fn times<S: Simd>(self, simd: S, places: &mut [u32], field: &Field, column: &mut Column) -> usize {
        let (mut numbers, mut after, mut times) = (Numbers::EMPTY, [0; MOST], [Time(0); MOST]);
        after[..places.len()].copy_from_slice(places);
        let count = self.numbers::<_, false>(simd, &mut after[..places.len()], &mut numbers);
        let count = field.times.epochs(&numbers.integers(simd, count)[..count], &mut times);
        places[..count].copy_from_slice(&after[..count]);
        column.extend_times(&times[..count]);
        count
    }

    #[inline(always)]
    fn texts<S: Simd>(self, simd: S, places: &mut [u32], column: Option<&mut Column>) -> usize {
        let (mut text, mut ends, mut end) = ([0; TEXT_BYTES], [0; MOST], 0);
        let (find, quotes) = (self.lead.finder(simd, self.bytes), usize::from(D::QUOTE.is_some()));
        let count = each(
            places,
            #[inline(always)]
            |line, at| {
                let (start, window) = find(at)?;
                let (mut from, mut len) = (&window[quotes..], 0);
                D::QUOTE.is_none_or(|quote| window[0] == quote).then_some(())?;
                // A copy of a fixed size is one instruction. The next overwrites what is too much.
                let last = loop {
                    let bytes = u8x16::load_array_ref(simd, from.first_chunk()?);
                    bytes.store_array(text.get_mut(end + len..)?.first_chunk_mut()?);
                    let stops = self.dialect.ends_text(bytes).to_bitmask();
                    if stops != 0 {
                        break stops.trailing_zeros() as usize;
                    }
                    len += STEP;
                    from = self.bytes.get(start + quotes + len..)?;
                };
                let is_closed = D::QUOTE.is_none_or(|quote| from.get(last) == Some(&quote));
                len += last;
                (is_closed && self.dialect.is_plain(self.bytes.get(start..start + len).unwrap_or_default()))
                    .then_some(())?;
                end += len;
                ends[line] = end;
                Some(start + len + 2 * quotes)
            },
        );
        if let Some(column) = column {
            let text = simdutf8::basic::from_utf8(&text[..end]).expect("each lies between ASCII characters");
            column.extend_texts(text, &ends[..count]);
        }
        count
    }
}

/// Moves lines on until `step`, which gets the line's number and place, gives none. Gives the number that moved.
#[inline(always)]
fn each(places: &mut [u32], mut step: impl FnMut(usize, usize) -> Option<usize>) -> usize {
    let count = places.len().min(MOST);
    for (line, place) in (0..count).zip(places) {
        let Some(next) = step(line, *place as usize) else { return line };
        *place = next as u32;
    }
    count
}
