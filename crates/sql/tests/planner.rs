//! Compiles rules, and checks what the planner refuses, what it warns of, and what it makes of the rest.
//!
//! In a case, `§` marks where each diagnostic must point. It is taken out before the rules are compiled.

use epzilla_model::Digest;
use epzilla_sql::{Diagnostic, Program, Source, compile, render};

const INPUTS: &str = "
    CREATE STREAM s (ts TIMESTAMP, at TIMESTAMP, k VARCHAR, n BIGINT, WATERMARK FOR ts AS ts);
    CREATE STREAM r (ts TIMESTAMP, k VARCHAR, m BIGINT, WATERMARK FOR ts AS ts);
    CREATE STREAM untimed (ts TIMESTAMP, k VARCHAR);
    CREATE TABLE facts (k VARCHAR, v BIGINT, PRIMARY KEY (k));";

fn sources(rules: &str) -> [Source; 2] {
    [("inputs.sql", INPUTS), ("rules.sql", rules)]
        .map(|(name, text)| Source { name: name.into(), text: text.replace('§', "") })
}

fn program(rules: &str) -> Program {
    let sources = sources(rules);
    compile(&sources).unwrap_or_else(|diagnostics| panic!("{}", render(&diagnostics, &sources, false)))
}

fn trigger(query: &str) -> String {
    format!("CREATE TRIGGER t AS\n{}", query.replace("1m", "INTERVAL '1' MINUTE"))
}

/// Each diagnostic's message, with the line and column that it shows, must be as marked.
fn assert_shown(rules: &str, diagnostics: &[Diagnostic], messages: &[&str]) {
    let marks = rules.lines().zip(1..).flat_map(|(text, line)| {
        let columns = text.chars().zip(1..).filter(|(c, _)| *c == '§');
        columns.zip(0..).map(move |((_, column), earlier)| format!("--> rules.sql:{line}:{}", column - earlier))
    });
    let shown = render(diagnostics, &sources(rules), false);
    let places = shown.lines().map(str::trim).filter(|line| line.starts_with("-->"));
    let found: Vec<_> = diagnostics.iter().map(|diagnostic| diagnostic.message.as_str()).collect();
    assert_eq!(found, messages, "{rules}");
    assert_eq!(places.collect::<Vec<_>>(), marks.collect::<Vec<_>>(), "{shown}");
    assert!(diagnostics.iter().all(|diagnostic| diagnostic.help.is_some()), "{shown}");
}

fn assert_refused(rules: &str, messages: &[&str]) {
    assert_shown(rules, &compile(&sources(rules)).err().unwrap_or_default(), messages);
}

/// A case is two lines: a query, and its one error. `1m` is short for an interval of a minute.
fn assert_each_refused(cases: &str) {
    let lines: Vec<_> = cases.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    lines.chunks(2).for_each(|case| assert_refused(&trigger(case[0]), &[case[1]]));
}

#[test]
fn names_must_be_known_and_clear() {
    assert_each_refused(
        "SELECT k FROM §nowhere
            there is no stream, table or view `nowhere`
        SELECT §x FROM s
            there is no column `x`
        SELECT s.§x FROM s
            there is no column `x` in `s`
        SELECT §x.k FROM s
            nothing in FROM is called `x`
        SELECT §x.* FROM s
            nothing in FROM is called `x`
        SELECT §k FROM s JOIN facts ON s.k = facts.k
            the column name `k` is ambiguous
        SELECT 1 FROM s, §s
            FROM has two inputs called `s`
        SELECT 1 FROM s JOIN facts USING (§n)
            USING needs exactly one column `n` on each side
        SELECT §x + 1 AS y, y + 1 AS x FROM s
            there is no column `x`
        WITH a AS (SELECT k FROM s), §a AS (SELECT k FROM r) SELECT k FROM a
            WITH defines `a` twice
        WITH unused AS (SELECT §x FROM s) SELECT k FROM s
            there is no column `x`
        WITH a (x, §y) AS (SELECT k FROM s) SELECT x FROM a
            there are 2 names for 1 column
        SELECT k FROM s SUPPRESS BY §n FOR 1m
            there is no column `n`",
    );
}

