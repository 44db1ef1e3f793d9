//! Draws sliding windows, fixed windows and their aggregates.

use epzilla_model::SECOND;

use super::expr::integer;
use super::{Generator, Queries};
use crate::model::Column::{self, D, K, N, S, Ts, V, WindowEnd, WindowStart};
use crate::model::{
    Aggregate, Expr, Fold, Frame, Grouping, Op, Over, Select, Shape, Source, Unit, WindowFunction, Windows,
};

impl Generator {
    pub(super) fn sliding(&mut self, depth: usize, extras: bool) -> Select {
        let (joins, probes) = self.pick(&[(0, 0), (0, 0), (0, 0), (0, 0), (1, 0), (0, 1)]);
        let mut select = self.linked(depth, joins, probes);
        let keys = self.keys();
        select.columns[V as usize] = self.over(V, &keys);
        for column in [D, S] {
            if self.one_in(3) {
                let keys = if self.one_in(3) { self.keys() } else { keys.clone() };
                select.columns[column as usize] = self.over(column, &keys);
            }
        }
        if extras && self.one_in(2) {
            let function = WindowFunction::Aggregate(self.extra_aggregate());
            select.columns.push(self.framed(function, &keys));
        }
        let qualify = self.one_in(3).then(|| Op::Compare(self.comparison()).of([self.over(V, &keys), integer(2)]));
        Select { shape: Shape::Sliding { qualify }, ..select }
    }

    /// A window function with the type of `column`.
    fn over(&mut self, column: Column, keys: &[Column]) -> Expr {
        let (value, ignore_nulls) = (self.scalar(column, 0..1), self.one_in(2));
        let unframed = |function| Expr::Over(Box::new(Over { function, partition: of_t0(keys), frame: None }));
        let function = match (self.rng.u8(..10), self.queries) {
            (0..2, Queries::Any) => {
                let default = if self.one_in(3) { column.of(0) } else { self.constant(column) };
                return unframed(WindowFunction::Lag { value, offset: self.rng.usize(1..=3), default, ignore_nulls });
            }
            (2, Queries::Any) if column == V => return unframed(WindowFunction::RowNumber),
            (3, _) => WindowFunction::First { value, ignore_nulls },
            (4, _) => WindowFunction::Last { value, ignore_nulls },
            _ => WindowFunction::Aggregate(self.aggregate(column)),
        };
        self.framed(function, keys)
    }

    fn framed(&mut self, function: WindowFunction, keys: &[Column]) -> Expr {
        let any = self.queries == Queries::Any;
        let (unit, step) = if any && self.one_in(2) { (Unit::Rows, 1) } else { (Unit::Micros, SECOND) };
        let end = if self.one_in(3) { self.rng.i64(1..=2) * step } else { 0 };
        let start = (!any || !self.one_in(5)).then(|| end + self.rng.i64(0..=6) * step);
        let frame = (!any || !self.one_in(10)).then(|| Frame { unit, start, end, exclude_current: self.one_in(4) });
        Expr::Over(Box::new(Over { function, partition: of_t0(keys), frame }))
    }

    pub(super) fn grouped(&mut self, depth: usize, extras: bool) -> Select {
        let Select { from, filter, .. } = self.linked(depth, 0, 0);
        let from = if let Source::Subquery(query) = from { self.named(query) } else { from };
        let keys = self.keys();
        let windows = match self.rng.u8(..3) {
            0 => Windows::Tumble { size: self.seconds(1, 7) },
            1 => {
                let slide = self.seconds(1, 3);
                Windows::Hop { slide, size: slide + self.seconds(0, 4) }
            }
            _ => Windows::Session { partition: keys.iter().copied().take(1).collect(), gap: self.seconds(1, 4) },
        };
        let starts = !matches!(windows, Windows::Session { .. }) && self.one_in(3);
        let mut columns = vec![self.maybe_shifted(if starts { WindowStart } else { WindowEnd }.of(0))];
        for column in [K, N, V, D, S] {
            columns.push(if keys.contains(&column) { column.of(0) } else { grouped(self.aggregate(column)) });
        }
        if extras {
            columns.extend([WindowStart.of(0), grouped(self.extra_aggregate())]);
        }
        let having =
            self.one_in(3).then(|| Op::Compare(self.comparison()).of([grouped(self.aggregate(V)), integer(2)]));
        Select { from, links: Vec::new(), filter, shape: Shape::Grouped(Grouping { windows, keys, having }), columns }
    }

    /// An exact aggregate with the type of `column`.
    fn aggregate(&mut self, column: Column) -> Aggregate {
        let (fold, argument) = match (self.rng.u8(..6), column) {
            (0, V) => (Fold::Count, None),
            (1, V) => (Fold::Count, Some(self.pick(&Column::ALL).of(0))),
            (0..4, V | D) => (Fold::Sum, Some(self.scalar(column, 0..1))),
            _ => (self.pick(&[Fold::Min, Fold::Max]), Some(self.scalar(column, 0..1))),
        };
        self.modified(fold, argument)
    }

    /// An aggregate that is inexact, or of a type that none of the six columns has.
    fn extra_aggregate(&mut self) -> Aggregate {
        let (fold, argument) = match self.rng.u8(..6) {
            0 => (self.pick(&[Fold::BoolAnd, Fold::BoolOr]), self.condition(0..1, 0)),
            1 => (self.pick(&[Fold::Min, Fold::Max]), Ts.of(0)),
            _ => (self.pick(&[Fold::Avg, Fold::Variance, Fold::Stddev]), self.pick(&[V, D]).of(0)),
        };
        self.modified(fold, Some(argument))
    }

    fn modified(&mut self, fold: Fold, argument: Option<Expr>) -> Aggregate {
        let distinct = argument.is_some() && self.one_in(4);
        Aggregate { fold, argument, distinct, filter: self.one_in(5).then(|| self.condition(0..1, 1)) }
    }
}

fn grouped(aggregate: Aggregate) -> Expr {
    Expr::Aggregate(Box::new(aggregate))
}

fn of_t0(columns: &[Column]) -> Vec<Expr> {
    columns.iter().map(|column| column.of(0)).collect()
}
