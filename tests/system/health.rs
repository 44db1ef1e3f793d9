//! `status` and the metrics show what a user would call broken.

use crate::harness::web::Web;
use crate::harness::{Signal, System, eventually, signal};

const STREAM: &str = "CREATE STREAM e (n BIGINT);";

fn problem(system: &System, words: &str) -> String {
    eventually(words, || {
        let problems: Vec<String> = serde_json::from_value(system.status()["problems"].clone()).unwrap();
        problems.into_iter().find(|problem| problem.contains(words))
    })
}

fn metric(system: &System, name: &str) -> f64 {
    let text = Web::of(system).get("/metrics").send().unwrap().text().unwrap();
    text.lines().find(|line| line.starts_with(name)).unwrap().rsplit(' ').next().unwrap().parse().unwrap()
}

#[test]
fn a_shard_that_does_not_keep_up_is_named_with_how_late_alerts_are() {
    let system = System::with_settings("[limits]\ntrigger_cpu = 1000").started("");
    system.apply(&format!(
        "{STREAM} CREATE TABLE t (m BIGINT);
         CREATE TRIGGER slow AS SELECT n FROM e, t a, t b, t c WHERE n > a.m AND n > b.m AND a.m + b.m + c.m < 0;"
    ));
    system.send("t", &(0..10_000).fold("m\n".into(), |text: String, m| text + &format!("{m}\n")));
    system.send("e", "n\n10000\n");
    let late = problem(&system, "s behind");
    assert!(late.contains("on node-1 does not keep up") && late.contains("`slow`"), "{late}");
    assert!(metric(&system, "epzilla_alerts_behind_seconds") >= 10.0);
    assert!(metric(&system, "epzilla_shard_behind_seconds") >= 10.0);
}

#[test]
fn a_trigger_that_rejects_rows_is_named_until_it_is_mended() {
    let system = System::up("");
    system.apply(&format!("{STREAM} CREATE TRIGGER share AS SELECT 1 / n AS s FROM e"));
    system.send("e", "n\n1\n0\n");
    assert!(problem(&system, "rejected").contains("`share`"));
    system.apply("CREATE TRIGGER share AS SELECT 1 / nullif(n, 0) AS s FROM e");
    system.wait_until_healthy();
    assert_eq!(system.status()["producers_held_back"], false);
}

#[test]
fn a_member_that_keeps_restarting_and_a_missing_replica_are_named() {
    let system = System::up("");
    system.apply(&format!("{STREAM} CREATE TRIGGER seen AS SELECT n FROM e"));
    (0..4).for_each(|_| system.restart("node-1", Signal::KILL));
    assert!(problem(&system, "keeps restarting").starts_with("node-1"));
    assert_eq!(metric(&system, r#"epzilla_member_restarts{member="node-1""#), 4.0);

    let node = system.signal("node-1", Signal::STOP);
    problem(&system, "start a node");
    assert_eq!(metric(&system, "epzilla_shard_missing_replicas"), 1.0);
    signal(node, Signal::CONT);
}
