//! Reads a group of like lines one field at a time, across all of them.
//!
//! Each loop then deals with one kind of value, and no line waits for the end of the one before it. A line that does
//! not fit ends the group, and gets the general way.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

use super::rows::Rows;

pub(super) const MOST: usize = 128;
/// Fewer lines do not pay for setting up the gathering.
const FEWEST_GATHERED: usize = 8;
/// How many bytes are searched for line ends at once.
const STRIDE: usize = 64;

pub(super) struct Lines {
    /// Where each line's next field is.
    places: [u32; MOST],
    /// Without CR or LF.
    ends: [u32; MOST],
    count: usize,
}

impl Lines {
    /// Accepts lines for as long as `read` takes each to its end. Gives the start of the rest.
    ///
    /// Groups grow from the size `wanted`, so that little is read in vain where like lines are few.
    #[inline]
    pub fn read_all(
        rows: &mut Rows,
        span: &Range<usize>,
        mut wanted: usize,
        mut read: impl FnMut(&mut Self, &mut Rows),
    ) -> usize {
        let bytes = &rows.text.as_bytes()[..span.end];
        let mut lines = Self { places: [0; MOST], ends: [0; MOST], count: 0 };
        let mut starts = [0; 1 + MOST + STRIDE];
        starts[0] = span.start as u32;
        loop {
            let found = dispatch!(Level::new(), simd => find_starts(simd, bytes, wanted, &mut starts));
            lines.places[..found].copy_from_slice(&starts[..found]);
            for (end, pair) in lines.ends[..found].iter_mut().zip(starts.windows(2)) {
                *end = pair[1] - 1 - u32::from(pair[1] - pair[0] > 1 && bytes[pair[1] as usize - 2] == b'\r');
            }
            lines.count = found;
            read(&mut lines, rows);
            lines.each(|at, end| (at == end).then_some(at));
            rows.accept_lines(starts.iter().zip(&lines.ends[..lines.count]).map(|(&start, &end)| start..end));
            if lines.count < wanted {
                rows.batch.abandon_row();
                return starts[lines.count] as usize;
            }
            (starts[0], wanted) = (starts[found], MOST.min(2 * wanted));
        }
    }

    /// Moves each line on. `step` gets its place and its end, and gives the next place if the line fits.
    #[inline(always)]
    pub fn each(&mut self, step: impl FnMut(usize, usize) -> Option<usize>) {
        self.each_of(0..self.count, step);
    }

    #[inline(always)]
    pub fn each_of(&mut self, lines: Range<usize>, mut step: impl FnMut(usize, usize) -> Option<usize>) {
        for (number, (at, end)) in self.places[lines.clone()].iter_mut().zip(&self.ends[lines.clone()]).enumerate() {
            match step(*at as usize, *end as usize) {
                Some(next) => *at = next as u32,
                None => return self.count = lines.start + number,
            }
        }
    }

    /// Takes all lines past a field. `gather` moves those from a number on until it meets an unusual value, and says
    /// how many. `step` then gets that line alone, or all the rest where such values are common.
    #[inline(always)]
    pub fn read_field<T>(
        &mut self,
        target: &mut T,
        mut gather: impl FnMut(&mut Self, usize, &mut T) -> usize,
        mut step: impl FnMut(&mut Self, Range<usize>, &mut T),
    ) {
        let (mut done, mut short_rounds) = (0, 0);
        while done < self.count {
            let pays = short_rounds <= done / (2 * FEWEST_GATHERED) && self.count - done >= FEWEST_GATHERED;
            let moved = if pays { gather(self, done, target) } else { 0 };
            short_rounds += usize::from(moved < FEWEST_GATHERED);
            let rest = done + moved..if pays { self.count.min(done + moved + 1) } else { self.count };
            done = rest.end;
            step(self, rest, target);
        }
    }

    /// Those of the lines from number `first` on.
    pub fn places(&mut self, first: usize) -> &mut [u32] {
        &mut self.places[first..self.count]
    }

    /// Ends the group at the first line whose place is not the expected one.
    pub fn expect(&mut self, places: &[u32; MOST]) {
        if self.places[..self.count] != places[..self.count] {
            self.count = self.places.iter().zip(places).take_while(|(place, expected)| place == expected).count();
        }
    }

    pub fn go_to_ends(&mut self) {
        self.places = self.ends;
    }

    pub fn count(&self) -> usize {
        self.count
    }
}

/// Given the first of the `starts`, adds the position after each LF. Gives the number of whole lines, up to `wanted`.
#[inline(always)]
fn find_starts<S: Simd>(simd: S, bytes: &[u8], wanted: usize, starts: &mut [u32; 1 + MOST + STRIDE]) -> usize {
    let (mut at, mut found) = (starts[0] as usize, 0);
    while found < wanted.min(MOST) && at < bytes.len() {
        let mut ends = match bytes[at..].first_chunk() {
            Some(chunk) => u8x64::load_array_ref(simd, chunk).simd_eq(b'\n').to_bitmask(),
            None => bytes[at..].iter().rev().fold(0, |ends, &byte| ends << 1 | u64::from(byte == b'\n')),
        };
        let (count, mut next) = (ends.count_ones() as usize, found + 1);
        // Writing two, whether or not they are there, spares a branch that lines of differing lengths would mispredict.
        loop {
            for start in &mut starts[next..next + 2] {
                *start = at as u32 + ends.trailing_zeros() + 1;
                ends &= ends.wrapping_sub(1);
            }
            next += 2;
            if ends == 0 {
                break;
            }
        }
        (at, found) = (at + STRIDE, found + count);
    }
    found.min(wanted)
}

/// Runs `$body` with `$quick` as a constant, so that its loop has no other kind's code.
macro_rules! for_kind {
    ($field:expr, $quick:ident => $body:expr) => {
        for_kind!($field, $quick, $body, Integer Double Epoch Text Nothing)
    };
    ($field:expr, $quick:ident, $body:expr, $($kind:ident)*) => {
        match $field.quick {
            $($crate::read::field::Quick::$kind => {
                const $quick: $crate::read::field::Quick = $crate::read::field::Quick::$kind;
                $body
            })*
        }
    };
}
pub(super) use for_kind;
