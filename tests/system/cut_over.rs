//! A changed rule forgets nothing, and takes over without a lost or repeated alert.

use crate::harness::payments::{SPENT, STREAM, event, over};
use crate::harness::web::{Ask, Web};
use crate::harness::{System, wait_until};
use crate::sandbox::{Finished, json_lines};

#[track_caller]
fn says(finished: Finished, words: &str) {
    assert!(finished.stdout.contains(words), "{}", finished.stdout);
}

fn try_apply(system: &System, sql: &str, flags: &str) -> Finished {
    system.write("tried.sql", sql);
    system.attempt(&format!("apply tried.sql {flags}"))
}

#[test]
fn a_row_that_waits_for_the_watermark_is_the_new_versions_alone() {
    let system = System::up("");
    system.apply(&over(100));
    system.pay(&[(10, "a", 5_000), (10, "refunded", 5_000), (10, "small", 150)]);
    system.apply(&over(200));
    system.pay(&[(9, "refunded", -5_000)]);
    system.advance(60);
    assert_eq!(system.column("big", "card"), "a");
}

#[test]
fn a_count_is_kept_and_its_suppression_is_built_anew() {
    let rule = |least: u32| {
        format!(
            "{STREAM} CREATE TRIGGER many AS SELECT card, count(*) OVER (PARTITION BY card ORDER BY ts RANGE INTERVAL '1' HOUR PRECEDING) AS n
             FROM payments QUALIFY n >= {least}"
        )
    };
    let mut system = System::up("--ha");
    system.apply(&rule(5));
    system.pay(&[1, 11, 21, 31].map(|second| (second, "a", 1)));
    says(system.apply(&rule(6)), "keeps its state");
    system.pay(&[41, 51, 61].map(|second| (second, "a", 1)));
    system.advance(70);
    assert_eq!(system.column("many", "n"), "6 7");

    says(system.apply(&format!("{} SUPPRESS BY card FOR INTERVAL '1' MINUTE", rule(6))), "warms up from the log");
    system.kill_everything();
    system.start("");
    system.pay(&[(80, "a", 1), (120, "a", 1)]);
    system.advance(130);
    assert_eq!(system.column("many", "n"), "6 7 9");
    system.stop();
    assert_eq!(system.run("replay run/dispatcher-1").expect(0, &[]).column("n"), "6 7 9");
}

#[test]
fn an_absence_keeps_its_deadlines_and_a_look_back_its_past() {
    let rules = |columns: &str| {
        format!(
            "{STREAM} CREATE TRIGGER unpaid AS SELECT {columns} FROM payments x WHERE amount = 0 AND NOT EXISTS (SELECT 1 FROM payments y
               WHERE y.card = x.card AND y.amount > 0 AND y.ts BETWEEN x.ts AND x.ts + INTERVAL '1' MINUTE);
             CREATE TRIGGER unknown AS SELECT {columns} FROM payments x WHERE amount < 0 AND NOT EXISTS (SELECT 1 FROM payments y
               WHERE y.card = x.card AND y.amount >= 0 AND y.ts BETWEEN x.ts - INTERVAL '1' HOUR AND x.ts);"
        )
    };
    let system = System::up("");
    system.apply(&rules("x.card"));
    system.pay(&[(0, "a", 0), (1, "b", 0), (20, "c", 9)]);
    system.apply(&rules("x.card, x.amount"));
    system.pay(&[(30, "b", 5), (40, "c", -1), (41, "d", -1), (90, "e", 0), (91, "f", 0)]);
    system.advance(100);
    assert_eq!((system.column("unpaid", "card"), system.column("unknown", "card")), ("a".into(), "d".into()));
    wait_until("it has rejoined its shard", || {
        system.status()["triggers"].as_array().unwrap().iter().all(|it| it["state"] == "running")
    });
    says(system.apply("DROP TRIGGER unpaid"), "discards 2 open deadlines");
}

