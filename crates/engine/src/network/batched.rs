//! The batched path: an operator that reads nothing but one stream takes up to 64 of its events at once.
//!
//! Nothing else can reach such an operator, so it may run ahead. What it emits is kept by position, and enters the
//! network there. That spares each event the walk through the nodes and the schedule.

use std::ops::Range;

use epzilla_expr::{Expr, Row as Operands};
use epzilla_model::{Batch, Digest, KeyHash, Micros, Position, Rank, Time, Value};
use smallvec::SmallVec;

use super::readers::Readers;
use super::{Network, NodeId, Prefilter, Projection, Source, Work};
use crate::index::paths;
use crate::operator::{Emitted, Rejected};
use crate::row::{Row, Spares, Stamp};
use crate::schedule::{OperatorId, Schedule};

/// Among more, the index finds the few that an event concerns sooner than all can look at it.
const MOST_OPERATORS: usize = 32;

/// A stream's.
#[derive(Default)]
pub struct Batched {
    pub(super) operators: Vec<BatchedOperator>,
    /// For the stream's other readers, where they are known.
    pub(super) rest: Option<Prefilter>,
}

pub(super) struct BatchedOperator {
    pub id: OperatorId,
    pub node: NodeId,
    /// By port: the selection that feeds it, and what that may pass.
    feeds: SmallVec<[(NodeId, Prefilter); 2]>,
}

/// Up to `Prefilter::ROWS` consecutive events of one stream.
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
    pub is_ahead: bool,
}

pub enum Released {
    Row(Row),
    Reject(Box<Rejected>),
}

/// One operator's way through some events.
pub struct BatchRun<'a> {
    pub events: &'a Events<'a>,
    pub feeds: SmallVec<[BatchInput<'a>; 2]>,
    pub lag: Micros,
    node: NodeId,
    /// What the operator's readers may pass.
    wanted: &'a Prefilter,
    event: &'a mut Vec<Value>,
    released: &'a mut Vec<(u8, NodeId, Released)>,
}

#[derive(Clone, Copy)]
pub struct BatchInput<'a> {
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
        let all = u64::MAX >> (Prefilter::ROWS - self.rows.len());
        let pairs = || self.times.iter().zip(self.watermarks);
        if self.is_ahead {
            return 0;
        } else if pairs().all(|(time, watermark)| time >= watermark) {
            return all;
        }
        pairs().rev().fold(0, |bits, (time, watermark)| bits << 1 | u64::from(time >= watermark))
    }
}

impl<'a> BatchRun<'a> {
    pub(super) fn new(
        network: &'a Network,
        operator: &BatchedOperator,
        events: &'a Events<'a>,
        lag: Micros,
        event: &'a mut Vec<Value>,
        released: &'a mut Vec<(u8, NodeId, Released)>,
    ) -> Self {
        let on_time = events.on_time();
        let feed = |(node, prefilter): &(NodeId, Prefilter)| {
            let Work::Select { filter, columns } = &network.node(*node).work else {
                unreachable!("only selections feed a line")
            };
            let mut candidates = on_time & prefilter.passes(events.batch, events.rows.clone());
            if !events.batch.unreadable.is_empty() {
                candidates &= !network.hidden_from(*node, events.batch, events.rows.clone());
            }
            BatchInput { candidates, filter: Some(&**filter).filter(|filter| **filter != Expr::TRUE), columns }
        };
        let Work::Operator(_, wanted) = &network.node(operator.node).work else {
            unreachable!("only operators are batched")
        };
        Self {
            events,
            feeds: operator.feeds.iter().map(feed).collect(),
            lag,
            node: operator.node,
            wanted,
            event,
            released,
        }
    }

    /// The hashes of the candidates' `key`, by event, where that needs no rows.
    #[inline(always)]
    pub fn hashes(&self, feed: &BatchInput, key: &[usize]) -> Option<[KeyHash; Prefilter::ROWS]> {
        let Projection::Plain(columns) = feed.columns else { return None };
        let (mut hashes, first) = ([KeyHash::of([]); Prefilter::ROWS], self.events.rows.start);
        for column in key.iter().map(|&part| &self.events.batch.columns[usize::from(columns[part])]) {
            places(feed.candidates).for_each(|at| hashes[at] = column.hash_after(hashes[at], first + at));
        }
        Some(hashes)
    }

    /// What the selection gives for a candidate.
    #[inline(always)]
    pub fn row(&mut self, feed: &BatchInput, at: usize, spares: &mut Spares) -> Option<Row> {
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
    /// Works out each stream's batched operators anew.
    pub(super) fn find_batched(&mut self, schedule: &Schedule) {
        let old: Vec<_> =
            self.sources.values_mut().flat_map(|source| std::mem::take(&mut source.batched).operators).collect();
        for (feed, _) in old.iter().flat_map(|operator| &operator.feeds) {
            self.nodes.get_mut(*feed as usize).into_iter().for_each(|node| node.feeds_batched = false);
        }
        for (id, scheduled) in schedule.operators.iter().filter(|_| schedule.operators.len() <= MOST_OPERATORS) {
            let [clock] = scheduled.streams[..] else { continue };
            let (stream, inputs) = (schedule.name(clock), self.node(scheduled.node).wiring.inputs.clone());
            let Some(source) = self.sources.get(stream).map(|source| source.node) else { continue };
            if inputs.is_empty() || !inputs.iter().all(|&input| self.can_feed(source, input)) {
                continue;
            }
            let feeds = inputs.iter().map(|&input| (input, self.prefilter_of([input]))).collect();
            inputs.iter().for_each(|&input| self.nodes[input as usize].feeds_batched = true);
            let operator = BatchedOperator { id: id as OperatorId, node: scheduled.node, feeds };
            self.sources.entry(stream.clone()).and_modify(|source| source.batched.operators.push(operator));
        }
        let with_batched = self.sources.iter().filter(|(_, source)| !source.batched.operators.is_empty());
        for (name, rest) in with_batched.map(|(name, source)| (name.clone(), self.rest_of(source))).collect::<Vec<_>>()
        {
            self.sources.entry(name).and_modify(|source| source.batched.rest = rest);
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

    fn rest_of(&self, source: &Source) -> Option<Prefilter> {
        let feeds: usize = source.batched.operators.iter().map(|operator| operator.feeds.len()).sum();
        match &self.node(source.node).readers {
            Readers::Few(edges) => {
                Some(self.prefilter_of(edges.iter().map(|edge| edge.node).filter(|&id| !self.node(id).feeds_batched)))
            }
            Readers::Many { count, .. } => (*count == feeds).then(Prefilter::default),
        }
    }

    fn prefilter_of(&self, readers: impl IntoIterator<Item = NodeId>) -> Prefilter {
        let mut prefilter = Prefilter::default();
        readers.into_iter().for_each(|reader| prefilter.admit(&paths::access(self.node(reader).filter())));
        prefilter
    }
}
