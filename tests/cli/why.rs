//! `epzilla why`: the events behind an alert, and the reasons for silence.

use crate::sandbox::{Finished, Sandbox, json_lines};

const INPUTS: &str = "CREATE STREAM e (ts TIMESTAMP, k VARCHAR, n BIGINT, WATERMARK FOR ts AS ts);
    CREATE TABLE owners (k VARCHAR PRIMARY KEY, owner VARCHAR);
    INSERT INTO owners VALUES ('a', 'Ann');
    CREATE VIEW starts AS SELECT ts, k AS job FROM e WHERE n = 1;";
const ABSENCE: &str = "SELECT job FROM starts s WHERE NOT EXISTS
    (SELECT 1 FROM e WHERE e.k = s.job AND e.n = 2 AND e.ts BETWEEN s.ts AND s.ts + 10s)";
const JOIN: &str = "SELECT x.k FROM e x JOIN e y ON y.k = x.k AND y.n > x.n AND y.ts BETWEEN x.ts AND x.ts + 10s";
const WINDOW: &str = "SELECT k, sum(n) AS total FROM TUMBLE(e, ts, 10s) GROUP BY window_end, k HAVING sum(n) > 2";

/// A trigger `t` on events that are written as `second,k,n`, from line 2 of `e.csv`.
struct Case(Sandbox);

impl Case {
    fn new(query: &str, events: &str) -> Self {
        let rules = format!("{INPUTS} CREATE TRIGGER t AS {}", query.replace("10s", "INTERVAL '10' SECOND"));
        let rows: String = events.split_whitespace().map(|event| format!("2026-01-01 00:00:{event}\n")).collect();
        Self(Sandbox::with(&[("rules.sql", &rules), ("e.csv", &format!("ts,k,n\n{rows}"))]))
    }

    fn ids(&self) -> Vec<String> {
        let alerts = json_lines(&self.0.run("run rules.sql -i e=e.csv").stdout);
        alerts.iter().map(|alert| alert["id"].as_str().unwrap().into()).collect()
    }

    fn ask(&self, question: &str) -> Finished {
        self.0.run(&format!("why t rules.sql -i e=e.csv {question}"))
    }

    /// The answer, with only the seconds of each time and with `#1` for the id of the first alert of `run`.
    #[track_caller]
    fn why(&self, question: &str) -> String {
        let answer = self.ask(question).expect(0, &[]).stdout;
        let answer = answer.replace("2026-01-01T00:00", "").replace("2026-01-01 00:00", "");
        self.ids().iter().zip(1..).fold(answer, |answer, (id, nth)| answer.replace(id, &format!("#{nth}")))
    }

    /// What follows the heading, for the last alert.
    #[track_caller]
    fn behind(&self) -> Vec<String> {
        self.why(&format!("--id {}", &self.ids().pop().unwrap()[..8])).lines().skip(3).map(String::from).collect()
    }

    #[track_caller]
    fn says(&self, question: &str, phrases: &[&str]) {
        let answer = self.why(question);
        phrases.iter().for_each(|phrase| assert!(answer.contains(phrase), "no {phrase:?} in:\n{answer}"));
    }
}

#[test]
fn an_absence_shows_its_event_through_the_view_and_its_deadline() {
    let case = Case::new(ABSENCE, "01,a,1 02,b,1 03,a,2");
    assert_eq!(
        case.why(&format!("--id {}", case.ids()[0].to_uppercase())),
        "t fired at :12Z, with the id #1\n  job = 'b'\n\n\
         event: from view starts: ts = :02Z, job = 'b'\n  event: e.csv:3  :02,b,1\n\
         no witness came by the deadline, :12Z\n"
    );
}

#[test]
fn joins_show_both_sides_and_the_table_rows_that_they_met() {
    let events = "01,a,1 02,b,1 03,a,2";
    assert_eq!(Case::new(JOIN, events).behind(), ["event: e.csv:2  :01,a,1", "joined with: e.csv:4  :03,a,2"]);
    assert_eq!(Case::new(&ABSENCE.replace("NOT ", ""), events).behind()[2], "witness: e.csv:4  :03,a,2");
    let lookup = Case::new("SELECT owner FROM e JOIN owners o ON o.k = e.k", events);
    assert_eq!(lookup.behind(), ["event: e.csv:4  :03,a,2", "row of table owners: k = 'a', owner = 'Ann'"]);
    lookup.says("--key k=b", &["no partner: table owners has no row with k = 'b'"]);
}

