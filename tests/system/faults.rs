//! Processes die, freeze and restart while events flow.

use std::ops::Range;
use std::process::Stdio;

use crate::harness::{Process, Signal, System, assert_same_lines, signal, trades, wait_until};

/// Keeps events flowing while `act` runs, and then compares every alert with those of `run`.
pub fn under_load(system: &System, act: impl FnOnce(&dyn Fn())) {
    const EVENTS: u64 = 200_000;
    system.apply(trades::RULES);
    system.write("flow.jsonl", trades::events(0..EVENTS));
    let mut sending = Process::start(system.client("send trades flow.jsonl --follow --rate 500").stderr(Stdio::null()));
    let mut following = Process::start(&mut system.client("tail --trigger large"));
    let count = || system.status()["streams"][0]["events"].as_u64().unwrap();
    act(&|| {
        let before = count();
        wait_until("more events are taken", || count() > before + 100);
        wait_until("they are processed", || system.attempt("tail --from now --no-follow").status == 0);
    });
    assert_eq!(sending.stop(Signal::TERM), Some(0));

    let alerts = system.alerts();
    let expected = system.alerts_of_run(trades::RULES, count());
    assert_same_lines(&alerts, &expected);
    for alert in expected.iter().filter(|alert| alert.starts_with(r#"{"trigger":"large""#)) {
        assert!(following.line().starts_with(&alert[..alert.len() - 1]), "the subscriber has missed {alert}");
    }
}

fn numbered(role: &str, numbers: Range<u32>) -> impl Iterator<Item = String> {
    numbers.map(move |number| format!("{role}-{number}"))
}

#[test]
fn each_leader_is_killed_under_load() {
    let system = System::with_settings("[log]\ncheckpoint_every = '500ms'\n").started("--ha");
    under_load(&system, |progress| {
        for role in ["dispatcher", "node", "accumulator", "dispatcher"] {
            system.signal(&system.leader(role), Signal::KILL);
            progress();
            system.wait_until_healthy();
        }
    });
}

#[test]
fn each_leader_is_frozen_under_load_and_wakes_up_deposed() {
    let system = System::with_settings("[log]\ncheckpoint_every = '500ms'\n").started("--ha");
    under_load(&system, |progress| {
        let frozen = ["dispatcher", "node", "accumulator"].map(|role| {
            let leader = system.leader(role);
            let pid = system.signal(&leader, Signal::STOP);
            progress();
            wait_until("it is down", || system.members().iter().any(|it| it["id"] == *leader && it["state"] == "down"));
            pid
        });
        frozen.into_iter().for_each(|pid| signal(pid, Signal::CONT));
        progress();
        system.wait_until_healthy();
    });
}

#[test]
fn a_rolling_restart_loses_nothing() {
    let system = System::up("--ha");
    under_load(&system, |progress| {
        let members = numbered("nameserver", 1..3).chain(numbered("dispatcher", 1..4));
        for id in members.chain(numbered("node", 1..5)).chain(numbered("accumulator", 1..3)) {
            system.restart(&id, Signal::TERM);
            system.wait_until_healthy();
            progress();
        }
    });
}