#[test]
fn a_new_trigger_is_warm_unless_it_asks_not_to_be() {
    let system = System::up("");
    system.apply(STREAM);
    system.pay(&[(0, "a", 300), (10, "b", 1)]);
    let sum = "AS SELECT sum(amount) OVER (PARTITION BY card ORDER BY ts RANGE INTERVAL '1' DAY PRECEDING) AS s FROM payments WHERE card = 'a';";
    system.apply(&format!("CREATE TRIGGER warm {sum} CREATE TRIGGER cold WITH (history = 'none') {sum}"));
    system.pay(&[(20, "a", 5)]);
    system.advance(30);
    assert_eq!([system.column("warm", "s"), system.column("cold", "s")], ["305.0", "5.0"]);
}

#[test]
fn streams_and_tables_change_shape_and_keep_what_they_have() {
    let rules = format!(
        "{} CREATE TABLE blocked (card VARCHAR PRIMARY KEY); CREATE TRIGGER stop AS SELECT card FROM payments JOIN blocked USING (card);",
        over(100)
    );
    let system = System::with_short_log(&rules);
    system.send("blocked", "card\nold\n");
    system.apply(&rules.replace("PRIMARY KEY", "PRIMARY KEY, reason VARCHAR").replace("'5' SECOND", "'9' SECOND"));
    system.pay(&[(20, "old", 40)]);
    system.advance(40);
    let decision = Web::of(&system).post("/v1/streams/payments/decide", event(50, "old", 1)).expect(200);
    assert_eq!(Vec::from_iter(decision["alerts"].as_array().unwrap().iter().map(|it| &it["trigger"])), ["big", "stop"]);
    assert_eq!(decision["alerts"][0]["row"]["s"], 111.0);
}

#[test]
fn a_wider_decimal_keeps_every_sum() {
    let system = System::up("");
    system.apply(&over(100));
    system.pay(&[(0, "a", 70), (10, "b", 1)]);
    system.apply(&over(100).replace("(12, 2)", "(14, 2)"));
    system.pay(&[(20, "a", 40)]);
    system.advance(40);
    assert_eq!(system.column("big", "s"), "110.0");
}

#[test]
fn a_new_computed_column_is_made_up_for_the_retained_events() {
    let system = System::up("");
    system.apply(STREAM);
    system.pay(&[(0, "a", 70), (10, "b", 1)]);
    system.apply(&over(100).replace("2),", "2), twice AS amount * 2,").replace("sum(amount)", "sum(twice)"));
    system.pay(&[(20, "a", 1)]);
    system.advance(40);
    assert_eq!(system.column("big", "s"), "142.0");
}

#[test]
fn what_cannot_be_rebuilt_is_lost_only_on_request() {
    let system = System::with_short_log(&format!(
        "{} CREATE TABLE blocked (card VARCHAR PRIMARY KEY, n INT NOT NULL);",
        over(100)
    ));
    system.send("blocked", "card,n\nold,1\n");
    says(system.apply(&over(90)), "replaced");
    let longer = over(90).replace("'30' DAY", "'40' DAY");
    try_apply(&system, &longer, "").expect(2, &["spent", "--allow-state-loss"]);
    try_apply(&system, "CREATE TABLE blocked (card VARCHAR, n INT PRIMARY KEY)", "")
        .expect(2, &["blocked", "--allow-state-loss"]);
    let web = Web::of(&system);
    web.post("/v1/definitions", longer.clone()).refused(400, "spent");
    assert_eq!(web.post("/v1/streams/payments/decide?view=spent", event(20, "old", 1)).expect(200)["view"]["s"], 71.0);

    let applied = web.post("/v1/definitions?allow_state_loss", longer).expect(200);
    assert!(applied["definitions"].as_array().unwrap().iter().any(|it| it["loses_state"] == true), "{applied}");
    assert!(system.status()["triggers"][0]["complete_at"].as_str().unwrap().starts_with("2026-02-10"));
}

#[test]
fn a_replay_says_that_its_log_is_too_short() {
    let mut system = System::with_short_log(STREAM);
    system.stop();
    system.write("rules.sql", over(0));
    system.run("replay run/dispatcher-1 --rules rules.sql").expect(1, &["the history is too short"]);
}

