//! A log of numbered records, and how it is read.
//!
//! After a crash it holds every synced record, and some prefix of the later ones. Damage to a synced record is an
//! error, at opening for the last segment and at reading for the others. The one exception is damage to the last
//! sync's records together with a loss of power just after that sync, which looks like a torn tail.
//!
//! All records of a segment are in the format version that its head names. Segments of earlier versions are read as
//! they are, and the owner migrates their records. New records go only into a segment of the present version.

mod contents;
mod folder;
mod layout;
mod mend;
mod segment;
mod write;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use contents::Contents;
use epzilla_model::codec::Envelope;
use folder::Folder;
use parking_lot::{Mutex, RwLock};
use segment::SegmentFile;

use crate::{Disk, Result};

/// A failure on a read-only disk may only mean that a writer has changed the files. One that recurs is real.
const READ_ONLY_TRIES: usize = 4;
const VERIFY_STEP_BYTES: usize = 1 << 20;

/// Records with consecutive numbers, in segment files. One writer and any readers may use it at once, and a sync holds
/// up neither `read` nor an `append` that stays in its segment.
///
/// On a read-only disk it shows the log as it was when opened, until a read finds that a writer has removed records.
pub struct Log {
    folder: Folder,
    segment_bytes: u64,
    // The locks are taken in this order.
    writing: Mutex<()>,
    /// Of two syncs at once, the system might tell only one about a failure.
    syncing: Mutex<()>,
    /// Shared by readers, and held alone to take records away.
    removing: RwLock<()>,
    /// Never held during I/O.
    contents: Mutex<Contents>,
    /// The failure after which the disk's state is unknown.
    poison: OnceLock<String>,
}

#[derive(Clone, Copy, Debug)]
pub struct Segment {
    pub first: u64,
    pub bytes: u64,
}

impl Log {
    /// `format` stands at the head of each segment. A torn tail is cut off, or ignored on a read-only disk. On any
    /// other, all records are durable on return.
    pub fn open(disk: Arc<dyn Disk>, folder: &str, format: &'static Envelope, segment_bytes: u64) -> Result<Self> {
        let folder = Folder { disk, path: folder.into(), format };
        let contents = if folder.disk.is_read_only() { survey(&folder) } else { Contents::recover(&folder) };
        Ok(Self {
            contents: Mutex::new(contents?),
            folder,
            segment_bytes,
            writing: Mutex::default(),
            syncing: Mutex::default(),
            removing: RwLock::default(),
            poison: OnceLock::new(),
        })
    }

    /// The numbers of the records that it holds. A new log has `0..0`. Does not block.
    pub fn range(&self) -> Range<u64> {
        self.contents.lock().range()
    }

    /// The oldest first. Only the last can be empty. Does not block.
    pub fn segments(&self) -> Vec<Segment> {
        let contents = self.contents.lock();
        contents.full.iter().copied().chain(contents.tail.as_ref().map(|tail| tail.segment())).collect()
    }

    /// From the start of `numbers` on, until `most_bytes` are reached. None if the first is not held, else at least
    /// one.
    pub fn read(&self, numbers: Range<u64>, most_bytes: usize) -> Result<Vec<Bytes>> {
        Ok(self.read_with_versions(numbers, most_bytes)?.into_iter().map(|(_, record)| record).collect())
    }

    /// As `read`, each with the format version in which it was written.
    pub fn read_with_versions(&self, numbers: Range<u64>, most_bytes: usize) -> Result<Vec<(u16, Bytes)>> {
        let mut outcome = self.read_once(numbers.clone(), most_bytes);
        for _ in 1..READ_ONLY_TRIES {
            if outcome.is_ok() || !self.folder.disk.is_read_only() {
                break;
            }
            let alone = self.removing.write();
            let contents = survey(&self.folder)?;
            *self.contents.lock() = contents;
            drop(alone);
            outcome = self.read_once(numbers.clone(), most_bytes);
        }
        outcome
    }

    /// Checks every record's checksum, and returns how many there were.
    pub fn verify(&self) -> Result<u64> {
        let (mut rest, mut count) = (self.range(), 0);
        while !rest.is_empty() {
            let read = self.read(rest.clone(), VERIFY_STEP_BYTES)?.len() as u64;
            let held = self.range();
            rest = held.start.max(rest.start + read)..held.end.min(rest.end);
            count += read;
        }
        Ok(count)
    }

    fn read_once(&self, numbers: Range<u64>, most_bytes: usize) -> Result<Vec<(u16, Bytes)>> {
        let _shared = self.removing.read();
        let (mut records, mut bytes, mut next) = (Vec::new(), 0, numbers.start);
        while next < numbers.end {
            let Some((segment, end)) = self.contents.lock().holder(next) else { break };
            let file = self.file(segment.first)?;
            let mut walk = file.seek(next, segment.bytes)?;
            while walk.at.number < end.min(numbers.end) {
                let record = walk.record()?.ok_or_else(|| walk.damage())?;
                bytes += record.len();
                records.push((file.version, record));
                if bytes >= most_bytes {
                    return Ok(records);
                }
            }
            next = walk.at.number;
        }
        Ok(records)
    }

    fn file(&self, first: u64) -> Result<Arc<SegmentFile>> {
        let mut contents = self.contents.lock();
        if let Some(file) = contents.opened(first) {
            return Ok(file);
        }
        let name = contents.name(first);
        drop(contents);
        let file = Arc::new(self.folder.open(name)?.0);
        self.contents.lock().keep_open(file.clone());
        Ok(file)
    }
}

fn survey(folder: &Folder) -> Result<Contents> {
    (1..READ_ONLY_TRIES).fold(Contents::survey(folder), |outcome, _| outcome.or_else(|_| Contents::survey(folder)))
}
