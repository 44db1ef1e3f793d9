//! Plans a join with a table, and the index that serves it.

use epzilla_expr::Expr;
use epzilla_model::SchemaKind;

use super::join::{Joined, ends_at_first_row, equated};
use super::relation::{self, Answer, Facts, Node, Relation, is_constant, reads_only};
use super::{Planner, ranges};
use crate::diagnostic::Span;
use crate::plan::{JoinKind, TableIndex};

impl Planner<'_> {
    pub(super) fn look_up(
        &mut self,
        left: Relation,
        mut facts: Facts,
        kind: JoinKind,
        conditions: Vec<Expr>,
        answer: Answer,
        span: Span,
    ) -> Option<Joined> {
        self.count_operator(span)?;
        let mut conditions = [std::mem::take(&mut facts.filter), conditions].concat();
        conditions.retain(|condition| !matches!(condition, Expr::Possible(_)));
        let is_left = |expr: &Expr| reads_only(expr, |id| left.columns.contains(&id));
        let is_right =
            |expr: &Expr| reads_only(expr, |id| facts.column(id).is_some()) && !facts.over_table(expr).can_fail();
        let own = Expr::and(conditions.iter().filter(|condition| is_right(condition)).cloned().collect());
        let names_its_rows =
            matches!(&facts.table.kind, SchemaKind::Table { key } if facts.over_table(&own).confines(key).is_some());
        let mut pairs = Vec::new();
        conditions.retain(|condition| equated(condition, is_left, is_right).map(|pair| pairs.push(pair)).is_none());
        // With keys, lookups that differ in their other conditions share one index. Without, the index must narrow.
        let filter = conditions.extract_if(.., |condition| pairs.is_empty() && is_right(condition)).collect();
        let has_key = names_its_rows || pairs.iter().any(|(left, _)| !is_constant(left));
        let is_event = |expr: &Expr| is_left(expr) && !is_constant(expr) && !expr.can_fail();
        let (probe, span) = ranges::spanned(&conditions, is_event, |expr| is_right(expr) && !is_constant(expr)).unzip();
        let scans = !has_key && probe.is_none() && !ends_at_first_row(kind, &answer, &conditions);
        let (keys, table_keys) = pairs.into_iter().map(|(left, right)| (left, facts.over_table(&right))).unzip();
        let index = TableIndex {
            table: facts.table.name.clone(),
            filter: facts.over_table(&Expr::and(filter)),
            keys: table_keys,
            span: span.map(|ends| ends.map(|end| facts.over_table(&end))),
        };
        let mut columns = left.columns;
        columns.extend(facts.columns.iter().map(|(id, _)| *id).filter(|_| kind != JoinKind::Exists));
        let condition = Expr::and(conditions);
        let lookup = relation::Lookup { input: left.node, facts, kind, keys, index, condition, probe, answer };
        let relation = Relation { node: Node::Lookup(Box::new(lookup)), columns, timing: left.timing };
        Some(Joined { relation, scans })
    }
}
