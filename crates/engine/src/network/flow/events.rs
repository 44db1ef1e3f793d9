//! Sends a stream's events into the network.
//!
//! First each event finds the selections that want it. Most of those make one row of it for a single reader, and are only
//! noted. Then each noted selection builds all its rows at once, column by column.

use std::ops::Range;
use std::sync::Arc;

use epzilla_expr::Row as Operands;
use epzilla_model::{Batch, Digest, KeyHash, Position, Put, Rank, Slot, SlotRange, Stage, Time, Value};
use smallvec::SmallVec;

use super::{FAILED, Flow};
use crate::network::{Arrival, Edge, Maker, Node, NodeId, Projection, Source, Work, copied};
use crate::row::{Row, Stamp};

/// A round ends early once so many rows wait for their steps.
pub const MOST_WAITING_ROWS: usize = 4_096;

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

/// Some of a round's events: one bit for each, the lowest for the first.
#[derive(Clone, Copy)]
struct Chosen(u64);

impl Chosen {
    #[inline(always)]
    fn those(count: usize, is_chosen: impl Fn(usize) -> bool) -> u64 {
        (0..count).fold(0, |chosen, at| chosen | u64::from(is_chosen(at)) << at)
    }
}

impl Iterator for Chosen {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let at = (self.0 != 0).then_some(self.0.trailing_zeros() as usize);
        self.0 &= self.0.wrapping_sub(1);
        at
    }
}

/// The events of one round.
struct Round<'a> {
    source: &'a Source,
    batch: &'a Batch,
    start: usize,
    ordinal: u64,
    first: Position,
    times: &'a [Time],
    late: u64,
    reported: u64,
    /// Those for which it takes the first steps.
    summed: u64,
}

impl Round<'_> {
    #[inline(always)]
    fn maker(&self, at: usize) -> Maker {
        if self.summed >> at & 1 == 1 { Maker::Summer } else { Maker::Any }
    }

    #[inline(always)]
    fn stamp(&self, at: usize) -> Stamp {
        let lineage = Digest([self.source.identity, self.ordinal + at as u64]);
        Stamp {
            time: self.times.get(at).copied().unwrap_or(Time::START),
            rank: Rank { arrival: self.first.plus(at), tie: 0, lineage },
            origin: self.batch.origins[self.start + at],
        }
    }

    /// `event` is as wide as the stream, and gets only these columns.
    #[inline(always)]
    fn fill(&self, event: &mut [Value], columns: &[usize], at: usize) {
        for &column in columns {
            self.batch.columns[column].write_to(self.start + at, &mut event[column]);
        }
    }
}

/// Storage that outlives a round.
#[derive(Default)]
pub struct Scratch {
    event: Vec<Value>,
    /// By node: the events that it is noted for.
    chosen: Vec<u64>,
    noted: Vec<NodeId>,
    built: Vec<Row>,
}

impl Scratch {
    #[inline(always)]
    fn note(&mut self, node: NodeId, events: u64) {
        if self.chosen.len() <= node as usize {
            self.chosen.resize(node as usize + 1, 0);
        }
        if self.chosen[node as usize] == 0 {
            self.noted.push(node);
        }
        self.chosen[node as usize] |= events;
    }
}

/// The columns and values of an event's last alert, which the next trigger may share.
type Alerted<'a> = Option<(&'a [u16], Arc<[Value]>)>;

