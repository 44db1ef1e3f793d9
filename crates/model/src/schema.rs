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
}

impl ColumnDef {
    pub fn new(name: &str, ty: Type) -> Self {
        Self { name: name.into(), ty, not_null: false, from: None, format: None, source: ColumnSource::Field }
    }

    /// For data that lacks a column which a running system would fill in.
    pub fn why_it_must_be_given(&self) -> Option<&'static str> {
        let reason =
            "only a running system knows when an event has arrived, so a file needs that as a column of its own";
        matches!(self.source, ColumnSource::ArrivalTime { .. }).then_some(reason)
    }

    /// Whether it is looked for in the input.
    pub fn is_read(&self) -> bool {
        matches!(self.source, ColumnSource::Field | ColumnSource::ArrivalTime { is_stamped: false })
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

    pub fn is_table(&self) -> bool {
        matches!(self.kind, SchemaKind::Table { .. })
    }

    pub fn column(&self, name: &Name) -> Option<usize> {
        self.columns.iter().position(|column| column.name == *name)
    }
}
