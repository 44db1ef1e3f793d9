//! One input as a source: its blocks are cut in order and, if there is a pool, decoded there ahead of their use.

use std::collections::{BTreeMap, VecDeque};
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::{self, JoinHandle};
use std::{iter, mem};

use epzilla_formats::{Block, Decoded, ReadError, Reader};
use epzilla_model::Schema;
use epzilla_model::read::Format;
use epzilla_pool::{Pool, Task};

use super::input::{Inputs, SourceInfo, read_error};
use super::source::{Events, Next, Source};
use crate::error::{Error, Result};

const MAX_BLOCKS_AHEAD: usize = 24;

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

pub fn start(inputs: Inputs, pool: Option<&Pool>) -> Result<Vec<Box<dyn Source>>> {
    let (sources, in_use) = (inputs.sources(), Arc::new(AtomicUsize::new(0)));
    let start = |(input, (reader, size)): (usize, (Reader, Option<u64>))| {
        let blocks: Box<dyn Blocks> = match pool.cloned() {
            None => Box::new(reader),
            Some(pool) if size.is_none() => Box::new(Live::start(reader, pool)?),
            Some(pool) => {
                Box::new(Ahead { reader, pool, queue: VecDeque::new(), taken: 0, ended: false, in_use: in_use.clone() })
            }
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

fn begin_block(reader: &mut Reader, pool: &Pool) -> Option<Read<Task<Decoded>>> {
    Some(reader.next_block().transpose()?.map(|block| pool.spawn(|| block.decode())))
}

fn blocks_ahead(pool: &Pool) -> usize {
    (4 * pool.workers()).min(MAX_BLOCKS_AHEAD)
}

/// A regular file. The files that are being read share one allowance of blocks, and one that only waits for its turn
/// with its first block takes none of it.
struct Ahead {
    reader: Reader,
    pool: Pool,
    /// A failure waits here too, so that it comes after the blocks before it.
    queue: VecDeque<Read<Task<Decoded>>>,
    taken: u64,
    ended: bool,
    /// How many files are past their first block and not at their end.
    in_use: Arc<AtomicUsize>,
}

impl Blocks for Ahead {
    fn format(&self) -> Option<Format> {
        Some(self.reader.format())
    }

    fn next(&mut self) -> Read<Option<Decoded>> {
        self.taken += 1;
        self.in_use.fetch_add(usize::from(self.taken == 2), Relaxed);
        let ahead = if self.taken == 1 { 0 } else { blocks_ahead(&self.pool) / self.in_use.load(Relaxed) };
        while !self.ended && self.queue.len() <= ahead {
            let block = begin_block(&mut self.reader, &self.pool);
            self.ended = !matches!(block, Some(Ok(_)));
            self.queue.extend(block);
        }
        self.in_use.fetch_sub(usize::from(self.taken > 1 && self.queue.is_empty()), Relaxed);
        Ok(self.queue.pop_front().transpose()?.map(Task::join))
    }

    fn notes(&mut self) -> Vec<String> {
        self.reader.notes().to_vec()
    }
}

/// A pipe. Reading ahead may wait for ever, so a thread of its own does it.
struct Live {
    format: Format,
    blocks: Receiver<Read<Task<Decoded>>>,
    thread: Option<JoinHandle<Reader>>,
}

impl Live {
    fn start(mut reader: Reader, pool: Pool) -> Result<Self> {
        let format = reader.format();
        let (sender, blocks) = sync_channel(blocks_ahead(&pool));
        let read = move || {
            for block in iter::from_fn(|| begin_block(&mut reader, &pool)) {
                let failed = block.is_err();
                if sender.send(block).is_err() || failed {
                    break;
                }
            }
            reader
        };
        let thread = thread::Builder::new().name("input".into()).spawn(read).map_err(Error::of_thread)?;
        Ok(Self { format, blocks, thread: Some(thread) })
    }
}

impl Blocks for Live {
    fn format(&self) -> Option<Format> {
        Some(self.format)
    }

    fn next(&mut self) -> Read<Option<Decoded>> {
        Ok(self.blocks.recv().ok().transpose()?.map(Task::join))
    }

    fn notes(&mut self) -> Vec<String> {
        let reader = self.thread.take().map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)));
        reader.map(|reader| reader.notes().to_vec()).unwrap_or_default()
    }
}
