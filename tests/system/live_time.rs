//! Arrival times and silence, at default settings.

use std::time::UNIX_EPOCH;

use epzilla_client::Client;
use serde_json::json;

use crate::harness::web::{Ask, Web};
use crate::harness::{Process, Signal, System, signal, wait_until};
use crate::sandbox::json_lines;

const UNPAID: &str = "
    CREATE STREAM orders (ts TIMESTAMP, id BIGINT, WATERMARK FOR ts AS ts) WITH (idle_timeout = '200ms');
    CREATE STREAM payments (ts TIMESTAMP, id BIGINT, WATERMARK FOR ts AS ts) WITH (idle_timeout = '200ms');
    CREATE TRIGGER unpaid AS SELECT id FROM orders o WHERE NOT EXISTS (
      SELECT 1 FROM payments p WHERE p.id = o.id AND p.ts BETWEEN o.ts AND o.ts + INTERVAL '1' SECOND);";

const DAY: i64 = 86_400_000;

/// In milliseconds.
pub fn now() -> i64 {
    UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

pub fn event(time: i64, id: i64) -> String {
    format!("{}\n", json!({"ts": time, "id": id}))
}

pub fn streams(names: &[&str]) -> String {
    names
        .iter()
        .map(|name| {
            format!("CREATE STREAM {name} (ts TIMESTAMP, id BIGINT, WATERMARK FOR ts AS ts - INTERVAL '1' SECOND);")
        })
        .collect()
}

pub fn unpaid(seconds: u32) -> String {
    format!(
        "CREATE TRIGGER unpaid AS SELECT id FROM orders o WHERE NOT EXISTS (
           SELECT 1 FROM payments p WHERE p.id = o.id AND p.ts BETWEEN o.ts AND o.ts + INTERVAL '{seconds}' SECOND);"
    )
}

fn started(flags: &str, rules: &str) -> System {
    let system = System::with_defaults().started(flags);
    system.apply(rules);
    system
}

#[track_caller]
pub fn until_alerts(system: &System, trigger: &str, column: &str, expected: &str) {
    wait_until(expected, || system.column(trigger, column).len() >= expected.len());
    assert_eq!(system.column(trigger, column), expected);
}

#[test]
fn the_last_events_and_their_deadlines_need_no_further_event() {
    let third =
        "CREATE TRIGGER third AS SELECT id FROM orders QUALIFY count(*) OVER (ORDER BY ts ROWS 9 PRECEDING) = 3;";
    let system = started("", &format!("{} {third} {}", streams(&["orders", "payments"]), unpaid(8)));
    system.send("orders", &[1, 2, 3].map(|id| event(now() + id, id)).concat());
    until_alerts(&system, "third", "id", "3");
    let status = system.status();
    let waiting = status["triggers"].as_array().unwrap().iter().find(|it| it["name"] == "unpaid").unwrap();
    assert!(waiting["alerts"] == 3 || waiting["waits_until"].as_str() < waiting["expected_at"].as_str(), "{waiting}");
    assert!(system.ok("why unpaid --key id=1").stdout.contains("wait for the watermark of"));
    until_alerts(&system, "unpaid", "id", "1 2 3");
}

#[test]
fn a_quiet_stream_does_not_hold_back_a_current_partner() {
    let rule =
        "CREATE TRIGGER known AS SELECT p.id FROM payments p ASOF JOIN changes c ON p.id = c.id AND p.ts >= c.ts;";
    let system = started("", &format!("{} {rule}", streams(&["payments", "changes"])));
    system.send("changes", &event(now() - 3 * DAY, 7));
    system.send("payments", &event(now(), 7));
    until_alerts(&system, "known", "id", "7");
}

#[test]
fn a_clock_catches_up_after_a_shutdown() {
    let mut system = started("", &format!("{} {}", streams(&["orders", "payments"]), unpaid(12)));
    let sent = now();
    system.send("orders", &event(sent, 1));
    system.stop();
    wait_until("the deadline is over", || now() > sent + 14_000);
    system.start("");
    let watermark = || system.status()["streams"][0]["watermark"].clone();
    let before = watermark();
    wait_until("the clock moves", || watermark() != before);
    let order = json!({"ts": sent + 12_000, "id": 2}).to_string();
    assert_eq!(Web::of(&system).post("/v1/streams/orders/decide", order).expect(200)["late"], true);
    until_alerts(&system, "unpaid", "id", "1");
}

