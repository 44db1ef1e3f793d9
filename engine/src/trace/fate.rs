//! From an event forward to what became of it: on each of its ways through the plan, an alert or the step that ended it.

use epzilla_expr::{Expr, Row as Operands};
use epzilla_model::{Digest, Time, Value};
use epzilla_sql::Definition;
use epzilla_sql::plan::{Closing, JoinKind, Logic, Lookup, Operator, Plan, Step};

use super::words::{self, Unmet};
use super::{Note, Places, Trace};
use crate::HashMap;
use crate::row::Stamp;

/// Of the alerts of one event, and of its dead ends, this many are shown.
const MOST_LINES: usize = 6;

impl Trace<'_> {
    /// One line for each outcome of a watched event, its alerts first.
    pub fn fate(&self, event: Digest, places: Places) -> Vec<String> {
        let Some(recorded) = self.events.get(&event) else { return Vec::new() };
        if self.trigger().keeps_state && recorded.time.is_some_and(|time| time < recorded.watermark) {
            let watermark = recorded.watermark;
            return vec![format!("late: the watermark was already {watermark}; lengthen the delay, or pass --sort")];
        }
        let mut walk = Walk { trace: self, places, event, read: HashMap::default(), ends: Vec::new() };
        let rows = walk.rows(&self.trigger().plan, Way { definition: self.trigger(), role: None });
        let fired = rows.iter().filter_map(|row| self.alerts.get(&row.lineage)).map(|alert| {
            let time = alert.time.map(|time| format!(" at {time}")).unwrap_or_default();
            format!("fired{time}, with the id {}", alert.id())
        });
        let mut lines = [cut(fired.collect(), "alerts"), cut(walk.ends, "outcomes")].concat();
        lines.extend(self.tracer.is_full().then(|| "... it went into too many rows to follow them all".into()));
        lines
    }

    /// Whether any of the watched events went into an alert.
    pub fn has_fired(&self) -> bool {
        !self.alerts.is_empty()
    }
}

fn cut(mut lines: Vec<String>, noun: &str) -> Vec<String> {
    if lines.len() > MOST_LINES {
        let more = lines.split_off(MOST_LINES - 1).len();
        lines.push(format!("... and {more} more {noun}"));
    }
    lines
}

/// A row that holds the event.
#[derive(Clone)]
struct Live {
    lineage: Digest,
    time: Time,
    values: Vec<Value>,
    /// For each column that answers an `EXISTS`, what decided it.
    answers: Vec<(usize, String)>,
    /// What the row is, if it is more than the event.
    whole: Option<String>,
}

/// Where in the rules a step is.
#[derive(Clone, Copy)]
struct Way<'a> {
    definition: &'a Definition,
    /// What its rows would be to a join, on whose second input it lies.
    role: Option<&'static str>,
}

struct Walk<'a> {
    trace: &'a Trace<'a>,
    places: Places<'a>,
    event: Digest,
    /// The rows of each view, so that one with several readers is explained once.
    read: HashMap<Digest, Vec<Live>>,
    ends: Vec<String>,
}

impl<'a> Walk<'a> {
    /// The step's rows that hold the event.
    fn rows(&mut self, plan: &'a Plan, way: Way<'a>) -> Vec<Live> {
        match &plan.step {
            Step::Scan { .. } => {
                let (lineage, row) = (self.event, self.trace.row(plan, self.event));
                Vec::from_iter(row.map(|(time, values)| Live {
                    lineage,
                    time,
                    values,
                    answers: Vec::new(),
                    whole: None,
                }))
            }
            Step::Read(signature) => {
                if !self.read.contains_key(&plan.id) {
                    let definition = self.trace.subject.definition(&signature.name);
                    let rows = self.rows(&definition.plan, Way { definition, ..way });
                    self.read.insert(plan.id, rows);
                }
                self.read[&plan.id].clone()
            }
            _ => {
                let mut rows = Vec::new();
                for (port, input) in plan.inputs.iter().enumerate() {
                    let way = Way { role: role(plan, port).or(way.role), ..way };
                    self.rows(input, way).iter().for_each(|row| self.step(plan, port, row, way, &mut rows));
                }
                rows.sort_by_key(|row: &Live| (row.time, row.lineage));
                rows.dedup_by_key(|row| row.lineage);
                rows
            }
        }
    }

