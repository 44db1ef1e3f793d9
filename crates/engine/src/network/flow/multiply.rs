//! The steps without state that can make many rows of one, and so count their work: hops, `UNNEST` and lookups.

use std::cell::LazyCell;

use epzilla_expr::{Fault, Row as Operands, measured};
use epzilla_model::Value;
use epzilla_sql::plan::{JoinKind, Lookup};

use super::{Flow, append};
use crate::aggregate::Totals;
use crate::meter;
use crate::network::{Arrival, Hop, Node, NodeId};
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

    pub(super) fn hop(&mut self, id: NodeId, stamp: &Stamp, values: &[Value], hop: &Hop) {
        let (Some(time), &Hop { slide, size, layout, .. }) = (values[hop.column].as_time(), hop) else { return };
        let period = if layout.is_cumulative { size } else { slide };
        let (node, last_start) = (self.network.node(id), time.plus(-(time.0 - layout.offset).rem_euclid(period)));
        let (most, count) = ((size + slide - 1) / slide, (last_start.0 - time.0 + size + slide - 1) / slide);
        for nth in 0..count {
            let back = (count - 1 - nth) * slide;
            let (start, end) =
                (last_start.plus(if layout.is_cumulative { 0 } else { -back }), last_start.plus(size - back));
            let identity = if layout.is_cumulative { end } else { start };
            let stamp_of_copy = stamp.branch((most - count + nth) as u64, most as u64, identity.0 as u64);
            let mut row = self.scratch.spares.copy(&stamp_of_copy, values);
            row.values.extend([start, end].map(Value::Timestamp));
            if !hop.is_first_only && !self.pay_for(id, (count - 1 - nth) as u64, count as u64) {
                break;
            }
            self.trace(node, |tracer| tracer.cite(&row.stamp, [(stamp, None)]));
            self.emit(node, row);
            if hop.is_first_only {
                break;
            }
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

    pub(super) fn look_up_all(
        &mut self,
        id: NodeId,
        arrivals: &mut Vec<Arrival>,
        lookup: &Lookup,
        index: IndexId,
        fixed_cost: u64,
    ) {
        if lookup.probe.is_none() {
            self.network.tables.prefetch(index, &lookup.keys, arrivals.iter().map(|arrival| &arrival.row.values[..]));
        }
        for arrival in arrivals.drain(..) {
            let row = self.resume(arrival);
            self.look_up(id, &row.stamp, &row.values, lookup, index, fixed_cost);
            self.scratch.spares.give(row);
        }
    }

    #[inline(always)]
    fn look_up(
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
            _ if self.scratch.meter.has_stopped(id) => {}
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
            self.meet(node, stamp, values, lookup, fact, outcome.map(drop));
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

    /// Gives the row for a match, or fails on it.
    #[inline(always)]
    fn meet(
        &mut self,
        node: &Node,
        stamp: &Stamp,
        values: &[Value],
        lookup: &Lookup,
        fact: Fact,
        outcome: Result<(), Fault>,
    ) {
        let mut row = self.scratch.spares.copy(stamp, values);
        if lookup.kind == JoinKind::Exists {
            row.values.push(Value::Boolean(true));
        }
        let made =
            || if lookup.kind == JoinKind::Exists { *stamp } else { stamp.with_fact(fact.number, fact.identity()) };
        self.trace(node, |tracer| {
            tracer.cite(&made(), [(stamp, None)]);
            tracer.note(&made(), || Note::Met(fact.values.to_vec()));
        });
        match outcome.and_then(|()| append(&mut row.values, &lookup.columns, fact.values)) {
            Ok(()) => self.offer(node, &row.values, made),
            Err(fault) => self.fail(node, &made(), values, &fault),
        }
        self.scratch.spares.give(row);
    }
}
