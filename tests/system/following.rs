//! `send --follow`, whose place is stored with the events.

use std::fs::{self, File};
use std::ops::Range;

use crate::harness::{Process, Signal, System, wait_until};

const RULES: &str = "CREATE STREAM e (n BIGINT NOT NULL); CREATE TRIGGER each AS SELECT n FROM e;";

fn lines(numbers: Range<u64>) -> String {
    numbers.map(|n| format!("{{\"n\":{n}}}\n")).collect()
}

fn follow(system: &System, flags: &str) -> Process {
    let errors = File::options().create(true).append(true).open(system.path("errors")).unwrap();
    Process::start(system.client(&format!("send e --follow {flags}")).stderr(errors))
}

#[track_caller]
fn assert_each_once(system: &System, count: u64) {
    system.until_events(count);
    let mut numbers = Vec::from_iter(system.column("each", "n").split(' ').map(|n| n.parse::<u64>().unwrap()));
    numbers.sort_unstable();
    assert!(numbers.into_iter().eq(0..count));
}

#[test]
fn no_kill_of_the_sender_or_the_leader_and_no_rotation_repeats_or_skips_a_line() {
    let system = System::up("--ha");
    system.apply(RULES);
    for round in 0..5 {
        system.append("app.log", &lines(round * 2_000..(round + 1) * 2_000));
        let (before, mut sender) = (system.events(), follow(&system, "app.log --rate 2000"));
        wait_until("it is under way", || system.events() > before + 100);
        match round {
            1 => system.restart(&system.leader("dispatcher"), Signal::KILL),
            2 => fs::rename(system.path("app.log"), system.path("app.log.2")).unwrap(),
            _ => {}
        }
        sender.stop(Signal::KILL);
        if round == 3 {
            fs::copy(system.path("app.log"), system.path("app.log.1")).unwrap();
            system.write("app.log", "");
        }
    }
    let mut sender = follow(&system, "app.log");
    system.until_events(10_000);
    assert_eq!(sender.stop(Signal::TERM), Some(0));
    assert_each_once(&system, 10_000);
}

#[test]
fn a_pattern_takes_new_files_rejects_show_at_once_and_two_senders_send_each_line_once() {
    let mut system = System::up("");
    system.apply(RULES);
    fs::create_dir(system.path("logs")).unwrap();
    let senders = [(); 2].map(|()| follow(&system, "logs/*.log"));
    wait_until("it says that it waits", || {
        system.read("errors").matches("no file matches logs/*.log yet").count() == 2
    });
    system.append("logs/a.log", &format!("{}{{\"n\": \"x\"}}\n", lines(0..3)));
    system.append("logs/other.txt", &lines(100..103));
    wait_until("the reject is shown", || system.read("errors").contains("reject (malformed): logs/a.log:4: "));
    for part in 1..20 {
        system.append(["logs/a.log", "logs/b.log"][part as usize % 2], &lines(part * 3..(part + 1) * 3));
        system.until_events((part + 1) * 3);
    }
    drop(senders);

    system.kill_everything();
    system.start("");
    system.append("logs/b.log", &lines(60..61));
    let _sender = follow(&system, "logs/a.log logs/b.log");
    assert_each_once(&system, 61);
    assert_eq!(system.status()["streams"][0]["rejects"], 1);
    system.attempt("send e --follow logs/c.log").expect(2, &["logs/c.log"]);
}
