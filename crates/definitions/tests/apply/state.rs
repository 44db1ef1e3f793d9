//! Where state comes from once the log has been cut, and which applies would lose some.

use epzilla_catalog::{Backfilled, Barrier, Row, Write};
use epzilla_common::LogIndex;
use epzilla_common::security::{Access, Grant};
use epzilla_definitions::inquiry::{self, Refused};
use epzilla_definitions::{Anchor, Facts, Past, Plan, backfill};
use epzilla_model::{Clock, DAY, MINUTE, Position, Time};
use epzilla_protocol::definitions::{Rollback, RulesFile, StateFrom};
use epzilla_protocol::inquiry::Query;

use crate::system::{System, assert_says, counting, effects};

const CUT: Time = Time(100 * DAY);

/// The log has both streams' events of the last minute, and no earlier ones.
fn with_short_log(rules: &str) -> System {
    let clocks = |time| {
        let clock = Clock { time, latest_event: time, watermark: time, events: 9 };
        ["a", "b"].map(|stream| (stream.into(), (1, clock))).into()
    };
    let checkpoint = Some(Barrier::plain(LogIndex(10), Position(10), Time(0), Vec::new()));
    let (oldest, mut system) = (Anchor { checkpoint, clocks: clocks(CUT), ..Anchor::default() }, System::with(rules));
    system.past = Past { oldest, clocks: clocks(CUT.plus(MINUTE)), position: Position(20), ..Past::default() };
    system
}

/// One event, of half an hour before the cut.
fn backfill_into(system: &mut System, stream: &str) {
    let (input, time) = (system.input(stream), CUT.plus(-30 * MINUTE));
    let row = Backfilled {
        index: LogIndex(15),
        first: Position(15),
        stream: input.name,
        created: input.created,
        kind: input.kind,
        columns: input.columns,
        clock: Clock::default(),
        arrival: Time(0),
        terms: Default::default(),
        earliest: time,
        latest: time,
    };
    system.catalog.write(&[Write::Put(row.into_record())]);
}

fn roll_back(system: &mut System, owner: &str, names: &[&str]) -> Result<Plan, String> {
    let rollback = Rollback { names: names.iter().map(|name| (*name).into()).collect(), to: None };
    system.attempt("", |request| (request.owner, request.rollback) = (owner.into(), Some(rollback)))
}

#[test]
fn a_backfill_does_not_stand_in_for_what_was_cut() {
    let mut system = with_short_log(&format!("CREATE TRIGGER t AS {}", counting("a", 31)));
    backfill_into(&mut system, "a");
    assert_says(&backfill::rebuild(&system.catalog, &system.past).report.warnings[0], &["`t` does without"]);
    assert_says(&system.refuse(&format!("CREATE TRIGGER t AS {}", counting("a", 30))), &["`t` would lose"]);
}

#[test]
fn a_backfill_of_another_stream_costs_no_state() {
    let reader =
        |minutes| format!("CREATE TRIGGER t AS {} SUPPRESS FOR INTERVAL '{minutes}' SECOND;", counting("a", 60));
    let mut system = with_short_log(&reader(1));
    backfill_into(&mut system, "b");
    system.apply(&format!("{} CREATE TRIGGER u AS {}", reader(2), counting("b", 60)));
    assert_eq!(system.derived("t").birth.unwrap().gap, None);
}

#[test]
fn moving_a_window_into_a_view_is_a_loss_if_the_log_is_too_short() {
    let mut system = with_short_log(&format!("CREATE TRIGGER t AS {}", counting("a", 60)));
    let moved = format!("CREATE VIEW v AS {}; CREATE TRIGGER t AS SELECT * FROM v", counting("a", 60));
    assert_says(&system.refuse(&moved), &["`t` would lose"]);
}

#[test]
fn a_cold_trigger_keeps_what_it_has_gathered() {
    let cold = |least| format!("CREATE TRIGGER t WITH (history = 'none') AS {} QUALIFY n > {least}", counting("a", 60));
    assert_eq!(with_short_log(&cold(1)).apply(&cold(2)).report.outcomes[0].state, Some(StateFrom::Kept));
}

