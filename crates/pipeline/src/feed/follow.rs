//! A file that grows, and after it whichever file takes its name.
//!
//! A rotated file is read to its end once its successor has content. A truncated file is read again from its start.
//! Each begins with a header of its own. A record is never taken before its end has been written.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use epzilla_formats::{Block, Decoded, Reader};
use epzilla_model::Schema;
use epzilla_model::read::Format;
use same_file::Handle;

use crate::Monitor;
use crate::input::decode::{self, Blocks};

const LOOK_EVERY: Duration = Duration::from_millis(10);
/// So many of the last bytes that were read must still be there, or else the file has been truncated and refilled.
const REMEMBERED_BYTES: usize = 256;

#[derive(Clone, Copy)]
enum Ending {
    Rotated,
    Truncated,
    Stopped,
}

/// What the files of one name share.
#[derive(Clone)]
struct Watch {
    path: PathBuf,
    monitor: Monitor,
}

type OnRestart = Box<dyn FnMut(&str) + Send>;

pub struct Followed {
    watch: Watch,
    schema: Arc<Schema>,
    on_restart: OnRestart,
    /// The present file, until its reader has seen enough of it to tell the format.
    unread: Option<Growing>,
    reader: Option<Reader>,
    ending: Arc<OnceLock<Ending>>,
}

impl Followed {
    pub fn open(path: &Path, schema: Arc<Schema>, monitor: Monitor, on_restart: OnRestart) -> io::Result<Self> {
        let watch = Watch { path: path.into(), monitor };
        let file = Growing::open(watch.clone())?;
        Ok(Self { watch, schema, on_restart, ending: file.ending.clone(), unread: Some(file), reader: None })
    }

    fn next_block(&mut self) -> decode::Read<Option<Block>> {
        if let Some(file) = self.unread.take() {
            let name = self.watch.path.file_name().unwrap_or_default().to_string_lossy();
            self.reader = Some(Reader::open(Box::new(file), self.schema.clone(), 0)?.with_file_name(&name));
        }
        self.reader.as_mut().map_or(Ok(None), Reader::next_block)
    }

    fn start_over(&mut self, what_happened: &str) -> io::Result<()> {
        (self.on_restart)(what_happened);
        let file = loop {
            match Growing::open(self.watch.clone()) {
                Err(error) if error.kind() == io::ErrorKind::NotFound && !self.watch.monitor.is_cancelled() => {
                    thread::sleep(LOOK_EVERY);
                }
                opened => break opened?,
            }
        };
        (self.ending, self.unread) = (file.ending.clone(), Some(file));
        Ok(())
    }
}

impl Blocks for Followed {
    fn format(&self) -> Option<Format> {
        self.reader.as_ref().map(Reader::format)
    }

    fn next(&mut self) -> decode::Read<Option<Decoded>> {
        loop {
            match (self.next_block(), self.ending.get()) {
                (Ok(Some(block)), _) => return Ok(Some(block.decode())),
                (Ok(None), None) | (_, Some(Ending::Stopped)) => return Ok(None),
                (Ok(None), Some(Ending::Rotated)) => self.start_over("rotated")?,
                (_, Some(Ending::Truncated)) => self.start_over("truncated")?,
                (Err(error), _) => return Err(error),
            }
        }
    }

    fn notes(&mut self) -> Vec<String> {
        self.reader.as_ref().map(|reader| reader.notes().to_vec()).unwrap_or_default()
    }
}

/// One file. At its present end a read waits.
struct Growing {
    watch: Watch,
    file: Handle,
    offset: u64,
    last_bytes: Vec<u8>,
    ending: Arc<OnceLock<Ending>>,
}

impl Growing {
    fn open(watch: Watch) -> io::Result<Self> {
        let file = Handle::from_file(File::open(&watch.path)?)?;
        Ok(Self { watch, file, offset: 0, last_bytes: Vec::new(), ending: Arc::default() })
    }

    fn has_successor(&self) -> bool {
        let path = &self.watch.path;
        let has_content = path.metadata().is_ok_and(|named| named.is_file() && named.len() > 0);
        has_content && Handle::from_path(path).is_ok_and(|named| named != self.file)
    }

    /// Reads on, unless the bytes before the offset are no longer those that were read.
    fn read_on(&mut self, buffer: &mut [u8]) -> io::Result<Option<usize>> {
        let (file, mut present) = (self.file.as_file_mut(), Vec::new());
        file.seek(SeekFrom::Start(self.offset - self.last_bytes.len() as u64))?;
        file.take(self.last_bytes.len() as u64).read_to_end(&mut present)?;
        if present != self.last_bytes {
            return Ok(None);
        }
        let count = file.read(buffer)?;
        self.offset += count as u64;
        self.watch.monitor.count(count);
        self.last_bytes.extend_from_slice(&buffer[count.saturating_sub(REMEMBERED_BYTES)..count]);
        self.last_bytes.drain(..self.last_bytes.len().saturating_sub(REMEMBERED_BYTES));
        Ok(Some(count))
    }
}

impl Read for Growing {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.ending.get() {
                Some(Ending::Rotated) => return Ok(0),
                // A proper end would make a record of what is only half there.
                Some(Ending::Truncated | Ending::Stopped) => return Err(io::Error::other("the file breaks off")),
                None => {}
            }
            // Both are asked before the read, so that whatever was written before them is still taken.
            let (is_stopped, is_rotated) = (self.watch.monitor.is_cancelled(), self.has_successor());
            let ending = match self.read_on(buffer)? {
                None => Ending::Truncated,
                Some(count) if count > 0 || buffer.is_empty() => return Ok(count),
                Some(_) if is_rotated => Ending::Rotated,
                Some(_) if is_stopped => Ending::Stopped,
                Some(_) => {
                    thread::sleep(LOOK_EVERY);
                    continue;
                }
            };
            self.ending.get_or_init(|| ending);
        }
    }
}
