//! A fault of the engine harms no more than it must.

use crate::harness::{Signal, System, wait_until};
use crate::sandbox::json_lines;

const STREAM: &str = "CREATE STREAM e (n BIGINT); CREATE TRIGGER sound AS SELECT n FROM e;";

#[test]
fn a_trigger_that_panics_is_quarantined_with_its_reader_and_the_others_go_on() {
    let mut system = System::up("--ha");
    let frail = "CREATE TRIGGER frail AS SELECT n FROM e WHERE fault_panic(n = 3);";
    system.apply(&format!("{STREAM}{frail} CREATE TRIGGER reader AS SELECT n FROM frail;"));
    system.send("e", "n\n1\n2\n3\n4\n");
    assert_eq!(["sound", "frail", "reader"].map(|name| system.column(name, "n")), ["1 2 3 4", "1 2", "1 2"]);
    assert!(system.ok("status").stdout.contains("`frail` is quarantined"));
    assert_eq!(json_lines(&system.ok("tail --no-follow --rejects").stdout)[0]["trigger"], "frail");
    system.write("more.sql", "CREATE TRIGGER another AS SELECT n FROM reader;");
    system.attempt("apply more.sql").expect(2, &["`reader`, which is quarantined"]);

    system.kill_everything();
    system.start("");
    system.send("e", "n\n5\n");
    system.apply(&frail.replace("= 3", "= 0"));
    system.send("e", "n\n6\n");
    assert_eq!(system.column("reader", "n"), "1 2 6");
    system.wait_until_healthy();
    let replayed = system.run(&format!("replay run/{}", system.leader("dispatcher"))).expect(0, &[]).stdout;
    assert_eq!(replayed.lines().collect::<Vec<_>>(), system.alerts());
}

#[test]
fn a_trigger_that_panics_while_it_warms_up_gets_one_reject() {
    let system = System::up("--ha");
    system.apply("CREATE STREAM e (ts TIMESTAMP, n BIGINT, WATERMARK FOR ts AS ts);");
    system.send("e", "ts,n\n2026-01-01,1\n2026-01-02,2\n2026-01-03,3\n");
    let counting = |name, condition| {
        format!("CREATE TRIGGER {name} AS SELECT count(*) OVER (ORDER BY ts) AS c FROM e WHERE {condition};")
    };
    system.apply(&(counting("frail", "fault_panic(n = 2)") + &counting("sound", "n > 0")));
    system.send("e", "ts,n\n2026-01-04,4\n");
    assert_eq!(system.column("sound", "c"), "3");
    let rejects = json_lines(&system.ok("tail --from start --no-follow --rejects").stdout);
    assert_eq!(Vec::from_iter(rejects.iter().map(|reject| &reject["trigger"])), ["frail"]);
    assert!(rejects[0]["message"].as_str().unwrap().contains("panicked on the retained events"), "{rejects:?}");
    let replayed = system.run(&format!("replay run/{} --rejects", system.leader("dispatcher"))).expect(0, &[]).stdout;
    assert_eq!(Vec::from_iter(json_lines(&replayed).iter().map(|reject| &reject["message"])), [&rejects[0]["message"]]);
}

#[test]
fn a_restore_leaves_out_a_trigger_that_no_memory_would_hold() {
    let mut system = System::up("--no-restart");
    let greedy = "CREATE TRIGGER greedy AS SELECT k, count(DISTINCT ts) AS c
                  FROM HOP(h, ts, INTERVAL '1' MINUTE, INTERVAL '1' DAY) GROUP BY k, window_end;";
    system.apply(&format!("{STREAM} CREATE STREAM h (ts TIMESTAMP, k BIGINT, WATERMARK FOR ts AS ts); {greedy}"));
    system.signal("node-1", Signal::KILL);
    let keys: String = (0..20_000).map(|k| format!("2026-01-01 00:00:00,{k}\n")).collect();
    system.send("h", &format!("ts,k\n{keys}"));
    system.send("e", "n\n1\n");
    system.stop();
    std::fs::rename(system.path("run"), system.path("old")).unwrap();

    system.run("replay old/dispatcher-1 --restore run --without gredy").expect(2, &["no view or trigger `gredy`"]);
    system.run("replay old/dispatcher-1 --restore run --without greedy").expect(0, &["`greedy` is left out"]);
    system.start("");
    assert!(system.ok("status").stdout.contains("`greedy` is stopped"));
    assert!(system.apply(greedy).stdout.starts_with("replaced"));
    system.send("e", "n\n2\n");
    assert_eq!(system.column("sound", "n"), "1 2");
    system.wait_until_healthy();
}

#[test]
fn replicas_that_disagree_halt_until_one_is_restarted() {
    let system = System::up("--replicas 2");
    system.apply(&format!("{STREAM} CREATE TRIGGER fickle AS SELECT fault_drift(n) AS n FROM e;"));
    system.send("e", "n\n1\n");
    let halts = || system.status()["problems"].to_string().matches("disagree on the alerts between positions").count();
    wait_until("both have halted", || halts() == 2);
    assert!(system.read("run/logs/node-1.log").contains("ERROR the replica has halted"));

    system.send("e", "n\n2\n");
    system.restart("node-2", Signal::TERM);
    assert_eq!((system.column("sound", "n").as_str(), halts()), ("1 2", 1));
}
