//! `EXISTS` and `IN` with a subquery. Each becomes a column that a join of the kind `Exists` adds.

use epzilla_expr::{Comparison, Expr, Typed, build};
use epzilla_model::{Type, Value};

use super::binder::{Binder, Clause};
use super::query::Ctes;
use super::relation::{Answer, Input, Relation, reads_only};
use super::scope::Scope;
use super::unnest::Elements;
use super::{ColumnId, Planner};
use crate::diagnostic::Span;
use crate::plan::JoinKind;
use crate::scalar;
use crate::syntax::ast::{self, Branch, Query, Select, SelectItem};

/// What a column stands for that joins the plan only where it is first read.
pub enum Mark {
    Question(Box<Question>, Purpose),
    Elements(Elements),
}

/// Asks, for each row of the outer query, for the rows of `input` that meet the conditions.
pub struct Question {
    pub input: Input,
    pub conditions: Vec<Expr>,
    pub span: Span,
}

pub enum Purpose {
    Exists,
    /// Whether there are any, for an `IN`.
    Among,
    /// The same for its rare rows with NULLs, which are not worth a warning.
    Unknown,
    /// An expression over a summary of them.
    Value(Answer, Expr),
}

impl Planner<'_> {
    pub(super) fn exists(&mut self, query: &Query, scope: &Scope, ctes: &Ctes, span: Span) -> Option<Typed> {
        let (question, _) = self.subquery(query, scope, ctes, span)?;
        Some(Typed::column(self.add_mark(question, Purpose::Exists), Type::Boolean))
    }

    /// True if some item equals the value. Else NULL if that is unknown for some item, because of a NULL. Else false.
    pub(super) fn in_query(
        &mut self,
        values: &[Typed],
        query: &Query,
        scope: &Scope,
        ctes: &Ctes,
        span: Span,
    ) -> Option<Typed> {
        let mut ask = |purpose, condition: &dyn Fn(Vec<Typed>) -> Result<Expr, build::TypeError>| {
            let (mut question, items) = self.subquery(query, scope, ctes, span)?;
            if items.len() != values.len() {
                let count = if values.len() == 1 { "one column".into() } else { format!("{} columns", values.len()) };
                let help = "to compare several, write `(a, b) IN (SELECT x, y ...)`";
                return self.refuse(query.span, format!("this subquery after IN must select {count}"), help);
            }
            question.conditions.extend(self.typed(span, condition(items))?.into_conjuncts());
            Some(Expr::Column(self.add_mark(question, purpose)))
        };
        let is_null = |value: &Typed| Expr::IsNull(Box::new(value.expr.clone()));
        let has_null = |row: &[Typed]| Expr::or(row.iter().map(is_null).collect());
        let is_open = |items: Vec<Typed>| scalar::are_equal(values, items).map(|equal| is_null(&equal));
        let has_equal = ask(Purpose::Among, &|items| Ok(scalar::are_equal(values, items)?.expr))?;
        let is_unknown = if let [value] = values {
            let has_null = ask(Purpose::Among, &|mut items| Ok(build::is_null(items.remove(0))?.expr))?;
            vec![has_null, Expr::and(vec![ask(Purpose::Among, &|_| Ok(Expr::TRUE))?, is_null(value)])]
        } else {
            // An equality with what is true of every item is a key, which spares a value without NULLs the search.
            let by_value = |items: &[Typed]| {
                let always = Expr::Same(Box::new([items[0].expr.clone(), items[0].expr.clone()]));
                Expr::Compare(Comparison::Equal, Box::new([has_null(values), always]))
            };
            vec![
                ask(Purpose::Unknown, &|items| Ok(Expr::and(vec![has_null(&items), is_open(items)?])))?,
                ask(Purpose::Unknown, &|items| Ok(Expr::and(vec![by_value(&items), is_open(items)?])))?,
            ]
        };
        let expr = Expr::or(vec![has_equal, Expr::and(vec![Expr::or(is_unknown), Expr::literal(Value::Null)])]);
        Some(Typed { expr, ty: Type::Boolean })
    }

    pub(super) fn add_mark(&mut self, question: Question, purpose: Purpose) -> ColumnId {
        let id = self.new_column();
        self.marks.insert(id, Mark::Question(Box::new(question), purpose));
        id
    }

    /// The subquery's rows and what it selects. Only a plain `SELECT ... WHERE` may refer to the query around it.
    pub(super) fn subquery(
        &mut self,
        query: &Query,
        outer: &Scope,
        ctes: &Ctes,
        span: Span,
    ) -> Option<(Question, Vec<Typed>)> {
        match &query.branches[..] {
            [Branch::Select(select)] if is_plain(select) => {
                let items = |binder: &mut Binder| binder.select_list(&select.items, Clause::Where);
                let (question, items) =
                    self.within(query, ctes, |planner, ctes| planner.correlated(select, outer, ctes, span, items))?;
                Some((question, items.into_iter().map(|item| item.value).collect()))
            }
            [Branch::Select(select)]
                if select.filter.as_ref().is_some_and(|filter| mentions(filter, outer, select)) =>
            {
                let help = "compare the aggregate itself, without GROUP BY: `(SELECT count(*) FROM s WHERE ...) > 5`";
                self.refuse(
                    span,
                    "a subquery that refers to the query around it can aggregate only to give one value",
                    help,
                )
            }
            _ => {
                let bound = self.query(query, ctes)?;
                Some((
                    Question { input: bound.input, conditions: Vec::new(), span },
                    bound.fields.iter().map(|field| field.value()).collect(),
                ))
            }
        }
    }

    /// `bind_items` checks what follows `WHERE`.
    pub(super) fn correlated<T>(
        &mut self,
        select: &Select,
        outer: &Scope,
        ctes: &Ctes,
        span: Span,
        bind_items: impl FnOnce(&mut Binder) -> Option<T>,
    ) -> Option<(Question, T)> {
        let first_own = self.labels.len();
        let mut scope = Scope::default();
        let from = self.from(select, ctes, &mut scope);
        scope.outer = Some(outer);
        let mut binder = Binder::new(self, &scope, ctes);
        let conditions = binder.conjuncts(select.filter.as_ref(), Clause::Where);
        let items = bind_items(&mut binder);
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
        Some((Question { input, conditions, span }, items?))
    }

    pub(super) fn has_marks(&self, expr: &Expr) -> bool {
        !self.marks.is_empty() && !reads_only(expr, |id| !self.marks.contains_key(&id))
    }

    /// Gives the relation the answers of the subqueries that `expr` reads.
    pub(super) fn join_marks(&mut self, relation: Relation, expr: &Expr) -> Option<Relation> {
        self.join_marks_from(0, relation, expr)
    }

    fn join_marks_from(&mut self, first: ColumnId, relation: Relation, expr: &Expr) -> Option<Relation> {
        let mut marks = Vec::new();
        expr.visit_columns(&mut |id| marks.extend((id >= first).then(|| self.marks.remove_entry(&id)).flatten()));
        marks.into_iter().try_fold(relation, |relation, (id, mark)| match mark {
            Mark::Question(question, purpose) => self.answer(relation, id, *question, purpose),
            Mark::Elements(elements) => self.unnest(relation, elements, false),
        })
    }

    fn answer(&mut self, relation: Relation, id: ColumnId, question: Question, purpose: Purpose) -> Option<Relation> {
        let Question { input, conditions, span } = question;
        let relation =
            conditions.iter().try_fold(relation, |relation, condition| self.join_marks(relation, condition))?;
        let (mut answer, mut value, is_quiet) =
            (Answer { columns: vec![id], summary: None }, None, matches!(purpose, Purpose::Unknown));
        match purpose {
            Purpose::Exists => {
                self.diagnostics.extend(super::lint::check_witness(&relation.node, &input, &conditions, span))
            }
            Purpose::Value(summary, expr) => (answer, value) = (summary, Some(expr)),
            Purpose::Among | Purpose::Unknown => {}
        }
        let mut over_pairs = conditions.iter().chain(answer.summary.iter().flat_map(|summary| &summary.inputs));
        let is_in_result = |id| relation.columns.contains(&id) || answer.columns.contains(&id);
        if !over_pairs.all(|expr| reads_only(expr, |id| relation.columns.contains(&id) || input.has(id)))
            || value.as_ref().is_some_and(|value| !reads_only(value, is_in_result))
        {
            let help = "it can use its own columns and those of the query directly around it: \
                after GROUP BY only the grouped ones, and beside an aggregate only inside aggregates";
            return self.refuse(span, "this subquery refers to a column that is out of its reach", help);
        }
        let known = self.diagnostics.len();
        let joined = self.join(relation, input, JoinKind::Exists, conditions, answer, span)?;
        if is_quiet {
            self.diagnostics.truncate(known);
        }
        Some(joined.extend(Vec::from_iter(value.map(|value| (id, value)))))
    }

    /// For an expression over a table's rows.
    pub(super) fn refuse_marks(&mut self, expr: &Expr) -> Option<()> {
        let mut span = None;
        let place = |mark: &Mark| match mark {
            Mark::Question(question, _) => question.span,
            Mark::Elements(elements) => elements.span,
        };
        expr.visit_columns(&mut |id| span = span.or(self.marks.get(&id).map(place)));
        span.map_or(Some(()), |span| {
            self.refuse(
                span,
                "a query on a table alone cannot have a subquery or UNNEST",
                "join the table to the stream first",
            )
        })
    }
}

fn is_plain(select: &Select) -> bool {
    let summarises =
        |item: &SelectItem| matches!(item, SelectItem::Expr { expr, .. } if super::calls::summarises(expr));
    is_ungrouped(select) && !select.items.iter().any(summarises)
}

pub fn is_ungrouped(select: &Select) -> bool {
    select.group_by.is_empty() && !select.groups_by_all && select.having.is_none() && select.qualify.is_none()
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
