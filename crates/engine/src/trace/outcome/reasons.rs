//! Why a step has made nothing of a row.

use epzilla_expr::{Expr, Row as Operands};
use epzilla_model::{Micros, Name, Time};
use epzilla_sql::Definition;
use epzilla_sql::plan::{Closing, Logic, Lookup, Operator, Plan, Step};

use super::{Live, Walk, Way};
use crate::row::Stamp;
use crate::trace::words::{self, Unmet};
use crate::trace::{Note, Trace, is_exists};

impl Walk<'_> {
    /// The last row of a join's second input that was tried in vain, to follow a sentence.
    pub(super) fn miss(&self, plan: &Plan, row: &Live) -> String {
        let miss = self.trace.notes(plan, row.lineage).iter().find_map(|note| {
            let (Note::Missed(stamp, right), Step::Stateful(operator)) = (note, &plan.step) else { return None };
            let Logic::Join(join) = &operator.logic else { return None };
            let pair = [&row.values[..], right].concat();
            let unmet = Unmet::find(&join.condition, &pair)?.show(&plan.input_names(), &pair);
            Some(format!("; the last to be tried was {}, where {unmet}", (self.places)(stamp.origin)))
        });
        miss.unwrap_or_default()
    }

    /// Why an operator has given nothing for a row.
    pub(super) fn stopped(&self, plan: &Plan, operator: &Operator, port: usize, row: &Live, way: Way) -> String {
        let (trace, input, clock) = (self.trace, &operator.ports[port], Clock::of(self.trace, operator));
        let noted = trace.notes(plan, row.lineage).iter().rev().filter(|_| port == 0).find_map(|note| match note {
            Note::Unused(reason) => Some(format!("it {reason}")),
            Note::Suppressed { by, until } => Some(self.suppression(by, *until, way.definition)),
            Note::Waits(deadline) => clock.waiting(" for its deadline", *deadline),
            Note::Unmatched(_) => Some(trace.absence(plan, row.lineage)? + &self.miss(plan, row)),
            _ => None,
        });
        let needs_key = plan.inputs.len() == 2 && (port == 1 || !is_exists(plan));
        let null_key = input.key.iter().find(|&&column| needs_key && row.values[column].is_null());
        let null_key =
            null_key.map(|&column| format!("no partner, because its {} is NULL", plan.inputs[port].names()[column]));
        let time = input.order.and_then(|column| row.values[column].as_time()).unwrap_or(row.time);
        (noted.or(null_key))
            .or_else(|| self.failure(plan, row.lineage))
            .or_else(|| clock.waiting("", time))
            .or_else(|| unused(plan, operator, row, &clock))
            .unwrap_or_else(|| format!("no row has matched it{}", if clock.has_ended() { "" } else { " so far" }))
    }

    fn suppression(&self, by: &Stamp, until: Time, definition: &Definition) -> String {
        let id = definition.signature.alert_id(by.rank.lineage);
        let earlier = if definition.is_trigger { format!("the alert {id}") } else { "an earlier row".into() };
        format!("suppressed until {until} by {earlier}, from {}", self.place(by))
    }
}

/// An operator's watermark at the end of the log: that of its slowest stream, less its lag.
struct Clock<'a> {
    stream: Option<&'a Name>,
    watermark: Time,
    lag: Micros,
}

impl<'a> Clock<'a> {
    fn of(trace: &Trace, Operator { frontier, .. }: &'a Operator) -> Self {
        let stream = frontier.streams.iter().min_by_key(|stream| trace.watermarks[*stream]);
        let watermark = stream.map_or(Time::END, |stream| trace.watermarks[stream]);
        Self { stream, watermark, lag: if frontier.is_unbounded() { 0 } else { frontier.lag } }
    }

    fn has_ended(&self) -> bool {
        self.watermark == Time::END
    }

    /// `None` if it has passed the time.
    fn waiting(&self, what: &str, time: Time) -> Option<String> {
        let (watermark, goal) = (self.watermark, time.plus(self.lag));
        let stream = self.stream.filter(|_| watermark <= goal)?;
        let stands = if watermark == Time::START { "has not moved".into() } else { format!("is at {watermark}") };
        Some(format!("still waiting{what}: the watermark of {stream} {stands}, and must pass {goal}"))
    }
}

/// For a row that an operator has taken, and of which it has said nothing.
fn unused(plan: &Plan, operator: &Operator, row: &Live, clock: &Clock) -> Option<String> {
    match &operator.logic {
        Logic::Grouping(grouping) => match grouping.closing {
            Closing::At { wait } => {
                clock.waiting(" for its window to close", row.values[*grouping.groups.first()?].as_time()?.plus(wait))
            }
            Closing::Session { filter: Some(column), .. } if !row.values[column].is_true() => {
                Some(format!("filtered: `{}` is not true", plan.input_names()[column]))
            }
            Closing::Session { .. } => Some("still waiting for its session to end".into()),
        },
        Logic::Framed(_) => Some("still waiting for the later rows that its window functions read".into()),
        Logic::Pattern(_) if clock.has_ended() => Some("it is part of no match that gives a row".into()),
        Logic::Pattern(_) => Some("still waiting: a match that holds it may yet be completed".into()),
        _ => None,
    }
}

pub(super) fn filtered(plan: &Plan, filter: &Expr, row: &Live) -> String {
    let Some(unmet) = Unmet::find(filter, &row.values) else { return "filtered".into() };
    let answers = row.answers.iter().filter(|(column, _)| unmet.columns.contains(column));
    let answers = answers.map(|(_, answer)| answer.as_str()).collect::<Vec<_>>().join("; ");
    match unmet.term {
        _ if answers.is_empty() => format!("filtered: {}", unmet.show(&plan.input_names(), &row.values)),
        Expr::Column(_) => format!("EXISTS is false: {answers}"),
        Expr::Not(inner) if matches!(**inner, Expr::Column(_)) => format!("NOT EXISTS is false: {answers}"),
        _ => format!("filtered by a condition with a subquery: {answers}"),
    }
}

pub(super) fn no_table_row(plan: &Plan, lookup: &Lookup, row: &Live) -> String {
    let (table, names) = (&lookup.index.table, [plan.input_names(), lookup.table_names.clone()].concat());
    let keys = lookup.index.keys.iter().zip(&lookup.keys).map(|(column, key)| {
        let column = column.show(&|column| lookup.table_names[column].to_string());
        format!("{column} = {}", words::value(&key.eval(Operands::one(&row.values)).unwrap_or_default()))
    });
    let filter = lookup.index.filter.conjuncts().iter().map(|term| term.show(&|at| lookup.table_names[at].to_string()));
    let others = lookup.condition.conjuncts().iter().map(|term| term.show(&|at| names[at].to_string()));
    let asked: Vec<_> = keys.chain(filter).chain(others).collect();
    let asked = if asked.is_empty() { String::new() } else { format!(" with {}", asked.join(" AND ")) };
    format!("no partner: table {table} has no row{}", words::record(&asked))
}
