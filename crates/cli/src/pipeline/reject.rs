//! A reject of any reason, as a sink sees it.

use std::borrow::Cow;

use epzilla_model::{Late, Name, Reason, Value};

use super::input::{SourceInfo, kind};

pub struct Reject<'a> {
    pub reason: Reason,
    pub message: Cow<'a, str>,
    /// `"trigger"` or `"view"` and its name, if only that one rejected the row.
    pub definition: Option<(&'static str, &'a Name)>,
    pub source: &'a SourceInfo,
    pub line: u64,
    pub record: Record<'a>,
    pub late: Option<&'a Late>,
}

pub enum Record<'a> {
    /// As it stands in the input.
    Text(Cow<'a, str>),
    /// A row that was derived, or that waited for the watermark after its text was gone.
    Row(&'a [(Name, Value)]),
}

impl Reject<'_> {
    /// The kind and name of the trigger, view, stream or table that rejected the record.
    pub fn subject(&self) -> (&'static str, &Name) {
        self.definition.unwrap_or((kind(&self.source.schema), &self.source.schema.name))
    }
}
