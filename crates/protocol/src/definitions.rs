//! From a client to any dispatcher: changes to streams, tables, views and triggers.

use epzilla_catalog::Gap;
use epzilla_model::{Name, Time};
use serde::{Deserialize, Serialize};

/// `Invalid` carries every mistake, rendered. `Busy` says that it waits for its barrier: ask again.
/// `Gone` says that it is no longer what its dry run has shown.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Apply {
    /// The same in every retry.
    pub id: u128,
    pub owner: String,
    pub files: Vec<RulesFile>,
    pub dry_run: bool,
    /// Whether a dry run is to list its `changes`, for which it must work out the whole apply.
    #[serde(default)]
    pub shows_changes: bool,
    /// Drops the owner's definitions that the files do not have.
    pub prune: bool,
    pub allows_state_loss: bool,
    /// The `fingerprint` of a dry run, which it must still have.
    pub expects: Option<String>,
    /// In place of files.
    pub rollback: Option<Rollback>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rollback {
    /// All of the owner's, if there are none.
    pub names: Vec<Name>,
    /// They become what they were after this edition. Without one, their last change is undone.
    pub to: Option<u64>,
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
    /// How many rows the files no longer insert.
    pub retracted_rows: usize,
    /// `None` if nothing has changed.
    pub edition: Option<u64>,
    /// Of the request, and of the live definitions that it concerns. Empty for a retry of what has taken effect.
    pub fingerprint: String,
    /// Each is rendered.
    pub warnings: Vec<String>,
    /// As the history would have them, if a dry run has asked for that.
    #[serde(default)]
    pub changes: Vec<Changed>,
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
    /// Of a view or trigger that is created or replaced, and keeps state.
    pub state: Option<StateFrom>,
    pub gap: Option<Gap>,
    /// `Time::END` until it is resumed.
    pub paused_until: Option<Time>,
    /// Of a trigger that is dropped, if its nodes have said.
    pub discards: Option<Pending>,
}

impl Outcome {
    pub fn new(kind: Kind, name: Name, effect: Effect) -> Self {
        Self {
            kind,
            name,
            effect,
            loses_state: false,
            because_of: None,
            state: None,
            gap: None,
            paused_until: None,
            discards: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StateFrom {
    /// Its predecessor, or the views that it reads.
    Kept,
    Log,
    Nothing,
}

/// What could still give rows without another event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pending {
    pub deadlines: u64,
    pub waiting_rows: u64,
}

/// The newest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GetHistory {
    /// Only the applies that have changed it, each with only that change.
    pub name: Option<Name>,
    pub owner: Option<String>,
    /// An edition.
    pub before: Option<u64>,
    pub limit: usize,
}

/// One apply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    pub edition: u64,
    pub time: Time,
    pub token: Option<String>,
    pub owner: String,
    pub changes: Vec<Changed>,
    /// How many more there are.
    pub unlisted: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Changed {
    pub kind: Kind,
    pub name: Name,
    pub effect: Effect,
    /// Whether it is paused afterwards, if that has changed.
    pub pauses: Option<bool>,
    /// Its SQL, a table's with the statements that fill it.
    pub before: Option<String>,
    pub after: Option<String>,
    /// A unified one. It is empty if the SQL is the same.
    pub diff: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Stream,
    Table,
    View,
    Trigger,
    Sink,
    Function,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effect {
    Created,
    Replaced,
    /// Changed and still the same: a stream with more columns, or a trigger with other labels.
    Updated,
    Unchanged,
    Dropped,
}
