//! The warnings that need the planner's working form: of a condition on a count, and of an event that is its own
//! witness.

use std::collections::BTreeMap;

use epzilla_expr::{Comparison, Expr};
use epzilla_model::{Name, Value};
use serde::{Deserialize, Serialize};

use super::calls::Summaries;
use super::relation::{Input, Node, reads_only};
use super::{ColumnId, bounds};
use crate::diagnostic::{Diagnostic, Span};
use crate::lint::{Never, never_holds};
use crate::plan::{JoinKind, Logic};

/// A computed column is looked into only up to this size, so that nested ones cannot multiply.
const LARGEST_FORMULA: usize = 50;
/// Likewise the conditions of a view, with those of the views below it.
const LARGEST_FILTER: usize = 200;

/// For the whole condition of a clause.
pub fn check_condition(condition: &Expr, summaries: &Summaries, span: Span) -> Option<Diagnostic> {
    let mut floors = Vec::new();
    condition.visit_columns(&mut |id| {
        let sides = || Box::new([Expr::Column(id), Expr::literal(Value::BigInt(0))]);
        floors.extend(summaries.counts.contains(&id).then(|| Expr::Compare(Comparison::GreaterOrEqual, sides())));
    });
    let is_below_floor = || !floors.is_empty() && never_holds(&with(&floors, condition.clone())).is_some();
    Some(never_holds(condition).or_else(|| is_below_floor().then_some(Never::NegativeCount))?.warning(span))
}

/// For an `EXISTS` that asks whether `inner` has a row that meets `conditions` together with a row of `outer`.
pub fn check_witness(outer: &Node, inner: &Input, conditions: &[Expr], span: Span) -> Option<Diagnostic> {
    let Input::Rows(inner) = inner else { return None };
    let mut known = Origins::default();
    known.add(outer);
    let mut asked = Origins { hidden_columns: known.hidden_columns, ..Origins::default() };
    let is_plain = asked.add(&inner.node);
    let [(source, own_columns)] = &asked.sources[..] else { return None };
    let is_own_witness = |columns: &[ColumnId]| {
        let same = |id| Expr::Column(own_columns.iter().position(|own| *own == id).map_or(id, |at| columns[at]));
        let holds = |condition: &Expr| known.implies(&known.expand(&asked.expand(condition)).substitute(&same));
        asked.conditions.iter().chain(conditions).all(holds)
    };
    let candidates =
        known.sources.iter().filter(|(name, columns)| name == source && columns.len() == own_columns.len());
    (is_plain && candidates.map(|(_, columns)| &columns[..]).any(is_own_witness)).then(|| {
        Diagnostic::warning(span, "each event is its own witness, so this subquery always finds a row")
            .label("EXISTS is always true here, and NOT EXISTS never")
            .help("leave out the event's own time with `>` or `<`, as in `b.ts > a.ts AND b.ts <= a.ts + INTERVAL '10' MINUTE`, or add a condition that the event itself does not meet")
    })
}

fn with(conditions: &[Expr], another: Expr) -> Expr {
    Expr::and(conditions.iter().cloned().chain([another]).collect())
}

/// A view that only picks rows of one source and computes columns. Its expressions read the source's columns by place.
#[derive(Serialize, Deserialize)]
pub struct Excerpt {
    source: Name,
    width: usize,
    conditions: Vec<Expr>,
    columns: Vec<Expr>,
}

impl Excerpt {
    pub fn of(node: &Node, columns: &[ColumnId]) -> Option<Self> {
        let mut origins = Origins::default();
        let is_plain = origins.add(node) && origins.conditions.iter().map(Expr::size).sum::<usize>() <= LARGEST_FILTER;
        let (source, own) = origins.sources.first().filter(|_| is_plain)?;
        let placed = |expr: &Expr| {
            let place = |id| own.partition_point(|other| *other < id);
            reads_only(expr, |id| own.get(place(id)) == Some(&id))
                .then(|| expr.substitute(&|id| Expr::Column(place(id))))
        };
        Some(Self {
            source: (*source).clone(),
            width: own.len(),
            conditions: origins.conditions.iter().map(placed).collect::<Option<_>>()?,
            columns: columns.iter().map(|&id| placed(&origins.expand(&Expr::Column(id)))).collect::<Option<_>>()?,
        })
    }
}

