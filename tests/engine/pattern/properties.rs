//! The engine finds the matches that backtracking finds, as soon as they are certain, however it is run.

use epzilla_engine::Limits;
use epzilla_model::{Reason, Time, Value};

use super::case::Case;
use super::generate::Clauses;
use super::model::{Rows, Skip};
use crate::harness::{compile, run};
use crate::invariance::{held, interrupted, ordered_and_unique, rearranged, saved_alike, spent};
use crate::model::{list, separated};
use crate::naive::History;
use crate::search::{Trial, Verdict, same, search};

const SEEDS: u64 = 1_500;

fn any(seed: u64) -> Case {
    Clauses::Any.case(seed)
}

#[test]
fn the_engine_agrees_with_backtracking() {
    search(SEEDS, any, |case, _| {
        let Ok(expected) = case.expected() else { return Ok(()) };
        let output = run(&compile(&case.sql()), &case.steps_to(Time::END));
        let reasons: Vec<_> = output.failures.iter().map(|failure| failure.reason).collect();
        same("the rejects", &vec![Reason::Error; expected.rejects], &reasons)?;

        let mut alerts = output.alerts;
        alerts.sort_by_key(|alert| alert.row[..case.clause.partition.len()].to_vec());
        let mut found: Vec<_> = alerts.iter().map(|alert| line(alert.time, &alert.row)).collect();
        let mut due: Vec<_> = expected.rows.iter().map(|row| line(Some(row.time), &row.cells)).collect();
        // Alerts sort by time and arrival, which is the order of the search only if neither of these upsets it.
        if case.clause.skip != Skip::PastLastRow || case.clause.breaks_ties {
            found.sort();
            due.sort();
        }
        same_lines(&due, &found)
    });
}

#[test]
fn a_match_comes_as_soon_as_no_preferred_one_is_possible() {
    let draw = |seed| Clauses::Prompt.case(seed);
    search(SEEDS / 3, draw, |case, _| {
        let Ok(expected) = case.expected() else { return Ok(()) };
        let log = case.log.advanced_to(Time::END);
        let (history, output) = (History::new(&log), run(&compile(&case.sql()), &log.steps));
        let at = |position, time, cells: &[Value]| format!("{} at position {position}", line(time, cells));
        let alerts = output.alerts.iter().map(|alert| at(alert.position.0 as usize, alert.time, &alert.row));
        let rows = expected.rows.iter().map(|row| at(history.passes(&[0].into(), row.due), Some(row.time), &row.cells));
        let (mut due, mut found): (Vec<_>, Vec<_>) = (rows.collect(), alerts.collect());
        found.sort();
        due.sort();
        same_lines(&due, &found)
    });
}

/// A window that reads the matches would miscount if the pattern's watermark let one come late.
#[test]
fn a_window_over_the_rows_of_matches_sees_them_in_order() {
    let draw = |seed| {
        let mut case = Clauses::TimeBounded.case(seed);
        if case.clause.rows == Rows::One {
            case.clause.rows = Rows::OmitEmpty;
        }
        case
    };
    search(SEEDS / 5, draw, |case, _| {
        let (Ok(expected), true) = (case.expected(), case.clause.rows != Rows::One) else { return Ok(()) };
        let reader = "CREATE TRIGGER reader AS SELECT count(*) OVER (ORDER BY ts) FROM found";
        let output = run(&compile(&(case.sql() + reader)), &case.steps_to(Time::END));
        let read = output.alerts.iter().filter(|alert| alert.trigger.name.is("reader"));
        let mut found: Vec<_> = read.map(|alert| alert.row[0].clone()).collect();
        found.sort();

        let mut times: Vec<_> = expected.rows.iter().map(|row| &row.cells[case.clause.partition.len()]).collect();
        times.sort();
        let count_to = |time| Value::BigInt(times.partition_point(|other| other <= time) as i64);
        same("the counts", &times.iter().map(count_to).collect::<Vec<_>>(), &found)
    });
}

fn line(time: Option<Time>, cells: &[Value]) -> String {
    format!("{} ({})", list(time), list(cells))
}

fn same_lines(due: &[String], found: &[String]) -> Verdict {
    let show = |lines| separated("\n", lines);
    if due == found { Ok(()) } else { Err(format!("it should give\n{}\nbut gives\n{}", show(due), show(found))) }
}

/// Agreement would mean little if nothing matched, or backtracking gave up.
#[test]
fn the_cases_give_matches_for_every_kind_of_clause() {
    let kinds = " | ;*?;+?;??;{2};{2,};{,2};{1,3}?;)+;)*;PERMUTE(;^;$;{-;(();SUBSET;U.v;PREV(;NEXT(;PREV(FIRST(\
        ;NEXT(LAST(;FINAL ;sum(;count(A.*);CLASSIFIER();CLASSIFIER(U);MATCH_NUMBER;ONE ROW;SHOW EMPTY;OMIT EMPTY\
        ;UNMATCHED;TO NEXT ROW;TO FIRST;TO LAST;TO LAST U;WITHIN;k, n;ts, v";
    let judged: Vec<_> = (0..SEEDS).map(any).filter_map(|case| Some((case.expected().ok()?, case.clause))).collect();
    let fruitful = judged.iter().filter(|(outcome, _)| outcome.rows.len() > 1);
    let fruitful: Vec<_> = fruitful.map(|(_, clause)| clause.to_string()).collect();
    for kind in kinds.split(';') {
        let count = fruitful.iter().filter(|sql| sql.contains(kind)).count();
        assert!(count >= 5, "only {count} clauses with `{kind}` give alerts");
    }
    assert!(judged.len() as u64 * 10 > SEEDS * 9, "only {} cases can be judged", judged.len());
    assert!(fruitful.len() as u64 * 2 > SEEDS, "only {} cases give alerts", fruitful.len());
    assert!(judged.iter().filter(|(outcome, _)| outcome.rejects > 0).count() >= 50);
}

#[test]
fn shards_chunks_and_batches_change_nothing() {
    search(150, any, |case, rng| rearranged(case, Limits::default().state_rows, rng));
}

#[test]
fn saving_and_restoring_changes_nothing() {
    search(200, any, |case, rng| interrupted(case, Limits::default().state_rows, rng));
}

#[test]
fn the_cap_on_state_falls_the_same_way_in_any_arrangement_and_after_a_restore() {
    search(100, any, |case, rng| interrupted(case, rng.usize(1..8), rng));
}

#[test]
fn saved_bytes_depend_only_on_the_log_and_the_split() {
    search(100, any, saved_alike);
}

#[test]
fn alerts_are_in_log_order_and_have_unique_ids() {
    search(300, any, |case, _| ordered_and_unique(case));
}

#[test]
fn what_is_emitted_while_time_is_held_stands_however_the_log_goes_on() {
    search(200, any, held);
}

#[test]
fn once_within_has_passed_every_match_is_out_and_no_state_is_left() {
    search(200, |seed| Clauses::TimeBounded.case(seed), spent);
}
