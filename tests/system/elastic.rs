//! The system grows and shrinks while events flow, and gives the alerts of `run`.

use std::process::Stdio;

use serde_json::Value;

use crate::faults::under_load;
use crate::harness::{Process, Signal, System, assert_same_lines, trades, wait_until};

/// Any load at all counts as high.
pub const EAGER: &str = "[balance]\nabove = 5\nmerge_after = '1s'\n";

pub fn has_moved(system: &System, words: &str) -> bool {
    system.status()["moves"].as_array().unwrap().iter().any(|moved| moved["what"].as_str().unwrap().contains(words))
}

fn runs_a_shard(system: &System, node: &str) -> bool {
    let lists =
        |shard: &Value| ["nodes", "leaving"].iter().any(|key| shard[key].as_array().unwrap().contains(&node.into()));
    system.status()["shards"].as_array().unwrap().iter().any(lists)
}

/// Sends one stretch of events after another, until `is_done`.
pub fn flood(system: &System, sent: &mut u64, what: &str, is_done: impl Fn() -> bool) {
    wait_until(what, || {
        system.send("trades", &trades::events(*sent..*sent + 5_000));
        *sent += 5_000;
        is_done()
    });
}

#[test]
fn a_scale_out_a_split_a_merge_a_drain_and_a_scale_in_change_no_alert() {
    let (system, mut sent) = (System::with_settings(EAGER).started(""), 0);
    system.apply(trades::RULES);
    let mut joined = Process::start(system.client("join --cluster a --data run/joined").stderr(Stdio::null()));
    assert!(joined.line().starts_with("joining as node `node-2`"));
    flood(&system, &mut sent, "the new node has slots", || {
        has_moved(&system, "split slots") && runs_a_shard(&system, "node-2")
    });
    wait_until("the shards are merged", || {
        system.status()["shards"].as_array().unwrap().iter().all(|it| it["slots"][1] == 255)
    });
    assert!(has_moved(&system, "merged"));

    flood(&system, &mut sent, "both nodes work", || runs_a_shard(&system, "node-1") && runs_a_shard(&system, "node-2"));
    assert_eq!(system.ok("drain node-2").stdout, "node-2 is drained, and safe to stop\n");
    assert!(!runs_a_shard(&system, "node-2"));
    assert_eq!(joined.stop(Signal::TERM), Some(0));
    flood(&system, &mut sent, "more is sent", || true);
    assert_same_lines(&system.alerts(), &system.alerts_of_run(trades::RULES, sent));
}

#[test]
fn a_drain_is_refused_until_a_spare_can_take_the_place() {
    let system = System::up("--nodes 2 --replicas 2");
    under_load(&system, |progress| {
        system.attempt("drain node-1").expect(2, &["cannot drain node-1", "needs 2 replicas"]);
        system.attempt("drain accumulator-1").expect(2, &["no other accumulator"]);
        system.attempt("drain node-9").expect(2, &["node-9 is not running"]);
        let _spare = system.start_role("node-3", "");
        wait_until("the spare is known", || system.members().iter().any(|member| member["state"] == "spare"));
        system.ok("drain node-1");
        assert_eq!(
            (system.nodes_of("dear"), runs_a_shard(&system, "node-1")),
            (vec!["node-3".into(), "node-2".into()], false)
        );
        progress();
        system.ok("drain node-1 --undo");
        system.ok("drain node-3");
        progress();
    });
}

#[test]
fn a_whole_cluster_and_the_leading_dispatcher_are_drained() {
    let system = System::up("--ha");
    under_load(&system, |progress| {
        system.ok("drain --cluster b");
        assert!(!runs_a_shard(&system, "node-3") && !runs_a_shard(&system, "node-4"));
        let leader = system.leader("dispatcher");
        system.ok(&format!("drain {leader}"));
        wait_until("another leads", || system.leader("dispatcher") != leader);
        progress();
    });
}

#[test]
fn status_names_a_hot_key() {
    let system = System::with_settings(EAGER).started("");
    system.apply(
        "CREATE STREAM trades (ts TIMESTAMP, qty BIGINT, WATERMARK FOR ts AS ts - INTERVAL '1' SECOND);
         CREATE TRIGGER hot AS SELECT median(qty) OVER (PARTITION BY qty > 3 ORDER BY ts ROWS 500 PRECEDING) AS m
         FROM trades QUALIFY m > 900;",
    );
    let names_it = || system.ok("status").stdout.contains("the key true has most rows of `hot`");
    flood(&system, &mut 0, "it is named", names_it);
}

#[test]
fn join_chooses_what_is_lacking() {
    let system = System::up("--nodes 2 --replicas 2");
    assert!(system.ok("join --dry-run").stdout.starts_with("joining as accumulator `accumulator-2`"));
}
