//! Random histories of applies. Each must keep the invariants that `System` checks, and leave a dump that applies.

use std::collections::BTreeSet;

use epzilla_catalog::Derived;
use epzilla_definitions::dump;
use epzilla_protocol::definitions::Effect;
use fastrand::Rng;

use crate::system::{System, absence, counting};

const NAMES: usize = 8;

fn stream(rng: &mut Rng, name: &str) -> String {
    let extra: String = (0..rng.usize(..3)).map(|n| format!("{name}{n} BIGINT, ")).collect();
    format!("CREATE OR REPLACE STREAM {name} ({extra} ts TIMESTAMP, k VARCHAR, WATERMARK FOR ts AS ts);")
}

fn statement(rng: &mut Rng) -> String {
    let number = rng.usize(..NAMES);
    let kind = if number % 3 == 2 { "TRIGGER" } else { "VIEW" };
    let [x, y] = [(); 2].map(|()| match rng.usize(..number + 3) {
        input @ 0..3 => ["a", "b", "c"][input].into(),
        lower => format!("d{}", lower - 3),
    });
    let query = match rng.usize(..10) {
        0 => return rng.choice(["a", "b", "c"]).map(|name| stream(rng, name)).unwrap(),
        1 => return format!("DROP {kind} IF EXISTS d{number};"),
        2 => format!("SELECT * FROM {x}"),
        3 => format!("SELECT ts, k FROM {x} UNION ALL SELECT ts, K FROM {y}"),
        4..7 => absence(&x, &y),
        _ => counting(&x, rng.usize(1..3)),
    };
    let labels = if rng.bool() { "WITH (team = 'x')" } else { "" };
    format!("CREATE OR REPLACE {kind} d{number} {labels} AS {query};")
}

#[test]
fn any_history_leaves_a_sound_catalog() {
    let (mut effects, mut moves) = (BTreeSet::new(), 0);
    for seed in 0..30 {
        let mut rng = Rng::with_seed(seed);
        let mut system = System::default();
        system.shards = 3;
        system.apply(&["a", "b", "c"].map(|name| stream(&mut rng, name)).concat());
        for _ in 0..40 {
            let rules: String = (0..rng.usize(1..4)).map(|_| statement(&mut rng)).collect();
            let before = system.catalog.clone();
            let Ok(plan) = system.attempt(&rules, |_| {}) else { continue };
            for row in before.all::<Derived>() {
                let outcome = plan.report.outcomes.iter().find(|outcome| outcome.name == row.name);
                let ends = outcome.is_some_and(|outcome| matches!(outcome.effect, Effect::Replaced | Effect::Dropped));
                let after = system.catalog.get::<Derived>(&row.name).map(|after| after.version);
                assert_eq!(after != Some(row.version), ends, "seed {seed}: {rules}");
            }
            effects.extend(plan.report.outcomes.iter().map(|outcome| format!("{:?}", outcome.effect)));
            moves += plan.moves.len();
        }
        let (dumped, mut fresh) = (dump(&system.catalog), System::default());
        assert!(system.apply(&dumped).commit.writes.is_empty(), "seed {seed}");
        fresh.apply(&dumped);
        assert_eq!(fresh.catalog.all::<Derived>().count(), system.catalog.all::<Derived>().count());
    }
    assert!(effects.len() == 5 && moves > 10, "the histories are too tame: {effects:?}, {moves} moves");
}
