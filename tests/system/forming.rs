//! Role binaries that are started by hand find each other.

use std::net::UdpSocket;

use crate::harness::{Process, Signal, System, assert_same_lines, trades, wait_until};

/// Without peers, on a multicast port of its own.
pub fn by_multicast(founders: &str) -> System {
    let port = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    System::with_settings(&format!(
        "name = 'test-{port}'\nreplicas = 1\nfounders = [{founders}]\n[network]\nmulticast = '239.255.74.1:{port}'\n"
    ))
}

fn start_one_by_one(system: &System, ids: &[&str]) -> Vec<Process> {
    let start = |id: &&str| {
        let process = system.start_role(id, if id.starts_with("node") { "--cluster a" } else { "" });
        wait_until("it has started", || !system.read(&format!("run/logs/{id}.log")).is_empty());
        process
    };
    ids.iter().map(start).collect()
}

#[test]
fn the_four_roles_form_a_system_in_any_order() {
    let mut ids = ["nameserver-1", "dispatcher-1", "node-1", "accumulator-1"];
    for round in 0..8 {
        if round % 4 == 0 {
            ids.reverse();
        }
        ids.rotate_left(1);
        let system = by_multicast("'dispatcher-1'");
        let mut processes = start_one_by_one(&system, &ids);
        system.apply(trades::RULES);
        system.send("trades", &trades::events(0..300));
        assert_same_lines(&system.alerts(), &system.alerts_of_run(trades::RULES, 300));
        processes.iter_mut().for_each(|process| assert_eq!(process.stop(Signal::TERM), Some(0), "{ids:?}"));
    }
}

#[test]
fn founders_wait_until_all_have_met() {
    let system = by_multicast("'dispatcher-1', 'dispatcher-2', 'dispatcher-3'");
    let _early = start_one_by_one(&system, &["dispatcher-3", "node-1", "dispatcher-1", "accumulator-1"]);
    system.write("rules.sql", trades::RULES);
    system.attempt("apply rules.sql").expect(2, &["dispatcher-2"]);
    let _late = start_one_by_one(&system, &["dispatcher-2", "nameserver-1"]);
    system.ok("apply rules.sql");
    system.send("trades", &trades::events(0..300));
    assert_same_lines(&system.alerts(), &system.alerts_of_run(trades::RULES, 300));
}

#[test]
fn each_group_elects_another_leader_when_its_own_dies() {
    let system = System::up("--ha --no-restart");
    for role in ["dispatcher", "accumulator"] {
        let old = system.leader(role);
        system.signal(&old, Signal::KILL);
        wait_until("another leads", || system.leader(role) != old);
    }
    system.signal(&system.leader("node"), Signal::KILL);
    wait_until("both clusters have a live leader again", || {
        let nodes: Vec<_> = system.members().into_iter().filter(|member| member["role"] == "node").collect();
        let live = || nodes.iter().filter(|node| node["state"] == "live");
        live().count() == 3 && live().filter(|node| node["leader"] == true).count() == 2
    });
}

#[test]
fn up_restarts_what_dies_and_grows_on_request() {
    let mut system = System::up("");
    system.apply(trades::RULES);
    system.send("trades", &trades::events(0..500));
    system.restart("node-1", Signal::KILL);
    system.stop();

    system.start("--ha --no-restart");
    assert_eq!(system.members().len(), 11);
    system.signal("dispatcher-1", Signal::KILL);
    system.signal("accumulator-1", Signal::KILL);
    system.send("trades", &trades::events(500..1_000));
    assert_same_lines(&system.alerts(), &system.alerts_of_run(trades::RULES, 1_000));
}
