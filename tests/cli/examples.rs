//! Each example, run by the command in its own comment, gives the alerts that its story promises.

use std::fs;
use std::path::Path;

use crate::sandbox::{Finished, epzilla};

/// The alerts as CSV, without their ids.
fn alerts(example: &str) -> Vec<String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let rules = fs::read_to_string(root.join("examples").join(example).join("rules.sql")).unwrap();
    let command: String = rules.lines().filter_map(|line| line.strip_prefix("--  ")).collect();
    let words = command.replace('\\', "").replacen("epzilla", "", 1) + " --output csv";
    let run = Finished::of(epzilla(&words).current_dir(root)).expect(0, &["0 rejects"]);
    assert_eq!(run.stderr.lines().count(), 1, "{}", run.stderr);
    let without_id = |line: &str| {
        let mut cells: Vec<_> = line.split(',').collect();
        cells.remove(1);
        cells.join(",")
    };
    run.stdout.lines().map(without_id).collect()
}

#[test]
fn a_bag_that_is_sorted_late_or_never_is_lost() {
    let expected = [
        "trigger,time,tag,flight,checked_in,labels.severity",
        "bag_lost,2026-03-01T08:11:10Z,B1042,EZ210,2026-03-01T08:01:10Z,high",
        "bag_lost,2026-03-01T08:14:05Z,B1044,EZ455,2026-03-01T08:04:05Z,high",
    ];
    assert_eq!(alerts("baggage"), expected);
}

#[test]
fn three_slow_cars_make_a_jam() {
    let expected = [
        "trigger,time,ts,plate,road,km,cars,from_km,to_km,labels.severity",
        "slow_car,2026-03-02T07:30:45Z,2026-03-02T07:30:45Z,KL-204,Ring North,12.5,,,,",
        "slow_car,2026-03-02T07:31:15Z,2026-03-02T07:31:15Z,PT-330,Ring North,12.5,,,,",
        "slow_car,2026-03-02T07:31:30Z,2026-03-02T07:31:30Z,RS-918,Ring North,13.25,,,,",
        "slow_car,2026-03-02T07:32:50Z,2026-03-02T07:32:50Z,VW-552,Harbour Road,2.5,,,,",
        "jam,2026-03-02T07:35:00Z,,,Ring North,,3,12.5,13.25,high",
    ];
    assert_eq!(alerts("traffic"), expected);
}

#[test]
fn a_tested_card_alerts_once() {
    let expected = [
        "trigger,time,card,amount,merchant,probes,labels.severity",
        "card_tested,2026-03-03T21:04:30Z,c-17,899.90,Volt Electronics,3,high",
    ];
    assert_eq!(alerts("card-fraud"), expected);
}

#[test]
fn the_scenarios_of_the_examples_pass() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    Finished::of(epzilla("test examples").current_dir(root)).expect(0, &["5 tests passed"]);
}
