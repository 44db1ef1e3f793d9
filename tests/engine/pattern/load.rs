//! Nested loops stay within the cap on threads, and a pattern that cannot spoils only its own key.

use epzilla_engine::Output;
use epzilla_model::{Reason, SECOND, Time, Value};

use crate::harness::{compile, run};
use crate::model::{Case, STREAMS, Step, list};

const ROWS: i64 = 50_000;

/// Runs the triggers over events a second apart, given by `k` and `v`.
fn output(triggers: &str, events: impl Iterator<Item = (&'static str, i64)>) -> Output {
    let steps = events.zip(0..).map(|((key, v), at)| {
        let (time, null) = (Value::Timestamp(Time(at * SECOND)), || Value::Null);
        Step::Event { stream: 0, cells: [time, Value::text(key), null(), Value::BigInt(v), null(), null()].into() }
    });
    let log = Case { delays: [0; STREAMS.len()], definitions: Vec::new(), steps: steps.collect() };
    run(&compile(&(log.sql() + triggers)), &log.advanced_to(Time::END).steps)
}

fn rows(output: &Output) -> Vec<String> {
    output.alerts.iter().map(|alert| format!("{}: {}", alert.trigger.name, list(alert.row.iter()))).collect()
}

/// `(A+)+ B` over a long run of `A`, a row that is neither, and a short match.
fn nested_loops(skip: &str, within: &str) -> Vec<String> {
    let trigger = format!(
        "CREATE TRIGGER t AS SELECT * FROM s0 MATCH_RECOGNIZE (ORDER BY ts MEASURES count(*) AS length
         AFTER MATCH SKIP {skip} PATTERN ((A+)+ B) {within} DEFINE A AS v = 0, B AS v = 1)"
    );
    let output = output(&trigger, (0..ROWS).map(|_| 0).chain([2, 0, 0, 1]).map(|v| ("a", v)));
    assert_eq!(output.failures.first(), None, "{trigger}");
    rows(&output)
}

fn nested_loops_under_every_skip(within: &str) {
    assert_eq!(nested_loops("PAST LAST ROW", within), ["t: 3"]);
    assert_eq!(nested_loops("TO NEXT ROW", within), ["t: 3", "t: 2"]);
    assert_eq!(nested_loops("TO FIRST B", within), ["t: 3"]);
    assert_eq!(nested_loops("TO LAST B", within), ["t: 3"]);
}

#[test]
fn nested_loops_need_few_threads() {
    nested_loops_under_every_skip("");
}

#[test]
fn nested_loops_need_few_threads_within_a_time_that_holds_every_row() {
    nested_loops_under_every_skip("WITHIN INTERVAL '1' DAY");
}

#[test]
fn nested_loops_need_few_threads_while_their_starts_expire() {
    nested_loops_under_every_skip("WITHIN INTERVAL '5' HOUR");
}

/// Each way to share powers of two between `A` and `B` has its own sum, which `C` could tell from all others.
#[test]
fn too_many_threads_are_a_reject_for_that_trigger_and_key_alone() {
    let triggers = "
        CREATE TRIGGER subset_sum AS SELECT * FROM s0 MATCH_RECOGNIZE (PARTITION BY k ORDER BY ts
          MEASURES count(A.v) AS terms PATTERN ((A | B)+ C) DEFINE A AS v > 0, B AS v > 0, C AS sum(A.v) = -v);
        CREATE TRIGGER other AS SELECT * FROM s0 MATCH_RECOGNIZE (PARTITION BY k ORDER BY ts
          MEASURES count(*) AS length PATTERN (A+) DEFINE A AS v > 0)";
    let wide = (0..16).map(|power| ("wide", 1 << power));
    let narrow = |values: [i64; 2]| values.map(|v| ("narrow", v));
    let output = output(triggers, narrow([1, 2]).into_iter().chain(wide).chain(narrow([4, -5])));

    assert_eq!(rows(&output), ["other: wide, 16", "other: narrow, 3", "subset_sum: narrow, 2"]);
    assert!(!output.failures.is_empty());
    for failure in &output.failures {
        assert_eq!((failure.definition.name.as_str(), failure.reason), ("subset_sum", Reason::Limit));
        assert!((2..18).contains(&failure.origin.line), "{failure:?}");
    }
}

/// More than the cap on threads of the rows wait to be a start, but few of them are ever tried.
#[test]
fn an_early_start_among_very_many_that_wait_gives_its_match() {
    let trigger = "CREATE TRIGGER t AS SELECT * FROM s0 MATCH_RECOGNIZE (ORDER BY ts MEASURES count(*) AS length
        PATTERN ((A{70})+ B) DEFINE A AS v = 1, B AS v = 2)";
    let output = output(trigger, (0..10_568).map(|_| 1).chain([2]).map(|v| ("a", v)));
    assert_eq!((rows(&output), output.failures), (vec!["t: 10501".into()], Vec::new()));
}

#[test]
fn very_many_starts_that_fail_at_once_are_no_overload() {
    let trigger = "CREATE TRIGGER t AS SELECT * FROM s0 MATCH_RECOGNIZE (ORDER BY ts MEASURES count(*) AS length
        PATTERN (S A* B | S) DEFINE S AS v = 3, A AS v = 1, B AS v = 2 AND MATCH_NUMBER() > 0)";
    let output = output(trigger, [3].into_iter().chain((0..10_100).map(|_| 1)).chain([3]).map(|v| ("a", v)));
    assert_eq!((rows(&output), output.failures), (vec!["t: 1".into(); 2], Vec::new()));
}

#[test]
fn very_many_starts_that_fail_late_are_one_reject() {
    let trigger = "CREATE TRIGGER t AS SELECT * FROM s0 MATCH_RECOGNIZE (ORDER BY ts MEASURES count(*) AS length
        PATTERN ((A{70})+ B) DEFINE A AS v = 1, B AS v = 2)";
    let output = output(trigger, (0..10_568).map(|_| 1).chain([0]).chain([1; 70]).chain([2]).map(|v| ("a", v)));
    assert_eq!(rows(&output), ["t: 71"]);
    let [failure] = &output.failures[..] else { panic!("{:?}", output.failures) };
    assert!(failure.reason == Reason::Limit && failure.message.contains("each start a long search"), "{failure:?}");
}
