//! `EXISTS` and `IN` with a subquery. Each becomes a column that a join of the kind `Exists` adds.

use epzilla_expr::{BinaryOp, Comparison, Expr, Typed, build};
use epzilla_model::{Type, Value};

use super::binder::{Binder, Clause};
use super::query::Ctes;
use super::relation::{Input, Relation, reads_only};
use super::scope::Scope;
use super::{ColumnId, Planner};
use crate::diagnostic::Span;
use crate::plan::JoinKind;
use crate::syntax::ast::{self, Branch, Query, Select, SelectItem};

/// A question about each row of the outer query: has `input` a row that meets the conditions?
pub struct Mark {
    input: Input,
    conditions: Vec<Expr>,
    span: Span,
    /// If not, it is one of the questions that make up an `IN`.
    is_exists: bool,
}

impl Planner<'_> {
    pub(super) fn exists(&mut self, query: &Query, scope: &Scope, ctes: &Ctes, span: Span) -> Option<Typed> {
        let (mark, _) = self.subquery(query, scope, ctes, span)?;
        Some(Typed::column(self.add_mark(Mark { is_exists: true, ..mark }), Type::Boolean))
    }

    /// True if some item equals the value. Else NULL if there is an item and it or the value is NULL. Else false.
    pub(super) fn in_query(
        &mut self,
        value: Typed,
        query: &Query,
        scope: &Scope,
        ctes: &Ctes,
        span: Span,
    ) -> Option<Typed> {
        let mut ask = |condition: &dyn Fn(Typed) -> Result<Typed, build::TypeError>| {
            let (mut mark, items) = self.subquery(query, scope, ctes, span)?;
            let Ok([item]) = <[_; 1]>::try_from(items) else {
                return self.refuse(
                    query.span,
                    "a subquery after IN must select one column",
                    "to compare several, use EXISTS",
                );
            };
            mark.conditions.extend(self.typed(span, condition(item))?.expr.into_conjuncts());
            Some(Expr::Column(self.add_mark(mark)))
        };
        let has_equal = ask(&|item| build::binary(BinaryOp::Compare(Comparison::Equal), value.clone(), item))?;
        let (has_null, has_any) = (ask(&build::is_null)?, ask(&|_| Ok(Typed::literal(Value::Boolean(true))))?);
        let is_unknown = Expr::or(vec![has_null, Expr::and(vec![has_any, Expr::IsNull(Box::new(value.expr))])]);
        let expr = Expr::or(vec![has_equal, Expr::and(vec![is_unknown, Expr::literal(Value::Null)])]);
        Some(Typed { expr, ty: Type::Boolean })
    }

    fn add_mark(&mut self, mark: Mark) -> ColumnId {
        let id = self.new_column();
        self.marks.insert(id, mark);
        id
    }

    /// The subquery's rows and what it selects. Only a plain `SELECT ... WHERE` may refer to the query around it.
    fn subquery(&mut self, query: &Query, outer: &Scope, ctes: &Ctes, span: Span) -> Option<(Mark, Vec<Typed>)> {
        match &query.branches[..] {
            [Branch::Select(select)] if is_plain(select) => {
                self.within(query, ctes, |planner, ctes| planner.correlated(select, outer, ctes, span))
            }
            [Branch::Select(select)]
                if select.filter.as_ref().is_some_and(|filter| mentions(filter, outer, select)) =>
            {
                let help = "to count related events use a window, such as `count(*) OVER (PARTITION BY k ORDER BY ts RANGE ... PRECEDING)`";
                self.refuse(span, "a subquery that refers to the query around it cannot group or aggregate", help)
            }
            _ => {
                let bound = self.query(query, ctes)?;
                Some((
                    Mark { input: bound.input, conditions: Vec::new(), span, is_exists: false },
                    bound.fields.iter().map(|field| field.value()).collect(),
                ))
            }
        }
    }

    fn correlated(&mut self, select: &Select, outer: &Scope, ctes: &Ctes, span: Span) -> Option<(Mark, Vec<Typed>)> {
        let first_own = self.labels.len();
        let mut scope = Scope::default();
        let from = self.from(select, ctes, &mut scope);
        scope.outer = Some(outer);
        let mut binder = Binder::new(self, &scope, ctes);
        let conditions = binder.conjuncts(select.filter.as_ref(), Clause::Where);
        let items = binder.select_list(&select.items, Clause::Where);
        let from = from?;
        if let Some(session) = from.session {
            return self.refuse_ungrouped(&session);
        }
        let is_own = |condition: &Expr| {
            reads_only(condition, |id| id >= first_own) && (!condition.can_fail() || self.has_marks(condition))
        };
        let (own, conditions): (Vec<_>, Vec<_>) = conditions?.into_iter().partition(is_own);
        let mut input = self.join_all(from.items, own)?;
        for condition in &conditions {
            input = match input {
                Input::Rows(relation) => Input::Rows(self.join_marks_from(first_own, relation, condition)?),
                facts => facts,
            };
        }
        Some((Mark { input, conditions, span, is_exists: false }, items?.into_iter().map(|item| item.value).collect()))
    }

    pub(super) fn has_marks(&self, expr: &Expr) -> bool {
        !self.marks.is_empty() && !reads_only(expr, |id| !self.marks.contains_key(&id))
    }

    /// Gives the relation the answers of the subqueries that `expr` reads.
    pub(super) fn join_marks(&mut self, relation: Relation, expr: &Expr) -> Option<Relation> {
        self.join_marks_from(0, relation, expr)
    }

    fn join_marks_from(&mut self, first: ColumnId, mut relation: Relation, expr: &Expr) -> Option<Relation> {
        let mut marks = Vec::new();
        expr.visit_columns(&mut |id| marks.extend((id >= first).then(|| self.marks.remove_entry(&id)).flatten()));
        for (id, Mark { input, conditions, span, is_exists }) in marks {
            relation =
                conditions.iter().try_fold(relation, |relation, condition| self.join_marks(relation, condition))?;
            if !conditions
                .iter()
                .all(|condition| reads_only(condition, |id| relation.columns.contains(&id) || input.has(id)))
            {
                let help = "it can use its own columns and those of the query directly around it, after GROUP BY only the grouped ones";
                return self.refuse(span, "this subquery refers to a column that is out of its reach", help);
            }
            if is_exists {
                self.diagnostics.extend(super::lint::check_witness(&relation.node, &input, &conditions, span));
            }
            relation = self.join(relation, input, JoinKind::Exists, conditions, Some(id), span)?;
        }
        Some(relation)
    }

    /// For an expression over a table's rows.
    pub(super) fn refuse_marks(&mut self, expr: &Expr) -> Option<()> {
        let mut span = None;
        expr.visit_columns(&mut |id| span = span.or(self.marks.get(&id).map(|mark| mark.span)));
        span.map_or(Some(()), |span| {
            self.refuse(span, "a query on a table alone cannot have a subquery", "join the table to the stream first")
        })
    }
}

fn is_plain(select: &Select) -> bool {
    let summarises =
        |item: &SelectItem| matches!(item, SelectItem::Expr { expr, .. } if super::calls::summarises(expr));
    select.group_by.is_empty()
        && select.having.is_none()
        && select.qualify.is_none()
        && !select.items.iter().any(summarises)
}

/// Whether the condition names an input of the outer query that the subquery's own `FROM` does not hide.
fn mentions(condition: &ast::Expr, outer: &Scope, select: &Select) -> bool {
    let tables = || [&select.from].into_iter().chain(select.joins.iter().map(|join| &join.table));
    let is_own = |name: &ast::Ident| {
        tables()
            .filter_map(|table| table.alias.as_ref().or(super::from::own_name(&table.relation)))
            .any(|own| own.name == name.name)
    };
    let mut found = false;
    condition.visit(&mut |expr| {
        found |= matches!(&expr.kind, ast::ExprKind::Column { table: Some(table), .. } if outer.has_table(table) && !is_own(table));
        true
    });
    found
}
