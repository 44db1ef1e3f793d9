//! Definitions whose state is elsewhere.

use epzilla_catalog::Versions;
use epzilla_engine::StateLayer;
use epzilla_model::{Name, Position, SlotRange};

use super::{rules, total};
use crate::compute::part::{Notes, Parts, seal};
use crate::compute::{Compute, Scope};
use crate::testing::{Log, drain};

#[test]
fn the_events_of_one_that_a_checkpoint_may_bring_back_are_asked_for() {
    let mut log = Log::new(1);
    log.apply(&rules(&[])).send("b", &[(1, 0, 1)]).apply(&rules(&[&total("TRIGGER", "t1", "b")]));
    let mut compute = Compute::start(Scope::All, None).unwrap();
    compute.feed(log.steps.clone(), log.end());
    drain(&mut compute);
    compute.warm(None).unwrap();
    assert!(compute.is_absent(&Name::new("t1")));
    assert!(compute.streams().contains(&Name::new("b")));
}

#[test]
fn an_apply_is_undecided_until_its_warm_up_is_done() {
    let mut log = Log::new(1);
    let at = log.apply(&rules(&[])).send("b", &[(1, 0, 1)]).end();
    log.apply(&rules(&[&total("TRIGGER", "t1", "b")]));
    let mut compute = Compute::start(Scope::All, None).unwrap();
    compute.feed(log.steps.clone(), log.end());
    drain(&mut compute);
    assert_eq!((compute.position(), compute.warm_up_ahead()), (log.end(), Some(at)));
    compute.warm(None).unwrap();
    assert_eq!(compute.warm_up_ahead(), None);
}

#[test]
fn a_shard_has_what_it_has_even_if_a_run_lacks_it() {
    let versions = |names: &[&str]| Versions::from_iter(names.iter().map(|name| (Name::new(name), 1)));
    let part = |absent, supplies| {
        let notes = Notes { absent: versions(absent), supplies: versions(supplies), ..Notes::default() };
        vec![seal(Position(0), SlotRange::ALL, StateLayer { pieces: Vec::new(), carried: [].into() }, notes)]
    };
    let (shard, run) = (part(&["away"], &[]), part(&["home"], &["away"]));
    let had = |parts| {
        let parts = Parts::open(parts, Position(0), SlotRange::ALL).unwrap();
        ["home", "away"].map(|name| !parts.slots_with(&Name::new(name), 1, SlotRange::ALL).is_empty())
    };
    assert_eq!(had(vec![shard.clone(), run.clone()]), [true, true]);
    assert_eq!(had(vec![shard]), [true, false]);
    assert_eq!(had(vec![run]), [false, true]);
}
