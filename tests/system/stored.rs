//! What release 0.1.0 stored opens whole, and what this release stores outlives its planner.
//!
//! `tests/fixtures/release-0.1.0/README.md` says what that system holds.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::Value;

use crate::harness::web::{Ask, Hook, Web};
use crate::harness::{System, assert_same_lines, trades, wait_until};
use crate::sandbox::{Finished, json_lines};

const ALERTS_AT_THE_STOP: usize = 568;
const OTHER_PLANNER: (&str, &str) = ("EPZILLA_FAULT_PLANNER", "1");

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/release-0.1.0").join(name)
}

fn released_lines(name: &str) -> Vec<String> {
    fs::read_to_string(fixture(name)).unwrap().lines().map(Into::into).collect()
}

fn copy(from: &Path, to: &Path) {
    for entry in walkdir::WalkDir::new(from).into_iter().flatten() {
        let target = to.join(entry.path().strip_prefix(from).unwrap());
        if entry.file_type().is_dir() { fs::create_dir_all(target) } else { fs::copy(entry.path(), target).map(drop) }
            .unwrap();
    }
}

/// A copy of the released system, not yet started.
pub struct Released {
    pub system: System,
    pager: Hook,
    /// All copies have one system id and ask for the same ports, so they take turns.
    _turn: MutexGuard<'static, ()>,
}

impl Released {
    pub fn copy() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut system, pager) = (System::with_settings(""), Hook::start());
        copy(&fixture(""), &system.path(""));
        system.environment.push(("EPZILLA_SECRET_PAGER", pager.url.clone().leak()));
        Self { system, pager, _turn: turn }
    }

    /// With their cursors.
    fn tail(&self, flags: &str) -> Vec<String> {
        self.system.ok(&format!("tail --no-follow --from start {flags}")).stdout.lines().map(Into::into).collect()
    }

    fn go_on(&self) {
        for stream in ["s0", "s1"] {
            let mut send = self.system.client(&format!("send {stream} {stream}.jsonl"));
            Finished::of(send.current_dir(self.system.path("next"))).expect(0, &[]);
        }
        for stream in ["s0", "s1"] {
            self.system.ok(&format!("advance 2026-03-02 --stream {stream}"));
        }
    }

    /// Applying the live rules changes nothing, and the rest of the events give what the release gave.
    fn assert_goes_on_as_released(&self) {
        assert!(self.system.ok("apply rules/live.sql").stdout.ends_with("\n28 unchanged\n"));
        self.go_on();
        assert_same_lines(&self.tail(""), &released_lines("alerts.jsonl"));
        assert_same_lines(&self.tail("--rejects"), &released_lines("rejects.jsonl"));
        let paged = released_lines("paged.jsonl");
        wait_until("the sink has delivered the rest", || self.pager.taken().len() >= paged.len());
        assert_same_lines(&self.pager.taken(), &paged);
    }
}

fn without_cursors(lines: &[String]) -> Vec<String> {
    lines.iter().map(|line| format!("{}}}", line.rsplit_once(",\"cursor\":").unwrap().0)).collect()
}

fn replayed(system: &System, flags: &str) -> Vec<String> {
    system.run(&format!("replay {flags}")).expect(0, &[]).stdout.lines().map(Into::into).collect()
}

#[test]
fn a_stored_system_resumes_with_its_alerts_and_open_windows() {
    let mut system = System::with_settings("");
    copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("system/fixtures/run"), &system.path("run"));
    system.run("replay run/dispatcher-1 --verify").expect(0, &[]);
    system.start("");
    system.send("trades", &trades::events(150..5_000));
    assert_same_lines(&system.alerts(), &system.alerts_of_run(trades::RULES, 5_000));
    assert!(system.ok("tail --no-follow --rejects").stdout.contains("many"));
}

#[test]
fn the_released_system_resumes_with_its_alerts_cursors_state_and_sink() {
    let (mut released, alerts) = (Released::copy(), released_lines("alerts.jsonl"));
    released.system.start("");
    assert_same_lines(&released.tail(""), &alerts[..ALERTS_AT_THE_STOP]);
    let cursor = json_lines(&alerts[499])[0]["cursor"].as_str().unwrap().to_owned();
    let rest = released.system.ok(&format!("tail --no-follow --from {cursor}")).stdout;
    assert_eq!(rest.lines().collect::<Vec<_>>(), alerts[500..ALERTS_AT_THE_STOP]);

    // Neither a table's first rows nor a request with a known key is taken again.
    let first = released.system.read("rules/1-first.sql");
    released.system.write("tables.sql", first.split_once("CREATE STREAM").unwrap().0);
    assert!(released.system.ok("apply tables.sql").stdout.ends_with("\n2 unchanged\n"));
    let again = Web::of(&released.system).post("/v1/streams/plain/events", "{\"ip\":\"10.0.0.3\"}\n");
    again.header("Idempotency-Key", "once").header("Content-Type", "application/x-ndjson").expect(200);

    released.assert_goes_on_as_released();
    let leader = released.system.leader("dispatcher");
    assert_same_lines(&replayed(&released.system, &format!("run/{leader}")), &without_cursors(&alerts));
}

