//! Runs a pattern's program for one start row: a list of threads, in order of preference, that take each row together.
//!
//! Of two threads in the same state only the preferred one goes on, so nested loops cost no more than plain ones. A
//! thread that accepts ends all that are less preferred: the match is final when no thread is left.

mod diagnosis;
mod plain;
mod spread;

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use epzilla_expr::{Fault, Row as Operands};
use epzilla_model::Value;
use epzilla_sql::plan::{Instruction, Pattern};
use plain::{Plain, StateId};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::history::History;
use super::liveness::{self, Trackers};
use super::registers::{MatchedRow, Progress, Register, Stop, View};

/// For one key.
pub const MAX_THREADS: usize = 10_000;

/// All that decides a thread's future.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Thread {
    address: u32,
    /// Of the loops that it is in, the innermost last.
    counters: SmallVec<[u32; 2]>,
    registers: Option<Arc<Vec<Register>>>,
}

/// Each waits at a `Row` or at `AtEnd`.
#[derive(Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Threads {
    /// Those of a plain pattern, or else the others.
    plain: StateId,
    full: Vec<Thread>,
}

impl Threads {
    #[inline]
    pub fn len(&self) -> usize {
        usize::from(self.plain.threads) + self.full.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

/// Why threads could not take a row.
pub enum Halt {
    /// A condition needs a later row. The threads are unchanged.
    NotYet,
    TooMany,
}

/// A row of a finished match.
#[derive(Clone, Copy)]
pub struct Label {
    pub variable: u8,
    pub is_excluded: bool,
}

/// The last link of the labels that led to a thread. They are kept only while a match is retraced.
type Trail = u32;
const NO_TRAIL: Trail = Trail::MAX;

pub struct Machine {
    pub pattern: Pattern,
    /// By variable.
    reads: Vec<Trackers>,
    /// By address.
    needed: Vec<Trackers>,
    /// Whether a condition's value on a row can change between attempts for a reason other than the registers.
    pub is_renumbered: bool,
    /// By tracker: the columns to copy, if its rows matter only for their own values.
    copied: Vec<Option<Vec<usize>>>,
    plain: Option<Plain>,
    /// Whether no condition can give a fault.
    pub cannot_fail: bool,
}

/// Storage that outlives a step, so that a step allocates nothing.
#[derive(Default)]
pub struct Scratch {
    next: Vec<Thread>,
    /// Each with how many of its innermost loops have taken no row in their present round.
    stack: Vec<(Thread, u32)>,
    /// By address, the last round in which a thread without counters and registers was there.
    visits: Vec<u64>,
    round: u64,
    visited: HashSet<(Thread, u32), foldhash::fast::FixedState>,
    steps: usize,
    pub values: [Vec<Value>; 2],
    /// The rows on which a condition has failed.
    pub faults: Vec<(u64, Fault)>,
    is_retracing: bool,
    links: Vec<(Trail, Label)>,
    /// Of the present threads, and of `next`.
    trails: [Vec<Trail>; 2],
    accepted: Option<Trail>,
    /// While a plain pattern is retraced: each row's state and move.
    moves: Vec<(usize, usize)>,
}

impl Machine {
    pub fn new(pattern: &Pattern) -> Self {
        let reads: Vec<_> =
            pattern.variables.iter().map(|variable| liveness::read_by(&variable.condition, pattern)).collect();
        let is_renumbered = pattern.terms(false).any(|term| term == epzilla_sql::plan::Term::MatchNumber);
        let (needed, copied) = (liveness::needed(pattern, &reads), liveness::copied(pattern));
        let machine =
            Self { needed, reads, is_renumbered, copied, plain: None, cannot_fail: false, pattern: pattern.clone() };
        let plain = Plain::of(&machine);
        let cannot_fail = plain.as_ref().is_some_and(|it| it.simple.count_ones() as usize == pattern.variables.len());
        Self { plain, cannot_fail, ..machine }
    }

    /// Sets up the threads of an attempt at row `start`. Returns whether one accepts the empty match.
    #[inline]
    pub fn begin(&self, threads: &mut Threads, start: u64, scratch: &mut Scratch) -> Result<bool, Halt> {
        if let Some(plain) = &self.plain {
            return Ok(plain.begin(&mut threads.plain));
        }
        scratch.start_round(self.pattern.program.len());
        self.spread(Thread::default(), NO_TRAIL, start, false, scratch)?;
        Ok(scratch.end_round(threads))
    }

    /// Gives the threads the row `number`. Returns whether one accepts after it.
    #[inline]
    pub fn step(
        &self,
        threads: &mut Threads,
        history: &mut History,
        number: u64,
        match_number: u64,
        scratch: &mut Scratch,
    ) -> Result<bool, Halt> {
        if let Some(plain) = &self.plain {
            return plain.step(self, &mut threads.plain, history, (number, match_number), scratch);
        }
        self.step_each(threads, history, number, match_number, scratch)
    }

    /// As `step` where no condition can fail, unless no thread would be left.
    #[inline(always)]
    pub fn survive(&self, threads: &mut Threads, history: &mut History, number: u64) -> Option<bool> {
        self.plain.as_ref().filter(|_| self.cannot_fail)?.survive(&mut threads.plain, history, number)
    }

    #[inline(never)]
    fn step_each(
        &self,
        threads: &mut Threads,
        history: &mut History,
        number: u64,
        match_number: u64,
        scratch: &mut Scratch,
    ) -> Result<bool, Halt> {
        scratch.start_round(self.pattern.program.len());
        for (at, thread) in threads.full.iter().enumerate() {
            let Instruction::Row { variable, is_excluded } = self.pattern.program[thread.address as usize] else {
                continue;
            };
            let Some(taken) =
                self.take(thread, MatchedRow { row: number, variable }, history, match_number, scratch)?
            else {
                continue;
            };
            let trail = scratch.link(at, Label { variable, is_excluded });
            self.spread(taken, trail, number + 1, false, scratch)?;
            if scratch.accepted.is_some() {
                break;
            }
        }
        Ok(scratch.end_round(threads))
    }

    /// Ends the threads at the end of the key's rows. Returns whether one accepts there.
    pub fn finish(&self, threads: &mut Threads, end: u64, scratch: &mut Scratch) -> Result<bool, Halt> {
        scratch.start_round(self.pattern.program.len());
        for (at, thread) in
            std::mem::take(threads).full.into_iter().enumerate().filter(|(_, thread)| self.is_at_end(thread))
        {
            if scratch.accepted.is_none() {
                self.spread(thread, scratch.trails[0].get(at).copied().unwrap_or(NO_TRAIL), end, true, scratch)?;
            }
        }
        Ok(scratch.accepted.is_some())
    }

    pub fn waits_for_end(&self, threads: &Threads) -> bool {
        threads.full.iter().any(|thread| self.is_at_end(thread))
    }

    fn is_at_end(&self, thread: &Thread) -> bool {
        matches!(self.pattern.program[thread.address as usize], Instruction::AtEnd)
    }

    /// The labels of the preferred match of these rows, which is known to exist.
    ///
    /// Threads carry no labels while they search, or no two attempts could share them. Running the winner again costs
    /// about as much as its measures do.
    pub fn retrace(
        &self,
        rows: Range<u64>,
        history: &mut History,
        match_number: u64,
        scratch: &mut Scratch,
        labels: &mut Vec<Label>,
    ) {
        let faults = scratch.faults.len();
        labels.clear();
        match &self.plain {
            Some(plain) => plain.retrace(self, rows, history, match_number, scratch, labels),
            None => self.follow_trails(rows, history, match_number, scratch, labels),
        }
        labels.reverse();
        scratch.faults.truncate(faults);
    }

    /// Gives the labels from the last to the first.
    fn follow_trails(
        &self,
        rows: Range<u64>,
        history: &mut History,
        match_number: u64,
        scratch: &mut Scratch,
        labels: &mut Vec<Label>,
    ) {
        let mut threads = Threads::default();
        scratch.is_retracing = true;
        _ = self.begin(&mut threads, rows.start, scratch);
        rows.clone().for_each(|number| _ = self.step(&mut threads, history, number, match_number, scratch));
        let mut trail = scratch.accepted;
        if history.has_ended
            && rows.end == history.end()
            && matches!(self.finish(&mut threads, rows.end, scratch), Ok(true))
        {
            trail = scratch.accepted;
        }
        while let Some(&(earlier, label)) = trail.and_then(|trail| scratch.links.get(trail as usize)) {
            labels.push(label);
            trail = Some(earlier);
        }
        scratch.is_retracing = false;
        scratch.links.clear();
    }

    /// The thread after it has taken the row, if the row meets the variable's condition.
    fn take(
        &self,
        thread: &Thread,
        matched: MatchedRow,
        history: &mut History,
        match_number: u64,
        scratch: &mut Scratch,
    ) -> Result<Option<Thread>, Halt> {
        let reads = self.reads[usize::from(matched.variable)];
        let bit =
            if reads == 0 && !self.is_renumbered { 1_u16.checked_shl(matched.variable.into()).unwrap_or(0) } else { 0 };
        let (known, holds) = (history.at(matched.row).known & bit != 0, history.at(matched.row).holds & bit != 0);
        if known && !holds {
            return Ok(None);
        }
        let trackers = &self.pattern.condition_trackers[..];
        let (running, whole) = Default::default();
        let view = View { pattern: &self.pattern, trackers, history, match_number, running, whole, labels: &[] };
        let mut taken = Thread { address: thread.address + 1, ..thread.clone() };
        let tracked = reads | self.needed[taken.address as usize];
        if tracked != 0 {
            let registers =
                Arc::make_mut(taken.registers.get_or_insert_with(|| Arc::new(vec![Register::Empty; trackers.len()])));
            let tracked = registers.iter_mut().enumerate().filter(|(tracker, _)| tracked >> tracker & 1 == 1);
            for (tracker, register) in tracked {
                view.track(tracker, register, matched, self.copied[tracker].as_deref(), &mut scratch.values);
                if let Register::Failed(message) = register {
                    scratch.faults.push((matched.row, Fault::new(&**message)));
                    return Ok(None);
                }
            }
        }
        if known {
            return Ok(Some(taken));
        }
        let registers = taken.registers.as_deref().map_or(&[][..], Vec::as_slice);
        let labels = registers
            .iter()
            .find_map(|register| if let Register::Labels(labels) = register { Some(&labels[..]) } else { None });
        let progress = Progress { current: Some(matched), registers };
        let view = View { running: progress, whole: progress, labels: labels.unwrap_or_default(), ..view };
        let (condition, terms) =
            (&self.pattern.variables[usize::from(matched.variable)].condition, &mut scratch.values[0]);
        match view.read(condition, terms).and_then(|()| Ok(condition.exprs[0].test(Operands::one(terms))?)) {
            Ok(holds) => {
                let seen = history.at_mut(matched.row);
                (seen.known, seen.holds) = (seen.known | bit, seen.holds | if holds { bit } else { 0 });
                Ok(holds.then_some(taken))
            }
            Err(Stop::NotYet) => Err(Halt::NotYet),
            Err(Stop::Fault(fault)) => {
                scratch.faults.push((matched.row, fault));
                Ok(None)
            }
        }
    }
}

impl Scratch {
    /// The trail of the thread at `at`, one label longer.
    #[inline]
    fn link(&mut self, at: usize, label: Label) -> Trail {
        if !self.is_retracing {
            return NO_TRAIL;
        }
        self.links.push((self.trails[0][at], label));
        self.links.len() as Trail - 1
    }

    #[inline]
    fn start_round(&mut self, instructions: usize) {
        self.visits.resize(instructions, 0);
        if self.steps > 0 {
            // Clearing a table costs its capacity, so one that a rare burst has grown is not kept.
            self.visited.clear();
            self.visited.shrink_to(4 * self.steps);
        }
        self.next.clear();
        self.trails[1].clear();
        (self.round, self.steps, self.accepted) = (self.round + 1, 0, None);
    }

    #[inline]
    fn end_round(&mut self, threads: &mut Threads) -> bool {
        threads.full.clear();
        threads.full.append(&mut self.next);
        if self.is_retracing {
            self.trails.swap(0, 1);
        }
        self.accepted.is_some()
    }
}
