//! From a client to any dispatcher: changes to streams, tables, views and triggers.

use epzilla_model::Name;
use serde::{Deserialize, Serialize};

/// `Invalid` carries every mistake, rendered. `Busy` says that it waits for its barrier: ask again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Apply {
    /// The same in every retry.
    pub id: u128,
    pub owner: String,
    pub files: Vec<RulesFile>,
    pub dry_run: bool,
    /// Drops the owner's definitions that the files do not have.
    pub prune: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RulesFile {
    pub name: String,
    pub text: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Applied {
    pub outcomes: Vec<Outcome>,
    /// How many `INSERT` and `DELETE` statements ran.
    pub table_changes: usize,
    /// Each is rendered.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub kind: Kind,
    pub name: Name,
    pub effect: Effect,
    /// Its windows and waits, a table's rows, or a stream's clock.
    pub loses_state: bool,
    /// What it reads that has changed, if its own text has not.
    pub because_of: Option<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Stream,
    Table,
    View,
    Trigger,
    Sink,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effect {
    Created,
    Replaced,
    /// Changed and keeps its state: a stream with more columns, or a trigger with other labels.
    Updated,
    Unchanged,
    Dropped,
}
