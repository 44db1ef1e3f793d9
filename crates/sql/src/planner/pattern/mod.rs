//! Plans `MATCH_RECOGNIZE`.

mod lint;
mod navigation;
mod program;

use epzilla_expr::{Expr, Typed};
pub use navigation::Navigation;
use program::Compiled;

use super::binder::{Binder, Clause};
use super::query::{Bound, Ctes};
use super::relation::{Input, Relation};
use super::scope::{Field, Scope};
use super::timing::{Point, Timing};
use super::{ColumnId, Computed, Planner, all, bounds};
use crate::declare;
use crate::plan::{
    self, Formula, Frontier, Logic, Operator, Place, Port, RowsPerMatch, Skip, SortKey, Term, Tracker, Variables,
};
use crate::syntax::ast;
use crate::syntax::recognize::Recognize;

impl Planner<'_> {
    pub(super) fn recognize(&mut self, clause: &Recognize, ctes: &Ctes) -> Option<Bound> {
        let (span, mut scope, mut session) = (clause.span, Scope::default(), None);
        let input = self.table(&clause.source, ctes, &mut scope, &mut session);
        let compiled = self.checked(program::compile(&clause.pattern, span))?;
        let mut binder = Binder::new(self, &scope, ctes);
        let partition = all(clause.partition_by.iter().map(|key| Some(binder.value(key, Clause::On)?.expr)));
        let order = all(clause.order_by.iter().map(|key| Some(binder.value(&key.expr, Clause::On)?.expr)));
        let time = order.iter().flatten().next().and_then(bounds::shifted_column).map(|(id, _)| id);
        let bound = binder.pattern(clause, &compiled, time);
        let Input::Rows(relation) = input? else {
            return self.refuse(
                span,
                "a table has no order in time",
                "MATCH_RECOGNIZE reads a stream, a view or a subquery",
            );
        };
        if let Some(session) = session {
            return self.refuse_ungrouped(&session);
        }
        let (timing, mut order) = (self.timing(&relation, span, "MATCH_RECOGNIZE")?.clone(), order?);
        let time = match clause.order_by.first() {
            Some(key) if key.descending => {
                return self.refuse(key.expr.span, "a pattern follows time forwards", "remove DESC");
            }
            Some(key) => {
                self.time_column(&timing, &order.remove(0), key.expr.span, "the first key of a pattern's ORDER BY")?
            }
            None => {
                return self.refuse(
                    span,
                    "MATCH_RECOGNIZE needs ORDER BY",
                    "add `ORDER BY ts`, with the time column, after PARTITION BY",
                );
            }
        };
        let ((mut pattern, measures), mut computed) = (bound?, Computed::default());
        let key: Vec<_> = partition?.into_iter().map(|key| computed.column(self, key)).collect();
        let sort_key = |(expr, key): (Expr, &ast::OrderKey)| SortKey {
            column: computed.column(self, expr),
            descending: key.descending,
            nulls_first: key.nulls_first,
        };
        pattern.ties = order.into_iter().zip(&clause.order_by[1..]).map(sort_key).collect();
        let relation = computed.add_to(self, relation)?;

        let measures: Vec<_> = measures
            .into_iter()
            .zip(&clause.measures)
            .map(|(value, (_, name))| Field::new(name.name.clone(), self.new_column(), value.ty))
            .collect();
        let results: Vec<_> = measures.iter().map(|field| field.id).collect();
        let fields = self.pattern_fields(clause, &scope.fields, &key, time, &pattern.ties, measures)?;
        let after = self.pattern_timing(&pattern, &compiled, &timing, time, &results);
        self.diagnostics.extend(lint::warnings(clause, &pattern, &compiled, self.state_ttl));
        let ports = vec![Port { order: Some(time), key }];
        let operator =
            Operator { frontier: timing.frontier_of(time), ports, logic: Logic::Pattern(Box::new(pattern)), ttl: None };
        let node = self.stateful(vec![relation.node], operator, results, span)?;
        let relation = Relation { node, columns: fields.iter().map(|field| field.id).collect(), timing: Some(after) };
        Some(Bound { input: Input::Rows(relation), fields })
    }

    /// The partition's columns, then for all rows those of `ORDER BY`, then the measures, then for all rows the rest.
    fn pattern_fields(
        &mut self,
        clause: &Recognize,
        input: &[Field],
        key: &[ColumnId],
        time: ColumnId,
        ties: &[SortKey],
        measures: Vec<Field>,
    ) -> Option<Vec<Field>> {
        let shows_rows = clause.rows != RowsPerMatch::One;
        let order = [time].into_iter().chain(ties.iter().map(|key| key.column)).filter(|_| shows_rows);
        let mut rest = input.to_vec();
        let mut take = |id| rest.iter().position(|field| field.id == id).map(|at| rest.remove(at));
        let mut fields: Vec<_> = key.iter().copied().chain(order).filter_map(&mut take).collect();
        rest.retain(|_| shows_rows);
        for (measure, (_, name)) in measures.into_iter().zip(&clause.measures) {
            if fields.iter().chain(&rest).any(|field| field.name == measure.name) {
                self.refuse::<()>(
                    name.span,
                    format!("the pattern's rows already have a column `{name}`"),
                    "give the measure another name",
                );
            }
            fields.push(measure);
        }
        fields.extend(rest);
        if fields.is_empty() {
            return self.refuse(
                clause.span,
                "this pattern's rows have no columns",
                "add MEASURES, such as `count(*) AS n`",
            );
        }
        Some(fields)
    }

    /// A result has the time of its match's last row. Under `WITHIN`, the times of the other rows are not far from it.
    fn pattern_timing(
        &mut self,
        pattern: &plan::Pattern,
        compiled: &Compiled,
        input: &Timing,
        time: ColumnId,
        results: &[ColumnId],
    ) -> Timing {
        // A pattern of one length is decided by its last row, however long the others have waited.
        let is_prompt = compiled.has_one_length && pattern.rows == RowsPerMatch::One && !pattern.looks_ahead();
        let Some(within) = pattern.longest_wait().or(is_prompt.then_some(0)) else {
            let mut timing = input.keep([]);
            timing.frontier.lag = Frontier::UNBOUNDED;
            return timing;
        };
        let (last, is_one_row) = (self.new_column(), pattern.rows == RowsPerMatch::One);
        let mut timing = input.project(Point::RowTime, [(time, last)]);
        timing.frontier =
            input.frontier_of(time).later_by(within).later_by(input.most(Point::Column(time), Point::RowTime));
        timing.is_untimed_match = pattern.longest_wait().is_none();
        if !is_one_row {
            timing.derive(time, last, -within, 0);
        }
        for (expr, &id) in pattern.measures.exprs.iter().zip(results) {
            let Some((term, offset)) = bounds::shifted_column(expr) else { continue };
            let Term::Column(Place { tracker, shift: 0, is_final }, column) = pattern.measures.terms[term] else {
                continue;
            };
            if column != time {
                continue;
            }
            let mut is_last_row = tracker.is_none() && (is_one_row || is_final);
            if timing.is_untimed_match {
                let followed = tracker.map(|tracker| &pattern.measure_trackers[tracker]);
                is_last_row |= matches!(followed, Some(Tracker::Last { of, offset: 0 }) if compiled.last & !of == 0);
                if is_last_row {
                    timing.derive(id, last, offset, offset);
                }
                continue;
            }
            timing.derive(id, last, offset - if is_last_row { 0 } else { within }, offset);
            let is_sure = match tracker.map(|tracker| &pattern.measure_trackers[tracker]) {
                None | Some(Tracker::First { of: Variables::MAX, offset: 0 }) => compiled.shortest > 0,
                Some(Tracker::First { of, offset: 0 } | Tracker::Last { of, offset: 0 }) => {
                    of & compiled.required != 0 && (is_one_row || is_final)
                }
                Some(_) => false,
            };
            if !is_sure || pattern.rows == RowsPerMatch::AllWithUnmatched {
                timing.allow_null(id);
            }
        }
        timing
    }
}