#[test]
fn joins_and_subqueries_must_be_bounded() {
    assert_each_refused(
        "SELECT n FROM s §JOIN r ON s.k = r.k
            this join has no time bound, so it could keep events for ever
        SELECT n FROM s §JOIN r ON r.ts > s.ts
            this join has no time bound, so it could keep events for ever
        SELECT n FROM s WHERE §EXISTS (SELECT 1 FROM r WHERE r.k = s.k)
            this subquery has no time bound, so it could keep events for ever
        SELECT n FROM s §JOIN untimed u ON u.ts = s.ts
            a join of streams needs event time, and it reads a stream without WATERMARK
        SELECT n FROM s JOIN facts f ON §EXISTS (SELECT 1 FROM r)
            ON cannot hold a subquery
        SELECT n FROM s WHERE k IN (§SELECT k, v FROM facts)
            this subquery after IN must select one column
        SELECT n FROM s WHERE §EXISTS (SELECT count(*) FROM r WHERE r.k = s.k)
            a subquery that refers to the query around it can aggregate only to give one value
        SELECT n FROM s WHERE EXISTS (SELECT 1 FROM r WHERE r.ts = s.ts AND §EXISTS (SELECT 1 FROM facts WHERE v = n))
            this subquery refers to a column that is out of its reach",
    );
}

#[test]
fn tables_need_a_stream() {
    assert_each_refused(
        "§SELECT k FROM facts
            `t` reads no stream
        §SELECT count(*) FROM facts
            a query on a table alone cannot aggregate
        SELECT k FROM facts WHERE §k IN (SELECT k FROM facts)
            a query on a table alone cannot have a subquery or UNNEST
        SELECT 1 FROM facts a §JOIN facts b ON a.k = b.k
            tables can only be joined to a stream
        SELECT n FROM facts §LEFT JOIN s USING (k)
            an outer join cannot keep every row of a table: no event would ever say that a row has no match
        SELECT k FROM §TUMBLE(facts, k, 1m)
            a table has no time to cut into windows",
    );
}

#[test]
fn branches_of_a_union_must_agree() {
    assert_each_refused(
        "SELECT k FROM s UNION ALL §SELECT k FROM facts
            this branch of UNION ALL reads no stream
        SELECT k, n FROM s UNION ALL §SELECT k FROM r
            this branch of UNION ALL has 1 column, and the first has 2
        SELECT k FROM s UNION ALL §SELECT m FROM r
            the branches of UNION ALL disagree on column `k`: VARCHAR and BIGINT have no common type",
    );
}

