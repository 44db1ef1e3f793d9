//! Window functions: emits each row with the results over the rows of its key that came before.
//!
//! If every frame is bounded by time, a key is finished once its last row has left them all.

use std::collections::VecDeque;

use epzilla_model::{Micros, Time, Value};
use epzilla_sql::plan::{self, Aggregate, Frame, SortKey, WindowFunction};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::footprint::{Footprint, LEAST_ROOM, listed};
use super::frame_rows::FrameRows;
use super::{Due, Logic, Shape, Turn, compare_by};
use crate::aggregate::{self, COLLECTED_BYTES, Moving, Outcome, Partial, REREAD_COST};
use crate::row::Row;

pub struct Sliding {
    ties: Vec<SortKey>,
    functions: Vec<WindowFunction>,
    reach: Option<Micros>,
    /// How many of the functions go through their whole frame for each result.
    rereading: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct History {
    /// One for each function, once there has been a row.
    memories: SmallVec<[Memory; 1]>,
    rows: u64,
    last: Option<Time>,
    /// Only while rows are traced.
    #[serde(skip)]
    frame_rows: Option<Box<FrameRows>>,
}

#[derive(Serialize, Deserialize)]
enum Memory {
    Frame(Moving),
    Lag(VecDeque<Value>),
}

/// Rows that `ORDER BY` does not tell apart, as their results are appended.
struct Peers<'a> {
    rows: &'a mut [Row],
    /// The place of the first among all rows of the key and time, by which `faults` names them.
    first: usize,
    faults: &'a mut Vec<(usize, &'static str)>,
}

impl Peers<'_> {
    #[inline(always)]
    fn append(&mut self, peer: usize, outcome: Outcome) {
        let value = outcome.unwrap_or_else(|fault| {
            self.faults.push((self.first + peer, fault));
            Value::Null
        });
        self.rows[peer].values.push(value);
    }
}

impl Sliding {
    pub fn new(plan: &plan::Sliding) -> Self {
        let rereads = |function: &&_| matches!(function, WindowFunction::Aggregate(it, _) if aggregate::rereads(it));
        let rereading = plan.functions.iter().filter(rereads).count() as u64;
        Self { ties: plan.ties.clone(), functions: plan.functions.clone(), reach: plan.reach(), rereading }
    }

    #[inline(always)]
    fn append_results(&self, history: &mut History, now: Time, mut peers: Peers) {
        for (function, memory) in self.functions.iter().zip(&mut history.memories) {
            match (function, memory) {
                (WindowFunction::Aggregate(aggregate, frame), Memory::Frame(moving)) => match *frame {
                    Frame::Range { start, end, without_current: false } => {
                        over_range(aggregate, moving, now.0, start, end, &mut peers)
                    }
                    Frame::Range { start, .. } => over_others(aggregate, moving, now.0, start, &mut peers),
                    Frame::Rows { start, end } => over_rows(aggregate, moving, history.rows, start, end, &mut peers),
                },
                (&WindowFunction::Lag { column, offset, default, ignore_nulls }, Memory::Lag(recent)) => {
                    peers
                        .rows
                        .iter_mut()
                        .for_each(|row| lag(recent, &mut row.values, column, offset, default, ignore_nulls));
                }
                _ => unreachable!("a memory is made from its function"),
            }
        }
        history.rows += peers.rows.len() as u64;
    }

    /// Rejects the rows for which there is no room, even after dropping what time has passed by.
    #[cold]
    fn make_room(&self, history: &mut History, rows: &mut Vec<Row>, turn: &mut Turn) {
        for (function, memory) in self.functions.iter().zip(&mut history.memories) {
            if let (WindowFunction::Aggregate(aggregate, Frame::Range { start, end, .. }), Memory::Frame(moving)) =
                (function, memory)
            {
                moving.slide(aggregate, first_place(turn.now.0, *start), turn.now.0.saturating_sub((*end).max(1)));
            }
        }
        let fit = turn.room.saturating_sub(self.held(history)).min(rows.len());
        rows.drain(fit..).for_each(|row| turn.refuse(0, row));
    }
}

impl Logic for Sliding {
    type State = History;

    const FORMAT: u16 = 1;

    const PREFETCH_STEPS: usize = 1;

    #[inline(always)]
    fn prefetch(&self, history: &History, _: usize) {
        if let Some(Memory::Frame(moving)) = history.memories.first() {
            moving.prefetch();
        }
    }

    fn start(&self) -> History {
        History::default()
    }

    #[inline(always)]
    fn rows(&self, history: &mut History, [rows, _]: &mut [Vec<Row>; 2], turn: &mut Turn) {
        if self.held(history) + rows.len() > turn.room {
            self.make_room(history, rows, turn);
            if rows.is_empty() {
                return;
            }
        }
        let reread = || (rows.len() * (self.held(history) + rows.len())) as u64;
        if self.rereading > 0 && !turn.spend(REREAD_COST * self.rereading * reread()) {
            return rows.clear();
        }
        if history.last.replace(turn.now).is_none() {
            history.memories = self.functions.iter().map(Memory::new).collect();
        }
        let mut faults = Vec::new();
        if self.ties.is_empty() {
            self.append_results(history, turn.now, Peers { rows, first: 0, faults: &mut faults });
        } else {
            rows.sort_by(|a, b| compare_by(&self.ties, a, b));
            let mut first = 0;
            for rows in rows.chunk_by_mut(|a, b| compare_by(&self.ties, a, b).is_eq()) {
                self.append_results(history, turn.now, Peers { rows, first, faults: &mut faults });
                first += rows.len();
            }
        }
        let now = turn.now;
        turn.trace(|tracer| {
            for peers in rows.chunk_by(|a, b| compare_by(&self.ties, a, b).is_eq()) {
                history.frame_rows.get_or_insert_default().add(&self.functions, now, peers, tracer);
            }
        });
        for (peer, row) in rows.drain(..).enumerate() {
            match faults.iter().find(|fault| fault.0 == peer) {
                Some((_, fault)) => turn.fail(row, Shape::Output, fault),
                None => turn.emit(row),
            }
        }
    }

