//! The ways that a thread can go between two rows: through forks, loops and counters.

use std::sync::Arc;

use epzilla_sql::plan::Instruction;
use smallvec::SmallVec;

use super::{Halt, MAX_THREADS, Machine, Register, Scratch, Thread, Trail};

/// Between two rows, for one list of threads.
const MAX_STEPS: usize = 100 * MAX_THREADS;

impl Machine {
    /// Follows every way from a thread up to the next row, in order of preference, until one accepts.
    pub(super) fn spread(
        &self,
        mut thread: Thread,
        trail: Trail,
        position: u64,
        is_at_end: bool,
        scratch: &mut Scratch,
    ) -> Result<(), Halt> {
        let mut fresh = 0;
        scratch.stack.clear();
        loop {
            let instruction = &self.pattern.program[thread.address as usize];
            let waits = matches!(instruction, Instruction::Row { .. })
                || matches!(instruction, Instruction::AtEnd) && !is_at_end;
            if waits {
                fresh = 0;
                self.clear_unneeded(&mut thread);
            }
            if matches!(instruction, Instruction::Accept) {
                scratch.accepted = Some(trail);
                return Ok(());
            } else if !scratch.is_first_visit(&thread, fresh)? {
            } else if waits {
                scratch.next.push(thread);
                scratch.trails[1].extend(scratch.is_retracing.then_some(trail));
            } else if self.follow(instruction, &mut thread, &mut fresh, position, &mut scratch.stack) {
                continue;
            }
            let Some(other) = scratch.stack.pop() else { return Ok(()) };
            (thread, fresh) = other;
        }
    }

    /// Moves the thread along its preferred way and stacks the others. Returns whether it has a way.
    #[inline]
    fn follow(
        &self,
        instruction: &Instruction,
        thread: &mut Thread,
        fresh: &mut u32,
        position: u64,
        stack: &mut Vec<(Thread, u32)>,
    ) -> bool {
        let (count, next) = (thread.counters.last().copied().unwrap_or(0), thread.address + 1);
        let leaving = |thread: &Thread, exit: u32| {
            let counters = SmallVec::from_slice(&thread.counters[..thread.counters.len() - 1]);
            Thread { address: exit, counters, registers: thread.registers.clone() }
        };
        match *instruction {
            Instruction::Fork(first, second) => {
                stack.push((Thread { address: second, ..thread.clone() }, *fresh));
                thread.address = first;
            }
            Instruction::Jump(address) => thread.address = address,
            Instruction::AtStart if position > 0 => return false,
            Instruction::Count => {
                thread.counters.push(0);
                thread.address = next;
            }
            Instruction::Repeat { most, exit, .. } if most == Some(count) => *thread = leaving(thread, exit),
            Instruction::Repeat { least, is_greedy, exit, .. } if count >= least && !is_greedy => {
                stack.push((Thread { address: next, ..thread.clone() }, *fresh + 1));
                *thread = leaving(thread, exit);
            }
            Instruction::Repeat { least, exit, .. } => {
                stack.extend((count >= least).then(|| (leaving(thread, exit), *fresh)));
                (thread.address, *fresh) = (next, *fresh + 1);
            }
            Instruction::Again(head) => {
                let Instruction::Repeat { least, most, exit, .. } = self.pattern.program[head as usize] else {
                    return false;
                };
                let was_empty = *fresh > 0;
                *fresh -= u32::from(was_empty);
                if was_empty && count + 1 >= least {
                    *thread = leaving(thread, exit);
                } else {
                    // Without a greatest count, all counts from the least on have the same future.
                    thread
                        .counters
                        .last_mut()
                        .into_iter()
                        .for_each(|counter| *counter = (count + 1).min(most.unwrap_or(least)));
                    thread.address = head;
                }
            }
            Instruction::Permute { ref arms, exit } if count.count_ones() as usize == arms.len() => {
                *thread = leaving(thread, exit)
            }
            Instruction::Permute { ref arms, .. } => {
                for (arm, &address) in arms.iter().enumerate().rev().filter(|(arm, _)| count >> arm & 1 == 0) {
                    let mut chosen = leaving(thread, address);
                    chosen.counters.push(count | 1 << arm);
                    stack.push((chosen, *fresh));
                }
                return false;
            }
            Instruction::AtStart | Instruction::AtEnd | Instruction::Row { .. } | Instruction::Accept => {
                thread.address = next
            }
        }
        true
    }

    #[inline]
    fn clear_unneeded(&self, thread: &mut Thread) {
        let Some(registers) = &mut thread.registers else { return };
        let is_needed = |tracker: usize| self.needed[thread.address as usize] >> tracker & 1 == 1;
        let filled = || registers.iter().enumerate().filter(|(_, register)| !matches!(register, Register::Empty));
        if !filled().any(|(tracker, _)| is_needed(tracker)) {
            thread.registers = None;
        } else if !filled().all(|(tracker, _)| is_needed(tracker)) {
            let unneeded = Arc::make_mut(registers).iter_mut().enumerate().filter(|(tracker, _)| !is_needed(*tracker));
            unneeded.for_each(|(_, register)| *register = Register::Empty);
        }
    }
}

impl Scratch {
    #[inline]
    fn is_first_visit(&mut self, thread: &Thread, fresh: u32) -> Result<bool, Halt> {
        if thread.counters.is_empty() && thread.registers.is_none() {
            return Ok(std::mem::replace(&mut self.visits[thread.address as usize], self.round) != self.round);
        }
        self.steps += 1;
        if self.steps > MAX_STEPS || self.next.len() > MAX_THREADS {
            return Err(Halt::TooMany);
        }
        Ok(self.visited.insert((thread.clone(), fresh)))
    }
}
