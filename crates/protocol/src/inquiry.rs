//! Questions that take a pass over the retained log. Any dispatcher plans one, and a node computes it in the background.
//!
//! The client then polls for the findings, through any dispatcher. An inquiry that nobody polls is given up.

use std::sync::Arc;

use epzilla_alerts::Row;
use epzilla_catalog::{Barrier, Catalog, Input, LogStart};
use epzilla_common::MemberId;
use epzilla_model::{Digest, Explanation, Micros, Name, Position, Signature, Time, Type, Value};
use serde::{Deserialize, Serialize};

use crate::definitions::RulesFile;
use crate::log::TableStatement;

/// `Invalid` carries every mistake, rendered. `Busy` says that all nodes have as many as they take.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inquire {
    /// Random, and the same in every retry. Whoever knows it may read the findings.
    pub id: u128,
    pub question: Question,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Question {
    Query(Query),
    Why(Why),
}

/// If one of `queries` ends with a bare query, only those run. Otherwise it is a back-test of the triggers in all texts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Query {
    pub files: Vec<RulesFile>,
    pub queries: Vec<RulesFile>,
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// Whether time ends with the log. By default it does for a bare query.
    pub closes: Option<bool>,
    /// The most rows.
    pub limit: Option<u64>,
    /// Gives the last rows in place of the first, the very last one at the front.
    #[serde(default)]
    pub newest_first: bool,
}

/// As the arguments of `epzilla why`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Why {
    pub trigger: Name,
    pub id: Option<String>,
    pub keys: Vec<String>,
    /// With an id, the alert's time if that is known.
    pub at: Option<Time>,
    pub within: Option<Micros>,
    /// Asks about the version that was live after this edition.
    pub edition: Option<u64>,
    /// With an id, what the alert log has of that alert.
    #[serde(default)]
    pub given: Option<Given>,
}

/// Late events can change a row after its alert, so an id alone does not say which values are to be explained.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Given {
    pub row: Row,
    /// Such an alert may have a new id, if its row had been withdrawn before.
    pub is_late: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Opened {
    pub node: MemberId,
    /// Of a query: what its rows name by number.
    pub triggers: Vec<Arc<Signature>>,
    /// Of the columns of each of those.
    pub types: Vec<Arc<[Type]>>,
    pub is_back_test: bool,
    /// About the SQL, each rendered.
    pub warnings: Vec<String>,
    /// About the retained history, in sentences.
    pub notes: Vec<String>,
    /// Whether that is too short for what was asked.
    pub is_short: bool,
}

/// A long poll. `Gone` if the inquiry has been given up, and `Invalid` if it has failed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReadFindings {
    pub id: u128,
    pub node: MemberId,
    /// How many rows the caller has.
    pub offset: u64,
    /// Ends the inquiry instead.
    pub cancels: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Findings {
    pub rows: Vec<FoundRow>,
    /// The share of the present pass that is done.
    pub progress: f64,
    /// Only with the last rows.
    pub conclusion: Option<Conclusion>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FoundRow {
    pub trigger: usize,
    pub time: Option<Time>,
    pub lineage: Digest,
    pub values: Vec<Value>,
    /// In a back-test.
    pub change: Option<RowChange>,
}

/// Against the live version of its trigger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RowChange {
    Kept,
    Gained,
    Lost,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Conclusion {
    /// The answer to a why.
    pub explanation: Explanation,
    /// How many rows have failed, and the first few messages.
    pub rejects: u64,
    pub reject_messages: Vec<String>,
    /// Whether there are more rows than the limit.
    pub is_cut: bool,
}

/// From a dispatcher to a node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StartInquiry {
    pub id: u128,
    /// It reads the log up to here.
    pub end: Position,
    /// The latest complete one.
    pub checkpoint: Option<Barrier>,
    pub task: Task,
}

/// From a dispatcher to a node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TakeFindings(pub ReadFindings);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Task {
    Query(Box<QueryTask>),
    /// The first version that has an answer gives it.
    Why {
        versions: Vec<Version>,
        question: Why,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QueryTask {
    /// Rows name the triggers of `tried` by their place, and those of `live` after them.
    pub tried: Rules,
    /// What a back-test compares with.
    pub live: Option<Rules>,
    /// They are made to the tables' present rows, which then stand for all time.
    pub table_changes: Vec<TableStatement>,
    /// A table whose rows `tried` reads as a stream's events.
    pub scanned: Option<Input>,
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub closes: bool,
    pub limit: u64,
    #[serde(default)]
    pub newest_first: bool,
}

/// Triggers, and the part of the log that they need.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rules {
    pub catalog: Catalog,
    pub triggers: Vec<Name>,
    pub start: LogStart,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Version {
    pub rules: Rules,
    /// Sentences that go with its answer.
    pub remarks: Vec<String>,
    /// What the retained log lacks for it, which may explain the lack of one.
    pub shortfall: Option<String>,
}
