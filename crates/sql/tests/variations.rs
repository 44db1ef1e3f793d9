//! A trigger that varies the one before it must come out as if it had been planned from nothing.

use epzilla_sql::{Diagnostic, Program, Source, compile, compile_with_query};

const INPUTS: &str = "
    CREATE STREAM s (ts TIMESTAMP, k VARCHAR, n BIGINT, x DOUBLE, WATERMARK FOR ts AS ts);
    CREATE STREAM s2 (ts TIMESTAMP, k VARCHAR, n BIGINT);
    CREATE TABLE facts (k VARCHAR, PRIMARY KEY (k));
    CREATE VIEW v AS SELECT * FROM s WHERE n > 0;\n";

/// `#` stands for the condition.
const QUERIES: [&str; 13] = [
    "AS SELECT ts, k, n FROM s WHERE #",
    "AS SELECT ts, k, n FROM s2 WHERE #",
    "AS SELECT * FROM s WHERE #",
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

fn shown(compiled: Result<Program, Vec<Diagnostic>>) -> String {
    format!("{compiled:?}")
}

#[test]
fn variations_change_no_plan_version_or_diagnostic() {
    let mut compared = 0;
    for query in QUERIES {
        let conditions = || SOUND.iter().chain(&DOUBTFUL);
        for (first, second) in conditions().flat_map(|first| conditions().map(move |second| (first, second))) {
            let trigger = |head: &str, condition| format!("CREATE {head} {};\n", query.replace('#', condition));
            let rules = [
                trigger("TRIGGER t1", first),
                trigger("OR REPLACE TRIGGER \"T 2\"", second),
                trigger("TRIGGER t3", first),
                "CREATE TRIGGER reader AS SELECT * FROM t3;".into(),
            ];
            let sources = [Source { name: "rules.sql".into(), text: INPUTS.to_owned() + &rules.concat() }];
            let varied = compile(&sources);
            compared += usize::from(varied.is_ok());
            assert!(shown(varied) == shown(compile_with_query(&sources, &[])), "{}", rules.concat());
        }
    }
    assert!(compared > 1000, "{compared}");
}

#[test]
fn what_only_looks_like_a_variation_is_none() {
    let first = "CREATE TRIGGER t AS SELECT k FROM s WHERE k = 'a';";
    for second in [
        "CREATE TRIGGER t AS SELECT k FROM s WHERE k = 'b';",
        "CREATE OR REPLACE TRIGGER T AS SELECT k FROM s WHERE k = 'b';",
        "CREATE VIEW u AS SELECT k FROM s WHERE k = 'b';",
        "CREATE TRIGGER u AS SELECT k FROM s2 WHERE k = 'b';",
        "CREATE TRIGGER u AS SELECT k FROM sWHERE k = 'b';",
        "CREATE TRIGGER u AS SELECT k FROM s WHERE k = 'b' CREATE TRIGGER w AS SELECT k FROM s WHERE k = 'c'",
        "DROP TRIGGER t; CREATE TRIGGER u AS SELECT k FROM s WHERE k = 'b';",
    ] {
        let sources = [Source { name: "rules.sql".into(), text: format!("{INPUTS}{first}\n{second}") }];
        assert_eq!(shown(compile(&sources)), shown(compile_with_query(&sources, &[])), "{second}");
    }
}
