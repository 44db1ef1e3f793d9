//! An input of bytes as a source: its blocks in order, with a report on what they showed.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use epzilla_formats::{Block, Decoded, ReadError, Reader};
use epzilla_model::Schema;
use epzilla_model::read::Format;

use super::{Events, InputInfo, InputReport, Next, Source, read_error};
use crate::Result;

/// `index` is its place among the inputs.
pub fn source(blocks: Box<dyn Blocks>, info: Arc<InputInfo>, index: usize) -> Box<dyn Source> {
    Box::new(Decoding { blocks, info, report: InputReport { input: index, ..InputReport::default() } })
}

struct Decoding {
    blocks: Box<dyn Blocks>,
    info: Arc<InputInfo>,
    report: InputReport,
}

impl Source for Decoding {
    fn schema(&self) -> &Arc<Schema> {
        &self.info.schema
    }

    fn is_ready_within(&mut self, wait: Duration) -> bool {
        self.blocks.is_ready_within(wait)
    }

    fn next(&mut self) -> Result<Next> {
        let report = &mut self.report;
        let next = self.blocks.next().map_err(|cause| read_error(&self.info.label, cause))?;
        let Some(mut decoded) = next else {
            return Ok(Next::End(vec![InputReport { notes: self.blocks.notes(), ..mem::take(report) }]));
        };
        if matches!(self.blocks.format(), Some(Format::Json | Format::Logfmt))
            && (report.rows == 0 || !report.empty_columns.is_empty())
        {
            let seen: Vec<bool> = decoded.seen_columns().collect();
            if report.rows == 0 {
                let empty = (0..seen.len()).filter(|&column| !seen[column]);
                report.empty_columns = empty.map(|column| (column, decoded.similar_field(column))).collect();
            }
            report.empty_columns.retain(|&column, _| !seen[column]);
        }
        report.rows += decoded.batch.len() as u64;
        let malformed = mem::take(&mut decoded.malformed);
        Ok(Next::Block(Events { batch: decoded.batch.clone(), records: Arc::new(decoded) }, malformed))
    }
}

pub type Read<T> = std::result::Result<T, ReadError>;

pub trait Blocks: Send {
    /// Known once there has been a block.
    fn format(&self) -> Option<Format>;

    /// As that of `Source`.
    fn is_ready_within(&mut self, _wait: Duration) -> bool {
        true
    }

    fn next(&mut self) -> Read<Option<Decoded>>;

    /// The reader's warnings, once it has ended.
    fn notes(&mut self) -> Vec<String>;
}

impl Blocks for Reader {
    fn format(&self) -> Option<Format> {
        Some(Reader::format(self))
    }

    fn next(&mut self) -> Read<Option<Decoded>> {
        Ok(self.next_block()?.map(Block::decode))
    }

    fn notes(&mut self) -> Vec<String> {
        Reader::notes(self).to_vec()
    }
}
