//! The catalog's rows about sinks. They are stored, like the others.

use std::collections::BTreeMap;
use std::fmt;

use bytes::Bytes;
use epzilla_common::Cursor;
use epzilla_model::{Name, Position, Time};
use serde::{Deserialize, Serialize};

use super::{Catalog, Key};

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
    /// The stretches of the alert log after the cursor in which it has nothing left to do, by their first and last count.
    #[serde(default)]
    pub settled: Vec<(u64, u64)>,
    #[serde(default)]
    pub silenced: u64,
    /// Of a chat, by a hash and the latest last: the incidents that it has seen open, and those of which a silence has
    /// kept an alert from it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub announced: Vec<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unannounced: Vec<u64>,
}

impl Delivery {
    /// Of a sink that is created at this position.
    pub fn new(sink: Name, created: u64, position: Position) -> Self {
        let (settled, announced, unannounced) = (Vec::new(), Vec::new(), Vec::new());
        Self { sink, created, position, cursor: None, delivered: 0, settled, silenced: 0, announced, unannounced }
    }
}

/// Keeps the alerts that meet all its conditions from every sink, for a while.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Silence {
    pub id: u32,
    /// Any, if there are none.
    pub triggers: Vec<Name>,
    pub labels: Vec<(Name, String)>,
    pub columns: Vec<(Name, String)>,
    pub owner: Option<String>,
    pub from: Time,
    pub until: Time,
    pub reason: String,
}

/// Its conditions.
impl fmt::Display for Silence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let triggers = Vec::from_iter(self.triggers.iter().map(Name::as_str)).join(" or ");
        let mut parts = Vec::from_iter((!triggers.is_empty()).then(|| format!("trigger {triggers}")));
        parts.extend(self.labels.iter().map(|(name, value)| format!("label {name}={value}")));
        parts.extend(self.columns.iter().map(|(name, value)| format!("column {name}={value}")));
        parts.extend(self.owner.iter().map(|owner| format!("owner {owner}")));
        f.pad(&parts.join(", "))
    }
}

/// An alert that its receiver has refused for good. It is kept until it is sent again or discarded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refused {
    pub sink: Name,
    pub id: String,
    /// Its place in the alert log.
    pub count: u64,
    pub time: Time,
    pub explanation: String,
    /// A page of that one item.
    pub page: Bytes,
}

impl Refused {
    pub fn key(sink: &Name, id: &str) -> Key {
        Key::Pair(sink.clone(), Name::new(id))
    }

    /// By id.
    pub fn of_sink<'a>(catalog: &'a Catalog, sink: &'a Name) -> impl Iterator<Item = &'a Self> {
        catalog.starting_at::<Self>(Self::key(sink, "")).take_while(move |row| row.sink == *sink)
    }
}
