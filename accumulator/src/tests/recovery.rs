//! Crashes, full disks, eviction, copying and restoring.

use epzilla_member::Label;
use epzilla_model::Time;

use super::*;
use crate::RestoredLog;

#[tokio::test]
async fn after_a_crash_it_goes_on_from_what_it_announced() {
    let (rig, device) = (Rig::new().await, MemoryDisk::default());
    for seed in 0..5 {
        let running = rig.start("a1", &device);
        rig.checkpoint("a1").await;
        let count = rig.expected(|_| true).len() as u64;
        rig.world.send_modify(|world| world.history.add_burst(400, 2_000));
        rig.read("a1", &request(after(count))).await.unwrap();
        running.stop().await;
        device.crash(seed);
    }
    let _running = rig.start("a1", &device);
    rig.has_all_alerts("a1").await;
}

#[tokio::test]
async fn a_failed_sync_stops_it() {
    let (rig, device) = (Rig::new().await, MemoryDisk::default());
    let running = rig.start("a1", &device);
    rig.checkpoint("a1").await;
    device.fail_syncs(true);
    rig.add_events(5);
    assert!(running.task.await.unwrap().unwrap_err().0.contains("failed to sync"));
}

#[tokio::test]
async fn one_with_a_full_disk_is_evicted_and_returns_when_there_is_room() {
    let (rig, device) = (Rig::new().await, MemoryDisk::default());
    let _running = [rig.start("a1", &MemoryDisk::default()), rig.start("a2", &device)];
    rig.has_in_sync(&["a1", "a2"]).await;
    device.set_capacity(Some(device.used_bytes()));
    rig.add_events(200);
    rig.has_in_sync(&["a1"]).await;
    rig.announces("a2", |vitals| !vitals.is_serving).await;
    assert_eq!(rig.ask("a2", &request(Start::Oldest)).await.unwrap_err().cause, Cause::Unavailable);
    rig.world.send_modify(|world| world.oldest_output = world.history.end);
    device.set_capacity(None);
    rig.has_in_sync(&["a1", "a2"]).await;
    rig.has_all_alerts("a2").await;
}

#[tokio::test]
async fn one_that_returns_too_late_or_without_its_folder_copies_from_a_peer() {
    let (rig, device) = (Rig::new().await, MemoryDisk::default());
    let (_stays, mut leaves) = (rig.start("a1", &MemoryDisk::default()), rig.start("a2", &device));
    for device in [device, MemoryDisk::default()] {
        rig.has_in_sync(&["a1", "a2"]).await;
        leaves.stop().await;
        rig.has_in_sync(&["a1"]).await;
        rig.world.send_modify(|world| world.history.add_burst(500, 2_000));
        rig.checkpoint("a1").await;
        rig.add_events(20);
        leaves = rig.start("a2", &device);
        rig.has_all_alerts("a2").await;
    }
}

#[tokio::test]
async fn a_copy_starts_at_the_peers_oldest_page_if_need_be() {
    let mut rig = Rig::new().await;
    let keeps_all = std::mem::replace(&mut rig.settings.retain_bytes, 20_000);
    let _first = rig.start("a1", &MemoryDisk::default());
    rig.add_events(1_000);
    rig.checkpoint("a1").await;
    eventually(async || rig.read("a1", &request(after(0))).await.err()).await;
    rig.settings.retain_bytes = keeps_all;
    let _second = rig.start("a2", &MemoryDisk::default());
    rig.has_in_sync(&["a1", "a2"]).await;
    rig.add_events(10);
    let kept = rig.read_all("a2", request(Start::Oldest)).await;
    assert!(!kept.is_empty() && rig.expected(|item| !item.is_reject()).ends_with(&kept));
    assert_eq!(rig.read("a2", &request(after(0))).await.unwrap_err().cause, Cause::Gone);
}

#[tokio::test]
async fn a_restored_system_goes_on_from_its_restored_log() {
    let (rig, device) = (Rig::new().await, MemoryDisk::default());
    rig.world.send_modify(|world| {
        world.history.add_burst(300, 2_000);
        let (barrier, mut restored) =
            (world.history.add_barrier(), RestoredLog::new(device.mount(), Host::os().now()).unwrap());
        restored.append(world.history.records()).and_then(|()| restored.finish(&barrier)).unwrap();
        (world.oldest_entry, world.oldest_output) = (world.history.next, barrier.position);
        world.catalog.write(&[Write::Put(Checkpoint(barrier).into_record())]);
    });
    assert!(RestoredLog::new(device.mount(), Time(0)).is_err());
    let (system_name, role) = (rig.settings.name.clone(), Role::Accumulator);
    Label { system_name, system: Some(SYSTEM), role, id: "a1".into(), folder: 1 }.write(&*device.mount()).unwrap();
    rig.add_events(20);

    // Until the restored one is there, nobody has what the other lacks.
    let _empty = rig.start("a2", &MemoryDisk::default());
    rig.announces("a2", |_| true).await;
    assert_eq!(rig.ask("a2", &request(after(0))).await.unwrap_err().cause, Cause::Unavailable);
    let _restored = rig.start("a1", &device);
    rig.has_all_alerts("a1").await;
    rig.has_all_alerts("a2").await;
}
