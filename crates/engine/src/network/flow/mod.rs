//! Moves rows through the network, for a **round** of up to 64 positions of the log.
//!
//! Each row is marked with the position at which it flows. It goes depth first through selections, and stops at an output
//! or at a step that takes rows in bulk: an operator, a lookup, a union or a hop ahead of panes. Those steps then run in order of depth, each
//! through the whole round at once, so that it can fetch its keys' state ahead of their use.
//!
//! Every step sees its rows in the order of their positions, so where rounds end changes nothing. Within a position the
//! order is arbitrary: operators sort their arrivals, and the shard sorts its output.

mod crossings;
mod events;
mod multiply;

use std::sync::Arc;

use epzilla_expr::{Expr, Fault, Row as Operands, measured};
use epzilla_model::{Alert, Failure, KeyHash, Origin, Position, Put, Reason, Signature, StageSlot, Time, Value};
pub use events::Events;
use events::MOST_WAITING_ROWS;

use super::agenda::{Agenda, Arrival, Maker};
use super::readers::Readers;
use super::{Edge, Network, Node, NodeId, Projection, Work};
use crate::crossing::{Crossing, Inflow, Outflow, Share};
use crate::meter::Meter;
use crate::operator::Shape;
use crate::row::{Contents, Row, Spares, Stamp};
use crate::schedule::{OperatorId, Schedule, Steps};
use crate::trace::{Note, Tracer};
use crate::{HashMap, Output, index};

/// In place of a port: the reader's filter has failed. It is reported once the whole row is at hand.
const FAILED: u32 = u32::MAX;
const LARGE_ROW_BYTES: usize = 1 << 10;

/// Storage that outlives a flow, so that flowing allocates nothing.
#[derive(Default)]
pub struct Scratch {
    pub spares: Spares,
    agenda: Agenda,
    arrivals: Vec<Arrival>,
    events: events::Scratch,
    /// A stack: each node on the way down holds a stretch with its readers.
    edges: Vec<Edge>,
    found: Vec<Edge>,
    index: index::Scratch,
    /// Of the long texts and arrays in the alerts that the present call has given.
    pub alert_bytes: usize,
    /// The latest time of a backfilled event.
    pub backfilled: Option<Time>,
    /// Only while rows are traced.
    pub tracer: Option<Box<Tracer>>,
    pub meter: Meter,
    pub outflow: Outflow,
    /// How many rows that had as the present call began.
    pub held_back: usize,
    pub inflow: Inflow,
    /// What the slots give that it does not report, if that is wanted.
    pub unreported: Option<Output>,
    /// Those that have come for the present round, by their operator's node.
    pub sums: HashMap<NodeId, Vec<Crossing>>,
}

impl Scratch {
    #[inline]
    pub fn rows_in(&self, output: &Output) -> usize {
        output.len() + self.outflow.len().saturating_sub(self.held_back) + self.alert_bytes / LARGE_ROW_BYTES
    }
}

pub struct Flow<'a> {
    pub network: &'a Network,
    pub scratch: &'a mut Scratch,
    pub output: &'a mut Output,
    pub share: Share,
    needs_all_events: bool,
    pub position: Position,
    /// Only definitions without state see a late event, or one from the future.
    is_late: bool,
    /// Every shard of a split set sees an event, for the sake of its operators, but only one reports what it gives.
    reports: bool,
    maker: Maker,
    /// What the operators held when that was last worked out.
    held_bytes: u64,
}

impl<'a> Flow<'a> {
    pub fn new(network: &'a Network, scratch: &'a mut Scratch, output: &'a mut Output, share: Share) -> Self {
        let needs_all_events = network.census.needs_all_events(&share);
        Self {
            network,
            scratch,
            output,
            share,
            needs_all_events,
            position: Position::default(),
            is_late: false,
            reports: true,
            maker: Maker::Any,
            held_bytes: 0,
        }
    }

    /// Runs every step that has work in the round that starts at `first`. It leaves `steps` empty.
    pub fn end_round(&mut self, schedule: &mut Schedule, first: Position, steps: &mut Steps) {
        schedule.advance_all(steps);
        for (node, depth) in schedule.take_woken() {
            self.scratch.agenda.wake(node, || depth);
        }
        schedule.tally.crossed += self.let_in(first..first.plus(steps.len()));
        let spent = self.scratch.meter.spent;
        self.held_bytes = schedule.known_bytes();
        self.run_steps(|flow, id, arrivals| schedule.run(id, flow, arrivals, first, steps));
        steps.clear();
        if self.scratch.meter.spent > spent {
            schedule.bytes();
        }
    }

