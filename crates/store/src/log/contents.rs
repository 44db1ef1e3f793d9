//! Which segments a log has, and how that is found out after a crash. Only the last segment is read for it.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::Segment;
use super::folder::{Folder, SegmentName};
use super::segment::{SegmentFile, Spot};
use crate::Result;

/// How many segments besides the last stay open, with their indexes.
const MAX_OPEN: usize = 8;

#[derive(Default)]
pub struct Contents {
    pub generation: u32,
    /// All but the last. Each was synced before the next appeared.
    pub full: VecDeque<Segment>,
    /// `None` only for a log that was never written, on a read-only disk.
    pub tail: Option<Tail>,
    /// The records before it are durable.
    pub synced: u64,
    /// Of `full`, the most recently used first.
    opened: VecDeque<Arc<SegmentFile>>,
}

#[derive(Clone)]
pub struct Tail {
    pub file: Arc<SegmentFile>,
    pub end: Spot,
}

impl Tail {
    pub fn empty(file: SegmentFile) -> Self {
        Self { end: Spot::start(file.first), file: Arc::new(file) }
    }

    pub fn segment(&self) -> Segment {
        Segment { first: self.file.first, bytes: self.end.offset }
    }
}

impl Contents {
    /// Only this segment, which must be durable.
    pub fn fresh(generation: u32, tail: Tail) -> Self {
        Self { generation, synced: tail.end.number, tail: Some(tail), ..Self::default() }
    }

    /// Changes nothing on the disk.
    pub fn survey(folder: &Folder) -> Result<Self> {
        let names = folder.names()?;
        let Some((&last, others)) = names.split_last() else { return Ok(Self::default()) };
        // The note is read before the size, so a live writer cannot make it promise more than is found.
        let (file, synced) = folder.open(last)?;
        let mut walk = file.seek(last.first, file.size()?)?;
        while walk.record()?.is_some() {}
        let end = walk.at;
        if end.number < synced {
            return Err(walk.damage());
        }
        let full = others.iter().map(|&name| Ok(Segment { first: name.first, bytes: folder.size(name)? }));
        let (full, tail) = (full.collect::<Result<_>>()?, Some(Tail { file: Arc::new(file), end }));
        Ok(Self { generation: last.generation, full, tail, synced, opened: VecDeque::new() })
    }

    /// Cuts off a torn tail, and makes all that remains durable.
    pub fn recover(folder: &Folder) -> Result<Self> {
        let mut contents = Self::survey(folder)?;
        match &contents.tail {
            Some(Tail { file, end }) => {
                file.rewrite(file.seek(contents.synced, end.offset)?.at, *end)?;
                file.end_at(*end)?;
                contents.synced = end.number;
            }
            None => contents = Self::fresh(0, Tail::empty(folder.create(SegmentName::default())?)),
        }
        folder.sync()?;
        folder.tidy(contents.generation)?;
        Ok(contents)
    }

    pub fn range(&self) -> Range<u64> {
        let Some(tail) = &self.tail else { return 0..0 };
        self.full.front().map_or(tail.file.first, |oldest| oldest.first)..tail.end.number
    }

    pub fn name(&self, first: u64) -> SegmentName {
        SegmentName { generation: self.generation, first }
    }

    /// The segment that holds a record, and the number after its last.
    pub fn holder(&self, number: u64) -> Option<(Segment, u64)> {
        let tail = self.tail.as_ref().filter(|_| self.range().contains(&number))?;
        if number >= tail.file.first {
            return Some((tail.segment(), tail.end.number));
        }
        let next = self.full.partition_point(|segment| segment.first <= number);
        Some((self.full[next - 1], self.full.get(next).map_or(tail.file.first, |segment| segment.first)))
    }

    pub fn opened(&mut self, first: u64) -> Option<Arc<SegmentFile>> {
        if let Some(tail) = self.tail.as_ref().filter(|tail| tail.file.first == first) {
            return Some(tail.file.clone());
        }
        let file = self.opened.iter().find(|file| file.first == first)?.clone();
        self.keep_open(file.clone());
        Some(file)
    }

    pub fn keep_open(&mut self, file: Arc<SegmentFile>) {
        self.close(file.first);
        self.opened.push_front(file);
        self.opened.truncate(MAX_OPEN);
    }

    pub fn close(&mut self, first: u64) {
        self.opened.retain(|file| file.first != first);
    }
}
