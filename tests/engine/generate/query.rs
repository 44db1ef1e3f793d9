//! Draws queries: their sources, joins, subqueries and select lists.

use std::rc::Rc;

use super::{Generator, Queries};
use crate::model::Column::{self, D, K, N, Ts, V};
use crate::model::Comparison::Equal;
use crate::model::{Bound, Expr, Link, LinkKind, Op, Query, Select, Shape, Source};

/// The joins and subqueries of a select that is being drawn.
struct Links {
    links: Vec<Rc<Link>>,
    tables: usize,
    /// The tables whose `ts` is a time column.
    timed: Vec<usize>,
}

impl Generator {
    /// `depth` limits how far sources nest. With `extras`, there may be inexact columns, which no reader may use.
    pub(super) fn query(&mut self, depth: usize, extras: bool) -> Query {
        if self.one_in(7) {
            Query((0..self.rng.usize(2..=3)).map(|_| self.select(depth.saturating_sub(1), false)).collect())
        } else {
            Query(vec![self.select(depth, extras)])
        }
    }

    fn select(&mut self, depth: usize, extras: bool) -> Select {
        let (joins, probes) = match self.rng.u8(..16) {
            0..3 => return self.sliding(depth, extras),
            3..6 => return self.grouped(depth, extras),
            6..8 => (0, 0),
            8..10 => (1, 0),
            10..12 => (2, 0),
            12..14 => (0, 1),
            14 => (0, 2),
            _ => (1, 1),
        };
        self.linked(depth, joins, probes)
    }

    /// A select with so many joins and subqueries in `WHERE`, against streams or the table.
    pub(super) fn linked(&mut self, depth: usize, joins: usize, probes: usize) -> Select {
        let from = self.source(depth);
        let mut links = Links { links: Vec::new(), tables: 1, timed: vec![0] };
        // The language leaves open when a select that also waits for a stream consults a table that changes.
        let all_lookups = self.one_in(3);
        let is_lookup = |this: &mut Self| all_lookups || (!this.table_changes && this.one_in(6));
        for _ in 0..joins {
            let kind = if self.one_in(3) { LinkKind::Left } else { LinkKind::Inner };
            let link = match is_lookup(self) {
                true => self.lookup(kind, &links),
                false if self.queries == Queries::Any && self.one_in(4) => self.as_of(&links, depth),
                false => self.correlation(kind, &links, depth),
            };
            if matches!(link.kind, LinkKind::Inner) && !link.deadlines.is_empty() {
                links.timed.push(link.table);
            }
            links.links.push(Rc::new(link));
            links.tables += 1;
        }
        let mut filter = self.one_in(2).then(|| self.condition(0..links.tables, 1));
        for _ in 0..probes {
            let link = match is_lookup(self) {
                true if self.one_in(2) => self.membership(&links),
                true => self.lookup(LinkKind::Exists, &links),
                false => self.correlation(LinkKind::Exists, &links, depth),
            };
            let link = Rc::new(link);
            let probe = Expr::Probe(links.links.len(), link.clone());
            let probe = if self.one_in(2) { Op::Not.of([probe]) } else { probe };
            links.links.push(link);
            filter = Some(match filter {
                Some(other) => self.pick(&[Op::And, Op::And, Op::Or]).of([other, probe]),
                None => probe,
            });
        }
        let time = Ts.of(self.pick(&links.timed));
        let columns = self.columns(time, links.tables);
        Select { from, links: links.links, filter, shape: Shape::Plain, columns }
    }

    fn correlation(&mut self, kind: LinkKind, earlier: &Links, depth: usize) -> Link {
        let table = earlier.tables;
        let start = self.seconds(-5, 2);
        let lower = Bound { table: self.pick(&earlier.timed), offset: start, strict: self.one_in(3) };
        let width = self.seconds(if lower.strict { 1 } else { 0 }, 6);
        let mut deadlines = vec![Bound {
            table: self.pick(&earlier.timed),
            offset: start + width,
            strict: width > 0 && self.one_in(3),
        }];
        let mut on = if !lower.strict && !deadlines[0].strict && self.one_in(2) {
            Op::Between.of([Ts.of(table), lower.time(), deadlines[0].time()])
        } else {
            Op::And.of([lower.below(Ts.of(table)), deadlines[0].above(Ts.of(table))])
        };
        if earlier.timed.len() > 1 && self.one_in(3) {
            let second = Bound { table: self.pick(&earlier.timed), offset: self.seconds(3, 6), strict: self.one_in(3) };
            on = Op::And.of([on, second.above(Ts.of(table))]);
            deadlines.push(second);
        }
        let on = self.matching(table).into_iter().fold(on, |on, test| Op::And.of([test, on]));
        Link { kind, source: self.source(depth.saturating_sub(1)), table, on, deadlines }
    }

