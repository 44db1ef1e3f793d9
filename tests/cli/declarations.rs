//! `INSERT`, `DELETE`, and the columns that no field holds.

use crate::sandbox::{EVENTS, Sandbox, json_lines};

const LOOKUP: &str = "CREATE STREAM e (ts TIMESTAMP, k VARCHAR, n BIGINT, WATERMARK FOR ts AS ts);
    CREATE TRIGGER found AS SELECT t.v FROM e LEFT JOIN t ON t.k = e.k;
    CREATE TABLE t (k VARCHAR PRIMARY KEY, v BIGINT, twice AS 2 * v);";

#[test]
fn changes_apply_in_order_and_before_files() {
    let changes = "INSERT INTO t VALUES ('a', 1), ('b', 2), ('a', '1' || '0'); DELETE FROM t WHERE twice = 4;";
    let sandbox =
        Sandbox::with(&[("r.sql", &format!("{changes}{LOOKUP}")), ("e.csv", EVENTS), ("t.csv", "k,v\na,7\n")]);
    let run = sandbox.run("run r.sql -i e=e.csv").expect(0, &[]);
    assert_eq!(run.column("v"), "10 null");
    assert!(!run.stderr.contains("warning"), "{}", run.stderr);
    assert_eq!(sandbox.run("run r.sql -i e=e.csv -i t=t.csv").expect(0, &[]).column("v"), "7 null");
}

#[test]
fn a_dropped_table_takes_its_rows_along() {
    let rules = format!(
        "CREATE TABLE t (x INT); INSERT INTO t VALUES (1); DROP TABLE t; {LOOKUP} INSERT INTO t (v, k) VALUES (5, 'b');"
    );
    let sandbox = Sandbox::with(&[("r.sql", &rules), ("e.csv", EVENTS)]);
    assert_eq!(sandbox.run("run r.sql -i e=e.csv").expect(0, &[]).column("v"), "null 5");
}

#[test]
fn mistakes_have_their_places() {
    let cases = [
        ("INSERT INTO t VALUES ('a');", "r.sql:1:22", "too few values"),
        ("INSERT INTO t VALUES (NULL, 1);", "r.sql:1:23", "`k` cannot be NULL"),
        ("INSERT INTO t VALUES ('a', 'x');", "r.sql:1:28", "column `v`"),
        ("INSERT INTO t (v) VALUES (1);", "r.sql:1:13", "is given no value"),
        ("INSERT INTO t (k, twice) VALUES ('a', 1);", "r.sql:1:19", "is computed"),
        ("INSERT INTO e VALUES (1);", "r.sql:1:13", "is a stream"),
        ("INSERT INTO t VALUES ('a', 0); DELETE FROM t WHERE 1 / v = 1;", "r.sql:1:44", "division by zero"),
        ("CREATE STREAM s (x INT, a AS b + x, b AS a, c AS b);", "r.sql:1:25", "cycle"),
        ("CREATE STREAM s (x INT, f VARCHAR METADATA FROM 'path');", "r.sql:1:49", "no metadata called"),
        ("CREATE STREAM s (x INT, y INT AS x FROM 'z');", "r.sql:1:41", "in two ways"),
    ];
    for (statement, place, message) in cases {
        let sandbox = Sandbox::with(&[("r.sql", &format!("{statement}\n{LOOKUP}"))]);
        sandbox.run("check r.sql").expect(2, &[place, message, "1 error"]);
    }
}

#[test]
fn computed_columns_give_the_time_and_reject_in_order() {
    let rules = "CREATE STREAM e (
          ts TIMESTAMP AS day || ' ' || clock, label AS site || '/' || share, share AS 100 / n,
          site AS replace(file, '.csv', ''), file VARCHAR METADATA FROM 'filename',
          day VARCHAR, clock VARCHAR, n BIGINT, WATERMARK FOR ts AS ts);
        CREATE TRIGGER seen AS SELECT ts, label FROM e;";
    let events =
        "day,clock,n\n2026-01-01,08:00,5\n2026-01-01,08:01,0\n2026-01-01,08:02,x\n2026-01-01,,1\n2026-01-01,08:04,2\n";
    let sandbox = Sandbox::with(&[("r.sql", rules), ("in/north.csv", events)]);
    let run = sandbox.run("run r.sql -i e=in/north.csv --rejects bad").expect(1, &["column `share`: division by zero"]);
    assert_eq!(run.column("label"), "north/20 north/50");
    assert_eq!(run.column("ts"), "2026-01-01T08:00:00Z 2026-01-01T08:04:00Z");
    let rejects = json_lines(&sandbox.read("bad"));
    let rejects: Vec<_> =
        rejects.iter().map(|bad| (bad["line"].as_u64().unwrap(), bad["record"].as_str().unwrap())).collect();
    assert_eq!(rejects, [(3, "2026-01-01,08:01,0"), (4, "2026-01-01,08:02,x"), (5, "2026-01-01,,1")]);
}
