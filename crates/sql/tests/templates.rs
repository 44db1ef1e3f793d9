//! A trigger that is planned from a template must come out as if it had been planned from nothing.

use epzilla_sql::{Source, compile};

const INPUTS: &str = "
    CREATE STREAM s (ts TIMESTAMP, k VARCHAR, n BIGINT, x DOUBLE, WATERMARK FOR ts AS ts);
    CREATE STREAM s2 (ts TIMESTAMP, k VARCHAR, n BIGINT);
    CREATE TABLE facts (k VARCHAR, PRIMARY KEY (k));
    CREATE VIEW v AS SELECT * FROM s WHERE n > 0;\n";

/// `#` stands for the condition.
const QUERIES: [&str; 14] = [
    "AS SELECT ts, k, n FROM s WHERE #",
    "AS SELECT ts, k, n FROM s2 WHERE #",
    "AS SELECT * FROM s WHERE #",
    "AS SELECT 1 AS one, upper(k) FROM s WHERE #",
    "AS SELECT k, 10 / n AS share FROM s a WHERE #",
    "(one, two) WITH (level = 'high') AS SELECT k, n FROM s WHERE #",
    "WITH (state_ttl = '1 hour') AS SELECT k, n FROM s WHERE #",
    "AS SELECT k, n FROM s a (ts, n, k) WHERE #",
    "AS (SELECT k, n FROM s WHERE #)",
    "AS SELECT k, n FROM (s) WHERE #",
    "AS SELECT k, n FROM v WHERE #",
    "AS WITH s AS (SELECT k, n FROM s2) SELECT k, n FROM s WHERE #",
    "AS SELECT k, n FROM s2 UNION ALL SELECT k, n FROM s WHERE #",
    "AS SELECT k, n FROM s WHERE # SUPPRESS FOR INTERVAL '1' MINUTE",
];

const SOUND: [&str; 12] = [
    "k = 'a' AND n > 1",
    "k = 'b' AND n > 2.5",
    "(n < 3)",
    "n IN (1, 2) OR (k LIKE 'a%' OR 1 / n > 0)",
    "n > 1 AND (k > 'a' AND TRUE)",
    "k ~ '^a' /* ; */",
    "N BETWEEN 1 AND 5",
    "TRUE",
    "n > 1 AND n < 0",
    "k IN (SELECT k FROM facts)",
    "ts + INTERVAL '1' HOUR + INTERVAL '1' HOUR > '2026-01-01' AND n = 1",
    "n = 1 UNION ALL SELECT k, n FROM s",
];
const DOUBTFUL: [&str; 8] = ["x > 1", "s.n > 1", "a.n > 1", "count(*) > 1", "n >", "n", "n > 1)", "n = 1 GROUP BY k"];

/// The plans and diagnostics of `last`. With `is_alone`, blanks stand in the place of `earlier`.
fn shown(earlier: &str, last: &str, is_alone: bool) -> Result<String, String> {
    let earlier = if is_alone { " ".repeat(earlier.len()) } else { earlier.into() };
    let start = (INPUTS.len() + earlier.len()) as u32;
    let text = format!("{INPUTS}{earlier}{last} CREATE TRIGGER reader AS SELECT * FROM last;");
    let (definitions, mut diagnostics) = match compile(&[Source { name: "rules.sql".into(), text }]) {
        Ok(program) => (Some(program.definitions), program.warnings),
        Err(mistakes) => (None, mistakes),
    };
    diagnostics.retain(|diagnostic| diagnostic.span.start >= start);
    let Some(definitions) = definitions else { return Err(format!("{diagnostics:?}")) };
    let own = definitions.iter().rev().take(2).map(|it| (&it.signature, &it.plan, it.is_trigger, it.stratum));
    Ok(format!("{:?} {diagnostics:?}", own.collect::<Vec<_>>()))
}

/// Two triggers, so that there is a template after them.
fn twice(query: &str) -> String {
    format!("CREATE TRIGGER t1 {query}; CREATE OR REPLACE TRIGGER \"T 2\" {query};")
}

#[test]
fn a_template_changes_no_plan_version_or_diagnostic() {
    let mut compared = 0;
    for query in QUERIES {
        for first in SOUND {
            let earlier = twice(&query.replace('#', first));
            if shown(&earlier, "CREATE TRIGGER last AS SELECT k FROM s;", false).is_err() {
                continue;
            }
            for second in SOUND.iter().chain(&DOUBTFUL) {
                let last = format!("CREATE TRIGGER last {};", query.replace('#', second));
                let after_others = shown(&earlier, &last, false);
                compared += usize::from(after_others.is_ok());
                assert_eq!(after_others, shown(&earlier, &last, true), "{earlier} {last}");
            }
        }
    }
    assert!(compared > 1000, "{compared}");
}

#[test]
fn what_only_looks_like_a_template_is_planned_as_it_is_written() {
    let earlier = twice("WITH (level = 'high') AS SELECT k, n AS Amount FROM s WHERE k = 'a'");
    for last in [
        "VIEW last AS SELECT k, n AS Amount FROM s WHERE k = 'b'",
        "TRIGGER last AS SELECT K, n AS Amount FROM s WHERE k = 'b'",
        "TRIGGER last AS SELECT k, n AS amount FROM s WHERE k = 'b'",
        "TRIGGER last AS SELECT k, n AS Amount FROM s2 WHERE k = 'b'",
        "TRIGGER last AS SELECT k, n AS Amount FROM S WHERE x > 1",
        "TRIGGER last (a, b) AS SELECT k, n AS Amount FROM s WHERE k = 'b'",
        "TRIGGER last WITH (level = 'low') AS SELECT k, n AS Amount FROM s WHERE k = 'b'",
        "TRIGGER last WITH (state_ttl = '1h') AS SELECT k, n AS Amount FROM s WHERE k = 'b'",
        "TRIGGER last WITH (ttl = '1h') AS SELECT k, n AS Amount FROM s WHERE k = 'b'",
        "TRIGGER last AS SELECT k, n AS Amount FROM s JOIN facts USING (k) WHERE k = 'b'",
    ] {
        let last = format!("CREATE {last};");
        assert_eq!(shown(&earlier, &last, false), shown(&earlier, &last, true), "{last}");
    }
}
