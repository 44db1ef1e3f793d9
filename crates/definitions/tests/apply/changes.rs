//! Creating, repeating, changing and dropping views and triggers.

use epzilla_catalog::{Retired, Shard};
use epzilla_protocol::definitions::Applied;
use epzilla_protocol::definitions::RulesFile;
use epzilla_sql::Source;

use crate::system::{STREAMS, System, assert_says, compile, counting, effects};

fn chain() -> String {
    format!(
        "CREATE TRIGGER top WITH (team = 'x') AS SELECT K FROM counts WHERE n > 3;
         CREATE VIEW counts AS {};
         CREATE VIEW big AS SELECT * FROM a WHERE n > 5;
         CREATE TRIGGER apart AS SELECT k FROM b;",
        counting("big", 5)
    )
}

#[test]
fn a_fresh_system_has_the_versions_and_plans_of_a_run() {
    let system = System::with(&chain());
    let run = epzilla_sql::compile(&[Source { name: "rules.sql".into(), text: format!("{STREAMS}{}", chain()) }]);
    for expected in run.unwrap().definitions {
        let live = compile(&system.catalog, std::slice::from_ref(&expected.signature.name)).unwrap();
        let live = live.definitions.last().unwrap();
        assert_eq!((&live.signature, live.plan.id), (&expected.signature, expected.plan.id));
    }
}

#[test]
fn the_first_apply_creates_a_shard_even_without_a_definition() {
    let mut system = System::default();
    system.apply("-- nothing yet");
    assert_eq!(system.catalog.all::<Shard>().map(|shard| shard.id.0).collect::<Vec<_>>(), [1]);
}

#[test]
fn layout_comments_and_case_change_nothing() {
    let mut system = System::with(&chain());
    let reworded = "create or replace trigger TOP with (TEAM='x') as /* hot */ select k\nfrom COUNTS where (n > 3)";
    for rules in [&format!("{STREAMS}{}", chain()), reworded, "CREATE VIEW IF NOT EXISTS big AS SELECT k FROM b"] {
        let plan = system.apply(rules);
        assert_eq!((effects(&plan).as_str(), plan.commit.writes.len()), ("", 0));
        assert!(!plan.report.outcomes.is_empty());
    }
}

#[test]
fn a_new_reader_sees_the_live_spelling_of_what_the_files_reword() {
    let mut system = System::with("CREATE VIEW v AS SELECT k AS Tag FROM a");
    system.apply("CREATE VIEW v AS SELECT k AS tag FROM a; CREATE TRIGGER t AS SELECT * FROM v");
    let program = compile(&system.catalog, &["t".into()]).unwrap();
    assert_eq!(program.definitions[1].signature.columns[0].as_str(), "Tag");
}

#[test]
fn other_labels_keep_version_and_state() {
    let mut system = System::with(&chain());
    let before = system.derived("top");
    for (options, labels) in [(" WITH (team = 'y', page = 1) -- loud\n", 2), (" ", 0), (" WITH(team='z')", 1)] {
        let plan = system.apply(&format!("CREATE TRIGGER top{options}AS SELECT k FROM counts WHERE n > 3"));
        let after = system.derived("top");
        assert_eq!(effects(&plan), "Updated top");
        assert_eq!((after.version, after.created, after.generation), (before.version, before.created, 0));
        let program = compile(&system.catalog, &["top".into()]).unwrap();
        assert_eq!(program.triggers().next().unwrap().labels.len(), labels);
    }
    let refusal = system.refuse("CREATE TRIGGER top WITH (sink = 'p') AS SELECT k FROM counts WHERE n > 3");
    assert_says(&refusal, &["no sink `p`", "rules.sql:1:33"]);
}

#[test]
fn a_state_ttl_is_no_label() {
    let rule = |ttl| {
        format!("CREATE TRIGGER t WITH (state_ttl = '{ttl}') AS SELECT lag(n) OVER (PARTITION BY k ORDER BY ts) FROM a")
    };
    let mut system = System::with(&rule("1 day"));
    assert_eq!(effects(&system.apply(&rule("24h"))), "Updated t");
    assert_eq!(effects(&system.apply(&rule("2 days"))), "Replaced t");
}

#[test]
fn a_change_replaces_all_readers_and_nothing_else() {
    let mut system = System::with(&chain());
    let (top, apart) = (system.derived("top"), system.derived("apart"));
    let plan = system.apply("CREATE VIEW big AS SELECT * FROM a WHERE n > 6");
    assert_eq!(effects(&plan), "Replaced big, Replaced counts<big, Replaced top<counts");
    let after = system.derived("top");
    assert_eq!((after.generation, after.created, &after.text), (1, 2, &top.text));
    assert_ne!(after.version, top.version);
    assert_eq!(system.derived("apart"), apart);
}

#[test]
fn a_live_reader_that_would_break_is_named() {
    let refusal = System::with(&chain()).refuse("CREATE VIEW big AS SELECT ts, n FROM a");
    assert_says(&refusal, &["the live view `counts` of `ann` would no longer compile", "no column `k`"]);
    assert!(!refusal.contains("top"), "{refusal}");
}

