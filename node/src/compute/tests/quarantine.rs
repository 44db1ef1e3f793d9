//! A definition that panics is found and stopped, with its readers, and no other notices.

use epzilla_catalog::Quarantine;
use epzilla_common::ShardId;
use epzilla_model::{Slot, Stage};
use epzilla_protocol::output::Record;

use super::{numbers, rules, total};
use crate::compute::{Compute, Next, Scope};
use crate::testing::{Log, json};

/// As a node does it: again from the start after each panic.
fn survive(log: &Log) -> (Vec<Record>, Vec<Quarantine>) {
    let (mut quarantines, mut suspected) = (Vec::new(), None);
    loop {
        let mut compute = Compute::start_without(quarantines.clone(), Scope::Shard(ShardId(1)), None).unwrap();
        compute.suspect(suspected);
        compute.feed(log.steps.clone(), log.end());
        let mut records = Vec::new();
        let error = loop {
            let portion = match compute.advance() {
                Ok(portion) => portion,
                Err(error) => break error,
            };
            records.extend(portion.records);
            match portion.next {
                Next::Steps => return (records, quarantines),
                Next::Quarantine(rows) => quarantines.extend(rows),
                _ => {}
            }
            compute.quarantine(quarantines.clone());
        };
        assert_ne!(error.panicked_at, suspected, "{error}");
        suspected = error.panicked_at;
    }
}

fn names(quarantines: &[Quarantine]) -> Vec<&str> {
    let mut names: Vec<_> = quarantines.iter().map(|row| row.name.as_str()).collect();
    names.sort_unstable();
    names
}

#[test]
fn it_stops_at_the_very_event_with_its_readers_and_a_new_version_runs() {
    let (sum, mut log) = (total("TRIGGER", "sum", "a"), Log::new(1));
    let frail = "CREATE TRIGGER frail AS SELECT ts, n FROM a WHERE fault_panic(n = 3);";
    let reader = "CREATE TRIGGER reader AS SELECT n FROM frail;";
    log.apply(&rules(&[&sum, frail, reader])).send("a", &[(1, 0, 1), (2, 0, 2), (3, 0, 3), (4, 0, 4)]).barrier();
    log.send("a", &[(5, 0, 5)]).apply(&rules(&[&sum, &frail.replace("= 3", "= 0"), reader]));
    log.send("a", &[(6, 0, 6)]).tick("a", 9);

    let (records, quarantines) = survive(&log);
    assert_eq!(names(&quarantines), ["frail", "reader"]);
    let (rejects, alerts): (Vec<_>, Vec<_>) = records.into_iter().partition(|record| record.item.is_reject());
    assert_eq!([numbers(&alerts, "frail"), numbers(&alerts, "reader")], [[1, 2, 6], [1, 2, 6]]);
    assert_eq!(numbers(&alerts, "sum"), [1, 3, 6, 10, 15, 21]);
    assert!(rejects.len() == 2 && json(&rejects[0]).contains("quarantined"));
}

#[test]
fn it_stops_at_the_very_event_also_in_a_step_that_takes_a_round_at_once() {
    let lookup = "SELECT a.n FROM a JOIN t ON t.k = a.k AND fault_panic(a.n + t.n = 3) IS NOT NULL";
    let window = "SELECT n FROM a QUALIFY fault_panic(max(n) OVER (ORDER BY ts) = 3) IS NOT NULL";
    for query in [lookup, window] {
        let mut log = Log::new(1);
        log.apply(&rules(&[&format!("CREATE TRIGGER frail AS {query};")])).fill("t", false, &[(0, 0, 0)]);
        log.send("a", &[(10, 0, 1), (20, 0, 2), (30, 0, 3), (40, 0, 4), (50, 0, 5)]);
        let (mut records, quarantines) = survive(&log);
        records.retain(|record| !record.item.is_reject());
        assert_eq!((names(&quarantines), numbers(&records, "frail")), (vec!["frail"], vec![1, 2]), "{query}");
    }
}

#[test]
fn a_split_shard_finds_a_condition_that_panics_on_another_shards_event() {
    let frail = "CREATE TRIGGER frail AS SELECT n FROM a WHERE fault_panic(n = 3);";
    for before in 0..8 {
        let mut log = Log::new(1);
        log.apply(&rules(&[&total("TRIGGER", "sum", "a"), frail]));
        log.reshape(|shape| _ = shape.split(ShardId(1), Stage::FIRST.slot(Slot(128))));
        log.send("a", &vec![(1, 0, 0); before + 1]).send("a", &Vec::from_iter((0..8).map(|k| (2, k, 3))));
        assert_eq!(names(&survive(&log).1), ["frail"]);
    }
}
