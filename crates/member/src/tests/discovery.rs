//! Finding each other, joining a system, and being refused.

use super::*;
use crate::Label;
use epzilla_common::SystemId;
use epzilla_protocol::beacon::probe;

fn nodes(count: usize) -> impl Fn(&Directory) -> bool {
    move |directory| directory.live(Role::Node).len() == count
}

/// So rare that only what is sent at once can make a test pass.
fn with_rare_beacons(mut settings: Settings) -> Settings {
    (settings.timing.beacon_every, settings.timing.down_after) = (LIMIT * 2, LIMIT * 8);
    settings
}

async fn start_in(system: u64, settings: &Settings, id: &str, role: Role) -> Running {
    let (disk, system) = (memory_disk(), Some(SystemId(system)));
    Label { system_name: settings.name.clone(), system, role, id: id.into(), folder: 1 }.write(&*disk).unwrap();
    Running::new(open_on(disk, settings, id, role).await, Router::default())
}

#[tokio::test]
async fn members_meet_by_multicast_join_the_founder_and_say_goodbye() {
    let settings = with_rare_beacons(settings(&["d"]));
    let (node, founder) = (start(&settings, "n", Role::Node).await, start(&settings, "d", Role::Dispatcher).await);
    founder.member.found(SystemId(7)).await.unwrap();
    assert_eq!(soon(node.member.joined()).await, SystemId(7));
    assert_eq!(Label::read(&**node.member.disk()).unwrap().unwrap().system, Some(SystemId(7)));
    founder.sees(nodes(1)).await;
    node.stop().await;
    founder.sees(nodes(0)).await;
}

#[tokio::test]
async fn one_seed_is_enough_for_members_and_clients() {
    let mut settings = settings(&["d"]);
    // The seed's own list holds only a socket of this test that never answers.
    let silent = tokio::net::UdpSocket::bind("127.0.0.1:0").await.unwrap();
    settings.network.peers = vec![silent.local_addr().unwrap().to_string()];
    let refusal = probe(&Host::os(), &settings, Duration::from_millis(20)).await.unwrap_err();
    assert!(refusal.message.contains(&settings.network.peers[0]), "{refusal}");

    let seed = start(&settings, "seed", Role::Node).await;
    silent.send_to(b"EPZU garbage", seed.member.beacon().address).await.unwrap();
    settings.network.peers = vec![seed.member.beacon().address.to_string()];
    let (node, names) = (start(&settings, "n", Role::Node).await, start(&settings, "ns", Role::NameServer).await);
    names.sees(nodes(2)).await;
    seed.sees(|directory| directory.all().len() == 3).await;
    let found = probe(&Host::os(), &settings, LIMIT).await.unwrap();
    assert!(found.contains(&names.member.beacon()), "{found:?}");
    drop(seed);
    node.sees(nodes(1)).await;
    assert_eq!(node.member.directory().live(Role::NameServer).len(), 1);
}

#[tokio::test]
async fn a_second_process_with_one_id_stops_and_the_first_goes_on() {
    let settings = with_rare_beacons(settings(&["d"]));
    let (first, witness) = (start(&settings, "n", Role::Node).await, start(&settings, "w", Role::Accumulator).await);
    witness.sees(nodes(1)).await;
    let failure = start(&settings, "n", Role::Node).await.failure().await;
    assert!(failure.contains(&format!("in use by a running node at {}", first.member.beacon().address)), "{failure}");
    assert_eq!(witness.member.directory().live(Role::Node), [first.member.beacon()]);
    first.stop().await;
}

#[tokio::test]
async fn a_folder_of_a_namesake_system_stops_only_its_own_member() {
    let settings = settings(&["d1", "d2", "d3"]);
    let first = start_in(1, &settings, "d1", Role::Dispatcher).await;
    let second = start_in(1, &settings, "d2", Role::Dispatcher).await;
    let node = start_in(1, &settings, "n1", Role::Node).await;
    node.sees(|directory| directory.live(Role::Dispatcher).len() == 2).await;
    for (id, role) in [("d3", Role::Dispatcher), ("n2", Role::Node)] {
        let failure = start_in(2, &settings, id, role).await.failure().await;
        assert!(failure.contains("belongs to another system"), "{failure}");
        assert!(node.member.directory().get(&id.into()).is_none());
    }
    for member in [first, second, node] {
        member.stop().await;
    }
}

#[tokio::test]
async fn a_task_that_panics_stops_the_member() {
    let running = start(&settings(&["d"]), "n", Role::Node).await;
    running.member.spawn(async { panic!("out of cheese") });
    assert_eq!(running.failure().await, "internal error: out of cheese");
}
