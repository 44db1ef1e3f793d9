use epzilla_common::LogIndex;
use epzilla_common::rpc::Cause;

use super::THREE;
use super::rig::{Rig, bulk, wait};

fn three() -> Rig {
    let mut rig = Rig::new(THREE);
    rig.start_all();
    rig.settle();
    rig
}

/// The sizes of the entries before `end`.
fn sizes(rig: &Rig, id: &str, end: LogIndex) -> Vec<u64> {
    let consensus = rig.running[id].consensus.clone();
    let entries = rig.running[id].process.spawn(async move { consensus.read(LogIndex(0)..end, usize::MAX).await });
    entries.unwrap().iter().map(|entry| entry.as_ref().map_or(0, |entry| entry.bytes())).collect()
}

#[test]
fn each_killed_leader_is_replaced_and_nothing_is_lost() {
    let mut rig = three();
    for seed in 0..4 {
        let end = rig.write(&bulk(100 + seed as usize));
        let old = rig.leader();
        let (before, epoch) = (sizes(&rig, &old, end), rig.running[&old].leadership().epoch);
        rig.kill(&old, seed);
        rig.write(&bulk(1));
        assert!(rig.running[&rig.leader()].leadership().epoch > epoch);
        rig.start(&old);
        rig.settle();
        assert!(THREE.iter().all(|id| sizes(&rig, id, end) == before));
    }
}

#[test]
fn a_frozen_leader_is_replaced_and_then_follows() {
    let rig = three();
    let old = rig.leader();
    let frozen = rig.running[&old].process.freeze();
    wait(|| rig.leader() != old);
    let end = rig.write(&bulk(1));
    drop(frozen);
    wait(|| rig.running[&old].next() >= end && !rig.running[&old].leadership().leads);
    assert_ne!(rig.running[&old].leadership().leader, Some(old.as_str().into()));
}

#[test]
fn a_follower_that_returns_deposes_nobody() {
    let mut rig = three();
    let (leader, follower) = (rig.leader(), rig.followers().remove(0));
    let before = rig.running[&leader].leadership();
    let frozen = rig.running[&follower].process.freeze();
    let directory = rig.running[&leader].process.member.directory();
    wait(|| directory.get(&follower.as_str().into()).is_some_and(|it| !it.is_live));
    drop(frozen);
    rig.settle();
    rig.kill(&follower, 0);
    rig.start(&follower);
    rig.settle();
    assert_eq!(rig.running[&leader].leadership(), before);
}

#[test]
fn a_leader_without_a_majority_says_so_until_it_has_one_again() {
    let rig = three();
    let leader = &rig.running[&rig.leader()];
    let frozen: Vec<_> = rig.followers().iter().map(|id| rig.running[id].process.freeze()).collect();
    assert_eq!(leader.propose(bulk(1)).unwrap_err().cause, Cause::Unavailable);
    wait(|| !leader.process.member.beacon().vitals.leads && leader.leadership().leader.is_none());
    let consensus = leader.consensus.clone();
    assert_eq!(
        leader.process.spawn(async move { consensus.read_index().await }).unwrap_err().cause,
        Cause::Unavailable
    );
    drop(frozen);
    rig.settle();
}

#[test]
fn proposals_under_way_together_keep_their_order() {
    let rig = three();
    let leader = &rig.running[&rig.leader()];
    let (consensus, first) = (leader.consensus.clone(), leader.next().0 as usize);
    leader.process.spawn(async move {
        let mut outcomes = Vec::new();
        for bytes in 0..500 {
            outcomes.push(consensus.propose(bulk(bytes)).await);
            tokio::task::yield_now().await;
        }
        futures::future::try_join_all(outcomes).await.unwrap();
        consensus.read_index().await.unwrap();
    });
    let end = leader.next();
    wait(|| rig.running.values().all(|it| it.next() >= end));
    let expected: Vec<u64> = (0..500).map(|bytes| bulk(bytes).bytes()).collect();
    assert!(THREE.iter().all(|id| sizes(&rig, id, end)[first..] == expected));
}

#[test]
fn the_largest_entry_reaches_every_voter() {
    let rig = three();
    let end = rig.write(&bulk(64 << 20));
    wait(|| rig.running.values().all(|it| it.next() >= end));
}
