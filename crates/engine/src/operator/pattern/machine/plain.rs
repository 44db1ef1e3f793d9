//! A shorter way for plain patterns: no counters, anchors or registers, so that a thread is only its address.
//!
//! Every list of threads that can occur is worked out beforehand, by the general `spread`, so a step is one move in a
//! table. Conditions that only compare columns of the current and earlier rows read them in place.

use std::ops::Range;

use epzilla_expr::{Comparison, Expr};
use epzilla_model::Value;
use epzilla_sql::plan::{Formula, Instruction, Place, Term};
use serde::{Deserialize, Serialize};

use super::{Halt, History, Label, Machine, MatchedRow, NO_TRAIL, Scratch, Thread};

/// A pattern that needs more of any is left to the general way.
const MOST_THREADS: usize = 8;
const MOST_MOVES: usize = 1024;
const MOST_INSTRUCTIONS: usize = 64;

pub struct Plain {
    /// The first has no threads. They are numbered as they are found, and stored state holds those numbers.
    states: Vec<State>,
    start: Move,
    /// The variables whose conditions are only comparisons, one bit each.
    pub simple: u16,
    /// Each pair that those compare, with the variables that can hold if it is less, equal, greater or NULL.
    tests: Vec<([Operand; 2], [u16; 4])>,
}

/// A list of threads.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StateId {
    number: u16,
    pub threads: u8,
}

struct State {
    /// In order of preference.
    waits: Vec<Wait>,
    /// By the threads whose conditions hold, one bit each.
    moves: Vec<Move>,
    /// For each byte of the simple variables' bits: the threads that wait for one of them.
    by_truths: [[u8; 256]; 2],
}

#[derive(Clone, Copy)]
struct Wait {
    address: u32,
    label: Label,
    /// Its variable's, if that is simple.
    bit: u16,
}

#[derive(Clone, Copy, Default)]
struct Move {
    to: StateId,
    /// For each thread afterwards, the one that it came from.
    parents: [u8; MOST_THREADS],
    accepted_by: Option<u8>,
}

type Test = (Comparison, [Operand; 2]);

#[derive(PartialEq)]
enum Operand {
    Column { rows_back: u64, column: usize },
    Constant(Value),
}

impl Plain {
    pub fn of(machine: &Machine) -> Option<Self> {
        let pattern = &machine.pattern;
        let is_plain = |instruction: &Instruction| {
            matches!(
                instruction,
                Instruction::Row { .. } | Instruction::Fork(..) | Instruction::Jump(_) | Instruction::Accept
            )
        };
        if pattern.program.len() > MOST_INSTRUCTIONS
            || !pattern.program.iter().all(is_plain)
            || !pattern.condition_trackers.is_empty()
        {
            return None;
        }
        let states = vec![State::new(Vec::new())];
        let mut plain = Self { states, start: Move::default(), simple: 0, tests: Vec::new() };
        for (variable, bit) in pattern.variables.iter().zip((0..u16::BITS).map(|at| 1 << at)) {
            if let Some(comparisons) = comparisons(&variable.condition) {
                plain.simple |= bit;
                comparisons.into_iter().for_each(|test| plain.require(test, bit));
            }
        }
        let (scratch, mut done, mut count) = (&mut Scratch::default(), 0, 0);
        plain.start = plain.find_move(machine, [(0, 0)], scratch)?;
        while let Some(waits) = plain.states.get(done).map(|state| state.waits.clone()) {
            count = Some(count + (1 << waits.len())).filter(|&count| count <= MOST_MOVES)?;
            let find = |holding: usize| {
                let going = (0..).zip(&waits).filter(|(at, _)| holding >> at & 1 == 1);
                plain.find_move(machine, going.map(|(at, wait)| (at, wait.address + 1)), scratch)
            };
            let moves = (0..1 << waits.len()).map(find).collect::<Option<_>>()?;
            plain.states[done].moves = moves;
            done += 1;
        }
        Some(plain)
    }

