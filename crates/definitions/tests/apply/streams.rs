//! Streams that grow or change, their partners, and their deadlines.

use epzilla_definitions::{dump, schema};

use crate::system::{System, absence, assert_says, compile, counting, effects};

const GROWN: &str = "CREATE STREAM a (m BIGINT, ts TIMESTAMP, k VARCHAR, note TEXT, n BIGINT, WATERMARK FOR ts AS ts);";
const READERS: &str = "
CREATE TRIGGER everything AS SELECT * FROM a;
CREATE TRIGGER pairs AS SELECT n, m FROM a JOIN b ON a.k = b.k AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '1' MINUTE;";

#[test]
fn a_stream_that_gains_nullable_columns_disturbs_no_reader() {
    let mut system = System::with(READERS);
    let (before, readers) = (system.input("a"), ["everything", "pairs"].map(|name| system.derived(name)));
    assert_eq!(effects(&system.apply(&format!("{GROWN}{READERS}"))), "Updated a");
    assert!(system.apply(&format!("{GROWN}{READERS}")).commit.writes.is_empty());
    assert_eq!(["everything", "pairs"].map(|name| system.derived(name)), readers);

    let after = system.input("a");
    assert_eq!((after.created, after.texts.len(), after.columns.len()), (before.created, 2, 5));
    assert_ne!(after.version, before.version);
    assert_eq!(schema(&after).unwrap().watermark().unwrap().column, 1);
    assert_says(&dump(&system.catalog), &["that a gained later.\nCREATE TRIGGER everything"]);
}

#[test]
fn a_stream_remembers_which_nullable_columns_it_has_gained() {
    let mut system = System::with("");
    let mut gained = |rules: &str| {
        system.apply(rules);
        Vec::from_iter(schema(&system.input("a")).unwrap().read.gained.iter().map(|name| name.to_string())).join(" ")
    };
    assert_eq!(gained(GROWN), "m note");
    assert_eq!(gained(&GROWN.replace("note TEXT", "note TEXT NOT NULL, x INT")), "m x");
    assert_eq!(gained(&format!("DROP STREAM a; {GROWN}")), "");
}

#[test]
fn each_definition_sees_the_columns_of_its_own_edition() {
    let mut system = System::with(READERS);
    system.apply(&format!("{GROWN} CREATE TRIGGER newer AS SELECT * FROM a"));
    system.apply("CREATE TRIGGER everything WITH (team = 'x') AS SELECT * FROM a");
    let program = compile(&system.catalog, &["everything".into(), "newer".into()]).unwrap();
    assert_eq!(program.triggers().map(|trigger| trigger.columns.len()).collect::<Vec<_>>(), [3, 5]);
    assert_eq!(program.schemas.iter().map(|schema| schema.columns.len()).collect::<Vec<_>>(), [5]);
    assert_says(&system.refuse(&format!("DROP TRIGGER pairs; {READERS}")), &["`m` is ambiguous"]);
}

#[test]
fn a_stream_stays_while_its_events_fit_and_only_the_readers_concerned_are_replaced() {
    let columns = "ts TIMESTAMP, k VARCHAR, n BIGINT";
    for (changed, expected) in [
        (format!("({columns}, x BIGINT NOT NULL, WATERMARK FOR ts AS ts)"), "Updated a"),
        (format!("({columns}, WATERMARK FOR ts AS ts - INTERVAL '1' SECOND)"), "Updated a"),
        (format!("({columns}, WATERMARK FOR ts AS ts) WITH (nullstr = 'NA')"), "Updated a"),
        ("(ts TIMESTAMP, k VARCHAR, WATERMARK FOR ts AS ts)".into(), "Updated a"),
        ("(ts TIMESTAMP, n BIGINT, k VARCHAR, WATERMARK FOR ts AS ts)".into(), "Updated a"),
        ("(ts TIMESTAMP, k BIGINT, n BIGINT, WATERMARK FOR ts AS ts)".into(), "Replaced a!, Replaced t<a"),
    ] {
        let mut system = System::with(&format!("CREATE TRIGGER t AS {}", counting("a", 1)));
        assert_eq!(effects(&system.apply(&format!("CREATE STREAM a {changed}"))), expected, "{changed}");
        assert_eq!(system.input("a").created == 1, expected == "Updated a");
    }
}

#[test]
fn streams_are_partners_until_the_last_operator_on_both_goes() {
    let mut system = System::with(&format!("CREATE TRIGGER one AS {}", absence("a", "b")));
    let both = "CREATE VIEW both_streams AS SELECT ts, k FROM a UNION ALL SELECT ts, k FROM b";
    system.apply(&format!("{both}; CREATE TRIGGER two AS {}", counting("both_streams", 1)));
    system.apply("DROP TRIGGER one");
    assert_eq!((system.input("a").partners, system.input("b").partners), (vec!["b".into()], vec!["a".into()]));
    system.apply("DROP TRIGGER two");
    assert_eq!((system.input("a").partners, system.input("b").partners), (vec![], vec![]));
}

#[test]
fn a_deadline_on_a_stream_that_is_never_silent_is_warned_of_once() {
    let mut system = System::with(
        "CREATE STREAM still (ts TIMESTAMP, k VARCHAR, WATERMARK FOR ts AS ts) WITH (idle_timeout = 'never')",
    );
    let rules = format!(
        "CREATE TRIGGER one AS {}; CREATE TRIGGER two AS {}; CREATE TRIGGER sliding AS {}",
        absence("still", "a"),
        absence("a", "still"),
        counting("b", 1)
    );
    let warnings = system.apply(&rules).report.warnings;
    assert_eq!(warnings.len(), 1, "{warnings:?}");
    assert_says(&warnings[0], &["`one` waits for the next event of `still`", "idle_timeout", "rules.sql:1:16"]);
    assert_eq!(system.apply(&rules).report.warnings, [""; 0]);
}

#[test]
fn another_idle_timeout_keeps_all_state_and_a_new_column_is_warned_of() {
    let mut system = System::with(&format!("CREATE TRIGGER t AS {}", counting("a", 1)));
    let stream =
        "CREATE STREAM a (ts TIMESTAMP, k VARCHAR, n BIGINT, WATERMARK FOR ts AS ts) WITH (idle_timeout = '1s')";
    let plan = system.apply(stream);
    assert_eq!((effects(&plan).as_str(), plan.report.warnings.len()), ("Updated a", 0));
    assert_says(&system.apply(&stream.replace("n BIGINT", "n BIGINT, z INT")).report.warnings[0], &["`z`", "CSV"]);
}
