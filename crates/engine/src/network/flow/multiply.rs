//! The steps without state that can make many rows of one, and so count their work: hops, `UNNEST` and lookups.

use std::cell::LazyCell;

use epzilla_expr::{Row as Operands, measured};
use epzilla_model::Value;
use epzilla_sql::plan::{JoinKind, Lookup};

use super::{Flow, append};
use crate::aggregate::Totals;
use crate::meter;
use crate::network::{Hop, NodeId};
use crate::row::Stamp;
use crate::table::{Fact, IndexId};
use crate::trace::Note;

/// So many rows or pairs go to the meter together.
const PAID_AT_ONCE: u64 = 256;

impl Flow<'_> {
    /// A row can become millions, so they are paid for a few at a time. They count down to 0, which is free. Returns
    /// whether the step may go on.
    fn pay_for(&mut self, id: NodeId, number: u64, count: u64) -> bool {
        let is_to_pay = number > 0 && (number + 1 == count || number.is_multiple_of(PAID_AT_ONCE));
        !is_to_pay || self.spend(id, meter::ROW * ((number - 1) % PAID_AT_ONCE + 1))
    }

    pub(super) fn hop(
        &mut self,
        id: NodeId,
        stamp: &Stamp,
        values: &[Value],
        &Hop { column, slide, size, layout }: &Hop,
    ) {
        let Some(time) = values[column].as_time() else { return };
        let period = if layout.is_cumulative { size } else { slide };
        let (mut start, most) =
            (time.plus(-(time.0 - layout.offset).rem_euclid(period)), ((size + slide - 1) / slide) as u64);
        let (node, mut end) = (self.network.node(id), start.plus(size));
        for number in (0..most).rev() {
            if end <= time || !self.pay_for(id, number, most) {
                break;
            }
            let identity = if layout.is_cumulative { end } else { start };
            let mut row = self.scratch.spares.copy(&stamp.branch(number, most, identity.0 as u64), values);
            row.values.extend([start, end].map(Value::Timestamp));
            self.trace(node, |tracer| tracer.cite(&row.stamp, [(stamp, None)]));
            self.emit(node, row);
            (start, end) = (if layout.is_cumulative { start } else { start.plus(-slide) }, end.plus(-slide));
        }
    }

    pub(super) fn unnest(&mut self, id: NodeId, stamp: &Stamp, values: &[Value], column: usize, keeps_empty: bool) {
        let (node, elements) = (self.network.node(id), values[column].as_array().unwrap_or_default());
        let count = elements.len() as u64;
        if count == 0 && keeps_empty {
            let mut row = self.scratch.spares.copy(stamp, values);
            row.values.extend([Value::Null, Value::Null]);
            return self.emit(node, row);
        }
        for (number, element) in (0..).zip(elements) {
            if !self.pay_for(id, count - 1 - number, count) {
                break;
            }
            let mut row = self.scratch.spares.copy(&stamp.branch(number, count, number), values);
            row.values.extend([element.clone(), Value::BigInt(number as i64 + 1)]);
            self.trace(node, |tracer| tracer.cite(&row.stamp, [(stamp, None)]));
            self.emit(node, row);
        }
    }

    pub(super) fn look_up(
        &mut self,
        id: NodeId,
        stamp: &Stamp,
        values: &[Value],
        lookup: &Lookup,
        index: IndexId,
        fixed_cost: u64,
    ) {
        let tables = &self.network.tables;
        match &lookup.probe {
            _ if self.scratch.meter().has_stopped(id) => {}
            Some(probe) => {
                self.try_rows(id, stamp, values, lookup, fixed_cost, tables.holding(index, &lookup.keys, probe, values))
            }
            None => self.try_rows(id, stamp, values, lookup, fixed_cost, tables.find(index, &lookup.keys, values)),
        }
    }

    /// The first row of the table that it tries is free if it costs little, and so is the first that it meets.
    #[inline(always)]
    fn try_rows<'t>(
        &mut self,
        id: NodeId,
        stamp: &Stamp,
        values: &[Value],
        lookup: &Lookup,
        fixed_cost: u64,
        facts: impl Iterator<Item = Fact<'t>>,
    ) {
        let (node, mut has_matched, mut owed) = (self.network.node(id), false, 0);
        let pair_cost = LazyCell::new(|| meter::pair_cost(fixed_cost, values));
        let mut totals = lookup.summary.as_ref().map(|summary| (summary, Ok(Totals::new(summary))));
        for (tried, fact) in (0_u64..).zip(facts) {
            let pair = Operands::pair(values, fact.values);
            let (outcome, cost) = measured(|| lookup.condition.test(pair));
            let is_met = !matches!(outcome, Ok(false));
            if tried > 0 || fixed_cost + cost > meter::NEGLIGIBLE {
                owed += *pair_cost + meter::pair_cost(cost, fact.values);
                owed += if is_met && has_matched && totals.is_none() { meter::ROW } else { 0 };
                if tried.is_multiple_of(PAID_AT_ONCE) && !self.spend(id, std::mem::take(&mut owed)) {
                    return;
                }
            }
            if !is_met {
                continue;
            } else if let Some((summary, so_far @ Ok(_))) = &mut totals {
                if !std::mem::replace(&mut has_matched, true) {
                    self.trace(node, |tracer| tracer.note(stamp, || Note::Met(fact.values.to_vec())));
                }
                let Err(fault) = outcome.and_then(|_| so_far.iter_mut().try_for_each(|it| it.add(summary, pair)))
                else {
                    continue;
                };
                *so_far = Err(fault);
                break;
            }
            has_matched = true;
            let mut row = self.scratch.spares.copy(stamp, values);
            if lookup.kind == JoinKind::Exists {
                row.values.push(Value::Boolean(true));
            } else {
                row.stamp.rank.tie = fact.number;
                row.stamp.rank.lineage = stamp.rank.lineage.and(fact.identity(&mut self.scratch.bytes));
            }
            self.trace(node, |tracer| {
                tracer.cite(&row.stamp, [(stamp, None)]);
                tracer.note(&row.stamp, || Note::Met(fact.values.to_vec()));
            });
            match outcome.and_then(|_| append(&mut row.values, &lookup.columns, fact.values)) {
                Ok(()) => self.emit(node, row),
                Err(fault) => self.fail(node, &row.stamp, values, &fault),
            }
            if lookup.kind == JoinKind::Exists {
                break;
            }
        }
        if owed > 0 {
            self.spend(id, owed);
        }
        if totals.is_none() && (has_matched || lookup.kind == JoinKind::Inner) {
            return;
        }
        let mut row = self.scratch.spares.copy(stamp, values);
        match (totals, lookup.kind) {
            (Some((summary, totals)), _) => {
                if let Err(fault) = totals.and_then(|totals| totals.append_to(summary, &mut row.values)) {
                    return self.fail(node, stamp, values, &fault);
                }
            }
            (None, JoinKind::Exists) => row.values.push(Value::Boolean(false)),
            (None, _) => row.values.resize(values.len() + lookup.columns.len(), Value::Null),
        }
        self.emit(node, row);
    }
}
