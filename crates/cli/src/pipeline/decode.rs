//! One input as a source: its blocks are cut in order and, if the pool has several workers, decoded there ahead of their use.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use epzilla_formats::{Block, Decoded, ReadError, Reader};
use epzilla_model::Schema;
use epzilla_model::read::Format;
use epzilla_pool::Pool;

use super::ahead::{Ahead, Live};
use super::input::{Inputs, SourceInfo, read_error};
use super::source::{Events, Next, Source};
use crate::error::Result;

/// What reading one input to its end showed.
#[derive(Default)]
pub struct Survey {
    pub input: usize,
    pub rows: u64,
    /// The reader's warnings.
    pub notes: Vec<String>,
    /// The columns that no JSON record had a value for, each with the path of a field that it may mean.
    pub empty_columns: BTreeMap<usize, Option<String>>,
}

pub fn start(inputs: Inputs, pool: &Pool) -> Result<Vec<Box<dyn Source>>> {
    let (sources, in_use) = (inputs.sources(), Arc::new(AtomicUsize::new(0)));
    let start = |(input, (reader, size)): (usize, (Reader, Option<u64>))| {
        let blocks: Box<dyn Blocks> = match size {
            _ if pool.workers() == 1 => Box::new(reader),
            None => Box::new(Live::start(reader, pool.clone())?),
            Some(_) => Box::new(Ahead::new(reader, pool.clone(), in_use.clone())),
        };
        Ok(source(blocks, sources.clone(), input))
    };
    inputs.readers.into_iter().enumerate().map(start).collect()
}

pub fn source(blocks: Box<dyn Blocks>, sources: Arc<[SourceInfo]>, input: usize) -> Box<dyn Source> {
    Box::new(Decoding { blocks, sources, survey: Survey { input, ..Survey::default() } })
}

struct Decoding {
    blocks: Box<dyn Blocks>,
    sources: Arc<[SourceInfo]>,
    survey: Survey,
}

impl Source for Decoding {
    fn schema(&self) -> &Arc<Schema> {
        &self.sources[self.survey.input].schema
    }

    fn next(&mut self) -> Result<Next> {
        let survey = &mut self.survey;
        let next = self.blocks.next().map_err(|cause| read_error(&self.sources[survey.input].file, cause))?;
        let Some(mut decoded) = next else {
            return Ok(Next::End(vec![Survey { notes: self.blocks.notes(), ..mem::take(survey) }]));
        };
        if self.blocks.format() == Some(Format::Json) && (survey.rows == 0 || !survey.empty_columns.is_empty()) {
            let seen: Vec<bool> = decoded.seen_columns().collect();
            if survey.rows == 0 {
                let empty = (0..seen.len()).filter(|&column| !seen[column]);
                survey.empty_columns = empty.map(|column| (column, decoded.similar_field(column))).collect();
            }
            survey.empty_columns.retain(|&column, _| !seen[column]);
        }
        survey.rows += decoded.batch.len() as u64;
        let malformed = mem::take(&mut decoded.malformed);
        Ok(Next::Block(Events { batch: decoded.batch.clone(), records: Arc::new(decoded) }, malformed))
    }
}

pub type Read<T> = std::result::Result<T, ReadError>;

pub trait Blocks: Send {
    /// Known once there has been a block.
    fn format(&self) -> Option<Format>;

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
