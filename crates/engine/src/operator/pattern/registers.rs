//! What a match remembers of its rows, and the formulas that read it. Conditions and measures use the same means.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use epzilla_expr::{Fault, Row as Operands};
use epzilla_model::{Digest, Value};
use epzilla_sql::plan::{Formula, Pattern, Place, Term, Tracker};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::history::{History, NotYet};
use crate::aggregate::{self, Accumulator};

/// A row of a match, with its variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MatchedRow {
    pub row: u64,
    pub variable: u8,
}

/// The state of one `Tracker`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Register {
    #[default]
    Empty,
    /// `First` has let this many rows pass.
    Passed(u32),
    /// The row that `First` has found, or the latest rows for `Last`.
    Rows(SmallVec<[Kept; 1]>),
    Total(Box<Total>),
    /// The aggregate's argument has failed on a row.
    Failed(Box<str>),
    Labels(Vec<u8>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kept {
    MatchedRow(MatchedRow),
    /// The row, with NULL in the columns that are not read.
    Copy(Arc<[Value]>),
}

/// An accumulator that threads can compare.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Total {
    accumulator: Accumulator,
    #[serde(skip)]
    digest: OnceLock<Digest>,
}

impl Total {
    fn digest(&self) -> &Digest {
        self.digest.get_or_init(|| Digest::of(&self.accumulator))
    }
}

impl PartialEq for Total {
    fn eq(&self, other: &Self) -> bool {
        self.digest() == other.digest()
    }
}

impl Eq for Total {}

impl Hash for Total {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digest().hash(state);
    }
}

/// Why a formula has no value.
pub enum Stop {
    NotYet,
    Fault(Fault),
}

impl From<NotYet> for Stop {
    fn from(_: NotYet) -> Self {
        Self::NotYet
    }
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

/// A match as of one of its rows.
#[derive(Clone, Copy, Default)]
pub struct Progress<'a> {
    /// `None` in an empty match.
    pub current: Option<MatchedRow>,
    pub registers: &'a [Register],
}

/// All that a formula can read.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub pattern: &'a Pattern,
    pub trackers: &'a [Tracker],
    pub history: &'a History,
    pub match_number: u64,
    pub running: Progress<'a>,
    pub whole: Progress<'a>,
    /// The variables of the rows up to `whole.current`. In a condition, only if a tracker keeps them.
    pub labels: &'a [u8],
}