    fn require(&mut self, (comparison, operands): Test, bit: u16) {
        let at = self.tests.iter().position(|(known, _)| *known == operands).unwrap_or(self.tests.len());
        if at == self.tests.len() {
            self.tests.push((operands, [u16::MAX; 4]));
        }
        let samples = [Value::BigInt(-1), Value::BigInt(0), Value::BigInt(1), Value::Null];
        for (outcome, sample) in self.tests[at].1.iter_mut().zip(&samples) {
            if comparison.of(sample, &Value::BigInt(0)) != Some(true) {
                *outcome &= !bit;
            }
        }
    }

    /// Where these threads go from these addresses. Adds the state if it is new.
    fn find_move(
        &mut self,
        machine: &Machine,
        going: impl IntoIterator<Item = (u8, u32)>,
        scratch: &mut Scratch,
    ) -> Option<Move> {
        let mut found = Move::default();
        scratch.start_round(machine.pattern.program.len());
        for (parent, address) in going {
            let before = scratch.next.len();
            machine.spread(Thread { address, ..Thread::default() }, NO_TRAIL, 0, false, scratch).ok()?;
            found.parents.get_mut(before..scratch.next.len())?.fill(parent);
            if scratch.accepted.is_some() {
                found.accepted_by = Some(parent);
                break;
            }
        }
        let addresses = || scratch.next.iter().map(|thread| thread.address);
        let known = self.states.iter().position(|state| state.waits.iter().map(|wait| wait.address).eq(addresses()));
        found.to = StateId { number: known.unwrap_or(self.states.len()) as u16, threads: scratch.next.len() as u8 };
        if known.is_none() {
            let wait = |address: u32| {
                let Instruction::Row { variable, is_excluded } = machine.pattern.program[address as usize] else {
                    return None;
                };
                let bit = self.simple & 1_u16.checked_shl(variable.into()).unwrap_or(0);
                Some(Wait { address, label: Label { variable, is_excluded }, bit })
            };
            let waits = addresses().map(wait).collect::<Option<_>>()?;
            self.states.push(State::new(waits));
        }
        Some(found)
    }

    pub fn addresses(&self, id: StateId) -> impl Iterator<Item = usize> {
        self.states[usize::from(id.number)].waits.iter().map(|wait| wait.address as usize)
    }

    /// The simple variables whose conditions hold on a row. They cannot fail, so all are worked out at its first use.
    #[inline(always)]
    fn simple_truths(&self, history: &mut History, number: u64) -> u16 {
        let seen = history.at(number);
        if seen.known & self.simple == self.simple {
            return seen.holds & self.simple;
        }
        self.work_out_truths(history, number)
    }

    fn work_out_truths(&self, history: &mut History, number: u64) -> u16 {
        let (mut holds, near) = (self.simple, [Some(history.values(number)), history.before(number, 1)]);
        for (operands, outcomes) in &self.tests {
            let [left, right] = operands.each_ref().map(|operand| operand.value(near, history, number));
            holds &= if left.is_null() || right.is_null() {
                outcomes[3]
            } else {
                outcomes[(left.cmp(right) as i8 + 1) as usize]
            };
        }
        let seen = history.at_mut(number);
        (seen.known, seen.holds) = (seen.known | self.simple, seen.holds | holds);
        holds
    }

    /// As `Machine::begin`.
    #[inline]
    pub fn begin(&self, id: &mut StateId) -> bool {
        *id = self.start.to;
        self.start.accepted_by.is_some()
    }

    /// As `Machine::step`.
    #[inline(always)]
    pub fn step(
        &self,
        machine: &Machine,
        id: &mut StateId,
        history: &mut History,
        row_and_match: (u64, u64),
        scratch: &mut Scratch,
    ) -> Result<bool, Halt> {
        let state = &self.states[usize::from(id.number)];
        let taken = &state.moves[self.holding(machine, state, history, row_and_match, scratch)?];
        *id = taken.to;
        Ok(taken.accepted_by.is_some())
    }

    /// As `Machine::survive`.
    #[inline(always)]
    pub fn survive(&self, id: &mut StateId, history: &mut History, row: u64) -> Option<bool> {
        let state = &self.states[usize::from(id.number)];
        let taken = &state.moves[state.holding(self.simple_truths(history, row))];
        (taken.to.threads > 0).then(|| *id = taken.to)?;
        Some(taken.accepted_by.is_some())
    }

