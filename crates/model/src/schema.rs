//! What `CREATE STREAM` and `CREATE TABLE` declare.

use serde::{Deserialize, Serialize};

use crate::read::{FieldPath, ReadOptions, TimeFormat};
use crate::{Formula, Micros, Name, Type};

/// It is stored in the tagged encoding. `F` is another type only while its formulas are being loaded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schema<F = Formula> {
    pub name: Name,
    pub kind: SchemaKind,
    pub columns: Vec<ColumnDef<F>>,
    pub read: ReadOptions,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SchemaKind {
    /// All but the watermark need arrival times, so they do not apply to files.
    Stream {
        watermark: Option<Watermark>,
        /// `NEVER` leaves time to the events.
        idle_timeout: Option<Micros>,
        max_future: Micros,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        rejects_late: bool,
    },
    /// The columns of the primary key. Without any, every row is kept.
    Table { key: Vec<usize> },
}

impl SchemaKind {
    pub const NEVER: Micros = Micros::MAX;

    /// A stream without options.
    pub fn stream(watermark: Option<Watermark>, max_future: Micros) -> Self {
        Self::Stream { watermark, idle_timeout: None, max_future, rejects_late: false }
    }

    pub fn watermark(&self) -> Option<Watermark> {
        if let Self::Stream { watermark, .. } = self { *watermark } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watermark {
    /// The stream's time column: a `TIMESTAMP` that is `not_null`.
    pub column: usize,
    pub delay: Micros,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColumnDef<F = Formula> {
    pub name: Name,
    pub ty: Type,
    /// Also set for a stream's time column and a table's key.
    pub not_null: bool,
    /// Where the value is, if not in the field called `name`.
    pub from: Option<FieldPath>,
    pub format: Option<TimeFormat>,
    pub source: ColumnSource<F>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ColumnSource<F = Formula> {
    /// A field of each record.
    Field,
    /// `METADATA FROM 'filename'`
    FileName,
    /// `AS expr`. Of the computed columns, it reads only those with a lower `step`.
    Computed { formula: F, step: usize },
    /// `METADATA FROM 'arrival_time'`. A running system stamps it. Elsewhere it is a field.
    ArrivalTime { is_stamped: bool },
    /// A source fills it in from the message. Elsewhere it is a field.
    Message(MessagePart),
    /// `METADATA FROM 'record'`: the text from which the row was read.
    Record,
}

/// What `METADATA FROM` can name of a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum MessagePart {
    Key,
    Value,
    Topic,
    Partition,
    Offset,
    Timestamp,
    /// Of a change event.
    Operation,
    Header(String),
}

impl MessagePart {
    pub const NAMES: &str = "'key', 'value', 'topic', 'partition', 'offset', 'timestamp', 'operation', 'header.NAME'";

    pub fn parse(text: &str) -> Option<Self> {
        let (word, name) = text.split_once('.').unwrap_or((text, ""));
        Some(match (&*word.to_ascii_lowercase(), name.is_empty()) {
            ("key", true) => Self::Key,
            ("value", true) => Self::Value,
            ("topic" | "subject", true) => Self::Topic,
            ("partition", true) => Self::Partition,
            ("offset", true) => Self::Offset,
            ("timestamp", true) => Self::Timestamp,
            ("operation", true) => Self::Operation,
            ("header" | "headers", false) => Self::Header(name.into()),
            _ => return None,
        })
    }
}

impl ColumnDef {
    pub fn new(name: &str, ty: Type) -> Self {
        Self { name: name.into(), ty, not_null: false, from: None, format: None, source: ColumnSource::Field }
    }

    /// For data that lacks a column which a running system would fill in.
    pub fn why_it_must_be_given(&self) -> Option<&'static str> {
        match self.source {
            ColumnSource::ArrivalTime { .. } => Some(
                "only a running system knows when an event has arrived, so a file needs that as a column of its own",
            ),
            // A message need not have a key or a header.
            ColumnSource::Message(_) if self.not_null => {
                Some("only a broker's message has that metadata, so a file needs it as a column of its own")
            }
            _ => None,
        }
    }

    /// Whether it is looked for in the input.
    pub fn is_read(&self) -> bool {
        matches!(
            self.source,
            ColumnSource::Field | ColumnSource::ArrivalTime { is_stamped: false } | ColumnSource::Message(_)
        )
    }
}

impl Schema {
    pub fn watermark(&self) -> Option<Watermark> {
        self.kind.watermark()
    }

    /// The first column that is `METADATA FROM 'arrival_time'`.
    pub fn arrival_column(&self) -> Option<&ColumnDef> {
        self.columns.iter().find(|column| matches!(column.source, ColumnSource::ArrivalTime { .. }))
    }

    /// Whether a column is `METADATA FROM 'record'`.
    pub fn keeps_records(&self) -> bool {
        self.columns.iter().any(|column| column.source == ColumnSource::Record)
    }

    /// Whether a record is kept if this column's field cannot be read. A table has no use for part of a row.
    pub fn can_do_without(&self, column: &ColumnDef) -> bool {
        !self.is_table() && !column.not_null
    }

    pub fn is_table(&self) -> bool {
        matches!(self.kind, SchemaKind::Table { .. })
    }

    /// The columns of a table's primary key.
    pub fn key(&self) -> &[usize] {
        if let SchemaKind::Table { key } = &self.kind { key } else { &[] }
    }

    /// By which the records are read that name rows to delete. It has only the key, unless some of that is computed
    /// from other columns.
    pub fn of_keys(&self) -> Result<Self, String> {
        if self.key().is_empty() {
            return Err(format!("`{}` is no table with a PRIMARY KEY, so nothing can be deleted by key", self.name));
        }
        let mut keys = self.clone();
        if self.key().iter().all(|&column| self.columns[column].is_read()) {
            keys.columns = self.key().iter().map(|&column| self.columns[column].clone()).collect();
            keys.kind = SchemaKind::Table { key: (0..keys.columns.len()).collect() };
        } else {
            keys.columns.iter_mut().enumerate().for_each(|(at, column)| column.not_null = self.key().contains(&at));
        }
        Ok(keys)
    }

    pub fn column(&self, name: &Name) -> Option<usize> {
        self.columns.iter().position(|column| column.name == *name)
    }
}
