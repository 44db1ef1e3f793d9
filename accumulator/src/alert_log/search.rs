//! Finds a reader's pages: in memory, else where an earlier read ended, else by bisecting the log.
//!
//! The log may be cut at any moment. A page that has vanished counts as older than what is sought.

use std::ops::Range;
use std::sync::Arc;

use epzilla_store::Result;

use super::{AlertLog, Page, Seek};

/// About the most that the pages of one read weigh.
const READ_BYTES: usize = 1 << 20;
/// What is fetched from the disk for that. A stored page holds each header once, and so takes less than it weighs.
const STORED_READ_BYTES: usize = READ_BYTES / 4;
const MAX_READ_ENDS: usize = 256;

impl AlertLog {
    /// As `read`, if the start is recent. Does not block.
    pub fn read_recent(&self, from: Seek) -> Option<Vec<Arc<Page>>> {
        self.recent.lock().read(from, READ_BYTES)
    }

    /// Consecutive pages, at least one, with no wanted item before them. `None` if some of those have expired.
    pub fn read(&self, from: Seek) -> Result<Option<Vec<Arc<Page>>>> {
        if let Some(pages) = self.read_recent(from) {
            return Ok(Some(pages));
        }
        if let Some(number) = self.take_read_end(from)
            && let Some(pages) = self.read_at(number, from)?
        {
            return Ok(Some(pages));
        }
        self.read_at(self.find(from)?, from)
    }

    /// The count before the first item that is kept.
    pub fn oldest(&self) -> Result<u64> {
        loop {
            let (end, numbers) = (self.last().end(), self.log.range());
            if numbers.is_empty() {
                return Ok(end);
            }
            if let Some(page) = self.page(numbers.start)? {
                return Ok(page.first);
            }
        }
    }

    fn read_at(&self, number: u64, from: Seek) -> Result<Option<Vec<Arc<Page>>>> {
        let (mut pages, mut weight) = (Vec::new(), 0);
        for record in self.log.read_with_versions(number..u64::MAX, STORED_READ_BYTES)? {
            let page = self.decode(&record)?;
            weight += page.weight();
            pages.push(Arc::new(page));
            if weight >= READ_BYTES {
                break;
            }
        }
        let Some(last) = pages.last().filter(|_| from.may_start_at(&pages[0])) else { return Ok(None) };
        let mut read_ends = self.read_ends.lock();
        // After pages without items, bisecting is the quicker way on.
        if last.end() > pages[0].first {
            read_ends.push_front((last.end(), number + pages.len() as u64));
            read_ends.truncate(MAX_READ_ENDS);
        }
        Ok(Some(pages))
    }

    fn take_read_end(&self, from: Seek) -> Option<u64> {
        let mut read_ends = self.read_ends.lock();
        let at = read_ends.iter().position(|&(count, _)| Seek::Count(count) == from)?;
        read_ends.remove(at).map(|(_, number)| number)
    }

    /// First among the segments' first pages, so that only one segment needs an index.
    fn find(&self, from: Seek) -> Result<u64> {
        let (segments, end) = (self.log.segments(), self.log.range().end);
        let starts: Vec<_> = segments.iter().map(|segment| segment.first).filter(|&first| first < end).collect();
        let may_start_at = |number| Ok(self.page(number)?.is_none_or(|page| from.may_start_at(&page)));
        let at = last_where(0..starts.len() as u64, |at| may_start_at(starts[at as usize]))? as usize;
        let start_of = |at: usize| starts.get(at).copied().unwrap_or(end);
        last_where(start_of(at)..start_of(at + 1), may_start_at)
    }
}

/// The last of `numbers` for which a test holds that fails for all later ones, or else their start.
fn last_where(mut numbers: Range<u64>, holds: impl Fn(u64) -> Result<bool>) -> Result<u64> {
    while numbers.end - numbers.start > 1 {
        let middle = numbers.start.midpoint(numbers.end);
        numbers = if holds(middle)? { middle..numbers.end } else { numbers.start..middle };
    }
    Ok(numbers.start)
}
