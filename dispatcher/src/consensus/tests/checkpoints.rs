use std::time::Duration;

use epzilla_common::LogIndex;
use epzilla_common::rpc::{Answer, Cause};
use epzilla_model::{Position, codec};
use epzilla_protocol::checkpoint::{Part, ReadPart, fetch};

use super::THREE;
use super::rig::{Rig, SHARD, part_at, wait};

fn without_retention() -> Rig {
    let mut rig = Rig::new(THREE);
    rig.settings.retain = Some(Duration::ZERO);
    rig.start_all();
    rig
}

fn shard_part(rig: &Rig, id: &str, barrier: LogIndex) -> Answer<Vec<u8>> {
    let process = &rig.running[id].process;
    let (caller, address) = (process.member.caller().clone(), process.member.beacon().address);
    let request = ReadPart::whole(barrier, Part::Shard(SHARD));
    process.spawn(async move { fetch(&caller, address, request).await }).map(|fetched| fetched.layers.concat())
}

fn state_machines_agree(rig: &Rig) -> bool {
    let of = |id: &str| {
        rig.running[id].applied.with(|state_machine| (codec::encode(state_machine), state_machine.catalog.clone()))
    };
    THREE.iter().all(|id| of(id) == of("d1"))
}

#[test]
fn a_checkpoint_waits_for_the_accumulator_and_outlives_a_loss_of_power() {
    let mut rig = without_retention();
    let [_node, accumulator] = rig.staff(Position(0));
    let (earlier, later) = (rig.barrier(), rig.barrier());
    wait(|| rig.running.values().all(|it| it.process.member.beacon().vitals.holds == Some(later.index)));
    rig.settle();
    assert!(rig.running.values().all(|it| it.complete().is_none()));
    accumulator.member.set_vitals(|vitals| vitals.position = later.position);
    wait(|| rig.running.values().all(|it| it.complete() == Some(later.index)));

    (0..).zip(THREE).for_each(|(seed, id)| rig.kill(id, seed));
    rig.start_all();
    for id in THREE {
        assert_eq!(rig.running[*id].applied.first_served(), LogIndex(later.index.0 + 1));
        assert_eq!(shard_part(&rig, id, later.index), Ok(part_at(later.index)));
        wait(|| shard_part(&rig, id, earlier.index).is_err_and(|refusal| refusal.cause == Cause::Gone));
    }
    rig.settle();
    wait(|| state_machines_agree(&rig));
}

#[test]
fn a_follower_that_is_behind_the_cut_installs_a_checkpoint() {
    let mut rig = without_retention();
    let staff = rig.staff(Position(u64::MAX));
    rig.settle();
    let follower = rig.followers().remove(0);
    let left_at = rig.running[&follower].next();
    rig.kill(&follower, 0);
    let (_, _, barrier) = (rig.checkpoint(), rig.checkpoint(), rig.checkpoint());
    wait(|| rig.running.values().all(|it| it.consensus.first_kept() > left_at));
    drop(staff);
    for seed in 0..2 {
        rig.start(&follower);
        rig.settle();
        assert_eq!(rig.running[&follower].consensus.first_kept(), LogIndex(barrier.index.0 + 1));
        assert_eq!(shard_part(&rig, &follower, barrier.index), Ok(part_at(barrier.index)));
        wait(|| state_machines_agree(&rig));
        rig.kill(&follower, seed);
    }
}

#[test]
fn disk_use_levels_off() {
    let rig = without_retention();
    let _staff = rig.staff(Position(u64::MAX));
    (0..30).for_each(|_| _ = rig.checkpoint());
    // Each round wrote 8 KiB.
    wait(|| rig.disks.values().all(|disk| disk.used_bytes() < 32 << 10));
    let (consensus, process) = (rig.running["d1"].consensus.clone(), &rig.running["d1"].process);
    let read = process.spawn(async move { consensus.read(LogIndex(1)..LogIndex(2), 1).await });
    assert_eq!(read.unwrap_err().cause, Cause::Gone);
}