impl Binder<'_, '_> {
    /// Checks all but the partition and the order. Also returns the measures' values.
    fn pattern(
        &mut self,
        clause: &Recognize,
        compiled: &Compiled,
        time: Option<ColumnId>,
    ) -> Option<(plan::Pattern, Vec<Typed>)> {
        let names = compiled.variables.iter().enumerate().map(|(at, name)| (name.clone(), 1 << at)).collect();
        self.navigation = Some(Box::new(Navigation { names, time, ..Navigation::default() }));
        for (subset, members) in &clause.subsets {
            let members = all(members.iter().map(|member| self.primary_variable(member, compiled))).unwrap_or_default();
            if self.navigation().named(subset).is_some() {
                self.planner.refuse::<()>(
                    subset.span,
                    format!("the pattern already has a variable or subset `{}`", subset.name),
                    "rename the subset",
                );
            }
            self.navigation()
                .names
                .push((subset.name.clone(), members.into_iter().fold(0, |set, member| set | 1 << member)));
        }
        let variables = self.definitions(clause, compiled);
        let condition_trackers = std::mem::take(&mut self.navigation().trackers);
        self.navigation().defining = None;
        let values = all(clause.measures.iter().map(|(value, _)| self.value(value, Clause::Select)));
        let skip = match &clause.skip {
            Skip::PastLastRow => Some(Skip::PastLastRow),
            Skip::ToNextRow => Some(Skip::ToNextRow),
            Skip::ToFirst(variable) => self.variables(variable).map(Skip::ToFirst),
            Skip::ToLast(variable) => self.variables(variable).map(Skip::ToLast),
        };
        let within = clause
            .within
            .as_ref()
            .map_or(Some(None), |within| self.planner.checked(declare::duration(within)).map(Some));
        if let Some(span) = compiled.exclusion.filter(|_| clause.rows == RowsPerMatch::AllWithUnmatched) {
            return self.planner.refuse(
                span,
                "a pattern cannot both exclude rows and show the unmatched ones",
                "remove one of the two",
            );
        } else if condition_trackers.len() > navigation::MAX_TRACKERS {
            let message = format!("DEFINE may refer to at most {} other rows and aggregates", navigation::MAX_TRACKERS);
            return self.planner.refuse(clause.span, message, "split the pattern into several triggers");
        }
        let (Navigation { terms, trackers: measure_trackers, .. }, values) = (*self.navigation.take()?, values?);
        let mut pattern = plan::Pattern {
            ties: Vec::new(),
            program: compiled.program.clone(),
            variables: variables?,
            condition_trackers,
            measures: Formula { terms, exprs: values.iter().map(|value| value.expr.clone()).collect() },
            measure_trackers,
            rows: clause.rows,
            skip: skip?,
            within: within?,
            look_back: 0,
            text: program::show(&clause.pattern),
            measure_names: clause.measures.iter().map(|(_, name)| name.name.clone()).collect(),
        };
        pattern.look_back = look_back(&pattern, compiled);
        Some((pattern, values))
    }

