use epzilla_catalog::Input;
use epzilla_common::rpc::Cause;
use epzilla_model::{DAY, Digest, Position};
use epzilla_protocol::ingest::WINDOW;

use super::{Rig, stream};
use crate::state_machine::producers::{FORGET_AFTER, LONGEST_STEP};
use crate::state_machine::{Command, Outcome, Receipt};

fn cause(outcome: Outcome) -> Cause {
    outcome.accepted().unwrap_err().cause
}

#[test]
fn a_repeated_batch_gets_the_same_answer_and_no_position() {
    let mut rig = Rig::with([stream("s")]);
    let first = rig.send("s", &[20, 3, 21]);
    assert!(matches!(first, Outcome::Acknowledged(Receipt::Taken { accepted: 3, late: 1, .. })));
    rig.send("s", &[30]);
    assert_eq!(rig.run(rig.batch("s", 0, &[20, 3, 21])), first);
    assert_eq!((rig.position(), rig.stream("s").clock.events), (Position(1 + 4 + 2), 4));
}

#[test]
fn a_gap_is_refused_and_uses_no_number() {
    let mut rig = Rig::with([stream("s")]);
    assert_eq!(cause(rig.run(rig.batch("s", 1, &[1]))), Cause::Conflict);
    rig.send("s", &[1]);
    assert_eq!(cause(rig.run(rig.batch("s", 2, &[1]))), Cause::Conflict);
    assert!(matches!(rig.run(rig.batch("s", 1, &[1])), Outcome::Acknowledged(_)));
}

#[test]
fn a_batch_that_was_decoded_against_another_version_keeps_its_number() {
    let mut rig = Rig::with([stream("s")]);
    let stale = rig.batch("s", 0, &[1]);
    rig.define(Input { version: Digest::of(&"wider"), ..stream("s") });
    assert_eq!(rig.run(stale), Outcome::Outdated);
    assert!(matches!(rig.run(rig.batch("s", 0, &[1])), Outcome::Acknowledged(_)));
}

#[test]
fn a_producer_is_forgotten_after_a_day_of_the_log_but_not_by_a_jump_of_the_clock() {
    let mut rig = Rig::with([stream("s")]);
    (0..WINDOW).for_each(|_| _ = rig.send("s", &[1]));
    rig.now = rig.now.plus(400 * DAY);
    assert!(matches!(rig.send("s", &[1]), Outcome::Acknowledged(_)));
    for _ in 0..FORGET_AFTER / LONGEST_STEP {
        rig.now = rig.now.plus(LONGEST_STEP);
        rig.run(Command::Idle([].into()));
    }
    assert_eq!(cause(rig.run(rig.batch("s", WINDOW as u64 + 1, &[1]))), Cause::Gone);
}
