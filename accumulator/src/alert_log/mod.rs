//! The alert log on disk: pages without a gap between their items, the last of which says where the merge goes on.
//!
//! A segment of format version 1 stays as it is until it expires, and each of its pages is migrated when it is read.
//!
//! Calls block, unless they say otherwise.

mod page;
mod recent;
mod retention;
mod search;
#[cfg(test)]
mod tests;
mod undelivered;
mod v1;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use epzilla_model::Position;
use epzilla_model::codec::{self, Envelope};
use epzilla_store::{Disk, Error, Log, Result};
pub use page::{PAGE_BYTES, Page, Seek};
use parking_lot::Mutex;
use recent::Recent;
use undelivered::Undelivered;
pub use undelivered::{Found, Places};

const FOLDER: &str = "alerts";
const GIVEN_UP: &str = "given-up";
static FORMAT: Envelope = Envelope { what: "an alert log", magic: *b"EPZA", version: 2 };

pub struct AlertLog {
    /// One record a page. Their numbers are this folder's own, and are not used twice in one run.
    log: Log,
    pub undelivered: Undelivered,
    /// As messages name it.
    folder: String,
    writing: Mutex<()>,
    recent: Mutex<Recent>,
    /// For the latest reads from the disk: the count at which each ended, and the record that follows.
    read_ends: Mutex<VecDeque<(u64, u64)>>,
}

impl AlertLog {
    /// All that it holds is durable on return.
    pub fn open(disk: Arc<dyn Disk>, segment_bytes: u64) -> Result<Self> {
        let alerts = Self {
            folder: disk.describe(FOLDER),
            undelivered: Undelivered::open(disk.clone())?,
            log: Log::open(disk, FOLDER, &FORMAT, segment_bytes)?,
            writing: Mutex::default(),
            recent: Mutex::new(Recent::new(0, Arc::default())),
            read_ends: Mutex::default(),
        };
        let number = alerts.log.range().end.saturating_sub(1);
        if let Some(last) = alerts.page(number)? {
            *alerts.recent.lock() = Recent::new(number, Arc::new(last));
        }
        Ok(alerts)
    }

    /// Removes what the folder holds, whatever state that is in.
    pub fn anew(disk: Arc<dyn Disk>, segment_bytes: u64) -> Result<Self> {
        // In one step, since a crash in the middle of a removal could leave a log with holes.
        let aside =
            disk.remove(GIVEN_UP).and_then(|()| disk.rename(FOLDER, GIVEN_UP)).and_then(|()| disk.sync_folder(""));
        aside.and_then(|()| disk.remove(GIVEN_UP)).map_err(|cause| Error::Io { path: disk.describe(FOLDER), cause })?;
        Self::open(disk, segment_bytes)
    }

    pub fn clear(&self) -> Result<()> {
        let (_writing, number) = (self.writing.lock(), self.log.range().end);
        self.log.restart_at(number)?;
        *self.recent.lock() = Recent::new(number, Arc::default());
        Ok(())
    }

    /// The numbers of its records. Does not block.
    pub fn pages(&self) -> Range<u64> {
        self.log.range()
    }

    /// Checks some records, and returns the number of the next.
    pub fn check_from(&self, number: u64) -> Result<u64> {
        let first = number.max(self.log.range().start);
        Ok(first + self.log.read(first..u64::MAX, 4 * PAGE_BYTES)?.len().max(1) as u64)
    }

    /// Does not block.
    pub fn last(&self) -> Arc<Page> {
        self.recent.lock().last()
    }

    /// A page that does not start where the last one ends replaces all others.
    pub fn append(&self, page: Arc<Page>) -> Result<()> {
        let _writing = self.writing.lock();
        self.push(page)
    }

    /// Returns the position before which all items are durable.
    pub fn sync(&self) -> Result<Position> {
        let position = self.last().progress.place.position;
        self.log.sync().map(|_| position)
    }

    /// Needs `writing`.
    fn push(&self, page: Arc<Page>) -> Result<()> {
        let (number, leaves_gap) = (self.log.range().end, page.first != self.last().end());
        if leaves_gap {
            self.log.restart_at(number)?;
        }
        self.log.append(&[codec::encode(&page).into()])?;
        let mut recent = self.recent.lock();
        if leaves_gap {
            *recent = Recent::new(number, page);
        } else {
            recent.push(number, page);
        }
        Ok(())
    }

    /// `None` if there is no such record, or no longer.
    fn page(&self, number: u64) -> Result<Option<Page>> {
        self.log.read_with_versions(number..number + 1, 1)?.first().map(|record| self.decode(record)).transpose()
    }

    fn decode(&self, (version, record): &(u16, Bytes)) -> Result<Page> {
        let page = if *version == 1 { codec::decode(record).map(v1::Page::migrate) } else { codec::decode(record) };
        page.map_err(|cause| Error::Format { path: self.folder.clone(), cause })
    }
}
