//! Files are torn, damaged and lost.

use std::fs;
use std::path::PathBuf;

use crate::faults::under_load;
use crate::harness::{Signal, System, assert_same_lines, trades, wait_until};

/// A stopped system with a checkpoint, and with more log after it.
fn stopped(flags: &str) -> System {
    let mut system = System::with_settings("[log]\ncheckpoint_every = '200ms'\n").started(flags);
    system.apply(trades::RULES);
    system.send("trades", &trades::events(0..2_000));
    system.wait_for_checkpoint();
    system.wait_until_healthy();
    system.stop();
    system
}

fn largest_file(system: &System, folder: &str) -> PathBuf {
    let files = walkdir::WalkDir::new(system.path(folder)).into_iter().flatten().filter(|it| it.file_type().is_file());
    files.max_by_key(|file| (file.metadata().unwrap().len(), file.path().to_owned())).unwrap().into_path()
}

/// Three bits, which no checksum alone puts right. Returns the file's name.
fn damage(system: &System, folder: &str) -> String {
    let path = largest_file(system, folder);
    let mut bytes = fs::read(&path).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 0b111;
    fs::write(&path, bytes).unwrap();
    path.file_name().unwrap().to_string_lossy().into()
}

fn assert_goes_on(system: &System) {
    system.send("trades", &trades::events(2_000..3_000));
    assert_same_lines(&system.alerts(), &system.alerts_of_run(trades::RULES, 3_000));
}

#[test]
fn a_torn_tail_is_cut_off() {
    let mut system = stopped("");
    for folder in ["run/dispatcher-1/log", "run/accumulator-1/alerts"] {
        let path = largest_file(&system, folder);
        fs::write(&path, [fs::read(&path).unwrap(), vec![7; 100]].concat()).unwrap();
    }
    system.start("");
    assert_goes_on(&system);
}

#[test]
fn damage_is_named_and_repaired_from_a_peer() {
    let mut system = stopped("--ha");
    // A later one may be incomplete, or about to be thinned out.
    let oldest =
        fs::read_dir(system.path("run/dispatcher-2/checkpoints")).unwrap().flatten().map(|it| it.file_name()).min();
    let checkpoint = format!("checkpoints/{}", oldest.unwrap().to_string_lossy());
    let damaged = [("dispatcher-1", "log"), ("dispatcher-2", &checkpoint), ("accumulator-1", "alerts")];
    let damaged = damaged.map(|(id, folder)| (id, damage(&system, &format!("run/{id}/{folder}"))));
    system.run("replay run/dispatcher-1 --verify").expect(1, &[&damaged[0].1]);

    system.start("--no-restart");
    for (id, file) in damaged {
        let says_so = |line: &str| line.contains(&file) && line.contains("damaged") && line.contains(" from ");
        wait_until("it has been repaired", || system.read(&format!("run/logs/{id}.log")).lines().any(says_so));
    }
    for id in ["dispatcher-1", "dispatcher-2"] {
        system.run(&format!("replay run/{id} --verify")).expect(0, &[]);
    }
    system.signal("dispatcher-3", Signal::KILL);
    system.signal("accumulator-2", Signal::KILL);
    assert_goes_on(&system);
}

#[test]
fn damage_that_no_peer_can_repair_stops_the_member_and_is_left_alone() {
    let system = stopped("");
    let file = damage(&system, "run/dispatcher-1/log");
    let before = fs::read(largest_file(&system, "run/dispatcher-1/log")).unwrap();
    system.run("up --dir run").expect(2, &[&file, "damaged", "backup"]);
    assert!(before == fs::read(largest_file(&system, "run/dispatcher-1/log")).unwrap());
}

#[test]
fn a_wiped_stretch_of_the_log_is_repaired_and_a_garbled_hint_is_ignored() {
    let mut system = stopped("--dispatchers 3");
    let path = largest_file(&system, "run/dispatcher-1/log");
    let mut bytes = fs::read(&path).unwrap();
    bytes[512..4_096].fill(0);
    fs::write(path, bytes).unwrap();
    system.write("run/dispatcher-2/committed", "garbage, and more of it");
    system.start("");
    assert_goes_on(&system);
}

#[test]
fn a_dispatcher_whose_log_has_lost_files_does_not_start() {
    let mut system = System::with_settings("[log]\nsegment_size = '16 KiB'\n").started("");
    system.apply(trades::RULES);
    (0..4).for_each(|round| system.send("trades", &trades::events(round * 500..(round + 1) * 500)));
    system.stop();
    let segments = walkdir::WalkDir::new(system.path("run/dispatcher-1/log")).min_depth(1).sort_by_file_name();
    for segment in segments.into_iter().flatten().collect::<Vec<_>>().iter().rev() {
        fs::remove_file(segment.path()).unwrap();
        system.run("up --dir run").expect(2, &["dispatcher-1/log", "damaged", "epzilla replace"]);
    }
}

#[test]
fn members_whose_disks_are_gone_are_replaced_under_load() {
    let settings = "[log]\ncheckpoint_every = '200ms'\n";
    let system = System::with_settings(settings).started("--ha --no-restart");
    let mut newcomers = Vec::new();
    under_load(&system, |progress| {
        progress();
        for id in ["dispatcher-2", "accumulator-1"] {
            system.signal(id, Signal::KILL);
            // Its last beacon, which said that all was well, is still fresh.
            system.attempt(&format!("replace {id}")).expect(2, &["empty folder"]);
            wait_until("it is down", || system.members().iter().any(|it| it["id"] == id && it["state"] == "down"));
            fs::remove_dir_all(system.path(&format!("run/{id}"))).unwrap();
            newcomers.push(system.start_role(id, ""));
        }
        wait_until("status names the way", || system.status()["problems"].to_string().contains("replace dispatcher-2"));
        wait_until("all are up", || system.members().iter().all(|it| it["state"] == "live"));
        for id in ["dispatcher-2", "accumulator-1"] {
            system.ok(&format!("replace {id}"));
        }
        system.signal("dispatcher-1", Signal::KILL);
        system.signal("accumulator-2", Signal::KILL);
        progress();
    });
}
