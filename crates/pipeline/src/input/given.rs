//! Records that a program gives in parts, as a source.

use std::mem;
use std::sync::Arc;

use epzilla_formats::Reader;
use epzilla_model::{Batch, Schema};

use super::{InputInfo, InputReport, Next, Source, decode, read_error, values};
use crate::{Cause, Error, Result};

/// Some records of one stream or table.
pub enum Given {
    /// It has the declared columns in their order, and may lack all those that are computed. A row that does not fit is a
    /// `malformed` reject, which gives the `line` of the row's origin.
    Batch(Batch),
    /// Read as a file's lines would be, by a schema that differs from the declared one at most in how it reads.
    JsonLines { text: Vec<u8>, first_line: u64, read_as: Arc<Schema> },
}

impl From<Batch> for Given {
    fn from(batch: Batch) -> Self {
        Self::Batch(batch)
    }
}

impl Given {
    pub(crate) fn last_line(&self) -> u64 {
        match self {
            Self::Batch(batch) => batch.origins.last().map_or(0, |origin| origin.line),
            Self::JsonLines { text, first_line, .. } => {
                (first_line + text.iter().filter(|byte| **byte == b'\n').count() as u64).saturating_sub(1)
            }
        }
    }
}

pub type Parts = Box<dyn Iterator<Item = std::result::Result<Given, Cause>> + Send>;

/// `index` is its place among the inputs, and `id` goes into its events' origins.
pub fn source(parts: Parts, info: Arc<InputInfo>, index: usize, id: u32) -> Box<dyn Source> {
    Box::new(PartSource {
        parts,
        info,
        id,
        lines: None,
        report: InputReport { input: index, ..InputReport::default() },
    })
}

struct PartSource {
    parts: Parts,
    info: Arc<InputInfo>,
    id: u32,
    /// Of the part that is being read.
    lines: Option<Box<dyn Source>>,
    report: InputReport,
}

impl PartSource {
    fn add(&mut self, part: InputReport) {
        if self.report.rows == 0 {
            self.report.empty_columns = part.empty_columns;
        } else if part.rows > 0 {
            self.report.empty_columns.retain(|column, _| part.empty_columns.contains_key(column));
        }
        self.report.rows += part.rows;
    }
}

impl Source for PartSource {
    fn schema(&self) -> &Arc<Schema> {
        &self.info.schema
    }

    fn next(&mut self) -> Result<Next> {
        loop {
            if let Some(lines) = &mut self.lines {
                match lines.next()? {
                    Next::End(reports) => reports.into_iter().for_each(|report| self.add(report)),
                    block => return Ok(block),
                }
                self.lines = None;
            }
            match self.parts.next().transpose().map_err(Error::Caller)? {
                None => return Ok(Next::End(vec![mem::take(&mut self.report)])),
                Some(Given::Batch(batch)) => {
                    let (events, malformed) = values::from_batch(&self.info.schema, self.id, batch)?;
                    self.add(InputReport { rows: events.batch.len() as u64, ..InputReport::default() });
                    return Ok(Next::Block(events, malformed));
                }
                Some(Given::JsonLines { text, first_line, read_as }) => {
                    let reader = Reader::json_lines(text, read_as, first_line);
                    let reader = reader.map_err(|cause| read_error(&self.info.label, cause))?.with_input_id(self.id);
                    self.lines = Some(decode::source(Box::new(reader), self.info.clone(), 0));
                }
            }
        }
    }
}
