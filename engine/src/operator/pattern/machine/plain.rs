//! A shorter way for plain patterns: no counters, anchors or registers, so that a thread is only its address.
//!
//! Where each address leads is worked out once, by the general `spread`, and conditions that only compare columns of
//! the current and earlier rows read them in place.

use epzilla_expr::{Comparison, Expr};
use epzilla_model::Value;
use epzilla_sql::plan::{Formula, Instruction, Place, Term};

use super::{Halt, History, Label, Machine, Mark, NO_TRAIL, Scratch, Thread, Threads};

/// One bit each.
const MOST_INSTRUCTIONS: usize = u64::BITS as usize;

pub struct Plain {
    /// By address.
    ways: Vec<Way>,
    /// The variables whose conditions are only comparisons, one bit each.
    pub simple: u16,
    /// Those comparisons, each with its variable's bit.
    tests: Vec<(u16, Test)>,
}

/// Where a thread waits next, in order of preference, and whether it accepts after those.
struct Way {
    addresses: Box<[u8]>,
    accepts: bool,
}

type Test = (Comparison, [Operand; 2]);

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
        let mut scratch = Scratch::default();
        let way = |address: usize| {
            scratch.start_round(pattern.program.len());
            machine
                .spread(Thread { address: address as u32, ..Thread::default() }, NO_TRAIL, 0, false, &mut scratch)
                .ok()?;
            Some(Way {
                addresses: scratch.next.iter().map(|thread| thread.address as u8).collect(),
                accepts: scratch.accepted.is_some(),
            })
        };
        let ways = (0..pattern.program.len()).map(way).collect::<Option<_>>()?;
        let (mut simple, mut tests) = (0, Vec::new());
        for (variable, bit) in pattern.variables.iter().zip((0..u16::BITS).map(|at| 1 << at)) {
            if let Some(comparisons) = comparisons(&variable.condition) {
                simple |= bit;
                tests.extend(comparisons.into_iter().map(|test| (bit, test)));
            }
        }
        Some(Self { ways, simple, tests })
    }

    /// The simple variables whose conditions hold on a row. They cannot fail, so all are worked out at its first use.
    #[inline]
    fn simple_truths(&self, history: &mut History, number: u64) -> u16 {
        let seen = history.at(number);
        if seen.known & self.simple == self.simple {
            return seen.holds & self.simple;
        }
        let holds = self.tests.iter().fold(self.simple, |holds, (bit, (comparison, [left, right]))| {
            let is_true = comparison.of(left.value(history, number), right.value(history, number)) == Some(true);
            holds & !(bit * u16::from(!is_true))
        });
        let seen = history.at_mut(number);
        (seen.known, seen.holds) = (seen.known | self.simple, seen.holds | holds);
        holds
    }

    /// As `Machine::begin`.
    #[inline]
    pub fn begin(&self, threads: &mut Threads, scratch: &mut Scratch) -> bool {
        let Way { addresses, accepts } = &self.ways[0];
        threads.plain.clear();
        addresses.iter().for_each(|&address| threads.plain.push(address));
        if scratch.is_retracing {
            scratch.trails[0].clear();
            scratch.trails[0].resize(addresses.len(), NO_TRAIL);
            scratch.accepted = accepts.then_some(NO_TRAIL);
        }
        *accepts
    }

    /// As `Machine::step`.
    #[inline]
    pub fn step(
        &self,
        machine: &Machine,
        threads: &mut Threads,
        history: &mut History,
        number: u64,
        match_number: u64,
        scratch: &mut Scratch,
    ) -> Result<bool, Halt> {
        let (mut next, mut count, mut taken, mut accepted) = ([0; MOST_INSTRUCTIONS], 0, 0_u64, None);
        let truths = self.simple_truths(history, number);
        scratch.trails[1].clear();
        for (at, address) in threads.plain.iter().map(|&address| usize::from(address)).enumerate() {
            let Instruction::Row { variable, is_excluded } = machine.pattern.program[address] else {
                continue;
            };
            let bit = 1_u16.checked_shl(variable.into()).unwrap_or(0);
            let holds = if self.simple & bit != 0 {
                truths & bit != 0
            } else {
                let thread = Thread { address: address as u32, ..Thread::default() };
                machine.take(&thread, Mark { row: number, variable }, history, match_number, scratch)?.is_some()
            };
            if !holds {
                continue;
            }
            let (way, trail) = (&self.ways[address + 1], scratch.link(at, Label { variable, is_excluded }));
            for &address in &way.addresses {
                next[count] = address;
                count += usize::from(taken >> address & 1 == 0);
                taken |= 1 << address;
            }
            if scratch.is_retracing {
                scratch.trails[1].resize(count, trail);
            }
            if way.accepts {
                accepted = Some(trail);
                break;
            }
        }
        threads.plain.clear();
        next[..count].iter().for_each(|&address| threads.plain.push(address));
        if scratch.is_retracing {
            scratch.trails.swap(0, 1);
            scratch.accepted = accepted;
        }
        Ok(accepted.is_some())
    }
}

impl Operand {
    #[inline(always)]
    fn value<'a>(&'a self, history: &'a History, number: u64) -> &'a Value {
        static NULL: Value = Value::Null;
        match self {
            Self::Column { rows_back, column } => history.before(number, *rows_back).map_or(&NULL, |row| &row[*column]),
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
