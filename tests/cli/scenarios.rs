//! `epzilla test`: the project's own scenarios, and how it reports on those that are wrong.

use std::path::Path;

use crate::sandbox::{Finished, RULES, Sandbox, epzilla};

fn in_repository(words: &str) -> Finished {
    let run = Finished::of(epzilla(words).current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("..")));
    let failures: Vec<_> = run.stdout.lines().filter(|line| !line.starts_with("ok")).collect();
    assert!(failures.is_empty(), "{}\n{}", failures.join("\n"), run.stderr);
    run.expect(0, &[])
}

/// Runs `steps` from line 2 of a file whose line 1 includes `RULES`.
fn run(steps: &str) -> Finished {
    Sandbox::with(&[("r.sql", RULES), ("t/a.scenario", &format!("rules ../r.sql\n{steps}"))]).run("test t")
}

#[test]
fn the_scenarios_pass() {
    in_repository("test tests/scenarios");
}

#[test]
fn the_manual_passes_without_a_warning() {
    let run = in_repository("test docs/cookbook.md docs/testing.md");
    assert_eq!(run.stderr, "15 tests passed, 0 failed\n");
}

#[test]
fn a_failure_shows_its_line_and_a_diff() {
    let run = run("test sums\nsend e\n | 8:00 | a | 1 |\n | 8:01 | \x1b | 2 |\nexpect seen\n | a | 1.0 |\n | b | 2 |");
    let expected = r"FAILED t/a.scenario:2 sums
  t/a.scenario:6: the alerts of seen up to here differ (- expected, + found)
    | @time    | k      | n |
    | 08:00:00 | a      | 1 |
  - |          | b      | 2 |
  + | 08:01:00 | \u{1b} | 2 |
";
    assert_eq!(run.expect(1, &["0 tests passed, 1 failed"]).stdout, expected);
}

#[test]
fn whatever_is_not_expected_at_its_point_fails() {
    let cases = [
        ("send e\n |8:00|a|1|\nexpect nothing", "+ | 08:00:00 | a | 1 |"),
        ("expect seen\n |a|1|\nsend e\n |8:00|a|1|", "no `expect` follows"),
        ("send e\n |8:00|a|1|\n |8:00|b|1|\nexpect seen\n |b|1|\n |a|1|", "- |          | a | 1 |"),
        ("send e\n |8:00|NULL|1|\nexpect seen\n |'NULL'|1|", "- |          | 'NULL' | 1 |"),
        ("send e\n |8:00|a|1|\nexpect seen\n |a|1.4|", "| 1.4 |"),
        ("expect nothing\nsend e\n ts,k,n\n\n soon,a,1", "(line 6)"),
        ("send e\n ||a|1|\nexpect reject late e", "- reject late e\n  + reject malformed e: column `ts`"),
        ("expect error: anything", "a.scenario:2: the rules have no such error"),
    ];
    for (steps, shown) in cases {
        let report = run(steps).expect(1, &[]).stdout;
        assert!(report.contains(shown), "no {shown:?} in:\n{report}");
    }
}

#[test]
fn a_mistake_points_at_its_own_line_and_column() {
    let cases = [
        ("sned e\n |8:00|a|1|", "2:1", "did you mean `send`?"),
        ("rules\n  CREATE TRIGGER t AS\n  SELECT nn FROM e;\nexpect nothing", "4:10", "nn"),
        ("change\n  DELETE FROM gone;\nexpect nothing", "3:15", "gone"),
        ("rules gone.sql\nexpect nothing", "2:7", "cannot read"),
        ("send e\n | 8:00 | é | x |\nexpect nothing", "3:15", "column `n`"),
        ("send e\n | 8:00 | 'a | 1 |\nexpect nothing", "3:2", "close every quote"),
        ("send e\n | ts | k | m |\nexpect nothing", "3:13", "no column `m`"),
        ("expect sean\n | a | 1 |", "2:8", "did you mean `seen`?"),
        ("expect seen\n | a |", "3:4", "one cell for each of: k, n"),
        ("advance e to noon\nexpect nothing", "2:14", "noon"),
        ("end\nend\nexpect nothing", "3:1", "after `end`"),
        ("test idle\nend", "2:1", "tests nothing"),
    ];
    for (steps, place, words) in cases {
        run(steps).expect(2, &[&format!("t/a.scenario:{place}\n"), words]);
    }
}

#[test]
fn cells_may_be_quoted_and_lines_may_end_in_crlf() {
    let sent = "send e\n # quoted\n |8:00| 'a | ''b''' |1| # it's | here\n |8:00| it's |2|\n |8:00|''||\n";
    let expected = "expect seen\n |k|n|\n |---|--:|\n |\"a | 'b'\"|1e0|\n |'it''s'|2|\n |''|null|\n";
    run(&format!("{sent}{expected}").replace('\n', "\r\n")).expect(0, &["1 test passed"]);
}

#[test]
fn markdown_runs_only_its_scenario_blocks() {
    let page = "# Title\n````text\n```scenario\nnonsense\n```\n````\n- item\n  ~~~scenario\n  rules r.sql\n  expect nothing\n  ~~~";
    let sandbox = Sandbox::with(&[("r.sql", RULES), ("a.md", page), ("b.md", "prose")]);
    assert_eq!(sandbox.run("test .").expect(0, &[]).stdout, "ok     ./a.md:8 Title\n");
}

#[test]
fn a_path_without_a_test_is_an_error() {
    let sandbox = Sandbox::with(&[("prose/a.md", "prose"), ("rules/r.sql", RULES), ("empty.scenario", "")]);
    sandbox.run("test prose").expect(2, &["holds no test"]);
    sandbox.run("test rules").expect(2, &["holds no .scenario file"]);
    sandbox.run("test empty.scenario").expect(2, &["tests nothing"]);
}

#[test]
fn a_missing_alert_that_waits_for_the_watermark_is_explained() {
    let rules =
        "rules\n  CREATE TRIGGER sums AS SELECT sum(n) FROM TUMBLE(e, ts, INTERVAL '1' HOUR) GROUP BY window_end;";
    for (step, waits) in [("", true), ("end", false)] {
        let steps = format!("{rules}\nsend e\n |8:00|a|1|\n{step}\nexpect seen\n |a|1|\nexpect sums\n |1|\n |2|");
        let report = run(&steps).expect(1, &[]).stdout;
        assert_eq!(report.contains("put `advance to TIME` or `end` before"), waits, "{report}");
    }
}

#[test]
fn a_misspelt_header_is_not_read_as_a_row() {
    let start = "rules\n  CREATE TRIGGER t AS SELECT k AS user_name, n FROM e;\nsend e\n |8:00|k|1|\nexpect seen\n |k|1|\nexpect t";
    run(&format!("{start}\n |k|1|")).expect(0, &[]);
    let run = run(&format!("{start}\n |user|n|\n |k|1|"));
    assert!(format!("{}{}", run.stdout, run.stderr).contains("did you mean `user_name`?"), "{}", run.stderr);
}
