//! What was acknowledged outlives processes and folders.

use std::fs;

use crate::harness::{Signal, System, assert_same_lines, trades, wait_until};
use crate::sandbox::json_lines;

const FREQUENT_CHECKPOINTS: &str = "[log]\ncheckpoint_every = '200ms'\n";

#[test]
fn after_everything_is_killed_a_restart_has_every_alert_once() {
    for settings in ["", FREQUENT_CHECKPOINTS] {
        let mut system = System::with_settings(settings).started("--ha");
        system.apply(trades::RULES);
        for round in 0..3 {
            system.send("trades", &trades::events(round * 3_000..(round + 1) * 3_000));
            system.kill_everything();
            system.start("");
        }
        system.send("trades", &trades::events(9_000..10_000));
        assert_same_lines(&system.alerts(), &system.alerts_of_run(trades::RULES, 10_000));
        assert_eq!(system.status()["triggers"].as_array().unwrap().len(), 7);
    }
}

#[test]
fn a_lost_replica_is_rebuilt_on_a_spare_from_the_checkpoint() {
    let system = System::with_settings(FREQUENT_CHECKPOINTS).started("--ha --spares 1 --no-restart");
    system.apply(trades::RULES);
    system.send("trades", &trades::events(0..3_000));
    system.wait_for_checkpoint();

    let nodes = system.nodes_of("volume");
    system.signal(&nodes[0], Signal::KILL);
    wait_until("the spare has its place", || system.nodes_of("volume").contains(&"node-5".into()));
    system.signal(&nodes[1], Signal::KILL);
    system.send("trades", &trades::events(3_000..6_000));
    assert_same_lines(&system.alerts(), &system.alerts_of_run(trades::RULES, 6_000));
}

#[test]
fn members_that_return_after_the_log_was_cut_catch_up_from_their_peers() {
    let settings = format!("retain_size = '1 MiB'\n{FREQUENT_CHECKPOINTS}segment_size = '64 KiB'\n");
    let system = System::with_settings(&settings).started("--ha --no-restart");
    let rules = trades::RULES.split("CREATE TRIGGER").filter(|text| text.contains("STREAM") || text.contains("TUMBLE"));
    let rules = rules.collect::<Vec<_>>().join("CREATE TRIGGER");
    system.apply(&rules);
    system.signal("dispatcher-3", Signal::KILL);
    system.signal("accumulator-2", Signal::KILL);
    for round in 0..6 {
        system.send("trades", &trades::events(round * 20_000..(round + 1) * 20_000));
        system.wait_for_checkpoint();
    }
    let expected = system.alerts_of_run(&rules, 130_000);
    wait_until("the log is cut", || !system.ok("replay run/dispatcher-1").stdout.contains(&expected[0]));

    let _returned = ["dispatcher-3", "accumulator-2"].map(|id| system.start_role(id, ""));
    system.wait_until_healthy();
    system.signal("dispatcher-1", Signal::KILL);
    system.signal("accumulator-1", Signal::KILL);
    system.send("trades", &trades::events(120_000..130_000));
    assert_same_lines(&system.alerts(), &expected);
}

#[test]
fn an_expired_cursor_is_an_error() {
    let settings = format!("retain_size = '1 MiB'\n{FREQUENT_CHECKPOINTS}segment_size = '64 KiB'\n");
    let system = System::with_settings(&settings).started("");
    system.apply(trades::RULES);
    system.send("trades", &trades::events(0..100));
    let first = json_lines(&system.ok("tail --no-follow").stdout).remove(0);
    system.send("trades", &trades::events(100..40_000));
    let resume = format!("tail --no-follow --from {}", first["cursor"].as_str().unwrap());
    wait_until("it has expired", || system.attempt(&resume).status != 0);
    assert_eq!(system.attempt(&resume).expect(2, &["expired"]).stdout, "");
}

#[test]
fn one_dispatchers_folder_restores_a_system_with_its_open_windows() {
    let mut system = System::with_settings(FREQUENT_CHECKPOINTS).started("--ha");
    system.apply(trades::RULES);
    system.send("trades", &trades::events(0..2_000));
    system.wait_for_checkpoint();
    system.send("trades", &trades::events(2_000..3_000));
    let old = json_lines(&system.ok("tail --no-follow").stdout).remove(0);
    let survivor = system.leader("dispatcher");
    system.kill_everything();
    fs::rename(system.path(&format!("run/{survivor}")), system.path("survivor")).unwrap();
    fs::remove_dir_all(system.path("run")).unwrap();

    system.run("replay survivor --verify").expect(0, &[]);
    system.run("replay survivor --restore run").expect(0, &[]);
    system.start("--ha");
    system.send("trades", &trades::events(3_000..6_000));
    assert_same_lines(&system.alerts(), &system.alerts_of_run(trades::RULES, 6_000));
    system.attempt(&format!("tail --no-follow --from {}", old["cursor"].as_str().unwrap())).expect(2, &["system"]);
    let acts = json_lines(&system.ok("audit --json").stdout);
    assert_eq!(Vec::from_iter(acts.iter().map(|act| &act["action"])), ["apply", "replay --restore"]);
    assert!(acts[1]["detail"].as_str().unwrap().starts_with(&format!("from the folder of {survivor}, at position")));
}

#[test]
fn replay_recomputes_the_alerts_prints_the_definitions_and_back_tests() {
    let mut system = System::up("");
    system.apply(trades::RULES);
    system.send("trades", &trades::events(0..3_000));
    system.stop();
    let replay = |flags: &str| system.run(&format!("replay run/dispatcher-1 {flags}")).expect(0, &[]).stdout;
    let lines = |text: String| text.lines().map(String::from).collect::<Vec<_>>();
    assert_same_lines(&lines(replay("")), &system.alerts_of_run(trades::RULES, 3_000));

    system.write("dumped.sql", replay("--triggers"));
    assert_eq!(system.read("dumped.sql").matches("CREATE TRIGGER").count(), 7);
    system.run("check dumped.sql").expect(0, &[]);

    let changed = trades::RULES.replace("mean > 60", "mean > 65");
    system.write("changed.sql", &changed);
    assert_same_lines(&lines(replay("--rules changed.sql")), &system.alerts_of_run(&changed, 3_000));
}
