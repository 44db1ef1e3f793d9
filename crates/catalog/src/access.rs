//! The catalog's rows about tokens: which are revoked, and what each has done.

use epzilla_common::LogIndex;
use epzilla_common::security::Grant;
use epzilla_model::Time;
use serde::{Deserialize, Serialize};

use super::{Catalog, Key};

/// A holder whose token is refused.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revoked {
    pub holder: String,
}

impl Revoked {
    pub fn check(catalog: &Catalog, Grant { holder, .. }: &Grant) -> Result<(), String> {
        match catalog.get::<Self>(Key::Token(holder.clone(), 0)) {
            Some(_) => Err(format!("the token of `{holder}` has been revoked")),
            None => Ok(()),
        }
    }
}

/// Something that a client has asked for, and that is recorded if it takes effect.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Act {
    /// The holder. It is empty in a system without credentials.
    pub token: String,
    /// The command, such as `apply`.
    pub action: String,
    pub detail: String,
}

/// A line of the audit trail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Audited {
    /// Counts the acts of its token.
    pub nth: u64,
    /// Of the entry that did it.
    pub index: LogIndex,
    pub time: Time,
    pub act: Act,
}