#[test]
fn groups_must_end() {
    assert_each_refused(
        "SELECT count(*) FROM s GROUP BY §k
            no key of GROUP BY is a time column, so nothing says when a group is complete
        SELECT §n FROM TUMBLE(s, ts, 1m) GROUP BY window_end
            `n` has many values in a group
        SELECT k FROM TUMBLE(s, ts, 1m) GROUP BY window_end, §2
            the select list has no plain column number 2
        SELECT k FROM TUMBLE(s, §at, 1m)
            a window's time must be a time column
        SELECT k FROM §TUMBLE(untimed, ts, 1m)
            a window needs event time, and it reads a stream without WATERMARK
        SELECT k FROM TUMBLE(s, ts, §INTERVAL '0' SECOND)
            a window cannot have a length of zero
        SELECT k FROM HOP(s, ts, 1m, 1m, §'UTC')
            HOP takes no time zone
        SELECT k FROM §HOP(s, ts, INTERVAL '1' HOUR, 1m)
            this HOP slides further than its windows are long, so events between them would be lost
        SELECT k FROM §HOP(s, ts, 1m, INTERVAL '7' DAY)
            each event would fall into 10080 windows, and the limit is 10000
        SELECT k FROM §SESSION(s, ts, 1m)
            SESSION needs GROUP BY
        SELECT v FROM SESSION(s, ts, 1m) §JOIN facts USING (k)
            SESSION must be alone in FROM
        SELECT count(*) FROM SESSION(s, ts, 1m) GROUP BY §k
            GROUP BY must keep sessions apart
        SELECT count(*) FROM §SESSION(s, ts, 1m) GROUP BY window_start, TUMBLE(ts, 1m)
            SESSION does not go with another window in GROUP BY
        SELECT TUMBLE_END(§x, 1m) FROM s GROUP BY TUMBLE(ts, 1m)
            there is no column `x`
        SELECT count(*) FROM s GROUP BY ts::date, date_trunc('hour', ts) FILL FOR §1m
            FILL cannot carry a key that is computed from the time
        SELECT count(*) FROM s GROUP BY §date_bin(INTERVAL '9223372036854775807' MICROSECOND, ts, '2000-01-01')
            a window's size is more than zero and at most 10,000 years, in months or in less
        SELECT max(window_end) FROM §SESSION(s, ts, 1m) GROUP BY window_start, window_end
            a session's window_start and window_end are not known while its rows are aggregated",
    );
}

#[test]
fn aggregates_have_their_places() {
    assert_each_refused(
        "SELECT k FROM s WHERE §count(*) > 1
            an aggregate cannot stand in this clause
        SELECT §histogram(n ORDER BY ts) FROM s
            there is no aggregate `histogram`
        SELECT max(§sum(n)) FROM s
            aggregates cannot be nested
        SELECT §sum(n, n) FROM s
            `sum` takes one argument
        SELECT §sum(k) FROM s
            `sum` needs a number, not VARCHAR",
    );
}

#[test]
fn windows_and_orders_must_end() {
    assert_each_refused(
        "SELECT k FROM s ORDER BY §k
            this ORDER BY would wait for the end of the stream
        SELECT §abs(n) OVER (ORDER BY ts) FROM s
            there is no window function `abs`
        SELECT §lag(n) FROM s
            `lag` needs a window
        SELECT §lag(DISTINCT n) OVER (ORDER BY ts) FROM s
            `lag` takes neither DISTINCT nor FILTER
        SELECT k FROM s WHERE §lag(n) OVER (ORDER BY ts) > 1
            a window function cannot stand in this clause
        SELECT sum(§lag(n) OVER (ORDER BY ts)) FROM s
            a window function cannot stand inside an aggregate or another window
        SELECT sum(n) OVER §(PARTITION BY k) FROM s
            this window holds rows that have not come yet, and it has no end
        SELECT sum(n) OVER (ORDER BY §ts DESC) FROM s
            a window in descending order starts at rows that have not come yet
        SELECT sum(n) OVER (ORDER BY §n) FROM s
            the first key of a window's ORDER BY must be a time column, unless PARTITION BY has one
        SELECT sum(n) OVER (ORDER BY §ts::date RANGE INTERVAL '1' MONTH PRECEDING) FROM s
            this frame's length is no fixed number of the periods that order it
        SELECT sum(n) OVER (ORDER BY §date_trunc('day', ts AT TIME ZONE 'CET') RANGE INTERVAL '1' DAY PRECEDING) FROM s
            this frame's length is no fixed number of the periods that order it
        SELECT sum(n) OVER §w FROM s
            there is no window `w`
        SELECT sum(n) OVER (§w ORDER BY ts) FROM s WINDOW w AS (ORDER BY ts)
            this window repeats a clause that `w` has
        SELECT sum(n) OVER (ORDER BY ts §ROWS BETWEEN 1 PRECEDING AND 2 PRECEDING) FROM s
            this frame ends before it starts
        SELECT sum(n) OVER (ORDER BY ts, n §RANGE 1m PRECEDING) FROM s
            this RANGE frame needs ORDER BY to name only the time column
        SELECT sum(n) OVER (ORDER BY ts §ROWS 1 PRECEDING EXCLUDE TIES) FROM s
            this frame cannot exclude those rows
        SELECT sum(n) OVER (ORDER BY ts ROWS §1.5 PRECEDING) FROM s
            a number of rows must be a whole number, and not negative",
    );
}

