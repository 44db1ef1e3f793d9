//! The one order of the log, and that nothing but the inputs' content decides the output.

use std::fmt::Write;

use crate::sandbox::{RULES, Sandbox};

const TWO_STREAMS: &str = "
    CREATE STREAM a (ts TIMESTAMP, k VARCHAR, n BIGINT, WATERMARK FOR ts AS ts - INTERVAL '2' SECOND);
    CREATE STREAM b (ts TIMESTAMP, k VARCHAR, n BIGINT, WATERMARK FOR ts AS ts - INTERVAL '2' SECOND);
    CREATE TRIGGER unanswered AS SELECT a.k, a.n FROM a WHERE NOT EXISTS (
      SELECT 1 FROM b WHERE b.k = a.k AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '10' SECOND);";

/// CSV from seconds into 2026, a key and a number.
fn events(rows: impl IntoIterator<Item = (u64, impl std::fmt::Display, i64)>) -> String {
    rows.into_iter().fold("ts,k,n\n".into(), |mut text, (second, k, n)| {
        writeln!(text, "{},{k},{n}", 1_767_225_600 + second).unwrap();
        text
    })
}

#[test]
fn sorting_keeps_an_unreadable_field_from_the_triggers_that_read_it() {
    let rules = "CREATE STREAM e (ts TIMESTAMP, k VARCHAR, n BIGINT, WATERMARK FOR ts AS ts);
        CREATE TRIGGER missing AS SELECT k FROM e WHERE n IS NULL;";
    let events = "ts,k,n\n2026-01-01 00:00:02,a,x\n2026-01-01 00:00:01,b,\n";
    let sandbox = Sandbox::with(&[("r.sql", rules), ("e.csv", events)]);
    assert_eq!(sandbox.run("run r.sql -i e=e.csv --sort").expect(1, &["1 reject"]).column("k"), "b");
}

#[test]
fn files_merge_by_time_with_ties_in_argument_order() {
    let (x, y) = (events([(1, "x1", 0), (2, "x2", 0), (4, "x4", 0)]), events([(2, "y2", 0), (3, "y3", 0)]));
    let sandbox = Sandbox::with(&[("r.sql", RULES), ("x", &x), ("y", &y)]);
    assert_eq!(sandbox.run("run r.sql -i e=x -i e=y").expect(0, &[]).column("k"), "x1 x2 y2 y3 x4");
    assert_eq!(sandbox.run("run r.sql -i e=y -i e=x").expect(0, &[]).column("k"), "x1 y2 x2 y3 x4");
    sandbox.write("y", events([(3, "y3", 0), (2, "y2", 0), (0, "y0", 0), (2, "z2", 0)]));
    assert_eq!(sandbox.run("run r.sql -i e=y -i e=x --sort").expect(0, &[]).column("k"), "y0 x1 y2 z2 x2 y3 x4");
}

#[test]
fn hold_leaves_each_watermark_at_its_clock_less_the_delay() {
    let a = events([(0, "early", 0), (5, "open", 0), (100, "last", 0)]);
    let sandbox = Sandbox::with(&[("r.sql", TWO_STREAMS), ("a", &a), ("b", &events([(17, "other", 0)]))]);
    assert_eq!(sandbox.run("run r.sql -i a=a -i b=b --at-end hold").expect(0, &[]).column("k"), "early");
    assert_eq!(sandbox.run("run r.sql -i a=a -i b=b").expect(0, &[]).column("k"), "early open last");
}

#[test]
fn a_sparse_ended_or_absent_stream_holds_no_state_back() {
    let sandbox = Sandbox::with(&[("r.sql", TWO_STREAMS), ("a", &events((0..2000).map(|second| (second, "k", 0))))]);
    sandbox.write("sparse", events([(0, "other", 0), (5000, "other", 0)]));
    sandbox.write("ended", events([(0, "other", 0)]));
    for b in ["-i b=sparse", "-i b=sparse --at-end hold", "-i b=ended", "-i b=ended -i b=sparse", ""] {
        sandbox.run(&format!("run r.sql -i a=a {b} --max-state-rows 50")).expect(0, &["0 rejects"]);
    }
    sandbox
        .run("run r.sql -i a=a -i b=ended --at-end hold --max-state-rows 50")
        .expect(1, &["(limit)", "raise --max-state-rows"]);
}

#[test]
fn threads_and_block_ends_change_no_byte_of_the_output() {
    let rules = format!(
        "{TWO_STREAMS}
        CREATE TABLE names (k VARCHAR PRIMARY KEY, n BIGINT);
        CREATE TRIGGER ratio AS SELECT a.k, names.n / a.n AS r FROM a JOIN names ON names.k = a.k;
        CREATE TRIGGER total AS SELECT 100 / (sum(n) % 7) AS r FROM TUMBLE(b, ts, INTERVAL '20' SECOND)
          GROUP BY window_start, window_end;"
    );
    let sandbox = Sandbox::with(&[("r.sql", &rules)]);
    let mut random = fastrand::Rng::with_seed(2);
    let files = ["a1", "a2", "b", "names"].map(|name| {
        let rows = (0..5000).map(|n| (n / 2 + random.u64(0..4), format!("k{}", random.u32(0..40)), random.i64(0..50)));
        (name, events(rows).replace(",13\n", ",unlucky\n"))
    });
    let output = |threads: usize, padding: usize, flags: &str| {
        // Blanks around a cell change no value, but they move the ends of blocks.
        let blanks = " ".repeat(padding);
        files.iter().for_each(|(name, text)| sandbox.write(name, text.replace(",k", &format!(",{blanks}k"))));
        let inputs = "-i a=a1 -i b=b -i a=a2 -i names=names";
        let run = sandbox.run(&format!("run r.sql {inputs} --rejects out --threads {threads} {flags}"));
        let run = run.expect(1, &["(malformed)", "(error)"]);
        [run.stdout, sandbox.read("out").replace(&format!(",{blanks}k"), ",k")]
    };
    for flags in ["", "--sort"] {
        let expected = output(1, 0, flags);
        assert!(expected[0].lines().count() > 10_000);
        let unlucky: usize = files.iter().map(|(_, text)| text.matches("unlucky").count()).sum();
        assert_eq!(expected[1].matches("\"malformed\"").count(), unlucky);
        assert_eq!(expected[1].contains("\"late\""), flags.is_empty());
        for (threads, padding) in [(1, 150), (2, 70), (5, 0)] {
            assert!(output(threads, padding, flags) == expected, "{threads} threads, {padding} blanks, {flags}");
        }
    }
}
