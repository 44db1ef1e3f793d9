//! What is remembered of a followed file: which one it is, and how many of its records have been sent.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek};
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use epzilla_formats::decompressed;
use epzilla_model::Time;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

/// It is stored in the tagged encoding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trail {
    pub(super) host: String,
    /// The absolute path under which it was written, before any rotation.
    pub(super) path: String,
    /// `None` once that file has been truncated. A copy of it may then take the trail over.
    pub(super) file: Option<FileId>,
    pub(super) print: Fingerprint,
    pub(super) sent: Place,
    /// The file as it was when all of it had been sent.
    pub(super) finished: Option<Stamp>,
    /// Since when its path has been followed, when it was begun, and when its file was last found.
    pub(super) since: Time,
    pub(super) begun: Time,
    pub(super) seen: Time,
}

/// A record's line, and its number on that line from 1. Unlike a byte offset, it needs no state of the reader.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place(pub u64, pub u64);

/// Without the device, whose number may change at any boot. Inodes are used again, so the content must fit too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FileId {
    inode: u64,
    pub born: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Stamp {
    pub modified: Time,
    pub bytes: u64,
}

/// The hashes of all that has been read of a file, and of its first 1, 2, 4, 8... bytes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub bytes: u64,
    whole: u64,
    starts: Vec<u64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Likeness {
    /// The file starts with all that has been read.
    Continues,
    /// It is shorter, and at least half of it is known to be the same.
    Begins,
    Differs,
}

#[derive(Default)]
pub struct Fingerprinter {
    hasher: Xxh3,
    bytes: u64,
    starts: Vec<u64>,
}

pub fn time(moment: SystemTime) -> Time {
    Time(moment.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as i64))
}

pub fn is_packed(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "gz" || extension == "zst")
}

/// From its start.
pub fn content(mut file: File, path: &Path) -> io::Result<Box<dyn Read + Send>> {
    file.rewind()?;
    if is_packed(path) { decompressed(Box::new(file)) } else { Ok(Box::new(file)) }
}

impl FileId {
    pub fn of(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        let inode = std::os::unix::fs::MetadataExt::ino(metadata);
        #[cfg(not(unix))]
        let inode = 0;
        Self { inode, born: metadata.created().ok().map(time) }
    }
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        Self { modified: metadata.modified().map_or(Time(0), time), bytes: metadata.len() }
    }
}

impl Fingerprinter {
    pub fn take(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let next = 1_u64 << self.starts.len();
            let (now, later) = bytes.split_at((bytes.len() as u64).min(next - self.bytes) as usize);
            self.hasher.update(now);
            (self.bytes, bytes) = (self.bytes + now.len() as u64, later);
            if self.bytes == next {
                self.starts.push(self.hasher.digest());
            }
        }
    }

    pub fn print(&self) -> Fingerprint {
        Fingerprint { bytes: self.bytes, whole: self.hasher.digest(), starts: self.starts.clone() }
    }
}

impl Fingerprint {
    /// It stops reading soon after the first difference.
    pub fn compare(&self, content: impl Read) -> io::Result<Likeness> {
        let (mut content, mut other, mut buffer) =
            (content.take(self.bytes), Fingerprinter::default(), vec![0; 64 << 10]);
        while let count @ 1.. = content.read(&mut buffer)? {
            other.take(&buffer[..count]);
            if !self.starts.starts_with(&other.starts) {
                return Ok(Likeness::Differs);
            }
        }
        Ok(match other.bytes {
            bytes if bytes < self.bytes => Likeness::Begins,
            bytes if bytes == 0 || other.hasher.digest() == self.whole => Likeness::Continues,
            _ => Likeness::Differs,
        })
    }
}
