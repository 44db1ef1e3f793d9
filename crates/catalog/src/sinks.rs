//! The catalog's rows about sinks. They are stored, like the others.

use epzilla_model::{Name, Position};
use serde::{Deserialize, Serialize};

use std::collections::BTreeMap;

use epzilla_common::Cursor;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sink {
    pub name: Name,
    pub owner: String,
    pub text: String,
    /// By their names in lower case. `None` in a row of release 0.1.0.
    pub options: Option<BTreeMap<String, String>>,
    /// The edition that created it.
    pub created: u64,
}

/// How far a sink has come. The state machine keeps one for each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    pub sink: Name,
    /// As in its `Sink`.
    pub created: u64,
    /// All its alerts before this have been delivered. Unlike the cursor, it outlives a restore.
    pub position: Position,
    pub cursor: Option<Cursor>,
    pub delivered: u64,
}
