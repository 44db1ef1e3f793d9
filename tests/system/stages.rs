//! One trigger on several nodes, although its rows change their key or all have the same.

use serde_json::{Value, json};

use crate::elastic::{flood, has_moved};
use crate::harness::web::{Ask, Web};
use crate::harness::{Signal, System, assert_same_lines, wait_until};
use crate::sandbox::json_lines;

/// Any load at all counts as high, and what is cut stays so.
const SETTINGS: &str = "[balance]\nabove = 5\n[limits]\ncrossing_buffer = '1 MiB'\n";
const STREAM: &str = "CREATE STREAM trades (ts TIMESTAMP, n BIGINT, sym VARCHAR, trader BIGINT, qty BIGINT,
    WATERMARK FOR ts AS ts - INTERVAL '1' SECOND);";

fn two_keys(bound: u32) -> String {
    format!(
        "{STREAM} CREATE VIEW sums AS SELECT ts, n,
           sum(qty) OVER (PARTITION BY trader ORDER BY ts RANGE INTERVAL '20' SECOND PRECEDING) AS own,
           sum(qty) OVER (PARTITION BY sym ORDER BY ts RANGE INTERVAL '10' SECOND PRECEDING) AS market FROM trades;
         CREATE TRIGGER outsized AS SELECT n, own, market FROM sums WHERE own > market + {bound};"
    )
}

/// How many nodes have some of that stage.
fn nodes_with(system: &System, stage: u8) -> usize {
    let has_it = |shard: &&Value| shard["stages"].as_array().unwrap().iter().any(|it| it["stage"] == stage);
    let status = system.status();
    let nodes = status["shards"].as_array().unwrap().iter().filter(has_it).map(|shard| shard["nodes"][0].to_string());
    std::collections::BTreeSet::from_iter(nodes).len()
}

#[test]
fn a_trigger_with_two_keys_spreads_and_all_works_across_the_cut() {
    let (system, mut sent) = (System::with_settings(SETTINGS).started("--nodes 2"), 0);
    system.apply(&two_keys(4_000));
    flood(&system, &mut sent, "both nodes have both stages", || [1, 2].map(|it| nodes_with(&system, it)) == [2, 2]);
    assert!(has_moved(&system, "cut stage 2") && system.ok("status").stdout.contains(" of stage 2"));
    for node in ["node-1", "node-2"] {
        (0..4).for_each(|_| flood(&system, &mut sent, "more is sent than a buffer holds", || true));
        system.restart(node, Signal::KILL);
    }
    flood(&system, &mut sent, "more is sent", || true);
    assert_same_lines(&system.alerts(), &system.alerts_of_run(&two_keys(4_000), sent));

    let event = |ms: u64, n: i64, trader: u32, sym: &str, qty: u32| {
        json!({"ts": 1_767_225_600_000 + sent * 100 + ms, "n": n, "sym": sym, "trader": trader, "qty": qty}).to_string()
    };
    // These still wait for the watermark.
    system.send("trades", &[event(60_000, -1, 100, "X", 5_000), event(60_001, -2, 101, "Y", 70)].join("\n"));
    let decide = || Web::of(&system).post("/v1/streams/trades/decide", event(60_002, -3, 100, "Y", 1)).expect(200);
    assert_eq!(decide()["alerts"][0]["row"], json!({"n": -3, "own": 5_001, "market": 71}));

    system.apply(&two_keys(4_930));
    assert_eq!(decide(), json!({"alerts": []}));
    system.send("trades", &[event(60_002, -3, 100, "Y", 1), event(70_000, -4, 102, "Z", 1)].join("\n"));
    // It is late, and raises the trader's sum on one side of the cut, which the alert shows on the other.
    system.send("trades", &event(59_000, -5, 100, "W", 9));
    let late = || json_lines(&system.alerts().join("\n")).into_iter().find(|alert| alert["row"]["n"] == -3);
    wait_until("the late event has added an alert", || late().is_some());
    let alert = late().unwrap();
    assert_eq!(alert["row"], json!({"n": -3, "own": 5_010, "market": 71}));
    assert!(system.ok(&format!("why outsized --id {}", alert["id"].as_str().unwrap())).stdout.contains("5010"));
}

#[test]
fn a_total_over_all_keys_is_summed_up_on_several_nodes() {
    let total = "SELECT count(*), sum(qty), max(sym) FROM TUMBLE(trades, ts, INTERVAL '1' MINUTE) GROUP BY window_end";
    let (system, mut sent) = (System::with_settings(SETTINGS).started("--nodes 2"), 0);
    let rules = format!("{STREAM} CREATE TRIGGER total AS {total};");
    system.apply(&rules);
    flood(&system, &mut sent, "both nodes sum up", || nodes_with(&system, 0) == 2);
    system.restart("node-2", Signal::KILL);
    flood(&system, &mut sent, "more is sent", || true);
    assert_same_lines(&system.alerts(), &system.alerts_of_run(&rules, sent));
}