#[test]
fn windows_and_frames_show_their_rows() {
    let events = "01,a,1 02,b,1 03,a,2 12,a,1 13,a,1";
    let heading = "a window of 2 rows: k = 'a', window_end = :10Z, window_start = :00Z, sum(n) = 3";
    assert_eq!(Case::new(WINDOW, events).behind(), [heading, "  row: e.csv:2  :01,a,1", "  row: e.csv:4  :03,a,2"]);
    let frame = |call: &str, frame: &str| {
        let query = format!("SELECT {call} OVER (PARTITION BY k ORDER BY ts {frame}) AS v FROM e");
        Case::new(&query, events).behind()[2..].join("")
    };
    assert_eq!(frame("sum(n)", "RANGE 10s PRECEDING"), "  row: e.csv:4  :03,a,2  row: e.csv:5  :12,a,1");
    assert_eq!(frame("sum(n)", "ROWS 1 PRECEDING"), "  row: e.csv:5  :12,a,1");
    assert_eq!(frame("lag(n, 3)", ""), "  row: e.csv:2  :01,a,1");
}

#[test]
fn a_match_shows_its_variables_and_an_asof_join_its_partner() {
    let events = "01,a,5 02,a,1 03,a,2 04,a,3 05,a,1";
    let rise = "SELECT * FROM e MATCH_RECOGNIZE (PARTITION BY k ORDER BY ts MEASURES LAST(up.n) AS top
        PATTERN (low up+) WITHIN 10s DEFINE up AS n > PREV(n))";
    let rise = Case::new(rise, events);
    assert_eq!(rise.behind()[1..], ["  LOW: e.csv:3  :02,a,1", "  UP: e.csv:4  :03,a,2", "  UP: e.csv:5  :04,a,3"]);
    rise.says("--key a", &[":01,a,5\n  it is part of no match", ":03,a,2\n  fired at :04Z, with the id #1"]);
    rise.says("--key a", &["needed UP as row 2, and the key's row at", "WITHIN ran out while the match that it began"]);
    rise.says("--key a --at-end hold", &[":03,a,2\n  still waiting: a match"]);
    let latest = "SELECT e.n FROM e ASOF JOIN starts s ON s.job = e.k AND e.ts > s.ts";
    let latest = Case::new(latest, events);
    assert_eq!(latest.behind()[1..], ["latest: from view starts: ts = :02Z, job = 'a'", "  event: e.csv:3  :02,a,1"]);
    latest.says("--key a", &[":01,a,5\n  it has no earlier row"]);
}

#[test]
fn stacked_operators_are_followed_to_the_events() {
    let both = "SELECT ts, k FROM e WHERE n = 1 UNION ALL SELECT ts, k FROM e WHERE n = 2";
    let counts = "SELECT window_end AS ts, k, count(*) AS c FROM TUMBLE(u, ts, 10s) GROUP BY window_end, k";
    let query = format!("WITH u AS ({both}) SELECT k FROM ({counts}) w QUALIFY c > lag(c) OVER (ORDER BY ts)");
    let case = Case::new(&query, "01,a,1 02,a,3 11,a,2 12,a,1");
    let lines: Vec<_> =
        case.behind().iter().filter_map(|line| Some(line.split_once("e.csv:")?.1[..1].to_owned())).collect();
    assert_eq!(lines, ["4", "5", "2"]);
    case.says("--key a", &[":11,a,2\n  fired at :20Z, with the id #1", "its window that ends at :10Z: filtered: `"]);
}

#[test]
fn long_lists_are_cut_with_a_count() {
    let events = "01,a,1 ".repeat(500);
    let window = Case::new(WINDOW, &events);
    let lines = window.behind();
    assert_eq!((lines.len(), &*lines[11]), (22, "  ... 480 rows not shown"));
    window.says("--key a", &["t fired among the last 20 of 500 events with k = 'a'"]);
    let total = Case::new("SELECT k FROM e QUALIFY row_number() OVER (ORDER BY ts) = 501", &(events + "02,a,1"));
    assert_eq!(total.behind()[1..3], ["its window functions also read 500 rows", "  ... 480 rows not shown"]);
}

#[test]
fn an_event_may_be_missing_malformed_late_filtered_or_fail() {
    let query = "SELECT k, 6 / (n - 7) AS q FROM e WHERE n > 5 SUPPRESS BY k FOR 10s";
    let case = Case::new(query, "01,a,3 02,a,x 03,a,7 04,a,8 05,a,9 02,a,9 06,a, 07,ab,x");
    case.says(
        "--key a --at 2026-01-01T00:00:03",
        &[
            "t fired among the 7 events with k = 'a' within 1 minute of :03Z",
            ":01,a,3\n  filtered: `n > 5` is false, with n = 3",
            "e.csv:3  :02,a,x\n  malformed: ",
            ":03,a,7\n  failed: division by zero",
            ":04,a,8\n  fired at :04Z, with the id #1",
            ":05,a,9\n  suppressed until :14Z by the alert #1, from e.csv:5",
            ":02,a,9\n  late: the watermark was already :05Z",
            ":06,a,\n  filtered: `n > 5` is NULL, with n = NULL",
        ],
    );
    assert_eq!(case.why("--key k=a --key n=4"), "t did not fire: there is no event with k = 'a' and n = '4'\n");
    case.says("--key a --key n=3 --at 2026-01-01T00:00:30 --within 5s", &["the nearest event is e.csv:2 at :01Z"]);
}

