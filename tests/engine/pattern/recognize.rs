//! What a clause must give: each whole partition is searched from row to row, as `AFTER MATCH SKIP` directs.

use std::collections::BTreeMap;

use epzilla_model::{Time, Value};

use super::backtrack::attempt;
use super::model::{Clause, Rows, Skip, Span};
use super::terms::Match;
use crate::model::{Cells, Column};
use crate::naive::{Stop, time_of};

#[derive(Default)]
pub struct Outcome {
    /// Partition by partition, in the order of the matches and their rows.
    pub rows: Vec<Row>,
    /// The matches after which the skip is impossible. They take no number and count as no match.
    pub rejects: usize,
}

pub struct Row {
    pub cells: Vec<Value>,
    pub time: Time,
    /// What the watermark must pass to settle its search, and the earlier ones that bear on it.
    pub due: Time,
}

/// `events` are in order of arrival, without the late ones.
pub fn recognize(clause: &Clause, mut events: Vec<Cells>) -> Result<Outcome, Stop> {
    events.sort_by_key(|cells| {
        let tie = &cells[Column::V as usize];
        (time_of(cells), clause.breaks_ties.then(|| (tie.is_null(), tie.clone())))
    });
    let mut partitions: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for cells in events {
        partitions.entry(select(&cells, &clause.partition)).or_default().push(cells);
    }
    let mut outcome = Outcome::default();
    let stays = |earlier: &_, later: &_| clause.state_ttl.is_none_or(|ttl| time_of(later) < time_of(earlier).plus(ttl));
    for partition in partitions.values().flat_map(|rows| rows.chunk_by(stays)) {
        search(clause, partition, &mut outcome)?;
    }
    Ok(outcome)
}

fn search(clause: &Clause, partition: &[Cells], outcome: &mut Outcome) -> Result<(), Stop> {
    let (mut start, mut number, mut matched_up_to, mut settled) = (0, 1, 0, Time::START);
    // No earlier match can skip such a match or change its number.
    let stands_alone = clause.skip == Skip::ToNextRow && !clause.to_string().contains("MATCH_NUMBER");
    while start < partition.len() {
        let attempt = attempt(clause, partition, start, number)?;
        settled = settled.max(attempt.due);
        let mut emit = |row: usize, last: usize, measures, due| {
            let cells = output(clause, &partition[row], measures);
            outcome.rows.push(Row { cells, time: time_of(&partition[last]), due });
        };
        let resume = attempt.found.as_ref().map(resume);
        outcome.rejects += usize::from(resume == Some(None));
        let Some((found, resume)) = attempt.found.zip(resume.flatten()) else {
            if clause.rows == Rows::WithUnmatched && start >= matched_up_to {
                emit(start, start, vec![Value::Null; clause.measures.len()], settled);
            }
            start += 1;
            continue;
        };
        let due = if stands_alone { attempt.due } else { settled };
        let measures = |seen| clause.measures.iter().map(|measure| found.value(measure, seen)).collect();
        match (clause.rows, found.labels.len()) {
            (Rows::OmitEmpty, 0) => {}
            (_, 0) => emit(start, start, measures(0), due),
            (Rows::One, length) => emit(start, found.end() - 1, measures(length), due),
            _ => {
                for (at, _) in found.labels.iter().enumerate().filter(|(_, label)| !label.excluded) {
                    emit(start + at, found.end() - 1, measures(at + 1), due);
                }
            }
        }
        number += 1;
        matched_up_to = matched_up_to.max(found.end());
        start = resume;
    }
    Ok(())
}

/// Where the next search starts, unless the target is missing or is the match's own first row.
fn resume(found: &Match) -> Option<usize> {
    match found.clause.skip {
        _ if found.labels.is_empty() => Some(found.start + 1),
        Skip::ToNextRow => Some(found.start + 1),
        Skip::PastLastRow => Some(found.end()),
        Skip::To(end, variable) => {
            let target = found.pick(Span { variable: Some(variable), is_final: true }, 0, (end, 0));
            target.filter(|&row| row > found.start)
        }
    }
}

/// The columns of `SELECT *`, in the standard's order.
fn output(clause: &Clause, row: &Cells, measures: Vec<Value>) -> Vec<Value> {
    if clause.rows == Rows::One {
        return [select(row, &clause.partition), measures].concat();
    }
    let order: &[_] = if clause.breaks_ties { &[Column::Ts, Column::V] } else { &[Column::Ts] };
    let leading = [&clause.partition, order].concat();
    let others: Vec<_> = Column::ALL.into_iter().filter(|column| !leading.contains(column)).collect();
    [select(row, &leading), measures, select(row, &others)].concat()
}

fn select(row: &Cells, columns: &[Column]) -> Vec<Value> {
    columns.iter().map(|&column| row[column as usize].clone()).collect()
}
