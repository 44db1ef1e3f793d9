//! Plans one join, and in full that of two streams within time bounds.

use epzilla_expr::{Comparison, Expr};

use super::bounds::{self, Bound};
use super::calls::guarded;
use super::deadline::own_deadline;
use super::relation::{Answer, Input, Relation, certain, is_constant, possible, reads_only};
use super::timing::{self, Point, Timing};
use super::{Computed, Planner};
use crate::diagnostic::{Diagnostic, Span};
use crate::plan::{AggregateFunction, Deadline, Join, JoinKind, Logic, Loose, Operator, Port};

/// The bounds on the right row's time columns by the left row's: from above, and from below.
pub fn bounds_between(left: &Timing, right: &Timing, conditions: &[Expr]) -> (Vec<Bound>, Vec<Bound>) {
    crossing(left, right, conditions.iter().flat_map(bounds::implied_by))
}

fn crossing(left: &Timing, right: &Timing, bounds: impl Iterator<Item = Bound>) -> (Vec<Bound>, Vec<Bound>) {
    let crosses = |bound: &Bound| {
        right.has(bound.column) && left.has(bound.base) || left.has(bound.column) && right.has(bound.base)
    };
    bounds.filter(crosses).partition(|bound| right.has(bound.column))
}

pub fn is_bounded(left: &Relation, right: &Relation, conditions: &[Expr]) -> bool {
    left.timing.as_ref().zip(right.timing.as_ref()).is_some_and(|(left, right)| {
        let (above, below) = bounds_between(left, right, conditions);
        !above.is_empty() && !below.is_empty()
    })
}

/// The sides of an equality that cannot fail, as `is_left` and `is_right` accept them.
pub fn equated(
    condition: &Expr,
    is_left: impl Fn(&Expr) -> bool,
    is_right: impl Fn(&Expr) -> bool,
) -> Option<(Expr, Expr)> {
    let Expr::Compare(Comparison::Equal, sides) = condition else { return None };
    let [a, b] = &**sides;
    let (left, right) =
        [(a, b), (b, a)].into_iter().find(|(left, right)| is_left(left) && is_right(right) && !is_constant(right))?;
    (!condition.can_fail()).then(|| (left.clone(), right.clone()))
}

pub struct Joined {
    pub relation: Relation,
    /// Whether each row tries all on the other side.
    pub scans: bool,
}

/// A subquery with nothing to test is answered by any row.
pub fn ends_at_first_row<T>(kind: JoinKind, answer: &Answer, tests: &[T]) -> bool {
    let mut aggregates = answer.summary.iter().flat_map(|summary| &summary.aggregates);
    kind == JoinKind::Exists && tests.is_empty() && aggregates.all(|it| it.function == AggregateFunction::Only)
}

/// What to say if the join turns out to have no key.
fn keyless_warning(left: &Relation, right: &Input, conditions: &[Expr], span: Span) -> impl Fn() -> Diagnostic + use<> {
    let is_failing_link = |condition: &Expr| {
        let inner = certain(condition);
        let is_within = reads_only(inner, |id| left.columns.contains(&id)) || reads_only(inner, |id| right.has(id));
        matches!(inner, Expr::Compare(Comparison::Equal, _)) && !is_within && inner.can_fail()
    };
    let (message, help) = match right {
        _ if conditions.iter().any(is_failing_link) => (
            "this join's equality can fail, so it is no key, and every pair of rows is tried",
            "use TRY_CAST, or compute the value in a subquery or view and join on that column",
        ),
        Input::Facts(_) => (
            "this lookup has no key, so it scans the table for every event",
            "equate a column of the table with one of the event, or its primary key with a constant; \
             or keep the table small",
        ),
        Input::Rows(_) => (
            "this join has no key, so every pair of rows within the time bounds is tried",
            "add an equality between the two sides, such as `a.card = b.card`; or keep the time bounds narrow, or aggregate with OVER",
        ),
    };
    move || Diagnostic::warning(span, message).help(help)
}

