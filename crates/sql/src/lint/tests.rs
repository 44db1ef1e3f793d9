//! In a case, `§` marks where the one warning must point. A case without it must give none.

use crate::{Source, compile};

const INPUTS: &str = "
    CREATE STREAM s (ts TIMESTAMP, k VARCHAR, n BIGINT, x DOUBLE, ok BOOLEAN, WATERMARK FOR ts AS ts);
    CREATE STREAM r (ts TIMESTAMP, k VARCHAR, WATERMARK FOR ts AS ts);
    CREATE TABLE facts (k VARCHAR, v BIGINT);
    CREATE VIEW big AS SELECT ts, k FROM s WHERE n > 100;
    CREATE VIEW counts AS SELECT window_end AS ts, k FROM TUMBLE(s, ts, INTERVAL '1' HOUR) GROUP BY window_end, k;";

#[track_caller]
fn check(case: &str, phrase: &str) {
    let text = case.replace("1m", "INTERVAL '1' MINUTE");
    let sources = [INPUTS, &text].map(|text| Source { name: "rules".into(), text: text.replace('§', "") });
    let mut warnings = compile(&sources).unwrap_or_else(|errors| panic!("{case}: {errors:?}")).warnings;
    // That one is the planner's.
    warnings.retain(|warning| !warning.message.contains("has no key"));
    let places: Vec<_> = warnings.iter().map(|warning| warning.span.start as usize).collect();
    assert_eq!(places, Vec::from_iter(text.find('§')), "{case}: {warnings:?}");
    assert!(warnings.iter().all(|one| one.message.contains(phrase) && one.help.is_some()), "{case}: {warnings:?}");
}

fn check_query(query: &str, phrase: &str) {
    check(&format!("CREATE TRIGGER t AS {query}"), phrase);
}

#[test]
fn a_condition_that_can_never_hold_is_pointed_out() {
    for (condition, phrase) in [
        ("n > 5 AND n < 3", "no value is within"),
        ("n > 5 AND k = 'a' AND 6 > n", "no value is within"),
        ("x BETWEEN 10 AND 1", "no value is within"),
        ("x > 1 AND x <= 1", "contradict"),
        ("k = 'a' AND k = 'b'", "contradict"),
        ("k = 'a' AND k <> 'a'", "contradict"),
        ("k IN ('a', 'b') AND k NOT IN ('a', 'b', 'c')", "contradict"),
        ("n IN (1, 9) AND n > 1 AND n < 9", "contradict"),
        ("lower(k) = 'a' AND lower(k) IN ('b', 'c')", "contradict"),
        ("n IS NULL AND n > 0", "contradict"),
        ("n IS NULL AND n IS NOT NULL", "contradict"),
        ("ok AND NOT ok", "contradict"),
        ("k = NULL", "NULL"),
        ("n > 1 AND k <> NULL", "NULL"),
        ("k NOT IN ('a', NULL)", "NOT IN"),
        ("k NOT IN (lower(k), NULL)", "NOT IN"),
        ("1 = 2", "for every row"),
        ("n <> n", "with itself"),
        ("n > 5 AND n < 3 OR k = 'a' AND k = 'b'", "never hold"),
    ] {
        check_query(&format!("SELECT k FROM s WHERE §{condition}"), phrase);
    }
}

#[test]
fn a_division_by_a_written_zero_is_pointed_out() {
    for query in [
        "SELECT n / §0 AS q FROM s",
        "SELECT k FROM s WHERE x % §0.00 > 1",
        "SELECT sum(n / §-0e3) OVER (ORDER BY ts RANGE 1m PRECEDING) AS q FROM s",
        "SELECT n / §0 AS q FROM TUMBLE(s, ts, 1m) GROUP BY window_end, q",
        "SELECT 0 / n AS a, n / 0.01 AS b, n / 10 AS c, n * 0 AS d, n / nullif(n, 0) AS e FROM s",
    ] {
        check_query(query, "divides by zero");
    }
    let like = |name, divisor| format!("CREATE TRIGGER {name} AS SELECT k FROM s WHERE n / {divisor} > 1;");
    check(&[like("a", "1"), like("b", "2"), like("c", "3"), like("d", "§0")].concat(), "divides by zero");
}

