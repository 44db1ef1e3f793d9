//! Late events add alerts, count for later ones, and withdraw those that they disprove.

use serde_json::Value;

use crate::harness::payments::{STREAM, event, over};
use crate::harness::web::{Ask, Web};
use crate::harness::{Signal, System, assert_same_lines, trades, wait_until};
use crate::live_time::{self, now, streams, unpaid, until_alerts};
use crate::sandbox::json_lines;

fn read(system: &System, flags: &str) -> Vec<Value> {
    json_lines(&system.ok(&format!("tail --from start --no-follow {flags}")).stdout)
}

#[test]
fn a_late_event_is_counted_evaluated_and_known_to_all_that_reads_the_log() {
    let mut system = System::up("--ha");
    system.apply(&format!("{} CREATE TRIGGER each AS SELECT amount FROM payments;", over(100)));
    system.pay(&[(0, "a", 70), (7_200, "b", 1)]);
    let receipt = Web::of(&system).post("/v1/streams/payments/events", event(10, "a", 40)).expect(200);
    assert_eq!([&receipt["accepted"], &receipt["late"], &receipt["rejected"]], [1, 1, 0]);
    let marks = |trigger| Vec::from_iter(read(&system, trigger).iter().map(|alert| alert["late"] == true));
    assert_eq!((marks("--trigger big"), marks("--trigger each")), (vec![true], vec![false, false, true]));
    let stream = &system.status()["streams"][0];
    assert!(stream["late"] == 1 && stream["suggested_delay_seconds"].as_f64() >= Some(7_190.0), "{stream}");

    let id = read(&system, "--trigger big")[0]["id"].as_str().unwrap().to_owned();
    assert!(system.ok(&format!("why big --id {id}")).stdout.contains(r#""amount":40"#));
    assert_eq!(system.query("SELECT s FROM spent WHERE card = 'a'", "").column("s"), "70.0 110.0");
    system.kill_everything();
    system.start("");
    system.apply(&over(100).replace("spent", "other").replace("big", "new").replace("'30'", "'20'"));
    system.pay(&[(7_300, "a", 1)]);
    system.advance(7_400);
    assert_eq!([system.column("big", "s"), system.column("new", "s")], ["110.0 111.0", "111.0"]);
    let mut alerts = system.alerts();
    system.stop();
    let mut replayed =
        Vec::from_iter(system.run("replay run/dispatcher-1").expect(0, &[]).stdout.lines().map(String::from));
    [&mut alerts, &mut replayed].into_iter().for_each(|lines| lines.sort());
    assert_same_lines(&replayed, &alerts);
    system.write("tried.sql", over(105));
    assert_eq!(system.run("replay run/dispatcher-1 --rules tried.sql").expect(0, &[]).column("s"), "110.0 111.0");
}

#[test]
fn a_shipper_that_was_down_has_its_attack_found_and_the_false_absence_withdrawn() {
    let system = System::with_defaults().started("");
    let paid = "CREATE TRIGGER paid AS SELECT id FROM payments SUPPRESS BY id FOR INTERVAL '1' MINUTE;";
    system.apply(&format!("{} {} {paid}", streams(&["orders", "payments"]), unpaid(1)));
    let ordered = now();
    system.send("orders", &live_time::event(ordered, 7));
    until_alerts(&system, "unpaid", "id", "7");
    system.write("held.jsonl", [500, 600].map(|after| live_time::event(ordered + after, 7)).concat());
    system.attempt("send payments held.jsonl").expect(0, &["2 late"]);
    let (alerts, rejects) = (read(&system, ""), read(&system, "--rejects"));
    assert_eq!((alerts.len(), &alerts[1]["trigger"], &alerts[1]["late"]), (2, &"paid".into(), &true.into()));
    assert_eq!((rejects.len(), &rejects[0]["reason"], &rejects[0]["id"]), (1, &"withdrawn".into(), &alerts[0]["id"]));
}

#[test]
fn a_stream_can_reject_late_events() {
    let system = System::up("");
    system.apply(&over(100).replace("SECOND);", "SECOND) WITH (late = 'reject');"));
    system.pay(&[(0, "a", 70), (60, "b", 1)]);
    let receipt = Web::of(&system).post("/v1/streams/payments/events", event(10, "a", 40)).expect(200);
    assert_eq!((&receipt["late"], &receipt["rejects"][0]["reason"]), (&0.into(), &"late".into()));
    assert_eq!(system.alerts(), [""; 0]);
}

#[test]
fn state_from_before_the_logs_start_is_kept_and_an_event_from_then_is_rejected() {
    let system = System::with_short_log(&over(100));
    let send =
        |second, amount| Web::of(&system).post("/v1/streams/payments/events", event(second, "old", amount)).expect(200);
    wait_until("the horizon is known", || send(1, 0)["rejects"][0]["message"].to_string().contains("retained history"));
    // No correction starts where late events were waiting, and this log has no other checkpoint.
    assert_eq!(system.alerts(), [""; 0]);
    system.pay(&[(10, "mark", 0)]);
    system.cut_past("mark");
    system.send("payments", &[event(60, "other", 0), event(20, "old", 40)].concat());
    // Its alert expires at once here.
    let total = || Web::of(&system).post("/v1/streams/payments/decide?view=spent", event(61, "old", 0)).expect(200);
    wait_until("it counts the late event and the one that was cut", || total()["view"]["s"] == 110.0);
}

#[test]
fn a_late_alert_that_a_pause_has_swallowed_is_not_withdrawn() {
    let system = System::up("");
    system.apply(&over(100));
    system.pay(&[(20, "a", 70), (60, "b", 1)]);
    system.apply("ALTER TRIGGER big PAUSE");
    system.pay(&[(10, "a", 40)]);
    assert_eq!(system.column("big", "s"), "");
    system.apply(&format!("{STREAM} ALTER TRIGGER big RESUME"));
    system.pay(&[(5, "a", -20)]);
    assert!(read(&system, "--rejects").is_empty() && system.alerts().is_empty());
}

#[test]
fn hours_of_buffered_events_give_the_alerts_of_sorted_ones_though_nodes_die() {
    let system = System::with_settings("[log]\ncheckpoint_every = '300ms'\n").started("--ha");
    system.apply(trades::RULES);
    let order = [0..1_000, 2_000..3_000, 1_500..2_000, 1_000..1_500, 3_000..3_500];
    for numbers in order.clone() {
        system.send("trades", &trades::events(numbers));
        system.restart(&system.nodes_of("dear")[0], Signal::KILL);
    }
    system.ok("advance 2026-01-02 --all");
    system.write("all.jsonl", order.map(trades::events).concat());
    system.write("patient.sql", trades::RULES.replace("'1' SECOND);", "'1' DAY);"));
    let row = |item: &Value| format!("{} {}", item["trigger"], item["id"]);
    let mut due =
        Vec::from_iter(json_lines(&system.run("run patient.sql --input trades=all.jsonl").stdout).iter().map(row));
    let (alerts, withdrawn) = (read(&system, ""), read(&system, "--rejects"));
    let mut standing =
        Vec::from_iter(alerts.iter().filter(|it| withdrawn.iter().all(|other| other["id"] != it["id"])).map(row));
    [&mut due, &mut standing].into_iter().for_each(|rows| rows.sort());
    assert_same_lines(&standing, &due);
    assert!(!withdrawn.is_empty());
}

#[test]
fn a_restore_evaluates_the_late_events_that_were_still_waiting() {
    let mut system = System::with_settings("[log]\ncheckpoint_every = '200ms'\n").started("--no-restart");
    system.apply(&over(100));
    system.pay(&[(0, "a", 70), (20, "b", 110), (60, "c", 1)]);
    system.wait_for_checkpoint();
    system.signal("node-1", Signal::KILL);
    system.pay(&[(10, "a", 40), (10, "b", -50)]);
    system.stop();
    std::fs::rename(system.path("run"), system.path("old")).unwrap();
    assert_eq!(system.run("replay old/dispatcher-1").expect(0, &[]).column("card"), "b");

    system.run("replay old/dispatcher-1 --restore run").expect(0, &["2 alerts, 1 reject"]);
    system.write("run/epzilla.toml", system.read("old/epzilla.toml"));
    system.start("");
    system.pay(&[(70, "a", 1), (70, "b", 1)]);
    system.advance(80);
    assert_eq!([system.column("big", "card"), system.column("big", "s")], ["b a a", "110.0 110.0 111.0"]);
    assert_eq!(read(&system, "--rejects")[0]["id"], read(&system, "")[0]["id"]);
}

#[test]
fn why_finds_a_withdrawn_alert_also_if_a_late_event_had_caused_it() {
    let system = System::up("");
    system.apply(&over(100));
    system.pay(&[(20, "a", 110), (20, "b", 70), (60, "c", 1)]);
    system.pay(&[(10, "b", 40)]);
    assert_eq!(system.column("big", "card"), "a b");
    system.pay(&[(5, "a", -33), (5, "b", -33)]);
    let withdrawn = read(&system, "--rejects");
    assert_eq!(withdrawn.len(), 2);
    for reject in withdrawn {
        let answer = system.ok(&format!("why big --id {}", reject["id"].as_str().unwrap())).stdout;
        let cause = if reject["record"]["card"] == "a" { r#""amount":110"# } else { r#""amount":40"# };
        assert!(answer.contains(cause) && answer.contains("are left out here") && !answer.contains(":-33"), "{answer}");
    }
    system.attempt("why big --id 0123456789abcdef").expect(2, &["give no alert of big"]);
}