impl Planner<'_> {
    pub(super) fn join(
        &mut self,
        mut left: Relation,
        right: Input,
        kind: JoinKind,
        mut conditions: Vec<Expr>,
        answer: Answer,
        span: Span,
    ) -> Option<Relation> {
        let (warning, results) = (keyless_warning(&left, &right, &conditions, span), answer.columns.clone());
        if kind == JoinKind::Inner {
            let own =
                conditions.extract_if(.., |condition| reads_only(condition, |id| left.columns.contains(&id))).collect();
            left = left.filter(Expr::and(own));
        }
        let Joined { relation: mut joined, scans } = match right {
            Input::Facts(facts) => self.look_up(left, facts, kind, conditions, answer, span)?,
            Input::Rows(mut right) => {
                let mut deadline = None;
                if !is_bounded(&left, &right, &conditions) {
                    [left, right] = self.bound_by_periods([left, right], &mut conditions)?;
                    deadline = own_deadline(&left, &right, &conditions);
                    if deadline.is_none()
                        && kind == JoinKind::Inner
                        && let Some(other) = own_deadline(&right, &left, &conditions)
                    {
                        (left, right, deadline) = (right, left, Some(other));
                    }
                }
                let mut own_bound = None;
                if let Some((bound, formula)) = deadline {
                    let is_guard = |it: &&Expr| !it.can_fail() && reads_only(it, |id| left.columns.contains(&id));
                    let guard = Expr::and(conditions.iter().filter(is_guard).cloned().collect());
                    let (base, formula) = (self.new_column(), guarded(formula, Some(&guard)));
                    (left, own_bound) = (left.extend(vec![(base, formula)]), Some(Bound { base, ..bound }));
                }
                let (mut own, loose) = (Vec::new(), conditions.iter().flat_map(bounds::loosely_implied_by).collect());
                conditions.retain(|condition| {
                    let is_own = reads_only(condition, |id| right.columns.contains(&id));
                    own.extend(
                        is_own.then(|| if condition.can_fail() { possible(condition) } else { condition.clone() }),
                    );
                    !matches!(condition, Expr::Possible(_)) && (!is_own || condition.can_fail())
                });
                right = right.filter(Expr::and(own));
                self.correlate([left, right], kind, conditions, (own_bound, loose), answer, span)?
            }
        };
        self.diagnostics.extend(scans.then(warning));
        joined.columns.extend(results);
        Some(joined)
    }

    /// `own_bound` is by a column of the left row that is no time column. The `loose` ones serve where there is no other.
    fn correlate(
        &mut self,
        [left, right]: [Relation; 2],
        kind: JoinKind,
        mut conditions: Vec<Expr>,
        (own_bound, loose): (Option<Bound>, Vec<Bound>),
        answer: Answer,
        span: Span,
    ) -> Option<Joined> {
        let what = if kind == JoinKind::Exists { "a subquery on a stream" } else { "a join of streams" };
        let (left_timing, right_timing) =
            (self.timing(&left, span, what)?.clone(), self.timing(&right, span, what)?.clone());
        let (mut above, mut below) = bounds_between(&left_timing, &right_timing, &conditions);
        let loose = crossing(&left_timing, &right_timing, loose.into_iter());
        if above.is_empty() && own_bound.is_none() {
            above = loose.0;
        }
        if below.is_empty() {
            below = loose.1;
        }
        let (has_above, has_below) = (!above.is_empty() || own_bound.is_some(), !below.is_empty());
        let mut pair = left_timing.beside(&right_timing);
        // Only an inner join is right whenever it stops to wait.
        let may_lapse = (has_above || kind == JoinKind::Inner) && !pair.frontier.is_unbounded();
        let ttl = self.state_ttl.filter(|_| may_lapse && !(has_above && has_below));
        if !(has_above && has_below) && ttl.is_none() {
            return self.fail(self.unbounded(
                [&left_timing, &right_timing],
                [has_above, has_below],
                kind,
                may_lapse,
                span,
            ));
        }
        let written =
            above.iter().chain(&below).map(|it| (Point::Column(it.column), Point::Column(it.base), it.most()));
        let implied = [(has_above, Point::RightTime, Point::RowTime), (has_below, Point::RowTime, Point::RightTime)];
        let implied = implied.into_iter().filter_map(|(is_written, a, b)| Some((a, b, ttl.filter(|_| !is_written)?)));
        if !written.chain(implied).all(|(a, b, most)| pair.bound(a, b, most)) {
            let help = "check the order of the bounds: in BETWEEN the earlier one comes first";
            self.diagnostics.push(
                Diagnostic::warning(span, "these time bounds can never hold together, so nothing will match")
                    .help(help),
            );
            pair = left_timing.beside(&right_timing);
            _ = pair.bound(Point::RowTime, Point::RightTime, 0) && pair.bound(Point::RightTime, Point::RowTime, 0);
        }
        let deadline = |bound: &Bound| {
            let last_chance = timing::sum(bound.most(), right_timing.most(Point::RowTime, Point::Column(bound.column)));
            Deadline { column: bound.base, offset: bound.offset, last_chance }
        };
        let deadlines: Vec<_> = above.iter().chain(&own_bound).map(deadline).collect();

        let (mut left_keys, mut right_keys) = (Computed::default(), Computed::default());
        let mut ports = [(); 2].map(|()| Port { order: None, key: Vec::new() });
        self.take_keys(&mut conditions, [&left, &right], &mut ports, [&mut left_keys, &mut right_keys]);
        // Pairs outside the bounds are not rows of the query, so they must not get as far as a condition that fails.
        conditions.sort_by_key(Expr::can_fail);
        let (left, right) = (left_keys.add_to(self, left)?, right_keys.add_to(self, right)?);

        let tests = conditions.iter().filter(|condition| bounds::implied_by(condition).into_iter().next().is_none());
        let scans = ports[0].key.is_empty() && !ends_at_first_row(kind, &answer, &Vec::from_iter(tests));

        let (frontier, earliest) = (pair.frontier.clone(), -pair.most(Point::RowTime, Point::RightTime));
        let timing = Some(timing_after(pair, left_timing, &deadlines, kind, answer.summary.is_some()));
        let loose = Some(Loose { ttl, has_own_deadline: own_bound.is_some() }).filter(|it| *it != Loose::default());
        let (condition, summary) = (Expr::and(conditions), answer.summary);
        let logic = Logic::Join(Join { kind, earliest, deadlines, condition, right_width: 0, loose, summary });
        let operator = Operator { frontier, ports: ports.into(), logic, ttl: None };
        let mut columns = left.columns;
        columns.extend(right.columns.iter().filter(|_| kind != JoinKind::Exists));
        let node = self.stateful(vec![left.node, right.node], operator, answer.columns, span)?;
        Some(Joined { relation: Relation { node, columns, timing }, scans })
    }

    /// Turns the equalities between the sides into the ports' keys. One between time columns stays a bound.
    pub(super) fn take_keys(
        &mut self,
        conditions: &mut Vec<Expr>,
        [left, right]: [&Relation; 2],
        ports: &mut [Port; 2],
        mut computed: [&mut Computed; 2],
    ) {
        conditions.retain(|condition| {
            let is_left = |expr: &Expr| !is_constant(expr) && reads_only(expr, |id| left.columns.contains(&id));
            let sides = equated(condition, is_left, |expr| reads_only(expr, |id| right.columns.contains(&id)));
            let Some(sides) = sides.filter(|_| !is_bounded(left, right, std::slice::from_ref(condition))) else {
                return true;
            };
            for ((port, computed), side) in ports.iter_mut().zip(&mut computed).zip([sides.0, sides.1]) {
                port.key.push(computed.column(self, side));
            }
            false
        });
    }

    fn unbounded(
        &self,
        [left, right]: [&Timing; 2],
        [has_above, has_below]: [bool; 2],
        kind: JoinKind,
        may_lapse: bool,
        span: Span,
    ) -> Diagnostic {
        let what = if kind == JoinKind::Exists { "subquery" } else { "join" };
        let error = Diagnostic::error(span, format!("this {what} has no time bound, so it could keep events for ever"));
        let (Some(a), Some(b)) = (self.time_label(left), self.time_label(right)) else {
            let help = if left.frontier.is_unbounded() || right.frontier.is_unbounded() {
                super::PATTERN_TIMES
            } else {
                "select the time column in the view or subquery, and bound it here; for a day, that is `date_trunc('day', ts)` and no DATE"
            };
            return error.label("one side has no time column").help(help);
        };
        let (label, bound) = match (has_above, has_below) {
            (true, _) => (format!("nothing bounds {b} from below"), format!("{b} >= {a} - INTERVAL '10' MINUTE")),
            (_, true) => (format!("nothing bounds {b} from above"), format!("{b} <= {a} + INTERVAL '10' MINUTE")),
            _ => (format!("nothing bounds {b}"), format!("{b} BETWEEN {a} AND {a} + INTERVAL '10' MINUTE")),
        };
        let place = if kind == JoinKind::Left { " to ON" } else { "" };
        let help = format!("add `AND {bound}`{place}, with the longest distance that is to count");
        let or_ttl = "; or say how long rows are kept, with `CREATE TRIGGER name WITH (state_ttl = '30 days')`";
        error.label(label).help(if may_lapse { help + or_ttl } else { help })
    }
}

