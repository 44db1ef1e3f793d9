use epzilla_common::LogIndex;
use epzilla_protocol::log::Wanted;
use epzilla_common::rpc::Cause;

use super::{Rig, stream};
use crate::ledger::{Command, MAX_PENDING_MARKS, Outcome};

#[test]
fn only_a_pending_mark_becomes_the_checkpoint_and_makes_room_for_more() {
    let mut rig = Rig::with([stream("s")]);
    let marks: Vec<_> = (0..MAX_PENDING_MARKS).map(|_| rig.mark()).collect();
    assert_eq!(rig.run(Command::Mark).accepted().unwrap_err().cause, Cause::Busy);
    assert!(matches!(rig.complete(&marks[1]), Outcome::Committed(_)));
    assert_eq!(rig.complete(&marks[0]).accepted().unwrap_err().cause, Cause::Conflict);
    assert_eq!(rig.applied.with(|ledger| ledger.pending().to_vec()), marks[2..]);
}

#[test]
fn feeds_reach_back_to_the_checkpoint_before_the_latest() {
    let mut rig = Rig::with([stream("s")]);
    let cause = |rig: &Rig, from| rig.applied.stretch(LogIndex(from), &Wanted::Rejects).err().map(|it| it.cause);
    let first = rig.mark();
    rig.complete(&first);
    assert_eq!((cause(&rig, 0), cause(&rig, 9)), (None, Some(Cause::Unavailable)));
    let second = rig.mark();
    rig.complete(&second);
    assert_eq!((cause(&rig, first.index.0), cause(&rig, first.index.0 + 1)), (Some(Cause::Gone), None));
}

#[test]
fn completing_a_checkpoint_calls_for_no_other() {
    let mut rig = Rig::with([stream("s")]);
    let mark = rig.mark();
    rig.complete(&mark);
    assert_eq!(rig.applied.with(|ledger| ledger.unmarked().entries), 0);
}