#[test]
fn a_condition_that_can_hold_is_left_alone() {
    for condition in [
        "n >= 5 AND n <= 5",
        "x > 5 AND x < 6",
        "n NOT BETWEEN 10 AND 1",
        "n > 5 OR n < 3",
        "n > 5 AND x < 3",
        "k = 'a' OR k = NULL",
        "k IN ('a', NULL)",
        "k IN ('a', 'b') AND k <> 'a'",
        "k = 'a' AND upper(k) = 'A'",
        "k IS NULL AND k IS DISTINCT FROM 'a'",
        "k IS NULL AND coalesce(k, 'a') = 'a'",
        "NOT (n > 5 AND n < 3)",
        "k NOT IN (SELECT k FROM facts)",
    ] {
        check_query(&format!("SELECT k FROM s WHERE {condition}"), "");
    }
}

#[test]
fn every_clause_is_checked() {
    let grouped = "SELECT k FROM TUMBLE(s, ts, 1m) GROUP BY window_end, k HAVING";
    check_query("SELECT s.k FROM s LEFT JOIN facts f ON §f.k = s.k AND f.v = 1 AND f.v = 2", "contradict");
    check_query(&format!("{grouped} §sum(n) > 9 AND sum(n) < 2"), "no value is within");
    check_query(&format!("{grouped} §count(*) < 0"), "a count is never negative");
    check_query(&format!("{grouped} sum(n) < 0 AND count(n) = 0"), "");
    check_query("SELECT k FROM s QUALIFY §count(*) OVER (ORDER BY ts RANGE 1m PRECEDING) = -1", "a count");
}

#[test]
fn an_event_that_is_its_own_witness_is_pointed_out() {
    let (ahead, after) = ("b.ts BETWEEN a.ts AND a.ts + 1m", "b.ts > a.ts AND b.ts <= a.ts + 1m");
    for (outer, inner, bounds) in [
        ("s a WHERE NOT §", "s b WHERE b.k = a.k", ahead),
        ("s a WHERE §", "s b WHERE lower(b.k) = lower(a.k)", "b.ts BETWEEN a.ts - 1m AND a.ts"),
        ("big a WHERE NOT §", "big b WHERE b.k = a.k", ahead),
        ("s a WHERE a.n > 10 AND NOT §", "s b WHERE b.k = a.k AND b.n > 5", ahead),
        ("s a WHERE a.k = 'on' AND NOT §", "s b WHERE b.k IN ('on', 'off') AND b.n >= a.n", ahead),
        ("(SELECT ts, k AS key FROM s WHERE ok) a WHERE NOT §", "s b WHERE b.k = a.key AND b.ok", ahead),
        ("big a WHERE NOT §", "s b WHERE b.k = a.k AND b.n > 50", ahead),
        ("s a WHERE a.n = 200 AND NOT §", "big b WHERE b.k = a.k", ahead),
        ("counts a WHERE NOT §", "counts b WHERE b.k = a.k", ahead),
        ("counts a WHERE NOT ", "s b WHERE b.k = a.k", ahead),
        ("big a WHERE NOT ", "s b WHERE b.k = a.k AND b.n < 50", ahead),
        ("s a WHERE NOT ", "s b WHERE b.k = a.k", after),
        ("s a WHERE NOT ", "r b WHERE b.k = a.k", ahead),
        ("s a WHERE NOT ", "big b WHERE b.k = a.k", ahead),
        ("s a WHERE NOT ", "s b WHERE b.k = a.k AND b.n > a.n", ahead),
        ("s a WHERE NOT ", "s b WHERE b.k <> a.k", ahead),
        ("s a WHERE a.n > 5 AND NOT ", "s b WHERE b.k = a.k AND b.n > 10", ahead),
        ("s a WHERE a.k = 'on' AND NOT ", "s b WHERE b.k = 'off'", ahead),
        ("s a WHERE a.n IS NULL AND NOT ", "s b WHERE b.n > 0", ahead),
    ] {
        check_query(&format!("SELECT a.ts FROM {outer}EXISTS (SELECT 1 FROM {inner} AND {bounds})"), "its own witness");
    }
}