#[test]
fn warnings_do_not_stop_a_program() {
    let keyed = trigger("SELECT §lag(n) OVER (PARTITION BY k ORDER BY ts) FROM s");
    assert_shown(
        &keyed,
        &program(&keyed).warnings,
        &["this remembers every key, so its state grows with each new one"],
    );
    let once = "SELECT row_number() OVER (PARTITION BY window_end, k ORDER BY ts) FROM TUMBLE(s, ts, 1m)";
    assert_eq!(program(&trigger(once)).warnings, []);
    assert_eq!(program(&keyed.replace("t AS", "t WITH (state_ttl = '1 day') AS")).warnings, []);
    let never = trigger("SELECT n FROM s §JOIN r ON r.k = s.k AND r.ts BETWEEN s.ts + 1m AND s.ts");
    assert_shown(
        &never,
        &program(&never).warnings,
        &["these time bounds can never hold together, so nothing will match"],
    );
}

#[test]
fn a_join_or_lookup_without_a_key_is_warned_of_once() {
    let scans = "this lookup has no key, so it scans the table for every event";
    let pairs = "this join has no key, so every pair of rows within the time bounds is tried";
    let fails = "this join's equality can fail, so it is no key, and every pair of rows is tried";
    let cases: [(&str, &[&str]); 10] = [
        ("s §JOIN facts f ON contains(s.k, f.k)", &[scans]),
        ("s §JOIN facts f ON f.v = 1 AND contains(s.k, f.k)", &[scans]),
        ("s WHERE k NOT IN (SELECT k FROM facts)", &[]),
        ("s WHERE k NOT IN (SELECT k FROM r WHERE r.ts BETWEEN s.ts - 1m AND s.ts)", &[]),
        ("s §JOIN facts f ON CAST(s.k AS BIGINT) = f.v", &[fails]),
        ("s §JOIN r ON r.ts BETWEEN s.ts AND s.ts + 1m AND r.m > s.n", &[pairs]),
        ("s JOIN facts f ON f.k = s.k AND CAST(s.k AS BIGINT) = f.v", &[]),
        ("s CROSS JOIN facts f WHERE f.k = 'limit' AND s.n > f.v", &[]),
        ("s, facts f WHERE f.k = s.k", &[]),
        ("s JOIN r ON r.ts BETWEEN s.ts AND s.ts + 1m WHERE r.k = s.k", &[]),
    ];
    for (from, messages) in cases {
        let rules = trigger(&format!("SELECT n FROM {from}"));
        assert_shown(&rules, &program(&rules).warnings, messages);
    }
}

#[test]
fn one_pass_finds_every_mistake_and_none_causes_another() {
    assert_refused(
        "CREATE TRIGGER reader AS SELECT anything FROM broken;
        CREATE VIEW broken AS SELECT §x, §y FROM s WHERE §z;
        CREATE TRIGGER §twice AS SELECT k, k FROM s;
        CREATE TRIGGER a WITH (state_ttl = §'0 seconds', sink = §'pager') AS SELECT k FROM s;
        CREATE VIEW §S AS SELECT k FROM r;
        DROP §;",
        &[
            "there is no column `x`",
            "there is no column `y`",
            "there is no column `z`",
            "`twice` has two columns called `k`",
            "a state_ttl of zero would forget every key at once",
            "there is no sink `pager`",
            "there is already a stream called `S`",
            "expected `STREAM`, `TABLE`, `VIEW`, `TRIGGER`, `SINK` or `FUNCTION`, found `;`",
        ],
    );
}

