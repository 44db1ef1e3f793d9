//! What a pipeline reads: files, other readers and series of batches. Each becomes a source of decoded blocks.

mod ahead;
mod cursor;
pub mod decode;
pub mod given;
mod monitor;
mod sort;
mod source;
pub mod values;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use ahead::{FileAhead, PipeAhead};
pub use cursor::Cursor;
use decode::Blocks;
use epzilla_formats::{ReadError, Reader};
use epzilla_model::{Name, Schema};
use epzilla_pool::Pool;
pub use given::Given;
use given::Parts;
pub use monitor::Monitor;
pub use source::{Events, Next, Records, Source};

use crate::{Cause, Error, Result};

/// What the end of the inputs means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AtEnd {
    /// Time ends for every stream: windows close and deadlines fire.
    Close,
    /// Time stands still, and more events may follow.
    #[default]
    Hold,
}

/// What messages say of an input.
#[derive(Debug, PartialEq)]
pub struct InputInfo {
    pub schema: Arc<Schema>,
    /// A file's path, or whatever else names the input.
    pub label: String,
    /// Whether `Origin::line` counts records instead of lines.
    pub(crate) counts_records: bool,
}

/// What reading one input to its end showed.
#[derive(Debug, Default)]
pub struct InputReport {
    /// Its place among the `Inputs`.
    pub input: usize,
    pub rows: u64,
    /// The reader's warnings.
    pub notes: Vec<String>,
    /// The columns that no JSON record had a value for, each with the path of a field that it may mean.
    pub empty_columns: BTreeMap<usize, Option<String>>,
}

/// Inputs that are read together. Of events with equal times, that of the input that was added first goes first.
#[derive(Default)]
pub struct Inputs {
    /// First orders each stream by time, so that none of its events makes another late.
    pub sort: bool,
    pub at_end: AtEnd,
    /// Whether time goes on while a live input is silent, if its events are current.
    pub minds_silence: bool,
    infos: Vec<Arc<InputInfo>>,
    contents: Vec<Content>,
    monitor: Monitor,
}

enum Content {
    /// With its size, unless it is live.
    Bytes(Box<Reader>, Option<u64>),
    Given(Parts),
}

impl InputInfo {
    pub(crate) fn of_values(schema: &Arc<Schema>, label: &str) -> Arc<Self> {
        Arc::new(Self { schema: schema.clone(), label: label.into(), counts_records: true })
    }

    /// `sales.csv:12` or `sales.json, record 12`.
    pub fn place(&self, line: u64) -> String {
        if self.counts_records { format!("{}, record {line}", self.label) } else { format!("{}:{line}", self.label) }
    }
}

pub(crate) fn read_error(label: &str, cause: impl Into<ReadError>) -> Error {
    Error::Read { input: label.into(), cause: cause.into() }
}

impl Inputs {
    /// Opens a file or a named pipe, as `add_reader` does.
    pub fn add_file(&mut self, schema: &Arc<Schema>, path: &Path) -> Result<()> {
        let label = path.display().to_string();
        let opened = File::open(path).and_then(|file| Ok((file.metadata()?, file)));
        let (metadata, file) = opened.map_err(|cause| read_error(&label, cause))?;
        self.add_reader(schema, &label, Some(path), Box::new(file), metadata.is_file().then_some(metadata.len()))
    }

    /// Reads as far as it takes to tell the format, and to check a header.
    ///
    /// `path` gives `METADATA FROM 'filename'` its value, and times without a year theirs. A reader without a `size` is *live*: it may keep its caller
    /// waiting, as a pipe does, and no result waits with it.
    pub fn add_reader(
        &mut self,
        schema: &Arc<Schema>,
        label: &str,
        path: Option<&Path>,
        bytes: Box<dyn Read + Send>,
        size: Option<u64>,
    ) -> Result<()> {
        let reader = Reader::open(self.monitor.watch(bytes), schema.clone(), 0);
        let mut reader = reader.map_err(|cause| read_error(label, cause))?;
        if let Some(name) = path.and_then(Path::file_name) {
            reader = reader.with_file_name(&name.to_string_lossy());
        }
        let file = path.and_then(|path| path.metadata().ok()).filter(|_| size.is_some());
        reader = reader.with_file_time(file.and_then(|file| file.modified().ok()));
        let counts_records = reader.unit() == "record";
        self.infos.push(Arc::new(InputInfo { schema: schema.clone(), label: label.into(), counts_records }));
        self.contents.push(Content::Bytes(Box::new(reader), size));
        Ok(())
    }

    /// Parts as `Pipeline::push` takes them, which are merged by time with the other inputs.
    pub fn add_parts(
        &mut self,
        schema: &Arc<Schema>,
        label: &str,
        parts: impl Iterator<Item = std::result::Result<Given, Cause>> + Send + 'static,
    ) {
        self.infos.push(InputInfo::of_values(schema, label));
        self.contents.push(Content::Given(Box::new(parts)));
    }

    /// The other columns of streams may get any value.
    pub(crate) fn want_only(&mut self, is_wanted: impl Fn(&Name, &Name) -> bool) {
        for (info, content) in self.infos.iter().zip(&mut self.contents).filter(|(info, _)| !info.schema.is_table()) {
            if let Content::Bytes(reader, _) = content {
                reader.want_only(|column| is_wanted(&info.schema.name, column));
            }
        }
    }

    pub fn infos(&self) -> &[Arc<InputInfo>] {
        &self.infos
    }

    /// The bytes in all files and readers. `None` if one is live.
    pub fn size(&self) -> Option<u64> {
        self.contents.iter().map(|content| if let Content::Bytes(_, size) = content { *size } else { Some(0) }).sum()
    }

    /// The places of those that are pipes.
    pub(crate) fn live(&self) -> impl Iterator<Item = usize> {
        (0..self.contents.len()).filter(|at| matches!(self.contents[*at], Content::Bytes(_, None)))
    }

    pub fn monitor(&self) -> Monitor {
        self.monitor.clone()
    }

    /// If the pool has several workers, blocks are decoded there ahead of their use.
    pub(crate) fn start(self, first_id: u32, pool: &Pool) -> Result<Vec<Box<dyn Source>>> {
        let (files_in_use, mut sources) = (Arc::new(AtomicUsize::new(0)), Vec::new());
        for (index, (info, content)) in self.infos.into_iter().zip(self.contents).enumerate() {
            let id = first_id + index as u32;
            sources.push(match content {
                Content::Given(parts) => given::source(parts, info, index, id),
                Content::Bytes(reader, size) => {
                    let reader = reader.with_input_id(id);
                    let blocks: Box<dyn Blocks> = match size {
                        _ if pool.workers() == 1 && (size.is_some() || !self.minds_silence) => Box::new(reader),
                        None => Box::new(PipeAhead::start(reader, pool.clone(), self.monitor.clone())?),
                        Some(_) => Box::new(FileAhead::new(reader, pool.clone(), files_in_use.clone())),
                    };
                    decode::source(blocks, info, index)
                }
            });
        }
        Ok(if self.sort { sort::each_stream(sources, &self.monitor) } else { sources })
    }
}
