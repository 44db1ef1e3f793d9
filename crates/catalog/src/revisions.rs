//! The catalog's rows about what the definitions were before.

use epzilla_model::{Micros, Name, Time};
use serde::{Deserialize, Serialize};

use super::Record;

/// One apply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revised {
    pub edition: u64,
    /// The last edition before it in which the owner may have changed something.
    pub previous: u64,
    pub time: Time,
    pub token: Option<String>,
    pub owner: String,
    pub priors: Vec<Prior>,
    /// About what it takes.
    pub bytes: u64,
    /// The longest bounded one among them.
    pub reach: Micros,
}

/// A definition as it was before an apply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prior {
    pub name: Name,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_sink: bool,
    /// `None` if there was none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub row: Option<Record>,
    /// The statements that came with a table's declaration.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filling: Option<String>,
    /// Of a trigger that ended there: about the time of the last rows that were its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Time>,
}
