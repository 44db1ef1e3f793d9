//! Where a pipeline's results go, and a reject of any reason as it arrives there.

use std::sync::Arc;

use epzilla_model::{Alert, Late, Name, Reason, Schema, Value};

use crate::{Cause, InputInfo};

/// Takes results on the calling thread. Alerts come in log order, and so do rejects. An error stops the pipeline.
pub trait Sink {
    fn alerts(&mut self, alerts: &[Alert]) -> Result<(), Cause>;

    fn reject(&mut self, reject: Reject) -> Result<(), Cause>;

    /// All results of the input so far have been given, and the next may be long in coming.
    ///
    /// This is called after every block of input, with or without results, so it is also the place to show progress.
    fn flush(&mut self) -> Result<(), Cause> {
        Ok(())
    }
}

/// A sink that keeps everything until it is taken.
#[derive(Debug, Default, PartialEq)]
pub struct Results {
    pub alerts: Vec<Alert>,
    pub rejects: Vec<Reject>,
}

impl Sink for Results {
    fn alerts(&mut self, alerts: &[Alert]) -> Result<(), Cause> {
        self.alerts.extend_from_slice(alerts);
        Ok(())
    }

    fn reject(&mut self, reject: Reject) -> Result<(), Cause> {
        self.rejects.push(reject);
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reject {
    pub reason: Reason,
    pub message: String,
    /// `"trigger"` or `"view"` and its name, if only that one rejected the row.
    pub definition: Option<(&'static str, Name)>,
    pub input: Arc<InputInfo>,
    /// 0 for a `DELETE` that failed.
    pub line: u64,
    pub record: Record,
    pub late: Option<Late>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Record {
    /// As it stands in the input. A row that was given as values is written as JSON.
    Text(String),
    /// A row that was derived, or that waited for the watermark after its text was gone.
    Row(Vec<(Name, Value)>),
}

impl Reject {
    /// The kind and name of the trigger, view, stream or table that rejected the record.
    pub fn subject(&self) -> (&'static str, &Name) {
        match &self.definition {
            Some((kind, name)) => (kind, name),
            None => (kind(&self.input.schema), &self.input.schema.name),
        }
    }
}

/// `"stream"` or `"table"`.
pub fn kind(schema: &Schema) -> &'static str {
    if schema.is_table() { "table" } else { "stream" }
}
