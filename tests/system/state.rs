//! Tables are held only where they are read, and checkpoints have only what has changed.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::os::unix::fs::MetadataExt;

use crate::harness::{Signal, System, wait_until};

const QUICK: &str = "[log]\ncheckpoint_every = '200ms'";

fn rows(header: &str, keys: std::ops::Range<usize>, row: impl Fn(usize) -> String) -> String {
    keys.fold(format!("{header}\n"), |mut text, k| {
        _ = writeln!(text, "{}", row(k));
        text
    })
}

/// The nodes that hold rows of some table.
fn holders(system: &System) -> Vec<String> {
    let holding = system.members().into_iter().filter(|member| member["load"]["table_bytes"].as_u64() > Some(100_000));
    holding.map(|member| member["id"].as_str().unwrap().into()).collect()
}

/// The sizes of the files of the first dispatcher's checkpoints, by inode.
fn checkpoint_files(system: &System) -> BTreeMap<u64, u64> {
    let folders = std::fs::read_dir(system.path("run/dispatcher-1/checkpoints")).unwrap().flatten();
    let files = folders.flat_map(|folder| std::fs::read_dir(folder.path()).into_iter().flatten().flatten());
    files.filter_map(|file| file.metadata().ok()).map(|file| (file.ino(), file.len())).collect()
}

#[test]
fn a_table_goes_with_its_readers_and_keeps_its_rows() {
    let mut system = System::with_settings(QUICK).started("--ha");
    let total = |name, stream| {
        format!(
            "CREATE STREAM {stream} (ts TIMESTAMP, k BIGINT, WATERMARK FOR ts AS ts);
             CREATE TRIGGER {name} AS SELECT ts, k, count(*) OVER (PARTITION BY k ORDER BY ts) AS c FROM {stream};"
        )
    };
    system.apply(&format!("{}{} CREATE TABLE t (k BIGINT PRIMARY KEY, v BIGINT);", total("x", "a"), total("y", "b")));
    system.send("t", &rows("k,v", 0..20_000, |k| format!("{k},{}", k * 2)));
    let [first, second] = ["x", "y"].map(|name| system.nodes_of(name));
    assert_ne!(first, second);
    let (first, (far, stream, far_nodes)) = match system.shard_of("x")["id"].as_str() {
        Some("s1") => (first, ("y", "b", second)),
        _ => (second, ("x", "a", first)),
    };
    wait_until("the first shard holds it", || holders(&system) == first);

    system.apply(&format!("CREATE TRIGGER known AS SELECT v FROM {far} JOIN t USING (k); DELETE FROM t WHERE k = 3;"));
    wait_until("its reader's nodes hold it", || holders(&system) == far_nodes);
    system.send("t", "k,v\n4,-1\n");
    system.wait_for_checkpoint();
    system.kill_everything();
    system.start("");
    system.send(stream, "ts,k\n2026-01-01,3\n2026-01-02,4\n2026-01-03,19999\n2026-01-04,0\n");
    assert_eq!(system.column("known", "v"), "-1 39998");

    system.stop();
    std::fs::rename(system.path("run"), system.path("old")).unwrap();
    system.run("replay old/dispatcher-1 --restore run").expect(0, &[]);
    system.start("");
    system.send(stream, "ts,k\n2026-01-05,4\n2026-01-06,0\n");
    assert_eq!(system.column("known", "v"), "-1 39998 0 -1");
}

#[test]
fn csv_may_lack_a_column_that_its_table_has_gained() {
    let system = System::up("");
    system.apply("CREATE TABLE t (k BIGINT PRIMARY KEY, v BIGINT);");
    system.apply("CREATE TABLE t (k BIGINT PRIMARY KEY, v BIGINT, note VARCHAR);");
    system.write("old.csv", "k,v\n1,2\n");
    system.attempt("send t old.csv").expect(0, &["`note`, which is left NULL"]);
    system.write("misspelt.csv", "k,v,ntoe\n3,4,a\n");
    system.attempt("send t misspelt.csv").expect(2, &["lacks the column `note`"]);
    assert_eq!(system.query("SELECT v FROM t WHERE note IS NULL", "").column("v"), "2");
}

#[test]
fn rows_that_a_node_could_not_hold_are_refused() {
    let system = System::with_settings("[limits]\nnode_memory = '16MiB'").started("");
    system.apply("CREATE TABLE t (k BIGINT PRIMARY KEY, v VARCHAR);");
    system.write("t.csv", rows("k,v", 0..200_000, |k| format!("{k},value")));
    system.attempt("send t t.csv").expect(2, &["MiB left for tables", "more memory"]);
    system.write("t.csv", "k,v\n1,value\n");
    system.ok("send t t.csv --replace");
}

#[test]
fn an_apply_that_inserts_such_rows_is_refused_too() {
    let system = System::with_settings("[limits]\nnode_memory = '16MiB'").started("");
    let table = |count: usize| {
        let columns = String::from_iter((0..100).map(|nth| format!(", c{nth} BIGINT")));
        let values = Vec::from_iter((0..count).map(|k| format!("({k})"))).join(", ");
        format!("CREATE TABLE t (k BIGINT PRIMARY KEY{columns}); INSERT INTO t (k) VALUES {values};")
    };
    system.write("large.sql", table(10_000));
    let is_refused = || system.attempt("apply large.sql").expect(2, &["MiB left for tables", "rows of `t`"]);
    is_refused();
    assert!(system.apply(&table(10)).stdout.starts_with("created"));
    is_refused();
    assert_eq!(system.query("SELECT k FROM t", "").stdout.lines().count(), 10);
}

#[test]
fn a_checkpoint_writes_what_has_changed_and_a_restart_has_all() {
    let system = System::with_settings(QUICK).started("");
    system.apply(
        "CREATE STREAM e (ts TIMESTAMP, k BIGINT, WATERMARK FOR ts AS ts); CREATE TABLE t (k BIGINT PRIMARY KEY);
         CREATE TRIGGER third AS SELECT k FROM e JOIN t USING (k) QUALIFY count(*) OVER (PARTITION BY k ORDER BY ts) = 3;",
    );
    let send = |day: u32, keys, every: usize| {
        system.send("e", &rows("ts,k", keys, |k| format!("2026-01-{day:02},{}", k * every)));
        system.ok(&format!("advance 2026-01-{:02} --all", day + 1));
        system.wait_for_checkpoint();
    };
    system.send("t", &rows("k", 0..50_000, |k| k.to_string()));
    send(1, 0..50_000, 1);
    // If the load has come in several large layers, one of the two is saved whole.
    let changes = [(3, 0..250), (4, 250..500)].map(|(day, keys)| {
        let before = checkpoint_files(&system);
        send(day, keys, 100);
        system.send("t", "k\n7\n");
        system.wait_for_checkpoint();
        let written = checkpoint_files(&system).into_iter().filter(|(inode, size)| before.get(inode) != Some(size));
        (written.map(|(_, size)| size).sum::<u64>(), before.values().sum::<u64>())
    });
    let (written, state) = changes[0].min(changes[1]);
    assert!(written * 10 < state, "{written} bytes were written, for {state} of state");

    system.restart("node-1", Signal::KILL);
    send(5, 0..3, 50);
    assert_eq!(system.column("third", "k"), "0 100");
}
