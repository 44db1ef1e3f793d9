//! The latest pages, decoded, for the subscribers that keep up.

use std::collections::VecDeque;
use std::sync::Arc;

use super::{Page, Seek};

const MAX_BYTES: usize = 16 << 20;

pub struct Recent {
    /// Never empty. Each with its record's number and its weight.
    pages: VecDeque<(u64, usize, Arc<Page>)>,
    bytes: usize,
}

impl Recent {
    pub fn new(number: u64, page: Arc<Page>) -> Self {
        let bytes = page.weight();
        Self { pages: [(number, bytes, page)].into(), bytes }
    }

    pub fn last(&self) -> Arc<Page> {
        self.pages[self.pages.len() - 1].2.clone()
    }

    pub fn push(&mut self, number: u64, page: Arc<Page>) {
        let bytes = page.weight();
        self.pages.push_back((number, bytes, page));
        self.bytes += bytes;
        self.forget_before(0);
    }

    /// Also forgets what is too much.
    pub fn forget_before(&mut self, number: u64) {
        while self.pages.len() > 1 && (self.bytes > MAX_BYTES || self.pages[0].0 < number) {
            self.bytes -= self.pages.pop_front().map_or(0, |(_, bytes, _)| bytes);
        }
    }

    /// At least one page, unless the start is too old.
    pub fn read(&self, from: Seek, most_bytes: usize) -> Option<Vec<Arc<Page>>> {
        let start = self.pages.partition_point(|(_, _, page)| from.may_start_at(page)).checked_sub(1)?;
        let mut taken = 0;
        let pages = self.pages.range(start..).map_while(|(_, bytes, page)| {
            let fits = taken < most_bytes;
            taken += bytes;
            fits.then(|| page.clone())
        });
        Some(pages.collect())
    }
}
