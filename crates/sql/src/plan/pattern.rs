//! `MATCH_RECOGNIZE`: a small program over pattern variables, and the formulas that define and measure them.

use epzilla_expr::Expr;
use epzilla_model::{Micros, Name, Text};
use serde::{Deserialize, Serialize};

use super::{Aggregate, SortKey};

/// A set of pattern variables, one bit each.
pub type Variables = u128;

/// With `RowsPerMatch::One` it emits the key and the measures, and else the input's columns and the measures.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pattern {
    pub ties: Vec<SortKey>,
    pub program: Vec<Instruction>,
    pub variables: Vec<Variable>,
    /// What each thread remembers for the conditions.
    pub condition_trackers: Vec<Tracker>,
    pub measures: Formula,
    pub measure_trackers: Vec<Tracker>,
    pub rows: RowsPerMatch,
    pub skip: Skip<Variables>,
    pub within: Option<Micros>,
    /// How many rows before a match can be read.
    pub look_back: usize,
    /// The pattern as SQL, only for messages.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// Rejects show them, so patterns that name their measures differently are not shared.
    pub measure_names: Vec<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RowsPerMatch {
    One,
    /// With a row for an empty match.
    All,
    AllOmitEmpty,
    AllWithUnmatched,
}

/// Where the search goes on after a match.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Skip<T> {
    PastLastRow,
    ToNextRow,
    ToFirst(T),
    ToLast(T),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Variable {
    pub name: Text,
    /// One expression.
    pub condition: Formula,
}

/// A thread runs from the first instruction on. Where it forks, the first way is the preferred one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Instruction {
    /// Takes the next row, if it meets the variable's condition.
    Row {
        variable: u8,
        is_excluded: bool,
    },
    Fork(u32, u32),
    Jump(u32),
    /// Goes on only before the key's first row.
    AtStart,
    /// Goes on only after its last.
    AtEnd,
    /// Pushes a counter at zero, for the `Repeat` or `Permute` that follows.
    Count,
    /// Runs the body that follows, or drops the counter and leaves.
    Repeat {
        least: u32,
        most: Option<u32>,
        is_greedy: bool,
        exit: u32,
    },
    /// Ends the body of the `Repeat` at this address. Once `least` is met, a round that took no row ends the loop.
    Again(u32),
    /// Runs an arm that the counter's bits do not yet hold. Each arm jumps back here.
    Permute {
        arms: Vec<u32>,
        exit: u32,
    },
    Accept,
}

/// Expressions whose columns are the values of `terms`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Formula {
    pub terms: Vec<Term>,
    pub exprs: Vec<Expr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Term {
    Column(Place, usize),
    Exists(Place),
    Classifier(Place),
    MatchNumber,
    Aggregate { tracker: usize, is_final: bool },
}

/// A row, as navigation finds it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// A `First` or `Last` tracker. Without one, the current row.
    pub tracker: Option<usize>,
    /// As of the match's end, and not of the current row.
    pub is_final: bool,
    /// How many of the key's rows further on.
    pub shift: i64,
}

/// Something to keep up to date as a match grows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Tracker {
    First {
        of: Variables,
        offset: u32,
    },
    Last {
        of: Variables,
        offset: u32,
    },
    /// The aggregate's columns are the expressions of `input`.
    Aggregate {
        of: Variables,
        aggregate: Aggregate,
        input: Formula,
    },
    /// Every row's variable.
    Labels,
}

impl Term {
    pub fn place(self) -> Option<Place> {
        match self {
            Self::Column(place, _) | Self::Exists(place) | Self::Classifier(place) => Some(place),
            Self::MatchNumber | Self::Aggregate { .. } => None,
        }
    }
}

impl Pattern {
    /// The terms of the conditions, or with `of_measures` those of the measures.
    pub fn terms(&self, of_measures: bool) -> impl Iterator<Item = Term> {
        let trackers = if of_measures { &self.measure_trackers } else { &self.condition_trackers };
        let inputs = trackers
            .iter()
            .filter_map(|tracker| if let Tracker::Aggregate { input, .. } = tracker { Some(input) } else { None });
        let conditions = self.variables.iter().map(|variable| &variable.condition).filter(move |_| !of_measures);
        inputs
            .chain(conditions)
            .chain(of_measures.then_some(&self.measures))
            .flat_map(|formula| formula.terms.iter().copied())
    }

    fn all_terms(&self) -> impl Iterator<Item = Term> {
        self.terms(false).chain(self.terms(true))
    }

    pub fn numbers_matches(&self) -> bool {
        self.all_terms().any(|term| term == Term::MatchNumber)
    }

    /// Whether a key matters even when no match is under way.
    pub fn depends_on_the_past(&self) -> bool {
        self.look_back > 0 || self.numbers_matches() || self.program.contains(&Instruction::AtStart)
    }

    /// Whether only `state_ttl` bounds how long a key is kept.
    pub fn remembers_keys(&self) -> bool {
        self.longest_wait().is_none() || self.depends_on_the_past()
    }

    /// How long after its first row a match is decided at the latest. `NEXT` and `$` may wait for any later row.
    pub fn longest_wait(&self) -> Option<Micros> {
        self.within.filter(|_| !self.looks_ahead())
    }

    pub fn looks_ahead(&self) -> bool {
        self.all_terms().filter_map(Term::place).any(|place| place.shift > 0)
            || self.program.contains(&Instruction::AtEnd)
    }

    pub(crate) fn columns_mut(&mut self) -> impl Iterator<Item = &mut usize> {
        let trackers = self.condition_trackers.iter_mut().chain(&mut self.measure_trackers);
        let inputs = trackers
            .filter_map(|tracker| if let Tracker::Aggregate { input, .. } = tracker { Some(input) } else { None });
        let formulas =
            inputs.chain(self.variables.iter_mut().map(|variable| &mut variable.condition)).chain([&mut self.measures]);
        let terms = formulas.flat_map(|formula| &mut formula.terms);
        let read = terms.filter_map(|term| if let Term::Column(_, column) = term { Some(column) } else { None });
        read.chain(self.ties.iter_mut().map(|key| &mut key.column))
    }
}
