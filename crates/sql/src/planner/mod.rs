//! Checks one view or trigger and makes its plan.
//!
//! A function that returns `None` has reported its mistake, or met something whose mistake was reported before.
//! Callers go on with whatever does not depend on it, so that one pass finds as many mistakes as it can.

mod aggregates;
mod asof;
mod binder;
mod bounds;
mod calls;
mod columns;
mod deadline;
mod definition;
mod fill;
mod frame;
mod from;
mod full_join;
mod function;
mod group;
mod group_window;
mod join;
mod join_order;
mod lint;
mod lookup;
mod lower;
mod ordering;
mod over;
mod pattern;
mod periods;
mod query;
mod ranges;
mod ranking;
mod relation;
pub mod scope;
mod select;
mod subquery;
mod template;
mod timing;
mod unnest;
mod value;
mod windowed;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use definition::Planned;
use epzilla_expr::{Expr, TypeError, Typed};
use epzilla_model::{Digest, Micros, Name, Schema, Signature, Type};
use relation::{Node, Relation};
use serde::{Deserialize, Serialize};
pub use template::Templates;
use timing::Timing;

use crate::diagnostic::{Diagnostic, Span};
use crate::plan::Operator;
use crate::syntax::ast::Ident;

type ColumnId = usize;

/// The most joins, subqueries and window operators in one definition.
pub const MAX_OPERATORS: usize = crate::syntax::MAX_JOINS;
/// The most inputs in one definition, counting those of a `WITH` query each time that it is used.
pub const MAX_INPUTS: usize = 10_000;

/// What aliases and functions may grow to in one definition, and what each use counts besides.
const MAX_EXPANDED_NODES: usize = 500_000;
const NODES_OF_A_USE: usize = 40;
const MAX_EXPANDING: usize = 10;

/// The names that a definition can read.
pub trait Catalog {
    /// `Err(None)` if the name's own mistake has been reported, or if it has yet to be planned.
    fn resolve(&mut self, name: &Ident) -> Result<Readable<'_>, Option<Diagnostic>>;

    fn has(&mut self, name: &Name) -> bool;

    /// How often the name of the definition that is being planned was created before. In files, never.
    fn generation(&self) -> u64;
}

pub enum Readable<'a> {
    Declared(&'a Arc<Schema>),
    Derived(&'a Export),
}

/// What a view or trigger offers its readers. Its columns' ids are their places. It is stored with its plan.
#[derive(Clone, Serialize, Deserialize)]
pub struct Export {
    pub signature: Arc<Signature>,
    pub types: Arc<[Type]>,
    timing: Option<Arc<Timing>>,
    /// For warnings only. A trigger has none, because few are read and there may be very many.
    excerpt: Option<Arc<lint::Excerpt>>,
    /// A function offers only this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    function: Option<Arc<function::Function>>,
}

impl Export {
    pub fn is_function(&self) -> bool {
        self.function.is_some()
    }
}

struct Planner<'a> {
    catalog: &'a mut dyn Catalog,
    diagnostics: Vec<Diagnostic>,
    state_ttl: Option<Micros>,
    /// The versions of what the definition reads.
    reads: BTreeSet<Digest>,
    /// For each column so far, its name as the query would write it.
    labels: Vec<Option<(Option<Name>, Name)>>,
    /// Subqueries that have been checked, by the column of their answer. Each joins the plan where that is first read.
    marks: BTreeMap<ColumnId, subquery::Mark>,
    windows: Vec<windowed::FixedWindow>,
    used_ctes: Vec<Span>,
    operators: usize,
    inputs: usize,
    depth: usize,
    /// The size of the expressions that have replaced aliases and functions, and how many are being replaced.
    expanded: usize,
    expanding: usize,
    calls_functions: bool,
    /// Whether release 0.1.0 has stored its text, and so the state of its operators as they were planned then.
    is_v1: bool,
}

impl<'a> Planner<'a> {
    fn new(catalog: &'a mut dyn Catalog) -> Self {
        let (diagnostics, state_ttl, reads, labels, marks, windows, used_ctes) = Default::default();
        Self {
            catalog,
            diagnostics,
            state_ttl,
            reads,
            labels,
            marks,
            windows,
            used_ctes,
            operators: 0,
            inputs: 0,
            depth: 0,
            expanded: 0,
            expanding: 0,
            calls_functions: false,
            is_v1: false,
        }
    }

    fn new_column(&mut self) -> ColumnId {
        self.labels.push(None);
        self.labels.len() - 1
    }

    /// A column's name for a message.
    fn label(&self, id: ColumnId) -> Option<String> {
        let (table, name) = self.labels[id].as_ref()?;
        Some(table.as_ref().map_or_else(|| name.to_string(), |table| format!("{table}.{name}")))
    }

    /// A time column of the relation, for a hint.
    fn time_label(&self, timing: &Timing) -> Option<String> {
        timing.columns().filter(|&id| timing.is_sure(id)).find_map(|id| self.label(id))
    }

    fn fail<T>(&mut self, diagnostic: Diagnostic) -> Option<T> {
        self.diagnostics.push(diagnostic);
        None
    }

    fn refuse<T>(&mut self, span: Span, message: impl Into<String>, help: impl Into<String>) -> Option<T> {
        self.fail(Diagnostic::error(span, message).help(help))
    }

    fn checked<T>(&mut self, result: Result<T, Diagnostic>) -> Option<T> {
        result.map_or_else(|diagnostic| self.fail(diagnostic), Some)
    }

