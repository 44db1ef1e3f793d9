//! Definitions of several owners, and pruning.

use epzilla_definitions::Plan;

use crate::system::{STREAMS, System, assert_says, effects};

const VIEW: &str = "CREATE VIEW v AS SELECT ts, k FROM a;";

fn as_bob(system: &mut System, rules: &str) -> Result<Plan, String> {
    system.attempt(rules, |request| request.owner = "bob".into())
}

fn prune(system: &mut System, rules: &str) -> Result<Plan, String> {
    system.attempt(rules, |request| request.prune = true)
}

#[test]
fn another_owner_may_repeat_a_definition_but_not_change_it() {
    let mut system = System::with(VIEW);
    let plan = as_bob(&mut system, &format!("{STREAMS}{VIEW} CREATE TRIGGER t AS SELECT k FROM v")).unwrap();
    assert_eq!(effects(&plan), "Created t");
    assert_eq!((system.derived("v").owner, system.derived("t").owner), ("ann".into(), "bob".into()));
    for rules in [
        "CREATE VIEW v AS SELECT ts, k FROM b",
        "CREATE VIEW v WITH (team = 'x') AS SELECT ts, k FROM a",
        "CREATE STREAM b (ts TIMESTAMP, k VARCHAR, m BIGINT, x BIGINT, WATERMARK FOR ts AS ts)",
        "DROP STREAM b",
    ] {
        assert_says(&as_bob(&mut system, rules).err().unwrap(), &["belongs to `ann`, so `bob` cannot"]);
    }
}

#[test]
fn a_replaced_reader_keeps_its_owner() {
    let mut system = System::with(VIEW);
    as_bob(&mut system, "CREATE TRIGGER t AS SELECT k FROM v").unwrap();
    assert_eq!(effects(&system.apply("CREATE VIEW v AS SELECT ts, k FROM b")), "Replaced v, Replaced t<v");
    assert_eq!(system.derived("t").owner, "bob");
}

#[test]
fn pruning_drops_only_what_this_owner_no_longer_has() {
    let mut system = System::with(&format!("{VIEW} CREATE TRIGGER old AS SELECT k FROM v; CREATE TABLE t (k TEXT)"));
    as_bob(&mut system, "CREATE TRIGGER his AS SELECT k FROM b").unwrap();
    let rules = format!("{STREAMS} CREATE TRIGGER new AS SELECT k FROM a");
    assert_says(&prune(&mut system, &rules).err().unwrap(), &["`t` would lose the rows", "--allow-state-loss"]);
    let plan = system.attempt(&rules, |request| (request.prune, request.allows_state_loss) = (true, true)).unwrap();
    assert_eq!(effects(&plan), "Created new, Dropped t!, Dropped old, Dropped v");
}

#[test]
fn pruning_refuses_to_drop_what_is_read() {
    let mut system = System::with(VIEW);
    let refusal = prune(&mut system, &format!("{STREAMS} CREATE TRIGGER t AS SELECT k FROM v")).err().unwrap();
    assert_says(&refusal, &["`t` reads `v`, which --prune would drop", "rules.sql:4:"]);
    as_bob(&mut system, "CREATE TRIGGER his AS SELECT k FROM b").unwrap();
    let refusal = prune(&mut system, VIEW).err().unwrap();
    assert_says(
        &refusal,
        &["drop the stream `a`, which is read by `v`", "stream `b`, which is read by `his` of `bob`"],
    );
    assert_eq!(refusal.matches("error:").count(), 2, "{refusal}");
}

#[test]
fn pruning_to_nothing_is_refused() {
    for rules in ["", "-- CREATE VIEW", "DROP VIEW v"] {
        assert_says(&prune(&mut System::with(VIEW), rules).err().unwrap(), &["hold no definition"]);
    }
}
