//! The planner's working form of a query. Expressions name columns by ids that are unique in the definition, so
//! steps can be reordered freely. `lower` turns ids into places, and drops the columns that nothing needs.

use std::sync::Arc;

use epzilla_expr::Expr;
use epzilla_model::{Micros, Name, Schema, Signature};

use super::columns::Columns;
use super::lint::Excerpt;
use super::timing::Timing;
use super::{ColumnId, bounds};
use crate::plan::{JoinKind, Operator, TableIndex};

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
        edges: [ColumnId; 2],
    },
    Lookup(Box<Lookup>),
    /// The operator holds ids wherever it names a column. `results` are the columns that it makes.
    Stateful {
        inputs: Vec<Node>,
        operator: Box<Operator>,
        results: Vec<ColumnId>,
    },
}

pub struct Lookup {
    pub input: Node,
    pub facts: Facts,
    pub kind: JoinKind,
    pub keys: Vec<Expr>,
    pub index: TableIndex,
    pub condition: Expr,
    /// The flag of `Exists`.
    pub results: Vec<ColumnId>,
}

/// Rows that come from streams.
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

    /// A time column plus a constant is a time column too.
    #[must_use]
    pub fn extend(mut self, columns: Vec<(ColumnId, Expr)>) -> Self {
        if columns.is_empty() {
            return self;
        }
        for (id, expr) in &columns {
            self.columns.insert(*id);
            if let (Some(timing), Some((base, offset))) = (&mut self.timing, bounds::shifted_column(expr))
                && timing.has(base)
            {
                timing.derive(*id, base, offset, offset);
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
