//! From an operator to any dispatcher: changes to who is in the system.

use std::fmt;

use serde::{Deserialize, Serialize};

use epzilla_common::MemberId;

/// Gives a running member the place that its id had with another folder. `Busy` until it has caught up.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Replace {
    pub member: MemberId,
}

/// `Busy` until it is safe to stop. `Invalid` if the system cannot do without it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Drain {
    pub target: Target,
    pub undo: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Target {
    Member(MemberId),
    Cluster(String),
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Member(id) => id.fmt(f),
            Self::Cluster(name) => write!(f, "cluster {name}"),
        }
    }
}
