//! Moves rows through the network at one position of the log.
//!
//! A row goes depth first through the steps without state, and stops at an operator or an output. The order in which
//! a node's readers get it is arbitrary: operators sort their arrivals, and the shard sorts each position's output.

mod multiply;

use std::sync::Arc;

use epzilla_expr::{Expr, Fault, Row as Operands, measured};
use epzilla_model::{Alert, Batch, Failure, Origin, Position, Reason, Signature, Time, Value};

use super::batched::{BatchRun, Events, Released};
use super::readers::Readers;
use super::{Edge, Network, Node, NodeId, Prefilter, Projection, Source, Work};
use crate::Output;
use crate::meter::Meter;
use crate::operator::{Emitted, Shape};
use crate::row::{Row, Spares, Stamp};
use crate::schedule::{OperatorId, Schedule};
use crate::trace::{Note, Tracer};

/// In place of a port: the reader's filter has failed. It is reported once the whole row is at hand.
const FAILED: u32 = u32::MAX;
const LARGE_ROW_BYTES: usize = 1 << 10;

/// Storage that outlives a flow, so that flowing allocates nothing.
#[derive(Default)]
pub struct Scratch {
    spares: Spares,
    event: Vec<Value>,
    /// A stack: each node on the way down holds a stretch with its readers.
    edges: Vec<Edge>,
    found: Vec<Edge>,
    levels: Vec<u32>,
    bytes: Vec<u8>,
    /// Of the long texts and arrays in the alerts that the present call has given.
    pub alert_bytes: usize,
    /// The latest time of a backfilled event.
    pub backfilled: Option<Time>,
    emitted: Emitted,
    /// By operators that have run ahead, the earliest last.
    released: Vec<(u8, NodeId, Released)>,
}

impl Scratch {
    #[inline]
    pub fn rows_in(&self, output: &Output) -> usize {
        output.len() + self.alert_bytes / LARGE_ROW_BYTES
    }

    #[inline]
    pub fn tracer(&mut self) -> &mut Option<Box<Tracer>> {
        &mut self.emitted.tracer
    }

    pub fn meter(&self) -> &Meter {
        &self.emitted.meter
    }

    pub fn meter_mut(&mut self) -> &mut Meter {
        &mut self.emitted.meter
    }
}

pub struct Flow<'a> {
    pub network: &'a Network,
    pub schedule: &'a mut Schedule,
    pub scratch: &'a mut Scratch,
    pub output: &'a mut Output,
    pub position: Position,
    /// Only definitions without state see a late event, or one from the future.
    pub is_late: bool,
    /// Every shard of a split set sees an event, for the sake of its operators, but only one reports what it gives.
    pub reports: bool,
    /// Whether the operators on the stream's batched path get its events there.
    pub is_batched: bool,
}

