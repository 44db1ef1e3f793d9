//! Data folders and logs of records, checksummed and versioned, on a disk that a simulation can replace.
//!
//! Internal to epzilla: this crate has no stable API. Every call blocks.

use std::io;
use std::sync::Arc;

use bytes::Bytes;

/// One data folder. Paths are relative to it, with `/` between their parts; parent folders appear as needed.
pub trait Disk: Send + Sync + 'static {
    /// How messages name a path in it.
    fn describe(&self, path: &str) -> String;
    /// Keeps every other process out until the guard is dropped. Fails with `WouldBlock` if one is in.
    fn lock(&self) -> io::Result<Box<dyn Send + Sync>>;
    /// The file is empty. Its name is durable after `sync_folder`.
    fn create(&self, path: &str) -> io::Result<Arc<dyn File>>;
    fn open(&self, path: &str) -> io::Result<Arc<dyn File>>;
    /// Sorted. A folder that does not exist has none.
    fn list(&self, folder: &str) -> io::Result<Vec<String>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// A file, or a folder with all in it. What does not exist is no error.
    fn remove(&self, path: &str) -> io::Result<()>;
    fn sync_folder(&self, folder: &str) -> io::Result<()>;
}

pub trait File: Send + Sync {
    fn size(&self) -> io::Result<u64>;
    /// Fills all of `bytes`.
    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()>;
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    fn truncate(&self, size: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}

/// The operating system's files.
pub fn os_disk(_root: &std::path::Path) -> Arc<dyn Disk> {
    todo!()
}

/// Refuses every write, and takes no lock.
pub fn read_only_os_disk(_root: &std::path::Path) -> Arc<dyn Disk> {
    todo!()
}

/// For tests and simulation.
pub fn memory_disk() -> Arc<dyn Disk> {
    todo!()
}

/// Each names the file and the cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{path}: {cause}")]
    Io { path: String, cause: io::Error },
    #[error("{path}: {cause}")]
    Format { path: String, cause: epzilla_model::codec::Error },
}

pub type Result<T> = std::result::Result<T, Error>;

/// Replaces a file whole or not at all, durably.
pub fn write_file(_disk: &dyn Disk, _path: &str, _bytes: &[u8]) -> Result<()> {
    todo!()
}

/// `None` if it does not exist.
pub fn read_file(_disk: &dyn Disk, _path: &str) -> Result<Option<Vec<u8>>> {
    todo!()
}

/// Records with consecutive numbers, in segment files. One writer and any readers may use it at once, and a sync holds
/// up neither `append` nor `read`.
pub struct Log {}

#[derive(Clone, Copy, Debug)]
pub struct Segment {
    pub first: u64,
    pub bytes: u64,
}

impl Log {
    /// `format` stands at the head of each segment. A torn tail is cut off, or ignored on a read-only disk.
    pub fn open(
        _disk: Arc<dyn Disk>,
        _folder: &str,
        _format: &'static epzilla_model::codec::Envelope,
        _segment_bytes: u64,
    ) -> Result<Self> {
        todo!()
    }

    /// The numbers of the records that it holds. A new log has `0..0`.
    pub fn range(&self) -> std::ops::Range<u64> {
        todo!()
    }

    /// They can be read at once, and are durable after the next `sync`.
    pub fn append(&self, _records: &[Bytes]) -> Result<()> {
        todo!()
    }

    /// Returns the number before which all records are durable. After one failure, every later write fails.
    pub fn sync(&self) -> Result<u64> {
        todo!()
    }

    /// From the start of `numbers` on, until `most_bytes` are reached. None if the first is not held, else at least one.
    pub fn read(&self, _numbers: std::ops::Range<u64>, _most_bytes: usize) -> Result<Vec<Bytes>> {
        todo!()
    }

    /// Durably removes the records from `number` on.
    pub fn truncate(&self, _number: u64) -> Result<()> {
        todo!()
    }

    /// Removes the whole segments before `number`.
    pub fn cut(&self, _number: u64) -> Result<()> {
        todo!()
    }

    /// Durably removes all records. The next one gets `number`.
    pub fn restart_at(&self, _number: u64) -> Result<()> {
        todo!()
    }

    /// Starts a new segment, unless the last is empty, so that a quiet log can be cut too.
    pub fn roll(&self) -> Result<()> {
        todo!()
    }

    pub fn segments(&self) -> Vec<Segment> {
        todo!()
    }
}
