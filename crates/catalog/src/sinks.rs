//! The catalog's rows about sinks. They are stored, like the others.

use std::collections::BTreeMap;
use std::fmt;

use bytes::Bytes;
use epzilla_common::Cursor;
use epzilla_model::{Digest, Name, Position, Time};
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
    /// `None` until the sink has read the alert log for the first time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exceptions: Option<Exceptions>,
}

/// Which of a sink's settled alerts it has not delivered. All others, from some point on, it has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exceptions {
    /// Of what chooses the sink's alerts. Under another, an alert may never have been the sink's.
    pub selector: Digest,
    /// Nothing is known of the alerts up to this count.
    pub known_after: u64,
    /// Stretches of the alert log, by their first and last count, in which all the sink's alerts had the same fate.
    pub stretches: Vec<(u64, u64, Withheld)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Withheld {
    Silenced,
    Refused,
    /// It would have changed nothing about its incident at a pager.
    Needless,
}

impl Exceptions {
    /// The row is written four times a second, so it must stay small.
    const MOST_STRETCHES: usize = 256;

    /// `previous` is the count of the sink's alert before this one.
    pub fn add(&mut self, previous: u64, count: u64, cause: Withheld) {
        let at = self.stretches.partition_point(|(first, ..)| *first <= count);
        match self.stretches[..at].last_mut() {
            Some((_, last, _)) if *last >= count => {}
            Some((_, last, same)) if *last == previous && *same == cause => *last = count,
            _ => self.stretches.insert(at, (count, count, cause)),
        }
        if self.stretches.len() > Self::MOST_STRETCHES {
            self.known_after = self.known_after.max(self.stretches.remove(0).1);
        }
    }

    pub fn of(&self, count: u64) -> Option<Withheld> {
        self.stretches.iter().find(|(first, last, _)| (*first..=*last).contains(&count)).map(|(.., cause)| *cause)
    }
}

impl Delivery {
    /// Of a sink that is created at this position.
    pub fn new(sink: Name, created: u64, position: Position) -> Self {
        Self {
            sink,
            created,
            position,
            cursor: None,
            delivered: 0,
            settled: Vec::new(),
            silenced: 0,
            announced: Vec::new(),
            unannounced: Vec::new(),
            exceptions: None,
        }
    }

    /// Whether the sink has nothing left to do for the alert with this count.
    pub fn has_settled(&self, count: u64) -> bool {
        self.cursor.is_some_and(|cursor| count <= cursor.count)
            || self.settled.iter().any(|(first, last)| (*first..=*last).contains(&count))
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

/// The refused alerts that a sink has delivered after all. They are not in its `Delivery`, which only its feeder writes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resent {
    pub sink: Name,
    pub total: u64,
    /// The places in the alert log of the last ones.
    pub counts: Vec<u64>,
}

impl Resent {
    const MOST_COUNTS: usize = 256;

    pub fn after(earlier: Option<&Self>, alert: &Refused) -> Self {
        let (total, counts) = earlier.map_or((0, &[][..]), |row| (row.total, &row.counts[..]));
        let kept = &counts[counts.len().saturating_sub(Self::MOST_COUNTS - 1)..];
        Self { sink: alert.sink.clone(), total: total + 1, counts: [kept, &[alert.count]].concat() }
    }

    /// Whether it has forgotten any.
    pub fn is_partial(&self) -> bool {
        self.total > self.counts.len() as u64
    }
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