impl<'a> Flow<'a> {
    /// Prepares for a stream's events. Returns what those must pass that are to be sent in.
    pub fn begin_run(&mut self, source: &'a Source) -> &'a Prefilter {
        if self.scratch.event.len() < source.columns.len() {
            self.scratch.event.resize(source.columns.len(), Value::Null);
        }
        self.is_batched = !source.batched.operators.is_empty() && self.scratch.tracer().is_none();
        source.batched.rest.as_ref().filter(|_| self.is_batched).unwrap_or(self.network.prefilter(source))
    }

    /// Gives the events to the operators on the batched path. Returns one bit for each position at which any has
    /// emitted.
    pub fn run_ahead(&mut self, events: &Events) -> u64 {
        let Scratch { event, released, emitted, spares, .. } = &mut *self.scratch;
        for batched in events.source.batched.operators.iter().filter(|_| self.is_batched) {
            emitted.begin(batched.node, events.position, self.schedule.known_bytes());
            self.schedule.run_ahead(batched.id, |operator, lag, tally| {
                operator.run_through(
                    &mut BatchRun::new(self.network, batched, events, lag, event, released),
                    emitted,
                    spares,
                    tally,
                );
            });
        }
        released.sort_unstable_by_key(|(at, ..)| std::cmp::Reverse(*at));
        released.iter().fold(0, |bits, (at, ..)| bits | 1 << at)
    }

    /// Sends on what they have emitted at this one of those events.
    #[inline]
    pub fn catch_up(&mut self, at: usize) {
        (self.is_late, self.reports) = (false, true);
        while let Some((_, node, released)) = self.scratch.released.pop_if(|(next, ..)| usize::from(*next) == at) {
            let node = self.network.node(node);
            match released {
                Released::Row(row) => self.emit(node, row),
                Released::Reject(it) => {
                    self.reject(node, &it.row.stamp, &it.row.values, it.shape, it.reason, &it.message)
                }
            }
        }
    }

    /// They have nothing left to do, and only set their alarms.
    pub fn end_run(&mut self, source: &Source) {
        if self.is_batched {
            source.batched.operators.iter().for_each(|operator| _ = self.schedule.wake(operator.id));
            self.run_operators();
        }
    }

    /// Sends in an event.
    #[inline]
    pub fn event(&mut self, source: &Source, batch: &Batch, row: usize, stamp: &Stamp) {
        let fill = |event: &mut [Value], columns: &[usize]| {
            columns.iter().for_each(|&column| event[column] = batch.columns[column].get(row));
        };
        let mut event = std::mem::take(&mut self.scratch.event);
        fill(&mut event, &source.tested);
        self.find_readers(self.network.node(source.node), &event);
        if !batch.unreadable.is_empty() {
            self.scratch.edges.retain(|edge| self.network.hidden_from(edge.node, batch, row..row + 1) == 0);
        }
        let mut is_filled = false;
        // The columns and values of the last alert, which the next trigger may share.
        let mut alerted: Option<(&[u16], Arc<[Value]>)> = None;
        while let Some(edge) = self.scratch.edges.pop() {
            let reader = self.network.node(edge.node);
            let columns = match &reader.work {
                Work::Select { columns: Projection::Plain(columns), .. } if edge.port != FAILED => &columns[..],
                _ => {
                    if !std::mem::replace(&mut is_filled, true) {
                        fill(&mut event, &source.carried);
                    }
                    self.deliver(edge, stamp, &event);
                    continue;
                }
            };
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
        self.scratch.event = event;
    }

    /// Runs the operators that have work, and sends on what they emit.
    #[inline]
    pub fn run_operators(&mut self) {
        (self.is_late, self.reports) = (false, true);
        while let Some(id) = {
            let Scratch { emitted, spares, .. } = &mut *self.scratch;
            let (position, held) = (self.position, self.schedule.known_bytes());
            self.schedule.run_next(|operator, node, watermark| {
                emitted.begin(node, position, held);
                operator.run(watermark, emitted, spares)
            })
        } {
            self.send_on(id);
        }
    }

    /// Runs one operator up to a watermark that the schedule does not know of.
    pub fn run_operator(&mut self, id: OperatorId, watermark: Time) {
        (self.is_late, self.reports) = (false, true);
        let (Scratch { emitted, spares, .. }, scheduled) =
            (&mut *self.scratch, &mut self.schedule.operators[id as usize]);
        emitted.begin(scheduled.node, self.position, 0);
        scheduled.operator.run(watermark, emitted, spares);
        let node = scheduled.node;
        self.send_on(node);
    }

    /// What an operator has just emitted.
    #[inline(always)]
    fn send_on(&mut self, id: NodeId) {
        let node = self.network.node(id);
        self.trace(node, |_| {});
        while let Some(reject) = self.scratch.emitted.rejects.pop() {
            self.reject(node, &reject.row.stamp, &reject.row.values, reject.shape, reject.reason, &reject.message);
        }
        while let Some(row) = self.scratch.emitted.rows.pop() {
            self.emit(node, row);
        }
    }

    /// Calls `report` only while rows are traced, and files all that has been reported under the node.
    #[inline]
    fn trace(&mut self, node: &Node, report: impl FnOnce(&mut Tracer)) {
        if let Some(tracer) = self.scratch.tracer() {
            report(tracer);
            tracer.sign(node.wiring.identity);
        }
    }

    /// Pushes the readers whose filter passes the row or fails on it.
    #[inline(always)]
    fn find_readers(&mut self, node: &Node, values: &[Value]) {
        let Scratch { edges, found, levels, .. } = &mut *self.scratch;
        let wants = |mut edge: Edge, is_indexed: bool| {
            let reader = self.network.node(edge.node);
            match &reader.work {
                _ if self.is_late && reader.stateless_owners == 0 || self.is_batched && reader.feeds_batched => {
                    return None;
                }
                Work::Select { filter, .. } if !(is_indexed && reader.is_indexed_exactly) => {
                    match filter.test(Operands::one(values)) {
                        Ok(passes) => return passes.then_some(edge),
                        Err(_) => edge.port = FAILED,
                    }
                }
                _ => {}
            }
            Some(edge)
        };
        match &node.readers {
            Readers::Few(few) => edges.extend(few.iter().filter_map(|edge| wants(*edge, false))),
            Readers::Many { index, .. } => {
                index.find(values, found, levels);
                // Popped in the order of their creation, which is often that of their names, alerts need little
                // sorting.
                edges.extend(found.drain(..).rev().filter_map(|edge| wants(edge, true)));
            }
        }
    }

    fn pass_on(&mut self, node: &Node, stamp: &Stamp, values: &[Value]) {
        self.trace(node, |tracer| tracer.row(node.wiring.identity, stamp, values));
        let start = self.scratch.edges.len();
        self.find_readers(node, values);
        while self.scratch.edges.len() > start
            && let Some(edge) = self.scratch.edges.pop()
        {
            self.deliver(edge, stamp, values);
        }
    }

    #[inline]
    fn only_reader(&self, node: &Node) -> Option<(&'a Node, usize)> {
        let Readers::Few(edges) = &node.readers else { return None };
        let [edge] = edges[..] else { return None };
        (!self.is_late).then(|| (self.network.node(edge.node), edge.port as usize))
    }

    /// The trigger whose alerts the node's rows are, if nothing else reads them and no tracer must see them pass.
    #[inline]
    fn only_trigger(&self, node: &Node) -> Option<&'a Arc<Signature>> {
        let is_traced = self.scratch.emitted.tracer.is_some();
        let (reader, _) = self.only_reader(node).filter(|(reader, _)| reader.readers.is_empty() && !is_traced)?;
        if let Work::Output(trigger) = &reader.work { trigger.as_ref() } else { None }
    }

    /// As `pass_on`, but an operator or a trigger that is the only reader gets the row without a copy.
    #[inline]
    fn emit(&mut self, node: &Node, mut row: Row) {
        if let Some((Node { work: Work::Operator(operator, _), .. }, port)) = self.only_reader(node) {
            self.trace(node, |tracer| tracer.row(node.wiring.identity, &row.stamp, &row.values));
            return self.schedule.deliver(*operator, port, row, &mut self.scratch.spares);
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
        if self.reports && !is_history() {
            let time = (stamp.time != Time::START).then_some(stamp.time);
            let row = row();
            self.scratch.alert_bytes += row.iter().map(Value::heap_bytes).sum::<usize>();
            self.output.alerts.push(Alert {
                position: self.position,
                time,
                trigger: trigger.clone(),
                rank: stamp.rank,
                row,
            });
        }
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
                        selected.values.extend(columns.iter().map(|&column| values[usize::from(column)].clone()));
                        Ok(())
                    }
                    Projection::Computed(columns) => append(&mut selected.values, columns, values),
                };
                match outcome {
                    Ok(()) => self.emit(node, selected),
                    Err(fault) => self.fail(node, stamp, values, &fault),
                }
            }
            Work::Costly { filter, columns, fixed_cost } if !self.scratch.meter().has_stopped(edge.node) => {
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
            Work::Union => {
                let branch = u64::from(edge.port);
                let made = stamp.branch(branch, node.wiring.inputs.len() as u64, branch);
                self.trace(node, |tracer| {
                    tracer.cite(&made, [(stamp, None)]);
                    tracer.note(&made, || Note::Branch(edge.port as usize));
                });
                self.pass_on(node, &made, values);
            }
            Work::Hop(hop) => self.hop(edge.node, stamp, values, hop),
            &Work::Unnest { column, keeps_empty } => self.unnest(edge.node, stamp, values, column, keeps_empty),
            Work::Lookup(lookup, index, cost) => self.look_up(edge.node, stamp, values, lookup, *index, *cost),
            Work::Operator(operator, _) => {
                let row = self.scratch.spares.copy(stamp, values);
                self.schedule.deliver(*operator, edge.port as usize, row, &mut self.scratch.spares);
            }
            Work::Output(trigger) => {
                trigger.iter().for_each(|trigger| self.alert(trigger, stamp, || values.into()));
                self.pass_on(node, stamp, values);
            }
            Work::Source(_) => unreachable!("a source reads no node"),
        }
    }

    /// Returns whether the step may go on.
    fn spend(&mut self, node: NodeId, units: u64) -> bool {
        let alert_bytes = self.scratch.alert_bytes;
        let held = || self.schedule.bytes() + (self.output.len() * Output::ROW_BYTES + alert_bytes) as u64;
        self.scratch.meter_mut().spend(node, self.position, units, held)
    }

    fn fail(&mut self, node: &Node, stamp: &Stamp, values: &[Value], fault: &Fault) {
        self.reject(node, stamp, values, Shape::Inputs, Reason::Error, &fault.to_string());
    }

    /// Reports the row once for each definition that shares the node, as if each had a node of its own.
    #[cold]
    fn reject(&mut self, node: &Node, stamp: &Stamp, values: &[Value], shape: Shape, reason: Reason, message: &str) {
        self.trace(node, |tracer| tracer.note(stamp, || Note::Failed(message.into())));
        let names = node.wiring.names.iter().flat_map(|names| match shape {
            Shape::Inputs => &names.inputs,
            Shape::SecondInput => &names.second_input,
            Shape::Output => &names.output,
        });
        let row: Vec<_> = names.filter_map(|(place, name)| Some((name.clone(), values.get(*place)?.clone()))).collect();
        for owner in node.wiring.owners.iter().map(|&owner| &self.network.definitions[owner as usize]) {
            if self.reports && owner.reports && !(self.is_late && owner.keeps_state) {
                let (position, definition, Stamp { rank, origin, .. }) =
                    (self.position, owner.signature.clone(), *stamp);
                self.output.failures.push(Failure {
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
        row.push(column.eval(Operands::one(input))?);
    }
    Ok(())
}
