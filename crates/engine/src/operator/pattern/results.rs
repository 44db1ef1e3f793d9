//! The rows that a match gives.

use epzilla_model::{Rank, Value};
use epzilla_sql::plan::{Pattern, RowsPerMatch, Tracker};

use super::history::{History, NotYet};
use super::machine::Label;
use super::registers::{Kept, MatchedRow, Progress, Register, Stop, View};
use crate::operator::{Shape, Turn};
use crate::row::{Row, Stamp};

/// A match whose labels are known.
pub struct Match<'a> {
    pub pattern: &'a Pattern,
    pub history: &'a History,
    pub key: &'a [usize],
    pub number: u64,
    pub start: u64,
    pub labels: &'a [Label],
}

/// Storage that outlives a match.
#[derive(Default)]
pub struct Scratch {
    variables: Vec<u8>,
    running: Vec<Register>,
    whole: Vec<Register>,
    values: [Vec<Value>; 2],
    /// Nothing is emitted before all rows are known to need no later one.
    rows: Vec<(Row, Option<epzilla_expr::Fault>)>,
}

impl Match<'_> {
    fn matched_rows(&self) -> impl DoubleEndedIterator<Item = MatchedRow> {
        self.labels
            .iter()
            .enumerate()
            .map(|(nth, label)| MatchedRow { row: self.start + nth as u64, variable: label.variable })
    }

    /// Its last row, or for an empty match the row at which it stands.
    pub fn last_row(&self) -> u64 {
        self.start + (self.labels.len() as u64).saturating_sub(1)
    }

    /// Only one match starts at a row, so that row and a number identify a result.
    pub fn stamp(&self, nth: u64) -> Stamp {
        let (first, last) = (&self.history.at(self.start).stamp, &self.history.at(self.last_row()).stamp);
        let tie = first.rank.arrival.0.wrapping_shl(20).wrapping_add(nth);
        Stamp { rank: Rank { arrival: last.rank.arrival, tie, lineage: first.rank.lineage.nth(nth) }, ..*last }
    }

    pub fn emit(&self, scratch: &mut Scratch, turn: &mut Turn) -> Result<(), NotYet> {
        let Scratch { variables, running, whole, values, rows } = scratch;
        let Self { pattern, history, .. } = *self;
        let trackers = &pattern.measure_trackers[..];
        variables.clear();
        variables.extend(self.matched_rows().map(|matched| matched.variable));
        let nothing = Progress::default();
        let view = View {
            pattern,
            trackers,
            history,
            match_number: self.number,
            running: nothing,
            whole: nothing,
            labels: variables,
        };
        [&mut *running, &mut *whole].into_iter().for_each(Vec::clear);
        whole.extend(trackers.iter().enumerate().map(|(at, tracker)| {
            if let Tracker::Last { of, offset: 0 } = tracker {
                let last = self.matched_rows().rfind(|matched| of >> matched.variable & 1 == 1);
                return last.map_or(Register::Empty, |matched| Register::Rows([Kept::MatchedRow(matched)].into()));
            }
            let mut register = Register::Empty;
            self.matched_rows().for_each(|matched| view.track(at, &mut register, matched, None, values));
            register
        }));
        let whole = Progress { current: self.matched_rows().next_back(), registers: whole };

        rows.clear();
        let mut measure = |running: Progress, row: u64, terms: &mut Vec<Value>| {
            let (input, mut result) = (history.values(row), turn.spares().take(&self.stamp(row - self.start)));
            match pattern.rows {
                RowsPerMatch::One => result.values.extend(self.key.iter().map(|&column| input[column].clone())),
                _ => result.values.extend_from_slice(input),
            }
            let fault = match (View { running, whole, ..view }).evaluate(&pattern.measures, terms, &mut result.values) {
                Ok(()) => None,
                Err(Stop::Fault(fault)) => Some(fault),
                Err(Stop::NotYet) => return Err(NotYet),
            };
            rows.push((result, fault));
            Ok(())
        };
        if pattern.rows == RowsPerMatch::One || self.labels.is_empty() && pattern.rows != RowsPerMatch::AllOmitEmpty {
            measure(whole, self.start, &mut values[0])?;
        } else {
            running.resize(trackers.len(), Register::Empty);
            for (matched, label) in self.matched_rows().zip(self.labels) {
                running
                    .iter_mut()
                    .enumerate()
                    .for_each(|(at, register)| view.track(at, register, matched, None, values));
                if !label.is_excluded {
                    measure(Progress { current: Some(matched), registers: running }, matched.row, &mut values[0])?;
                }
            }
        }
        for (row, fault) in rows.drain(..) {
            let name = |matched: MatchedRow| {
                (&history.at(matched.row).stamp, Some(pattern.variables[usize::from(matched.variable)].name.as_str()))
            };
            turn.cite(
                &row.stamp,
                self.matched_rows()
                    .map(name)
                    .chain(self.labels.is_empty().then(|| (&self.history.at(self.last_row()).stamp, None))),
            );
            match fault {
                Some(fault) => turn.fail(row, Shape::Output, fault),
                None => turn.emit(row),
            }
        }
        Ok(())
    }
}
