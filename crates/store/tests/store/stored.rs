//! A log that an earlier release wrote still opens, and goes on in the present format version.

use std::path::Path;

use epzilla_model::codec::Envelope;
use epzilla_store::{Log, MemoryDisk, read_only_os_disk};

use crate::{FORMAT, SEGMENT_BYTES, all, fill, open, record, records};

static LATER: Envelope = Envelope { what: "a test log", magic: *b"TEST", version: 2 };

fn upgraded(device: &MemoryDisk) -> Log {
    Log::open(device.mount(), "log", &LATER, SEGMENT_BYTES).unwrap()
}

fn versions(log: &Log) -> Vec<u16> {
    log.read_with_versions(log.range(), usize::MAX).unwrap().into_iter().map(|(version, _)| version).collect()
}

#[test]
fn a_stored_log_opens() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/store/fixtures");
    for format in [&FORMAT, &LATER] {
        let log = Log::open(read_only_os_disk(&fixtures), "log", format, SEGMENT_BYTES).unwrap();
        assert_eq!((log.range(), all(&log), versions(&log)), (40..47, records(40..47), vec![1; 7]));
    }
}

#[test]
fn each_record_keeps_its_version_through_a_crash_at_any_step_of_the_upgrade() {
    for (old, ends_empty) in [(0, true), (3, false), (3, true), (5, false)] {
        for seed in 0..60 {
            let device = MemoryDisk::default();
            let earlier = open(&device).unwrap();
            fill(&earlier, old);
            if ends_empty {
                earlier.roll().unwrap();
            }
            let log = upgraded(&device);
            device.halt_after(seed % 12);
            _ = log.append(&[record(old)]).and_then(|()| log.sync());
            device.crash(seed);

            fill(&upgraded(&device), old + 2);
            let log = upgraded(&device);
            let expected = [vec![1; old as usize], vec![2; 2]].concat();
            assert_eq!((all(&log), versions(&log)), (records(0..old + 2), expected), "{old} records, seed {seed}");
        }
    }
}

#[test]
fn a_truncation_into_an_earlier_segment_does_not_reopen_it() {
    let device = MemoryDisk::default();
    fill(&open(&device).unwrap(), 3);
    let log = upgraded(&device);
    for (kept, expected) in [(2, [1, 1, 2, 2]), (0, [2; 4])] {
        fill(&log, 4);
        log.truncate(kept).unwrap();
        fill(&log, 4);
        assert_eq!((all(&log), versions(&log)), (records(0..4), expected.into()));
    }
}

#[test]
fn a_copy_in_another_version_does_not_mend_a_record() {
    let device = MemoryDisk::default();
    fill(&open(&device).unwrap(), 1);
    let mend = |copy: &[u8]| Log::mend(device.mount(), "log", &LATER, 0, Some(copy), true).unwrap();
    assert!(!mend(b"the same in version 2") && mend(&record(0)));
}
