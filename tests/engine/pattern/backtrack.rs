//! The preferred match from one row, found by trying every way in order of preference.

use std::cell::{Cell, RefCell};

use epzilla_model::Time;

use super::model::{Clause, Pattern, Quantifier, Variable};
use super::terms::{Labelled, Match};
use crate::model::Cells;
use crate::naive::{Stop, time_of};

/// Backtracking can take exponential time, so a search gives up after so many steps.
const MAX_STEPS: usize = 5_000;
/// Only the end of the input passes it.
const LAST_INSTANT: Time = Time(Time::END.0 - 1);

/// Matches all that comes after the part at hand.
type Rest<'a> = &'a dyn Fn() -> bool;

pub struct Attempt<'a> {
    pub found: Option<Match<'a>>,
    /// Once the watermark has passed this time, every row that the search tried, or missed, is settled.
    pub due: Time,
}

pub fn attempt<'a>(clause: &'a Clause, rows: &'a [Cells], start: usize, number: i64) -> Result<Attempt<'a>, Stop> {
    let first = time_of(&rows[start]);
    let search = Search {
        clause,
        limit: clause.within.map_or(LAST_INSTANT, |within| first.plus(within)),
        so_far: RefCell::new(Match { clause, partition: rows, start, number, labels: Vec::new() }),
        due: Cell::new(first),
        steps: Cell::new(0),
    };
    let found = search.pattern(&clause.pattern, false, &|| true);
    if search.steps.get() > MAX_STEPS {
        return Err(Stop::Undetermined);
    }
    Ok(Attempt { found: found.then(|| search.so_far.into_inner()), due: search.due.get() })
}

struct Search<'a> {
    clause: &'a Clause,
    /// The latest time that a row of the match may have.
    limit: Time,
    so_far: RefCell<Match<'a>>,
    due: Cell<Time>,
    steps: Cell<usize>,
}

impl Search<'_> {
    fn pattern(&self, pattern: &Pattern, excluded: bool, rest: Rest) -> bool {
        self.steps.set(self.steps.get() + 1);
        if self.steps.get() > MAX_STEPS {
            return false;
        }
        match pattern {
            Pattern::Row(variable) => self.row(*variable, excluded, rest),
            Pattern::PartitionStart => self.next() == 0 && rest(),
            Pattern::PartitionEnd => self.next() == self.so_far.borrow().partition.len() && rest(),
            Pattern::Sequence(parts) => self.sequence(&parts.iter().collect::<Vec<_>>(), excluded, rest),
            Pattern::Either(parts) => parts.iter().any(|part| self.pattern(part, excluded, rest)),
            Pattern::Permute(parts) => orders(parts.len()).iter().any(|order| {
                self.sequence(&order.iter().map(|&part| &parts[part]).collect::<Vec<_>>(), excluded, rest)
            }),
            Pattern::Exclude(body) => self.pattern(body, true, rest),
            Pattern::Repeat(body, quantifier) => self.repeat(body, *quantifier, 0, excluded, rest),
        }
    }

    /// The index of the first row that is not matched yet.
    fn next(&self) -> usize {
        self.so_far.borrow().end()
    }

    fn row(&self, variable: Variable, excluded: bool, rest: Rest) -> bool {
        let time = self.so_far.borrow().partition.get(self.next()).map(time_of).filter(|&time| time <= self.limit);
        self.due.set(self.due.get().max(time.unwrap_or(self.limit)));
        if time.is_none() {
            return false;
        }
        self.so_far.borrow_mut().labels.push(Labelled { variable, excluded });
        let holds = self.clause.conditions.iter().filter(|(of, _)| *of == variable).all(|(_, condition)| {
            let so_far = self.so_far.borrow();
            so_far.value(condition, so_far.labels.len()).is_true()
        });
        let found = holds && rest();
        if !found {
            self.so_far.borrow_mut().labels.pop();
        }
        found
    }

    fn sequence(&self, parts: &[&Pattern], excluded: bool, rest: Rest) -> bool {
        match parts {
            [] => rest(),
            [first, others @ ..] => self.pattern(first, excluded, &|| self.sequence(others, excluded, rest)),
        }
    }

    fn repeat(&self, body: &Pattern, quantifier: Quantifier, done: usize, excluded: bool, rest: Rest) -> bool {
        let before = self.next();
        let once_more = || {
            self.pattern(body, excluded, &|| {
                let ends_loop = self.next() == before && done + 1 >= quantifier.min;
                if ends_loop { rest() } else { self.repeat(body, quantifier, done + 1, excluded, rest) }
            })
        };
        if done < quantifier.min {
            return once_more();
        }
        let choices: [Rest; 2] = if quantifier.greedy { [&once_more, rest] } else { [rest, &once_more] };
        if quantifier.max == Some(done) { rest() } else { choices.iter().any(|choice| choice()) }
    }
}

/// The permutations of `0..count`, in lexicographic order.
fn orders(count: usize) -> Vec<Vec<usize>> {
    (0..count).fold(vec![Vec::new()], |prefixes, _| {
        let longer = prefixes.iter().flat_map(|prefix: &Vec<usize>| {
            (0..count).filter(|part| !prefix.contains(part)).map(|part| [prefix, &[part][..]].concat())
        });
        longer.collect()
    })
}
