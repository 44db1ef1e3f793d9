//! Alert ids never change, since users keep them to recognise repeats.
//!
//! Release 0.1.0 gave those in `fixtures/ids/`. If this fails, the canonical form of some SQL has changed, or the
//! lineage of some operator's rows. Mend that, and never the fixture. New syntax gets a folder of its own.

use std::fs;
use std::path::Path;

use crate::sandbox::{Finished, epzilla, json_lines};

#[test]
fn every_construct_gives_the_released_ids() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/ids");
    let run = Finished::of(epzilla("run rules.sql --input e=e.csv").current_dir(&folder)).expect(0, &[]);
    let line = |alert: &serde_json::Value| {
        format!("{} {}\n", alert["id"].as_str().unwrap(), alert["trigger"].as_str().unwrap())
    };
    let ids: String = json_lines(&run.stdout).iter().map(line).collect();
    assert_eq!(ids, fs::read_to_string(folder.join("ids.txt")).unwrap());
}
