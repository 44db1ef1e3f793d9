//! The steps without state that can make many rows of one, and so count their work: hops, `UNNEST` and lookups.

use std::cell::LazyCell;
use std::ops::Range;

use epzilla_expr::{Fault, Row as Operands, measured};
use epzilla_model::{Put, Time, Value};
use epzilla_sql::plan::{JoinKind, Lookup};

use super::{Flow, append};
use crate::aggregate::Totals;
use crate::meter;
use crate::network::{Arrival, Hop, Node, NodeId};
use crate::row::{Row, Stamp};
use crate::table::{Fact, IndexId};
use crate::trace::Note;

/// So many rows or pairs go to the meter together.
const PAID_AT_ONCE: u64 = 256;

/// The windows that hold a time.
struct HopWindows {
    last_start: Time,
    count: i64,
    /// The greatest count of any time.
    most: i64,
    /// The times that have the same windows, if the size is a multiple of the slide.
    pane: Range<Time>,
}

impl Hop {
    fn windows_of(&self, time: Time) -> HopWindows {
        let &Self { slide, size, layout, .. } = self;
        let since = |period| (time.0 - layout.offset).rem_euclid(period);
        let (last_start, pane) =
            (time.plus(-since(if layout.is_cumulative { size } else { slide })), time.plus(-since(slide)));
        let (most, count) = ((size + slide - 1) / slide, (last_start.0 - time.0 + size + slide - 1) / slide);
        HopWindows { last_start, count, most, pane: pane..pane.plus(slide) }
    }
}

impl Flow<'_> {
    /// A row can become millions, so they are paid for a few at a time. They count down to 0, which is free. Returns
    /// whether the step may go on.
    fn pay_for(&mut self, id: NodeId, number: u64, count: u64) -> bool {
        let is_to_pay = number > 0 && (number + 1 == count || number.is_multiple_of(PAID_AT_ONCE));
        !is_to_pay || self.spend(id, meter::ROW * ((number - 1) % PAID_AT_ONCE + 1))
    }

    pub(super) fn hop(&mut self, id: NodeId, stamp: &Stamp, values: &[Value], hop: &Hop) {
        let Some(time) = values[hop.column].as_time() else { return };
        let (node, windows) = (self.network.node(id), hop.windows_of(time));
        for left in (0..windows.count).rev() {
            if !self.pay_for(id, left as u64, windows.count as u64) {
                break;
            }
            let row = self.scratch.spares.copy(stamp, values);
            self.enter_window(node, row, hop, &windows, left);
        }
    }

    pub(super) fn enter_first_windows(&mut self, id: NodeId, arrivals: &mut Vec<Arrival>, hop: &Hop) {
        let (node, mut windows) = (self.network.node(id), hop.windows_of(Time(0)));
        for arrival in arrivals.drain(..) {
            let row = self.resume(arrival);
            let Some(time) = row.values[hop.column].as_time() else { continue };
            if !windows.pane.contains(&time) {
                windows = hop.windows_of(time);
            }
            self.enter_window(node, row, hop, &windows, windows.count - 1);
        }
    }

    /// Gives the row in the one of its windows that has `later` more after it.
    #[inline(always)]
    fn enter_window(&mut self, node: &Node, mut row: Row, hop: &Hop, windows: &HopWindows, later: i64) {
        let (stamp, back, is_cumulative) = (row.stamp, later * hop.slide, hop.layout.is_cumulative);
        let start = windows.last_start.plus(if is_cumulative { 0 } else { -back });
        let end = windows.last_start.plus(hop.size - back);
        let identity = if is_cumulative { end } else { start };
        row.stamp = stamp.branch((windows.most - 1 - later) as u64, windows.most as u64, identity.0 as u64);
        row.values.put(Value::Timestamp(start));
        row.values.put(Value::Timestamp(end));
        self.trace(node, |tracer| tracer.cite(&row.stamp, [(&stamp, None)]));
        self.emit(node, row);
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
        let (tables, mut arrivals) = (&self.network.tables, arrivals.drain(..));
        while arrivals.len() > 0 {
            let rows = arrivals.as_slice().iter().filter(|_| lookup.probe.is_none());
            let guesses = tables.guess(index, &lookup.keys, rows.map(|arrival| &arrival.row.values[..]));
            for (guess, arrival) in guesses.iter().zip(arrivals.by_ref()) {
                let row = self.resume(arrival);
                let (stamp, keys, values) = (&row.stamp, &lookup.keys, &row.values[..]);
                match &lookup.probe {
                    _ if self.scratch.meter.has_stopped(id) => {}
                    Some(probe) => {
                        self.try_rows(id, stamp, values, lookup, fixed_cost, tables.holding(index, keys, probe, values))
                    }
                    None => {
                        self.try_rows(id, stamp, values, lookup, fixed_cost, tables.find(index, keys, values, *guess))
                    }
                }
                self.scratch.spares.give(row);
            }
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
            Ok(()) => _ = self.offer(node, &row.values, made),
            Err(fault) => self.fail(node, &made(), values, &fault),
        }
        self.scratch.spares.give(row);
    }
}