impl View<'_> {
    /// Leaves the values of the formula's terms in `terms`.
    #[inline]
    pub fn read(&self, formula: &Formula, terms: &mut Vec<Value>) -> Result<(), Stop> {
        Value::clear(terms);
        for term in &formula.terms {
            terms.push(match *term {
                Term::Column(place, column) => self.find(place)?.map_or(Value::Null, |row| row[column].clone()),
                Term::Exists(place) => Value::Boolean(self.find(place)?.is_some()),
                Term::Classifier(place) => self
                    .classifier(place)
                    .map_or(Value::Null, |at| Value::Varchar(self.pattern.variables[usize::from(at)].name.clone())),
                Term::MatchNumber => Value::BigInt(self.match_number as i64),
                Term::Aggregate { tracker, is_final } => self.total(tracker, is_final)?,
            });
        }
        Ok(())
    }

    /// Appends the values of the formula's expressions. `terms` is scratch space.
    pub fn evaluate(&self, formula: &Formula, terms: &mut Vec<Value>, values: &mut Vec<Value>) -> Result<(), Stop> {
        self.read(formula, terms)?;
        for expr in &formula.exprs {
            values.push(expr.eval(Operands::one(terms))?);
        }
        Ok(())
    }

    fn progress(&self, is_final: bool) -> &Progress<'_> {
        if is_final { &self.whole } else { &self.running }
    }

    /// What a tracker has for the place.
    #[inline]
    fn kept(&self, tracker: usize, place: Place) -> Option<&Kept> {
        match (self.progress(place.is_final).registers.get(tracker)?, &self.trackers[tracker]) {
            (Register::Rows(rows), Tracker::Last { offset, .. }) if rows.len() <= *offset as usize => None,
            (Register::Rows(rows), _) => rows.first(),
            _ => None,
        }
    }

    /// The row of the match from which the place is counted.
    #[inline]
    fn anchor(&self, place: Place) -> Option<MatchedRow> {
        let Some(tracker) = place.tracker else { return self.progress(place.is_final).current };
        if let Kept::MatchedRow(matched) = self.kept(tracker, place)? { Some(*matched) } else { None }
    }

    #[inline]
    fn find(&self, place: Place) -> Result<Option<&[Value]>, NotYet> {
        if let Some(Kept::Copy(row)) = place.tracker.and_then(|tracker| self.kept(tracker, place)) {
            return Ok(Some(row));
        }
        let Some(anchor) = self.anchor(place) else { return Ok(None) };
        Ok(self.history.shifted(anchor.row, place.shift)?.map(|row| self.history.values(row)))
    }

    /// A row outside the match has no variable.
    fn classifier(&self, place: Place) -> Option<u8> {
        let anchor = self.anchor(place)?;
        if place.shift == 0 {
            return Some(anchor.variable);
        }
        let from_end = self.whole.current?.row.checked_sub(anchor.row.checked_add_signed(place.shift)?)?;
        self.labels.iter().rev().nth(from_end as usize).copied()
    }

    fn total(&self, tracker: usize, is_final: bool) -> Result<Value, Fault> {
        let Tracker::Aggregate { aggregate, .. } = &self.trackers[tracker] else { return Ok(Value::Null) };
        match self.progress(is_final).registers.get(tracker) {
            Some(Register::Total(total)) => total.accumulator.result(aggregate).map_err(Fault::new),
            Some(Register::Failed(message)) => Err(Fault::new(&**message)),
            _ => Accumulator::new(aggregate).result(aggregate).map_err(Fault::new),
        }
    }

    /// Brings a tracker's register up to date with one more row. `scratch` is for an aggregate's terms and arguments.
    #[inline]
    pub fn track(
        &self,
        tracker: usize,
        register: &mut Register,
        matched: MatchedRow,
        copied: Option<&[usize]>,
        scratch: &mut [Vec<Value>; 2],
    ) {
        let kept = || {
            let Some(copied) = copied else { return Kept::MatchedRow(matched) };
            let values = self.history.values(matched.row).iter().enumerate();
            Kept::Copy(
                values
                    .map(|(column, value)| if copied.contains(&column) { value.clone() } else { Value::Null })
                    .collect(),
            )
        };
        match (&self.trackers[tracker], &mut *register) {
            (Tracker::First { of, .. } | Tracker::Last { of, .. } | Tracker::Aggregate { of, .. }, _)
                if of >> matched.variable & 1 == 0 => {}
            (Tracker::First { .. }, Register::Rows(_)) | (_, Register::Failed(_)) => {}
            (Tracker::First { offset, .. }, _) => {
                let passed = if let Register::Passed(passed) = register { *passed } else { 0 };
                *register =
                    if passed == *offset { Register::Rows([kept()].into()) } else { Register::Passed(passed + 1) };
            }
            (Tracker::Last { offset, .. }, Register::Rows(rows)) => {
                if rows.len() > *offset as usize {
                    rows.remove(0);
                }
                rows.push(kept());
            }
            (Tracker::Last { .. }, _) => *register = Register::Rows([kept()].into()),
            (Tracker::Labels, Register::Labels(labels)) => labels.push(matched.variable),
            (Tracker::Labels, _) => *register = Register::Labels(vec![matched.variable]),
            (Tracker::Aggregate { aggregate, input, .. }, _) => {
                let [terms, arguments] = scratch;
                arguments.clear();
                let view = Self { running: Progress { current: Some(matched), registers: &[] }, ..*self };
                if let Err(Stop::Fault(fault)) = view.evaluate(input, terms, arguments) {
                    *register = Register::Failed(fault.to_string().into());
                } else if let Some(input) = aggregate::input(aggregate, arguments) {
                    if !matches!(register, Register::Total(_)) {
                        *register = Register::Total(Box::new(Total {
                            accumulator: Accumulator::new(aggregate),
                            digest: OnceLock::new(),
                        }));
                    }
                    if let Register::Total(total) = register {
                        total.accumulator.add(aggregate, &input);
                        total.digest.take();
                    }
                }
            }
        }
    }
}
