//! The express way: an operator that reads nothing but one stream takes a whole stretch of its events at once.
//!
//! Nothing else can reach such an operator, so it may run ahead. What it emits is kept by position, and enters the
//! network there. That spares each event the walk through the nodes and the schedule.

use std::ops::Range;

use epzilla_expr::{Expr, Row as Operands};
use epzilla_model::{Batch, Digest, KeyHash, Micros, Position, Rank, Time, Value};
use smallvec::SmallVec;

use super::readers::Readers;
use super::{Network, NodeId, Projection, Sieve, Source, Work};
use crate::index::paths;
use crate::operator::{Emitted, Rejected};
use crate::row::{Row, Spares, Stamp};
use crate::schedule::{OperatorId, Schedule};

/// Among more, the index finds the few that an event concerns sooner than all can look at it.
const MOST_OPERATORS: usize = 32;

/// A stream's.
#[derive(Default)]
pub struct Express {
    pub(super) lines: Vec<Line>,
    /// For the stream's other readers, where they are known.
    pub(super) rest: Option<Sieve>,
}

pub(super) struct Line {
    pub operator: OperatorId,
    pub node: NodeId,
    /// By port: the selection that feeds it, and what that may pass.
    feeds: SmallVec<[(NodeId, Sieve); 2]>,
}

/// Up to `Sieve::ROWS` consecutive events of one stream.
#[derive(Clone)]
pub struct Events<'a> {
    pub source: &'a Source,
    pub batch: &'a Batch,
    pub rows: Range<usize>,
    /// These two are of the first.
    pub position: Position,
    pub ordinal: u64,
    /// Empty for a stream without time.
    pub times: &'a [Time],
    pub watermarks: &'a [Time],
}

pub enum Released {
    Row(Row),
    Reject(Box<Rejected>),
}

/// One operator's way through some events.
pub struct Stretch<'a> {
    pub events: &'a Events<'a>,
    pub feeds: SmallVec<[Feed<'a>; 2]>,
    pub lag: Micros,
    node: NodeId,
    /// What the operator's readers may pass.
    wanted: &'a Sieve,
    event: &'a mut Vec<Value>,
    released: &'a mut Vec<(u8, NodeId, Released)>,
}

#[derive(Clone, Copy)]
pub struct Feed<'a> {
    /// One bit for each event that is on time and may pass.
    pub candidates: u64,
    /// `None` if all pass.
    filter: Option<&'a Expr>,
    columns: &'a Projection,
}

/// Those of the bits that are set.
#[inline(always)]
pub fn places(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let at = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(at)
    })
}

impl Events<'_> {
    #[inline(always)]
    pub fn stamp(&self, at: usize) -> Stamp {
        let lineage = Digest([self.source.identity, self.ordinal + at as u64]);
        let rank = Rank { arrival: self.position.plus(at), tie: 0, lineage };
        Stamp {
            time: self.times.get(at).copied().unwrap_or(Time::START),
            rank,
            origin: self.batch.origins[self.rows.start + at],
        }
    }

    /// One bit for each.
    pub fn on_time(&self) -> u64 {
        let all = u64::MAX >> (Sieve::ROWS - self.rows.len());
        let pairs = || self.times.iter().zip(self.watermarks);
        if pairs().all(|(time, watermark)| time >= watermark) {
            return all;
        }
        pairs().rev().fold(0, |bits, (time, watermark)| bits << 1 | u64::from(time >= watermark))
    }
}

impl<'a> Stretch<'a> {
    pub(super) fn new(
        network: &'a Network,
        line: &Line,
        events: &'a Events<'a>,
        lag: Micros,
        event: &'a mut Vec<Value>,
        released: &'a mut Vec<(u8, NodeId, Released)>,
    ) -> Self {
        let on_time = events.on_time();
        let feed = |(node, sieve): &(NodeId, Sieve)| {
            let Work::Select { filter, columns } = &network.node(*node).work else {
                unreachable!("only selections feed a line")
            };
            let candidates = on_time & sieve.passes(events.batch, events.rows.clone());
            Feed { candidates, filter: Some(&**filter).filter(|filter| **filter != Expr::TRUE), columns }
        };
        let Work::Operator(_, wanted) = &network.node(line.node).work else { unreachable!("a line is an operator's") };
        Self { events, feeds: line.feeds.iter().map(feed).collect(), lag, node: line.node, wanted, event, released }
    }

    /// The hashes of the candidates' `key`, by event, where that needs no rows.
    #[inline(always)]
    pub fn hashes(&self, feed: &Feed, key: &[usize]) -> Option<[KeyHash; Sieve::ROWS]> {
        let Projection::Plain(columns) = feed.columns else { return None };
        let (mut hashes, first) = ([KeyHash::of([]); Sieve::ROWS], self.events.rows.start);
        for column in key.iter().map(|&part| &self.events.batch.columns[usize::from(columns[part])]) {
            places(feed.candidates).for_each(|at| hashes[at] = column.hash_after(hashes[at], first + at));
        }
        Some(hashes)
    }

