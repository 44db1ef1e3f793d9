//! Hosts in network namespaces of the test's own, and a small file system. They need root, iproute2 and nftables.

use std::fs;
use std::process::Command;

use crate::faults::under_load;
use crate::harness::{Process, System, assert_same_lines, trades, wait_until};

const MEMBERS: [&[&str]; 3] = [
    &["dispatcher-1", "nameserver-1", "node-1", "accumulator-1"],
    &["dispatcher-2", "nameserver-2", "node-2"],
    &["dispatcher-3", "node-3", "accumulator-2"],
];
const CLIENTS: usize = MEMBERS.len();

#[track_caller]
fn shell(script: &str) {
    assert!(Command::new("sh").args(["-ec", script]).status().unwrap().success(), "{script}");
}

/// Undoes its script's work when it is dropped.
struct Undo(String);

impl Drop for Undo {
    fn drop(&mut self) {
        _ = Command::new("sh").args(["-c", &self.0]).status();
    }
}

fn namespace(host: impl std::fmt::Display) -> String {
    format!("epzilla-{}-{host}", std::process::id())
}

/// The hosts are 10.74.0.1 and up, on a bridge that has no way out.
fn network() -> Undo {
    let (hub, hosts) = (namespace("hub"), (0..=CLIENTS).map(namespace));
    let undo = Undo(hosts.clone().chain([hub.clone()]).map(|name| format!("ip netns delete {name};")).collect());
    shell(&format!("ip netns add {hub}; ip -n {hub} link add name lan up type bridge mcast_snooping 0"));
    for (number, host) in (1..).zip(hosts) {
        shell(&format!(
            "ip netns add {host}
             ip -n {hub} link add name port{number} master lan up type veth peer name eth0 netns {host}
             ip -n {host} address add 10.74.0.{number}/24 dev eth0
             ip -n {host} link set eth0 up; ip -n {host} link set lo up"
        ));
    }
    undo
}

/// Drops all that comes in, goes out, or both.
fn cut_off(host: usize, hooks: &[&str]) -> Undo {
    let nft = format!("ip netns exec {} nft", namespace(host));
    let chain = |hook: &&str| {
        let side = if *hook == "input" { "iif" } else { "oif" };
        format!("chain {hook} {{ type filter hook {hook} priority 0; {side} eth0 drop; }};")
    };
    shell(&format!("{nft} 'table inet cut {{ {} }}'", hooks.iter().map(chain).collect::<String>()));
    Undo(format!("{nft} delete table inet cut"))
}

#[test]
#[ignore = "needs root"]
fn hosts_find_each_other_by_multicast_and_outlast_partitions() {
    let _network = network();
    let mut system = System::with_settings(
        "name = 'lan'\nreplicas = 2\nfounders = ['dispatcher-1', 'dispatcher-2', 'dispatcher-3']
         [network]\naddress = '10.74.0.0/24'
         [security]\ncredentials = '../keys/member.toml'
         [log]\ncheckpoint_every = '1s'",
    );
    system.run("keys keys").expect(0, &[]);
    let mut processes: Vec<Process> = Vec::new();
    for (host, ids) in MEMBERS.iter().enumerate() {
        system.namespace = Some(namespace(host));
        processes.extend(
            ids.iter().map(|id| system.start_role(id, if id.starts_with("node") { "--cluster a" } else { "" })),
        );
    }
    system.namespace = Some(namespace(CLIENTS));
    under_load(&system, |progress| {
        for hooks in [&["input", "output"][..], &["input"], &["output"]] {
            system.wait_until_healthy();
            let leader = system.leader("dispatcher");
            let partition = cut_off(MEMBERS.iter().position(|ids| ids[0] == leader).unwrap(), hooks);
            progress();
            wait_until("another leads", || system.leader("dispatcher") != leader);
            progress();
            drop(partition);
        }
        system.wait_until_healthy();
    });
}

#[test]
#[ignore = "needs root"]
fn a_full_disk_refuses_events_and_takes_them_again_when_there_is_room() {
    let mut system = System::with_settings("[log]\nsegment_size = '1 MiB'\n");
    let disk = system.path("run/dispatcher-1").display().to_string();
    shell(&format!("mkdir '{disk}'; mount -t tmpfs -o size=4m tmpfs '{disk}'"));
    let _mounted = Undo(format!("umount --lazy '{disk}'"));
    system.start("--no-restart");
    system.apply(trades::RULES);
    fs::write(format!("{disk}/ballast"), vec![0; 4 << 20]).unwrap_err();

    let mut sent = 0;
    system.write("some.jsonl", trades::events(0..20));
    while system.attempt("send trades some.jsonl --patience 1").status == 0 {
        sent += 20;
        system.write("some.jsonl", trades::events(sent..sent + 20));
    }
    system.write("more.jsonl", trades::events(sent..2_000));
    system.attempt("send trades more.jsonl --patience 1").expect(2, &["the disk of dispatcher-1 is full"]);
    assert!(system.ok("status").stdout.contains("the disk of dispatcher-1 is full"));
    system.apply("CREATE TABLE control (k INT PRIMARY KEY);");

    fs::remove_file(format!("{disk}/ballast")).unwrap();
    system.ok("send trades more.jsonl");
    assert_same_lines(&system.alerts(), &system.alerts_of_run(trades::RULES, 2_000));
    system.wait_until_healthy();
    system.stop();
}
