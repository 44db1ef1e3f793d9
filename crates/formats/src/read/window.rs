//! The bytes that have arrived and are not yet in a block.
//!
//! A cutter looks ahead through the window as if the whole input were there, and consumes a record once it has found
//! its end. While the block holds records, a look past what has arrived fails instead of waiting; the block is then
//! handed over, and the cutter starts that record again. So no cutter has to be able to pause inside a record.

use std::io::{self, ErrorKind};

use memchr::{memchr, memchr_iter};

use super::source::Source;
use super::{BLOCK_BYTES, MAX_RECORD_BYTES};

/// Reads start at this size and double up to that of a block, so that a small input takes little memory.
const FIRST_READ_BYTES: usize = 4 << 10;

pub(super) struct Window {
    source: Source,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    read_bytes: usize,
    line: u64,
    /// The last byte that arrived was not an LF.
    inside_line: bool,
    may_wait: bool,
    notes: Vec<String>,
}

/// What follows a position in the window.
pub(super) enum Line {
    /// A line that ends before this position, with its LF.
    Until(usize),
    /// The line would end more than `MAX_RECORD_BYTES` into the window.
    TooLong,
    None,
}

impl Window {
    pub fn new(source: Source) -> Self {
        let (buffer, notes) = (Vec::new(), Vec::new());
        Self {
            source,
            buffer,
            start: 0,
            end: 0,
            read_bytes: FIRST_READ_BYTES,
            line: 1,
            inside_line: false,
            may_wait: true,
            notes,
        }
    }

    /// Over `len` bytes from the middle of a longer text.
    pub fn within(source: Source, first_line: u64, len: usize) -> Self {
        // The count of lines must have room to grow.
        let line = first_line.min(u64::MAX / 2);
        Self { line, read_bytes: len.clamp(FIRST_READ_BYTES, BLOCK_BYTES), ..Self::new(source) }
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    pub fn source(&self) -> &Source {
        &self.source
    }

    /// The number of the line on which the window starts.
    pub fn line_number(&self) -> u64 {
        self.line
    }

    pub fn consume(&mut self, len: usize) {
        self.line += memchr_iter(b'\n', &self.bytes()[..len]).count() as u64;
        self.start += len;
    }

    pub fn allow_waiting(&mut self, allowed: bool) {
        self.may_wait = allowed;
    }

    /// A cutter calls this before work that it could not start again.
    pub fn insist_on_waiting(&self) -> io::Result<()> {
        if self.may_wait { Ok(()) } else { Err(ErrorKind::WouldBlock.into()) }
    }

    /// Adds at least one byte, or gives `false` at the end. The last line gets an LF if it has none.
    pub fn fill(&mut self) -> io::Result<bool> {
        self.insist_on_waiting()?;
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.buffer.len() < self.end + self.read_bytes {
            self.buffer.resize(self.end + self.read_bytes, 0);
        }
        let room = &mut self.buffer[self.end..][..self.read_bytes];
        let mut len = self.source.read(room)?;
        if len > self.read_bytes / 2 {
            self.read_bytes = BLOCK_BYTES.min(2 * self.read_bytes);
        }
        if len == 0 && self.inside_line {
            (room[0], len) = (b'\n', 1);
        }
        self.inside_line = len > 0 && room[len - 1] != b'\n';
        self.end += len;
        Ok(len > 0)
    }

    /// The first position from `at` on whose byte is `wanted`, within the size of a record.
    pub fn find(&mut self, mut at: usize, wanted: impl Fn(u8) -> bool) -> io::Result<Option<(usize, u8)>> {
        while at < MAX_RECORD_BYTES {
            match self.bytes().get(at).copied() {
                Some(byte) if wanted(byte) => return Ok(Some((at, byte))),
                Some(_) => at += 1,
                None if self.fill()? => {}
                None => break,
            }
        }
        Ok(None)
    }

    pub fn line(&mut self, mut at: usize) -> io::Result<Line> {
        loop {
            let bytes = &self.bytes()[..self.bytes().len().min(MAX_RECORD_BYTES + 1)];
            if let Some(len) = memchr(b'\n', &bytes[at..]) {
                return Ok(Line::Until(at + len + 1));
            }
            at = bytes.len();
            if at > MAX_RECORD_BYTES {
                return Ok(Line::TooLong);
            } else if !self.fill()? {
                return Ok(Line::None);
            }
        }
    }

    /// Consumes the rest of a line of any length.
    pub fn skip_line(&mut self) -> io::Result<()> {
        loop {
            let end = memchr(b'\n', self.bytes());
            self.consume(end.map_or(self.bytes().len(), |at| at + 1));
            if end.is_some() || !self.fill()? {
                return Ok(());
            }
        }
    }

    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    pub fn note(&mut self, note: String) {
        self.notes.push(note);
    }
}
