//! Decides the order of a `FROM` clause's joins, and where each condition applies.
//!
//! A condition that cannot fail applies as early as its columns allow, wherever it was written. One that can fail
//! applies after the joins, in the order written, so whatever guards it has had its turn.

use epzilla_expr::Expr;

use super::from::{Item, Source};
use super::relation::{Answer, Input, Relation, possible, reads_only};
use super::{MAX_OPERATORS, Planner, join};
use crate::diagnostic::Span;
use crate::plan::JoinKind;
use crate::syntax::ast;

impl Planner<'_> {
    /// The items joined, and filtered by the conditions of `WHERE`.
    pub(super) fn join_all(&mut self, mut items: Vec<Item>, conditions: Vec<Expr>) -> Option<Input> {
        if items.len() == 1
            && let Source::Input(only) = items.pop()?.source
        {
            return self.filter(only, conditions);
        } else if let Some(extra) = items.get(MAX_OPERATORS + 1) {
            self.operators = MAX_OPERATORS;
            self.count_operator(extra.span)?;
        }
        let (mut free, bound): (Vec<_>, Vec<_>) = conditions.into_iter().partition(|condition| self.is_free(condition));
        free.extend(bound.iter().filter(|condition| !self.has_marks(condition)).map(possible));
        // A RIGHT or FULL JOIN pads what stands before it with NULLs, so WHERE must not filter that.
        let last_right = items.iter().rposition(|item| matches!(item.kind, ast::JoinKind::Right | ast::JoinKind::Full));
        let mut inner = Vec::new();
        for (at, item) in items.into_iter().enumerate() {
            if item.kind == ast::JoinKind::Inner && matches!(item.source, Source::Input(_)) {
                inner.push(item);
                continue;
            }
            let mut none = Vec::new();
            let before =
                self.join_inner(inner, if last_right.is_some_and(|last| at <= last) { &mut none } else { &mut free })?;
            let span = item.span;
            inner = vec![Item::first(Input::Rows(self.join_in_place(before, item)?), span)];
        }
        let joined = self.join_inner(inner, &mut free)?;
        self.filter(joined, bound)
    }

    /// An outer or `ASOF` join or an `UNNEST`, which cannot change places with others.
    fn join_in_place(
        &mut self,
        before: Input,
        Item { source, kind, conditions, merged, span }: Item,
    ) -> Option<Relation> {
        use ast::JoinKind::{AsOf, AsOfLeft, Full, Inner, Left, Right};
        let (left, right) = match (before, source, kind) {
            (Input::Rows(rows), Source::Elements(elements), Inner) => {
                return Some(self.unnest(rows, elements, false)?.filter(Expr::and(conditions)));
            }
            (Input::Rows(rows), Source::Elements(elements), Left) if conditions.is_empty() => {
                return self.unnest(rows, elements, true);
            }
            (_, Source::Elements(_), _) => {
                let message = "UNNEST follows a stream, with CROSS JOIN or with `LEFT JOIN ... ON TRUE`";
                return self.refuse(span, message, "join a table to the stream first, and test the elements in WHERE");
            }
            (before, Source::Input(next), AsOf | AsOfLeft) => {
                return self.as_of(before, next, kind == AsOfLeft, conditions, span);
            }
            (Input::Rows(left), Source::Input(Input::Rows(right)), Full) => {
                return Some(self.full_join(left, right, conditions, span)?.extend(merged));
            }
            (before, Source::Input(next @ Input::Facts(_)), Full) | (before, Source::Input(next), Right) => {
                (next, before)
            }
            (before, Source::Input(next), Left | Inner | Full) => (before, next),
        };
        let Input::Rows(left) = left else {
            let message =
                "an outer join cannot keep every row of a table: no event would ever say that a row has no match";
            return self.refuse(
                span,
                message,
                "put the stream on the side that is kept: `FROM stream LEFT JOIN table`",
            );
        };
        self.join(left, right, JoinKind::Left, conditions, Answer::default(), span)
    }

    fn is_free(&self, condition: &Expr) -> bool {
        !condition.can_fail() && !self.has_marks(condition)
    }

    /// Applies conditions from left to right. Plain ones also go ahead of a subquery, to spare it rows.
    pub(super) fn filter(&mut self, input: Input, conditions: Vec<Expr>) -> Option<Input> {
        let (mut early, mut rest, mut may_fail) = (Vec::new(), Vec::new(), false);
        for condition in conditions {
            may_fail |= !rest.is_empty() && condition.can_fail();
            if self.has_marks(&condition) {
                rest.push(condition);
            } else if rest.is_empty() || !may_fail {
                early.push(condition);
            } else {
                rest.push(condition);
            }
        }
        match input.filter(Expr::and(early)) {
            Input::Rows(relation) => {
                let step =
                    |relation: Relation, condition| Some(self.join_marks(relation, &condition)?.filter(condition));
                rest.into_iter().try_fold(relation, step).map(Input::Rows)
            }
            facts => rest.iter().try_for_each(|condition| self.refuse_marks(condition)).map(|()| facts),
        }
    }

    /// Joins items in any order that has time bounds at each step. Takes the conditions of `free` that it can apply.
    fn join_inner(&mut self, items: Vec<Item>, free: &mut Vec<Expr>) -> Option<Input> {
        let (mut inputs, mut pool, mut late): (Vec<(Input, Span)>, Vec<Expr>, Vec<Expr>) = Default::default();
        for item in items {
            let (plain, failing): (Vec<_>, Vec<_>) =
                item.conditions.into_iter().partition(|condition| !condition.can_fail());
            pool.extend(plain.into_iter().chain(failing.iter().map(possible)));
            late.extend(failing);
            inputs.extend(if let Source::Input(input) = item.source { Some((input, item.span)) } else { None });
        }
        pool.extend(
            free.extract_if(.., |condition| reads_only(condition, |id| inputs.iter().any(|(input, _)| input.has(id)))),
        );
        let first = inputs.iter().position(|(input, _)| matches!(input, Input::Rows(_))).unwrap_or(0);
        let mut joined = inputs.remove(first).0;
        while let Some((_, span)) = inputs.first() {
            let Input::Rows(left) = joined else {
                return self.refuse(
                    *span,
                    "tables can only be joined to a stream",
                    "join each of them to the stream, one after the other",
                );
            };
            let applies = |right: &Input, condition: &Expr| {
                reads_only(condition, |id| left.columns.contains(&id) || right.has(id))
            };
            let is_ready = |(right, _): &(Input, Span)| match right {
                Input::Rows(rows) => join::is_bounded(&left, rows, &pool),
                Input::Facts(_) => pool
                    .iter()
                    .any(|condition| applies(right, condition) && !reads_only(condition, |id| !right.has(id))),
            };
            let (right, span) = inputs.remove(inputs.iter().position(is_ready).unwrap_or(0));
            let conditions = pool.extract_if(.., |condition| applies(&right, condition)).collect();
            joined = Input::Rows(self.join(left, right, JoinKind::Inner, conditions, Answer::default(), span)?);
        }
        pool.retain(|condition| !matches!(condition, Expr::Possible(_)));
        Some(joined.filter(Expr::and([pool, late].concat())))
    }
}