impl<'a> Flow<'a> {
    /// Sends in up to `Prefilter::ROWS` events, the first at `first`. It stops soon after the output is `full`, and gives
    /// how many it has taken.
    pub fn send_in(&mut self, events: &Events, first: Position, watermarks: &[Time], full: usize) -> usize {
        let Events { source, batch, ref rows, ordinal, is_ahead } = *events;
        let (prefilter, start) = (self.network.prefilter(source), rows.start);
        let mut taken = rows.len().min((MOST_WAITING_ROWS / prefilter.unconditional.len().max(1)).max(1));
        let (mut tried, all) = (prefilter.passes(batch, start..start + taken), u64::MAX >> (64 - taken));
        if tried & all == 0 && prefilter.unconditional.is_empty() {
            return taken;
        }
        let times = source.time_column.map_or(&[][..], |column| &batch.columns[column].times()[start..start + taken]);
        let has_late = times.iter().zip(watermarks).fold(false, |has, (time, watermark)| has | (time < watermark));
        let late = match has_late {
            _ if is_ahead => all,
            true => Chosen::those(taken, |at| times[at] < watermarks[at]),
            false => 0,
        };
        let within = |slots: SlotRange, stage: Stage| match slots.shared_with(stage.slots()) {
            None => 0,
            Some(shared) if shared == stage.slots() => all,
            Some(_) => Chosen::those(taken, |at| slots.contains(stage.slot(Slot::of_event(ordinal + at as u64)))),
        };
        let reported = within(self.share.reported, Stage::FIRST);
        let summed = if self.share.has_sums_stage { within(self.share.slots, Stage::SUMS) } else { 0 };
        let round = &Round { source, batch, start, ordinal, first, times, late, reported, summed };
        let wanted = if self.needs_all_events { all } else { reported | summed };
        if wanted == 0 {
            return taken;
        }
        let flawed = Chosen::those(if batch.unreadable.is_empty() { 0 } else { taken }, |at| {
            batch.unreadable_in(start + at).next().is_some()
        });
        let scratch = &mut std::mem::take(&mut self.scratch.events);
        scratch.event.resize(scratch.event.len().max(source.columns.len()), Value::Null);
        self.is_late = false;
        for edge in &prefilter.unconditional {
            let is_noted = self.can_wait(self.network.node(edge.node));
            scratch.note(edge.node, if is_noted { wanted & !(late | flawed) } else { 0 });
            tried |= if is_noted { late | flawed } else { all };
        }
        let mut noted = 0;
        for at in Chosen(tried & wanted) {
            noted += self.event(round, at, scratch);
            if self.output_rows() >= full || self.scratch.agenda.rows + noted >= MOST_WAITING_ROWS {
                taken = at + 1;
                break;
            }
        }
        while let Some(node) = scratch.noted.pop() {
            let chosen = std::mem::take(&mut scratch.chosen[node as usize]) & u64::MAX >> (64 - taken);
            self.select(round, node, chosen, scratch);
        }
        std::mem::swap(&mut self.scratch.events, scratch);
        taken
    }

    #[inline(always)]
    fn stand_at_event(&mut self, round: &Round, at: usize) {
        (self.position, self.is_late) = (round.first.plus(at), round.late >> at & 1 == 1);
        (self.reports, self.maker) = (round.reported >> at & 1 == 1, round.maker(at));
    }

    /// Whether it is a selection whose rows go to one step, and become no more there and then.
    #[inline(always)]
    fn can_wait(&self, reader: &Node) -> bool {
        let Work::Select { columns, .. } = &reader.work else { return false };
        self.only_step(reader).is_some()
            || matches!(columns, Projection::Computed(_)) && self.only_trigger(reader).is_some()
    }

    /// Gives for how many selections it has noted the event.
    #[inline(always)]
    fn event(&mut self, round: &Round, at: usize, scratch: &mut Scratch) -> usize {
        let (source, batch, row) = (round.source, round.batch, round.start + at);
        self.stand_at_event(round, at);
        round.fill(&mut scratch.event, &source.tested, at);
        self.find_readers(self.network.node(source.node), &scratch.event);
        if !batch.unreadable.is_empty() {
            self.scratch.edges.retain(|edge| !self.network.is_hidden_from(edge.node, batch, row));
        }
        let (mut noted, mut alerted): (_, Alerted) = (0, None);
        while let Some(edge) = self.scratch.edges.pop() {
            let reader = self.network.node(edge.node);
            match &reader.work {
                Work::Select { .. } if edge.port == FAILED => self.deliver_whole(edge, round, at),
                Work::Select { columns: Projection::Plain(columns), .. }
                    if let Some(trigger) = self.only_trigger(reader) =>
                {
                    let values = || {
                        let mut values = Arc::from_iter(columns.iter().map(|_| Value::Null));
                        for (value, &column) in Arc::get_mut(&mut values).into_iter().flatten().zip(columns) {
                            batch.columns[usize::from(column)].write_to(row, value);
                        }
                        (&columns[..], values)
                    };
                    alerted.take_if(|(known, _)| !known.iter().eq(columns));
                    self.alert(trigger, &round.stamp(at), || alerted.get_or_insert_with(values).1.clone());
                }
                Work::Select { .. } if self.can_wait(reader) => {
                    scratch.note(edge.node, 1 << at);
                    noted += 1;
                }
                Work::Select { .. } => self.select(round, edge.node, 1 << at, scratch),
                Work::Costly { columns, .. }
                    if self.share.slots != SlotRange::ALL
                        && self.for_other_slots(round, reader, |column| copied(columns, column), 1 << at) != 0 => {}
                _ => self.deliver_whole(edge, round, at),
            }
        }
        noted
    }