    /// Adds what a step made of a row to `rows`, or says why it made nothing.
    fn step(&mut self, plan: &Plan, port: usize, row: &Live, way: Way, rows: &mut Vec<Live>) {
        let (trace, is_union) = (self.trace, matches!(plan.step, Step::Union));
        let used = trace.notes(plan, row.lineage).iter().filter_map(|note| match *note {
            Note::UsedFor { made, .. } if is_union => (trace.branch(plan, made) == Some(port)).then_some(made),
            Note::UsedFor { port: used, made } => (plan.inputs.len() == 1 || used == port).then_some(made),
            _ => None,
        });
        let mut made: Vec<_> = used.collect();
        if port == 1 && is_exists(plan) && !made.is_empty() {
            let asking = made.iter().filter_map(|&made| trace.sources(plan, made)?.iter().next());
            let asking: Vec<_> = asking.map(|source| self.place(&source.stamp)).collect();
            return self.end(
                Way { role: None, ..way },
                row,
                format!("the witness for {}", cut(asking, "rows").join(", ")),
            );
        }
        if made.is_empty() && port == 0 && !is_union {
            made.push(row.lineage);
        }
        let mut is_explained = false;
        for lineage in made {
            if let Some((time, values)) = trace.row(plan, lineage) {
                rows.push(self.carried(
                    plan,
                    port,
                    row,
                    Live { lineage, time, values, answers: Vec::new(), whole: None },
                ));
                is_explained = true;
            } else if let Some(failure) = self.failure(plan, lineage) {
                self.end(way, row, failure);
                is_explained = true;
            }
        }
        let reason = match &plan.step {
            _ if is_explained => return,
            Step::Select { filter, .. } => filtered(plan, filter, row),
            Step::Lookup(lookup) => no_table_row(plan, lookup, row),
            Step::Stateful(operator) => self.stopped(plan, operator, port, row, way),
            _ => "is in no window".into(),
        };
        self.end(way, row, reason);
    }

    fn end(&mut self, way: Way, row: &Live, reason: String) {
        let is_own = std::ptr::eq(way.definition, self.trace.trigger());
        let view = (!is_own).then(|| format!("in {}", words::definition(way.definition)));
        let context: Vec<_> = [way.role.map(String::from), view, row.whole.clone()].into_iter().flatten().collect();
        let line = if context.is_empty() { reason } else { format!("{}: {reason}", context.join(", ")) };
        if self.ends.last() != Some(&line) {
            self.ends.push(line);
        }
    }

    fn place(&self, stamp: &Stamp) -> String {
        format!("{} at {}", (self.places)(stamp.origin), stamp.time)
    }

    fn failure(&self, plan: &Plan, lineage: Digest) -> Option<String> {
        let failed = |note: &Note| if let Note::Failed(cause) = note { Some(format!("failed: {cause}")) } else { None };
        self.trace.notes(plan, lineage).iter().find_map(failed)
    }

    /// Gives the row that a step made what was known of the row that it took.
    fn carried(&self, plan: &Plan, port: usize, taken: &Live, mut made: Live) -> Live {
        let sources = self.trace.sources(plan, made.lineage);
        let other = sources.and_then(|sources| sources.iter().nth(1 - port.min(1))).map(|row| self.place(&row.stamp));
        made.whole.clone_from(&taken.whole);
        match &plan.step {
            Step::Select { columns, .. } => {
                let place = |old: usize| columns.iter().position(|column| *column == Expr::Column(old));
                made.answers.extend(taken.answers.iter().filter_map(|(old, why)| Some((place(*old)?, why.clone()))));
            }
            Step::Stateful(operator) if plan.inputs.len() == 1 && made.lineage != taken.lineage => {
                made.whole = Some(match operator.logic {
                    Logic::Grouping(_) => format!("its window that ends at {}", made.time),
                    _ => format!("its match at {}", made.time),
                });
            }
            Step::Stateful(_) if made.lineage != taken.lineage => {
                made.whole = other.as_ref().map(|other| format!("joined with {other}"));
                made.answers.extend(taken.answers.iter().filter(|_| port == 0).cloned());
            }
            _ => made.answers.clone_from(&taken.answers),
        }
        let answer = match &plan.step {
            Step::Lookup(lookup) if is_exists(plan) => Some(self.trace.table_row(plan, lookup, made.lineage)),
            Step::Stateful(operator) if is_exists(plan) => other
                .map(|witness| format!("its witness is {witness}"))
                .or_else(|| Some(self.trace.absence(plan, operator, made.lineage)? + &self.miss(plan, taken))),
            _ => None,
        };
        made.answers.extend(answer.map(|answer| (made.values.len() - 1, answer)));
        made
    }