    fn as_of(&mut self, earlier: &Links, depth: usize) -> Link {
        let (table, kind) = (earlier.tables, LinkKind::AsOf { outer: self.one_in(2) });
        let bound = Bound { table: self.pick(&earlier.timed), offset: 0, strict: self.one_in(3) };
        let order =
            if self.one_in(2) { bound.above(Ts.of(table)) } else { Bound { table, ..bound }.below(Ts.of(bound.table)) };
        let on = self.equal_keys(table).into_iter().fold(order, |on, test| Op::And.of([test, on]));
        Link { kind, source: self.source(depth.saturating_sub(1)), table, on, deadlines: vec![bound] }
    }

    fn lookup(&mut self, kind: LinkKind, earlier: &Links) -> Link {
        let table = earlier.tables;
        let on = self.matching(table).into_iter().reduce(|on, test| Op::And.of([on, test]));
        let on = on.unwrap_or_else(|| self.condition(0..table + 1, 1));
        Link { kind, source: Source::Table, table, on, deadlines: Vec::new() }
    }

    fn membership(&mut self, earlier: &Links) -> Link {
        let (table, column) = (earlier.tables, self.pick(&[K, N, V]));
        let kind = LinkKind::In { value: column.of(self.rng.usize(..table)), column, negated: self.one_in(2) };
        Link { kind, source: Source::Table, table, on: self.condition(table..table + 1, 1), deadlines: Vec::new() }
    }

    /// Conditions between `table` and those before it: equal keys, and maybe more.
    fn matching(&mut self, table: usize) -> Vec<Expr> {
        let mut tests = self.equal_keys(table);
        if self.one_in(3) {
            tests.push(self.condition(0..table + 1, 1));
        }
        tests
    }

    fn equal_keys(&mut self, table: usize) -> Vec<Expr> {
        let keys = self.keys().into_iter();
        keys.map(|key| Op::Compare(Equal).of([key.of(table), key.of(self.rng.usize(..table))])).collect()
    }

    /// The six columns, from `tables` tables.
    fn columns(&mut self, time: Expr, tables: usize) -> Vec<Expr> {
        let time = self.maybe_shifted(time);
        [time].into_iter().chain(Column::ALL[1..].iter().map(|&column| self.scalar(column, 0..tables))).collect()
    }

    pub(super) fn maybe_shifted(&mut self, time: Expr) -> Expr {
        if self.one_in(10) { Op::Shift(self.seconds(-3, 3)).of([time]) } else { time }
    }

    /// A filter whose condition or select list fails for some events.
    pub(super) fn fallible_select(&mut self) -> Select {
        let filter = if self.one_in(3) { self.condition(0..1, 1) } else { self.fallible_condition() };
        let mut select = filtered(self.stream(), filter);
        if self.one_in(2) {
            select.columns[V as usize] = self.fallible_number();
        }
        select
    }

    pub(super) fn threshold_select(&mut self, from: Source) -> Select {
        let filter = if self.one_in(2) {
            let column = self.pick(&[V, V, D]);
            let threshold = Op::Compare(self.comparison()).of([column.of(0), self.constant(column)]);
            Op::And.of([Op::Compare(Equal).of([K.of(0), self.key()]), threshold])
        } else {
            self.condition(0..1, 3)
        };
        filtered(from, filter)
    }

    fn source(&mut self, depth: usize) -> Source {
        if depth == 0 {
            return self.stream();
        }
        match self.rng.u8(..6) {
            0 => self.stream(),
            1..3 if !self.definitions.is_empty() => {
                Source::Definition(self.definitions[self.rng.usize(..self.definitions.len())].clone())
            }
            3 if !self.drawn.is_empty() => self.drawn[self.rng.usize(..self.drawn.len())].clone(),
            _ => {
                let query = Rc::new(self.query(depth - 1, false));
                let source = if self.one_in(2) { Source::Subquery(query) } else { self.named(query) };
                self.drawn.push(source.clone());
                source
            }
        }
    }

    pub(super) fn named(&mut self, query: Rc<Query>) -> Source {
        Source::With(format!("w{}", self.rng.u32(..)), query)
    }

    pub(super) fn stream(&mut self) -> Source {
        Source::Stream(self.rng.usize(..self.streams))
    }
}

fn filtered(from: Source, filter: Expr) -> Select {
    let columns = Column::ALL.map(|column| column.of(0)).into();
    Select { from, links: Vec::new(), filter: Some(filter), shape: Shape::Plain, columns }
}
