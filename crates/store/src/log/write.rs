//! The changes to a log. A crash between any two of their steps leaves consecutive records.
//!
//! A failure that can be undone, such as a full disk, leaves the log as it was. Any other poisons it.

use bytes::Bytes;

use super::Log;
use super::contents::{Contents, Tail};
use super::folder::SegmentName;
use crate::{Error, Result};

impl Log {
    /// They can be read at once, and are durable after the next `sync`. After a failure none of them is in the log.
    pub fn append(&self, records: &[Bytes]) -> Result<()> {
        let _writing = self.writing.lock();
        let Tail { file, end } = self.tail()?;
        if end.offset >= self.segment_bytes || file.version != self.folder.format.version {
            self.start_segment()?;
        }
        let Tail { file, end } = self.tail()?;
        match file.append(end, records) {
            Ok(end) => {
                self.contents.lock().tail = Some(Tail { file, end });
                Ok(())
            }
            Err(error) => {
                let _syncing = self.syncing.lock();
                self.tail()?;
                self.or_poison(file.end_at(end)).and(Err(error))
            }
        }
    }

    /// Returns the number before which all records are durable. After one failure, every later write fails.
    pub fn sync(&self) -> Result<u64> {
        let _syncing = self.syncing.lock();
        self.sync_tail()
    }

    /// Starts a new segment, unless the last is empty, so that a quiet log can be cut too.
    pub fn roll(&self) -> Result<()> {
        let _writing = self.writing.lock();
        self.start_segment()
    }

    /// Durably removes the records from `number` on. Before the first record, that is `restart_at`.
    pub fn truncate(&self, number: u64) -> Result<()> {
        if number < self.range().start {
            return self.restart_at(number);
        }
        let _alone = (self.writing.lock(), self.syncing.lock(), self.removing.write());
        self.sync_tail()?;
        let Some((segment, _)) = self.contents.lock().holder(number) else { return Ok(()) };
        let file = self.file(segment.first)?;
        let end = file.seek(number, segment.bytes)?.at;
        for later in self.segments().iter().rev().take_while(|later| later.first > segment.first) {
            self.remove_segment(later.first)?;
        }
        let mut contents = self.contents.lock();
        contents.full.retain(|other| other.first < segment.first);
        contents.close(segment.first);
        (contents.tail, contents.synced) = (Some(Tail { file: file.clone(), end }), number);
        drop(contents);
        self.or_poison(file.retract(number).and_then(|()| file.end_at(end)))
    }

    /// Removes the whole segments before `number`, but never the last.
    pub fn cut(&self, number: u64) -> Result<()> {
        let _writing = self.writing.lock();
        self.tail()?;
        for pair in self.segments().windows(2).take_while(|pair| pair[1].first <= number) {
            let alone = self.removing.write();
            self.contents.lock().full.pop_front();
            drop(alone);
            self.remove_segment(pair[0].first)?;
        }
        Ok(())
    }

    /// Durably removes all records, or after a crash perhaps none. The next one gets `number`.
    pub fn restart_at(&self, number: u64) -> Result<()> {
        let _alone = (self.writing.lock(), self.syncing.lock(), self.removing.write());
        self.tail()?;
        let generation = self.contents.lock().generation + 1;
        let tail = self.create_segment(SegmentName { generation, first: number })?;
        *self.contents.lock() = Contents::fresh(generation, tail);
        self.folder.tidy(generation)
    }

    /// The last segment, if the log may be written.
    fn tail(&self) -> Result<Tail> {
        self.folder.refuse_if_read_only()?;
        if let Some(cause) = self.poison.get() {
            return Err(Error::Poisoned { cause: cause.clone() });
        }
        Ok(self.contents.lock().tail.clone().expect("opening gives a writable log its first segment"))
    }

    /// Needs `syncing`.
    fn sync_tail(&self) -> Result<u64> {
        let Tail { file, end } = self.tail()?;
        if self.contents.lock().synced < end.number {
            self.or_poison(file.sync(end.number))?;
            self.contents.lock().synced = end.number;
        }
        Ok(end.number)
    }

    /// Needs `writing`. An empty segment of an earlier version has the name that the new one needs, and is replaced.
    fn start_segment(&self) -> Result<()> {
        let first = self.sync()?;
        let old = self.tail()?;
        let is_empty = old.file.first == first;
        if is_empty && old.file.version == self.folder.format.version {
            return Ok(());
        }
        let name = self.contents.lock().name(first);
        let new = self.create_segment(name)?;
        let mut contents = self.contents.lock();
        if !is_empty {
            contents.full.push_back(old.segment());
            contents.keep_open(old.file);
        }
        contents.tail = Some(new);
        Ok(())
    }

    fn create_segment(&self, name: SegmentName) -> Result<Tail> {
        let file = match self.folder.create(name) {
            Err(error) if error.is_disk_full() => return Err(error),
            created => self.or_poison(created)?,
        };
        self.or_poison(self.folder.sync())?;
        Ok(Tail::empty(file))
    }

    fn remove_segment(&self, first: u64) -> Result<()> {
        let mut contents = self.contents.lock();
        contents.close(first);
        let name = contents.name(first);
        drop(contents);
        self.or_poison(self.folder.remove(name))
    }

    fn or_poison<T>(&self, outcome: Result<T>) -> Result<T> {
        // Also when the cause was a full disk, the caller must not take it for a failure that passes.
        outcome.map_err(|error| Error::Poisoned { cause: self.poison.get_or_init(|| error.to_string()).clone() })
    }
}
