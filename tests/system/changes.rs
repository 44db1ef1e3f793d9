//! Definitions change while events flow.

use std::ops::Range;

use crate::harness::{Process, Signal, System, assert_same_lines, signal, trades};
use crate::sandbox::json_lines;

const STREAM: &str =
    "CREATE STREAM e (ts TIMESTAMP, k VARCHAR, n BIGINT, WATERMARK FOR ts AS ts - INTERVAL '5' SECOND);";
const COUNTING: &str =
    "CREATE TRIGGER counting AS SELECT *, count(*) OVER (ORDER BY ts RANGE INTERVAL '1' HOUR PRECEDING) AS c FROM e;";

/// One event in each of these minutes.
fn minutes(minutes: Range<u32>) -> String {
    minutes
        .map(|n| format!("{{\"ts\":\"2026-01-01T00:{n:02}:00Z\",\"k\":\"a\",\"n\":{n},\"extra\":\"x\"}}\n"))
        .collect()
}

#[test]
fn other_triggers_are_undisturbed_by_changes_under_load() {
    let system = System::up("--ha");
    system.apply(trades::RULES);
    system.write("flow.jsonl", trades::events(0..8_000));
    let mut sending = Process::start(&mut system.client("send trades flow.jsonl --rate 2000"));
    let mut round = 0;
    while sending.is_running() {
        // It reads the stateful triggers, wherever they live, so their sets must come together.
        let pairs = [("dear", "gone"), ("gone", "dear")];
        let (left, right) = pairs[round % 2];
        system.apply(&format!(
            "CREATE TRIGGER x_both AS SELECT n FROM {left} UNION ALL SELECT n FROM {right}
               UNION ALL SELECT total FROM volume UNION ALL SELECT last FROM dip UNION ALL SELECT small FROM reversed;
             CREATE TRIGGER x_{round} AS SELECT n, max(qty) OVER (ORDER BY ts ROWS 5 PRECEDING) AS most FROM trades;"
        ));
        system.apply(&format!("DROP TRIGGER x_{round};"));
        round += 1;
    }
    assert_eq!(sending.wait(), Some(0));
    let mut alerts = system.alerts();
    alerts.retain(|alert| !alert.starts_with("{\"trigger\":\"x_"));
    assert_same_lines(&alerts, &system.alerts_of_run(trades::RULES, 8_000));
}

#[test]
fn a_trigger_joins_two_sets_on_different_clusters_and_both_keep_their_state() {
    let mut system = System::up("--ha");
    let summing = "CREATE TRIGGER summing AS
        SELECT ts, k, sum(n) OVER (PARTITION BY k ORDER BY ts RANGE INTERVAL '2' HOUR PRECEDING) AS s FROM e;";
    system.apply(&format!("{STREAM}{COUNTING}{summing}"));
    assert_ne!(system.shard_of("counting")["cluster"], system.shard_of("summing")["cluster"]);
    system.send("e", &minutes(0..4));

    system.apply("CREATE TRIGGER joined AS SELECT c * 100 + s AS v FROM counting a JOIN summing b ON a.ts = b.ts;");
    assert_eq!(system.shard_of("counting")["id"], system.shard_of("summing")["id"]);
    system.send("e", &minutes(4..6));
    system.kill_everything();
    system.start("");
    system.send("e", &minutes(6..8));
    assert_eq!(system.column("counting", "c"), "1 2 3 4 5 6 7");
    assert_eq!(system.column("summing", "s"), "0 1 3 6 10 15 21");
    assert_eq!(system.column("joined", "v"), "406 510 615 721");
}

#[test]
fn state_survives_a_restart_and_an_equal_apply_and_comes_back_after_a_drop() {
    let mut system = System::up("");
    system.apply(&format!("{STREAM}{COUNTING}"));
    system.send("e", &minutes(0..2));
    system.stop();
    system.start("");
    assert!(system.apply(&format!("{STREAM}\n-- again\n{}", COUNTING.to_lowercase())).stdout.contains("unchanged"));
    system.send("e", &minutes(2..4));

    system.apply("DROP TRIGGER counting;");
    system.apply(COUNTING);
    system.send("e", &minutes(4..7));
    assert_eq!(system.column("counting", "c"), "1 2 3 4 5 6");
}

#[test]
fn a_stream_gains_a_column_and_all_state_is_kept() {
    let mut system = System::up("");
    system.apply(&format!("{STREAM}{COUNTING}"));
    system.send("e", &minutes(0..2));
    let wider = STREAM.replace("k VARCHAR,", "extra VARCHAR, k VARCHAR,");
    system.apply(&format!("{wider}{COUNTING} CREATE TRIGGER extras AS SELECT extra FROM e;"));
    system.send("e", &minutes(2..4));
    system.kill_everything();
    system.start("");
    system.send("e", &minutes(4..5));
    assert_eq!(system.column("counting", "c"), "1 2 3 4");
    assert_eq!(system.column("counting", "k"), "a a a a");
    assert_eq!(system.column("extras", "extra"), "x x x");
}

#[test]
fn an_apply_of_many_pages_takes_effect_in_its_place_also_for_a_node_that_comes_later() {
    let system = System::up("");
    system.apply("CREATE STREAM e (n BIGINT); CREATE TRIGGER first AS SELECT n FROM e;");
    let node = system.signal("node-1", Signal::STOP);
    system.send("e", "n\n1");
    system.apply(&String::from_iter(
        (0..9_000).map(|n| format!("CREATE TRIGGER t{n} AS SELECT n FROM e WHERE n = {n};")),
    ));
    system.send("e", "n\n1\n8999");
    signal(node, Signal::CONT);
    assert_eq!(system.ok("tail --no-follow").column("n"), "1 1 1 8999 8999");
}

#[test]
fn prune_drops_what_a_folder_of_thousands_no_longer_has() {
    let system = System::up("--clusters 2");
    system.write("rules/stream.sql", STREAM);
    for n in 0..3_000 {
        system.write(&format!("rules/{n}.sql"), format!("CREATE TRIGGER t{n} AS SELECT n FROM e WHERE n = {n};"));
    }
    system.ok("apply rules --owner ops");
    system.apply(COUNTING);
    (0..3_000).step_by(2).for_each(|n| std::fs::remove_file(system.path(&format!("rules/{n}.sql"))).unwrap());

    system.ok("apply rules --owner ops --prune --dry-run");
    system.send("e", &minutes(0..2));
    system.ok("apply rules --owner ops --prune");
    system.send("e", &minutes(2..6));
    assert_eq!(system.ok("tail --no-follow --owner ops").column("n"), "0 1 3 5");
    assert_eq!(system.column("counting", "c"), "1 2 3 4 5");
    assert_eq!(system.status()["triggers"].as_array().unwrap().len(), 1_501);
}

#[test]
fn a_table_is_replaced_in_one_step() {
    let system = System::up("");
    system.apply(&format!(
        "{STREAM} CREATE TABLE allowed (n BIGINT PRIMARY KEY);
         CREATE TRIGGER stranger AS SELECT n FROM e WHERE n NOT IN (SELECT n FROM allowed);"
    ));
    system.send("allowed", "n\n0\n2\n");
    system.send("e", &minutes(0..2));
    system.write("allowed.csv", "n\n3\n");
    system.ok("send allowed allowed.csv --replace");
    system.send("e", &minutes(2..4));
    assert_eq!(system.column("stranger", "n"), "1 2");
    assert!(json_lines(&system.ok("tail --no-follow --rejects").stdout).is_empty());
}
