//! Bad input, wrong folders and missing members get a clear answer and harm nothing.

use std::fs;

use crate::forming::by_multicast;
use crate::harness::{Signal, System};
use crate::sandbox::{EVENTS, Finished, RULES, json_lines};

#[test]
fn a_refused_apply_changes_nothing() {
    let system = System::up("");
    system.apply(RULES);
    system.write(
        "bad.sql",
        "DROP TRIGGER seen;\nCREATE TRIGGER fine AS SELECT n FROM e;\nCREATE VIEW v AS SELECT m FROM e;",
    );
    system.attempt("apply bad.sql").expect(2, &["bad.sql:3", "`m`"]);
    system.write("drop.sql", "DROP STREAM e;");
    system.attempt("apply drop.sql").expect(2, &["seen"]);
    system.send("e", EVENTS);
    assert_eq!(system.ok("tail --no-follow").column("k"), "a b");
}

#[test]
fn a_bad_event_is_reported_to_its_sender_and_in_the_rejects_and_the_rest_go_through() {
    let system = System::up("");
    system.apply(&format!("{RULES} CREATE TRIGGER inverse AS SELECT 6 / (n - 2) AS v FROM e;"));
    system.write("e.csv", format!("{EVENTS}2026-01-01 00:00:03,c,many\n2026-01-01 00:00:00,d,4\n"));
    system.attempt("send e e.csv").expect(1, &["e.csv:4", "many", "late"]);
    assert_eq!(system.column("seen", "k"), "a b d");
    let rejects = json_lines(&system.ok("tail --no-follow --rejects").stdout);
    let places: Vec<_> = rejects.iter().map(|reject| format!("{} {}", reject["reason"], reject["line"])).collect();
    assert_eq!(places, ["\"malformed\" 4", "\"error\" 3"]);
    system.attempt("send f e.csv").expect(2, &["`f`"]);
}

#[test]
fn an_unreadable_field_hides_its_event_only_from_the_triggers_that_read_it() {
    let system = System::up("");
    system.apply(&format!("{RULES} CREATE TRIGGER keys AS SELECT k FROM e;"));
    system.write("e.csv", format!("{EVENTS}2026-01-01 00:00:03,c,many\n2026-01-01 00:00:04,d,\n"));
    system.attempt("send e e.csv").expect(1, &["e.csv:4", "many"]);
    assert_eq!(system.column("keys", "k"), "a b c d");
    assert_eq!(system.column("seen", "k"), "a b d");
}

#[test]
fn without_a_system_a_client_names_what_it_tried() {
    let system = by_multicast("'dispatcher-1'");
    system.attempt("status").expect(2, &["239.255.74.1"]);
}

#[test]
fn without_a_majority_a_client_says_so() {
    let system = System::up("--dispatchers 3 --no-restart");
    system.apply(RULES);
    system.signal("dispatcher-1", Signal::KILL);
    system.signal("dispatcher-2", Signal::KILL);
    system.write("e.csv", EVENTS);
    system.attempt("send e e.csv").expect(2, &["majority", "dispatcher-1", "dispatcher-3"]);
    assert!(system.attempt("status").expect(1, &[]).stdout.contains("majority"));
}

#[test]
fn a_folder_in_use_is_refused() {
    let system = System::up("");
    for id in ["nameserver-1", "dispatcher-1", "node-1", "accumulator-1"] {
        Finished::of(&mut system.role(id, "")).expect(2, &[id, "in use"]);
    }
    system.run("up --dir run").expect(2, &["run"]);
    system.apply(RULES);
}

#[test]
fn a_folder_of_another_system_is_refused() {
    let (mut first, mut second) = (System::with_settings("name = 'twin'").started(""), System::up(""));
    first.stop();
    second.stop();
    let namesake = System::with_settings("name = 'twin'").started("--accumulators 1 --nodes 1 --no-restart");
    namesake.signal("accumulator-1", Signal::KILL);
    for other in [&first, &second] {
        fs::remove_dir_all(namesake.path("run/accumulator-1")).unwrap();
        fs::rename(other.path("run/accumulator-1"), namesake.path("run/accumulator-1")).unwrap();
        Finished::of(&mut namesake.role("accumulator-1", "")).expect(2, &["accumulator-1", "system"]);
    }
}

#[test]
fn a_folder_in_a_newer_format_is_refused() {
    let mut system = System::up("");
    system.stop();
    let mut label = fs::read(system.path("run/dispatcher-1/label")).unwrap();
    // Several bits away from the real version, since one flipped bit would be put right.
    label[4] = 253;
    system.write("run/dispatcher-1/label", label);
    Finished::of(&mut system.role("dispatcher-1", "")).expect(2, &["format version 253"]);
    system.run("replay run/dispatcher-1").expect(2, &["format version 253"]);
}

#[test]
fn an_unknown_setting_is_an_error() {
    let system = System::with_settings("name = 'a'\nreplica = 2\n");
    Finished::of(&mut system.role("node-1", "")).expect(2, &["epzilla.toml:2", "replicas"]);
}
