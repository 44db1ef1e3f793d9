//! A trigger that is too slow or too large falls behind alone, and loses nothing.

use std::fmt::Write;

use serde_json::Value;

use crate::harness::{Signal, System, wait_until};
use crate::sandbox::json_lines;

const INPUTS: &str = "CREATE STREAM p (n BIGINT); CREATE TRIGGER probe AS SELECT n FROM p;
    CREATE STREAM e (ts TIMESTAMP, k BIGINT, msg VARCHAR, WATERMARK FOR ts AS ts);
    CREATE TRIGGER beside AS SELECT k FROM e WHERE k % 1000 = 7;
    CREATE TABLE words (w VARCHAR);";
const SCANNING: &str = "CREATE TRIGGER slow AS SELECT k, w FROM e JOIN words ON contains(msg, w);";
const HOPPING: &str = "CREATE TRIGGER greedy AS SELECT k, window_end, count(DISTINCT ts) AS c
    FROM HOP(e, ts, INTERVAL '1' MINUTE, INTERVAL '1' DAY) GROUP BY k, window_end HAVING k = 0;";

/// Tests are built without optimisation, so a trigger may do less than usual in its shard.
fn up(settings: &str, flags: &str) -> System {
    System::with_settings(&format!("{settings}\n[limits]\ntrigger_cpu = 1")).started(flags)
}

fn words(count: usize) -> String {
    (0..count).fold("w\n".into(), |text, n| text + &format!("<{n}>\n"))
}

/// A second apart.
fn events(keys: std::ops::Range<usize>) -> String {
    let mut text = "ts,k,msg\n".to_owned();
    keys.for_each(|k| _ = writeln!(text, "{},{k},it says <{k}>", 1_767_225_600 + k));
    text
}

fn trigger(system: &System, name: &str) -> Value {
    let status = system.status();
    status["triggers"].as_array().unwrap().iter().find(|it| it["name"] == name).cloned().unwrap_or_default()
}

fn wait_for_state(system: &System, name: &str, state: &str) {
    wait_until(&format!("`{name}` is {state}"), || trigger(system, name)["state"] == state);
}

fn wait_for_problem(system: &System, words: &str) {
    wait_until(&format!("status says: {words}"), || system.status()["problems"].to_string().contains(words));
}

fn node_pids(system: &System) -> Vec<u64> {
    system.members().iter().filter(|it| it["role"] == "node").map(|it| it["pid"].as_u64().unwrap()).collect()
}

/// Of the trigger on another stream, and of the one on the same.
#[track_caller]
fn assert_others_go_on(system: &System, events: usize) {
    let before = system.column("probe", "n");
    system.send("p", "n\n1\n");
    assert_eq!(system.column("probe", "n"), format!("{before} 1").trim());
    assert_eq!(system.column("beside", "k").split(' ').count(), events.div_ceil(1_000));
}

fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort_unstable();
    lines
}

#[test]
fn a_slow_trigger_falls_behind_alone_and_rejoins_though_its_nodes_die() {
    let system = up("", "--ha");
    let counting = "CREATE TRIGGER counting AS SELECT k, count(*) OVER (ORDER BY ts) AS c FROM found;";
    let found = "CREATE VIEW found AS SELECT ts, k FROM e JOIN words ON contains(msg, w);";
    system.apply(&format!("{INPUTS}{found}{counting}"));
    system.send("words", &words(3_000));
    system.send("e", &events(0..800));
    wait_for_state(&system, "counting", "background");
    assert_others_go_on(&system, 800);
    system.nodes_of("counting").iter().for_each(|node| system.restart(node, Signal::KILL));
    system.apply("CREATE TRIGGER later AS SELECT c FROM counting WHERE k = 800;");

    wait_for_state(&system, "counting", "running");
    system.send("e", &events(800..802));
    let counts: Vec<_> = (1..=801).map(|count| count.to_string()).collect();
    assert_eq!(system.column("counting", "c"), counts.join(" "));
    assert_eq!(system.column("later", "c"), "801");
    wait_for_state(&system, "later", "running");
    assert_eq!(trigger(&system, "counting")["alerts"], 801);
    system.wait_until_healthy();
    let replayed = system.run(&format!("replay run/{}", system.leader("dispatcher"))).expect(0, &[]).stdout;
    assert!(replayed.lines().eq(system.alerts()));
}

