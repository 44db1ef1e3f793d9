//! Finding rules and inputs, and refusing a command line that cannot work.

use std::fs::{self, File};

use crate::sandbox::{EVENTS, Finished, RULES, Sandbox};

fn sandbox() -> Sandbox {
    Sandbox::with(&[("r.sql", RULES), ("e.csv", EVENTS)])
}

#[test]
fn folders_are_searched_for_rules_in_any_unicode_encoding() {
    let sandbox = Sandbox::with(&[("rules/z.SQL", &format!("\u{feff}{RULES}")), ("rules/.old/z.sql", RULES)]);
    sandbox.write("rules/notes.txt", "no SQL");
    let wide = "\u{feff}CREATE TRIGGER big AS SELECT n FROM e WHERE n > 1;".encode_utf16();
    sandbox.write("rules/deep/a.sql", wide.flat_map(u16::to_be_bytes).collect::<Vec<_>>());
    sandbox.run("check rules rules/z.SQL").expect(0, &["ok: 1 stream, 2 triggers"]);
    sandbox.write("latin.sql", b"-- one\n-- caf\xe9\n");
    sandbox.run("check latin.sql").expect(2, &["latin.sql:2", "UTF-8"]);
}

#[test]
fn check_shows_every_mistake_with_its_place() {
    let sandbox = sandbox();
    sandbox.write("bad.sql", "CREATE TRIGGER a AS SELECT kk FROM e;\nCREATE TRIGGER b AS SELECT 1 FROM nowhere;");
    sandbox.run("check r.sql bad.sql").expect(2, &["bad.sql:1:28", "bad.sql:2:35", "2 errors"]);
}

#[test]
fn explain_gives_text_or_json() {
    let sandbox = sandbox();
    assert!(sandbox.run("explain r.sql").expect(0, &[]).stdout.contains("seen"));
    let json: serde_json::Value = serde_json::from_str(&sandbox.run("explain r.sql --json").stdout).unwrap();
    assert!(json.to_string().contains("\"seen\""));
}

#[test]
fn an_ad_hoc_query_replaces_the_triggers() {
    let sandbox = sandbox();
    let query = |sql| Finished::of(sandbox.command("run r.sql --input E=e.csv -e").arg(sql));
    assert_eq!(query("SELECT n * 10 AS tens FROM seen WHERE k = 'b'").expect(0, &[]).column("tens"), "20");
    query("SELECT nope FROM e").expect(2, &["<query>:1:8"]);
}

#[test]
fn a_wrong_input_is_refused_before_any_event_is_read() {
    let sandbox = sandbox();
    sandbox.write("other.csv", "ts,k,m\n2026-01-01,a,1\n");
    sandbox.write("named.sql", "CREATE STREAM scans (x BIGINT);");
    let cases = [
        ("named.sql --input scnas=e.csv", "did you mean scans?"),
        ("--input e=gone.csv", "cannot read gone.csv"),
        ("--input e=.", "it is a folder"),
        ("--input e=- --input e=-", "only once"),
        ("--input e.csv", "scans=scans.csv"),
        ("e=e.csv", "put --input before"),
        ("--input e=other.csv", "other.csv"),
        ("--threads 0", "--threads"),
    ];
    for (words, phrase) in cases {
        assert_eq!(sandbox.run(&format!("run r.sql --input e=e.csv {words}")).expect(2, &[phrase]).stdout, "");
    }
}

#[test]
fn the_rejects_file_never_replaces_something_that_the_run_needs() {
    let sandbox = sandbox();
    fs::hard_link(sandbox.path("e.csv"), sandbox.path("link.csv")).unwrap();
    sandbox.run("run r.sql --input e=e.csv --rejects link.csv").expect(2, &["is an input"]);
    sandbox.run("run . --input e=e.csv --rejects r.sql").expect(2, &["is a rules file"]);
    let stdin = File::open(sandbox.path("e.csv")).unwrap();
    Finished::of(sandbox.command("run r.sql --input e=- --rejects e.csv").stdin(stdin)).expect(2, &["is an input"]);
    sandbox.run("run r.sql --input e=gone.csv --rejects e.csv").expect(2, &["gone.csv"]);
    assert_eq!([sandbox.read("r.sql"), sandbox.read("e.csv")], [RULES, EVENTS]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_an_error() {
    let sandbox = sandbox();
    let full = File::options().write(true).open("/dev/full").unwrap();
    Finished::of(sandbox.command("run r.sql --input e=e.csv").stdout(full)).expect(2, &["standard output", "space"]);
    sandbox.write("bad.csv", format!("{EVENTS}soon,c,3\n"));
    sandbox.run("run r.sql --input e=bad.csv --rejects /dev/full").expect(2, &["rejects", "space"]);
}
