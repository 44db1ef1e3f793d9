//! What the planner knows about a relation's times: which columns are time columns, how far each can be from the others
//! and from the row's own time, and which watermark no later row's time is before.
//!
//! A stream operator can forget a row, or close a group, only if it knows that nothing relevant can still come. The
//! watermark says that for a stream's own time column. After a join or a window there are several times, and the
//! planner must work out what the watermark says about each.
//!
//! It keeps a difference-bound matrix: for every two times `a` and `b`, the most by which `a` can be after `b`. Each
//! new bound is closed over all paths, as in a shortest-path search. Say `b.ts` is 0 to 10 minutes after `a.ts`, and
//! `c.ts` is 0 to 5 minutes after `b.ts`. Then `c.ts` is at most 15 minutes after `a.ts`, though no condition says so.
//! A joined row has the time of its latest event. So a window over `a.ts` of those rows can close once the watermark is
//! 15 minutes past its end.
//!
//! A bound that is too loose only keeps state longer. One that is too tight loses rows, so whatever is unknown counts
//! as unbounded, and a query that needs such a bound is refused.

use std::sync::Arc;

use epzilla_expr::Expr;
use epzilla_model::{Micros, Name};
use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};

use super::ColumnId;
use crate::plan::Frontier;

const UNBOUNDED: Micros = Frontier::UNBOUNDED;

/// A time that a row has.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Point {
    RowTime,
    /// While a join is planned: the time of its right row. `RowTime` is then that of the left.
    RightTime,
    Column(ColumnId),
    /// The end of the [`Period`] that the column names.
    EndOf(ColumnId),
}

/// What a column such as `date_trunc('hour', ts)` names. It is no time column, but one can be computed from it.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Period {
    /// From the name in column 0.
    pub end: Expr,
    /// The least and the most that it lasts, if its name is the instant at which it starts.
    pub lengths: Option<[Micros; 2]>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Timing {
    /// Of the row's own time.
    pub frontier: Frontier,
    /// The first is `RowTime`.
    points: Vec<Point>,
    /// `most[a][b]` is the most by which point `a` can be after point `b`.
    most: Vec<SmallVec<[Micros; 2]>>,
    /// Columns that may be NULL. Their distances hold where they are not, so they can bound a join but order nothing.
    nullable: Vec<ColumnId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    periods: Vec<(ColumnId, Arc<Period>)>,
    /// Whether they are a pattern's matches without `WITHIN`, which `SUPPRESS` takes as they come.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_untimed_match: bool,
}

impl Timing {
    /// Rows whose time is the value of `column`.
    pub fn new(frontier: Frontier, column: ColumnId) -> Self {
        Self {
            frontier,
            points: vec![Point::RowTime, Point::Column(column)],
            most: vec![smallvec![0; 2]; 2],
            nullable: Vec::new(),
            periods: Vec::new(),
            is_untimed_match: false,
        }
    }

    pub fn of_stream(stream: &Name, column: ColumnId) -> Self {
        Self::new(Frontier { streams: vec![stream.folded()], lag: 0 }, column)
    }

    pub fn has(&self, column: ColumnId) -> bool {
        self.points.contains(&Point::Column(column))
    }

    /// Whether rows can be ordered and grouped by the column.
    pub fn is_sure(&self, column: ColumnId) -> bool {
        self.has(column) && !self.nullable.contains(&column)
    }

    pub fn allow_null(&mut self, column: ColumnId) {
        self.nullable.push(column);
    }

    pub fn columns(&self) -> impl Iterator<Item = ColumnId> {
        self.points.iter().filter_map(|point| if let Point::Column(column) = point { Some(*column) } else { None })
    }

    /// The time columns, and those that name periods.
    pub fn known(&self) -> impl Iterator<Item = ColumnId> {
        self.columns().chain(self.periods.iter().map(|(column, _)| *column).filter(|column| !self.has(*column)))
    }

    pub fn period(&self, column: ColumnId) -> Option<&Arc<Period>> {
        self.periods.iter().find(|(other, _)| *other == column).map(|(_, period)| period)
    }

