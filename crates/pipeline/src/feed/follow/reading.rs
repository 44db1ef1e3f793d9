//! Reads one growing file from its start, and gives the records after those that have been sent.
//!
//! A reader of formats waits inside `read`, so each file has a thread. At the file's present end that only says so, and
//! waits for an order. A record is never taken before its end has been written, unless the order is to finish.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::SystemTime;

use epzilla_formats::{Malformed, ReadError, Reader};
use epzilla_model::{Schema, Time};

use super::trail::{Fingerprint, Fingerprinter, Place, Stamp, content, is_packed};
use crate::{Events, Monitor};

/// So many of the last bytes that were read must still be there, or else the file has been truncated.
const REMEMBERED_BYTES: usize = 1 << 10;

pub enum Report {
    Block(Block),
    Note(String),
    /// It has read all that the file had then.
    AtEnd(Stamp),
    Truncated,
    Finished,
    Failed(ReadError),
}

pub enum Order {
    ReadOn,
    Finish,
}

pub struct Block {
    pub events: Events,
    pub records: VecDeque<Record>,
    pub print: Fingerprint,
}

/// It has a row, a report, or both.
pub struct Record {
    pub place: Place,
    pub time: Time,
    pub row: Option<usize>,
    pub malformed: Option<Malformed>,
}

/// Its thread ends when it is dropped.
pub struct Reading {
    pub reports: Receiver<Report>,
    pub orders: SyncSender<Order>,
}

pub struct Task {
    pub schema: Arc<Schema>,
    /// What `METADATA FROM 'filename'` gives.
    pub name: String,
    pub sent: Place,
    pub monitor: Monitor,
}

impl Reading {
    pub fn start(file: File, path: &Path, task: Task) -> io::Result<Self> {
        let ((reporter, reports), (orders, taken)) = (sync_channel(1), sync_channel(1));
        let changed = file.metadata()?.modified().ok();
        let bytes: Box<dyn Read + Send> = match is_packed(path) {
            true => content(file, path)?,
            false => Box::new(Growing {
                file,
                offset: 0,
                last: Vec::new(),
                reporter: reporter.clone(),
                orders: taken,
                finishes: false,
            }),
        };
        thread::Builder::new().name("follow".into()).spawn(move || {
            _ = reporter.send(match task.read(bytes, changed, &reporter) {
                Ok(()) => Report::Finished,
                Err(ReadError::Io(error)) if error.kind() == TRUNCATED => Report::Truncated,
                Err(error) => Report::Failed(error),
            });
        })?;
        Ok(Self { reports, orders })
    }
}

/// No read of a file fails with it by itself.
const TRUNCATED: io::ErrorKind = io::ErrorKind::ConnectionReset;

impl Task {
    fn read(
        self,
        bytes: Box<dyn Read + Send>,
        changed: Option<SystemTime>,
        reporter: &SyncSender<Report>,
    ) -> Result<(), ReadError> {
        let printer = Arc::new(Mutex::new(Fingerprinter::default()));
        let printed = Printed { bytes, printer: printer.clone(), monitor: self.monitor.clone() };
        let mut reader =
            Reader::open(Box::new(printed), self.schema.clone(), 0)?.with_file_name(&self.name).with_file_time(changed);
        let (mut place, mut notes) = (Place::default(), 0);
        let report = |report| reporter.send(report).map_err(io::Error::other);
        while let Some(block) = reader.next_block()? {
            reader.notes()[notes..].iter().try_for_each(|note| report(Report::Note(note.clone())))?;
            notes = reader.notes().len();
            if reader.next_number() < self.sent.0 {
                continue;
            }
            let mut decoded = block.decode();
            let (mut malformed, mut records) =
                (VecDeque::from(std::mem::take(&mut decoded.malformed)), VecDeque::new());
            let mut add = |line, time, row, malformed| {
                place = Place(line, if line == place.0 { place.1 + 1 } else { 1 });
                records.extend((place > self.sent).then_some(Record { place, time, row, malformed }));
            };
            let times = self.schema.watermark().map(|watermark| decoded.batch.columns[watermark.column].times());
            for row in 0..=decoded.batch.len() {
                while let Some(bad) = malformed.pop_front_if(|bad| bad.row <= row && !bad.is_evaluated) {
                    add(bad.origin.line, Time::START, None, Some(bad));
                }
                if let Some(origin) = decoded.batch.origins.get(row) {
                    let repaired = malformed.pop_front_if(|bad| bad.row == row);
                    add(origin.line, times.map_or(Time::START, |times| times[row]), Some(row), repaired);
                }
            }
            if !records.is_empty() {
                let print = printer.lock().unwrap_or_else(PoisonError::into_inner).print();
                let events = Events { batch: decoded.batch.clone(), records: Arc::new(decoded) };
                report(Report::Block(Block { events, records, print }))?;
            }
        }
        Ok(())
    }
}

struct Printed {
    bytes: Box<dyn Read + Send>,
    printer: Arc<Mutex<Fingerprinter>>,
    monitor: Monitor,
}

impl Read for Printed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(buffer)?;
        self.printer.lock().unwrap_or_else(PoisonError::into_inner).take(&buffer[..count]);
        self.monitor.count(count);
        Ok(count)
    }
}

struct Growing {
    file: File,
    offset: u64,
    last: Vec<u8>,
    reporter: SyncSender<Report>,
    orders: Receiver<Order>,
    finishes: bool,
}

impl Growing {
    /// The earlier bytes are checked afterwards, so that nothing is taken from a file that has been refilled meanwhile.
    fn read_on(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.seek(SeekFrom::Start(self.offset))?;
        let (count, mut present) = (self.file.read(buffer)?, Vec::with_capacity(self.last.len()));
        self.file.seek(SeekFrom::Start(self.offset - self.last.len() as u64))?;
        (&self.file).take(self.last.len() as u64).read_to_end(&mut present)?;
        if present != self.last {
            return Err(TRUNCATED.into());
        }
        self.offset += count as u64;
        self.last.extend_from_slice(&buffer[count.saturating_sub(REMEMBERED_BYTES)..count]);
        self.last.drain(..self.last.len().saturating_sub(REMEMBERED_BYTES));
        Ok(count)
    }
}

impl Read for Growing {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let stamp = Stamp::of(&self.file.metadata()?);
            let count = self.read_on(buffer)?;
            if count > 0 || buffer.is_empty() || self.finishes {
                return Ok(count);
            }
            self.reporter.send(Report::AtEnd(stamp)).map_err(io::Error::other)?;
            // A proper end would make a record of what is only half there.
            self.finishes = matches!(self.orders.recv().map_err(io::Error::other)?, Order::Finish);
        }
    }
}
