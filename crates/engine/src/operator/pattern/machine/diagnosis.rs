//! Says in words how the attempt at one row came to nothing, for `epzilla why`.

use epzilla_sql::plan::Instruction;

use super::{History, Machine, Scratch, Threads};

impl Machine {
    /// Runs the attempt again. The words can follow "it".
    pub fn diagnose(&self, start: u64, history: &mut History, match_number: u64) -> String {
        let (mut threads, mut scratch) = (Threads::default(), Scratch::default());
        _ = self.begin(&mut threads, start, &mut scratch);
        let limit = self.pattern.within.map(|within| history.at(start).time.plus(within));
        let mut number = start;
        let cause = loop {
            let wanted = self.wanted(&threads);
            if number == history.end() && (history.has_ended || limit.is_none()) {
                break format!("the key's rows ended while the match that it began still needed {wanted}");
            } else if number == history.end() || limit.is_some_and(|limit| limit < history.at(number).time) {
                break format!("WITHIN ran out while the match that it began still needed {wanted}");
            }
            match self.step(&mut threads, history, number, match_number, &mut scratch) {
                Ok(false) if threads.is_empty() && number == start => {
                    break format!("it is not {wanted}, with which a match starts");
                }
                Ok(false) if threads.is_empty() => {
                    let time = history.at(number).time;
                    break format!(
                        "the match that it began needed {wanted} as row {}, and the key's row at {time} is not",
                        number - start + 1
                    );
                }
                Ok(false) => number += 1,
                Ok(true) | Err(_) => break "the match that it began was rejected, or dropped at a limit".into(),
            }
        };
        format!("is part of no match: {cause}")
    }

    fn wanted(&self, threads: &Threads) -> String {
        let mut names = Vec::new();
        let plain = self.plain.iter().flat_map(|plain| plain.addresses(threads.plain));
        for address in plain.chain(threads.full.iter().map(|thread| thread.address as usize)) {
            let name = match self.pattern.program[address] {
                Instruction::Row { variable, .. } => self.pattern.variables[usize::from(variable)].name.as_str(),
                _ => "the end of the rows",
            };
            names.extend((!names.contains(&name)).then_some(name));
        }
        if names.is_empty() { "the key's first row".into() } else { names.join(" or ") }
    }
}
