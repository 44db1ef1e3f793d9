//! Where sets go, and which of them move.

use epzilla_catalog::Shard;
use epzilla_common::ShardId;

use crate::system::{System, absence, counting};

fn weights(system: &System) -> Vec<u64> {
    system.catalog.all::<Shard>().map(|shard| shard.weight).collect()
}

fn shards<const N: usize>(system: &System, names: [&str; N]) -> [u32; N] {
    names.map(|name| system.derived(name).shard.0)
}

#[test]
fn sets_spread_over_the_shards_that_they_need() {
    let triggers = |numbers: std::ops::Range<u32>| -> String {
        numbers.map(|n| format!("CREATE TRIGGER t{n} AS SELECT k FROM v WHERE n = {n};")).collect()
    };
    let mut system = System::sharded(3, &format!("CREATE VIEW v AS SELECT * FROM a; {}", triggers(0..2)));
    assert_eq!(weights(&system), [1, 1]);
    system.apply(&format!("{} CREATE TRIGGER heavy AS {}", triggers(2..10), counting("v", 1)));
    assert_eq!(weights(&system), [5, 5, 11]);
    system.shards = 1;
    system.apply(&triggers(10..12));
    assert_eq!(weights(&system), [6, 6, 11]);
}

#[test]
fn operators_are_shared_only_within_an_edition() {
    let rule = |name: &str| format!("CREATE TRIGGER {name} AS {};", counting("a", 1));
    let mut system = System::sharded(2, &(rule("one") + &rule("two")));
    system.apply(&rule("later"));
    assert_eq!(shards(&system, ["one", "two", "later"]), [1, 1, 2]);
}

#[test]
fn a_reader_goes_to_the_state_that_it_reads() {
    let mut system = System::sharded(2, &format!("CREATE VIEW v AS {}", counting("a", 1)));
    let plan = system.apply("CREATE TRIGGER t AS SELECT k FROM v");
    assert_eq!((plan.moves, weights(&system)), (vec![], vec![12]));
}

#[test]
fn joining_two_sets_moves_the_whole_of_the_lighter() {
    let (light, heavy) = (counting("a", 1), counting("b", 2));
    let mut system = System::sharded(
        2,
        &format!(
            "CREATE VIEW light AS {light}; CREATE TRIGGER twin AS {light}; CREATE TRIGGER reader AS SELECT k FROM twin;
             CREATE VIEW heavy AS {heavy}; CREATE VIEW heavier AS {}; CREATE VIEW heaviest AS {}",
            counting("heavy", 3),
            counting("heavier", 4)
        ),
    );
    system.apply("CREATE TRIGGER bystander AS SELECT k FROM a");
    let names = ["heavy", "light", "twin", "reader", "bystander"];
    assert_eq!(shards(&system, names), [1, 2, 2, 2, 2]);
    let plan = system.apply(&format!(
        "CREATE TRIGGER bridge AS {}; CREATE TRIGGER reader WITH (team = 'x') AS SELECT k FROM twin",
        absence("light", "heavy")
    ));
    assert_eq!(plan.moves, [(ShardId(2), ShardId(1))]);
    assert_eq!((shards(&system, names), weights(&system)), ([1, 1, 1, 1, 2], vec![67, 1]));
    assert!(system.derived("reader").text.contains("team"));
}
