//! Rehearsals: other rules on the log's streams and tables.

use epzilla_catalog::{Catalog, Derived, LogStart};
use epzilla_protocol::output::Record;

use super::{numbers, rules, total};
use crate::compute::{Compute, OwnDefinitions, Rehearsal, Scope, Script};
use crate::testing::{Log, Whole};

fn backtest(log: &Log, rules: &str, start: LogStart) -> Vec<Record> {
    let catalog: Catalog = Log::new(1).apply(rules).catalog.clone();
    let (mut whole, mut own) = (Whole::new(Compute::start(Scope::All, None).unwrap()), OwnDefinitions::default());
    log.steps.iter().for_each(|step| _ = whole.take(step.clone()).unwrap());
    catalog.all().for_each(|row| own.insert(row));
    let (names, mut records) = (catalog.all().map(|row: &Derived| row.name.clone()).collect(), Vec::new());
    let script = Script { takes_namesakes: true, ..Script::new(catalog.clone(), names, start, log.end()) };
    let keep = |output| {
        records.extend(own.describe(output, &catalog));
        true
    };
    Rehearsal::perform(script, &mut whole, None, keep).unwrap();
    records
}

#[test]
fn a_backtest_takes_a_checkpoints_tables_and_none_of_its_state() {
    let live = total("TRIGGER", "sums", "a");
    let mut log = Log::new(1);
    log.apply(&rules(&[&live, "CREATE TRIGGER other AS SELECT n FROM a;"])).fill("t", false, &[(0, 0, 50)]);
    log.send("a", &[(1, 0, 1)])
        .barrier()
        .send("a", &[(2, 0, 2)])
        .apply(&rules(&[]))
        .send("a", &[(3, 0, 4)])
        .tick("a", 9);

    let tried = rules(&[&live, "CREATE TRIGGER known AS SELECT t.n FROM a JOIN t ON t.k = a.k;"]);
    let checkpoint = log.checkpoints.iter().map(|(barrier, _)| barrier.clone()).find(|barrier| barrier.index.0 == 3);
    let records = backtest(&log, &tried, LogStart { checkpoint, ..LogStart::default() });
    assert_eq!(["sums", "known", "other"].map(|name| numbers(&records, name)), [&[2, 6][..], &[50, 50], &[]]);
}

#[test]
fn a_column_is_null_in_the_events_from_before_it() {
    let wider = rules(&[]).replace("a (", "a (x INT, ");
    let patient = wider.replace("'5' SECOND", "'6' SECOND");
    let mut log = Log::new(1);
    log.apply(&rules(&[])).send("a", &[(1, 0, 1)]).apply(&wider).send("a", &[(2, 0, 2)]);
    log.apply(&patient).send("a", &[(1, 0, 4)]).tick("a", 9);

    let tried = format!(
        "{patient} {} CREATE TRIGGER added AS SELECT coalesce(x, 100) + n AS n FROM a;",
        total("TRIGGER", "sums", "a")
    );
    let records = backtest(&log, &tried, LogStart::default());
    assert_eq!((numbers(&records, "sums"), numbers(&records, "added")), (vec![5, 5, 7], vec![101, 9, 11]));
}
