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
    /// `idle_timeout` and `max_future` need arrival times, so they do not apply to files.
    Stream { watermark: Option<Watermark>, idle_timeout: Option<Micros>, max_future: Micros },
    /// The columns of the primary key. Without any, every row is kept.
    Table { key: Vec<usize> },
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
}

impl ColumnDef {
    pub fn new(name: &str, ty: Type) -> Self {
        Self { name: name.into(), ty, not_null: false, from: None, format: None, source: ColumnSource::Field }
    }

    /// Whether it is looked for in the input.
    pub fn is_read(&self) -> bool {
        matches!(self.source, ColumnSource::Field)
    }
}

impl Schema {
    pub fn watermark(&self) -> Option<Watermark> {
        match self.kind {
            SchemaKind::Stream { watermark, .. } => watermark,
            SchemaKind::Table { .. } => None,
        }
    }

    pub fn is_table(&self) -> bool {
        matches!(self.kind, SchemaKind::Table { .. })
    }

    pub fn column(&self, name: &Name) -> Option<usize> {
        self.columns.iter().position(|column| column.name == *name)
    }
}