    /// Notes that the column names a period that holds the time `offset` after `base`.
    pub fn derive_period(&mut self, column: ColumnId, base: ColumnId, offset: Micros, period: epzilla_expr::Period) {
        self.grow(Point::EndOf(column));
        self.bound(Point::EndOf(column), Point::Column(base), offset + period.longest);
        self.bound(Point::Column(base), Point::EndOf(column), -offset - 1);
        let lengths = period.shortest.map(|shortest| [shortest, period.longest]);
        self.periods.push((column, Arc::new(Period { end: period.end, lengths })));
    }

    /// Notes that `end` holds the end of the column's period. The column becomes a time column too, if it can.
    pub fn end_period(&mut self, column: ColumnId, end: ColumnId) {
        self.grow(Point::Column(end));
        self.bound(Point::Column(end), Point::EndOf(column), 0);
        self.bound(Point::EndOf(column), Point::Column(end), 0);
        if let Some([shortest, longest]) =
            self.period(column).and_then(|period| period.lengths).filter(|_| !self.has(column))
        {
            self.derive(column, end, -longest, -shortest);
        }
    }

    /// Without the columns that can be any time before the row's own.
    pub fn bounded(&self) -> Self {
        let point = |column| if self.has(column) { Point::Column(column) } else { Point::EndOf(column) };
        self.keep(self.known().filter(|&column| self.most(Point::RowTime, point(column)) < UNBOUNDED))
    }

    fn place(&self, point: Point) -> usize {
        self.points.iter().position(|other| *other == point).expect("only time columns are asked about")
    }

    /// The most by which `a` can be after `b`.
    pub fn most(&self, a: Point, b: Point) -> Micros {
        self.most[self.place(a)][self.place(b)]
    }

    /// The watermark of a time column.
    pub fn frontier_of(&self, column: ColumnId) -> Frontier {
        self.frontier.later_by(self.most(Point::RowTime, Point::Column(column)))
    }

    fn grow(&mut self, point: Point) {
        self.most.iter_mut().for_each(|row| row.push(UNBOUNDED));
        self.points.push(point);
        self.most.push(self.points.iter().map(|other| if *other == point { 0 } else { UNBOUNDED }).collect());
    }

    /// Adds a time column that is from `least` to `most` after `base`.
    pub fn derive(&mut self, column: ColumnId, base: ColumnId, least: Micros, most: Micros) {
        self.grow(Point::Column(column));
        self.relate(column, base, least, most);
        self.nullable.extend(self.nullable.contains(&base).then_some(column));
    }

    /// Notes that `column` is from `least` to `most` after `base`.
    pub fn relate(&mut self, column: ColumnId, base: ColumnId, least: Micros, most: Micros) {
        self.bound(Point::Column(column), Point::Column(base), most);
        self.bound(Point::Column(base), Point::Column(column), -least);
    }

    /// Notes that `a` is at most `most` after `b`, and all that follows. Returns false, changing nothing, if it cannot
    /// be.
    pub fn bound(&mut self, a: Point, b: Point, most: Micros) -> bool {
        let (a, b) = (self.place(a), self.place(b));
        if sum(most, self.most[b][a]) < 0 {
            return false;
        }
        let from_b = self.most[b].clone();
        for row in &mut self.most {
            let to_b = sum(row[a], most);
            row.iter_mut().zip(&from_b).for_each(|(known, onward)| *known = sum(to_b, *onward).min(*known));
        }
        true
    }

    /// The times of a left and a right row, not yet related, under the watermark of both.
    pub fn beside(&self, right: &Self) -> Self {
        let mut both = Self { frontier: self.frontier.with(&right.frontier), ..self.clone() };
        right
            .points
            .iter()
            .for_each(|&point| both.grow(if point == Point::RowTime { Point::RightTime } else { point }));
        both.nullable.extend(&right.nullable);
        both.periods.extend(right.periods.iter().cloned());
        let first = self.points.len();
        both.most[first..].iter_mut().zip(&right.most).for_each(|(row, known)| row[first..].copy_from_slice(known));
        both
    }

