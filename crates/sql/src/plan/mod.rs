//! The typed plan: what the engine runs for one view or trigger.
//!
//! A plan is a tree of [`Step`]s, whose leaves read a stream or another definition. Besides its columns every row has a
//! time, which is the alert's time if the row becomes an alert.
//!
//! # Changing these types
//!
//! A running system stores each plan and runs what it has stored, so the planner is free to make other plans from one
//! release to the next. These types, and the expressions in them, are a stored format:
//!
//! - A released step keeps its meaning. Another meaning needs a new variant or field.
//! - Add a variant at the end, and a field with `#[serde(default, skip_serializing_if = ...)]`.
//!
//! The second rule lets an earlier plan load. It also leaves the identities of freshly made plans as they were, which
//! matters for one case: release 0.1.0 stored no plans, so its definitions are planned once more, and find their state
//! only if they get the same identities.

mod aggregate;
#[cfg(feature = "faults")]
mod faults;
mod framed;
mod lengths;
mod names;
mod operator;
mod pattern;
mod reach;

use std::mem::swap;
use std::sync::Arc;

pub use aggregate::{Aggregate, AggregateFunction, Number, Quantile, Statistic, Summary};
use epzilla_expr::Expr;
use epzilla_model::{Digest, Micros, Name, Signature};
pub use framed::{Extent, Framed, FramedFunction, Partitions};
pub use operator::{
    AsOf, Closing, Deadline, Fill, Frame, Frontier, Grouping, Join, Logic, Loose, Operator, Port, Sliding, SortKey,
    WindowFunction,
};
pub use pattern::{Formula, Instruction, Pattern, Place, RowsPerMatch, Skip, Term, Tracker, Variable, Variables};
pub use reach::{Reach, reaches};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    /// Plans with equal identities do the same work, so the engine runs only one of them. It also names an operator's
    /// stored state, and is never worked out again once it is stored.
    pub id: Digest,
    pub step: Step,
    pub inputs: Box<[Plan]>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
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
        #[serde(default, skip_serializing_if = "Option::is_none")]
        layout: Option<HopLayout>,
    },
    Lookup(Box<Lookup>),
    Stateful(Box<Operator>),
    /// Repeats a row for each element of the array in `column`, and appends that and its position.
    Unnest {
        column: usize,
        /// Whether a row without elements is padded with NULLs, and not dropped.
        keeps_empty: bool,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HopLayout {
    /// The windows are aligned to so long after the epoch.
    pub offset: Micros,
    /// `CUMULATE`: all windows within one `size` start together, and only their ends slide.
    pub is_cumulative: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JoinKind {
    /// One row for each match.
    Inner,
    /// As `Inner`, and a row padded with NULLs if there is no match.
    Left,
    /// The left row once, with one more column that says whether there is a match, or with a [`Summary`] of its
    /// matches.
    Exists,
}

/// A join with a table as it stands when the row passes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lookup {
    pub kind: JoinKind,
    /// Over the input row; they must equal the index's keys. They cannot fail.
    pub keys: Vec<Expr>,
    pub index: TableIndex,
    /// Over the input row followed by the table's row.
    pub condition: Expr,
    /// What a match appends, over the table's row.
    pub columns: Vec<Expr>,
    /// Only for messages.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub table_names: Vec<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summary: Option<Summary>,
    /// Over the input row: what must lie within the index's `span`. The condition says so too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probe: Option<Expr>,
}

/// The rows of a table that pass `filter`, by `keys`. None of the expressions can fail.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableIndex {
    pub table: Name,
    pub filter: Expr,
    pub keys: Vec<Expr>,
    /// If rows are also found by a value between these two.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub span: Option<[Expr; 2]>,
}

impl Lookup {
    pub fn can_fail(&self) -> bool {
        self.summary.is_some() || self.condition.can_fail() || self.columns.iter().any(Expr::can_fail)
    }
}

/// The parts of a step that change none of its rows.
#[derive(Default)]
struct Inessentials {
    table_names: Vec<Name>,
    probe: Option<Expr>,
    span: Option<[Expr; 2]>,
    pattern_text: String,
}

impl Step {
    /// Whether it keeps no state, and may fail on a row.
    pub fn can_fail(&self) -> bool {
        match self {
            Self::Select { filter, columns } => filter.can_fail() || columns.iter().any(Expr::can_fail),
            Self::Lookup(lookup) => lookup.can_fail(),
            _ => false,
        }
    }

    /// What changes no row is set aside meanwhile, so that it prevents no sharing.
    fn identity(&mut self) -> Digest {
        if let Self::Read(definition) = self {
            return definition.version;
        }
        if let Self::Stateful(operator) = self
            && let Logic::Sliding(sliding @ Sliding { is_shared: true, .. }) = &operator.logic
        {
            let logic = Logic::Sliding(sliding.kept());
            return Self::Stateful(Box::new(Operator { logic, ..Operator::clone(operator) })).identity();
        }
        let mut aside = Inessentials::default();
        self.swap_inessentials(&mut aside);
        let identity = Digest::of(self);
        self.swap_inessentials(&mut aside);
        identity
    }

    fn swap_inessentials(&mut self, Inessentials { table_names, probe, span, pattern_text }: &mut Inessentials) {
        match self {
            Self::Lookup(lookup) => {
                swap(&mut lookup.table_names, table_names);
                swap(&mut lookup.probe, probe);
                swap(&mut lookup.index.span, span);
            }
            Self::Stateful(operator) => {
                if let Logic::Pattern(pattern) = &mut operator.logic {
                    swap(&mut pattern.text, pattern_text);
                }
            }
            _ => {}
        }
    }
}

impl Plan {
    pub(crate) fn new(mut step: Step, inputs: Vec<Self>) -> Self {
        #[cfg(feature = "faults")]
        let inputs = faults::detour(&step, inputs);
        let id = inputs.iter().fold(step.identity(), |id, input| id.and(input.rows_id()));
        Self { id, step, inputs: inputs.into() }
    }

    /// Plans with an equal one give identical rows. It is `id`, but for a window that is shorter than what it keeps.
    pub fn rows_id(&self) -> Digest {
        match &self.step {
            Step::Stateful(operator)
                if let Logic::Sliding(sliding @ Sliding { is_shared: true, .. }) = &operator.logic =>
            {
                self.id.and(Digest::of(&sliding.functions))
            }
            _ => self.id,
        }
    }

    /// Only those of its operators that are `wanted`, with all beneath them. Its own rows mean nothing.
    pub fn cut_down_to(&self, wanted: &impl Fn(Digest) -> bool) -> Self {
        let (mut open, mut inputs) = (vec![self], Vec::new());
        while let Some(plan) = open.pop() {
            if matches!(plan.step, Step::Stateful(_)) && wanted(plan.id) {
                inputs.push(plan.clone());
            } else {
                open.extend(&plan.inputs);
            }
        }
        Self::new(Step::Union, inputs)
    }

    /// Visits every step, inputs first.
    pub fn visit<'a>(&'a self, visitor: &mut impl FnMut(&'a Self)) {
        self.inputs.iter().for_each(|input| input.visit(visitor));
        visitor(self);
    }
}
