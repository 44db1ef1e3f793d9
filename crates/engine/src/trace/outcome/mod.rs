//! From an event forward to what became of it: on each of its ways through the plan, an alert or the step that ended
//! it.

mod reasons;

use epzilla_expr::Expr;
use epzilla_model::{Digest, Time, Value};
use epzilla_sql::Definition;
use epzilla_sql::plan::{Logic, Plan, Step};

use super::{Note, Places, Trace, is_exists, words};
use crate::HashMap;
use crate::row::Stamp;

/// Of the alerts of one event, and of its dead ends, this many are shown.
const MOST_LINES: usize = 6;

impl Trace<'_> {
    /// One line for each outcome of a watched event, its alerts first.
    pub fn outcomes(&self, event: Digest, places: Places) -> Vec<String> {
        let Some(recorded) = self.events.get(&event) else { return Vec::new() };
        if self.trigger().keeps_state && recorded.time.is_some_and(|time| time < recorded.watermark) {
            let watermark = recorded.watermark;
            return vec![format!(
                "late: the watermark was already {watermark}; lengthen the delay, or for files pass --sort"
            )];
        } else if self.trigger().keeps_state && recorded.is_ahead {
            return vec!["future: it was further ahead of its arrival than max_future".into()];
        }
        let mut walk = Walk { trace: self, places, event, read: HashMap::default(), ends: Vec::new() };
        let rows = walk.rows(&self.trigger().plan, Way { definition: self.trigger(), role: None });
        let fired = rows.iter().filter_map(|row| self.alerts.get(&row.lineage)).map(|alert| {
            let time = alert.time.map(|time| format!(" at {time}")).unwrap_or_default();
            match self.excuses.get(&alert.rank.lineage) {
                Some(excuse) => format!("would have fired{time}, but {excuse}"),
                None => format!("fired{time}, with the id {}", alert.id()),
            }
        });
        let mut lines = [cut(fired.collect(), "alerts"), cut(walk.ends, "outcomes")].concat();
        lines.extend(self.tracer.is_full().then(|| "... it went into too many rows to follow them all".into()));
        lines
    }

    /// Whether any of the watched events went into an alert.
    pub fn has_fired(&self) -> bool {
        self.alerts.len() > self.excuses.len()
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
            Step::Scan { stream, columns } if let Some(column) = self.trace.unreadable(stream, columns, self.event) => {
                let reader = &way.definition.signature.name;
                self.ends.push(format!("malformed: its `{column}` cannot be read, and {reader} reads that column"));
                Vec::new()
            }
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
        if port == 1 && is_exists(plan) && made.iter().any(|&made| self.failure(plan, made).is_none()) {
            let asking = made.iter().filter_map(|&made| trace.sources(plan, made)?.iter().next());
            let asking: Vec<_> = asking.map(|source| self.place(&source.stamp)).collect();
            return self.end(
                Way { role: None, ..way },
                row,
                format!("the witness for {}", cut(asking, "rows").join(", ")),
            );
        }
        let is_filled = matches!(&plan.step, Step::Stateful(operator) if matches!(operator.logic, Logic::Fill(_)));
        if (made.is_empty() || is_filled) && port == 0 && !is_union {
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
            Step::Select { filter, .. } => reasons::filtered(plan, filter, row),
            Step::Lookup(lookup) => reasons::no_table_row(plan, lookup, row),
            Step::Stateful(operator) => self.stopped(plan, operator, port, row, way),
            Step::Unnest { column, .. } => format!("`{}` has no element to unnest", plan.input_names()[*column]),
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
        self.trace.notes(plan, lineage).iter().chain(self.trace.notes_of_history(plan, lineage)).find_map(failed)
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
                    Logic::Fill(_) => format!("the empty window after it that ends at {}", made.time),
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
            Step::Stateful(_) if is_exists(plan) => other
                .map(|witness| format!("its witness is {witness}"))
                .or_else(|| Some(self.trace.absence(plan, made.lineage)? + &self.miss(plan, taken))),
            _ => None,
        };
        made.answers.extend(answer.map(|answer| (made.values.len() - 1, answer)));
        made
    }
}

fn role(plan: &Plan, port: usize) -> Option<&'static str> {
    let role = if is_exists(plan) { "as a witness" } else { "as a partner" };
    (port == 1 && matches!(plan.step, Step::Stateful(_))).then_some(role)
}
