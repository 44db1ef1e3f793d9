//! A folder that an earlier build wrote opens whole. It has every stored format of a running system.

use std::fs;
use std::path::Path;

use crate::harness::{System, assert_same_lines, trades};

/// A checkpoint, and after it a log with each kind of entry.
fn write_fixture(fixture: &Path) {
    let mut system = System::with_settings("name = 'stored'\n[log]\ncheckpoint_every = '200ms'\n").started("");
    system.apply(trades::RULES);
    system.send("trades", &trades::events(0..100));
    system.wait_for_checkpoint();
    system.stop();
    system.write("run/epzilla.toml", "name = 'stored'\nretain = '36500 days'\n");
    system.start("");
    system.apply("CREATE STREAM idle (ts TIMESTAMP, WATERMARK FOR ts AS ts) WITH (idle_timeout = '50ms');");
    system.ok("advance 2020-01-01 --stream idle");
    system.write("bad.jsonl", trades::events(100..150) + "{\"n\":\"many\"}\n");
    system.attempt("send trades bad.jsonl").expect(1, &["many"]);
    system.alerts();
    system.stop();
    _ = fs::remove_dir_all(fixture);
    fs::remove_dir_all(system.path("run/logs")).unwrap();
    copy(&system.path("run"), fixture);
}

fn copy(from: &Path, to: &Path) {
    let has_content = |entry: &walkdir::DirEntry| entry.file_name() != "lock" && entry.file_name() != "reserve";
    for entry in walkdir::WalkDir::new(from).into_iter().flatten().filter(has_content) {
        let target = to.join(entry.path().strip_prefix(from).unwrap());
        if entry.file_type().is_dir() { fs::create_dir_all(target) } else { fs::copy(entry.path(), target).map(drop) }
            .unwrap();
    }
}

#[test]
fn a_stored_system_resumes_with_its_alerts_and_open_windows() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("system/fixtures/run");
    if std::env::var_os("EPZILLA_WRITE_FIXTURES").is_some() {
        write_fixture(&fixture);
    }
    let mut system = System::with_settings("");
    copy(&fixture, &system.path("run"));
    system.run("replay run/dispatcher-1 --verify").expect(0, &[]);
    system.start("");
    system.send("trades", &trades::events(150..5_000));
    assert_same_lines(&system.alerts(), &system.alerts_of_run(trades::RULES, 5_000));
    assert!(system.ok("tail --no-follow --rejects").stdout.contains("many"));
}
