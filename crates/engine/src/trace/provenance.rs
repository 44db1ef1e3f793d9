//! From an alert back to its events.
//!
//! A trace knows the sources of the watched rows only. So each replay leads one operator further back, and says which
//! rows the next must watch.

use std::collections::BTreeSet;

use epzilla_model::{Digest, Explanation, Moment, Time};
use epzilla_sql::plan::{Closing, Logic, Lookup, Operator, Plan, Step};

use super::{Note, Places, Source, Sources, Trace, is_exists, words};

/// An explanation follows no further rows once it has followed this many.
const MOST_ROWS: usize = 2000;
/// A list within a list shows this many rows at each end.
const INNER_ROWS_AT_EACH_END: usize = 2;

#[derive(Default)]
pub struct Provenance {
    pub explanation: Explanation,
    /// The rows that the lines rest on. They are complete if the trace has watched all of these.
    pub rows: BTreeSet<Digest>,
}

impl Trace<'_> {
    /// For the alert with this lineage.
    pub fn provenance(&self, lineage: Digest, places: Places) -> Provenance {
        let mut walk = Walk { trace: self, places, found: Provenance::default(), depth: 0, lists: 0, followed: 0 };
        if let Some(alert) = self.alerts.get(&lineage) {
            let time = alert.time.map(|time| format!(" at {time}")).unwrap_or_default();
            walk.line(format!("{} fired{time}, with the id {}", alert.trigger.name, alert.id()));
            walk.line(format!("  {}", words::row(&alert.trigger.columns, &alert.row)));
            walk.line(String::new());
        }
        walk.follow(&self.trigger().plan, lineage, "event");
        if walk.followed > MOST_ROWS {
            walk.line(format!("... only the first {MOST_ROWS} rows behind the alert are shown"));
        }
        walk.found
    }
}

struct Walk<'a> {
    trace: &'a Trace<'a>,
    places: Places<'a>,
    found: Provenance,
    depth: usize,
    /// How many lists of rows are open.
    lists: usize,
    followed: usize,
}