#[test]
fn a_stuck_trigger_is_named_and_its_drop_says_what_it_has_missed() {
    let mut system = up("", "--ha");
    system.apply(&format!("{INPUTS}{SCANNING}"));
    system.send("words", &words(100_000));
    system.send("e", &events(0..100_000));
    assert_others_go_on(&system, 100_000);
    wait_for_problem(&system, "too slow for its shard");
    assert!(system.ok("tail --no-follow").stderr.contains("slow is far behind"));
    assert!(system.apply("DROP TRIGGER slow;").stderr.contains("runs in the background"));

    let rejects = || json_lines(&system.ok("tail --from start --no-follow --rejects").stdout);
    wait_until("a reject names it", || !rejects().is_empty());
    assert!(rejects()[0]["message"].as_str().unwrap().contains("has missed all events from position"));
    system.wait_until_healthy();
    let alerts = system.alerts();
    system.stop();
    assert!(system.run("replay run/dispatcher-1").expect(0, &[]).stdout.lines().eq(alerts));
}

#[test]
fn a_join_without_a_key_holds_back_no_producer() {
    let system = up("[log]\nbacklog_size = '256KiB'", "--ha");
    let pairs = "CREATE TRIGGER pairs AS SELECT a.k FROM e a JOIN e b
                 ON b.ts BETWEEN a.ts AND a.ts + INTERVAL '7' DAY AND contains(a.msg || b.msg, 'never');";
    system.apply(&format!("{INPUTS}{pairs}"));
    (0..10).for_each(|part| system.send("e", &events(part * 20_000..(part + 1) * 20_000)));
    assert_others_go_on(&system, 200_000);
    assert_eq!(trigger(&system, "pairs")["state"], "background");
}

#[test]
fn tail_waits_for_the_late_alerts_of_a_trigger_that_they_send_to_the_background() {
    let system = up("", "");
    let pairs = "CREATE TRIGGER pairs AS SELECT a.k FROM e a JOIN e b
                 ON b.ts BETWEEN a.ts AND a.ts + INTERVAL '1' DAY AND contains(a.msg || b.msg, '<1498>it says <1499>');";
    system.apply(&format!("{INPUTS}{pairs}"));
    system.send("e", &events(2_000..2_001));
    system.send("e", &events(0..1_500));
    assert_eq!(system.column("pairs", "k"), "1498");
    assert!(system.read("run/logs/node-1.log").contains("`pairs` is taken out"));
}

#[test]
fn a_trigger_that_falls_out_of_the_retained_log_is_stopped() {
    let settings = "retain_size = '256KiB'\n[log]\ncheckpoint_every = '100ms'\nsegment_size = '32KiB'";
    let system = up(settings, "");
    system.apply(&format!("{INPUTS}{SCANNING}"));
    system.send("words", &words(100_000));
    let mut sent = 0;
    wait_until("it is stopped", || {
        system.send("e", &events(sent..sent + 5_000));
        sent += 5_000;
        trigger(&system, "slow")["state"] == "stopped"
    });
    wait_for_problem(&system, "`retain_size` no longer held its events");
    assert!(system.apply(SCANNING).stdout.starts_with("replaced"));
    system.wait_until_healthy();
}

#[test]
fn nodes_of_300_mib_outlive_a_trigger_that_needs_gigabytes() {
    let mut system = up("", "--ha");
    system.limit_nodes(300 << 20);
    let pids = node_pids(&system);
    let reserved = std::fs::read_to_string(format!("/proc/{}/statm", pids[0])).unwrap();
    assert!(reserved.split(' ').next().unwrap().parse::<u64>().unwrap() < 100_000, "pages: {reserved}");
    system.apply(&format!("{INPUTS}{HOPPING}"));
    system.send("e", &events(0..20_000));
    wait_for_state(&system, "greedy", "suspended");
    wait_for_problem(&system, "`greedy` is suspended for lack of memory");
    assert_others_go_on(&system, 20_000);
    system.apply("DROP TRIGGER greedy;");
    wait_until("a reject names it", || !system.ok("tail --from start --no-follow --rejects").stdout.is_empty());
    system.wait_until_healthy();
    assert_eq!(node_pids(&system), pids);

    system.stop();
    system.run("replay run/dispatcher-1 --restore new").expect(0, &["restored"]);
}

