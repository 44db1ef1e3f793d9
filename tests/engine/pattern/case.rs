//! A clause with its log, and the ways to make both smaller.

use std::fmt;

use epzilla_model::{Micros, Time};

use super::model::{Clause, Pattern, Rows, Skip};
use super::recognize::{Outcome, recognize};
use crate::harness::try_compile;
use crate::model::{self, Options, STREAMS, Step};
use crate::naive::{History, Stop};
use crate::search::{Trial, shorter};

#[derive(Clone)]
pub struct Case {
    pub clause: Clause,
    /// The streams and their events, without any definition.
    pub log: model::Case,
}

impl Case {
    pub fn new(clause: Clause, delay: Micros, steps: Vec<Step>) -> Self {
        Self { clause, log: model::Case { delays: [delay; STREAMS.len()], definitions: Vec::new(), steps } }
    }

    pub fn expected(&self) -> Result<Outcome, Stop> {
        recognize(&self.clause, History::new(&self.log.advanced_to(Time::END)).on_time(0))
    }

    fn trigger(&self) -> String {
        format!("CREATE TRIGGER found{} AS {};\n", Options(self.clause.state_ttl), self.clause)
    }
}

impl Trial for Case {
    fn sql(&self) -> String {
        self.log.sql() + &self.trigger()
    }

    fn log(&self) -> &model::Case {
        &self.log
    }

    fn smaller(&self) -> impl Iterator<Item = Self> {
        let logs = shorter(&self.log).map(|log| Self { log, clause: self.clause.clone() });
        let clauses = simpler_clauses(&self.clause).into_iter().map(|clause| Self { clause, log: self.log.clone() });
        // A cut may take away a variable that the rest of the clause names.
        logs.chain(clauses.filter(|case| try_compile(&case.sql()).is_ok()))
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.log, self.trigger())
    }
}

fn simpler_clauses(clause: &Clause) -> Vec<Clause> {
    let same = || clause.clone();
    let mut clauses = Vec::new();
    clauses.extend(without_one(&clause.measures).map(|measures| Clause { measures, ..same() }));
    clauses.extend(without_one(&clause.conditions).map(|conditions| Clause { conditions, ..same() }));
    clauses.extend(without_one(&clause.subset).map(|subset| Clause { subset, ..same() }));
    clauses.extend(without_one(&clause.partition).map(|partition| Clause { partition, ..same() }));
    clauses.extend(simpler_patterns(&clause.pattern).into_iter().map(|pattern| Clause { pattern, ..same() }));
    clauses.extend((clause.rows != Rows::One).then(|| Clause { rows: Rows::One, ..same() }));
    clauses.extend((clause.skip != Skip::PastLastRow).then(|| Clause { skip: Skip::PastLastRow, ..same() }));
    clauses
}

/// Each part in place of the whole, and the whole with one part left out or simpler.
fn simpler_patterns(pattern: &Pattern) -> Vec<Pattern> {
    let parts = pattern.parts();
    let changed = parts.iter().enumerate().flat_map(|(at, part)| {
        simpler_patterns(part).into_iter().map(move |part| [&parts[..at], &[part], &parts[at + 1..]].concat())
    });
    let rebuilt = without_one(parts).filter(|rest| rest.len() > 1).chain(changed).map(|mut parts| match pattern {
        Pattern::Either(_) => Pattern::Either(parts),
        Pattern::Permute(_) => Pattern::Permute(parts),
        Pattern::Exclude(_) => Pattern::Exclude(parts.remove(0).into()),
        Pattern::Repeat(_, quantifier) => Pattern::Repeat(parts.remove(0).into(), *quantifier),
        _ => Pattern::Sequence(parts),
    });
    parts.iter().cloned().chain(rebuilt).collect()
}

fn without_one<T: Clone>(items: &[T]) -> impl Iterator<Item = Vec<T>> {
    (0..items.len()).map(|at| [&items[..at], &items[at + 1..]].concat())
}
