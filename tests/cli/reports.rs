//! Rejects, the summary and the exit status.

use serde_json::json;

use crate::sandbox::{RULES, Sandbox, json_lines};

const MESSY: &str = "ts,k,n
2026-01-01 00:02:00,a,1
\x1b[2Jsoon,b,2
2026-01-01 00:00:30,c,3
2026-01-01 00:02:01,d,0
";

#[test]
fn every_reject_is_written_counted_and_explained() {
    let rules = format!("{RULES} CREATE TRIGGER ratio AS SELECT 6 / n AS r FROM e;");
    let sandbox = Sandbox::with(&[("r.sql", &rules), ("e.csv", MESSY)]);
    let phrases = ["e.csv:3", "soon", "e.csv:2 moved the clock", "INTERVAL '90 seconds'", "--sort", "3 rejects"];
    let run = sandbox.run("run r.sql --input e=e.csv --rejects out").expect(1, &phrases);
    assert!(!run.stderr.contains('\x1b'));

    let mut rejects = json_lines(&sandbox.read("out"));
    let messages: Vec<_> = rejects.iter_mut().map(|reject| reject.as_object_mut().unwrap().remove("message")).collect();
    assert!(messages[2].as_ref().unwrap().to_string().contains("zero"));
    let line = |number: usize| MESSY.lines().nth(number - 1);
    let expected = [
        json!({"reason": "malformed", "stream": "e", "file": "e.csv", "line": 3, "record": line(3)}),
        json!({"reason": "late", "stream": "e", "file": "e.csv", "line": 4, "record": line(4)}),
        json!({"reason": "error", "trigger": "ratio", "file": "e.csv", "line": 5, "record": line(5)}),
    ];
    assert_eq!(rejects, expected);

    sandbox.run("run r.sql --input e=e.csv --max-rejects 2").expect(1, &[]);
    sandbox.run("run r.sql --input e=e.csv --max-rejects 3").expect(0, &[]);
    sandbox.run("run r.sql --input e=e.csv --sort").expect(1, &["2 rejects", "e.csv:5", "00:02:01,d,0"]);
    sandbox.write("r.sql", rules.replace("AS ts)", "AS ts - INTERVAL '90 seconds')"));
    sandbox.run("run r.sql --input e=e.csv").expect(1, &["2 rejects"]);
}

#[test]
fn a_column_that_is_always_null_and_a_missing_input_get_warnings() {
    let sandbox = Sandbox::with(&[("r.sql", RULES), ("e.json", r#"{"ts":"2026-01-01","k":"a","data":{"n":1}}"#)]);
    sandbox.run("run r.sql --input e=e.json").expect(0, &["column n of e is NULL in every event", "FROM 'data.n'"]);
    sandbox.write("more.json", r#"{"ts":"2026-01-02","k":"a","n":1}"#);
    assert!(!sandbox.run("run r.sql --input e=e.json --input e=more.json").stderr.contains("warning"));
    sandbox.run("run r.sql").expect(2, &["nothing to read; add --input e=FILE"]);
    sandbox.write("f.sql", "CREATE STREAM f (k VARCHAR); CREATE TRIGGER other AS SELECT k FROM f");
    sandbox.run("run r.sql f.sql --input e=more.json").expect(0, &["stream f is read but has no input"]);
}

#[test]
fn a_table_of_alerts_carries_no_escape() {
    let sandbox = Sandbox::with(&[("r.sql", RULES), ("e.csv", "ts,k,n\n2026-01-01,\x1b[m,7\n")]);
    let table = sandbox.run("run r.sql --input e=e.csv --output table").expect(0, &[]).stdout;
    assert_eq!(table.lines().last(), Some(r"seen     2026-01-01T00:00:00Z  \u{1b}[m  7"));
}

#[test]
fn the_limit_on_a_patterns_threads_gets_no_advice_about_state() {
    let rules = "CREATE STREAM e (ts TIMESTAMP, n BIGINT, WATERMARK FOR ts AS ts);
        CREATE TRIGGER t AS SELECT * FROM e MATCH_RECOGNIZE (ORDER BY ts MEASURES count(*) AS length
          PATTERN (A X* B X* C X* D X* E) DEFINE E AS n < A.n AND n < B.n AND n < C.n AND n < D.n);";
    let events: String = (0..40).map(|n| format!("2026-01-01 00:00:{n:02},{n}\n")).collect();
    let sandbox = Sandbox::with(&[("r.sql", rules), ("e.csv", &format!("ts,n\n{events}"))]);
    let run = sandbox.run("run r.sql -i e=e.csv").expect(1, &["(limit)"]);
    assert!(!run.stderr.contains("--max-state-rows"), "{}", run.stderr);
}