#[test]
fn a_cycle_is_reported_once() {
    let cycle = ["this makes a cycle: `a` would depend on its own rows"];
    assert_refused("CREATE VIEW a AS SELECT k FROM §a", &cycle);
    assert_refused("CREATE VIEW a AS SELECT k FROM b; CREATE VIEW b AS SELECT k FROM §a", &cycle);
}

#[test]
fn statements_about_one_name_apply_in_order() {
    assert_refused(
        "DROP VIEW §s; DROP VIEW §v; DROP VIEW IF EXISTS v; DROP STREAM §r; CREATE TRIGGER t AS SELECT k FROM r",
        &[
            "`s` is a stream, not a view",
            "there is no view `v` to drop",
            "`r` cannot be dropped while other definitions read it",
        ],
    );
    let column = |then: &str| {
        let program = program(&format!("CREATE TRIGGER t AS SELECT k FROM s; {then} t AS SELECT n FROM s"));
        program.triggers().map(|trigger| trigger.columns[0].to_string()).collect::<Vec<_>>()
    };
    assert_eq!(column("CREATE OR REPLACE TRIGGER"), ["n"]);
    assert_eq!(column("DROP TRIGGER T; CREATE TRIGGER"), ["n"]);
    assert_eq!(column("CREATE TRIGGER IF NOT EXISTS"), ["k"]);
}

/// Runs on a test thread's default stack.
#[test]
fn limits_are_errors() {
    let errors = |rules: &str| -> Vec<_> {
        compile(&sources(rules)).err().unwrap_or_default().into_iter().map(|error| error.message).collect()
    };
    let views = |count: usize, query: &str| -> String {
        let view = |n: usize| format!("CREATE VIEW v{n} AS {};", query.replace('@', &format!("v{}", n - 1)));
        (1..=count).rev().map(view).chain(["CREATE VIEW v0 AS SELECT k FROM s".into()]).collect()
    };
    let ctes = |count: usize, query: &str| {
        let cte = |n: usize| format!(", v{n} AS ({})", query.replace('@', &format!("v{}", n - 1)));
        let list: String = (1..=count).map(cte).collect();
        trigger(&format!("WITH v0 AS (SELECT k FROM s){list} SELECT k FROM v{count}"))
    };
    let joins = |count: usize| {
        let joins: String =
            (0..count).map(|n| format!(" AND EXISTS (SELECT 1 FROM facts WHERE v = n AND v > {n})")).collect();
        trigger(&format!("SELECT k FROM s WHERE true{joins}"))
    };
    let (single, double) = ("SELECT k FROM @", "SELECT k FROM @ UNION ALL SELECT k FROM @");
    for within in [views(498, single), views(19, double), ctes(48, single), ctes(11, double), joins(100)] {
        program(&within);
    }
    assert_eq!(errors(&views(5000, single)), ["a row would pass more than 500 steps on its way here"]);
    assert_eq!(errors(&views(20, double)), ["one event could become more than 1000000 rows here"]);
    let grown = ["this grows too large or too deep once its aliases and functions are written out"];
    let calls = |body: &str, times, width| {
        let call = format!("{}n{}", "f(".repeat(times), ")".repeat(times));
        format!(
            "CREATE FUNCTION f(x) AS {body}; {}",
            trigger(&format!("SELECT ARRAY[{}] AS a FROM s", vec![call; width].join(", ")))
        )
    };
    assert_eq!(errors(&calls(&format!("x{}", " + 1".repeat(150)), 20, 1)), grown);
    assert_eq!(errors(&calls("x + x", 15, 80)), grown);
    assert_eq!(errors(&ctes(49, single)), ["queries may nest at most 50 deep"]);
    assert_eq!(errors(&ctes(40, double)), ["a definition may read at most 10000 inputs"]);
    assert_eq!(errors(&joins(101)), ["a definition may have at most 100 joins, subqueries and windows"]);
}