    /// `run_operator` must leave no arrivals.
    pub fn run_steps(&mut self, mut run_operator: impl FnMut(&mut Self, OperatorId, &mut Vec<Arrival>)) {
        let mut arrivals = std::mem::take(&mut self.scratch.arrivals);
        while let Some(id) = self.scratch.agenda.next(&mut arrivals) {
            // They may have come from several steps, and late events come ahead of the others.
            if !arrivals.is_sorted_by_key(|arrival| arrival.position) {
                arrivals.sort_by_key(|arrival| arrival.position);
            }
            match &self.network.node(id).work {
                Work::Operator(stateful) => run_operator(self, stateful.id, &mut arrivals),
                Work::Lookup(lookup, index, cost) => self.look_up_all(id, &mut arrivals, lookup, *index, *cost),
                Work::Hop(hop) => self.enter_first_windows(id, &mut arrivals, hop),
                _ => self.unite(id, &mut arrivals),
            }
        }
        self.scratch.arrivals = arrivals;
    }

    /// For what an operator gives at this position.
    #[inline(always)]
    pub fn stand_at(&mut self, position: Position) {
        (self.position, self.is_late, self.maker) = (position, false, Maker::Operator);
    }

    /// For what an operator gives for a key in this slot.
    #[inline(always)]
    pub fn speak_for(&mut self, slot: StageSlot) {
        self.reports = self.share.reported.contains(slot);
    }

    #[inline(always)]
    fn resume(&mut self, arrival: Arrival) -> Row {
        (self.position, self.is_late, self.reports) = (arrival.position, arrival.is_late, arrival.reports);
        self.maker = arrival.maker;
        arrival.row
    }

    fn unite(&mut self, id: NodeId, arrivals: &mut Vec<Arrival>) {
        let node = self.network.node(id);
        for arrival in arrivals.drain(..) {
            let (branch, mut row) = (arrival.port, self.resume(arrival));
            let stamp = row.stamp;
            row.stamp = stamp.branch(branch.into(), node.wiring.inputs.len() as u64, branch.into());
            self.trace(node, |tracer| {
                tracer.cite(&row.stamp, [(&stamp, None)]);
                tracer.note(&row.stamp, || Note::Branch(branch as usize));
            });
            self.emit(node, row);
        }
    }

    /// Leaves the row for a step that takes them in bulk.
    #[inline(always)]
    fn gather(&mut self, edge: Edge, node: &Node, row: Row) {
        let Self { position, is_late, reports, maker, .. } = *self;
        self.scratch.agenda.wake(edge.node, || node.wiring.depth).put(Arrival {
            position,
            port: edge.port,
            is_late,
            reports,
            maker,
            row,
        });
        self.scratch.agenda.rows += 1;
    }

    /// Calls `report` only while rows are traced, and files all that has been reported under the node.
    #[inline]
    pub fn trace(&mut self, node: &Node, report: impl FnOnce(&mut Tracer)) {
        if let Some(tracer) = &mut self.scratch.tracer {
            report(tracer);
            tracer.sign(node.wiring.identity);
        }
    }

    /// Pushes the readers whose filter passes the row or fails on it.
    #[inline(always)]
    fn find_readers(&mut self, node: &Node, values: &[Value]) {
        let Scratch { edges, found, index: scratch, .. } = &mut *self.scratch;
        let (network, is_late) = (self.network, self.is_late);
        match &node.readers {
            Readers::Few(few) => {
                for edge in few {
                    wanted(network, *edge, values, is_late, false).into_iter().for_each(|edge| edges.push(edge));
                }
            }
            Readers::Many { many, .. } if !many.prefilter.passes_row(values) => {}
            Readers::Many { many, .. } => {
                many.index.find(values, found, scratch);
                // Popped in the order of their creation, which is often that of their names, alerts need little
                // sorting.
                edges.extend(found.drain(..).rev().filter_map(|edge| wanted(network, edge, values, is_late, true)));
            }
        }
    }

    #[inline]
    fn pass_on(&mut self, node: &Node, stamp: &Stamp, values: &[Value]) {
        self.offer(node, values, || *stamp);
    }

    /// Passes on a row of the node, and returns whether some reader wants it. Only then is its stamp asked for.
    #[inline(always)]
    pub fn offer(&mut self, node: &Node, values: &[Value], stamp: impl FnOnce() -> Stamp) -> bool {
        let start = self.scratch.edges.len();
        self.find_readers(node, values);
        let is_wanted = self.scratch.edges.len() > start || self.scratch.tracer.is_some();
        if is_wanted {
            self.deliver_from(start, node, &stamp(), values);
        }
        is_wanted
    }

    #[inline(never)]
    fn deliver_from(&mut self, start: usize, node: &Node, stamp: &Stamp, values: &[Value]) {
        self.trace(node, |tracer| tracer.row(node.wiring.identity, stamp, values));
        while self.scratch.edges.len() > start
            && let Some(edge) = self.scratch.edges.pop()
        {
            self.deliver(edge, stamp, values);
        }
    }