#[test]
fn a_files_rows_are_declarative_and_sent_rows_stay() {
    let rules = |cards: &str| {
        format!(
            "{STREAM} CREATE TABLE allowed (card VARCHAR PRIMARY KEY); INSERT INTO allowed VALUES {cards};
             CREATE TRIGGER stranger AS SELECT card FROM payments WHERE card NOT IN (SELECT card FROM allowed);"
        )
    };
    let system = System::up("");
    system.apply(&rules("('a'), ('b')"));
    system.send("allowed", "card\nsent\n");
    says(system.apply(&rules("('a')")), "1 table row removed");
    system.pay(&[(0, "a", 1), (0, "b", 1), (0, "sent", 1)]);
    assert_eq!(system.column("stranger", "card"), "b");
    system.ok("rollback");
    assert_eq!(system.query("SELECT card FROM allowed", "").expect(0, &[]).stdout.lines().count(), 3);
}

#[test]
fn a_backfill_fills_state_and_alerts_for_nothing_old() {
    let system = System::up("--ha");
    system.apply(&format!("{} CREATE TRIGGER each AS SELECT amount FROM payments;", over(100)));
    system.pay(&[(7_000, "a", 1), (7_100, "b", 2)]);
    system.write("history.jsonl", [event(50, "a", 500), event(10, "a", 400)].concat());
    system.ok("send payments history.jsonl --backfill");
    Web::of(&system).post("/v1/streams/payments/events?backfill", event(60, "b", 200)).expect(200);
    system.pay(&[(7_200, "a", 3)]);
    system.advance(7_300);
    assert_eq!([system.column("big", "s"), system.column("each", "amount")], ["202.0 904.0", "1.0 2.0 3.0"]);
    assert_eq!(system.ok("tail --no-follow --rejects").stdout, "");
}

#[test]
fn a_paused_trigger_is_silent_and_keeps_counting() {
    let system = System::up("");
    let rules = format!("{STREAM} {}", SPENT.replace("VIEW", "TRIGGER"));
    let pay = |second| {
        system.pay(&[(second, "a", 1)]);
        system.advance(second + 1);
    };
    system.apply(&rules);
    pay(10);
    says(system.apply("ALTER TRIGGER spent PAUSE"), "paused");
    pay(20);
    assert_eq!(system.status()["triggers"][0]["state"], "paused");
    system.apply("ALTER TRIGGER spent RESUME");
    pay(30);
    system.apply(&rules.replace("spent AS", "spent WITH (enabled = 'false') AS"));
    pay(40);
    system.apply(&rules);
    system.apply("ALTER TRIGGER spent PAUSE FOR INTERVAL '1' SECOND");
    wait_until("the pause is over", || system.status()["triggers"][0]["state"] == "running");
    pay(50);
    assert_eq!(system.column("spent", "s"), "1.0 3.0 5.0");
    try_apply(&system, &rules.replace("spent AS", "spent WITH (sinks = 'pager') AS"), "").expect(2, &["sink"]);
}

#[test]
fn the_history_shows_a_diff_and_a_rollback_is_warm() {
    let system = System::up("");
    system.apply(&over(100));
    system.pay(&[(0, "a", 70), (10, "b", 1)]);
    let changed = over(500).replace("sum(", "max(");
    let fingerprint = || {
        json_lines(&try_apply(&system, &changed, "--dry-run --json").stdout)[0]["fingerprint"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let stale = fingerprint();
    system.apply(&over(105));
    try_apply(&system, &changed, &format!("--if-unchanged {stale}")).expect(2, &["dry run"]);
    Web::of(&system).post(&format!("/v1/definitions?if_unchanged={stale}"), changed.clone()).refused(412, "dry run");
    try_apply(&system, &changed, &format!("--if-unchanged {}", fingerprint())).expect(0, &[]);

    let diff = system.ok("history big --diff").stdout;
    assert!(diff.lines().any(|line| line.starts_with('+') && line.contains("s > 500")), "{diff}");
    assert_eq!(Web::of(&system).get("/v1/definitions/history").expect(200)["revisions"].as_array().unwrap().len(), 3);
    system.ok("rollback");
    system.pay(&[(20, "a", 40)]);
    system.advance(40);
    assert_eq!(system.column("big", "s"), "110.0");
}
