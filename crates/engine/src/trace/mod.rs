//! Explains alerts, and the lack of them, from what the network itself did.
//!
//! A `Replay` runs one trigger over the log with a `Tracer`, which records a few watched rows. The `Trace` that it
//! leaves is read along the plan: back from an alert to its events, or forward from an event to what became of it.

mod outcome;
mod provenance;
pub mod question;
mod replay;
mod subject;
mod tracer;
mod words;

use std::collections::BTreeMap;

use epzilla_model::{Alert, Digest, Moment, Name, Origin, Time, Value};
use epzilla_sql::plan::{JoinKind, Logic, Plan, Step};
use epzilla_sql::{Definition, Program};
pub use provenance::Provenance;
pub use replay::{Event, Replay, Watch, events};
pub use subject::{StreamColumn, Subject};
pub(crate) use tracer::{Note, SOURCES_AT_EACH_END, Source, Sources, Tracer};
pub use words::record;

use crate::HashMap;
use crate::network::identity;

/// Of a record that a `Moment` holds.
const MOST_RECORD_BYTES: usize = 4 << 10;

/// Names the file and line of an event.
pub type Places<'a> = &'a dyn Fn(Origin) -> String;

/// What one replay found out about the watched rows, each by its lineage.
pub struct Trace<'a> {
    subject: &'a Subject<'a>,
    tracer: Tracer,
    events: HashMap<Digest, Recorded>,
    alerts: HashMap<Digest, Alert>,
    /// Why some of those were not given.
    excuses: HashMap<Digest, &'static str>,
    /// At the end of the log.
    watermarks: BTreeMap<Name, Time>,
}

struct Recorded {
    stream: Name,
    origin: Origin,
    time: Option<Time>,
    is_ahead: bool,
    watermark: Time,
    values: Vec<Value>,
    unreadable: Vec<usize>,
    text: String,
}

impl<'a> Trace<'a> {
    /// The event's place and its text.
    pub fn event(&self, lineage: Digest, places: Places) -> Option<String> {
        let event = self.events.get(&lineage)?;
        Some(format!("{}  {}", places(event.origin), words::record(&event.text)))
    }

    fn moment(&self, lineage: Digest, role: &str) -> Option<Moment> {
        let Recorded { stream, time, text, .. } = self.events.get(&lineage)?;
        let record = Some(text).filter(|text| text.len() <= MOST_RECORD_BYTES).cloned();
        Some(Moment { line: 0, role: role.into(), time: *time, stream: Some(stream.clone()), record })
    }

    fn program(&self) -> &'a Program {
        self.subject.program
    }

    fn trigger(&self) -> &'a Definition {
        self.subject.trigger
    }

    fn notes(&self, plan: &Plan, lineage: Digest) -> &[Note] {
        self.tracer.notes.get(&(identity(plan, 0), lineage)).map_or(&[], Vec::as_slice)
    }

    /// Those of the operator, which sliding windows of several lengths may share.
    fn notes_of_history(&self, plan: &Plan, lineage: Digest) -> &[Note] {
        self.tracer.notes.get(&(crate::state_identity(plan.id, 0), lineage)).map_or(&[], Vec::as_slice)
    }

    fn sources(&self, plan: &Plan, lineage: Digest) -> Option<&Sources> {
        self.notes(plan, lineage).iter().find_map(|note| if let Note::MadeFrom(all) = note { Some(all) } else { None })
    }

    /// The input of a union from which a row came.
    fn branch(&self, plan: &Plan, lineage: Digest) -> Option<usize> {
        self.notes(plan, lineage).iter().find_map(|note| if let Note::Branch(at) = note { Some(*at) } else { None })
    }

    /// The row's time and values, if the step gave it.
    fn row(&self, plan: &Plan, lineage: Digest) -> Option<(Time, Vec<Value>)> {
        match &plan.step {
            Step::Read(signature) => self.row(&self.subject.definition(&signature.name).plan, lineage),
            Step::Scan { stream, columns } => {
                let event = self.events.get(&lineage).filter(|event| event.stream == *stream)?;
                let schema = self.program().schema(stream)?;
                let values = columns.iter().map(|name| Some(event.values[schema.column(name)?].clone()));
                Some((event.time.unwrap_or(Time::START), values.collect::<Option<_>>()?))
            }
            _ => self.tracer.rows.get(&(identity(plan, 0), lineage)).cloned(),
        }
    }

    /// The column of a scan for which it does not see the event.
    fn unreadable<'p>(&self, stream: &Name, columns: &'p [Name], lineage: Digest) -> Option<&'p Name> {
        let (event, schema) = (self.events.get(&lineage)?, self.program().schema(stream)?);
        let is_unreadable = |name: &&Name| schema.column(name).is_some_and(|at| event.unreadable.contains(&at));
        columns.iter().find(is_unreadable).filter(|_| event.stream == *stream)
    }
}

fn is_exists(plan: &Plan) -> bool {
    match &plan.step {
        Step::Lookup(lookup) => lookup.kind == JoinKind::Exists && lookup.summary.is_none(),
        Step::Stateful(operator) => {
            matches!(&operator.logic, Logic::Join(join) if join.kind == JoinKind::Exists && join.summary.is_none())
        }
        _ => false,
    }
}
