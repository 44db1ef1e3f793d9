//! A log that an earlier build wrote still opens.
//!
//! If this fails, the layout of segments has changed. Where that is meant, raise the version of every log's envelope
//! and run with `EPZILLA_WRITE_FIXTURES=1`.

use std::path::Path;

use epzilla_store::{Log, os_disk, read_only_os_disk};

use crate::{FORMAT, SEGMENT_BYTES, all, fill, records};

#[test]
fn a_stored_log_opens() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/store/fixtures");
    if std::env::var_os("EPZILLA_WRITE_FIXTURES").is_some() {
        os_disk(&fixtures).remove("log").unwrap();
        let log = Log::open(os_disk(&fixtures), "log", &FORMAT, SEGMENT_BYTES).unwrap();
        log.restart_at(40).unwrap();
        fill(&log, 47);
    }
    let log = Log::open(read_only_os_disk(&fixtures), "log", &FORMAT, SEGMENT_BYTES).unwrap();
    assert_eq!((log.range(), all(&log)), (40..47, records(40..47)));
}
