//! Window functions: emits each row with the results over the rows of its key that came before.
//!
//! If every frame is bounded by time, a key is finished once its last row has left them all. Windows that differ only in
//! their lengths [can be one operator](epzilla_sql::plan::Sliding::kept). It then keeps the longest frames, and gives each
//! row once for each of its readers' frames.

mod frame_rows;
mod history;
mod memory;
mod short;
mod v1;

use epzilla_model::{Micros, Put, Reason, Time, Value, codec};
use epzilla_sql::plan::{self, SortKey, WindowFunction};
use frame_rows::FrameRows;
use history::{History, held_by};
use memory::{Memory, Peers};
use short::Short;

use super::footprint::{self, Footprint, LEAST_ROOM, listed};
use super::keyed::Saved;
use super::packed::Packed;
use super::{Due, Logic, Shape, Turn, compare_by};
use crate::aggregate::{self, COLLECTED_BYTES, Outcome, Partial, REREAD_COST, run};
use crate::row::{Row, Stamp};

/// Only while rows are traced: those of the key, and the place among them of the first that is being taken.
type Traced<'a> = Option<(&'a FrameRows, u64)>;

pub struct Sliding {
    ties: Vec<SortKey>,
    functions: Vec<WindowFunction>,
    /// If its readers have frames of their own: for each function, what all of those are longer than.
    shortest: Option<Vec<Micros>>,
    reach: Option<Micros>,
    /// How many of the functions go through their whole frame for each result.
    rereading: u64,
    /// The columns that the functions remember.
    inputs: Vec<usize>,
    /// Whether each function is a `lag` that reads just the row before.
    needs_one_row: bool,
    short: Option<Short>,
    width: usize,
}

impl Sliding {
    pub fn new(plan: &plan::Sliding, width: usize) -> Self {
        let plan = plan.kept();
        let rereads = |function: &&_| matches!(function, WindowFunction::Aggregate(it, _) if aggregate::rereads(it));
        let is_last_row = |function: &_| matches!(function, WindowFunction::Lag { offset: 1, ignore_nulls: false, .. });
        let (needs_one_row, mut inputs) = (plan.functions.iter().all(is_last_row), Vec::new());
        for function in &plan.functions {
            match function {
                WindowFunction::Aggregate(aggregate, _) => inputs.extend(aggregate.columns()),
                WindowFunction::Lag { column, .. } => inputs.push(*column),
            }
        }
        if !needs_one_row {
            inputs.sort_unstable();
            inputs.dedup();
        }
        Self {
            shortest: plan.functions.iter().map(|function| Some(function.class()?[0])).collect(),
            reach: plan.reach(),
            short: Short::new(&plan, &inputs).filter(|_| !needs_one_row),
            rereading: plan.functions.iter().filter(rereads).count() as u64,
            ties: plan.ties,
            functions: plan.functions,
            inputs,
            needs_one_row,
            width,
        }
    }

