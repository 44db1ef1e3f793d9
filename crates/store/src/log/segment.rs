//! One open segment file, with a sparse index that grows as far as anyone has read or written it.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use epzilla_model::codec::Envelope;
use parking_lot::Mutex;

use super::layout::{self, HEADER_BYTES, Header, NOTE_AT, RECORDS_AT};
use crate::{Error, File, Result};

/// The least distance between two entries of the index.
const STRIDE_BYTES: u64 = 16 << 10;
const READ_AHEAD_BYTES: usize = 32 << 10;

/// Where a record starts, or would.
#[derive(Clone, Copy, Debug)]
pub struct Spot {
    pub number: u64,
    pub offset: u64,
}

impl Spot {
    pub fn start(first: u64) -> Self {
        Self { number: first, offset: RECORDS_AT }
    }

    fn after(self, header: Header) -> Self {
        Self { number: self.number + 1, offset: self.offset + HEADER_BYTES as u64 + u64::from(header.length) }
    }
}

pub struct SegmentFile {
    pub first: u64,
    /// Of the format of its records.
    pub version: u16,
    /// As messages name it.
    path: String,
    file: Arc<dyn File>,
    index: Mutex<Vec<Spot>>,
}

impl SegmentFile {
    pub fn new(first: u64, version: u16, path: String, file: Arc<dyn File>) -> Self {
        Self { first, version, path, file, index: Mutex::default() }
    }

    /// Learns its version, and returns the number before which its records are known to have been synced.
    pub fn read_head(&mut self, format: &Envelope) -> Result<u64> {
        let head = self.bytes(0, self.size()?.min(RECORDS_AT) as usize)?;
        let head = layout::open(format, self.first, &head)
            .map_err(|cause| Error::Format { path: self.path.clone(), cause })?;
        self.version = head.version;
        Ok(head.synced)
    }

    pub fn size(&self) -> Result<u64> {
        self.named(self.file.size())
    }

    /// A walk that stands at `number`, and looks no further than `size`.
    pub fn seek(&self, number: u64, size: u64) -> Result<Walk<'_>> {
        let index = self.index.lock();
        let nearest = index[..index.partition_point(|spot| spot.number <= number)].last().copied();
        drop(index);
        let at = nearest.unwrap_or(Spot::start(self.first));
        let mut walk = Walk { segment: self, at, size, buffer: Bytes::new(), buffer_at: 0 };
        while walk.at.number < number {
            let header = walk.header()?.ok_or_else(|| walk.damage())?;
            walk.pass(header);
        }
        Ok(walk)
    }

    /// Writes the records in one piece, and returns the new end.
    pub fn append(&self, end: Spot, records: &[Bytes]) -> Result<Spot> {
        let mut bytes = Vec::with_capacity(records.iter().map(|record| HEADER_BYTES + record.len()).sum());
        let mut at = end;
        for record in records {
            let header = Header::of(at.number, record).ok_or_else(|| io::Error::other("a record is larger than 4 GiB"));
            let header = self.named(header)?;
            bytes.extend_from_slice(&header.encode(at.number));
            bytes.extend_from_slice(record);
            at = at.after(header);
        }
        self.named(self.file.write_at(end.offset, &bytes))?;
        self.remember(end);
        Ok(at)
    }

    /// Writes again what is there. After a failed sync, bytes can be readable that the next sync would not store.
    pub fn rewrite(&self, from: Spot, to: Spot) -> Result<()> {
        let bytes = self.bytes(from.offset, (to.offset - from.offset) as usize)?;
        self.named(self.file.write_at(from.offset, &bytes))
    }

    /// Makes the records before `end` durable, and notes that.
    pub fn sync(&self, end: u64) -> Result<()> {
        self.named(self.file.sync())?;
        // The records are safe without it, and an earlier note still holds.
        _ = self.file.write_at(NOTE_AT, &layout::note(end));
        Ok(())
    }

    /// Durably takes back what the note says of the records from `number` on. Those before it must be durable.
    pub fn retract(&self, number: u64) -> Result<()> {
        self.named(self.file.write_at(NOTE_AT, &layout::note(number)).and_then(|()| self.file.sync()))
    }

    /// Durable on return, so that no crash can bring back old records among the new ones.
    pub fn end_at(&self, end: Spot) -> Result<()> {
        self.index.lock().retain(|spot| spot.number <= end.number);
        self.named(self.file.truncate(end.offset))?;
        self.sync(end.number)
    }

    /// Fewer if the file ends first.
    pub fn at_most(&self, offset: u64, length: usize) -> Result<Vec<u8>> {
        let rest = self.size()?.saturating_sub(offset).min(length as u64);
        if rest == 0 { Ok(Vec::new()) } else { self.bytes(offset, rest as usize).map(Vec::from) }
    }

    /// Not synced: a sync here could take the news of a failure from the log's own, and a loss only brings the damage
    /// back.
    pub fn overwrite(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.named(self.file.write_at(offset, bytes))
    }

    fn remember(&self, spot: Spot) {
        let mut index = self.index.lock();
        if spot.offset >= index.last().map_or(0, |last| last.offset) + STRIDE_BYTES {
            index.push(spot);
        }
    }

    fn bytes(&self, offset: u64, length: usize) -> Result<Bytes> {
        let mut bytes = vec![0; length];
        self.named(self.file.read_at(offset, &mut bytes))?;
        Ok(bytes.into())
    }

    fn named<T>(&self, outcome: io::Result<T>) -> Result<T> {
        outcome.map_err(|cause| Error::Io { path: self.path.clone(), cause })
    }
}

/// Goes through a segment's records in order.
pub struct Walk<'a> {
    segment: &'a SegmentFile,
    pub at: Spot,
    size: u64,
    buffer: Bytes,
    buffer_at: u64,
}

impl Walk<'_> {
    /// `None`, without a step, unless a sound record starts here.
    pub fn record(&mut self) -> Result<Option<Bytes>> {
        let Some(header) = self.header()? else { return Ok(None) };
        let content = self.bytes(self.at.offset + HEADER_BYTES as u64, header.length as usize)?;
        let content = content.filter(|content| Header::of(self.at.number, content) == Some(header));
        if content.is_some() {
            self.pass(header);
        }
        Ok(content)
    }

    /// The error for a record that should have been here.
    pub fn damage(&self) -> Error {
        Error::Damaged { path: self.segment.path.clone(), offset: self.at.offset, number: self.at.number }
    }

    fn header(&mut self) -> Result<Option<Header>> {
        Ok(self.bytes(self.at.offset, HEADER_BYTES)?.and_then(|bytes| Header::decode(self.at.number, &bytes)))
    }

    fn pass(&mut self, header: Header) {
        self.at = self.at.after(header);
        self.segment.remember(self.at);
    }

    /// `None` if the file ends before they do.
    fn bytes(&mut self, offset: u64, length: usize) -> Result<Option<Bytes>> {
        let end = offset + length as u64;
        if end > self.size {
            return Ok(None);
        }
        if offset < self.buffer_at || end > self.buffer_at + self.buffer.len() as u64 {
            let wanted = (length + HEADER_BYTES).max(READ_AHEAD_BYTES) as u64;
            self.buffer = self.segment.bytes(offset, wanted.min(self.size - offset) as usize)?;
            self.buffer_at = offset;
        }
        let start = (offset - self.buffer_at) as usize;
        Ok(Some(self.buffer.slice(start..start + length)))
    }
}
