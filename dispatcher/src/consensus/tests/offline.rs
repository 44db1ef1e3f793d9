//! Reading a folder without a dispatcher. `folder/` is as release 0.1.0 wrote it, and is never written again.

use std::path::Path;
use std::time::Duration;

use epzilla_catalog::{Barrier, Shard};
use epzilla_common::LogIndex;
use epzilla_common::host::Host;
use epzilla_model::Position;
use epzilla_protocol::checkpoint::Part;
use epzilla_store::{MemoryDisk, read_only_os_disk};

use super::rig::{Rig, SHARD, part_at, wait};
use crate::consensus::read_intent;
use crate::offline::{Folder, Successor};

/// A stopped dispatcher `d1` with three complete checkpoints, and one more barrier.
fn history(retain: Duration) -> (Rig, Vec<Barrier>) {
    let mut rig = Rig::new(&["d1"]);
    rig.settings.retain = Some(retain);
    rig.start_all();
    let staff = rig.staff(Position(u64::MAX));
    let mut barriers: Vec<_> = (0..3).map(|_| rig.checkpoint()).collect();
    drop(staff);
    barriers.push(rig.barrier());
    let dispatcher = &rig.running["d1"];
    wait(|| !retain.is_zero() || dispatcher.consensus.first_kept() > barriers[1].index);
    let consensus = dispatcher.consensus.clone();
    dispatcher.process.spawn(async move { consensus.0.log.tidy().await.unwrap() });
    rig.running.clear();
    (rig, barriers)
}

fn open(rig: &Rig) -> Folder {
    Folder::open(rig.disks["d1"].mount_read_only()).unwrap()
}

fn barriers_of(folder: &Folder) -> (Option<Barrier>, Vec<Barrier>) {
    let replay = folder.replay().unwrap();
    (replay.start().cloned(), replay.filter_map(|step| step.unwrap().barrier).collect())
}

#[test]
fn a_replay_starts_at_the_beginning_or_at_the_oldest_checkpoint() {
    let (rig, barriers) = history(Duration::MAX);
    assert_eq!(barriers_of(&open(&rig)), (None, barriers));
    let (rig, barriers) = history(Duration::ZERO);
    let folder = open(&rig);
    assert_eq!(barriers_of(&folder), (Some(barriers[1].clone()), barriers[2..].to_vec()));
    assert_eq!(folder.replay_latest().unwrap().start(), Some(&barriers[2]));
    assert_eq!(folder.part(barriers[1].index, Part::Shard(SHARD)).unwrap().concat(), part_at(barriers[1].index));
    assert_eq!(folder.in_doubt().unwrap(), 0);
}

#[test]
fn verify_names_each_damaged_file() {
    let (rig, _) = history(Duration::ZERO);
    let disk = &rig.disks["d1"];
    let verify = || Folder::open(disk.mount_read_only())?.verify();
    assert_eq!(verify().unwrap().parts, 6);
    let is_read =
        |path: &str| ["shard-1", "manifest", "vote", "founding", "committed"].iter().any(|name| path.ends_with(name));
    let mut paths: Vec<_> = disk.files().into_iter().map(|(path, _)| path).collect();
    let segment = paths.iter().find(|path| path.starts_with("log/")).cloned();
    paths.retain(|path| is_read(path));
    for (path, offset) in paths.into_iter().map(|path| (path, 14)).chain(segment.map(|path| (path, 100))) {
        disk.flip_bit(&path, offset, 0);
        assert!(verify().unwrap_err().0.contains(&path), "{path}");
        disk.flip_bit(&path, offset, 0);
    }
}

#[test]
fn a_restored_folder_leads_a_new_system_that_others_join() {
    let (old, barriers) = history(Duration::MAX);
    let (folder, mut rig) = (open(&old), Rig::new(&["d1", "d2"]));
    let restore = |disk: &MemoryDisk, system_name: &str| {
        let mut replay = folder.replay_latest().unwrap();
        replay.by_ref().for_each(|step| _ = step.unwrap());
        let successor = Successor { disk: disk.mount(), system_name: system_name.into(), id: "d2".into() };
        replay.restore(&Host::os(), successor, |barrier, _| Ok(part_at(barrier.index)))
    };
    let label = restore(rig.disks.entry("d2".into()).or_default(), &rig.settings.name).unwrap();
    assert_ne!(label.system, folder.label().system);
    assert!(restore(&rig.disks["d2"], "other").unwrap_err().0.contains("not empty"));
    assert_eq!(Folder::open(rig.disks["d2"].mount_read_only()).unwrap().verify().unwrap().checkpoints, 1);

    rig.start("d2");
    rig.settle();
    rig.start("d1");
    wait(|| rig.running["d1"].leadership().voters.len() == 2);
    let joined = &rig.running["d1"];
    assert_eq!(joined.process.member.system(), label.system);
    assert_eq!(joined.complete(), Some(LogIndex(barriers[3].index.0 + 1)));
    let state =
        joined.applied.with(|state_machine| (state_machine.position(), state_machine.catalog.all::<Shard>().count()));
    assert_eq!(state, (barriers[3].position, 1));
}

#[test]
fn a_folder_that_an_earlier_build_wrote_still_opens() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/consensus/tests/folder");
    let disk = read_only_os_disk(&root);
    let folder = Folder::open(disk.clone()).unwrap();
    assert_eq!(folder.verify().unwrap().checkpoints, 2);
    assert_eq!((barriers_of(&folder).1.len(), folder.in_doubt().unwrap()), (2, 0));
    let intent = read_intent(&*disk).unwrap().unwrap();
    assert_eq!(Some(intent.system), folder.label().system);
}
