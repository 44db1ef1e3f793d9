//! Conditions and measures, each computed afresh from the whole match and its partition.

use epzilla_model::Value;

use super::model::{Cell, Clause, End, Span, Term, UNION, Variable};
use crate::model::{Cells, Column, Op};
use crate::naive::{apply, fold};

pub struct Match<'a> {
    pub clause: &'a Clause,
    pub partition: &'a [Cells],
    pub start: usize,
    pub number: i64,
    /// One for each row from `start` on.
    pub labels: Vec<Labelled>,
}

pub struct Labelled {
    pub variable: Variable,
    pub excluded: bool,
}

impl Match<'_> {
    /// The index of the row after the match.
    pub fn end(&self) -> usize {
        self.start + self.labels.len()
    }

    /// The value as seen from the last of the match's first `seen` rows.
    pub fn value(&self, term: &Term, seen: usize) -> Value {
        match term {
            Term::Literal(value) => value.clone(),
            Term::MatchNumber => Value::BigInt(self.number),
            Term::Read { rows, pick, step, cell } => {
                let row = self.pick(*rows, seen, pick.unwrap_or((End::Last, 0)));
                let row = row.and_then(|row| row.checked_add_signed(*step)).filter(|&row| row < self.partition.len());
                row.map_or(Value::Null, |row| self.cell(row, *cell))
            }
            Term::Aggregate { rows, fold: function, cell } => {
                let value = |row| cell.map_or(Value::BigInt(1), |cell| self.cell(row, cell));
                fold(*function, false, self.rows(*rows, seen).map(value).collect())
            }
            Term::Call(op, arguments) => {
                let values: Vec<_> = arguments.iter().map(|argument| self.value(argument, seen)).collect();
                apply(*op, &values[0], &values[1..]).expect("the numbers are small")
            }
        }
    }

    pub fn pick(&self, span: Span, seen: usize, (end, offset): (End, usize)) -> Option<usize> {
        let mut rows = self.rows(span, seen);
        if end == End::First { rows.nth(offset) } else { rows.nth_back(offset) }
    }

    fn rows(&self, span: Span, seen: usize) -> impl DoubleEndedIterator<Item = usize> {
        let end = if span.is_final { self.end() } else { self.start + seen };
        (self.start..end).filter(move |row| {
            let label = self.labels[row - self.start].variable;
            span.variable.is_none_or(|of| of == label || (of == UNION && self.clause.subset.contains(&label)))
        })
    }

    fn cell(&self, row: usize, cell: Cell) -> Value {
        let column = |column: Column| self.partition[row][column as usize].clone();
        match cell {
            Cell::Column(name) => column(name),
            Cell::Sum => apply(Op::Add, &column(Column::V), &[column(Column::N)]).expect("the numbers are small"),
            Cell::Classifier => {
                let label = row.checked_sub(self.start).and_then(|at| self.labels.get(at));
                label.map_or(Value::Null, |label| Value::text(&label.variable.to_string()))
            }
        }
    }
}
