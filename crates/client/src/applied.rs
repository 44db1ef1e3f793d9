//! What came of an apply.

use std::fmt;
use std::time::SystemTime;

use epzilla_model::{Name, Time};
use epzilla_protocol::definitions as wire;

use crate::time;

/// What an apply did, or in a dry run would do.
#[derive(Clone, Debug)]
pub struct Applied {
    outcomes: Vec<Outcome>,
    rest: wire::Applied,
}

impl Applied {
    pub(crate) fn of(mut applied: wire::Applied) -> Self {
        Self { outcomes: applied.outcomes.drain(..).map(Outcome).collect(), rest: applied }
    }

    /// One for each definition that was named or affected.
    pub fn outcomes(&self) -> &[Outcome] {
        &self.outcomes
    }

    /// How many `INSERT` and `DELETE` statements ran.
    pub fn table_changes(&self) -> usize {
        self.rest.table_changes
    }

    /// How many table rows are removed because the statements no longer insert them.
    pub fn retracted_rows(&self) -> usize {
        self.rest.retracted_rows
    }

    /// Its number in the [history](crate::Client::history). `None` if nothing has changed.
    pub fn edition(&self) -> Option<u64> {
        self.rest.edition
    }

    /// Stands for the statements and the live definitions that they concern. Pass that of a dry run to
    /// [`Apply::if_unchanged`](crate::Apply::if_unchanged).
    pub fn fingerprint(&self) -> &str {
        &self.rest.fingerprint
    }

    /// Each is several lines of text for people, with its place in the SQL.
    pub fn warnings(&self) -> &[String] {
        &self.rest.warnings
    }
}

/// What became of one definition.
#[derive(Clone, Debug)]
pub struct Outcome(wire::Outcome);

impl Outcome {
    /// The definition's name.
    pub fn name(&self) -> &str {
        self.0.name.as_str()
    }

    /// What it defines.
    pub fn kind(&self) -> DefinitionKind {
        DefinitionKind::of(self.0.kind)
    }

    /// What became of it.
    pub fn effect(&self) -> Effect {
        Effect::of(self.0.effect)
    }

    /// Whether it loses its windows and waits, a table its rows, or a stream its clock.
    pub fn loses_state(&self) -> bool {
        self.0.loses_state
    }

    /// What it reads that has changed, if its own text has not.
    pub fn because_of(&self) -> Option<&str> {
        self.0.because_of.as_ref().map(Name::as_str)
    }

    /// Where a new or replaced view or trigger gets its state. `None` if it keeps none.
    pub fn state_source(&self) -> Option<StateSource> {
        self.0.state.map(|state| match state {
            wire::StateFrom::Kept => StateSource::Kept,
            wire::StateFrom::Log => StateSource::Log,
            wire::StateFrom::Nothing => StateSource::Nothing,
        })
    }

    /// Whether it reaches further back than the events that it can be given.
    pub fn lacks_history(&self) -> bool {
        self.0.gap.is_some()
    }

    /// The event time after which that makes no difference, if there is one.
    pub fn complete_at(&self) -> Option<SystemTime> {
        self.0.gap?.until.and_then(time::to_std)
    }

    /// Whether it is a trigger that gives no alerts for now.
    pub fn is_paused(&self) -> bool {
        self.0.paused_until.is_some()
    }

    /// When its pause ends by itself.
    pub fn resumes_at(&self) -> Option<SystemTime> {
        self.0.paused_until.filter(|until| *until != Time::END).and_then(time::to_std)
    }

    /// How many open windows and deadlines a dropped trigger takes along. `None` if its nodes have not said.
    pub fn discarded_deadlines(&self) -> Option<u64> {
        self.0.discards.map(|pending| pending.deadlines)
    }

    /// The same for its events that still wait for the watermark.
    pub fn discarded_events(&self) -> Option<u64> {
        self.0.discards.map(|pending| pending.waiting_rows)
    }
}

/// Where a view or trigger gets its state. It is shown in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StateSource {
    /// From the version before it, or from the views that it reads.
    Kept,
    /// From the retained events.
    Log,
    /// It starts empty.
    Nothing,
}

impl fmt::Display for StateSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Kept => "kept",
            Self::Log => "log",
            Self::Nothing => "nothing",
        })
    }
}

/// What a definition defines. It is shown in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DefinitionKind {
    /// `CREATE STREAM`
    Stream,
    /// `CREATE TABLE`
    Table,
    /// `CREATE VIEW`
    View,
    /// `CREATE TRIGGER`
    Trigger,
    /// `CREATE SINK`
    Sink,
    /// `CREATE FUNCTION`.
    Function,
}

impl DefinitionKind {
    pub(crate) fn of(kind: wire::Kind) -> Self {
        match kind {
            wire::Kind::Stream => Self::Stream,
            wire::Kind::Table => Self::Table,
            wire::Kind::View => Self::View,
            wire::Kind::Trigger => Self::Trigger,
            wire::Kind::Sink => Self::Sink,
            wire::Kind::Function => Self::Function,
        }
    }
}

impl fmt::Display for DefinitionKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Stream => "stream",
            Self::Table => "table",
            Self::View => "view",
            Self::Trigger => "trigger",
            Self::Sink => "sink",
            Self::Function => "function",
        })
    }
}

/// What an apply does to a definition. It is shown in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Effect {
    /// It is new.
    Created,
    /// It, or something that it reads, has changed, and a new version takes over.
    Replaced,
    /// It has changed and keeps its state: a stream with more columns, or a trigger with other labels.
    Updated,
    /// It is as it was.
    Unchanged,
    /// It is gone.
    Dropped,
}

impl Effect {
    pub(crate) fn of(effect: wire::Effect) -> Self {
        match effect {
            wire::Effect::Created => Self::Created,
            wire::Effect::Replaced => Self::Replaced,
            wire::Effect::Updated => Self::Updated,
            wire::Effect::Unchanged => Self::Unchanged,
            wire::Effect::Dropped => Self::Dropped,
        }
    }
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Created => "created",
            Self::Replaced => "replaced",
            Self::Updated => "updated",
            Self::Unchanged => "unchanged",
            Self::Dropped => "dropped",
        })
    }
}
