//! From a subscriber to any accumulator.

use std::fmt;
use std::str::FromStr;

use bytes::Bytes;
use epzilla_model::{Name, Position};
use serde::{Deserialize, Serialize};

use crate::{SystemId, requests};

requests! { ReadAlerts as "alerts.read" needs Subscribe => AlertPage; }

/// A long poll. `Gone` for a cursor that has expired here, `Invalid` for one of another system or past the log's end.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ReadAlerts {
    pub from: Start,
    /// Rejects in place of alerts.
    pub rejects: bool,
    /// Only these, unless there are none.
    pub names: Vec<Name>,
    pub owner: Option<Name>,
    pub sink: Option<Name>,
    /// Answers without waiting if the page's frontier is at least this.
    pub enough: Option<Position>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub enum Start {
    /// The first that is still kept.
    #[default]
    Oldest,
    /// The first at or after this position.
    Position(Position),
    After(Cursor),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AlertPage {
    /// Each with the `count` of the cursor that resumes after it.
    pub items: Vec<(u64, Bytes)>,
    /// Where to go on, also past what the filter left out.
    pub next: Cursor,
    /// Everything before this position is before `next`.
    pub frontier: Position,
}

/// A place in the alert log, which is the same at every accumulator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Cursor {
    pub system: SystemId,
    /// The alerts and rejects before it, since the system began.
    pub count: u64,
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}-{}", self.system.0, self.count)
    }
}

impl FromStr for Cursor {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.split_once('-').filter(|(system, _)| system.len() == 16);
        let cursor = parts.and_then(|(system, count)| {
            Some(Self { system: SystemId(u64::from_str_radix(system, 16).ok()?), count: count.parse().ok()? })
        });
        cursor.ok_or_else(|| format!("`{text}` is not a cursor; one looks like 5c0f1e7a9b3d42c6-17"))
    }
}