#[test]
fn state_and_alerts_join_definitions_into_sets() {
    let program = program(
        "CREATE TRIGGER top AS SELECT k FROM counts WHERE c > 1;
        CREATE VIEW plain AS SELECT ts, k FROM s;
        CREATE VIEW counts AS SELECT k, count(*) c FROM TUMBLE(plain, ts, INTERVAL '1' HOUR) GROUP BY k, window_end;
        CREATE TRIGGER twin AS SELECT count(*) FROM TUMBLE(plain, ts, INTERVAL '1' HOUR) GROUP BY k, window_end;
        CREATE TRIGGER apart AS SELECT k FROM plain;
        CREATE TRIGGER echo AS SELECT k FROM apart;",
    );
    let member = |&index: &usize| {
        let definition = &program.definitions[index];
        (definition.signature.name.as_str(), definition.stratum, definition.keeps_state)
    };
    let sets: Vec<Vec<_>> = program.sets.iter().map(|set| set.members.iter().map(member).collect()).collect();
    let expected: [&[_]; 3] = [
        &[("plain", 1, false)],
        &[("counts", 2, true), ("top", 3, true), ("twin", 2, true)],
        &[("apart", 2, false), ("echo", 3, false)],
    ];
    assert_eq!(sets, expected);
}

#[test]
fn a_set_has_one_stage_unless_a_row_changes_its_key() {
    let splits = |query: &str| program(&trigger(query)).sets[0].last_stage.0 == 1;
    let counts = "SELECT k, upper(k) u, count(*) c FROM TUMBLE(s, ts, 1m) GROUP BY k, window_end";
    let pairs = "SELECT r.k, m FROM s JOIN r ON r.k = s.k AND r.ts = s.ts";
    assert!(splits(counts) && splits(pairs));
    for (query, key, expected) in
        [(counts, "k", true), (counts, "c", false), (counts, "u", false), (pairs, "k", true), (pairs, "m", false)]
    {
        assert_eq!(splits(&format!("{query} SUPPRESS BY {key} FOR 1m")), expected, "{query} by {key}");
    }
}

#[test]
fn a_version_ignores_layout_and_case_but_not_meaning() {
    let version = |rules: &str| -> Digest { program(rules).triggers().next().unwrap().version };
    let rules = "CREATE VIEW v AS SELECT * FROM s WHERE n > 1; CREATE TRIGGER t AS SELECT n + 2 FROM v WHERE k = 'a'";
    let relaid = "create trigger T as /* why */ select (N+2)\n\u{a0}from V where (K='a'); -- end
        create view V as select * from S where N>1;";
    assert_eq!(version(rules), version(relaid));
    for (old, new) in [("'a'", "'A'"), ("+ 2", "+ 3"), ("> 1", "> 0"), ("TRIGGER t", "TRIGGER u")] {
        assert_ne!(version(rules), version(&rules.replace(old, new)), "{new}");
    }
}

#[test]
fn the_limits_are_as_the_docs_say() {
    let compiles = |query: String| {
        let text = format!(
            "CREATE STREAM s (ts TIMESTAMP, n INT, WATERMARK FOR ts AS ts); CREATE TABLE f (n INT);
             CREATE TRIGGER t AS {query}"
        );
        epzilla_sql::compile(&[epzilla_sql::Source { name: "rules".into(), text }]).is_ok()
    };
    let nested =
        |depth: usize| format!("{}SELECT n FROM s{}", "SELECT n FROM (".repeat(depth - 1), ")".repeat(depth - 1));
    let joined = |count| {
        format!("SELECT s.n FROM s{}", String::from_iter((0..count).map(|it| format!(" JOIN f f{it} USING (n)"))))
    };
    assert_eq!([nested(50), nested(51), joined(100), joined(101)].map(compiles), [true, false, true, false]);
    let doubling = String::from_iter((0..60).map(|it| format!(", a{it} + a{it} AS a{}", it + 1)));
    assert!(!compiles(format!("SELECT n AS a0{doubling} FROM s")));
}