#[test]
fn after_an_outage_each_producer_delivers_its_backlog_in_time() {
    let rule = "CREATE TRIGGER gone AS SELECT id FROM beats a WHERE NOT EXISTS (
        SELECT 1 FROM beats b WHERE b.id = a.id AND b.ts > a.ts AND b.ts <= a.ts + INTERVAL '3' SECOND);";
    let system = started("--dispatchers 3", &format!("{} {rule}", streams(&["beats"])));
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let (client, end) = (runtime.block_on(Client::connect(system.config())).unwrap(), now() + 16_000);
    let beat = async |client: Client, id: i64| {
        let mut producer = client.producer();
        while now() < end {
            let beat = json!({"ts": now(), "id": id});
            while producer.send("beats", &beat).await.is_err() {}
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
        producer.flush().await.unwrap()
    };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            wait_until("both have begun", || system.status()["streams"][0]["events"].as_u64() > Some(10));
            let members = system.members().into_iter().filter(|it| it["role"] == "dispatcher").take(2);
            let (pids, back) = (Vec::from_iter(members.map(|it| it["pid"].as_u64().unwrap() as u32)), now() + 8_000);
            pids.iter().for_each(|pid| signal(*pid, Signal::STOP));
            wait_until("the outage is over", || now() > back);
            pids.iter().for_each(|pid| signal(*pid, Signal::CONT));
        });
        runtime.block_on(async { tokio::join!(beat(client.clone(), 1), beat(client.clone(), 2)) });
    });
    wait_until("both are missed", || system.alerts().len() >= 2);
    assert_eq!((system.alerts().len(), system.ok("tail --no-follow --rejects").stdout), (2, String::new()));
}

#[test]
fn an_arrival_time_can_carry_the_watermark() {
    let system = started(
        "",
        "CREATE STREAM e (id BIGINT, ts TIMESTAMP METADATA FROM 'arrival_time', year AS year(ts), WATERMARK FOR ts AS ts);
         CREATE TRIGGER counted AS SELECT year > 2000 AS stamped, count(*) OVER (ORDER BY ts ROWS 9 PRECEDING) AS n FROM e;",
    );
    system.send("e", "id\n1\n");
    assert_eq!(Web::of(&system).post("/v1/streams/e/events", event(0, 2)).expect(200)["late"], 0);
    until_alerts(&system, "counted", "n", "1 2");
    assert_eq!(system.column("counted", "stamped"), "true true");
    system.attempt("send e sent.txt --backfill").expect(2, &["time of arrival"]);
}

#[test]
fn an_absence_fires_on_streams_that_are_silent_or_have_never_spoken() {
    let system = System::up("");
    system.apply(UNPAID);
    let mut tail = Process::start(&mut system.client("tail --from start"));
    system.send("orders", "ts,id\n2026-01-01 08:00:00,7\n");
    let alert = json_lines(&tail.line()).remove(0);
    assert_eq!((&alert["row"]["id"], &alert["time"]), (&7.into(), &"2026-01-01T08:00:01Z".into()));
}

#[test]
fn apply_warns_of_a_deadline_that_waits_for_the_next_event() {
    System::up("").apply(&UNPAID.replace("200ms", "never")).expect(0, &["idle_timeout"]);
}

#[test]
fn one_event_with_a_wrong_year_makes_nothing_else_late() {
    let system = System::up("");
    system.apply(
        "CREATE STREAM e (ts TIMESTAMP, n BIGINT, WATERMARK FOR ts AS ts);
         CREATE TRIGGER summed AS SELECT sum(n) OVER (ORDER BY ts ROWS 9 PRECEDING) AS s FROM e;
         CREATE TRIGGER each AS SELECT n FROM e;",
    );
    system.write("e.csv", "ts,n\n2026-01-01 08:00:00,1\n2926-01-01 08:00:01,10\n2026-01-01 08:00:02,100\n");
    system.attempt("send e e.csv").expect(1, &["future", "e.csv:3"]);
    system.ok("advance 2026-01-02 --stream e");
    assert_eq!([system.column("summed", "s"), system.column("each", "n")], ["1 101", "1 10 100"]);
}