#[test]
fn an_operator_says_what_it_lacked_or_waits_for() {
    let events = "01,a,1 02,b,1 03,a,2 04,,1 05,c,1";
    let absence = Case::new(ABSENCE, events);
    absence.says("--key job=a", &["NOT EXISTS is false: its witness is e.csv:4", "the witness for e.csv:2"]);
    absence.says("--key b --at-end hold", &["for its deadline: the watermark of e is at :05Z, and must pass :12Z"]);
    absence.says("--key c --at-end hold", &["still waiting: the watermark of e is at :05Z, and must pass :05Z"]);
    let join = Case::new(JOIN, events);
    join.says("--key b", &["no partner came by the deadline, :12Z", "with right.n = 1, left.n = 1"]);
    join.says("--at 2026-01-01T00:00:04 --within 0s", &["no partner, because its k is NULL"]);
    let window = Case::new(WINDOW, events);
    window.says("--key b", &["its window that ends at :10Z: filtered: `sum(n) > 2` is false, with sum(n) = 1"]);
    let hourly = Case::new(&WINDOW.replace("10s", "INTERVAL '1' HOUR"), events);
    hourly.says("--key a --at 2026-01-01T01:00", &["t fired among the 2 events with k = 'a' within 1 hour"]);
    window.says("--key a --at-end hold", &["t did not fire", "still waiting for its window to close"]);
}

#[test]
fn text_from_an_input_cannot_steer_the_terminal() {
    Case::new("SELECT k FROM e", "01,\x1b[2J,1").says("--key n=1", &[r":01,\u{1b}[2J,1"]);
}

#[test]
fn a_question_that_cannot_be_answered_says_how_to_ask() {
    let case = Case::new("SELECT k FROM e", &"01,a,1 ".repeat(100));
    case.ask("").expect(2, &["--id", "--key"]);
    case.ask("--id xyz").expect(2, &["hexadecimal"]);
    case.ask("--id 0000000000")
        .expect(2, &["no alert of t has an id that starts with 0000000000; it gives 100 alerts"]);
    case.ask("--id a").expect(2, &["give more digits"]);
    case.ask("--key kk=a").expect(2, &["no stream that t reads has this column", "did you mean k?"]);
    case.ask("--key n=many").expect(2, &["--key n: 'many'"]);
    case.ask("--key a").expect(2, &["t has no single key column"]);
    case.0.run("why tt rules.sql -i e=e.csv --id 0").expect(2, &["the rules have no trigger tt", "did you mean t?"]);
    case.0.run("why starts rules.sql -i e=e.csv --id 0").expect(2, &["starts is a view"]);
    case.0.run("why t rules.sql -i e=- --id 0").expect(2, &["save the events to a file"]);
}

#[test]
fn a_rank_a_count_and_an_empty_window_show_their_rows() {
    let top = "SELECT k, n FROM TUMBLE(e, ts, 10s) QUALIFY rank() OVER (PARTITION BY window_end ORDER BY n DESC) = 1";
    let case = Case::new(top, "01,a,1 02,b,5");
    assert_eq!(case.behind()[..2], ["event: e.csv:3  :02,b,5", "its window functions' partition had 2 rows by then"]);
    case.says("--key k=a", &["filtered"]);

    let counted = "SELECT k FROM e x WHERE 2 = (SELECT count(*) FROM e y WHERE y.ts > x.ts AND y.ts <= x.ts + 10s)";
    let behind = Case::new(counted, "01,a,1 02,b,1 03,c,1").behind();
    assert_eq!(behind, ["event: e.csv:2  :01,a,1", "counted: e.csv:3  :02,b,1", "counted: e.csv:4  :03,c,1"]);

    let empty = "SELECT k FROM TUMBLE(e, ts, 10s) GROUP BY window_end, k FILL FOR 10s HAVING count(*) = 0";
    let behind = Case::new(empty, "01,a,1 25,b,1").behind().join("\n");
    assert!(behind.starts_with("an empty window: ") && behind.ends_with("e.csv:2  :01,a,1"), "{behind}");
}

#[test]
fn a_row_that_waits_for_the_next_or_has_no_element_says_so() {
    let case = Case::new("SELECT k, lead(n) OVER (PARTITION BY k ORDER BY ts) AS next FROM e", "01,a,1 05,b,1");
    case.says("--key k=a --at-end hold", &["still waiting for the later rows"]);
    let case = Case::new("SELECT k, unnest(string_split(nullif(k, 'a'), ',')) AS part FROM e", "01,a,1 05,b,1");
    case.says("--key k=a", &["has no element to unnest"]);
    assert_eq!(case.behind(), ["event: e.csv:3  :05,b,1"]);
}
