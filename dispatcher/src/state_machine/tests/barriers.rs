use epzilla_common::LogIndex;
use epzilla_common::rpc::Cause;
use epzilla_protocol::log::Wanted;

use super::{Rig, stream};
use crate::state_machine::{Command, MAX_PENDING_BARRIERS, Outcome};

#[test]
fn only_a_pending_barrier_becomes_the_checkpoint_and_makes_room_for_more() {
    let mut rig = Rig::with([stream("s")]);
    let barriers: Vec<_> = (0..MAX_PENDING_BARRIERS).map(|_| rig.barrier()).collect();
    assert_eq!(rig.run(Command::Barrier).accepted().unwrap_err().cause, Cause::Busy);
    assert!(matches!(rig.complete(&barriers[1]), Outcome::Committed(_)));
    assert_eq!(rig.complete(&barriers[0]).accepted().unwrap_err().cause, Cause::Conflict);
    assert_eq!(rig.applied.with(|state_machine| state_machine.pending().to_vec()), barriers[2..]);
}

#[test]
fn feeds_reach_back_to_the_checkpoint_before_the_latest() {
    let mut rig = Rig::with([stream("s")]);
    let cause = |rig: &Rig, from| rig.applied.plan_page(LogIndex(from), &Wanted::Rejects).err().map(|it| it.cause);
    let first = rig.barrier();
    rig.complete(&first);
    assert_eq!((cause(&rig, 0), cause(&rig, 9)), (None, Some(Cause::Unavailable)));
    let second = rig.barrier();
    rig.complete(&second);
    assert_eq!((cause(&rig, first.index.0), cause(&rig, first.index.0 + 1)), (Some(Cause::Gone), None));
}

#[test]
fn completing_a_checkpoint_calls_for_no_other() {
    let mut rig = Rig::with([stream("s")]);
    let barrier = rig.barrier();
    rig.complete(&barrier);
    assert_eq!(rig.applied.with(|state_machine| state_machine.since_barrier().entries), 0);
}
