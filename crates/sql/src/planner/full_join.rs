//! `FULL JOIN`: a left join, and beside it the right rows that have found no partner.

use epzilla_expr::Expr;
use epzilla_model::Value;

use super::Planner;
use super::relation::{Answer, Input, Node, Relation};
use crate::diagnostic::Span;
use crate::plan::JoinKind;

impl Planner<'_> {
    pub(super) fn full_join(
        &mut self,
        left: Relation,
        right: Relation,
        conditions: Vec<Expr>,
        span: Span,
    ) -> Option<Relation> {
        self.operators += left.node.operators() + right.node.operators();
        let kept = self.join(
            left.clone(),
            Input::Rows(right.clone()),
            JoinKind::Left,
            conditions.clone(),
            Answer::default(),
            span,
        )?;
        let (flag, known) = (self.new_column(), self.diagnostics.len());
        let answer = Answer { columns: vec![flag], summary: None };
        let asked = self.join(right, Input::Rows(left), JoinKind::Exists, conditions, answer, span)?;
        // Its warnings have been given for the first join.
        self.diagnostics.truncate(known);
        let (null, timing) =
            (self.new_column(), kept.timing.zip(asked.timing.as_ref()).map(|(kept, alone)| kept.or_padded(alone)));
        let columns = Vec::from_iter(kept.columns.iter());
        let own = columns.iter().map(|&id| if asked.columns.contains(&id) { id } else { null }).collect();
        let alone =
            asked.filter(Expr::Not(Box::new(Expr::Column(flag)))).extend(vec![(null, Expr::literal(Value::Null))]);
        let node = Node::Union { branches: vec![(kept.node, columns.clone()), (alone.node, own)], columns };
        Some(Relation { node, columns: kept.columns, timing })
    }
}