    #[inline(always)]
    fn only_reader(&self, node: &Node) -> Option<(Edge, &'a Node)> {
        let Readers::Few(edges) = &node.readers else { return None };
        let [edge] = edges[..] else { return None };
        (!self.is_late).then(|| (edge, self.network.node(edge.node)))
    }

    /// The only reader, if it takes rows in bulk.
    #[inline(always)]
    fn only_step(&self, node: &Node) -> Option<(Edge, &'a Node)> {
        self.only_reader(node).filter(|(_, reader)| reader.work.takes_rows_in_bulk())
    }

    /// The trigger whose alerts the node's rows are, if nothing else reads them and no tracer must see them pass.
    #[inline]
    fn only_trigger(&self, node: &Node) -> Option<&'a Arc<Signature>> {
        let is_traced = self.scratch.tracer.is_some();
        let (_, reader) = self.only_reader(node).filter(|(_, reader)| reader.readers.is_empty() && !is_traced)?;
        if let Work::Output(trigger) = &reader.work { trigger.as_ref() } else { None }
    }

    /// As `pass_on`, but a trigger or a step of the agenda that is the only reader gets the row without a copy.
    #[inline]
    pub fn emit(&mut self, node: &Node, mut row: Row) {
        if let Some((edge, reader)) = self.only_step(node) {
            self.trace(node, |tracer| tracer.row(node.wiring.identity, &row.stamp, &row.values));
            return self.gather(edge, reader, row);
        }
        match self.only_trigger(node) {
            Some(trigger) => self.alert(trigger, &row.stamp, || row.values.drain(..).collect()),
            None => self.pass_on(node, &row.stamp, &row.values),
        }
        self.scratch.spares.give(row);
    }

    #[inline]
    fn alert(&mut self, trigger: &Arc<Signature>, stamp: &Stamp, row: impl FnOnce() -> Arc<[Value]>) {
        let is_history = || stamp.origin.input == Origin::BACKFILL && Some(stamp.time) <= self.scratch.backfilled;
        if (self.reports || self.scratch.unreported.is_some()) && !is_history() {
            let time = (stamp.time != Time::START).then_some(stamp.time);
            let (position, row) = (self.position, row());
            self.scratch.alert_bytes += row.iter().map(Value::heap_bytes).sum::<usize>();
            self.destination(self.reports).alerts.put(Alert {
                position,
                time,
                trigger: trigger.clone(),
                rank: stamp.rank,
                row,
            });
        }
    }

    #[inline(always)]
    fn destination(&mut self, reports: bool) -> &mut Output {
        match &mut self.scratch.unreported {
            Some(unreported) if !reports => unreported,
            _ => self.output,
        }
    }

    /// Whether so many rows wait for their steps that the round should end.
    #[inline]
    pub fn holds_much(&self) -> bool {
        self.scratch.agenda.rows >= MOST_WAITING_ROWS
    }

    /// Whether so many rows have waited for their steps since the last call that rounds should be shorter.
    pub fn has_held_much(&mut self) -> bool {
        std::mem::take(&mut self.scratch.agenda.most_rows) > 2 * MOST_WAITING_ROWS
    }

    /// The rows of the output, where a large one counts as several.
    #[inline]
    pub fn output_rows(&self) -> usize {
        self.scratch.rows_in(self.output)
    }

    fn deliver(&mut self, edge: Edge, stamp: &Stamp, values: &[Value]) {
        let node: &'a Node = self.network.node(edge.node);
        match &node.work {
            Work::Select { filter, .. } if edge.port == FAILED => {
                if let Err(fault) = filter.test(Operands::one(values)) {
                    self.fail(node, stamp, values, &fault);
                }
            }
            Work::Select { columns, .. } => {
                let mut selected = self.scratch.spares.take(stamp);
                let outcome = match columns {
                    Projection::Plain(columns) => {
                        columns.iter().for_each(|&column| selected.values.put(values[usize::from(column)].clone()));
                        Ok(())
                    }
                    Projection::Computed(columns) => append(&mut selected.values, columns, values),
                };
                match outcome {
                    Ok(()) => self.emit(node, selected),
                    Err(fault) => self.fail(node, stamp, values, &fault),
                }
            }
            Work::Costly { filter, columns, fixed_cost } if !self.scratch.meter.has_stopped(edge.node) => {
                let mut selected = self.scratch.spares.take(stamp);
                let (outcome, cost) = measured(|| {
                    let passes = filter.test(Operands::one(values))?;
                    append(&mut selected.values, if passes { columns } else { &[] }, values).map(|()| passes)
                });
                self.spend(edge.node, fixed_cost + cost);
                match outcome {
                    Ok(true) => self.emit(node, selected),
                    Ok(false) => self.scratch.spares.give(selected),
                    Err(fault) => self.fail(node, stamp, values, &fault),
                }
            }
            Work::Costly { .. } => {}
            Work::Hop(hop) if !hop.is_first_only => self.hop(edge.node, stamp, values, hop),
            &Work::Unnest { column, keeps_empty } => self.unnest(edge.node, stamp, values, column, keeps_empty),
            Work::Operator(_) | Work::Lookup(..) | Work::Union | Work::Hop(_) => {
                let row = self.scratch.spares.copy(stamp, values);
                self.gather(edge, node, row);
            }
            Work::Output(trigger) => {
                trigger.iter().for_each(|trigger| self.alert(trigger, stamp, || values.into()));
                self.pass_on(node, stamp, values);
            }
            Work::Source(_) | Work::Frames(_) => unreachable!("no node passes rows to these"),
        }
    }

    /// For an operator whose state can grow by far more in a round than the rows that it takes.
    pub fn hold(&mut self, more_bytes: usize) {
        self.held_bytes += more_bytes as u64;
    }

    /// Returns whether the step may go on.
    pub fn spend(&mut self, node: NodeId, units: u64) -> bool {
        let Scratch { meter, agenda, alert_bytes, .. } = &mut *self.scratch;
        let held = || self.held_bytes + ((self.output.len() + agenda.rows) * Output::ROW_BYTES + *alert_bytes) as u64;
        meter.spend(node, self.position, units, held)
    }

    #[cold]
    fn fail(&mut self, node: &Node, stamp: &Stamp, values: &[Value], fault: &Fault) {
        let message = fault.to_string();
        let mut reject =
            |stamp: &Stamp, values: &[Value]| self.reject(node, stamp, values, Shape::Inputs, Reason::Error, &message);
        match node.wiring.names.as_ref().and_then(|names| names.windows) {
            Some((windows, edges)) => {
                let mut row = Box::new(Contents { stamp: *stamp, values: values.to_vec() });
                windows.for_each(&mut row, edges, |row, _| reject(&row.stamp, &row.values));
            }
            None => reject(stamp, values),
        }
    }

    /// Reports the row once for each definition that shares the node, as if each had a node of its own.
    #[cold]
    pub fn reject(
        &mut self,
        node: &Node,
        stamp: &Stamp,
        values: &[Value],
        shape: Shape,
        reason: Reason,
        message: &str,
    ) {
        self.trace(node, |tracer| tracer.note(stamp, || Note::Failed(message.into())));
        let names = node.wiring.names.iter().flat_map(|names| match shape {
            Shape::Inputs => &names.inputs,
            Shape::SecondInput => &names.second_input,
            Shape::Output => &names.output,
        });
        let row: Vec<_> = names.filter_map(|(place, name)| Some((name.clone(), values.get(*place)?.clone()))).collect();
        for owner in node.wiring.owners.iter().map(|&owner| &self.network.definitions[owner as usize]) {
            let reporter = owner.reporters.iter().find(|it| std::ptr::eq(self.network.node(it.node), node));
            let reports = reporter.filter(|_| self.maker != Maker::Operator).map_or(self.reports, |it| {
                let key = KeyHash::of(it.key.iter().map(|&column| &row[column].1));
                self.share.reported.contains(it.stage.slot(key.slot()))
            });
            if (reports || self.scratch.unreported.is_some()) && owner.reports && !(self.is_late && owner.keeps_state) {
                let (position, definition, Stamp { rank, origin, .. }) =
                    (self.position, owner.signature.clone(), *stamp);
                self.destination(reports).failures.push(Failure {
                    position,
                    definition,
                    rank,
                    reason,
                    message: message.into(),
                    origin,
                    row: row.clone(),
                });
            }
        }
    }
}

#[inline]
fn append(row: &mut Vec<Value>, columns: &[Expr], input: &[Value]) -> Result<(), Fault> {
    for column in columns {
        match column {
            &Expr::Column(column) => row.put(Operands::one(input).get(column).clone()),
            _ => row.put(column.eval(Operands::one(input))?),
        }
    }
    Ok(())
}

/// The edge, if its reader's filter passes the row or fails on it.
#[inline(always)]
fn wanted(network: &Network, edge: Edge, values: &[Value], is_late: bool, is_indexed: bool) -> Option<Edge> {
    let reader = network.node(edge.node);
    match &reader.work {
        _ if is_late && reader.stateless_owners == 0 => None,
        Work::Select { filter, .. } if !(is_indexed && reader.is_indexed_exactly) => filter
            .test(Operands::one(values))
            .map_or(Some(Edge { port: FAILED, ..edge }), |passes| passes.then_some(edge)),
        _ => Some(edge),
    }
}
