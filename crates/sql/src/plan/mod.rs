//! The typed plan: what the engine runs for one view or trigger.
//!
//! Besides its columns every row has a time, which is the alert's time if the row becomes an alert.
//!
//! A step's identity hashes its encoding and names its stored state. Add variants at the end, and treat a change to
//! an existing step as a change to the state format.

mod aggregate;
mod names;
mod operator;
mod pattern;

use std::sync::Arc;

pub use aggregate::{Aggregate, AggregateFunction, Number, Quantile};
use epzilla_expr::Expr;
use epzilla_model::{Digest, Micros, Name, Signature};
pub use operator::{
    AsOf, Closing, Deadline, Frame, Frontier, Grouping, Join, Logic, Operator, Port, Sliding, SortKey, WindowFunction,
};
pub use pattern::{Formula, Instruction, Pattern, Place, RowsPerMatch, Skip, Term, Tracker, Variable, Variables};
use serde::Serialize;

/// Rises when a definition may get other operators than before, so that its stored state no longer fits.
pub const PLANNER_VERSION: u32 = 1;

#[derive(Clone, Debug)]
pub struct Plan {
    /// Plans with equal identities give identical rows, so the engine runs only one of them.
    pub id: Digest,
    pub step: Step,
    pub inputs: Box<[Plan]>,
}

#[derive(Clone, Debug, Serialize)]
pub enum Step {
    /// The named columns of a stream's events.
    Scan {
        stream: Name,
        columns: Box<[Name]>,
    },
    /// The rows of another view or trigger.
    Read(Arc<Signature>),
    Select {
        filter: Expr,
        columns: Box<[Expr]>,
    },
    Union,
    /// Repeats a row for each window that holds the time in `column`, and appends the window's start and end.
    Hop {
        column: usize,
        slide: Micros,
        size: Micros,
    },
    Lookup(Box<Lookup>),
    Stateful(Box<Operator>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum JoinKind {
    /// One row for each match.
    Inner,
    /// As `Inner`, and a row padded with NULLs if there is no match.
    Left,
    /// The left row once, with one more column that says whether there is a match.
    Exists,
}

/// A join with a table as it stands when the row passes.
#[derive(Clone, Debug, Serialize)]
pub struct Lookup {
    pub kind: JoinKind,
    /// Over the input row; they must equal the index's keys. They cannot fail.
    pub keys: Vec<Expr>,
    pub index: TableIndex,
    /// Over the input row followed by the table's row.
    pub condition: Expr,
    /// What a match appends, over the table's row.
    pub columns: Vec<Expr>,
    #[serde(skip)]
    pub table_names: Vec<Name>,
}

/// The rows of a table that pass `filter`, by `keys`. None of the expressions can fail.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct TableIndex {
    pub table: Name,
    pub filter: Expr,
    pub keys: Vec<Expr>,
}

impl Plan {
    pub(crate) fn new(step: Step, inputs: Vec<Self>) -> Self {
        let own = if let Step::Read(definition) = &step { definition.version } else { Digest::of(&step) };
        let id = inputs.iter().fold(own, |id, input| id.and(input.id));
        Self { id, step, inputs: inputs.into() }
    }

    /// Visits every step, inputs first.
    pub fn visit<'a>(&'a self, visitor: &mut impl FnMut(&'a Self)) {
        self.inputs.iter().for_each(|input| input.visit(visitor));
        visitor(self);
    }
}
