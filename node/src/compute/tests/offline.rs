//! Back-tests: other rules on the log's streams and tables.

use super::{numbers, rules, total};
use crate::compute::{Compute, Scope};
use crate::testing::{Log, drain};

fn backtest(rules: &str) -> Scope {
    Scope::Backtest(Log::new(1).apply(rules).catalog.clone())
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

    let scope = backtest(&rules(&[&live, "CREATE TRIGGER known AS SELECT t.n FROM a JOIN t ON t.k = a.k;"]));
    let origin = log.run().origin(&scope, &log.checkpoints[0]);
    let steps = log.steps[origin.barrier.index.0 as usize + 1..].to_vec();
    let mut compute = Compute::start(scope, Some(origin)).unwrap();
    compute.feed(steps, log.end());
    let records = drain(&mut compute);
    assert_eq!(["sums", "known", "other"].map(|name| numbers(&records, name)), [&[2, 6][..], &[50, 50], &[]]);
}

#[test]
fn a_rule_runs_while_the_log_has_what_it_reads() {
    let wider = rules(&[]).replace("a (", "a (x INT, ");
    let replaced = wider.replace("'5' SECOND", "'6' SECOND");
    let mut log = Log::new(1);
    log.apply(&rules(&[])).send("a", &[(1, 0, 1)]).apply(&wider).send("a", &[(2, 0, 2)]);
    log.apply(&replaced).send("a", &[(1, 0, 4)]).tick("a", 9);

    let tried =
        format!("{replaced} {} CREATE TRIGGER late AS SELECT x + n AS n FROM a;", total("TRIGGER", "sums", "a"));
    let records = log.replay(backtest(&tried));
    assert_eq!((numbers(&records, "sums"), numbers(&records, "late")), (vec![1, 3, 4], vec![9, 11]));
}
