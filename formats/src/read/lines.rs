//! Reads a group of like lines one field at a time, across all of them.
//!
//! Each loop then deals with one kind of value, and no line waits for the end of the one before it. A line that does not
//! fit ends the group, and gets the general way.

use std::ops::Range;

use memchr::memchr_iter;

use super::block::Rows;

pub(super) const MOST: usize = 128;

pub(super) struct Lines {
    /// Of each line: its start, where its next field is, and its end without CR or LF.
    places: [[u32; 3]; MOST],
    count: usize,
}

impl Lines {
    /// Accepts lines for as long as `read` takes each to its end. Gives the start of the rest.
    ///
    /// Groups start small and grow, so that little is read in vain where like lines are few.
    #[inline]
    pub fn read_all(rows: &mut Rows, span: &Range<usize>, mut read: impl FnMut(&mut Self, &mut Rows)) -> usize {
        let (bytes, mut start, mut wanted) = (&rows.text.as_bytes()[..span.end], span.start, 1);
        let mut lines = Self { places: [[0; 3]; MOST], count: 0 };
        while start < span.end {
            let (mut next, mut found) = (start, 0);
            for (place, len) in lines.places[..wanted].iter_mut().zip(memchr_iter(b'\n', &bytes[start..])) {
                let end = start + len - usize::from(bytes[next..start + len].last() == Some(&b'\r'));
                (*place, next, found) = ([next, next, end].map(|at| at as u32), start + len + 1, found + 1);
            }
            lines.count = found;
            read(&mut lines, rows);
            lines.each(|at, end| (at == end).then_some(at));
            rows.accept_lines(lines.places[..lines.count].iter().map(|&[start, _, end]| start..end));
            if lines.count < found || found == 0 {
                rows.batch.abandon_row();
                return if found == 0 { start } else { lines.places[lines.count][0] as usize };
            }
            (start, wanted) = (next, MOST.min(2 * wanted));
        }
        start
    }

    /// Moves each line on. `step` gets its place and its end, and gives the next place if the line fits.
    #[inline(always)]
    pub fn each(&mut self, step: impl FnMut(usize, usize) -> Option<usize>) {
        self.each_after(0, step);
    }

    #[inline(always)]
    pub fn each_after(&mut self, done: usize, mut step: impl FnMut(usize, usize) -> Option<usize>) {
        for (number, [_, at, end]) in self.places[done..self.count].iter_mut().enumerate() {
            match step(*at as usize, *end as usize) {
                Some(next) => *at = next as u32,
                None => return self.count = done + number,
            }
        }
    }

    /// Moves lines on until `step`, which gets the line's number and place, gives none. Gives the number that moved.
    #[inline(always)]
    pub fn each_while(&mut self, mut step: impl FnMut(usize, usize) -> Option<usize>) -> usize {
        for number in 0..self.count.min(MOST) {
            let [_, at, _] = &mut self.places[number];
            let Some(next) = step(number, *at as usize) else { return number };
            *at = next as u32;
        }
        self.count
    }

    pub fn count(&self) -> usize {
        self.count
    }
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
