//! An alert, or the withdrawal of one, in the terms that receivers ask for.

use bytes::Bytes;
use epzilla_alerts::{Cell, Item, json};
use epzilla_model::words::clip;
use epzilla_model::{Digest, Name, Time, read, words};
use epzilla_sql::{INCIDENT_KEY, RESOLVES};

use crate::failure::Result;

const MOST_VALUE_BYTES: usize = 500;
/// PagerDuty takes 1,024 characters.
const MOST_SUMMARY_BYTES: usize = 1_000;

#[derive(Clone)]
pub struct Outgoing {
    pub item: Item,
    pub id: Digest,
    pub time: Option<Time>,
    pub status: Status,
    /// If its trigger has an `incident_key`.
    pub incident: Option<Digest>,
    /// As `tail` prints it, without a cursor.
    pub json: Bytes,
    cells: Vec<Cell>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Firing,
    Resolved,
    Withdrawn,
}

impl Status {
    pub fn word(self) -> &'static str {
        match self {
            Self::Firing => "firing",
            Self::Resolved => "resolved",
            Self::Withdrawn => "withdrawn",
        }
    }
}

impl Outgoing {
    pub fn new(item: Item) -> Result<Self> {
        let (alert, status) = match (item.as_alert(), item.withdrawn()) {
            (Some(alert), _) if item.header.label(RESOLVES).is_some() => (alert.clone(), Status::Resolved),
            (Some(alert), _) => (alert.clone(), Status::Firing),
            (None, Some(alert)) => (alert, Status::Withdrawn),
            (None, None) => return Err(format!("an alert of `{}` cannot be read", item.name).into()),
        };
        let (json, cells) = (item.json()?.into(), alert.row.cells()?);
        let mut outgoing = Self { item, id: alert.id, time: alert.time, status, incident: None, json, cells };
        if outgoing.item.header.label(INCIDENT_KEY).is_some() {
            let name = Name::new(outgoing.incident_name()).folded();
            let values = outgoing.values_of(outgoing.key_columns());
            outgoing.incident = Some(Digest::of(&(outgoing.item.header.owner.folded(), name, values)));
        }
        Ok(outgoing)
    }

    pub fn trigger(&self) -> &str {
        self.item.name.as_str()
    }

    /// The trigger that opens its incident.
    pub fn incident_name(&self) -> &str {
        self.item.header.label(RESOLVES).map_or(self.trigger(), str::trim)
    }

    /// An alert without a key is an incident of its own.
    pub fn incident_id(&self) -> String {
        self.incident.unwrap_or(self.id).to_string()
    }

    /// By which a receiver knows a repeat.
    pub fn delivery_id(&self) -> String {
        if self.item.is_reject() { format!("{}-withdrawn", self.id) } else { self.id.to_string() }
    }

    pub fn key_columns(&self) -> impl Iterator<Item = &str> {
        words::list(self.item.header.label(INCIDENT_KEY).unwrap_or_default())
    }

    /// Equal values give the same text, whatever their types. `None` for a column that it lacks, or a NULL.
    pub fn values_of<'a>(&self, columns: impl Iterator<Item = &'a str>) -> Vec<Option<String>> {
        let value = |name| match self.cell(name)? {
            Cell::Value(value) => (!value.is_null()).then(|| value.canonical().to_string()),
            Cell::Json(json) => Some(text_of(json)),
        };
        columns.map(value).collect()
    }

    /// Whether a column has the value that someone has typed.
    pub fn has_value(&self, column: &str, text: &str) -> bool {
        match self.cell(column) {
            Some(Cell::Value(value)) => !value.is_null() && read::parse(&value.ty(), text).is_ok_and(|it| it == *value),
            Some(Cell::Json(json)) => text_of(json) == text,
            None => false,
        }
    }

    /// Each with its value as JSON.
    pub fn columns(&self) -> impl Iterator<Item = (&Name, String)> {
        self.item.header.columns.iter().zip(self.cells.iter().map(|cell| match cell {
            Cell::Value(value) => {
                let mut out = Vec::new();
                json::value(value, &mut out);
                String::from_utf8_lossy(&out).into_owned()
            }
            Cell::Json(json) => json.to_string(),
        }))
    }

    /// The columns for people: each value is one short line.
    pub fn details(&self) -> Vec<(String, String)> {
        let shown =
            |json: String| if json == "null" { json } else { one_line(&clip(&text_of(&json), MOST_VALUE_BYTES)) };
        self.columns().map(|(name, json)| (name.to_string(), shown(json))).collect()
    }

    /// Without those that only form incidents.
    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        let own = self.item.header.labels.iter().filter(|(name, _)| !name.is(INCIDENT_KEY) && !name.is(RESOLVES));
        own.map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Such as `too_hot: sensor=boiler, celsius=97.5`.
    pub fn summary(&self) -> String {
        let values = Vec::from_iter(self.details().iter().map(|(name, value)| format!("{name}={value}")));
        clip(&format!("{}: {}", self.trigger(), values.join(", ")), MOST_SUMMARY_BYTES)
    }

    /// About what it takes in memory.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + 3 * self.json.len()
    }

    fn cell(&self, column: &str) -> Option<&Cell> {
        self.cells.get(self.item.header.columns.iter().position(|name| name.is(column))?)
    }
}

/// Of a JSON value: a string without its quotes, nothing for `null`, and anything else as it is.
pub fn text_of(json: &str) -> String {
    serde_json::from_str::<Option<String>>(json).map_or_else(|_| json.into(), Option::unwrap_or_default)
}

pub fn one_line(text: &str) -> String {
    text.replace(|it: char| it.is_control() || matches!(it, '\u{2028}' | '\u{2029}'), " ")
}
