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
use crate::aggregate::{self, COLLECTED_BYTES, Outcome, Partial, REREAD_COST};
use crate::row::{Row, Stamp};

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
        let traced = turn.is_traced().then(|| Memory::Traced(Box::default()));
        let mut memories: Box<[_]> = self.functions.iter().map(Memory::new).chain(traced).collect();
        let (mut kept, mut last) = (history.into_rows(), turn.now);
        for kept in kept.chunks_mut(self.inputs.len() + 1) {
            let mut rows = [turn.spares().take(stamp)];
            rows[0].values.resize(self.width, Value::Null);
            last = short::time_of(kept);
            self.inputs.iter().zip(kept).for_each(|(&column, value)| rows[0].values[column] = std::mem::take(value));
            self.take(&mut memories, last, Peers { rows: &mut rows, first: 0, faults: &mut Vec::new() });
            rows.into_iter().for_each(|row| turn.discard(row));
        }
        History::full(memories, last)
    }

    /// As `run_functions`, if the history can stay short. Returns whether it can.
    #[inline(always)]
    fn run_short(&self, history: &mut History, peers: &mut Peers, turn: &mut Turn) -> bool {
        let Some(short) = self.short.as_ref().filter(|_| !turn.is_traced()) else { return false };
        let now = turn.now;
        match (&*history, &*peers.rows) {
            (History::Full(..), _) => return false,
            (History::Short(..), _) => {}
            (History::Empty, [only]) => {
                let mut spare = turn.spares().take(&only.stamp);
                *history = History::Single(Packed::of(&self.inputs, &only.values), now);
                Short::append(&mut spare.values, &self.inputs, peers.rows, now);
                self.give_short(short, &spare.values, peers, turn);
                turn.discard(spare);
                return true;
            }
            _ => *history = History::Short(std::mem::take(history).into_rows(), 0),
        }
        let History::Short(kept, count) = history else { return false };
        let all = short.expire(kept, now) + peers.rows.len();
        if all > short.most_rows {
            return false;
        }
        Short::append(kept, &self.inputs, peers.rows, now);
        *count = all as u32;
        self.give_short(short, kept, peers, turn);
        true
    }

    #[inline(never)]
    fn give_short(&self, short: &Short, kept: &[Value], peers: &mut Peers, turn: &mut Turn) {
        let now = turn.now;
        if self.shortest.is_none() {
            return short.append_results(kept, now, peers);
        }
        for row in &mut *peers.rows {
            self.offer_frames(row, None, turn, |at, function| short.result(kept, at, function, now));
        }
    }

    /// Appends the results, unless the readers have frames of their own.
    #[inline(always)]
    fn take(&self, memories: &mut [Memory], now: Time, mut peers: Peers) {
        for (at, (function, memory)) in self.functions.iter().zip(memories).enumerate() {
            match &self.shortest {
                Some(shortest) => memory.take(function, shortest[at], now, peers.rows),
                None => memory.append_results(function, now, &mut peers),
            }
        }
    }

    /// Gives a row to each reader that has frames of its own. While it is `traced`, it has a place among its key's rows.
    #[inline(always)]
    fn offer_frames(
        &self,
        row: &mut Row,
        traced: Option<(&FrameRows, u64)>,
        turn: &mut Turn,
        result: impl Fn(usize, &WindowFunction) -> Outcome,
    ) {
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
            if let Some((frame_rows, place)) = traced {
                let now = turn.now;
                turn.flow.trace(node, |tracer| frame_rows.cite(functions, now, place, row, tracer));
            }
            match fault {
                Some(fault) => turn.flow.reject(node, &row.stamp, &row.values, Shape::Output, Reason::Error, fault),
                None => _ = turn.flow.offer(node, &row.values, || row.stamp),
            }
            Value::truncate(&mut row.values, self.width);
        }
    }

    /// For rows of one time, in their order.
    #[inline(always)]
    fn run_functions(
        &self,
        memories: &mut [Memory],
        rows: &mut [Row],
        faults: &mut Vec<(usize, &'static str)>,
        turn: &mut Turn,
    ) {
        let mut first = 0;
        for rows in rows.chunk_by_mut(|a, b| compare_by(&self.ties, a, b).is_eq()) {
            self.take(memories, turn.now, Peers { rows, first, faults });
            let mut place = 0;
            if let Some(Memory::Traced(frame_rows)) = memories.last_mut() {
                place = frame_rows.add(&self.functions, turn.now, rows);
            }
            for (place, row) in (place..).zip(&mut *rows) {
                let (now, traced) = (turn.now, memories.last().and_then(Memory::traced).zip(Some(place)));
                if self.shortest.is_some() {
                    self.offer_frames(row, traced, turn, |at, function| memories[at].result(function, now));
                } else if let Some((frame_rows, _)) = traced {
                    turn.trace(|tracer| frame_rows.cite(&self.functions, now, place, row, tracer));
                }
            }
            first += rows.len();
        }
    }

    /// As `run_functions`, if all need just the row before.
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
        let (mut faults, is_first) = (Vec::new(), matches!(history, History::Empty));
        if self.needs_one_row && !matches!(history, History::Full(..)) && !turn.is_traced() {
            for row in &mut *rows {
                self.append_previous(history, &mut row.values, turn.now);
            }
        } else if !self.run_short(history, &mut Peers { rows, first: 0, faults: &mut faults }, turn) {
            let memories = self.memories(history, &rows[0].stamp, turn);
            self.run_functions(memories, rows, &mut faults, turn);
            match (&rows[..], &mut *history) {
                ([only], _) if is_first && !turn.is_traced() => {
                    *history = History::Single(Packed::of(&self.inputs, &only.values), turn.now)
                }
                (_, History::Full(memories, last, held)) => (*last, *held) = (turn.now, held_by(memories)),
                _ => {}
            }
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
