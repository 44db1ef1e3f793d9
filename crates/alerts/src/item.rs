//! One alert or reject.

use std::fmt::Write;
use std::sync::Arc;

use bytes::Bytes;
use epzilla_model::{Digest, Name, Text, Time, Value};
use serde::{Deserialize, Serialize};

use crate::header::SharedHeader;
use crate::row::{Cell, Row};

/// What the alert log keeps of an alert or a reject.
#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    /// The trigger, or whatever rejected the record.
    pub name: Name,
    pub header: SharedHeader,
    pub body: Body,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    Alert(Alert),
    Reject(Arc<Reject>),
    /// Text from an alert log of version 1 that the renderer would not write again byte for byte.
    Verbatim {
        is_reject: bool,
        json: Bytes,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Alert {
    pub id: Digest,
    /// `None` for a stream without `WATERMARK`, whose events have no time.
    pub time: Option<Time>,
    pub row: Row,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reject {
    /// The name of a `Reason`, so that a reader can pass on one that only a later release knows.
    pub reason: Text,
    pub message: String,
    /// Where the event came from, if that is known.
    pub place: Option<FileLine>,
    pub record: Content,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileLine {
    pub file: Text,
    pub line: u64,
}

/// What was rejected. Stored formats hold a variant's index: add new ones at the end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Content {
    /// The reject is about the definition itself, as when that is quarantined.
    Nothing,
    /// A record that could not be read, or the start of one that is too long.
    Text(String),
    Row(Row),
    /// A record that was stored as JSON text.
    Json(String),
    /// One that is withdrawn.
    Alert {
        id: Digest,
        time: Option<Time>,
        row: Row,
    },
}

impl Content {
    /// From what the renderer writes for one.
    pub fn from_json(json: &str) -> Self {
        match serde_json::from_str(json) {
            Ok(Some(text)) => Self::Text(text),
            Ok(None) => Self::Nothing,
            Err(_) => Self::Json(json.into()),
        }
    }
}

impl Item {
    pub fn is_reject(&self) -> bool {
        match self.body {
            Body::Alert(_) => false,
            Body::Reject(_) => true,
            Body::Verbatim { is_reject, .. } => is_reject,
        }
    }

    pub fn as_alert(&self) -> Option<&Alert> {
        if let Body::Alert(alert) = &self.body { Some(alert) } else { None }
    }

    /// The alert that it withdraws.
    pub fn withdrawn(&self) -> Option<Alert> {
        let Body::Reject(reject) = &self.body else { return None };
        let Content::Alert { id, time, row } = &reject.record else { return None };
        Some(Alert { id: *id, time: *time, row: row.clone() })
    }

    /// What a search by text looks at, in lower case: its name, labels and values, and a reject's reason and message.
    /// The names of its columns are left out, since they would match every alert of a trigger.
    pub fn searched_text(&self) -> String {
        let mut text = self.name.to_string();
        let mut add = |part: &dyn std::fmt::Display| _ = write!(text, "\n{part}");
        let mut row = None;
        match &self.body {
            Body::Alert(alert) => row = Some(&alert.row),
            Body::Verbatim { json, .. } => add(&String::from_utf8_lossy(json)),
            Body::Reject(reject) => {
                add(&reject.reason);
                add(&reject.message);
                match &reject.record {
                    Content::Nothing => {}
                    Content::Text(record) | Content::Json(record) => add(record),
                    Content::Row(own) | Content::Alert { row: own, .. } => row = Some(own),
                }
            }
        }
        self.header.labels.iter().for_each(|(_, value)| add(value));
        for cell in row.and_then(|row| row.cells().ok()).unwrap_or_default() {
            match cell {
                Cell::Value(Value::Varchar(text)) => add(&text),
                // As the alert shows it, such as `40.0`.
                Cell::Value(value) => {
                    let mut shown = Vec::new();
                    crate::json::value(&value, &mut shown);
                    add(&String::from_utf8_lossy(&shown));
                }
                Cell::Json(json) => add(&json),
            }
        }
        text.to_lowercase()
    }

    /// About the bytes that it takes besides its own size. The header counts although it may be shared, so that a limit
    /// on this also bounds the JSON.
    pub fn weight(&self) -> usize {
        let body = match &self.body {
            Body::Alert(alert) => alert.row.as_bytes().len(),
            Body::Reject(reject) => reject.weight(),
            Body::Verbatim { json, .. } => json.len(),
        };
        self.name.as_str().len() + self.header.encoded().len() + body
    }
}

impl Reject {
    fn weight(&self) -> usize {
        let record = match &self.record {
            Content::Nothing => 0,
            Content::Text(text) | Content::Json(text) => text.len(),
            Content::Row(row) | Content::Alert { row, .. } => row.as_bytes().len(),
        };
        size_of::<Self>() + self.message.len() + self.place.as_ref().map_or(0, |place| place.file.len()) + record
    }
}