#[test]
fn a_cycle_through_live_definitions_is_refused() {
    assert_says(&System::with(&chain()).refuse("CREATE VIEW big AS SELECT * FROM counts"), &["cycle"]);
}

#[test]
fn all_mistakes_come_in_one_pass_with_their_places() {
    let mut system = System::with(&chain());
    let file = |name: &str, text: &str| RulesFile { name: name.into(), text: text.into() };
    let files = vec![
        file("one.sql", "CREATE TRIGGER x AS SELECT k FROM conts;\nCREATE VIEW y AS SELEC;\nDROP VIEW nothing;"),
        file("two.sql", "CREATE TRIGGER z AS SELECT * FROM y;\nCREATE VIEW x AS SELECT k FROM a;\nDROP VIEW apart"),
        file("three.sql", "DELETE FROM t"),
    ];
    let refusal = system.attempt("", |request| request.files = files).err().unwrap();
    let places = ["one.sql:1:35", "one.sql:2:18", "one.sql:3:11", "two.sql:2:13", "two.sql:3:11", "three.sql:1:13"];
    assert_says(&refusal, &places);
    assert_says(&refusal, &["did you mean `counts`?", "`apart` is a trigger, not a view"]);
    assert_eq!(refusal.matches("error:").count(), places.len(), "{refusal}");
}

#[test]
fn what_others_read_cannot_be_dropped() {
    let mut system = System::with(&chain());
    assert_says(&system.refuse("DROP VIEW big"), &["`big` cannot be dropped: it is read by `counts`", "sql:1:11"]);
    assert_says(&system.refuse("DROP STREAM b"), &["read by `apart`"]);
    let refusal = system.refuse("DROP TRIGGER apart; CREATE TRIGGER t AS SELECT * FROM apart");
    assert_says(&refusal, &["`t` reads `apart`, which these files drop"]);
    let plan = system.apply("DROP VIEW big; DROP VIEW counts; CREATE TRIGGER top AS SELECT k FROM a");
    assert_eq!(effects(&plan), "Dropped big, Dropped counts!, Replaced top");
    assert!(system.apply("DROP VIEW IF EXISTS big").commit.writes.is_empty());
}

#[test]
fn a_name_never_gets_an_old_version_back() {
    let rule = format!("CREATE TRIGGER t AS {};", counting("a", 1));
    let mut system = System::with(&rule);
    assert_eq!(effects(&system.apply(&format!("DROP TRIGGER t; {rule}"))), "Replaced t");
    system.apply("DROP TRIGGER t");
    assert_eq!(effects(&system.apply(&rule)), "Created t");
    assert_eq!((system.derived("t").generation, system.catalog.all::<Retired>().count()), (2, 0));
    assert_eq!(effects(&system.apply("CREATE TABLE t (k VARCHAR)")), "Replaced t!");
    system.apply(&format!("DROP TABLE t; {rule}"));
    assert_eq!(system.derived("t").generation, 3);
}

#[test]
fn a_retry_and_a_dry_run_change_nothing() {
    let mut system = System::with(&chain());
    let rules = "DROP TRIGGER top; DROP TRIGGER apart; CREATE TRIGGER apart AS SELECT k FROM b";
    let rehearsal = system.attempt(rules, |request| request.dry_run = true).unwrap();
    assert!(rehearsal.commit.writes.is_empty());
    let request = system.request(rules);
    assert_eq!(system.send(&request).unwrap().report, Applied { edition: Some(2), ..rehearsal.report });
    system.apply("CREATE TRIGGER later AS SELECT k FROM a");
    assert!(system.send(&request).unwrap().commit.writes.is_empty());
}

#[test]
fn only_the_files_get_the_compilers_warnings() {
    let rule = "CREATE VIEW v AS SELECT lag(n) OVER (PARTITION BY k ORDER BY ts) AS p FROM a";
    let mut system = System::with(rule);
    assert_eq!(system.apply("CREATE TRIGGER t AS SELECT p FROM v").report.warnings, [""; 0]);
    for (rules, place) in [(rule.into(), "rules.sql:1:"), (format!("\n{}", rule.to_lowercase()), "rules.sql:2:")] {
        let warnings = system.apply(&rules).report.warnings;
        assert_eq!(warnings.len(), 1);
        assert_says(&warnings[0], &["remembers every key", place]);
    }
}

#[test]
fn a_changed_function_replaces_its_callers_and_cannot_be_dropped_under_them() {
    let mut system =
        System::with("CREATE FUNCTION large(x) AS x > 5; CREATE TRIGGER t AS SELECT k FROM a WHERE large(n);");
    assert_eq!(effects(&system.apply("create function LARGE(x) as (x > 5)")), "");
    assert_eq!(effects(&system.apply("CREATE TRIGGER u AS SELECT k FROM a WHERE NOT large(n)")), "Created u");
    let before = system.derived("t").plan;
    assert_eq!(
        effects(&system.apply("CREATE FUNCTION large(x) AS x > 6")),
        "Replaced large, Replaced t<large, Replaced u<large"
    );
    assert_ne!(system.derived("t").plan, before);
    assert_says(&system.refuse("DROP FUNCTION large"), &["cannot be dropped"]);
    assert!(epzilla_definitions::dump(&system.catalog).contains("CREATE FUNCTION large(x) AS x > 6;"));
}
