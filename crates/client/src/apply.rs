//! A change to the system's definitions, and what came of it.

use std::fmt;

use epzilla_model::Name;
use epzilla_protocol::definitions as wire;

const DEFAULT_OWNER: &str = "default";

/// SQL for [`Client::apply`](crate::Client::apply). It takes effect whole or not at all.
///
/// ```
/// use epzilla_client::Apply;
///
/// let rules = "CREATE TRIGGER big AS SELECT * FROM payments WHERE amount > 500";
/// let apply = Apply::new().sql("fraud.sql", rules).owner("fraud").prune(true);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Apply {
    files: Vec<wire::RulesFile>,
    owner: Option<String>,
    dry_run: bool,
    prune: bool,
}

impl Apply {
    /// Without any statement yet. The owner is the one to which the client's token is limited, or else `default`.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds statements. Errors and warnings give `name` as their file.
    pub fn sql(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.files.push(wire::RulesFile { name: name.into(), text: text.into() });
        self
    }

    /// Whose definitions these are.
    pub fn owner(self, owner: impl Into<String>) -> Self {
        Self { owner: Some(owner.into()), ..self }
    }

    /// Only reports what would happen.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    /// Also drops the owner's definitions that the statements do not have.
    pub fn prune(self, prune: bool) -> Self {
        Self { prune, ..self }
    }

    /// `tokens_owner` is the one to which the caller's token is limited.
    pub(crate) fn request(self, id: u128, tokens_owner: Option<String>) -> wire::Apply {
        let Self { files, owner, dry_run, prune } = self;
        wire::Apply { id, owner: owner.or(tokens_owner).unwrap_or_else(|| DEFAULT_OWNER.into()), files, dry_run, prune }
    }
}

/// What an apply did, or in a dry run would do.
#[derive(Clone, Debug)]
pub struct Applied {
    outcomes: Vec<Outcome>,
    table_changes: usize,
    warnings: Vec<String>,
}

impl Applied {
    pub(crate) fn of(applied: wire::Applied) -> Self {
        let wire::Applied { outcomes, table_changes, warnings } = applied;
        Self { outcomes: outcomes.into_iter().map(Outcome).collect(), table_changes, warnings }
    }

    /// One for each definition that was named or affected.
    pub fn outcomes(&self) -> &[Outcome] {
        &self.outcomes
    }

    /// How many `INSERT` and `DELETE` statements ran.
    pub fn table_changes(&self) -> usize {
        self.table_changes
    }

    /// Each is several lines of text for people, with its place in the SQL.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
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
        match self.0.kind {
            wire::Kind::Stream => DefinitionKind::Stream,
            wire::Kind::Table => DefinitionKind::Table,
            wire::Kind::View => DefinitionKind::View,
            wire::Kind::Trigger => DefinitionKind::Trigger,
            wire::Kind::Sink => DefinitionKind::Sink,
        }
    }

    /// What became of it.
    pub fn effect(&self) -> Effect {
        match self.0.effect {
            wire::Effect::Created => Effect::Created,
            wire::Effect::Replaced => Effect::Replaced,
            wire::Effect::Updated => Effect::Updated,
            wire::Effect::Unchanged => Effect::Unchanged,
            wire::Effect::Dropped => Effect::Dropped,
        }
    }

    /// Whether it loses its windows and waits, a table its rows, or a stream its clock.
    pub fn loses_state(&self) -> bool {
        self.0.loses_state
    }

    /// What it reads that has changed, if its own text has not.
    pub fn because_of(&self) -> Option<&str> {
        self.0.because_of.as_ref().map(Name::as_str)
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
}

impl fmt::Display for DefinitionKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Stream => "stream",
            Self::Table => "table",
            Self::View => "view",
            Self::Trigger => "trigger",
            Self::Sink => "sink",
        })
    }
}

/// What an apply does to a definition. It is shown in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Effect {
    /// It is new.
    Created,
    /// It, or something that it reads, has changed, and it starts anew.
    Replaced,
    /// It has changed and keeps its state: a stream with more columns, or a trigger with other labels.
    Updated,
    /// It is as it was.
    Unchanged,
    /// It is gone.
    Dropped,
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