#[test]
fn a_renamed_column_is_a_loss() {
    let rules = |key: &str| {
        format!(
            "CREATE OR REPLACE STREAM a (ts TIMESTAMP, {key} VARCHAR, n BIGINT, WATERMARK FOR ts AS ts);
             CREATE TRIGGER t AS SELECT count(*) OVER (PARTITION BY {key} ORDER BY ts RANGE INTERVAL '1' SECOND PRECEDING) FROM a"
        )
    };
    assert_says(&with_short_log(&rules("k")).refuse(&rules("card")), &["`t` would lose", "do not fit the new `a`"]);
}

#[test]
fn a_rollback_drops_no_rows_unasked_and_nothing_of_another_owner() {
    let mut system = with_short_log("");
    system.apply("CREATE TABLE t (k VARCHAR)");
    assert_says(&roll_back(&mut system, "ann", &[]).err().unwrap(), &["`t` would lose the rows"]);
    assert_says(&roll_back(&mut system, "ann", &["a"]).err().unwrap(), &["`a` would lose its events"]);
    system.apply("CREATE TRIGGER secret AS SELECT k FROM a");
    system.apply("DROP TRIGGER secret");
    assert_says(&roll_back(&mut system, "bob", &["secret"]).err().unwrap(), &["no change of `secret` by `bob`"]);
    assert_eq!(effects(&roll_back(&mut system, "ann", &["secret"]).unwrap()), "Created secret");
}

#[test]
fn only_the_file_that_had_the_rows_withdraws_them() {
    let (table, reader) = ("CREATE TABLE t (k VARCHAR);", "CREATE TRIGGER r AS SELECT k FROM a;");
    let mut system = System::with(&format!("{table} INSERT INTO t VALUES ('x'); {reader}"));
    let mut retracted = |rules: &str| {
        system.attempt(rules, |request| request.files[0].name = "other.sql".into()).unwrap().report.retracted_rows
    };
    assert_eq!([retracted(table), retracted(&format!("{table}{reader}"))], [0, 1]);
}

#[test]
fn a_query_of_a_table_needs_the_right_to_that_table() {
    let system = System::with("CREATE TABLE t (k VARCHAR); CREATE TABLE u (k VARCHAR)");
    let mut grant = Grant::new("bob", &[Access::Apply, Access::Subscribe]);
    (grant.limits.owner, grant.limits.tables) = (Some("bob".into()), vec!["u".into()]);
    let ask = |text: &str| {
        let query = Query { queries: vec![RulesFile { name: "query".into(), text: text.into() }], ..Query::default() };
        inquiry::query(&system.catalog, &query, Facts::default(), &grant)
    };
    assert!(matches!(ask("SELECT k FROM t"), Err(Refused::Denied(_))) && ask("SELECT k FROM u").is_ok());
}

#[test]
fn a_stream_does_not_lose_its_events_unasked() {
    let mut system = with_short_log("");
    let other = "CREATE STREAM a (other TIMESTAMP, WATERMARK FOR other AS other)";
    assert_says(&system.refuse(other), &["`a` would lose its events"]);
    system.apply(&format!("DROP STREAM a; {other}"));
}

#[test]
fn a_rollback_does_not_reach_past_a_pause() {
    let mut system = with_short_log("CREATE TRIGGER t AS SELECT 1 AS n FROM a");
    system.apply("CREATE TRIGGER u AS SELECT 2 AS n FROM a");
    system.apply("ALTER TRIGGER t PAUSE");
    let owner = system.derived("t").owner;
    for names in [&[][..], &["t"]] {
        assert_says(&roll_back(&mut system, &owner, names).err().unwrap(), &["has paused or resumed `t`"]);
    }
    assert!(roll_back(&mut system, &owner, &["u"]).is_ok());
}

#[test]
fn a_window_goes_on_with_the_history_of_its_class_only_as_far_as_that_has_been_read() {
    let rules = |minutes| format!("CREATE TRIGGER t AS {}", counting("a", minutes));
    let mut system = with_short_log(&rules(50));
    assert_says(&system.refuse(&rules(55)), &["`t` would lose"]);
    system.apply(&rules(40));
    let birth = system.derived("t").birth.unwrap();
    assert_eq!((birth.kept.len(), birth.gap, birth.reach), (1, None, Some(40 * MINUTE)));
}