    /// Makes the row's time the later of itself and the earliest of `others`, each a point plus an offset.
    pub fn delay_to(&mut self, others: &[(Point, Micros)]) {
        let others: Vec<_> = others.iter().map(|&(point, offset)| (self.place(point), offset)).collect();
        let before = self.most.clone();
        for (x, from_x) in before.iter().enumerate().skip(1) {
            let after_x = others.iter().map(|&(other, offset)| sum(before[other][x], offset)).min();
            let before_x = others.iter().map(|&(other, offset)| sum(from_x[other], -offset)).max();
            self.most[0][x] = before[0][x].max(after_x.unwrap_or(UNBOUNDED));
            self.most[x][0] = from_x[0].min(before_x.unwrap_or(UNBOUNDED));
        }
    }

    /// Keeps only some columns, each under a new id, and takes `time` as the row's time.
    pub fn project(&self, time: Point, columns: impl IntoIterator<Item = (ColumnId, ColumnId)>) -> Self {
        let (mut nullable, mut periods, mut kept) = (Vec::new(), Vec::new(), vec![(time, Point::RowTime)]);
        for (old, new) in columns {
            if self.has(old) {
                nullable.extend(self.nullable.contains(&old).then_some(new));
                kept.push((Point::Column(old), Point::Column(new)));
            }
            if let Some(period) = self.period(old) {
                periods.push((new, period.clone()));
                kept.push((Point::EndOf(old), Point::EndOf(new)));
            }
        }
        let (places, points): (SmallVec<[_; 4]>, Vec<_>) =
            kept.into_iter().map(|(old, new)| (self.place(old), new)).unzip();
        let most = places.iter().map(|&a| places.iter().map(|&b| self.most[a][b]).collect()).collect();
        let frontier = self.frontier.later_by(self.most[0][places[0]]);
        Self { frontier, points, most, nullable, periods, is_untimed_match: self.is_untimed_match }
    }

    pub fn keep(&self, columns: impl IntoIterator<Item = ColumnId>) -> Self {
        self.project(Point::RowTime, columns.into_iter().map(|column| (column, column)))
    }

    /// What holds for rows that may be of either kind.
    pub fn either(&self, other: &Self) -> Self {
        let is_shared =
            |&column: &ColumnId| if self.has(column) { other.has(column) } else { other.period(column).is_some() };
        self.keep(self.known().filter(is_shared)).or_padded(other)
    }

    /// As `either`, where the columns that `other` lacks are NULL in its rows.
    pub fn or_padded(mut self, other: &Self) -> Self {
        let shared = self.points.iter().enumerate().filter(|(_, point)| other.points.contains(point));
        let shared: Vec<_> = shared.map(|(own, point)| (own, other.place(*point))).collect();
        for (&(a, other_a), &(b, other_b)) in shared.iter().flat_map(|a| shared.iter().map(move |b| (a, b))) {
            self.most[a][b] = self.most[a][b].max(other.most[other_a][other_b]);
        }
        let nullable = self.columns().filter(|&column| !self.is_sure(column) || !other.is_sure(column)).collect();
        self.periods.retain(|(column, period)| other.period(*column) == Some(period));
        self.is_untimed_match |= other.is_untimed_match;
        Self { frontier: self.frontier.with(&other.frontier), nullable, ..self }
    }
}

impl Frontier {
    #[must_use]
    pub(super) fn later_by(&self, lag: Micros) -> Self {
        Self { streams: self.streams.clone(), lag: sum(self.lag, lag) }
    }

    #[must_use]
    pub(super) fn with(&self, other: &Self) -> Self {
        let mut streams = [&self.streams[..], &other.streams].concat();
        streams.sort();
        streams.dedup();
        Self { streams, lag: self.lag.max(other.lag) }
    }
}

pub fn sum(a: Micros, b: Micros) -> Micros {
    if a >= UNBOUNDED || b >= UNBOUNDED { UNBOUNDED } else { (a + b).clamp(-UNBOUNDED, UNBOUNDED) }
}

/// Brings a constant from a query into the range in which distances are reckoned.
pub fn clamp(offset: Micros) -> Micros {
    offset.clamp(-UNBOUNDED / 2, UNBOUNDED / 2)
}
