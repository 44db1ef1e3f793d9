//! The aggregates of one group of rows.

use epzilla_model::{Digest, Time, Value};
use epzilla_sql::plan::Aggregate;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::footprint::{Footprint, listed};
use super::{Shape, Turn};
use crate::aggregate::{self, Accumulator, COLLECTED_BYTES};
use crate::prefetch::prefetch_all;
use crate::row::{Row, Stamp};
use crate::trace::Sources;

#[derive(Clone, Serialize, Deserialize)]
pub struct Aggregated {
    accumulators: SmallVec<[Accumulator; 1]>,
    /// Of the row that arrived last.
    pub latest: Stamp,
    /// Only while rows are traced.
    #[serde(skip)]
    sources: Option<Box<Sources>>,
}

impl Aggregated {
    /// `first` is of the row that is about to be added.
    #[inline(always)]
    pub fn new(aggregates: &[Aggregate], first: Stamp) -> Self {
        let accumulators = match aggregates {
            [only] => SmallVec::from_buf([Accumulator::new(only)]),
            _ => SmallVec::from_vec(aggregates.iter().map(Accumulator::new).collect()),
        };
        Self { accumulators, latest: first, sources: None }
    }

    /// Of groups that each take so many bytes with this in them.
    pub(super) fn footprint(aggregates: &[Aggregate], bytes: usize) -> Footprint {
        let group = listed(bytes) + if aggregates.len() > 1 { aggregates.len() * size_of::<Accumulator>() } else { 0 };
        if aggregates.iter().any(aggregate::collects) {
            // Most of what is held are then values, and not groups.
            return Footprint { key: group + COLLECTED_BYTES, held: COLLECTED_BYTES, keeps_text: true };
        }
        Footprint { key: 0, held: group, keeps_text: aggregates.iter().any(aggregate::keeps_values) }
    }

    #[inline(always)]
    pub fn prefetch(&self) {
        if self.accumulators.spilled() {
            prefetch_all(&self.accumulators)
        } else {
            self.accumulators.iter().for_each(Accumulator::prefetch)
        }
    }

    /// The group itself, and the values that its accumulators hold.
    #[inline(always)]
    pub fn held(&self) -> usize {
        1 + self.accumulators.iter().map(Accumulator::held).sum::<usize>()
    }

    /// Returns by how much `held` has grown.
    #[inline(always)]
    pub(super) fn add(&mut self, aggregates: &[Aggregate], row: &Row, turn: &mut Turn) -> usize {
        let before = self.held();
        self.add_untraced(aggregates, row);
        turn.trace(|tracer| tracer.add_source(self.sources.get_or_insert_default(), &row.stamp, None));
        self.held() - before
    }

    #[inline(always)]
    pub fn add_untraced(&mut self, aggregates: &[Aggregate], row: &Row) {
        for (aggregate, accumulator) in aggregates.iter().zip(&mut self.accumulators) {
            if let Some(input) = aggregate::input(aggregate, &row.values) {
                accumulator.add(aggregate, &input);
            }
        }
        self.note_stamp(&row.stamp);
    }

    #[inline(always)]
    fn note_stamp(&mut self, stamp: &Stamp) {
        if stamp.rank > self.latest.rank {
            self.latest = *stamp;
        }
    }

    /// As if it had had the other's rows itself.
    pub(super) fn add_sum(&mut self, aggregates: &[Aggregate], sum: &Self, turn: &mut Turn) {
        self.merge(aggregates, sum, turn);
        self.note_stamp(&sum.latest);
    }

    /// Adds the rows of another, but keeps its stamp. No aggregate may collect.
    #[inline(always)]
    pub(super) fn merge(&mut self, aggregates: &[Aggregate], later: &Self, turn: &mut Turn) {
        for ((aggregate, own), later) in aggregates.iter().zip(&mut self.accumulators).zip(&later.accumulators) {
            if let Accumulator::Folded(later) = later {
                own.add(aggregate, later);
            }
        }
        turn.trace(|tracer| {
            later.sources.iter().for_each(|more| tracer.add_sources(self.sources.get_or_insert_default(), more))
        });
    }

    /// Gives the group's row, whose first values `name` appends. `latest` gives its stamp, but for the lineage.
    /// Returns whether it has come to anything: no reader may want it.
    #[inline(always)]
    pub(super) fn emit(
        &self,
        aggregates: &[Aggregate],
        name: impl FnOnce(&mut Vec<Value>),
        latest: impl Fn() -> Stamp,
        turn: &mut Turn,
    ) -> bool {
        let mut row = turn.spares().take(&self.latest);
        name(&mut row.values);
        let named = row.values.len();
        let stamp = |values: &[Value]| {
            let mut stamp = latest();
            stamp.rank.lineage = Digest::of(&&values[..named]);
            stamp
        };
        turn.trace(|tracer| tracer.cite_all(&stamp(&row.values), self.sources.as_deref().cloned().unwrap_or_default()));
        for (aggregate, accumulator) in aggregates.iter().zip(&self.accumulators) {
            if let Err(fault) = accumulator.append_result(aggregate, &mut row.values) {
                row.stamp = stamp(&row.values);
                turn.fail(row, Shape::Output, fault);
                return true;
            }
        }
        let is_wanted = turn.offer(&row.values, || stamp(&row.values));
        turn.discard(row);
        is_wanted
    }

    #[inline(always)]
    pub fn stamp_at(&self, time: Time) -> Stamp {
        Stamp { time, ..self.latest }
    }
}
