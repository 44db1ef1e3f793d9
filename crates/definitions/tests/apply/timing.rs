//! Changes that may lose or repeat alerts are warned of, and no others.

use epzilla_model::{Clock, DAY, Time};

use crate::system::{System, absence, assert_says, counting};

/// The first lines of the warnings for a change of the rules, once both streams have had events.
fn warnings(before: &str, after: &str) -> Vec<String> {
    let (mut system, time) = (System::with(before), Time(DAY));
    let clock = Clock { time, latest_event: time, watermark: time, events: 9 };
    system.past.clocks = ["a", "b"].map(|stream| (stream.into(), (1, clock))).into();
    let dry_run = system.attempt(after, |request| request.dry_run = true).unwrap().report.warnings;
    assert_eq!(system.apply(after).report.warnings, dry_run);
    dry_run.iter().map(|warning| warning.lines().next().unwrap().into()).collect()
}

fn unpaid(minutes: u32) -> String {
    format!("CREATE TRIGGER t AS {}", absence("a", "b").replace("'1'", &format!("'{minutes}'")))
}

#[test]
fn a_shorter_deadline_may_lose_alerts_and_a_longer_one_repeat_them() {
    let [shorter, longer] = [(30, 10), (10, 30)].map(|(from, to)| warnings(&unpaid(from), &unpaid(to)));
    assert_eq!((shorter.len(), longer.len()), (1, 1));
    assert_says(&shorter[0], &["a deadline in `t` goes from 30 minutes to 10 minutes", "is lost"]);
    assert_says(&longer[0], &["from 10 minutes to 30 minutes", "may alert again"]);
}

#[test]
fn windows_sessions_and_patterns_have_such_lengths_too() {
    for (query, what) in [
        ("SELECT k FROM TUMBLE(a, ts, LENGTH) GROUP BY k, window_end", "the length of a window"),
        ("SELECT k FROM HOP(a, ts, INTERVAL '1' MINUTE, LENGTH) GROUP BY k, window_end", "the length of a window"),
        ("SELECT k FROM SESSION(a, ts, LENGTH) GROUP BY k, window_end", "the gap of a session"),
        (
            "SELECT k FROM a MATCH_RECOGNIZE (PARTITION BY k ORDER BY ts PATTERN (x+) WITHIN LENGTH DEFINE x AS n > 1)",
            "the timeout of a pattern",
        ),
    ] {
        let rule =
            |minutes| format!("CREATE VIEW v AS {query}").replace("LENGTH", &format!("INTERVAL '{minutes}' MINUTE"));
        assert_says(
            &warnings(&rule(9), &rule(3)).concat(),
            &[&format!("{what} in `v` goes from 9 minutes to 3 minutes")],
        );
    }
}

#[test]
fn a_suppression_is_warned_of_if_it_is_built_anew_also_for_the_sake_of_a_view() {
    let rules = |minutes, least| {
        format!(
            "CREATE VIEW v AS {}; CREATE TRIGGER t AS SELECT k FROM v WHERE n > {least} SUPPRESS BY k FOR INTERVAL '1' HOUR",
            counting("a", minutes)
        )
    };
    for changed in [rules(5, 3), rules(6, 9)] {
        let all = warnings(&rules(5, 9), &changed);
        assert!(all.len() == 1 && all[0].contains("the SUPPRESS of `t` is built anew"), "{all:?}");
    }
}

#[test]
fn other_changes_and_those_before_any_event_give_no_warning() {
    let sliding = |minutes| format!("CREATE TRIGGER t AS {}", counting("a", minutes));
    for (before, after) in [
        (unpaid(30), unpaid(30).replace("y.k = x.k", "y.k = x.k AND y.m > 0")),
        (unpaid(30), format!("DROP TRIGGER t; {}", unpaid(10))),
        (unpaid(30), unpaid(10).replace("t AS", "t WITH (history = 'none') AS")),
        (sliding(30), sliding(10)),
    ] {
        assert_eq!(warnings(&before, &after), [""; 0], "{after}");
    }
    assert_eq!(System::with(&unpaid(30)).apply(&unpaid(10)).report.warnings, [""; 0]);
}
