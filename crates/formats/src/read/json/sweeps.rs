//! Finds the values of JSON records by their [leads](super::leads).
//!
//! The records of a group advance together, so that none waits for the one before it. In a **sweep**, the lead at which
//! one record stands is compared with all. The next sweep takes its lead from a record that was left behind, so those
//! that have a further field catch up with the others. If a sweep moves only a few, as when the keys have no fixed order,
//! each record looks up its own lead by a hash.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::leads::{HEAD, Lead, Leads, State};
use super::paths::Paths;
use super::scan::{self, blanks};
use super::tokens;
use crate::read::cells::{Cell, Finder, Form, Grid, MOST_LINES};

/// After so many in a row that leave most records behind, each goes its own way.
const MOST_POOR_SWEEPS: usize = 2;

pub(super) struct Sweeps<'a> {
    leads: Leads<'a>,
    /// Of the records that are still open.
    cursors: Vec<Cursor>,
    /// The places among them of those that a tight loop has left to `step`.
    unusual: Vec<u8>,
}

/// How far a record has been read.
#[derive(Clone, Copy)]
struct Cursor {
    at: u32,
    end: u32,
    state: State,
    record: u8,
}

impl Cursor {
    #[inline(always)]
    fn rest(self) -> Range<usize> {
        self.at as usize..self.end as usize
    }

    /// Room for a lead's head, and as much of the value after it.
    #[inline(always)]
    fn near(self, bytes: &[u8]) -> Option<&[u8; 2 * HEAD]> {
        bytes.get(self.at as usize..self.at as usize + 2 * HEAD)?.first_chunk()
    }

    #[inline(always)]
    fn cell(self, cells: &mut [Cell; MOST_LINES]) -> &mut Cell {
        &mut cells[usize::from(self.record) % MOST_LINES]
    }
}

impl Finder for Sweeps<'_> {
    const UNESCAPE: fn(&str, &mut String) = scan::unescape_onto;

    fn find(&mut self, text: &str, records: &[Range<u32>], grid: &mut Grid) -> usize {
        let start =
            |(record, span): (u8, &Range<u32>)| Cursor { at: span.start, end: span.end, state: State::START, record };
        self.cursors.extend((0..).zip(records).map(start));
        let (mut count, mut leader, mut poor_sweeps) = (records.len(), 0, 0);
        while let Some(&cursor) = self.cursors.get(leader) {
            let lead = dispatch!(Level::new(), simd => self.leads.find(simd, cursor.state, cursor.rest()));
            let lead = lead.filter(|_| poor_sweeps < MOST_POOR_SWEEPS);
            if let Some(lead) = &lead {
                let (left, last_left) = self.sweep(text.as_bytes(), lead, cursor, grid);
                poor_sweeps = if 3 * left > 2 * self.cursors.len() { poor_sweeps + 1 } else { 0 };
                leader = if left > 0 { last_left } else { leader };
            } else {
                dispatch!(Level::new(), simd => self.each_by_its_own(simd, text.as_bytes(), grid));
            }
            let are_open = dispatch!(Level::new(), simd => self.step_unusual(simd, text, grid));
            if !are_open || lead.is_none_or(|lead| lead.to == State::END) {
                self.cursors.retain(|cursor| {
                    let (record, is_open) = (usize::from(cursor.record), cursor.state.is_open());
                    let has_a_field = || grid[..grid.len() - 1].iter().any(|cells| !cells[record].is(Form::Absent));
                    if !(is_open || cursor.state == State::END && has_a_field()) {
                        count = count.min(record);
                    }
                    is_open && record < count
                });
                leader = 0;
            }
        }
        count
    }
}

impl<'a> Sweeps<'a> {
    pub fn new(paths: &'a Paths, text: &'a str, columns: usize) -> Self {
        Self { leads: Leads::new(paths, text, columns), cursors: Vec::new(), unusual: Vec::new() }
    }

    /// Moves on the records that stand at the lead, in a loop for the kind of value that the `leader` has there. Gives how
    /// many it has left behind, and the place of the last.
    fn sweep(&mut self, bytes: &[u8], lead: &Lead, leader: Cursor, grid: &mut Grid) -> (usize, usize) {
        let (is_read, cells) = (lead.column + 1 < grid.len(), &mut grid[lead.column]);
        let mut keep = |cursor: Cursor, (cell, after): (Cell, usize)| {
            let place = cursor.cell(cells);
            (!is_read | place.is(Form::Absent)).then(|| *place = cell).map(|()| (after, lead.to))
        };
        match bytes.get(leader.rest().start + lead.text.len()) {
            _ if lead.to == State::END => dispatch!(Level::new(), simd => {
                self.each_at(simd, bytes, lead, |cursor, at, _| (at == cursor.rest().end).then_some((at, State::END)))
            }),
            Some(b'{') if let Some(inner) = lead.inner => dispatch!(Level::new(), simd => {
                self.each_at(simd, bytes, lead, |_, at, near| (near[0] == b'{' && near[1] != b'}').then_some((at, inner)))
            }),
            _ if lead.paths.is_some() => {
                dispatch!(Level::new(), simd => self.each_at(simd, bytes, lead, |_, _, _| None))
            }
            Some(b'"') => dispatch!(Level::new(), simd => {
                self.each_at(simd, bytes, lead, #[inline(always)] |cursor, at, near| {
                    keep(cursor, tokens::string(simd, bytes, at, Some(near).filter(|near| near[0] == b'"')?)?)
                })
            }),
            _ => dispatch!(Level::new(), simd => {
                self.each_at(simd, bytes, lead, #[inline(always)] |cursor, at, near| keep(cursor, tokens::number(simd, at, near)?))
            }),
        }
    }

