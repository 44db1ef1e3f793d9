use std::collections::BTreeSet;

use epzilla_common::rpc::Cause;

use super::THREE;
use super::rig::{Rig, bulk, wait};
use crate::consensus::messages::Reach;

fn systems(rig: &Rig) -> BTreeSet<Option<epzilla_common::SystemId>> {
    rig.running.values().map(|it| it.process.member.system()).collect()
}

#[test]
fn founders_found_one_system_in_any_order() {
    for [first, second, last] in [["d1", "d2", "d3"], ["d3", "d2", "d1"], ["d3", "d1", "d2"]] {
        let mut rig = Rig::new(THREE);
        rig.start(first);
        rig.start(second);
        wait(|| rig.running[first].process.member.directory().get(&second.into()).is_some());
        assert_eq!(systems(&rig), [None].into());
        rig.start(last);
        rig.settle();
        assert_eq!(systems(&rig).len(), 1);
        assert_eq!(rig.running[last].leadership().voters.len(), 3);
    }
}

#[test]
fn founding_survives_a_crash_at_any_step() {
    for steps in 0.. {
        let mut rig = Rig::new(&["d1"]);
        rig.disks.entry("d1".into()).or_default().halt_after(steps);
        if rig.try_start("d1").is_ok() {
            let first = &rig.running["d1"];
            wait(|| first.leadership().leads || first.process.member.stop_token().is_cancelled());
        }
        let (before, has_led) = (systems(&rig), rig.running.values().any(|it| it.leadership().leads));
        rig.kill("d1", steps);
        rig.start("d1");
        rig.settle();
        assert!(before.iter().flatten().all(|system| systems(&rig).contains(&Some(*system))));
        if has_led {
            return;
        }
    }
}

#[test]
fn a_dispatcher_that_is_no_founder_does_not_start() {
    let error = Rig::new(THREE).try_start("d4").unwrap_err();
    assert!(error.0.contains("`d4` is not among the `founders` (d1, d2, d3)"), "{error}");
}

#[test]
fn a_system_grows_from_one_voter_to_three() {
    let mut rig = Rig::new(&["d2"]);
    rig.start_all();
    let (written, system) = (rig.write(&bulk(10)), systems(&rig));
    rig.kill("d2", 0);
    rig.settings.founders = THREE.iter().map(|&id| id.into()).collect();
    rig.start_all();
    let is_uniform = |it: &super::rig::Dispatcher| {
        it.consensus.0.look(|metrics| metrics.committed_membership_config.membership().get_joint_config().len() == 1)
    };
    wait(|| rig.running.values().all(|it| it.leadership().voters.len() == 3));
    rig.settle();
    wait(|| rig.running.values().all(is_uniform));
    rig.kill("d2", 0);
    assert!(rig.write(&bulk(10)) > written);
    assert_eq!(systems(&rig), system);
}

#[test]
fn a_voter_that_has_lost_its_folder_does_not_count() {
    let mut rig = Rig::new(THREE);
    rig.start_all();
    rig.settle();
    let (leader, [lost, other]) = (rig.leader(), <[String; 2]>::try_from(rig.followers()).unwrap());
    let voter = rig.running[&lost].consensus.0.me.clone();
    rig.kill(&lost, 0);
    rig.disks.remove(&lost);
    rig.start(&lost);
    let (network, process) = (rig.running[&leader].consensus.0.network.clone(), &rig.running[&leader].process);
    wait(|| {
        let (network, to) = (network.clone(), voter.clone());
        let answer = process.spawn(async move { network.call(&to, Reach { to: to.clone() }).await });
        answer.is_err_and(|refusal| refusal.cause == Cause::Foreign)
    });
    rig.kill(&other, 0);
    assert_eq!(rig.running[&leader].propose(bulk(1)).unwrap_err().cause, Cause::Unavailable);
    assert_eq!(rig.running[&lost].consensus.0.log.last(), None);
}