#[test]
fn hops_that_outgrow_a_node_within_one_batch_do_not_stall_their_shard() {
    let system = System::with_settings("[limits]\nnode_memory = '100MiB'").started("");
    let hopping = |n| {
        HOPPING
            .replace("greedy", &format!("greedy{n}"))
            .replace("count(*)", "max(msg)")
            .replace("'1' DAY", &format!("'{n}' HOUR"))
    };
    system.apply(&format!("{INPUTS}{}", (21..25).map(hopping).collect::<String>()));
    system.send("e", &events(0..200).replace("says", &"says".repeat(500)));
    assert_others_go_on(&system, 200);
}

#[test]
fn nodes_of_300_mib_outlive_alerts_that_take_more() {
    let system = up("", "");
    system.limit_nodes(300 << 20);
    let pids = node_pids(&system);
    system.apply(&format!("{INPUTS} CREATE TRIGGER wide AS SELECT repeat(msg, 100000) AS big FROM e;"));
    system.send("e", &events(0..250));
    assert_others_go_on(&system, 250);
    wait_until("it has given all", || trigger(&system, "wide")["alerts"] == 250);
    assert_eq!(node_pids(&system), pids);
}

#[test]
fn patterns_from_a_table_hold_up_no_other_trigger() {
    let system = up("", "");
    let matching = "CREATE TABLE rules (k BIGINT PRIMARY KEY, pattern VARCHAR);
                    CREATE TRIGGER matching AS SELECT k FROM e JOIN rules USING (k) WHERE msg ~ pattern;";
    system.apply(&format!("{INPUTS}{matching}"));
    system.send(
        "rules",
        &(0..1_000).fold("k,pattern\n".into(), |text: String, k| text + &format!("{k},\\w{{20}}@{k}\n")),
    );
    system.send("e", &events(0..1_000));
    assert_others_go_on(&system, 1_000);
    assert_eq!(trigger(&system, "matching")["state"], "background");
}

#[test]
fn the_largest_trigger_waits_for_memory_and_resumes_where_it_stood() {
    let mut system = System::with_settings("[limits]\nnode_memory = '40MiB'").started("");
    let rules = format!(
        "{INPUTS} CREATE TRIGGER small AS SELECT k FROM e QUALIFY count(*) OVER (PARTITION BY k % 2 ORDER BY ts) = 9000;
         CREATE TRIGGER large AS SELECT k FROM e
         QUALIFY count(*) OVER (PARTITION BY k % 90000 ORDER BY ts) = 2 OR k % 10000 = 0;"
    );
    system.apply(&rules);
    system.send("e", &events(0..90_010));
    wait_for_state(&system, "large", "suspended");
    assert_others_go_on(&system, 90_010);
    assert_eq!(trigger(&system, "small")["state"], "running");
    let large = trigger(&system, "large");
    assert!(large["state"] == "suspended" && large["state_bytes"].as_u64() > Some(5 << 20), "{large}");
    assert!(system.ok("tail --no-follow --trigger large").stderr.contains("large is far behind"));

    system.stop();
    let settings = system.read("run/epzilla.toml").replace("40MiB", "1GiB");
    system.write("run/epzilla.toml", &settings);
    system.start("");
    wait_for_state(&system, "large", "running");
    system.ok("advance 2026-06-01 --all");
    system.write("rules.sql", &rules);
    system.write("e.csv", events(0..90_010));
    system.write("p.csv", "n\n1\n");
    let expected = system.run("run rules.sql --input e=e.csv --input p=p.csv").expect(0, &[]).stdout;
    assert_eq!(sorted(system.alerts()), sorted(expected.lines().map(Into::into).collect()));
    assert!(trigger(&system, "large")["state_bytes"].as_u64() > Some(10 << 20));
}
