mod absence;
mod changes;
mod invariance;
mod late;
mod offline;
mod quarantine;
mod stopped;
mod stored;

use epzilla_protocol::output::Record;

const INPUTS: &str = "
    CREATE STREAM a (ts TIMESTAMP, k INT, n INT, WATERMARK FOR ts AS ts - INTERVAL '5' SECOND);
    CREATE STREAM b (ts TIMESTAMP, k INT, n INT, WATERMARK FOR ts AS ts - INTERVAL '5' SECOND);
    CREATE TABLE t (k INT PRIMARY KEY, n INT);";

/// A running sum for each key.
fn total(kind: &str, name: &str, stream: &str) -> String {
    format!("CREATE {kind} {name} AS SELECT ts, k, sum(n) OVER (PARTITION BY k ORDER BY ts) AS n FROM {stream};")
}

fn rules(definitions: &[&str]) -> String {
    format!("{INPUTS}{}", definitions.concat())
}

/// A shard cannot warm a definition up. These start empty, so it needs no background run.
fn cold(rules: &str) -> String {
    let options = |statement: &str| match statement.contains("CREATE VIEW") || statement.contains("CREATE TRIGGER") {
        true if statement.contains(" WITH (") => statement.replacen(" WITH (", " WITH (history = 'none', ", 1),
        true => statement.replacen(" AS ", " WITH (history = 'none') AS ", 1),
        false => statement.into(),
    };
    rules.split_inclusive(';').map(options).collect()
}

/// The last column of each of a trigger's alerts.
fn numbers(records: &[Record], trigger: &str) -> Vec<i64> {
    crate::testing::rows(records, trigger).iter().map(|row| row.rsplit_once(':').unwrap().1.parse().unwrap()).collect()
}
