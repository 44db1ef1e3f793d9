//! Arrival times and silence.

use crate::harness::{Process, System};
use crate::sandbox::json_lines;

const UNPAID: &str = "
    CREATE STREAM orders (ts TIMESTAMP, id BIGINT, WATERMARK FOR ts AS ts) WITH (idle_timeout = '200ms');
    CREATE STREAM payments (ts TIMESTAMP, id BIGINT, WATERMARK FOR ts AS ts) WITH (idle_timeout = '200ms');
    CREATE TRIGGER unpaid AS SELECT id FROM orders o WHERE NOT EXISTS (
      SELECT 1 FROM payments p WHERE p.id = o.id AND p.ts BETWEEN o.ts AND o.ts + INTERVAL '1' SECOND);";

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
    System::up("").apply(&UNPAID.replace("WITH (idle_timeout = '200ms')", "")).expect(0, &["idle_timeout"]);
}

#[test]
fn one_event_with_a_wrong_year_makes_nothing_else_late() {
    let system = System::up("");
    system.apply(
        "CREATE STREAM e (ts TIMESTAMP, n BIGINT, WATERMARK FOR ts AS ts);
         CREATE TRIGGER summed AS SELECT sum(n) OVER (ORDER BY ts ROWS 9 PRECEDING) AS s FROM e;",
    );
    system.write("e.csv", "ts,n\n2026-01-01 08:00:00,1\n2926-01-01 08:00:01,10\n2026-01-01 08:00:02,100\n");
    system.attempt("send e e.csv").expect(1, &["future", "e.csv:3"]);
    system.ok("advance 2026-01-02 --stream e");
    assert_eq!(system.column("summed", "s"), "1 101");
}
