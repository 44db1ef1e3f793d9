//! What each kind of apply does to running shards.

use epzilla_catalog::Derived;
use epzilla_common::ShardId;
use epzilla_model::Name;

use super::{INPUTS, cold, numbers, rules, total};
use crate::compute::absence::STRIDE;
use crate::compute::{Compute, PORTION_RECORDS, Scope};
use crate::testing::{Log, json, rows};

const LOOKUP: &str = "CREATE TRIGGER known AS SELECT t.n FROM a JOIN t ON t.k = a.k;";

fn shard_of(log: &Log, name: &str) -> ShardId {
    log.catalog.get::<Derived>(&Name::new(name)).unwrap().shard
}

#[test]
fn joining_two_sets_keeps_the_state_and_counts_of_both() {
    let (left, right) = (total("TRIGGER", "ta", "a"), total("TRIGGER", "tb", "b"));
    let both = "CREATE TRIGGER pair AS SELECT ta.n + tb.n AS n FROM ta JOIN tb ON ta.k = tb.k AND ta.ts = tb.ts;";
    let mut log = Log::new(2);
    log.apply(&rules(&[&left, &right])).send("a", &[(1, 0, 1), (10, 0, 2)]).send("b", &[(1, 0, 10), (10, 0, 20)]);
    assert_ne!(shard_of(&log, "ta"), shard_of(&log, "tb"));
    log.apply(&rules(&[&left, &right, &cold(both)])).tick("a", 11).tick("b", 11);
    assert_eq!(log.checkpoints[0].0.moves.len(), 1);

    let run = log.run();
    assert_eq!(["ta", "tb", "pair"].map(|name| numbers(&run.records, name)), [vec![1, 3], vec![10, 30], vec![33]]);
    let report = run.shards[&shard_of(&log, "pair")].report();
    let alerts: Vec<_> = report.iter().map(|trigger| (trigger.name.as_str(), trigger.alerts)).collect();
    assert_eq!(alerts, [("pair", 1), ("ta", 2), ("tb", 2)]);
    assert!(run.shards[&log.checkpoints[0].0.moves[0].0].streams().is_empty());
}

#[test]
fn a_dropped_trigger_forces_out_no_row_and_disturbs_no_other() {
    let (stays, twin, view) = (total("TRIGGER", "stays", "a"), total("TRIGGER", "twin", "a"), total("VIEW", "v", "a"));
    let reader = "CREATE TRIGGER reader AS SELECT v.n + t.n AS n FROM v JOIN t ON t.k = v.k;";
    let mut log = Log::new(1);
    log.apply(&rules(&[&stays, &twin, &view, reader])).fill("t", false, &[(0, 0, 100)]);
    log.send("a", &[(10, 0, 1), (12, 0, 2)]);
    log.apply(&rules(&[&stays, &view])).send("a", &[(11, 0, 4)]).tick("a", 20);

    let records = log.run().records;
    assert_eq!(["twin", "reader", "stays"].map(|name| numbers(&records, name)), [&[][..], &[], &[1, 5, 7]]);
}

#[test]
fn a_trigger_that_is_created_again_is_warm_and_has_other_ids() {
    let defined = rules(&[&total("TRIGGER", "sums", "a")]);
    let (mut again, mut once) = (Log::new(1), Log::new(1));
    again.apply(&defined).send("a", &[(1, 0, 1)]).apply(INPUTS).apply(&defined);
    once.apply(INPUTS).send("a", &[(1, 0, 1)]).apply(&defined);
    let [again, once] = [again, once].map(|mut log| log.send("a", &[(2, 0, 2)]).tick("a", 9).replay(Scope::All));
    assert_eq!((numbers(&again, "sums"), numbers(&once, "sums")), (vec![1, 3], vec![1, 3]));
    assert_ne!(json(&again[1]), json(&once[1]));
}