/// The streams and views of which each row of a relation holds a row, and what is known of those.
#[derive(Default)]
struct Origins<'a> {
    sources: Vec<(&'a Name, Vec<ColumnId>)>,
    formulas: BTreeMap<ColumnId, Expr>,
    conditions: Vec<Expr>,
    /// How many columns behind views have been given ids. Those count down from the greatest.
    hidden_columns: usize,
}

impl<'a> Origins<'a> {
    /// Returns whether the node's rows are just those of a source that meet the conditions.
    fn add(&mut self, node: &'a Node) -> bool {
        match node {
            Node::Scan { stream, columns } => self.sources.push((stream, columns.iter().map(|(id, _)| *id).collect())),
            Node::Read { columns, excerpt: Some(excerpt), .. } => self.add_excerpt(excerpt, columns),
            Node::Read { definition, columns, .. } => self.sources.push((&definition.name, columns.clone())),
            Node::Filter(input, condition) => {
                let is_plain = self.add(input);
                self.conditions.extend(self.expand(condition).into_conjuncts());
                return is_plain;
            }
            Node::Extend(input, columns) => {
                let is_plain = self.add(input);
                let formulas: Vec<_> = columns.iter().map(|(id, formula)| (*id, self.expand(formula))).collect();
                self.formulas.extend(formulas.into_iter().filter(|(_, formula)| formula.size() <= LARGEST_FORMULA));
                return is_plain;
            }
            Node::Hop { input, .. } | Node::Unnest { input, .. } => _ = self.add(input),
            Node::Lookup(lookup) => _ = self.add(&lookup.input),
            Node::Stateful { inputs, operator, .. } => {
                let whole_inputs = match &operator.logic {
                    Logic::Join(join) if join.kind == JoinKind::Inner => 2,
                    Logic::Join(_) | Logic::Sliding(_) | Logic::Framed(_) | Logic::Suppress(_) => 1,
                    _ => 0,
                };
                inputs.iter().take(whole_inputs).for_each(|input| _ = self.add(input));
            }
            Node::Union { .. } => {}
        }
        matches!(node, Node::Scan { .. } | Node::Read { .. })
    }

    fn add_excerpt(&mut self, excerpt: &'a Excerpt, columns: &[ColumnId]) {
        self.hidden_columns += excerpt.width;
        let first = ColumnId::MAX - self.hidden_columns;
        let placed = |expr: &Expr| expr.substitute(&|place| Expr::Column(first + place));
        self.sources.push((&excerpt.source, (first..first + excerpt.width).collect()));
        self.formulas.extend(columns.iter().copied().zip(excerpt.columns.iter().map(placed)));
        self.conditions.extend(excerpt.conditions.iter().map(placed));
    }

    fn expand(&self, expr: &Expr) -> Expr {
        expr.substitute(&|id| self.formulas.get(&id).cloned().unwrap_or(Expr::Column(id)))
    }

    /// Whether the condition is true for every row, but for those in which it compares a NULL.
    fn implies(&self, condition: &Expr) -> bool {
        match condition {
            Expr::And(terms) => terms.iter().all(|term| self.implies(term)),
            Expr::Or(terms) if terms.iter().any(|term| self.implies(term)) => true,
            Expr::Possible(inner) => self.implies(inner),
            Expr::Same(sides) if sides[0] == sides[1] => true,
            _ => {
                let bounds = bounds::implied_by(condition);
                let given = |condition: Expr| never_holds(&with(&self.conditions, condition));
                let cannot_be_false =
                    || given(Expr::Not(Box::new(condition.clone()))).is_some_and(|never| never != Never::NullInList);
                !bounds.is_empty() && bounds.iter().all(|bound| bound.column == bound.base && bound.most() >= 0)
                    || self.conditions.contains(condition)
                    || cannot_be_false() && given(condition.clone()).is_none()
            }
        }
    }
}