    /// `pass` gets where the value starts and the bytes from there on. It gives where the record then stands, if the value
    /// is a usual one.
    #[inline(always)]
    fn each_at<S: Simd>(
        &mut self,
        simd: S,
        bytes: &[u8],
        lead: &Lead,
        mut pass: impl FnMut(Cursor, usize, &[u8; HEAD]) -> Option<(usize, State)>,
    ) -> (usize, usize) {
        let (lead, mut left, mut last_left) = (*lead, 0, 0);
        for (number, cursor) in self.cursors.iter_mut().enumerate() {
            let (len, near) = (lead.text.len(), cursor.near(bytes).filter(|_| lead.text.len() <= HEAD));
            if near.is_some_and(|near| !lead.starts(simd, cursor.state, near.first_chunk().expect("it is longer"))) {
                (left, last_left) = (left + 1, number);
            } else if let Some(near) = near.and_then(|near| near[len..].first_chunk())
                && let Some((at, state)) = pass(*cursor, cursor.rest().start + len, near)
            {
                (cursor.at, cursor.state) = (at as u32, state);
            } else {
                self.unusual.push(number as u8);
            }
        }
        (left, last_left)
    }

    /// Moves every record on by one lead, without a branch on the kind of its value.
    #[inline(always)]
    fn each_by_its_own<S: Simd>(&mut self, simd: S, bytes: &[u8], grid: &mut Grid) {
        // A loop of its own is short enough for the processor to work on several records at once.
        let (unread, mut guesses) = (grid.len() - 1, [None; MOST_LINES]);
        for (guess, cursor) in guesses.iter_mut().zip(&self.cursors) {
            let Some(near) = cursor.near(bytes).and_then(|near| near.first_chunk()) else { continue };
            *guess = Some(self.leads.guess(simd, cursor.state, near, cursor.rest().len()));
        }
        for (number, (cursor, guess)) in self.cursors.iter_mut().zip(&guesses).enumerate() {
            let mut pass = || {
                let (near, lead) = (cursor.near(bytes)?, (*guess)?);
                let at = cursor.rest().start + lead.text.len();
                (lead.starts(simd, cursor.state, near.first_chunk()?) & lead.paths.is_none()).then_some(())?;
                let near = near.get(lead.text.len()..)?.first_chunk()?;
                if lead.to == State::END {
                    return (at == cursor.rest().end).then_some((at, State::END));
                }
                let ((cell, after), place) = (tokens::short(simd, at, near)?, cursor.cell(&mut grid[lead.column]));
                ((lead.column == unread) | place.is(Form::Absent)).then(|| *place = cell).map(|()| (after, lead.to))
            };
            match pass() {
                Some((at, state)) => (cursor.at, cursor.state) = (at as u32, state),
                None => self.unusual.push(number as u8),
            }
        }
    }

    /// Returns whether all of them are still open.
    #[inline(always)]
    fn step_unusual<S: Simd>(&mut self, simd: S, text: &str, grid: &mut Grid) -> bool {
        let mut are_open = true;
        while let Some(number) = self.unusual.pop() {
            let cursor = &mut self.cursors[usize::from(number)];
            let (at, state) = step(simd, &mut self.leads, text, *cursor, grid).unwrap_or((0, State::DOUBT));
            (cursor.at, cursor.state, are_open) = (at as u32, state, are_open && state.is_open());
        }
        are_open
    }
}

/// Takes a record past any lead and any value.
#[inline(always)]
fn step<S: Simd>(simd: S, leads: &mut Leads, text: &str, cursor: Cursor, grid: &mut Grid) -> Option<(usize, State)> {
    let (lead, record) = (leads.find(simd, cursor.state, cursor.rest())?, &text[..cursor.rest().end]);
    let (at, unread, mut is_repeated) =
        (blanks(record.as_bytes(), cursor.rest().start + lead.text.len()), grid.len() - 1, false);
    if lead.to == State::END || at >= record.len() {
        return (lead.to == State::END && at == record.len()).then_some((at, State::END));
    }
    let mut keep = |column: usize, cell| {
        is_repeated |= !std::mem::replace(cursor.cell(&mut grid[column]), cell).is(Form::Absent) && column != unread;
    };
    let near = text.as_bytes()[at..].first_chunk()?;
    let after = match (near[0], lead.paths) {
        (b'{', _) if let Some(inner) = lead.inner.filter(|_| near[1] != b'}') => return Some((at, inner)),
        (_, Some(paths)) => paths
            .visit(record, at, leads.depth(&lead), 0, &mut |column, span, _| keep(column, Cell::new(Form::Json, span)))
            .ok()?,
        (first, None) => {
            let (cell, after) = match first {
                b'"' => tokens::string(simd, text.as_bytes(), at, near)?,
                _ => scan::value(record.as_bytes(), at, leads.depth(&lead))
                    .ok()
                    .map(|end| (Cell::new(Form::Json, at..end), end))?,
            };
            keep(lead.column, cell);
            after
        }
    };
    // Of two values for one column, the walk knows which wins.
    (!is_repeated).then_some((after, lead.to))
}