impl Walk<'_> {
    fn line(&mut self, text: String) {
        self.line_about(text, None);
    }

    fn line_about(&mut self, text: String, moment: Option<Moment>) {
        self.found.explanation.add(format!("{:indent$}{text}", "", indent = 2 * self.depth), moment);
    }

    fn under(&mut self, heading: String, body: impl FnOnce(&mut Self)) {
        self.line(heading);
        self.depth += 1;
        body(self);
        self.depth -= 1;
    }

    /// Explains one row of a step. `role` says what the row is to its reader.
    fn follow(&mut self, plan: &Plan, lineage: Digest, role: &str) {
        self.followed += usize::from(!matches!(plan.step, Step::Select { .. }));
        if self.followed > MOST_ROWS {
            return;
        }
        self.found.rows.insert(lineage);
        let trace = self.trace;
        if !trace.tracer.watches(lineage) {
            return;
        }
        let source = trace.sources(plan, lineage).and_then(|sources| sources.iter().next());
        let before = source.map_or(lineage, |source| source.stamp.rank.lineage);
        match &plan.step {
            Step::Scan { .. } => {
                let event = trace.event(lineage, self.places).unwrap_or_default();
                self.line_about(format!("{role}: {event}"), trace.moment(lineage, role));
            }
            Step::Read(signature) => {
                let definition = trace.subject.definition(&signature.name);
                let row = trace.row(plan, lineage).map(|(_, values)| words::row(&signature.columns, &values));
                let heading = format!("{role}: from {}: {}", words::definition(definition), row.unwrap_or_default());
                self.under(heading, |walk| walk.follow(&definition.plan, lineage, "event"));
            }
            Step::Select { .. } | Step::Union | Step::Hop { .. } | Step::Unnest { .. } => {
                self.follow(&plan.inputs[trace.branch(plan, lineage).unwrap_or(0)], before, role);
            }
            Step::Lookup(lookup) => {
                self.follow(&plan.inputs[0], before, role);
                self.beside(role, |walk| walk.line(trace.table_row(plan, lookup, lineage)));
            }
            Step::Stateful(operator) => self.operator(plan, operator, lineage, role),
        }
    }

    /// For what was added to a row. It stands below the row if that is one among others.
    fn beside(&mut self, role: &str, body: impl FnOnce(&mut Self)) {
        let indent = usize::from(role != "event");
        self.depth += indent;
        body(self);
        self.depth -= indent;
    }

    fn operator(&mut self, plan: &Plan, operator: &Operator, lineage: Digest, role: &str) {
        let (trace, first) = (self.trace, &plan.inputs[0]);
        let Some(sources) = trace.sources(plan, lineage) else {
            self.follow(first, lineage, role);
            if let Some(absence) = trace.absence(plan, lineage) {
                let moment =
                    |time| Moment { line: 0, role: "deadline".into(), time: Some(time), stream: None, record: None };
                self.beside(role, |walk| walk.line_about(absence, trace.deadline(plan, lineage).map(moment)));
            }
            return;
        };
        let count = words::rows(sources.count());
        let prefix = if role == "event" { String::new() } else { format!("{role}: ") };
        match (&operator.logic, plan.inputs.get(1)) {
            (logic @ (Logic::Sliding(_) | Logic::Framed(_)), _) => {
                self.follow(first, lineage, role);
                let heading = match logic {
                    Logic::Sliding(_) => format!("its window functions also read {count}"),
                    _ => format!("its window functions' partition had {count} by then"),
                };
                self.beside(role, |walk| walk.under(heading, |walk| walk.list(first, sources)));
            }
            (Logic::Fill(_), _) => {
                let row = trace.row(plan, lineage).map(|(_, values)| words::row(&plan.names(), &values));
                self.under(format!("{prefix}an empty window: {}", row.unwrap_or_default()), |walk| {
                    walk.list(first, sources)
                });
            }
            (_, Some(second)) => {
                let mut rows = sources.iter();
                rows.next().into_iter().for_each(|left| self.follow(first, left.stamp.rank.lineage, role));
                let partner = if is_exists(plan) { "witness" } else { "joined with" };
                self.beside(role, |walk| rows.for_each(|right| walk.source(second, right, partner)));
                if let left_out @ 1.. = sources.count() - sources.iter().count() as u64 {
                    self.beside(role, |walk| walk.line(format!("... {} not shown", words::rows(left_out))));
                }
            }
            (logic, None) => {
                let kind = match logic {
                    Logic::Grouping(grouping) if matches!(grouping.closing, Closing::Session { .. }) => "session",
                    Logic::Grouping(_) => "window",
                    _ => "match",
                };
                let row = trace.row(plan, lineage).map(|(_, values)| words::row(&plan.names(), &values));
                let heading = format!("{prefix}a {kind} of {count}: {}", row.unwrap_or_default());
                self.under(heading, |walk| walk.list(first, sources));
            }
        }
    }

    fn source(&mut self, input: &Plan, source: &Source, role: &str) {
        self.follow(input, source.stamp.rank.lineage, source.label.as_deref().unwrap_or(role));
    }

    fn list(&mut self, input: &Plan, sources: &Sources) {
        let all: Vec<_> = sources.iter().collect();
        let (mut head, mut tail) = all.split_at(sources.first.len());
        if self.lists > 0 && all.len() > 2 * INNER_ROWS_AT_EACH_END {
            head = &head[..head.len().min(INNER_ROWS_AT_EACH_END)];
            tail = &tail[tail.len().saturating_sub(INNER_ROWS_AT_EACH_END)..];
        }
        let left_out = sources.count() - (head.len() + tail.len()) as u64;
        self.lists += 1;
        head.iter().for_each(|source| self.source(input, source, "row"));
        if left_out > 0 {
            self.line(format!("... {} not shown", words::rows(left_out)));
        }
        tail.iter().for_each(|source| self.source(input, source, "row"));
        self.lists -= 1;
    }
}

impl Trace<'_> {
    /// What a lookup met for the row that it gave.
    pub(super) fn table_row(&self, plan: &Plan, lookup: &Lookup, lineage: Digest) -> String {
        let table = &lookup.index.table;
        let met = self.notes(plan, lineage).iter().find_map(|note| match note {
            Note::Met(values) => Some(format!("row of table {table}: {}", words::row(&lookup.table_names, values))),
            _ => None,
        });
        met.unwrap_or_else(|| format!("no row of table {table} matches"))
    }

    fn deadline(&self, plan: &Plan, lineage: Digest) -> Option<Time> {
        self.notes(plan, lineage).iter().find_map(|note| if let Note::Unmatched(time) = note { *time } else { None })
    }

    /// For a row to which an operator with two inputs joined nothing.
    pub(super) fn absence(&self, plan: &Plan, lineage: Digest) -> Option<String> {
        plan.inputs.get(1)?;
        let deadline = self.deadline(plan, lineage).map(|deadline| format!(" came by the deadline, {deadline}"));
        Some(format!(
            "no {}{}",
            if is_exists(plan) { "witness" } else { "partner" },
            deadline.unwrap_or(" was found".into())
        ))
    }
}
