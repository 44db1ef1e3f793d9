//! What the parser accepts, what it takes for the same, and how it reports the rest.

use epzilla_model::Digest;

use super::ast::Statement;
use super::canonical::Canonical;
use super::{MAX_DEPTH, parse_ad_hoc, parse_all};
use crate::diagnostic::{Diagnostic, Source, render};

const RULES: &str = "\u{feff}/* a /* nested */ comment */\r
CREATE OR REPLACE STREAM e (timestamp TIMESTAMP(3) WITH TIME ZONE FORMAT 'epoch_s', from CHAR(2) NOT NULL FROM 'a.b',
  `my key` NUMERIC(38, 2), WATERMARK FOR timestamp AS timestamp) WITH (header = true); -- größe
CREATE TRIGGER IF NOT EXISTS t (a) WITH (severity = 'high') AS
WITH q (x) AS (SELECT * FROM HOP(e, ts, INTERVAL 1 HOUR, INTERVAL '2h') h GROUP BY k HAVING count(DISTINCT k) > 1)
SELECT q.*, lag(v IGNORE NULLS) OVER (w ROWS BETWEEN 2 PRECEDING AND CURRENT ROW EXCLUDE CURRENT ROW) AS end
FROM q LEFT OUTER JOIN (SELECT k FROM e) s (k) USING (k), z WHERE NOT EXISTS (SELECT 1 FROM e WHERE k IN (SELECT k FROM z))
WINDOW w AS (PARTITION BY k ORDER BY ts) QUALIFY sum(v) FILTER (WHERE v > .5e1) OVER w > 0
SUPPRESS BY a FOR INTERVAL '1' HOUR;
DROP VIEW IF EXISTS v";

fn identity(query: &str) -> Digest {
    let mut diagnostics = Vec::new();
    let parsed = parse_ad_hoc(0, query, &mut diagnostics).1;
    assert_eq!(diagnostics, [], "{query}");
    parsed.digest()
}

fn mistake(query: &str) -> Diagnostic {
    let mut diagnostics = Vec::new();
    assert!(parse_ad_hoc(0, query, &mut diagnostics).1.is_none(), "{query}");
    assert_eq!(diagnostics.len(), 1, "{diagnostics:?}");
    diagnostics.remove(0)
}

#[test]
fn spellings_of_one_query_have_one_identity() {
    let pairs = [
        ("SELECT a AS b FROM e AS x", "(select ALL (A) \"b\" /* c */ from `E` X);"),
        ("SELECT a FROM e WHERE a AND (b AND c)", "SELECT a FROM e WHERE (a AND b) AND c"),
        ("SELECT INTERVAL '120' SECOND, a::INT FROM e", "SELECT INTERVAL '2 minutes', CAST(a AS BIGINT) FROM e"),
        (
            "SELECT 1 FROM a INNER JOIN b ON a.k != b.k CROSS JOIN c",
            "SELECT 1 FROM (a JOIN b ON a.k <> b.k) CROSS JOIN c",
        ),
        ("SELECT 1 FROM TUMBLE(e, ts, '1h') w", "SELECT 1 FROM TABLE(TUMBLE(TABLE e, DESCRIPTOR(ts), '1h')) AS w"),
        (
            "SELECT 1 FROM SESSION(e PARTITION BY a, lower(b), ts, '1h')",
            "SELECT 1 FROM TABLE(SESSION(TABLE e PARTITION BY (a, lower(b)), DESCRIPTOR(ts), '1h'))",
        ),
        (
            "SELECT lag(v IGNORE NULLS) OVER (ORDER BY ts ASC ROWS 1 PRECEDING) FROM e",
            "SELECT lag(v) IGNORE NULLS OVER (ORDER BY ts ROWS BETWEEN 1 PRECEDING AND CURRENT ROW) FROM e",
        ),
        ("SELECT 1 FROM e WINDOW w AS () QUALIFY a", "SELECT 1 FROM e QUALIFY a WINDOW w AS ()"),
        (
            "SELECT 1 FROM a UNION ALL (SELECT 1 FROM b UNION ALL SELECT 1 FROM c)",
            "(SELECT 1 FROM a) UNION ALL SELECT 1 FROM b UNION ALL SELECT 1 FROM c",
        ),
    ];
    for (one, other) in pairs {
        assert_eq!(identity(one), identity(other), "{one}");
    }
    assert_ne!(identity("SELECT 'a' FROM e"), identity("SELECT 'A' FROM e"));
    assert_ne!(identity("SELECT a - b - c FROM e"), identity("SELECT a - (b - c) FROM e"));
}

#[test]
fn common_words_are_names() {
    let words = "time date user value timestamp match day end after level text key session interval row order group \
                 left position trim filter window table drop exists range";
    for word in words.split(' ') {
        let query = |name: &str| format!("SELECT {name}, e.{name} AS {name} FROM {name} WHERE {name} - 1 > {name}");
        assert_eq!(identity(&query(word)), identity(&query(&format!("\"{word}\""))));
    }
}