/// A match has the time of its later row. A row without one, or with a summary of all, has that of its deadline, if that is
/// later.
fn timing_after(
    mut matched: Timing,
    mut unmatched: Timing,
    deadlines: &[Deadline],
    kind: JoinKind,
    is_summary: bool,
) -> Timing {
    matched.delay_to(&[(Point::RightTime, 0)]);
    let has_own_deadline = deadlines.iter().any(|deadline| !unmatched.has(deadline.column));
    let timing = if kind == JoinKind::Inner {
        matched.keep(matched.known())
    } else {
        // A row whose bound is NULL has no deadline, and keeps its time.
        let at_once = deadlines.iter().any(|deadline| !unmatched.is_sure(deadline.column)).then(|| unmatched.clone());
        let known = deadlines.iter().filter(|_| !has_own_deadline);
        unmatched.delay_to(&Vec::from_iter(known.map(|deadline| (Point::Column(deadline.column), deadline.offset))));
        unmatched = at_once.iter().fold(unmatched, Timing::or_padded);
        let wait = deadlines.iter().map(|deadline| deadline.last_chance - deadline.offset).fold(0, i64::max);
        unmatched.frontier = matched.frontier.later_by(wait);
        match kind {
            JoinKind::Left => matched.keep(matched.known()).or_padded(&unmatched),
            _ if is_summary => unmatched,
            _ => unmatched.either(&matched),
        }
    };
    if has_own_deadline { timing.bounded() } else { timing }
}