    fn typed<T>(&mut self, span: Span, result: Result<T, TypeError>) -> Option<T> {
        result.map_or_else(|error| self.fail(crate::scalar::type_error(error, span)), Some)
    }

    /// The relation's timing, which `what` cannot do without.
    fn timing<'r>(&mut self, relation: &'r Relation, span: Span, what: &str) -> Option<&'r Timing> {
        relation.timing.as_ref().or_else(|| {
            let help =
                "add `WATERMARK FOR ts AS ts - INTERVAL '5' SECOND` to the stream, with the name of its time column";
            self.refuse(span, format!("{what} needs event time, and it reads a stream without WATERMARK"), help)
        })
    }

    /// The time column that `expr` is, or is a constant away from.
    fn time_column(&mut self, timing: &Timing, expr: &Expr, span: Span, what: &str) -> Option<ColumnId> {
        bounds::shifted_column(expr).map(|(id, _)| id).filter(|&id| timing.is_sure(id)).or_else(|| {
            let help = match self.time_label(timing) {
                Some(label) => format!(
                    "use `{label}`: a time column is the one in WATERMARK, or a window's edge, perhaps plus a constant"
                ),
                None if timing.frontier.is_unbounded() => PATTERN_TIMES.into(),
                None => LOST_TIMES.into(),
            };
            self.refuse(span, format!("{what} must be a time column"), help)
        })
    }

    /// Binds the expression of an alias or a function where it is used. Those can use others, and so could multiply.
    fn begin_expansion(&mut self, span: Span) -> Option<()> {
        self.count_expanded(if self.expanding < MAX_EXPANDING { NODES_OF_A_USE } else { MAX_EXPANDED_NODES }, span)?;
        self.expanding += 1;
        Some(())
    }

    fn end_expansion(&mut self, value: Option<Typed>, span: Span) -> Option<Typed> {
        self.expanding -= 1;
        let expr = &value.as_ref()?.expr;
        let fits = expr.size() <= epzilla_expr::MAX_NODES && expr.depth() <= crate::syntax::MAX_DEPTH;
        self.count_expanded(if fits { expr.size() } else { MAX_EXPANDED_NODES }, span).and(value)
    }

    /// Only the first excess is reported.
    fn count_expanded(&mut self, nodes: usize, span: Span) -> Option<()> {
        if self.expanded >= MAX_EXPANDED_NODES {
            return None;
        }
        self.expanded += nodes;
        if self.expanded < MAX_EXPANDED_NODES {
            return Some(());
        }
        let message = "this grows too large or too deep once its aliases and functions are written out";
        self.refuse(span, message, "compute a part in a subquery or view")
    }

    fn count_operator(&mut self, span: Span) -> Option<()> {
        self.operators += 1;
        if self.operators > MAX_OPERATORS {
            let message = format!("a definition may have at most {MAX_OPERATORS} joins, subqueries and windows");
            return self.refuse(
                span,
                message,
                "move a part of it into a view; `IN (SELECT ...)` counts three times, and EXISTS once",
            );
        }
        Some(())
    }

    fn stateful(
        &mut self,
        inputs: Vec<Node>,
        mut operator: Operator,
        results: Vec<ColumnId>,
        span: Span,
    ) -> Option<Node> {
        self.count_operator(span)?;
        if operator.remembers_keys() {
            operator.ttl = operator.ttl.or(self.state_ttl);
            if operator.ttl.is_none() && !operator.ports[0].key.is_empty() {
                let help = "if keys come and go, forget the quiet ones: `CREATE TRIGGER name WITH (state_ttl = '30 days') AS ...`";
                self.diagnostics.push(
                    Diagnostic::warning(span, "this remembers every key, so its state grows with each new one")
                        .help(help),
                );
            }
        }
        Some(Node::Stateful { inputs, operator: Box::new(operator), results })
    }
}

const PATTERN_TIMES: &str = "a pattern's times are time columns only under WITHIN, and without NEXT or `$`; \
    those that `lead` has waited with only under a state_ttl";
const LOST_TIMES: &str = "select the stream's time column, or window_end, in the query that this one reads";

/// Gives expressions columns of their own, so that an operator can name them.
#[derive(Default)]
struct Computed {
    columns: Vec<(ColumnId, Expr)>,
    ids: foldhash::HashMap<Expr, ColumnId>,
}

impl Computed {
    fn column(&mut self, planner: &mut Planner, expr: Expr) -> ColumnId {
        if let Expr::Column(id) = expr
            && !planner.marks.contains_key(&id)
        {
            return id;
        }
        *self.ids.entry(expr).or_insert_with_key(|expr| self.columns.push_mut((planner.new_column(), expr.clone())).0)
    }

    fn add_to(self, planner: &mut Planner, relation: Relation) -> Option<Relation> {
        let relation =
            self.columns.iter().try_fold(relation, |relation, (_, expr)| planner.join_marks(relation, expr))?;
        Some(relation.extend(self.columns))
    }
}

/// Collects every item, so that each reports its mistakes, and succeeds only if all did.
fn all<T>(items: impl IntoIterator<Item = Option<T>>) -> Option<Vec<T>> {
    let items = items.into_iter();
    let mut found = Some(Vec::with_capacity(items.size_hint().0));
    for item in items {
        match (&mut found, item) {
            (Some(found), Some(item)) => found.push(item),
            _ => found = None,
        }
    }
    found
}