    /// What the selection gives for a candidate.
    #[inline(always)]
    pub fn row(&mut self, feed: &Feed, at: usize, spares: &mut Spares) -> Option<Row> {
        let (Events { source, batch, .. }, row) = (self.events, self.events.rows.start + at);
        let mut fill =
            |columns: &[usize]| columns.iter().for_each(|&column| self.event[column] = batch.columns[column].get(row));
        if let Projection::Computed(_) = feed.columns {
            fill(&source.carried);
            fill(&source.tested);
        } else if feed.filter.is_some() {
            fill(&source.tested);
        }
        let event = Operands::one(self.event);
        feed.filter.is_none_or(|filter| filter.test(event).unwrap_or(false)).then_some(())?;
        let mut selected = spares.take(&self.events.stamp(at));
        match feed.columns {
            Projection::Plain(columns) => {
                for &column in columns {
                    batch.columns[usize::from(column)].append_to(row, &mut selected.values);
                }
            }
            Projection::Computed(columns) => {
                selected.values.extend(columns.iter().map(|it| it.eval(event).unwrap_or_default()))
            }
        }
        Some(selected)
    }

    /// Takes what the operator has emitted at this event's position.
    #[inline(always)]
    pub fn release(&mut self, at: usize, emitted: &mut Emitted, spares: &mut Spares) {
        while let Some(row) = emitted.rows.pop() {
            if self.wanted.may_pass(&row.values) {
                self.released.push((at as u8, self.node, Released::Row(row)));
            } else {
                spares.give(row);
            }
        }
        while let Some(reject) = emitted.rejects.pop() {
            self.released.push((at as u8, self.node, Released::Reject(Box::new(reject))));
        }
    }
}

impl Network {
    /// Works out each stream's lines anew.
    pub(super) fn lay_lines(&mut self, schedule: &Schedule) {
        let old: Vec<_> =
            self.sources.values_mut().flat_map(|source| std::mem::take(&mut source.express).lines).collect();
        for (feed, _) in old.iter().flat_map(|line| &line.feeds) {
            self.nodes.get_mut(*feed as usize).into_iter().for_each(|node| node.feeds_a_line = false);
        }
        for (id, scheduled) in schedule.operators.iter().filter(|_| schedule.operators.len() <= MOST_OPERATORS) {
            let [clock] = scheduled.streams[..] else { continue };
            let (stream, inputs) = (schedule.name(clock), self.node(scheduled.node).wiring.inputs.clone());
            let Some(source) = self.sources.get(stream).map(|source| source.node) else { continue };
            if !inputs.iter().all(|&input| self.can_feed(source, input)) {
                continue;
            }
            let feeds = inputs.iter().map(|&input| (input, self.sieve_of([input]))).collect();
            inputs.iter().for_each(|&input| self.nodes[input as usize].feeds_a_line = true);
            let line = Line { operator: id as OperatorId, node: scheduled.node, feeds };
            self.sources.entry(stream.clone()).and_modify(|source| source.express.lines.push(line));
        }
        let with_lines = self.sources.iter().filter(|(_, source)| !source.express.lines.is_empty());
        for (name, rest) in with_lines.map(|(name, source)| (name.clone(), self.rest_of(source))).collect::<Vec<_>>() {
            self.sources.entry(name).and_modify(|source| source.express.rest = rest);
        }
    }

    /// A selection of the stream that cannot fail, and has no other reader.
    fn can_feed(&self, source: NodeId, id: NodeId) -> bool {
        let node = self.node(id);
        let has_one_reader = matches!(&node.readers, Readers::Few(edges) if edges.len() == 1);
        matches!(node.work, Work::Select { .. })
            && node.wiring.inputs[..] == [source]
            && node.wiring.names.is_none()
            && has_one_reader
    }

    fn rest_of(&self, source: &Source) -> Option<Sieve> {
        let feeds: usize = source.express.lines.iter().map(|line| line.feeds.len()).sum();
        match &self.node(source.node).readers {
            Readers::Few(edges) => {
                Some(self.sieve_of(edges.iter().map(|edge| edge.node).filter(|&id| !self.node(id).feeds_a_line)))
            }
            Readers::Many { count, .. } => (*count == feeds).then(Sieve::default),
        }
    }

    fn sieve_of(&self, readers: impl IntoIterator<Item = NodeId>) -> Sieve {
        let mut sieve = Sieve::default();
        readers.into_iter().for_each(|reader| sieve.admit(&paths::access(self.node(reader).filter())));
        sieve
    }
}
