//! From an operator to any dispatcher: revoking tokens, and the audit trail.

use epzilla_common::LogIndex;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Revoke {
    pub holder: String,
    pub undo: bool,
}

/// Gives the next acts, and none at the end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListActs {
    /// The `index` of the last that the caller has.
    pub after: Option<LogIndex>,
    #[serde(default)]
    pub newest_first: bool,
    /// Only those of this holder.
    pub token: Option<String>,
}
