//! Applies a stream's events. It stops only at positions where something can happen: an event passes the prefilter, an
//! operator on the batched way has emitted, or another's wait ends.

use std::ops::Range;

use epzilla_model::{Alert, Batch, Failure, Slot, SlotRange, Time};

use crate::network::{Events, Flow, Prefilter, Source, places};

/// Consecutive events of one stream.
pub struct Run<'a> {
    pub source: &'a Source,
    pub batch: &'a Batch,
    pub rows: Range<usize>,
    pub ordinal: u64,
    pub watermarks: &'a [Time],
    pub is_ahead: bool,
}

impl<'a> Run<'a> {
    pub fn apply(self, flow: &mut Flow<'a>, slots: SlotRange, full: usize) {
        let Self { source, batch, rows, ordinal, watermarks, is_ahead } = self;
        let times = source.time_column.map(|column| &batch.columns[column].times()[rows.clone()]);
        let prefilter = flow.begin_run(source);
        for start in (0..rows.len()).step_by(Prefilter::ROWS) {
            let end = rows.len().min(start + Prefilter::ROWS);
            let events = Events {
                source,
                batch,
                rows: rows.start + start..rows.start + end,
                position: flow.position,
                ordinal: ordinal + start as u64,
                times: times.map_or(&[], |times| &times[start..end]),
                watermarks: &watermarks[start..end],
                is_ahead,
            };
            // Operators that have run ahead must be caught up with.
            apply_some(flow, &events, prefilter, slots, if flow.is_batched { usize::MAX } else { full });
            if flow.output_rows() >= full {
                break;
            }
        }
        flow.end_run(source);
    }
}

#[inline]
fn apply_some(flow: &mut Flow, events: &Events, prefilter: &Prefilter, slots: SlotRange, full: usize) {
    let Events { source, batch, watermarks, .. } = *events;
    let (released, mut passes) = (flow.run_ahead(events), prefilter.passes(batch, events.rows.clone()));
    let is_own = |at: usize| slots.contains(Slot::of_event(events.ordinal + at as u64));
    if slots != SlotRange::ALL && flow.schedule.operators.is_empty() {
        passes = places(passes).fold(0, |own, at| own | u64::from(is_own(at)) << at);
    }
    let mut next = 0;
    while next < watermarks.len() {
        let quiet_until = flow.schedule.quiet_until(source.clock);
        let wanted = watermarks.len().min(next + ((passes | released) >> next).trailing_zeros() as usize);
        let is_quiet = watermarks[next..wanted].last().is_none_or(|last| *last <= quiet_until);
        let at =
            if is_quiet { wanted } else { next + watermarks[next..wanted].partition_point(|it| *it <= quiet_until) };
        if at == watermarks.len() {
            break;
        }
        flow.position = events.position.plus(at);
        step(flow, source, watermarks[at], |flow| {
            flow.is_late = events.is_ahead || events.times.get(at).is_some_and(|time| *time < watermarks[at]);
            flow.reports = is_own(at);
            if passes >> at & 1 == 1 {
                flow.event(source, batch, events.rows.start + at, &events.stamp(at));
            }
            if released >> at & 1 == 1 {
                flow.catch_up(at);
            }
        });
        if flow.output_rows() >= full {
            return;
        }
        next = at + 1;
    }
    flow.position = events.position.plus(watermarks.len());
    flow.schedule.advance(source.clock, watermarks[watermarks.len() - 1]);
}

/// Takes only the positions at which an operator's wait ends.
pub fn pass_by(flow: &mut Flow, source: &Source, watermarks: &[Time], full: usize) {
    let (first, mut next) = (flow.position, 0);
    while next < watermarks.len() && flow.output_rows() < full {
        let quiet_until = flow.schedule.quiet_until(source.clock);
        let quiet = watermarks[next..].partition_point(|watermark| *watermark <= quiet_until);
        let at = (next + quiet).min(watermarks.len() - 1);
        (flow.position, next) = (first.plus(at), at + 1);
        step(flow, source, watermarks[at], |_| {});
    }
}

/// One position: whatever `enter` sends in, then the watermark's step and all that it releases.
#[inline(always)]
pub fn step(flow: &mut Flow, source: &Source, watermark: Time, enter: impl FnOnce(&mut Flow)) {
    let (alerts, failures) = (flow.output.alerts.len(), flow.output.failures.len());
    enter(flow);
    flow.schedule.advance(source.clock, watermark);
    if !flow.schedule.is_idle() {
        flow.run_operators();
    }
    if flow.output.len() > alerts + failures + 1 {
        flow.output.alerts[alerts..].sort_unstable_by(Alert::order);
        flow.output.failures[failures..].sort_unstable_by(Failure::order);
    }
    flow.position = flow.position.plus(1);
}