#[test]
fn new_labels_keep_state_and_ids() {
    let plain = rules(&[&total("TRIGGER", "sums", "a")]);
    let [same, labelled] = [plain.clone(), plain.replace("sums AS", "sums WITH (level = 'high') AS")].map(|second| {
        Log::new(1).apply(&plain).send("a", &[(1, 0, 1), (9, 0, 2)]).apply(&second).tick("a", 10).run().records
    });
    assert_eq!(labelled[0], same[0]);
    assert_eq!(json(&labelled[1]), json(&same[1]).replace("3}}", r#"3},"labels":{"level":"high"}}"#));
}

#[test]
fn a_stream_gains_a_column_anywhere_while_its_readers_run_on() {
    let over = |bound| format!("CREATE TRIGGER over_{bound} AS SELECT * FROM a WHERE n > {bound};");
    let fails = "CREATE TRIGGER ratio AS SELECT k / n AS n FROM a;";
    let before = rules(&[&total("TRIGGER", "sums", "a"), fails, &(1..8).map(over).collect::<String>()]);
    let after = before.replace("a (ts TIMESTAMP, k INT,", "a (x INT, ts TIMESTAMP, k INT, y INT,");
    let mut log = Log::new(1);
    log.apply(&before).send("a", &[(1, 9, 1)]).apply(&format!("{after} CREATE TRIGGER fresh AS SELECT y FROM a;"));
    log.send("a", &[(2, 9, 3), (3, 9, 0)]).tick("a", 9);

    let records = log.run().records;
    assert_eq!(rows(&records, "over_2"), ["ts:1970-01-01T00:00:02Z,k:9,n:3"]);
    assert_eq!(["over_3", "sums", "fresh"].map(|name| numbers(&records, name)), [&[][..], &[1, 4, 4], &[7, 7]]);
    let reject = records.iter().find(|record| record.item.is_reject()).unwrap();
    assert_eq!(
        json(reject),
        r#"{"reason":"error","message":"division by zero","trigger":"ratio","file":"a.jsonl","line":2,"record":{"k":9,"n":0}}"#
    );
}

#[test]
fn a_replaced_stream_has_a_fresh_watermark_and_a_replaced_table_no_rows() {
    let before = rules(&[&total("TRIGGER", "sums", "a"), LOOKUP]);
    let after = before
        .replace("CREATE STREAM a", "DROP STREAM a; CREATE STREAM a")
        .replace("KEY, n INT", "KEY, n INT NOT NULL");
    let mut log = Log::new(1);
    log.apply(&before).fill("t", false, &[(0, 0, 5)]).send("a", &[(100, 0, 1)]);
    log.apply(&after).send("a", &[(1, 0, 2)]).fill("t", false, &[(0, 0, 6)]).send("a", &[(2, 0, 2)]).tick("a", 3);
    let records = log.run().records;
    assert_eq!((numbers(&records, "sums"), numbers(&records, "known")), (vec![2, 4], vec![5, 6]));
}

#[test]
fn a_shard_that_is_born_late_has_the_tables() {
    let first = total("TRIGGER", "sums", "b");
    let mut log = Log::new(2);
    log.apply(&rules(&[&first])).fill("t", false, &[(0, 1, 10), (0, 2, 20)]).fill("t", true, &[(0, 2, 21)]).barrier();
    log.apply(&rules(&[&first, &total("TRIGGER", "totals", "a")]));
    let lookup = LOOKUP.replace("FROM a", "FROM totals a");
    log.apply(&rules(&[&first, &total("TRIGGER", "totals", "a"), &lookup]));
    log.send("a", &[(1, 1, 0), (1, 2, 0)]).tick("a", 9);
    assert!(!log.checkpoints[0].0.shards.contains(&shard_of(&log, "known")));
    assert_eq!(numbers(&log.run_from(log.checkpoints.first(), &log.run()).records, "known"), [21]);
}

#[test]
fn a_failure_names_its_line_only_within_its_own_step() {
    let mut log = Log::new(1);
    log.apply(&rules(&[&total("VIEW", "v", "a"), "CREATE VIEW ratio AS SELECT 1 / n AS n FROM v;"]));
    let records = log.send("a", &[(1, 1, 0)]).send("a", &[(2, 2, 0), (9, 3, 1)]).run().records;
    let places: Vec<_> =
        records.iter().map(|record| json(record).split_once("\"view\":\"ratio\",").unwrap().1.to_owned()).collect();
    assert!(matches!(&places[..], [earlier, own]
        if earlier.starts_with("\"record\"") && own.starts_with(r#""file":"a.jsonl","line":1,"#)));
}

#[test]
fn a_table_change_that_fails_is_reported_once() {
    let defined = rules(&[&total("TRIGGER", "ta", "a"), &total("TRIGGER", "tb", "b")]);
    let mut log = Log::new(2);
    log.apply(&defined).fill("t", false, &[(0, 1, 0)]).apply(&format!("{defined} DELETE FROM t WHERE 1 / n = 1;"));
    let run = log.run();
    assert_eq!((run.shards.len(), run.records.len(), run.records[0].item.header.owner.as_str()), (2, 1, "ops"));
    assert!(json(&run.records[0]).ends_with(r#""table":"t","record":{"k":1,"n":0}}"#));
}

#[test]
fn a_report_names_the_stream_that_holds_a_trigger_back() {
    let pair = "CREATE TRIGGER pair AS SELECT a.n FROM a JOIN b ON a.k = b.k AND a.ts = b.ts;";
    let mut log = Log::new(1);
    let report = |log: &Log| log.run().shards[&ShardId(1)].report().remove(0);
    let waiting = report(log.apply(&rules(&[pair])).send("a", &[(50, 0, 1)]).tick("b", 10));
    assert_eq!((waiting.state_rows, waiting.held_by), (1, Some("b".into())));
    assert_eq!(report(log.tick("b", 99)).held_by, Some("a".into()));
    let done = report(log.tick("a", 99));
    assert_eq!((done.state_rows, done.held_by), (0, None));
}

#[test]
fn a_large_step_comes_in_portions() {
    let mut log = Log::new(1);
    log.apply(&rules(&["CREATE TRIGGER each AS SELECT n FROM a;"]))
        .send("a", &vec![(1, 0, 0); PORTION_RECORDS * 3 / 2]);
    let mut compute = Compute::start(Scope::Shard(ShardId(1)), None).unwrap();
    compute.feed(log.steps.clone(), log.end());
    let [first, rest] = [(); 2].map(|()| compute.advance().unwrap().records.len());
    assert_eq!(first + rest, PORTION_RECORDS * 3 / 2);
    assert!((PORTION_RECORDS..=PORTION_RECORDS + STRIDE as usize).contains(&first), "{first}");
}

#[test]
fn a_step_that_comes_twice_is_refused() {
    let mut log = Log::new(1);
    log.apply(INPUTS).tick("a", 1);
    let mut compute = Compute::start(Scope::All, None).unwrap();
    compute.feed([&log.steps[..], &log.steps[1..]].concat(), log.end());
    assert_eq!(
        compute.advance().err().unwrap().to_string(),
        "at log entry 1: it starts at position 1, and the shard is at 2"
    );
}
