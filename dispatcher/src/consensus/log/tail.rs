//! The end of the log, in memory: every entry that is not durable yet, and the latest of those that are.

use std::collections::VecDeque;
use std::ops::Range;

use crate::consensus::types::{Record, bytes_of};

/// Of encoded entries. Each is also kept decoded, so the memory is about twice this.
const CACHE_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct Tail {
    /// Consecutive.
    records: VecDeque<Record>,
    bytes: usize,
    /// How many at the back are not durable.
    unwritten: usize,
}

impl Tail {
    pub fn push(&mut self, record: Record) {
        self.bytes += bytes_of(&record);
        self.unwritten += 1;
        self.records.push_back(record);
    }

    pub fn first(&self) -> Option<u64> {
        self.records.front().map(|record| record.log_id.index)
    }

    pub fn unwritten(&self) -> Vec<Record> {
        self.records.range(self.records.len() - self.unwritten..).cloned().collect()
    }

    /// The first `count` of the unwritten entries are durable now.
    pub fn written(&mut self, count: usize) {
        self.unwritten -= count;
        // The last entry stays however large it is, since it is about to be applied and read.
        while self.bytes > CACHE_BYTES && self.records.len() > self.unwritten.max(1) {
            self.bytes -= self.records.pop_front().as_ref().map_or(0, bytes_of);
        }
    }

    /// Forgets the entries from `index` on. All must be written.
    pub fn truncate(&mut self, index: u64) {
        while let Some(record) = self.records.pop_back_if(|record| record.log_id.index >= index) {
            self.bytes -= bytes_of(&record);
        }
    }

    /// From the start of `range` on, until `most_bytes` are reached. `None` if that start is not in memory.
    pub fn read(&self, range: &Range<u64>, most_bytes: usize) -> Option<Vec<Record>> {
        let skipped = range.start.checked_sub(self.first()?)?;
        let (mut records, mut bytes) = (Vec::new(), 0);
        for record in self.records.iter().skip(skipped as usize).take_while(|it| it.log_id.index < range.end) {
            records.push(record.clone());
            bytes += bytes_of(record);
            if bytes >= most_bytes {
                break;
            }
        }
        Some(records)
    }
}
