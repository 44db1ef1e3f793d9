//! Damage, full disks, failed syncs, and a writer beside a reader.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use epzilla_model::codec::Envelope;
use epzilla_store::{Error, Log, MemoryDisk};

use crate::{FORMAT, SEGMENT_BYTES, all, fill, open, record, records};

/// A segment's envelope, which is mended from its checksum. After it, up to the records, stands how far it was synced.
const ENVELOPE_BYTES: u64 = 22;
const RECORDS_AT: u64 = 38;

fn filled(end: u64) -> (MemoryDisk, Log) {
    let device = MemoryDisk::default();
    let log = open(&device).unwrap();
    fill(&log, end);
    (device, log)
}

#[test]
fn any_flipped_bit_is_named_or_mended_and_nothing_is_cut() {
    let (device, _) = filled(13);
    let files = device.files();
    for (path, size) in &files {
        for offset in 0..*size {
            device.flip_bit(path, offset, offset as u8);
            match open(&device).and_then(|log| log.verify()) {
                Ok(count) => assert!(count == 13 && offset < RECORDS_AT, "{path} at {offset}"),
                Err(error) => assert!(error.to_string().contains(path), "{error}"),
            }
            assert_eq!(device.files(), files);
            if offset >= ENVELOPE_BYTES {
                device.flip_bit(path, offset, offset as u8);
            }
            open(&device).unwrap();
        }
    }
}

#[test]
fn damage_to_the_very_last_record_is_no_torn_tail() {
    let (device, _) = filled(7);
    let (path, size) = device.files().pop().unwrap();
    let expected = "memory:/log/0000-00000000000000000005.log: record 6, at offset 64, is damaged or missing";
    device.flip_bit(&path, size - 1, 0);
    assert_eq!(open(&device).err().unwrap().to_string(), expected);
    device.mount().open(&path).unwrap().truncate(64).unwrap();
    assert_eq!(open(&device).err().unwrap().to_string(), expected);
}

#[test]
fn a_missing_segment_is_noticed_and_the_others_stay_readable() {
    let (device, _) = filled(13);
    device.mount().remove(&device.files()[1].0).unwrap();
    let log = open(&device).unwrap();
    assert!(matches!(log.verify(), Err(Error::Damaged { number: 5, .. })));
    assert_eq!(log.read(0..5, usize::MAX).unwrap(), records(0..5));
    assert_eq!(log.read(10..13, usize::MAX).unwrap(), records(10..13));
}

#[test]
fn a_newer_format_is_refused() {
    static NEWER: Envelope = Envelope { what: "a test log", magic: *b"TEST", version: 2 };
    let device = MemoryDisk::default();
    Log::open(device.mount(), "log", &NEWER, SEGMENT_BYTES).unwrap();
    let message = open(&device).err().unwrap().to_string();
    assert!(message.ends_with("a test log has format version 2, and this release reads version 1"), "{message}");
}

#[test]
fn an_append_to_a_full_disk_leaves_no_trace_and_can_be_repeated() {
    for (end, room) in [3, 5].into_iter().flat_map(|end| (0..78).map(move |room| (end, room))) {
        let (device, log) = filled(end);
        device.set_capacity(Some(device.used_bytes() + room));
        assert!(log.append(&records(end..end + 3)).unwrap_err().is_disk_full());
        assert_eq!(Log::open(device.mount_read_only(), "log", &FORMAT, 0).unwrap().range(), 0..end);
        device.set_capacity(None);
        fill(&log, end + 1);
        device.crash(room);
        assert_eq!(all(&open(&device).unwrap()), records(0..end + 1));
    }
}

#[test]
fn a_failed_sync_is_never_taken_for_a_good_one() {
    let (device, log) = filled(2);
    log.append(&[record(2)]).unwrap();
    device.fail_syncs(true);
    assert!(log.sync().is_err());
    device.fail_syncs(false);
    let writes = [log.sync().map(drop), log.append(&[record(3)]), log.roll(), log.truncate(1), log.restart_at(9)];
    assert!(writes.iter().all(|outcome| matches!(outcome, Err(Error::Poisoned { .. }))));

    // The process restarts while the system's cache still shows the record that never reached the disk.
    fill(&open(&device).unwrap(), 4);
    device.crash(0);
    assert_eq!(all(&open(&device).unwrap()), records(0..4));
}

#[test]
fn a_read_only_log_changes_nothing() {
    let (device, _) = filled(3);
    let (path, size) = device.files().pop().unwrap();
    device.mount().open(&path).unwrap().write_at(size, b"half a record").unwrap();
    let before = device.files();
    for (folder, end) in [("log", 3), ("nothing", 0)] {
        let log = Log::open(device.mount_read_only(), folder, &FORMAT, SEGMENT_BYTES).unwrap();
        assert_eq!(all(&log), records(0..end));
        assert!(log.append(&[record(3)]).is_err() && log.truncate(0).is_err());
    }
    assert_eq!(device.files(), before);
}

#[test]
fn a_read_only_log_follows_a_writer_that_removes_records() {
    let (device, writer) = filled(13);
    let reader = Log::open(device.mount_read_only(), "log", &FORMAT, SEGMENT_BYTES).unwrap();
    writer.cut(5).unwrap();
    assert_eq!((reader.read(0..13, 1).unwrap(), reader.range()), (vec![], 5..13));
    writer.truncate(11).unwrap();
    assert_eq!((reader.verify().unwrap(), all(&reader)), (6, records(5..11)));
}

#[test]
fn readers_and_syncs_run_beside_a_writer() {
    let ((device, log), is_done) = (filled(1), AtomicBool::new(false));
    let until_done = |work: &dyn Fn()| {
        while !is_done.load(Ordering::Relaxed) {
            work();
        }
    };
    let check = |log: &Log| {
        let numbers = log.range();
        let found = log.read(numbers.clone(), usize::MAX).unwrap();
        assert_eq!(found, records(numbers.start..numbers.start + found.len() as u64));
    };
    thread::scope(|scope| {
        scope.spawn(|| until_done(&|| check(&log)));
        scope.spawn(|| until_done(&|| check(&Log::open(device.mount_read_only(), "log", &FORMAT, 0).unwrap())));
        scope.spawn(|| until_done(&|| assert!(log.sync().unwrap() <= log.range().end)));
        let written = (1..2_000).try_for_each(|number| log.append(&[record(number)]));
        is_done.store(true, Ordering::Relaxed);
        written.unwrap();
    });
    assert_eq!(all(&log), records(0..2_000));
}
