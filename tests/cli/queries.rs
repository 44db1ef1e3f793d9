//! Forms of query that the random generator of `tests/engine` does not write.

use crate::sandbox::Sandbox;

const RULES: &str = "
    CREATE STREAM e (ts TIMESTAMP FORMAT 'epoch_s', k VARCHAR, step VARCHAR, WATERMARK FOR ts AS ts);
    CREATE TABLE t (k VARCHAR PRIMARY KEY);";
const EVENTS: &str = "ts,k,step\n0,a,order\n1,b,order\n2,c,order\n4,a,pay\n5,b,pay\n8,a,ship\n60,b,ship\n";

/// Each alert as its minute, second and row.
fn rows(query: &str) -> Vec<String> {
    let query = query.replace("5s", "INTERVAL '5' SECOND");
    let sandbox = Sandbox::with(&[
        ("r.sql", &format!("{RULES} CREATE TRIGGER q AS {query}")),
        ("e.csv", EVENTS),
        ("t.csv", "k\na\nc\n"),
    ]);
    let run = sandbox.run("run r.sql -i e=e.csv -i t=t.csv").expect(0, &[]);
    let show = |alert: serde_json::Value| {
        format!("{} {}", &alert["time"].as_str().unwrap()[14..19], alert["row"]).replace('"', "")
    };
    crate::sandbox::json_lines(&run.stdout).into_iter().map(show).collect()
}

#[test]
fn the_right_side_of_a_left_join_can_bound_the_next_join() {
    let found = rows(
        "SELECT o.k, p.step p, s.step s FROM e o
         LEFT JOIN e p ON p.k = o.k AND p.step = 'pay' AND p.ts BETWEEN o.ts AND o.ts + 5s
         LEFT JOIN e s ON s.k = o.k AND s.step = 'ship' AND s.ts BETWEEN p.ts AND p.ts + 5s
         WHERE o.step = 'order'",
    );
    assert_eq!(found, ["00:07 {k:c,p:null,s:null}", "00:08 {k:a,p:pay,s:ship}", "00:10 {k:b,p:pay,s:null}"]);
}

#[test]
fn a_comma_binds_more_loosely_than_a_join() {
    let found = rows(
        "SELECT o.k o, p.k p FROM e o, e p JOIN t USING (k) WHERE o.k = 'b' AND o.step = 'order' AND p.ts BETWEEN o.ts AND o.ts + 5s",
    );
    assert_eq!(found, ["00:02 {o:b,p:c}", "00:04 {o:b,p:a}"]);
}

#[test]
fn distinct_and_limit_change_nothing_in_a_subquery() {
    let found = rows(
        "SELECT k FROM e WHERE step = 'order' AND k IN (SELECT DISTINCT k FROM t) AND EXISTS (SELECT 1 FROM t LIMIT 1)",
    );
    assert_eq!(found, ["00:00 {k:a}", "00:02 {k:c}"]);
}

#[test]
fn further_keys_order_rows_of_equal_time() {
    let found = rows(
        "SELECT k, row_number() OVER w n, count(*) OVER w peers
         FROM (SELECT window_end, k, count(*) c FROM TUMBLE(e, ts, 5s) GROUP BY window_end, k)
         WINDOW w AS (ORDER BY window_end, c) QUALIFY n <= 3",
    );
    assert_eq!(found, ["00:05 {k:b,n:1,peers:2}", "00:05 {k:c,n:2,peers:2}", "00:05 {k:a,n:3,peers:3}"]);
}

#[test]
fn a_literal_without_an_offset_is_a_local_time_in_its_zone() {
    let zoned = |literal| format!("hour(TIMESTAMP '2026-07-01 {literal}' AT TIME ZONE 'Europe/Berlin')");
    assert_eq!(
        rows(&format!("SELECT {} a, {} b FROM e WHERE k = 'c'", zoned("12:00"), zoned("12:00Z"))),
        ["00:02 {a:10,b:14}"]
    );
}