    fn primary_variable(
        &mut self,
        variable: &crate::syntax::recognize::Variable,
        compiled: &Compiled,
    ) -> Option<usize> {
        self.variables(variable)?;
        compiled.variables.iter().position(|name| *name == variable.name).or_else(|| {
            self.planner.refuse(
                variable.span,
                format!("`{}` is a subset, and this needs a variable of PATTERN", variable.name),
                "name its members",
            )
        })
    }

    /// A variable without a definition takes any row.
    fn definitions(&mut self, clause: &Recognize, compiled: &Compiled) -> Option<Vec<plan::Variable>> {
        let mut conditions = vec![None; compiled.variables.len()];
        let defined = all(clause.definitions.iter().map(|(variable, condition)| {
            let at = self.primary_variable(variable, compiled);
            self.navigation().defining = Some(at.map_or(0, |at| 1 << at));
            let expr = self.condition(condition, Clause::Where);
            let formula = Formula { terms: std::mem::take(&mut self.navigation().terms), exprs: vec![expr?] };
            if conditions[at?].replace(formula).is_some() {
                return self.planner.refuse(
                    variable.span,
                    format!("`{}` is defined twice", variable.name),
                    "join the conditions with AND",
                );
            }
            Some(())
        }));
        let variable = |(name, condition): (&_, Option<_>)| plan::Variable {
            name: Clone::clone(name),
            condition: condition.unwrap_or_else(|| Formula { terms: Vec::new(), exprs: vec![Expr::TRUE] }),
        };
        defined.map(|_| compiled.variables.iter().zip(conditions).map(variable).collect())
    }
}

/// How far `PREV` can reach before a match's first row.
fn look_back(pattern: &plan::Pattern, compiled: &Compiled) -> usize {
    let reach = |formula: &Formula, trackers: &[Tracker], current: u64| {
        let earliest = |place: Place| match place.tracker.map(|tracker| &trackers[tracker]) {
            Some(Tracker::First { of, .. } | Tracker::Last { of, .. }) => compiled
                .earliest
                .iter()
                .enumerate()
                .filter(|(at, _)| of >> at & 1 == 1)
                .map(|(_, rows)| *rows)
                .min()
                .unwrap_or(0),
            _ => current,
        };
        let places = formula.terms.iter().filter_map(|term| term.place()).filter(|place| place.shift < 0);
        places.map(|place| place.shift.unsigned_abs().saturating_sub(earliest(place))).max().unwrap_or(0)
    };
    let last = if pattern.rows == RowsPerMatch::One { compiled.shortest.saturating_sub(1) } else { 0 };
    let conditions = pattern.variables.iter().zip(&compiled.earliest);
    let conditions =
        conditions.map(|(variable, &earliest)| reach(&variable.condition, &pattern.condition_trackers, earliest));
    conditions.fold(reach(&pattern.measures, &pattern.measure_trackers, last), u64::max) as usize
}