#[test]
fn a_mistake_is_blamed_on_its_place_with_a_way_out() {
    let cases = [
        ("SELECT a FROM e LIMIT 1", "LIMIT", "row_number"),
        ("SELECT a FROM e EXCEPT SELECT a FROM e", "EXCEPT", "NOT EXISTS"),
        (&format!("SELECT a FROM e{}, f", ", e".repeat(100)), ", f", "view"),
        ("WITH RECURSIVE r AS (SELECT a FROM e) SELECT a FROM r", "RECURSIVE", "view"),
        ("SELECT a FROM e GROUP BY GROUPING SETS (a)", "GROUPING", "UNION ALL"),
        ("SELECT a FORM e", "e", "`FROM` for `FORM`"),
        ("SELECT a, FROM e", "FROM", "remove the comma"),
        ("SELECT ‘a’ FROM e", "‘", "straight"),
        ("SELECT 'a FROM e", "'a FROM e", "close it"),
        ("SELECT a::VARCHR FROM e", "VARCHR", "`VARCHAR`"),
        ("SELECT a::DECIMAL(39) FROM e", "DECIMAL(39)", "38"),
        ("SELECT INTERVAL '5' MINUT FROM e", "MINUT", "`MINUTE`"),
    ];
    for (query, blamed, help) in cases {
        let mistake = mistake(query);
        assert_eq!(&query[mistake.span.range()], blamed, "{mistake:?}");
        assert!(mistake.help.as_ref().unwrap().contains(help), "{mistake:?}");
    }
}

#[test]
fn a_mistake_costs_only_its_statement() {
    let text = "CREATE VIEW a AS SELECT FROM e; nonsense; CREATE VIEW b AS SELECT k FROM e
                CREATE VIEW c AS SELECT k FROM e WHERE CREATE STREAM d (k TXT, v DUBLE); CREATE TABLE f (k INT)";
    let mut diagnostics = Vec::new();
    let statements = parse_all(text, &mut diagnostics);
    let broken: Vec<_> = statements.iter().map(|statement| matches!(statement, Statement::Broken { .. })).collect();
    assert_eq!(broken, [true, false, true, true, false]);
    let blamed: Vec<_> = diagnostics.iter().map(|mistake| &text[mistake.span.range()]).collect();
    assert_eq!(blamed, ["FROM", "nonsense", "e", "CREATE", "TXT", "DUBLE"]);
}

#[test]
fn rules_cut_anywhere_give_mistakes_that_can_be_shown() {
    let mut diagnostics = Vec::new();
    assert_eq!((parse_all(RULES, &mut diagnostics).len(), diagnostics), (3, vec![]));
    for (head, tail) in RULES.char_indices().map(|(cut, _)| RULES.split_at(cut)) {
        for text in [head, tail] {
            let mut diagnostics = Vec::new();
            parse_all(text, &mut diagnostics);
            let shown = render(&diagnostics, &[Source { name: "r".into(), text: text.into() }], false);
            assert_eq!(shown.matches("= help: ").count(), diagnostics.len(), "{shown}");
        }
    }
}

#[test]
fn depth_is_limited_before_a_small_stack_is() {
    let shapes = [
        ("SELECT ", "(", "a", ")", " FROM e"),
        ("SELECT ", "f(", "a", ")", " FROM e"),
        ("SELECT ", "trim(", "a", ")", " FROM e"),
        ("SELECT ", "f() OVER (ROWS ", "a", " PRECEDING)", " FROM e"),
        ("SELECT ", "a IN (", "a", ")", " FROM e"),
        ("SELECT ", "CASE WHEN ", "a", " THEN 1 END", " FROM e"),
        ("SELECT ", "NOT ", "a", "", " FROM e"),
        ("SELECT ", "", "a", " + a", " FROM e"),
        ("SELECT a FROM ", "(SELECT a FROM ", "e", ")", ""),
        ("SELECT a FROM ", "TUMBLE((SELECT a FROM ", "e", "), ts, 1)", ""),
        ("SELECT a FROM e WHERE ", "EXISTS (SELECT a FROM e WHERE ", "a", ")", ""),
    ];
    for (head, open, core, close, tail) in shapes {
        let query = |depth| [head, &open.repeat(depth), core, &close.repeat(depth), tail].concat();
        identity(&query(MAX_DEPTH / 6));
        assert!(mistake(&query(MAX_DEPTH * 10)).message.contains(" deep"), "{open}{close}");
    }
}

#[test]
fn flat_chains_may_be_long() {
    let chain = |term, between| vec![term; 10_000].join(between);
    identity(&format!("SELECT a FROM e WHERE {} OR a IN ({})", chain("a <> 1 AND b", " OR "), chain("1", ", ")));
    identity(&chain("SELECT a FROM e", " UNION ALL "));
}