    /// Makes the history a full one.
    #[inline(always)]
    fn memories<'a>(&self, history: &'a mut History, stamp: &Stamp, turn: &mut Turn) -> &'a mut [Memory] {
        if !matches!(history, History::Full(..)) {
            *history = self.filled(std::mem::take(history), stamp, turn);
        }
        if let History::Full(memories, ..) = history { memories } else { unreachable!("it has just been filled") }
    }

    fn filled(&self, history: History, stamp: &Stamp, turn: &mut Turn) -> History {
        let mut memories: Box<[_]> = self.functions.iter().map(Memory::new).collect();
        let (mut kept, mut last) = (history.into_rows(), turn.now);
        for kept in kept.chunks_mut(self.inputs.len() + 1) {
            let mut rows = [turn.spares().take(stamp)];
            rows[0].values.resize(self.width, Value::Null);
            last = short::time_of(kept);
            self.inputs.iter().zip(kept).for_each(|(&column, value)| rows[0].values[column] = std::mem::take(value));
            self.take(&mut memories, last, &mut Peers { rows: &mut rows, first: 0, faults: &mut Vec::new() });
            rows.into_iter().for_each(|row| turn.discard(row));
        }
        History::full(memories, last)
    }

    /// Takes rows that `ORDER BY` does not tell apart, and appends their results or offers them to the readers.
    #[inline(always)]
    fn take_peers(&self, history: &mut History, mut peers: Peers, traced: Traced, turn: &mut Turn) {
        let now = turn.now;
        if self.needs_one_row && !matches!(history, History::Full(..)) {
            peers.rows.iter_mut().for_each(|row| self.append_previous(history, &mut row.values, now));
        } else if !self.take_short(history, &mut peers, traced, turn) {
            self.take_full(history, &mut peers, traced, turn);
        }
        if let Some((frame_rows, first)) = traced.filter(|_| self.shortest.is_none()) {
            for (place, row) in (first..).zip(&*peers.rows) {
                turn.trace(|tracer| frame_rows.cite(&self.functions, now, place, row, tracer));
            }
        }
    }

    /// Returns whether the history can stay short. If not, it has taken nothing.
    #[inline(always)]
    fn take_short(&self, history: &mut History, peers: &mut Peers, traced: Traced, turn: &mut Turn) -> bool {
        let (Some(short), now) = (&self.short, turn.now) else { return false };
        match (&*history, &*peers.rows) {
            (History::Full(..), _) => return false,
            (History::Single(inputs, _), _) if !inputs.iter().all(run::suits) => return false,
            (History::Short(..), _) => {}
            (History::Empty, [only]) => {
                let mut spare = turn.spares().take(&only.stamp);
                *history = History::Single(Packed::of(&self.inputs, &only.values), now);
                short.append(&mut spare.values, peers.rows, now);
                self.give_short(short, &spare.values, peers, traced, turn);
                turn.discard(spare);
                return true;
            }
            _ => *history = History::Short(std::mem::take(history).into_rows(), 0),
        }
        let History::Short(kept, count) = history else { return false };
        let (all, before) = (short.expire(kept, now) + peers.rows.len(), kept.len());
        if all > short.most_rows || !short.append(kept, peers.rows, now) {
            kept.truncate(before);
            return false;
        }
        *count = all as u32;
        self.give_short(short, kept, peers, traced, turn);
        true
    }

    #[inline(never)]
    fn give_short(&self, short: &Short, kept: &[Value], peers: &mut Peers, traced: Traced, turn: &mut Turn) {
        let now = turn.now;
        if self.shortest.is_none() {
            return short.append_results(kept, now, peers);
        }
        self.offer_frames(peers.rows, traced, turn, |at, function| short.result(kept, at, function, now));
    }

    #[inline(always)]
    fn take_full(&self, history: &mut History, peers: &mut Peers, traced: Traced, turn: &mut Turn) {
        let (now, is_first) = (turn.now, matches!(history, History::Empty));
        let memories = self.memories(history, &peers.rows[0].stamp, turn);
        self.take(memories, now, peers);
        if self.shortest.is_some() {
            self.offer_frames(peers.rows, traced, turn, |at, function| memories[at].result(function, now));
        }
        match (&*peers.rows, &mut *history) {
            ([only], _) if is_first => *history = History::Single(Packed::of(&self.inputs, &only.values), now),
            (_, History::Full(memories, last, held)) => (*last, *held) = (now, held_by(memories)),
            _ => {}
        }
    }

    /// Appends the results, unless the readers have frames of their own.
    #[inline(always)]
    fn take(&self, memories: &mut [Memory], now: Time, peers: &mut Peers) {
        for (at, (function, memory)) in self.functions.iter().zip(memories).enumerate() {
            match &self.shortest {
                Some(shortest) => memory.take(function, shortest[at], now, peers.rows),
                None => memory.append_results(function, now, peers),
            }
        }
    }

    /// Gives each row to each reader, with the results over that one's frames.
    #[inline(always)]
    fn offer_frames(
        &self,
        rows: &mut [Row],
        traced: Traced,
        turn: &mut Turn,
        result: impl Fn(usize, &WindowFunction) -> Outcome,
    ) {
        for (nth, row) in (0..).zip(rows) {
            for (node, functions) in turn.flow.network.frames_of(turn.node) {
                let mut fault = None;
                for (at, function) in functions.iter().enumerate() {
                    match result(at, function) {
                        Ok(value) => row.values.put(value),
                        Err(cause) => {
                            fault.get_or_insert(cause);
                            row.values.push(Value::Null);
                        }
                    }
                }
                if let Some((frame_rows, first)) = traced {
                    let now = turn.now;
                    turn.flow.trace(node, |tracer| frame_rows.cite(functions, now, first + nth, row, tracer));
                }
                match fault {
                    Some(fault) => turn.flow.reject(node, &row.stamp, &row.values, Shape::Output, Reason::Error, fault),
                    None => _ = turn.flow.offer(node, &row.values, || row.stamp),
                }
                Value::truncate(&mut row.values, self.width);
            }
        }
    }

    /// If all functions need just the row before.
    #[inline(always)]
    fn append_previous(&self, history: &mut History, row: &mut Vec<Value>, now: Time) {
        if let History::Single(previous, time) = history {
            for (value, &column) in previous.iter_mut().zip(&self.inputs) {
                row.put(std::mem::replace(value, row[column].clone()));
            }
            return *time = now;
        }
        *history = History::Single(Packed::of(&self.inputs, row), now);
        for function in &self.functions {
            row.push(if let WindowFunction::Lag { default: Some(column), .. } = function {
                row[*column].clone()
            } else {
                Value::Null
            });
        }
    }

    /// Rejects the rows for which there is no room, even after dropping what time has passed by.
    #[cold]
    fn make_room(&self, history: &mut History, rows: &mut Vec<Row>, turn: &mut Turn) {
        if let History::Full(memories, _, held) = history {
            self.functions.iter().zip(&mut *memories).for_each(|(function, memory)| memory.expire(function, turn.now));
            *held = held_by(memories);
        } else if let (History::Short(kept, count), Some(short)) = (&mut *history, &self.short) {
            *count = short.expire(kept, turn.now) as u32;
        }
        let fit = turn.room.saturating_sub(self.held(history)).min(rows.len());
        rows.drain(fit..).for_each(|row| turn.refuse(0, row));
    }
}