    /// Builds a selection's rows for these events, and passes them on.
    #[inline(never)]
    fn select(&mut self, round: &Round, id: NodeId, mut chosen: u64, Scratch { event, built, .. }: &mut Scratch) {
        let reader = self.network.node(id);
        let (Work::Select { columns, .. }, Some(first)) = (&reader.work, Chosen(chosen).next()) else { return };
        self.stand_at_event(round, first);
        if self.share.slots != SlotRange::ALL {
            chosen &= !self.for_other_slots(round, reader, |column| columns.copied(column), chosen);
        }
        for at in Chosen(chosen) {
            built.put(self.scratch.spares.take(&round.stamp(at)));
        }
        let mut failed = 0_u64;
        for column in 0..columns.len() {
            let rows = Chosen(chosen).zip(built.iter_mut().map(|row| &mut row.values));
            if let Some(from) = columns.copied(column) {
                round.batch.columns[from].append_each(rows.map(|(at, values)| (round.start + at, values)));
            } else if let Projection::Computed(columns) = columns
                && let Some((from, mut edge_of)) = columns[column].as_window_edge()
                && Some(from) == round.source.time_column
            {
                rows.for_each(|(at, values)| values.put(Value::Timestamp(edge_of(round.times[at]))));
            } else if let Projection::Computed(columns) = columns {
                let mut read = SmallVec::<[usize; 8]>::new();
                columns[column].visit_columns(&mut |column| {
                    if !read.contains(&column) {
                        read.push(column)
                    }
                });
                for (at, values) in rows {
                    round.fill(event, &read, at);
                    match columns[column].eval(Operands::one(event)) {
                        Ok(value) => values.put(value),
                        Err(_) => failed |= 1 << at,
                    }
                }
            }
        }
        let rows = Chosen(chosen).zip(built.drain(..));
        if let Some((edge, step)) = self.only_step(reader).filter(|_| failed == 0 && self.scratch.tracer.is_none()) {
            self.scratch.agenda.rows += chosen.count_ones() as usize;
            let list = self.scratch.agenda.wake(edge.node, || step.wiring.depth);
            for (at, row) in rows {
                let (position, reports) = (round.first.plus(at), round.reported >> at & 1 == 1);
                list.put(Arrival { position, port: edge.port, is_late: false, reports, maker: round.maker(at), row });
            }
            return;
        }
        for (at, row) in rows {
            self.stand_at_event(round, at);
            if failed >> at & 1 == 0 {
                self.emit(reader, row)
            } else {
                self.deliver_whole(Edge { node: id, port: 0 }, round, at)
            }
        }
    }

    /// If the selection feeds only an operator: the events whose rows that would drop. That spares building them.
    fn for_other_slots(
        &self,
        round: &Round,
        reader: &Node,
        copied: impl Fn(usize) -> Option<usize>,
        chosen: u64,
    ) -> u64 {
        let Some((edge, Node { work: Work::Operator(stateful), .. })) = self.only_reader(reader) else { return 0 };
        let (key, wiring) = (&stateful.keys[edge.port as usize], &reader.wiring);
        let fails_by_event = wiring.names.is_some() && wiring.owners.len() > wiring.keyed_owners as usize;
        let (mut others, chosen) = (0, chosen & !if fails_by_event { round.reported } else { 0 });
        if self.share.has_sums_stage && stateful.staging.takes_sums() {
            return chosen & !round.summed;
        }
        for at in Chosen(chosen) {
            let mut hash = KeyHash::of([]);
            for &part in key {
                let Some(column) = copied(part) else { return 0 };
                hash = round.batch.columns[column].hash_after(hash, round.start + at);
            }
            others |= u64::from(!self.share.slots.contains(stateful.staging.stage.slot(hash.slot()))) << at;
        }
        others
    }

    /// For a costly selection, and for one that fails.
    #[inline(never)]
    fn deliver_whole(&mut self, edge: Edge, round: &Round, at: usize) {
        let mut whole = self.scratch.spares.take(&round.stamp(at));
        whole.values.extend(round.batch.row(round.start + at));
        self.deliver(edge, &whole.stamp, &whole.values);
        self.scratch.spares.give(whole);
    }
}
