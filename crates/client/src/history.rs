//! Who has changed which definitions, and when.

use std::time::{SystemTime, UNIX_EPOCH};

use epzilla_protocol::definitions as wire;

use crate::{DefinitionKind, Effect, time};

const USUAL_LIMIT: usize = 20;

/// Which applies [`Client::history`](crate::Client::history) lists.
#[derive(Clone, Debug)]
#[must_use]
pub struct History(pub(crate) wire::GetHistory);

impl History {
    /// The last 20.
    pub fn latest() -> Self {
        Self(wire::GetHistory { limit: USUAL_LIMIT, ..wire::GetHistory::default() })
    }

    /// Only the changes of this definition.
    pub fn name(self, name: &str) -> Self {
        Self(wire::GetHistory { name: Some(name.into()), ..self.0 })
    }

    /// Only this owner's.
    pub fn owner(self, owner: &str) -> Self {
        Self(wire::GetHistory { owner: Some(owner.into()), ..self.0 })
    }

    /// Only those before this edition.
    pub fn before(self, edition: u64) -> Self {
        Self(wire::GetHistory { before: Some(edition), ..self.0 })
    }

    /// At most so many.
    pub fn limit(self, limit: usize) -> Self {
        Self(wire::GetHistory { limit, ..self.0 })
    }
}

/// One apply that has changed something.
#[derive(Clone, Debug)]
pub struct Revision {
    changes: Vec<Change>,
    rest: wire::Revision,
}

impl Revision {
    pub(crate) fn of(mut revision: wire::Revision) -> Self {
        Self { changes: revision.changes.drain(..).map(Change).collect(), rest: revision }
    }

    /// Its number, for [`Apply::rollback`](crate::Apply::rollback).
    pub fn edition(&self) -> u64 {
        self.rest.edition
    }

    /// When it took effect.
    pub fn time(&self) -> SystemTime {
        time::to_std(self.rest.time).unwrap_or(UNIX_EPOCH)
    }

    /// The name of the token that made it, in a system with credentials.
    pub fn token(&self) -> Option<&str> {
        self.rest.token.as_deref()
    }

    /// Whose definitions it has changed.
    pub fn owner(&self) -> &str {
        &self.rest.owner
    }

    /// One for each definition, up to a limit.
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// How many more there are. Ask for those by name.
    pub fn unlisted(&self) -> usize {
        self.rest.unlisted
    }
}

/// What one apply did to one definition.
#[derive(Clone, Debug)]
pub struct Change(wire::Changed);

impl Change {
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

    /// `true` if it was paused, and `false` if it was resumed.
    pub fn pauses(&self) -> Option<bool> {
        self.0.pauses
    }

    /// Its SQL before, unless it was created.
    pub fn before(&self) -> Option<&str> {
        self.0.before.as_deref()
    }

    /// Its SQL afterwards, unless it was dropped.
    pub fn after(&self) -> Option<&str> {
        self.0.after.as_deref()
    }

    /// A unified diff of the two.
    pub fn diff(&self) -> &str {
        &self.0.diff
    }
}
