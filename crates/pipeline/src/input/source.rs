//! What the log reads from: a sequence of decoded blocks of one stream or table.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use epzilla_formats::{Decoded, Malformed};
use epzilla_model::{Batch, Schema};

use super::InputReport;
use crate::Result;

pub trait Source: Send {
    fn schema(&self) -> &Arc<Schema>;

    /// Waits so long at most, and says whether `next` would not.
    fn is_ready_within(&mut self, _wait: Duration) -> bool {
        true
    }

    /// May wait for input. Not called again after it gives `Next::End`.
    fn next(&mut self) -> Result<Next>;
}

pub enum Next {
    /// Either part may be empty.
    Block(Events, Vec<Malformed>),
    /// What was learned about each input behind the source.
    End(Vec<InputReport>),
}

#[derive(Clone)]
pub struct Events {
    pub batch: Arc<Batch>,
    pub records: Arc<dyn Records>,
}

impl Events {
    pub(crate) fn none(schema: &Schema) -> Self {
        Self { batch: Arc::new(Batch::new(schema, 0)), records: Arc::new(Vec::new()) }
    }

    /// A copy of some rows of other blocks.
    pub(crate) fn gather<'a>(schema: &Schema, rows: impl IntoIterator<Item = (&'a Self, usize)>) -> Self {
        let (mut batch, mut records) = (Batch::new(schema, 0), Vec::new());
        for (from, row) in rows {
            batch.push_from(from.batch.origins[row], &from.batch, row);
            records.push(from.records.text(row).into_owned());
        }
        Self { batch: Arc::new(batch), records: Arc::new(records) }
    }
}

/// The text from which each row of a batch was read.
pub trait Records: Send + Sync {
    fn text(&self, row: usize) -> Cow<'_, str>;
}

impl Records for Decoded {
    fn text(&self, row: usize) -> Cow<'_, str> {
        self.record(row)
    }
}

impl Records for Vec<String> {
    fn text(&self, row: usize) -> Cow<'_, str> {
        Cow::Borrowed(&self[row])
    }
}