#[test]
fn a_state_ttl_must_be_spelt_right_and_have_something_to_forget() {
    let counter = "AS SELECT count(*) OVER (PARTITION BY k ORDER BY ts) FROM s";
    check(&format!("CREATE TRIGGER t WITH (state_ttl = '1 day') {counter}"), "");
    check("CREATE TRIGGER t WITH (§state_ttl = '1 day') AS SELECT k FROM s", "has no effect");
    check("CREATE TRIGGER t WITH (§ttl = '1 day') AS SELECT k FROM s", "is only a label");
    check("CREATE TRIGGER t WITH (§paused = 'true') AS SELECT k FROM s", "pauses nothing");
    check("CREATE TRIGGER t WITH (state_id = 'CA', sla = '1 day') AS SELECT k FROM s", "");
}

#[test]
fn a_state_ttl_must_not_cut_a_match_short() {
    for (ttl, mark) in [("59 seconds", "§"), ("1 minute", "")] {
        let pattern = format!("ORDER BY ts MEASURES MATCH_NUMBER() AS m PATTERN (A B) WITHIN {mark}1m");
        check(
            &format!("CREATE TRIGGER t WITH (state_ttl = '{ttl}') AS SELECT * FROM s MATCH_RECOGNIZE ({pattern})"),
            "shorter than WITHIN",
        );
    }
}

#[test]
fn a_skip_must_be_able_to_advance() {
    let stuck = ["FIRST §A PATTERN (A+ B)", "§A PATTERN (A B+)", "FIRST §U PATTERN (A | B) SUBSET U = (A, B)"];
    let moving = ["A PATTERN (A+ B)", "A PATTERN (A{2})", "A PATTERN (A B A)", "FIRST B PATTERN (A? B)"];
    for case in stuck.iter().chain(&moving) {
        check_query(
            &format!("SELECT * FROM s MATCH_RECOGNIZE (ORDER BY ts MEASURES count(*) AS m AFTER MATCH SKIP TO {case})"),
            "own first row",
        );
    }
}

#[test]
fn a_date_needs_its_year() {
    check(
        "CREATE STREAM logs (at VARCHAR, ts TIMESTAMP AS strptime(at, §'%b %-d %T'), WATERMARK FOR ts AS ts)",
        "1900",
    );
    check_query("SELECT try_strptime(k, §'%-m/%d') AS day FROM s", "1900");
    check_query("SELECT strptime(k, '%d.%m.%y') AS day, strptime(k, '%H:%M') AS clock FROM s", "");
}

#[test]
fn a_failed_extraction_is_not_null() {
    check_query("SELECT k FROM s WHERE §regexp_extract(k, 'a+') IS NULL", "nothing matches");
    check_query("SELECT k FROM s WHERE nullif(regexp_extract(k, 'a+'), '') IS NULL", "");
}

#[test]
fn json_is_not_compared_as_a_value() {
    check_query("SELECT k FROM s WHERE §k -> 'c' = 'NL'", "text of JSON");
    check_query("SELECT k FROM s WHERE §k -> 'n' > '10'", "text of JSON");
    check_query("SELECT k FROM s WHERE k -> 'c' = '\"NL\"' OR k -> 'c' = 'true' OR k ->> 'c' = 'NL'", "");
}
