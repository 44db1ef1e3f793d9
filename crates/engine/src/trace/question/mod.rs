//! Answers `epzilla why`: the events behind an alert, or what became of a key's events.
//!
//! Nothing is kept of the rows that are not asked about, so the log is read several times: once to find the alert or the
//! events, and then with the engine watching those.

mod alert;
mod key;
mod search;
mod silence;

use epzilla_model::{Alert, Chunk, Digest, Explanation, Micros, Name, Origin, Position, Time};
use epzilla_sql::did_you_mean;
pub use key::Keys;

use super::{Replay, Subject, Trace, Watch};
use crate::{Limits, TableRows, state_identity};

const NAMES_LISTED: usize = 10;

/// A question that has no answer as it is put.
pub struct Mistake {
    pub message: String,
    pub help: Option<String>,
}

impl Mistake {
    fn with_help(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { message: message.into(), help: Some(help.into()) }
    }
}

/// A log that can be read any number of times.
pub trait Log {
    type Error: From<Mistake>;

    fn read(&self, visit: &mut dyn FnMut(Passage)) -> Result<(), Self::Error>;

    /// Names the file and line of an event.
    fn place(&self, origin: Origin) -> String;

    fn limits(&self) -> Limits;

    /// Is given the shard that computes a pass.
    fn watch(&self) -> Option<crate::Watch> {
        None
    }
}

pub enum Passage<'a> {
    Chunk {
        chunk: &'a Chunk,
        text: &'a dyn Fn(Position) -> String,
        unreadable: Vec<Unreadable<'a>>,
        /// Why the rows that become final here have given no alert, if so.
        excuse: Option<&'static str>,
    },
    /// The operators with these plans have started cold here.
    Born(Vec<Digest>),
    /// From here on a table has these rows, or none.
    Table(&'a Name, Option<TableRows>),
}

/// A record that is no event.
pub struct Unreadable<'a> {
    /// Of the next event.
    pub before: Position,
    pub stream: &'a Name,
    pub origin: Origin,
    pub record: &'a str,
    pub message: &'a str,
}

pub struct Inquiry<'a, L> {
    pub subject: &'a Subject<'a>,
    pub log: &'a L,
}

impl<'a, L: Log> Inquiry<'a, L> {
    /// The events behind the one alert whose id starts so. The inner error has the number of the trigger's alerts, if
    /// none of them does.
    pub fn behind_alert(&self, prefix: &str) -> Result<Result<Explanation, u64>, L::Error> {
        alert::explain(self, prefix)
    }

    /// The events behind the first alert that passes the test, if any does.
    pub fn behind_first(&self, is_it: &dyn Fn(&Alert) -> bool) -> Result<Option<Explanation>, L::Error> {
        alert::explain_first(self, is_it)
    }

    /// What became of the events that have these keys, within a span of a time or else at the end.
    pub fn about_events(&self, keys: &Keys, at: Option<Time>, span: Option<Micros>) -> Result<Explanation, L::Error> {
        silence::explain(self, keys, at, span)
    }

    /// Runs the trigger, and shows each of its alerts to `seen`.
    fn replay(&self, watch: Watch, mut seen: impl FnMut(&Alert)) -> Result<Trace<'a>, L::Error> {
        let mut replay = Replay::new(self.subject, &self.log.limits(), watch);
        replay.shard().set_watch(self.log.watch());
        self.log.read(&mut |passage| match passage {
            Passage::Chunk { chunk, text, excuse, .. } => replay.apply(chunk, text, excuse, &mut seen),
            Passage::Born(plans) => replay.shard().empty_operators(plans.into_iter().map(|it| state_identity(it, 0))),
            Passage::Table(name, Some(rows)) => replay.shard().fill_table(name, Digest::of(name), rows),
            Passage::Table(name, None) => replay.shard().clear_table(name),
        })?;
        Ok(replay.finish())
    }
}

/// Help for a name that is not among `names`.
pub fn choices(name: &str, kind: &str, names: &[&str]) -> String {
    match did_you_mean(name, names) {
        Some(near) => format!("did you mean {near}?"),
        None if names.is_empty() => format!("there are no {kind}"),
        None if names.len() > NAMES_LISTED => format!("the {kind} are {}, ...", names[..NAMES_LISTED].join(", ")),
        None => format!("the {kind} are {}", names.join(", ")),
    }
}