impl Logic for Sliding {
    type State = History;

    const FORMAT: u16 = 2;
    const PREFETCH_STEPS: usize = 2;

    fn migrate(&self, _: u16, bytes: &[u8]) -> Result<Saved<History>, codec::Error> {
        v1::migrate(&self.functions, bytes)
    }

    #[inline(always)]
    fn prefetch(&self, history: &History, step: usize) {
        history.prefetch(step);
    }

    fn start(&self) -> History {
        History::Empty
    }

    #[inline(always)]
    fn rows(&self, history: &mut History, [rows, _]: &mut [Vec<Row>; 2], turn: &mut Turn) {
        let (history, mut frame_rows) = history.and_frame_rows(turn.is_traced());
        if self.held(history) + rows.len() > turn.room {
            self.make_room(history, rows, turn);
        }
        let reread = || (rows.len() * (self.held(history) + rows.len())) as u64;
        if rows.is_empty() || self.rereading > 0 && !turn.spend(REREAD_COST * self.rereading * reread()) {
            return rows.clear();
        }
        if !self.ties.is_empty() && rows.len() > 1 {
            rows.sort_by(|a, b| compare_by(&self.ties, a, b));
        }
        let (faults, mut first) = (&mut Vec::new(), 0);
        for rows in rows.chunk_by_mut(|a, b| compare_by(&self.ties, a, b).is_eq()) {
            let (count, place) = (rows.len(), frame_rows.as_mut().map(|it| it.add(&self.functions, turn.now, rows)));
            self.take_peers(history, Peers { rows, first, faults }, frame_rows.as_deref().zip(place), turn);
            first += count;
        }
        while let Some(row) = rows.pop() {
            match faults.iter().find(|fault| fault.0 == rows.len()) {
                Some((_, fault)) => turn.fail(row, Shape::Output, fault),
                None if self.shortest.is_some() => turn.discard(row),
                None => turn.emit(row),
            }
        }
    }

    fn timer(&self, history: &mut History, _: &[Value], _: &mut Turn) {
        *history = History::Empty;
    }

    #[inline(always)]
    fn due(&self, history: &History) -> Due {
        let Some(last) = history.last_time() else { return Due::Finished };
        self.reach.map_or(Due::Never, |reach| Due::At(last.plus(reach)))
    }

    fn footprint(&self, _: usize) -> Footprint {
        if self.needs_one_row {
            let key = if self.inputs.len() > 1 { footprint::values(self.inputs.len()) } else { 0 };
            return Footprint { key, held: 0, keeps_text: true };
        }
        let mut all = Footprint::default();
        for function in &self.functions {
            let (input, collects, keeps_values) = match function {
                WindowFunction::Aggregate(aggregate, _) => {
                    (size_of::<(i64, Partial)>(), aggregate::collects(aggregate), aggregate::keeps_values(aggregate))
                }
                WindowFunction::Lag { .. } => (size_of::<Value>(), false, true),
            };
            all.key += (LEAST_ROOM - 1) * input + size_of::<Memory>();
            all.key += if collects { 2 * COLLECTED_BYTES } else { 0 };
            all.held += listed(input) + if collects { COLLECTED_BYTES / 2 } else { 0 };
            all.keeps_text |= keeps_values;
        }
        all
    }

    #[inline(always)]
    fn held(&self, history: &History) -> usize {
        history.held()
    }
}