#[test]
fn replay_reads_and_restores_the_released_folder() {
    let (mut released, alerts) = (Released::copy(), without_cursors(&released_lines("alerts.jsonl")));
    let system = &mut released.system;
    fs::rename(system.path("run"), system.path("old")).unwrap();
    system.run("replay old/dispatcher-2 --verify").expect(0, &[]);
    assert_same_lines(&replayed(system, "old/dispatcher-2"), &alerts[..ALERTS_AT_THE_STOP]);
    assert_eq!(replayed(system, "old/dispatcher-2 --triggers"), released_lines("rules/live.sql"));

    system.run("replay old/dispatcher-2 --restore run").expect(0, &[]);
    system.start("");
    released.go_on();
    assert_same_lines(&released.system.alerts(), &alerts);
}

#[test]
fn stored_triggers_go_on_under_a_planner_that_makes_other_plans() {
    let mut released = Released::copy();
    let system = &mut released.system;
    let explain = |planner: &[(&str, &str)]| system.command("explain rules/live.sql").envs(planner.to_vec()).output();
    assert_ne!(explain(&[]).unwrap().stdout, explain(&[OTHER_PLANNER]).unwrap().stdout);

    // The first start stores the plans, and a checkpoint then has them.
    system.write("run/epzilla.toml", system.read("run/epzilla.toml").replace("'1 day'", "'200ms'"));
    released.pager.refuse(Some("503 Service Unavailable"));
    system.start("");
    let has_stored = |number| system.read(&format!("run/logs/dispatcher-{number}.log")).contains("stored the plans");
    wait_until("the plans are stored", || (1..=3).any(has_stored));
    system.wait_for_checkpoint();
    system.stop();

    released.pager.refuse(None);
    system.environment.push(OTHER_PLANNER);
    system.start("");
    system.apply(
        "CREATE TRIGGER newer AS SELECT k, count(*) FROM TUMBLE(tumbled, ts, INTERVAL '1' DAY)
         GROUP BY window_end, k HAVING min(total) < 0",
    );
    released.assert_goes_on_as_released();
}

#[test]
fn what_cannot_be_restored_is_named_and_all_else_goes_on() {
    let mut released = Released::copy();
    let replay = Finished::of(released.system.command("replay run/dispatcher-1").envs([OTHER_PLANNER]));
    assert!(replay.expect(1, &["`absent` is left out"]).stdout.contains("looked_up"));
    released.system.environment.push(OTHER_PLANNER);
    released.system.start("");
    let system = &released.system;
    let stopped = || -> Vec<String> {
        let triggers = system.status()["triggers"].as_array().unwrap().clone();
        let name = |trigger: &Value| trigger["name"].as_str().unwrap().into();
        triggers.iter().filter(|trigger| trigger["quarantined"] == true).map(name).collect()
    };
    wait_until("the triggers with state are stopped", || stopped().len() == 13);
    assert!(system.ok("status").stdout.contains("`absent` is stopped, because it cannot be restored"));
    assert!(released.tail("--rejects --trigger overall").concat().contains("cannot be restored"));

    released.go_on();
    let stopped_names = stopped();
    let runs = |line: &String| !stopped_names.iter().any(|name| json_lines(line)[0]["trigger"] == **name);
    let mut expected = without_cursors(&released_lines("alerts.jsonl"));
    expected.extract_if(ALERTS_AT_THE_STOP.., |line| !runs(line)).for_each(drop);
    assert!(expected.len() > ALERTS_AT_THE_STOP);
    assert_same_lines(&system.alerts(), &expected);

    system.apply("DROP TRIGGER absent");
    assert_eq!(stopped().len(), 12);
    system.write("rest.sql", system.read("rules/live.sql").replace("TRIGGER absent", "VIEW absent"));
    system.ok("apply rest.sql");
    assert_eq!(stopped(), [""; 0]);
    system.send("s1", "{\"ts\":1772500000000,\"k\":\"again\"}\n");
    system.ok("advance 2026-04-01 --all");
    assert!(system.column("sessions", "k").ends_with("again"));
}
