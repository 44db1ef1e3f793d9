//! Raft's files in a dispatcher's folder: the log's segments, the vote, and a hint of how far the log is committed.
//!
//! A log that has been cut still holds the last entry that was cut away, or a blank with its id, since Raft needs that
//! id. Every call blocks.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use epzilla_catalog::v1::decode_or_migrate;
use epzilla_model::codec::{self, Envelope, tagged};
use epzilla_store::{Disk, Error, Log, Result, Segment, read_sealed, read_sealed_with, write_file};
use openraft::EntryPayload;

use crate::consensus::encoding::Encoded;
use crate::consensus::types::{LogId, Record, Vote};
use crate::consensus::v1;
use crate::disk_guard::RecordCopy;

/// Its records are `Frame`s in bincode. The entry in each names its own format.
const SEGMENT: Envelope = Envelope { what: "a segment of the replicated log", magic: *b"EPZR", version: 1 };
const VOTE: Envelope = Envelope { what: "a dispatcher's vote", magic: *b"EPZV", version: 2 };
const HINT: Envelope = Envelope { what: "the log's last committed entry", magic: *b"EPZH", version: 1 };

const LOG_FOLDER: &str = "log";
const VOTE_FILE: &str = "vote";
const HINT_FILE: &str = "committed";

pub struct LogFiles {
    disk: Arc<dyn Disk>,
    log: Log,
}

impl LogFiles {
    pub fn open(disk: Arc<dyn Disk>, segment_bytes: u64) -> Result<Self> {
        let has = |folder, is_it: fn(&String) -> bool| disk.list(folder).is_ok_and(|names| names.iter().any(is_it));
        if has("", |name| name == VOTE_FILE) && !has(LOG_FOLDER, |name| name.ends_with(".log")) {
            return Err(lost(&*disk, "its files are missing".into()));
        }
        Ok(Self { log: Log::open(disk.clone(), LOG_FOLDER, &SEGMENT, segment_bytes)?, disk })
    }

    pub fn range(&self) -> Range<u64> {
        self.log.range()
    }

    pub fn segments(&self) -> Vec<Segment> {
        self.log.segments()
    }

    /// From the start of `range` on, until `most_bytes` are reached. None if the first is not held.
    pub fn read(&self, range: Range<u64>, most_bytes: usize) -> Result<Vec<Record>> {
        let decode = |(index, bytes): (u64, &Bytes)| {
            let path = || format!("{}, entry {index}", self.disk.describe(LOG_FOLDER));
            codec::decode(bytes).map(Record::from_form).map_err(|cause| Error::Format { path: path(), cause })
        };
        range.clone().zip(&self.log.read(range, most_bytes)?).map(decode).collect()
    }

    /// As it is stored.
    pub fn copy(&self, index: u64) -> Result<Option<Bytes>> {
        Ok(self.log.read(index..index.saturating_add(1), 1)?.pop())
    }

    /// As `Log::mend`. Two logs are sure to agree on an entry if each has it as committed.
    pub fn mend(disk: Arc<dyn Disk>, index: u64, copy: Option<&RecordCopy>) -> Result<bool> {
        let is_sure =
            copy.is_some_and(|copy| copy.is_committed) && read_hint(&*disk)?.is_some_and(|id| id.index >= index);
        Log::mend(disk, LOG_FOLDER, &SEGMENT, index, copy.map(|copy| &copy.bytes[..]), is_sure)
    }

    /// A dispatcher that voted with a log that has lost entries could elect a leader that lacks them.
    pub fn check_is_whole(&self, checkpoint: Option<LogId>) -> Result<()> {
        let committed = read_hint(&*self.disk)?.filter(|id| Some(*id) > checkpoint && id.index >= self.range().end);
        committed
            .map_or(Ok(()), |id| Err(lost(&*self.disk, format!("it ends before entry {}, which it had", id.index))))
    }

    pub fn id_at(&self, index: u64) -> Result<Option<LogId>> {
        Ok(self.read(index..index.saturating_add(1), 1)?.first().map(|record| record.log_id))
    }

    pub fn holds(&self, id: LogId) -> Result<bool> {
        Ok(self.id_at(id.index)? == Some(id))
    }

    /// Whether the log leads on from the checkpoint at `id`, or from the beginning. It does not if a crash took entries
    /// that were applied before they were durable, or came in the middle of installing a checkpoint.
    pub fn leads_on_from(&self, id: Option<LogId>) -> Result<bool> {
        let start = self.range().start;
        if start > id.map_or(0, |id| id.index) {
            let cause = format!("it starts at entry {start}, and no checkpoint reaches that far; restore a backup");
            return Err(Error::Io { path: self.disk.describe(LOG_FOLDER), cause: std::io::Error::other(cause) });
        }
        id.map_or(Ok(true), |id| self.holds(id))
    }

    /// Durable on return.
    pub fn append(&self, records: &[Record]) -> Result<()> {
        let Some(first) = records.first() else { return Ok(()) };
        if self.range().is_empty() && self.range().end != first.log_id.index {
            self.log.restart_at(first.log_id.index)?;
        }
        self.log
            .append(&records.iter().map(|record| codec::encode(&record.to_form()).into()).collect::<Vec<Bytes>>())?;
        self.log.sync()?;
        Ok(())
    }

    pub fn truncate(&self, index: u64) -> Result<()> {
        self.log.truncate(index)
    }

    /// Removes all entries. The next one follows `id`.
    pub fn restart_after(&self, id: LogId) -> Result<()> {
        self.log.restart_at(id.index)?;
        self.append(&[Record { log_id: id, payload: EntryPayload::Blank }])
    }

    /// Removes the whole segments before `id`, and closes the last one, so that a quiet log is cut next time.
    pub fn cut(&self, id: LogId) -> Result<()> {
        self.log.cut(id.index)?;
        self.log.roll()
    }

    pub fn vote(&self) -> Result<Option<Vote>> {
        read_sealed_with(&*self.disk, VOTE_FILE, &VOTE, decode_or_migrate::<v1::Vote, _>).map(Encoded::from_form)
    }

    pub fn write_vote(&self, vote: &Vote) -> Result<()> {
        write_file(&*self.disk, VOTE_FILE, &VOTE.seal_with(|bytes| tagged::encode_into(bytes, &vote.to_form())))
    }

    /// An entry of this log that is committed. Later ones may be too.
    pub fn hint(&self) -> Result<Option<LogId>> {
        let Some(id) = read_hint(&*self.disk)? else { return Ok(None) };
        Ok(self.holds(id)?.then_some(id))
    }

    pub fn write_hint(&self, committed: LogId) -> Result<()> {
        write_file(&*self.disk, HINT_FILE, &HINT.seal(&committed.to_form()))
    }
}

/// It is only a hint, so a dispatcher does without one that is damaged.
fn read_hint(disk: &dyn Disk) -> Result<Option<LogId>> {
    match read_sealed(disk, HINT_FILE, &HINT) {
        Err(error) if error.is_damage() && !disk.is_read_only() => Ok(None),
        read => read.map(Encoded::from_form),
    }
}

fn lost(disk: &dyn Disk, what: String) -> Error {
    Error::Format { path: disk.describe(LOG_FOLDER), cause: codec::Error::Damaged(what) }
}