    /// The last row of a join's second input that was tried in vain, to follow a sentence.
    fn miss(&self, plan: &Plan, row: &Live) -> String {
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
    fn stopped(&self, plan: &Plan, operator: &Operator, port: usize, row: &Live, way: Way) -> String {
        let (trace, input) = (self.trace, &operator.ports[port]);
        let time = input.order.and_then(|column| row.values[column].as_time()).unwrap_or(row.time);
        let slowest = operator.frontier.streams.iter().map(|stream| (trace.watermarks[stream], stream)).min();
        let lag = if operator.frontier.is_unbounded() { 0 } else { operator.frontier.lag };
        let waiting = |what: &str, time: Time| {
            let (watermark, stream) = slowest.filter(|(watermark, _)| *watermark <= time.plus(lag))?;
            let stands = if watermark == Time::START { "has not moved".into() } else { format!("is at {watermark}") };
            Some(format!("still waiting{what}: the watermark of {stream} {stands}, and must pass {}", time.plus(lag)))
        };
        let noted = trace.notes(plan, row.lineage).iter().rev().filter(|_| port == 0).find_map(|note| match note {
            Note::Unused(reason) => Some(format!("it {reason}")),
            Note::Suppressed { by, until } => Some(self.suppression(by, *until, way.definition)),
            Note::Waits(deadline) => waiting(" for its deadline", *deadline),
            Note::Unmatched(_) => Some(trace.absence(plan, operator, row.lineage)? + &self.miss(plan, row)),
            _ => None,
        });
        let null_key = input.key.iter().find(|&&column| plan.inputs.len() == 2 && row.values[column].is_null());
        let null_key = null_key
            .map(|&column| format!("no partner, because its {} is NULL", plan.inputs[port].names()[column]))
            .filter(|_| port == 1 || !is_exists(plan));
        let is_open = slowest.is_some_and(|(watermark, _)| watermark != Time::END);
        let so_far = if is_open { " so far" } else { "" };
        let unused = || match &operator.logic {
            Logic::Grouping(grouping) => match grouping.closing {
                Closing::At { wait } => {
                    let end = grouping.groups.first().and_then(|&column| row.values[column].as_time());
                    end.and_then(|end| waiting(" for its window to close", end.plus(wait)))
                }
                Closing::Session { filter: Some(column), .. } if !row.values[column].is_true() => {
                    Some(format!("filtered: `{}` is not true", plan.input_names()[column]))
                }
                Closing::Session { .. } => is_open.then(|| "still waiting for its session to end".into()),
            },
            _ if port == 1 => Some(format!("no row has matched it{so_far}")),
            _ if plan.inputs.len() == 1 && is_open => {
                Some("it is part of no match so far; one may still be open".into())
            }
            _ if plan.inputs.len() == 1 => Some("it is part of no match".into()),
            _ => None,
        };
        let reason = noted.or(null_key).or_else(|| self.failure(plan, row.lineage)).or_else(|| waiting("", time));
        reason.or_else(unused).unwrap_or_else(|| "it went into no row".into())
    }

    fn suppression(&self, by: &Stamp, until: Time, definition: &Definition) -> String {
        let id = definition.signature.alert_id(by.rank.lineage);
        let earlier = if definition.is_trigger { format!("the alert {id}") } else { "an earlier row".into() };
        format!("suppressed until {until} by {earlier}, from {}", self.place(by))
    }
}

fn is_exists(plan: &Plan) -> bool {
    match &plan.step {
        Step::Lookup(lookup) => lookup.kind == JoinKind::Exists,
        Step::Stateful(operator) => matches!(&operator.logic, Logic::Join(join) if join.kind == JoinKind::Exists),
        _ => false,
    }
}

fn role(plan: &Plan, port: usize) -> Option<&'static str> {
    let role = if is_exists(plan) { "as a witness" } else { "as a partner" };
    (port == 1 && matches!(plan.step, Step::Stateful(_))).then_some(role)
}

fn filtered(plan: &Plan, filter: &Expr, row: &Live) -> String {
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

fn no_table_row(plan: &Plan, lookup: &Lookup, row: &Live) -> String {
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
