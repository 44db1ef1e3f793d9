//! State that outgrows the memory ends a run with an error, and not with an abort.

use std::process::Command;

use crate::sandbox::{Finished, Sandbox, program};

const RULES: &str = "CREATE STREAM h (ts TIMESTAMP, k BIGINT, WATERMARK FOR ts AS ts);
    CREATE TRIGGER greedy AS SELECT k, count(DISTINCT ts) AS c
    FROM HOP(h, ts, INTERVAL '1' MINUTE, INTERVAL '1' DAY) GROUP BY k, window_end HAVING count(*) > 1;";

#[test]
fn under_a_resource_limit_only_a_run_that_does_not_fit_fails() {
    for limit in ["-v 600000", "-d 300000"] {
        let run = |keys: u32| {
            let events: String = (0..keys).map(|k| format!("2026-01-01 00:00:00,{k}\n")).collect();
            let sandbox = Sandbox::with(&[("rules.sql", RULES), ("h.csv", &format!("ts,k\n{events}"))]);
            let script = format!("ulimit {limit}; exec \"$0\" run rules.sql --input h=h.csv --threads 2");
            let mut shell = Command::new("sh");
            Finished::of(shell.args(["-c", &script]).arg(program("epzilla")).current_dir(sandbox.path("")))
        };
        run(20).expect(0, &[]);
        run(20_000).expect(2, &["error: out of memory", "state_ttl"]);
    }
}
