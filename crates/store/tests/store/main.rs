//! The disks and the log, through their public interface.

mod crashes;
mod disks;
mod faults;
mod mending;
mod stored;

use bytes::Bytes;
use epzilla_model::codec::Envelope;
use epzilla_store::{Log, MemoryDisk, Result};

static FORMAT: Envelope = Envelope { what: "a test log", magic: *b"TEST", version: 1 };
/// Five of the records that `record` makes.
const SEGMENT_BYTES: u64 = 160;

fn open(device: &MemoryDisk) -> Result<Log> {
    Log::open(device.mount(), "log", &FORMAT, SEGMENT_BYTES)
}

fn record(number: u64) -> Bytes {
    format!("record {number:03}").into()
}

fn records(numbers: std::ops::Range<u64>) -> Vec<Bytes> {
    numbers.map(record).collect()
}

/// Appends one by one up to `end`, and syncs.
fn fill(log: &Log, end: u64) {
    (log.range().end..end).for_each(|number| log.append(&[record(number)]).unwrap());
    assert_eq!(log.sync().unwrap(), end);
}

fn all(log: &Log) -> Vec<Bytes> {
    log.read(log.range(), usize::MAX).unwrap()
}
