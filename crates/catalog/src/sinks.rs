//! The catalog's rows about sinks. They are stored, like the others.

use epzilla_model::{Digest, Name, Position};
use serde::{Deserialize, Serialize};

use epzilla_common::Cursor;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sink {
    pub name: Name,
    pub owner: String,
    pub text: String,
    /// Of its options.
    pub version: Digest,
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