    fn timer(&self, history: &mut History, _: &[Value], _: &mut Turn) {
        *history = History::default();
    }

    #[inline(always)]
    fn due(&self, history: &History) -> Due {
        history.last.map_or(Due::Finished, |last| self.reach.map_or(Due::Never, |reach| Due::At(last.plus(reach))))
    }

    fn footprint(&self, _: usize) -> Footprint {
        let mut all = Footprint::default();
        for function in &self.functions {
            let (input, collects, keeps_values) = match function {
                WindowFunction::Aggregate(aggregate, _) => {
                    (size_of::<(i64, Partial)>(), aggregate::collects(aggregate), aggregate::keeps_values(aggregate))
                }
                WindowFunction::Lag { .. } => (size_of::<Value>(), false, true),
            };
            all.key += (LEAST_ROOM - 1) * input + if self.functions.len() > 1 { size_of::<Memory>() } else { 0 };
            all.key += if collects { 2 * COLLECTED_BYTES } else { 0 };
            all.held += listed(input) + if collects { COLLECTED_BYTES / 2 } else { 0 };
            all.keeps_text |= keeps_values;
        }
        all
    }

    /// The most that any one function holds, and 1 for a key that holds only totals.
    #[inline(always)]
    fn held(&self, history: &History) -> usize {
        let held = |memory: &Memory| match memory {
            Memory::Frame(moving) => moving.held(),
            Memory::Lag(recent) => recent.len(),
        };
        history.memories.iter().map(|memory| held(memory).max(1)).max().unwrap_or(0)
    }
}

impl Memory {
    fn new(function: &WindowFunction) -> Self {
        match function {
            WindowFunction::Aggregate(aggregate, Frame::Range { start, without_current, .. }) => {
                Self::Frame(Moving::new(aggregate, start.is_some(), *without_current))
            }
            WindowFunction::Aggregate(aggregate, Frame::Rows { start, .. }) => {
                Self::Frame(Moving::new(aggregate, start.is_some(), false))
            }
            WindowFunction::Lag { .. } => Self::Lag(VecDeque::new()),
        }
    }
}

#[inline]
fn first_place(current: i64, start: Option<i64>) -> i64 {
    start.map_or(i64::MIN, |start| current.saturating_sub(start))
}

#[inline(always)]
fn over_range(
    aggregate: &Aggregate,
    moving: &mut Moving,
    now: i64,
    start: Option<Micros>,
    end: Micros,
    peers: &mut Peers,
) {
    let last = now.saturating_sub(end);
    for input in peers.rows.iter().filter_map(|row| aggregate::input(aggregate, &row.values)) {
        moving.push(aggregate, now, input, last);
    }
    moving.slide(aggregate, first_place(now, start), last);
    let outcome = moving.result(aggregate);
    (1..peers.rows.len()).for_each(|peer| peers.append(peer, outcome.clone()));
    peers.append(0, outcome);
}

fn over_others(aggregate: &Aggregate, moving: &mut Moving, now: i64, start: Option<Micros>, peers: &mut Peers) {
    moving.slide(aggregate, first_place(now, start), now);
    let inputs: Vec<_> = peers.rows.iter().map(|row| aggregate::input(aggregate, &row.values)).collect();
    for (peer, outcome) in moving.results_without_each(aggregate, &inputs).into_iter().enumerate() {
        peers.append(peer, outcome);
    }
    inputs.into_iter().flatten().for_each(|input| moving.push(aggregate, now, input, now));
}

fn over_rows(aggregate: &Aggregate, moving: &mut Moving, before: u64, start: Option<u64>, end: u64, peers: &mut Peers) {
    for peer in 0..peers.rows.len() {
        let place = before as i64 + peer as i64;
        let last = place - end as i64;
        if let Some(input) = aggregate::input(aggregate, &peers.rows[peer].values) {
            moving.push(aggregate, place, input, last);
        }
        moving.slide(aggregate, first_place(place, start.map(|start| start as i64)), last);
        peers.append(peer, moving.result(aggregate));
    }
}

/// `offset` is at least 1.
fn lag(
    recent: &mut VecDeque<Value>,
    row: &mut Vec<Value>,
    column: usize,
    offset: u64,
    default: Option<usize>,
    ignore_nulls: bool,
) {
    let is_full = recent.len() as u64 >= offset;
    let result = if is_full { recent.front().cloned() } else { default.map(|column| row[column].clone()) };
    if !(ignore_nulls && row[column].is_null()) {
        recent.pop_front_if(|_| is_full);
        recent.push_back(row[column].clone());
    }
    row.push(result.unwrap_or_default());
}
