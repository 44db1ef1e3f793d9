//! Sends a stream's events into the network.

use std::ops::Range;
use std::sync::Arc;

use epzilla_expr::{Expr, Row as Operands};
use epzilla_model::{Batch, Digest, KeyHash, Position, Rank, Slot, SlotRange, Time, Value};

use super::{FAILED, Flow};
use crate::network::{Edge, Node, Projection, Source, Work};
use crate::row::Stamp;

/// A round ends early once so many rows wait for their steps.
const MOST_WAITING_ROWS: usize = 4_096;

/// Consecutive events of one stream.
#[derive(Clone)]
pub struct Events<'a> {
    pub source: &'a Source,
    pub batch: &'a Batch,
    pub rows: Range<usize>,
    /// Of the first.
    pub ordinal: u64,
    pub is_ahead: bool,
}

/// The columns and values of an event's last alert, which the next trigger may share.
type Alerted<'a> = Option<(&'a [u16], Arc<[Value]>)>;

impl<'a> Flow<'a> {
    /// Sends in up to `Prefilter::ROWS` events, the first at `first`. It stops soon after the output is `full`, and gives
    /// how many it has taken.
    pub fn send_in(&mut self, events: &Events, first: Position, watermarks: &[Time], full: usize) -> usize {
        let Events { source, batch, ref rows, ordinal, is_ahead } = *events;
        let mut passes = self.network.prefilter(source).passes(batch, rows.clone()) & u64::MAX >> (64 - rows.len());
        let times = source.time_column.map_or(&[][..], |column| &batch.columns[column].times()[rows.clone()]);
        let (mut event, mut taken) = (std::mem::take(&mut self.scratch.event), rows.len());
        event.resize(event.len().max(source.columns.len()), Value::Null);
        while passes != 0 {
            let at = passes.trailing_zeros() as usize;
            passes &= passes - 1;
            let (time, ordinal) = (times.get(at).copied(), ordinal + at as u64);
            self.reports = self.slots.contains(Slot::of_event(ordinal));
            if !self.reports && !self.network.has_operators() {
                continue;
            }
            (self.position, self.is_late) =
                (first.plus(at), is_ahead || time.is_some_and(|time| time < watermarks[at]));
            let rank = Rank { arrival: self.position, tie: 0, lineage: Digest([source.identity, ordinal]) };
            let stamp = Stamp { time: time.unwrap_or(Time::START), rank, origin: batch.origins[rows.start + at] };
            self.event(source, batch, rows.start + at, &stamp, &mut event);
            if self.output_rows() >= full || self.scratch.agenda.rows >= MOST_WAITING_ROWS {
                taken = at + 1;
                break;
            }
        }
        self.scratch.event = event;
        taken
    }

    /// `event` is as wide as the stream, and gets only the values that expressions read.
    #[inline(always)]
    fn event(&mut self, source: &Source, batch: &Batch, row: usize, stamp: &Stamp, event: &mut [Value]) {
        let fill = |event: &mut [Value], columns: &[usize]| {
            columns.iter().for_each(|&column| batch.columns[column].write_to(row, &mut event[column]));
        };
        fill(event, &source.tested);
        self.find_readers(self.network.node(source.node), event);
        if !batch.unreadable.is_empty() {
            self.scratch.edges.retain(|edge| !self.network.is_hidden_from(edge.node, batch, row));
        }
        let (mut is_filled, mut alerted) = (false, None);
        while let Some(edge) = self.scratch.edges.pop() {
            let reader = self.network.node(edge.node);
            match &reader.work {
                Work::Select { columns, .. } if edge.port != FAILED => {
                    if self.slots != SlotRange::ALL && self.is_for_other_slots(reader, columns, batch, row) {
                        continue;
                    }
                    match columns {
                        Projection::Plain(columns) => {
                            self.copy_columns(reader, columns, batch, row, stamp, &mut alerted)
                        }
                        Projection::Computed(columns) => {
                            if !std::mem::replace(&mut is_filled, true) {
                                fill(event, &source.computed_from);
                            }
                            if !self.compute_columns(reader, columns, batch, row, stamp, event) {
                                self.deliver_whole(edge, batch, row, stamp);
                            }
                        }
                    }
                }
                _ => self.deliver_whole(edge, batch, row, stamp),
            }
        }
    }

    /// Whether the selection feeds only an operator, which would drop its row. That spares building it.
    #[inline(always)]
    fn is_for_other_slots(&self, reader: &Node, columns: &Projection, batch: &Batch, row: usize) -> bool {
        let Some((edge, Node { work: Work::Operator(stateful), .. })) = self.only_reader(reader) else { return false };
        let add = |hash, &part: &usize| Some(batch.columns[columns.copied(part)?].hash_after(hash, row));
        let hash = stateful.keys[edge.port as usize].iter().try_fold(KeyHash::of([]), add);
        hash.is_some_and(|hash| !self.slots.contains(hash.slot())) && !(self.reports && reader.wiring.names.is_some())
    }

    #[inline(always)]
    fn copy_columns(
        &mut self,
        reader: &Node,
        columns: &'a [u16],
        batch: &Batch,
        row: usize,
        stamp: &Stamp,
        alerted: &mut Alerted<'a>,
    ) {
        let selected_columns = columns.iter().map(|&column| &batch.columns[usize::from(column)]);
        if let Some(trigger) = self.only_trigger(reader) {
            let values = selected_columns.map(|column| column.get(row));
            alerted.take_if(|(known, _)| !known.iter().eq(columns));
            self.alert(trigger, stamp, || alerted.get_or_insert_with(|| (columns, values.collect())).1.clone());
        } else {
            let mut selected = self.scratch.spares.take(stamp);
            selected_columns.for_each(|column| column.append_to(row, &mut selected.values));
            self.emit(reader, selected);
        }
    }

    /// Returns false if one fails.
    #[inline(always)]
    fn compute_columns(
        &mut self,
        reader: &Node,
        columns: &[Expr],
        batch: &Batch,
        row: usize,
        stamp: &Stamp,
        event: &[Value],
    ) -> bool {
        let mut selected = self.scratch.spares.take(stamp);
        for column in columns {
            match column {
                Expr::Column(column) => batch.columns[*column].append_to(row, &mut selected.values),
                _ if let Ok(value) = column.eval(Operands::one(event)) => selected.values.push(value),
                _ => return false,
            }
        }
        self.emit(reader, selected);
        true
    }

    /// For a costly selection, and for one that fails.
    #[inline(never)]
    fn deliver_whole(&mut self, edge: Edge, batch: &Batch, row: usize, stamp: &Stamp) {
        let mut whole = self.scratch.spares.take(stamp);
        batch.columns.iter().for_each(|column| column.append_to(row, &mut whole.values));
        self.deliver(edge, stamp, &whole.values);
        self.scratch.spares.give(whole);
    }
}