    /// The threads whose conditions hold on a row. One that can fail is not tested after a thread has accepted.
    #[inline(always)]
    fn holding(
        &self,
        machine: &Machine,
        state: &State,
        history: &mut History,
        (row, match_number): (u64, u64),
        scratch: &mut Scratch,
    ) -> Result<usize, Halt> {
        let mut holding = state.holding(self.simple_truths(history, row));
        if machine.cannot_fail {
            return Ok(holding);
        }
        for (at, &Wait { address, label: Label { variable, .. }, bit }) in state.waits.iter().enumerate() {
            if bit == 0 && state.moves[holding & ((1 << at) - 1)].accepted_by.is_none() {
                let thread = Thread { address, ..Thread::default() };
                let taken = machine.take(&thread, MatchedRow { row, variable }, history, match_number, scratch)?;
                holding |= usize::from(taken.is_some()) << at;
            }
        }
        Ok(holding)
    }

    /// As `Machine::retrace`: goes through the rows again, and then back from the thread that accepted.
    pub fn retrace(
        &self,
        machine: &Machine,
        rows: Range<u64>,
        history: &mut History,
        match_number: u64,
        scratch: &mut Scratch,
        labels: &mut Vec<Label>,
    ) {
        let mut number = usize::from(self.start.to.number);
        for row in rows {
            let state = &self.states[number];
            let holding = self.holding(machine, state, history, (row, match_number), scratch).unwrap_or(0);
            scratch.moves.push((number, holding));
            number = state.moves[holding].to.number.into();
        }
        let mut thread = None;
        for (number, holding) in scratch.moves.drain(..).rev() {
            let State { waits, moves, .. } = &self.states[number];
            let Move { parents, accepted_by, .. } = moves[holding];
            thread = thread.map_or(accepted_by, |child| Some(parents[usize::from(child)]));
            let Some(thread) = thread else { break };
            labels.push(waits[usize::from(thread)].label);
        }
    }
}

impl State {
    fn new(waits: Vec<Wait>) -> Self {
        let holding =
            |truths: usize| waits.iter().rfold(0, |all, wait| all << 1 | u8::from(truths & usize::from(wait.bit) != 0));
        Self {
            by_truths: [0, 8].map(|shift| std::array::from_fn(|byte| holding(byte << shift))),
            waits,
            moves: Vec::new(),
        }
    }

    /// The threads that wait for one of these simple variables.
    #[inline(always)]
    fn holding(&self, truths: u16) -> usize {
        self.by_truths
            .iter()
            .zip(truths.to_le_bytes())
            .fold(0, |all, (part, byte)| all | part[usize::from(byte)])
            .into()
    }
}

impl Operand {
    /// `near` are the row `number` and the one before it, which most operands read.
    #[inline(always)]
    fn value<'a>(&'a self, near: [Option<&'a [Value]>; 2], history: &'a History, number: u64) -> &'a Value {
        static NULL: Value = Value::Null;
        match self {
            Self::Column { rows_back, column } => {
                let row = near.get(*rows_back as usize).copied().unwrap_or_else(|| history.before(number, *rows_back));
                row.map_or(&NULL, |row| &row[*column])
            }
            Self::Constant(value) => value,
        }
    }
}

fn comparisons(condition: &Formula) -> Option<Vec<Test>> {
    let operand = |side: &Expr| match side {
        Expr::Literal(value) => Some(Operand::Constant(value.0.clone())),
        Expr::Column(term) => match condition.terms[*term] {
            Term::Column(Place { shift: shift @ ..=0, .. }, column) => {
                Some(Operand::Column { rows_back: shift.unsigned_abs(), column })
            }
            _ => None,
        },
        _ => None,
    };
    let comparison = |conjunct: &Expr| {
        let Expr::Compare(comparison, sides) = conjunct else { return None };
        Some((*comparison, [operand(&sides[0])?, operand(&sides[1])?]))
    };
    condition.exprs[0].conjuncts().iter().map(comparison).collect()
}
