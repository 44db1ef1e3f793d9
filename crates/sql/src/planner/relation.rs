//! The planner's working form of a query. Expressions name columns by ids that are unique in the definition, so
//! steps can be reordered freely. `lower` turns ids into places, and drops the columns that nothing needs.

use std::sync::Arc;

use epzilla_expr::Expr;
use epzilla_model::{Micros, Name, Schema, Signature};

use super::columns::Columns;
use super::lint::Excerpt;
use super::timing::Timing;
use super::{ColumnId, bounds};
use crate::plan::{HopLayout, JoinKind, Operator, Summary, TableIndex};

#[derive(Clone)]
pub enum Node {
    Scan {
        stream: Name,
        columns: Vec<(ColumnId, Name)>,
    },
    Read {
        definition: Arc<Signature>,
        excerpt: Option<Arc<Excerpt>>,
        columns: Vec<ColumnId>,
    },
    Filter(Box<Node>, Expr),
    /// Adds columns, all computed from the input's.
    Extend(Box<Node>, Vec<(ColumnId, Expr)>),
    /// Each branch with its own columns for those of the result.
    Union {
        branches: Vec<(Node, Vec<ColumnId>)>,
        columns: Vec<ColumnId>,
    },
    Hop {
        input: Box<Node>,
        column: ColumnId,
        slide: Micros,
        size: Micros,
        layout: Option<HopLayout>,
        edges: [ColumnId; 2],
    },
    Unnest {
        input: Box<Node>,
        column: ColumnId,
        keeps_empty: bool,
        /// The element and its position.
        results: [ColumnId; 2],
    },
    Lookup(Box<Lookup>),
    /// The operator holds ids wherever it names a column. `results` are the columns that it makes.
    Stateful {
        inputs: Vec<Node>,
        operator: Box<Operator>,
        results: Vec<ColumnId>,
    },
}

#[derive(Clone)]
pub struct Lookup {
    pub input: Node,
    pub facts: Facts,
    pub kind: JoinKind,
    pub keys: Vec<Expr>,
    pub index: TableIndex,
    pub condition: Expr,
    pub probe: Option<Expr>,
    pub answer: Answer,
}

/// What a join of the kind `Exists` appends: its flag, or the results of a summary.
#[derive(Clone, Default)]
pub struct Answer {
    pub columns: Vec<ColumnId>,
    pub summary: Option<Summary>,
}

impl Node {
    /// How many of its steps count against the limit of a definition.
    pub fn operators(&self) -> usize {
        match self {
            Self::Scan { .. } | Self::Read { .. } => 0,
            Self::Filter(input, _) | Self::Extend(input, _) => input.operators(),
            Self::Union { branches, .. } => branches.iter().map(|(branch, _)| branch.operators()).sum(),
            Self::Hop { input, .. } | Self::Unnest { input, .. } => 1 + input.operators(),
            Self::Lookup(lookup) => 1 + lookup.input.operators(),
            Self::Stateful { inputs, .. } => 1 + inputs.iter().map(Self::operators).sum::<usize>(),
        }
    }
}

/// Rows that come from streams.
#[derive(Clone)]
pub struct Relation {
    pub node: Node,
    pub columns: Columns,
    /// `None` if some of the rows come from a stream without `WATERMARK`.
    pub timing: Option<Timing>,
}

/// Rows of one table, perhaps filtered and with computed columns.
#[derive(Clone)]
pub struct Facts {
    pub table: Arc<Schema>,
    /// Over ids.
    pub filter: Vec<Expr>,
    /// Over the places of the table's own columns.
    pub columns: Vec<(ColumnId, Expr)>,
}

/// Whatever can stand in `FROM`.
#[expect(clippy::large_enum_variant, reason = "there are few, and most are rows")]
pub enum Input {
    Rows(Relation),
    Facts(Facts),
}

impl Relation {
    #[must_use]
    pub fn filter(self, condition: Expr) -> Self {
        if condition.conjuncts().is_empty() {
            self
        } else {
            Self { node: Node::Filter(Box::new(self.node), condition), ..self }
        }
    }

    /// A time column plus a constant is a time column too, and its hour or day names a period.
    #[must_use]
    pub fn extend(mut self, columns: Vec<(ColumnId, Expr)>) -> Self {
        if columns.is_empty() {
            return self;
        }
        for (id, expr) in &columns {
            self.columns.insert(*id);
            let Some(timing) = &mut self.timing else { continue };
            if let Some((base, offset)) = bounds::shifted_column(expr).filter(|(base, _)| timing.has(*base)) {
                timing.derive(*id, base, offset, offset);
            } else if let Some(period) = expr.as_period()
                && let Some((base, offset)) =
                    bounds::shifted_column(period.time).filter(|(base, _)| timing.is_sure(*base))
            {
                timing.derive_period(*id, base, offset, period);
            }
        }
        Self { node: Node::Extend(Box::new(self.node), columns), ..self }
    }
}

impl Facts {
    /// An expression over these rows' ids, rewritten to read the table's row.
    pub fn over_table(&self, expr: &Expr) -> Expr {
        expr.substitute(&|id| self.column(id).cloned().expect("the expression reads only these rows"))
    }

    pub fn column(&self, id: ColumnId) -> Option<&Expr> {
        self.columns.iter().find(|(other, _)| *other == id).map(|(_, expr)| expr)
    }
}

impl Input {
    pub fn has(&self, id: ColumnId) -> bool {
        match self {
            Self::Rows(relation) => relation.columns.contains(&id),
            Self::Facts(facts) => facts.column(id).is_some(),
        }
    }

    #[must_use]
    pub fn filter(self, condition: Expr) -> Self {
        match self {
            Self::Rows(relation) => Self::Rows(relation.filter(condition)),
            Self::Facts(mut facts) => {
                facts.filter.extend(condition.into_conjuncts());
                Self::Facts(facts)
            }
        }
    }
}

/// Whether every column that the expression reads is one that `has` accepts.
pub fn reads_only(expr: &Expr, has: impl Fn(ColumnId) -> bool) -> bool {
    let mut only = true;
    expr.visit_columns(&mut |id| only &= has(id));
    only
}

pub fn is_constant(expr: &Expr) -> bool {
    reads_only(expr, |_| false)
}

/// Stands in for a condition that can fail, and so must wait for its turn, to drop rows early all the same.
pub fn possible(condition: &Expr) -> Expr {
    Expr::Possible(Box::new(condition.clone()))
}

/// The condition for which `possible` stands in, or else this one.
pub fn certain(condition: &Expr) -> &Expr {
    if let Expr::Possible(inner) = condition { inner } else { condition }
}
