//! What is stored is what runs, whatever has become of its text.

use epzilla_catalog::{Derived, Edition, Input, Key, Row, Sink, Write};
use epzilla_definitions::{lacks_plans, load, schema, sink_options, source_options};
use epzilla_model::{Digest, Name};

use crate::system::{System, assert_says, compile, counting, effects};

fn rules() -> String {
    format!(
        "CREATE VIEW v AS {}; CREATE TRIGGER t WITH (sink = 'pager', team = 'x') AS SELECT k FROM v WHERE n > 1;
         CREATE TRIGGER everything AS SELECT * FROM c;
         CREATE STREAM c (n BIGINT, twice AS n * 2) WITH (source = 'nats', stream = 's');
         CREATE SINK pager WITH (type = 'webhook');",
        counting("a", 1)
    )
}

fn edit<R: Row + Clone>(system: &mut System, change: impl Fn(R) -> R) {
    let writes: Vec<_> = system.catalog.all::<R>().map(|row| Write::Put(change(row.clone()).into_record())).collect();
    system.catalog.write(&writes);
}

fn all_that_runs(system: &System) -> String {
    let program = compile(&system.catalog, &["t".into(), "everything".into()]).unwrap();
    let (stream, sink) = (system.input("c"), system.catalog.get::<Sink>(&Name::new("pager")).unwrap());
    format!("{program:?} {:?} {:?} {:?}", schema(&stream), source_options(&stream).unwrap(), sink_options(sink))
}

/// As release 0.1.0 wrote them.
fn keep_only_texts(system: &mut System) {
    edit(system, |row| Derived { plan: None, ..row });
    edit(system, |row| Input { schema: None, source: None, ..row });
    edit(system, |row| Sink { options: None, ..row });
    edit(system, |row| Edition { has_plans: false, ..row });
}

#[test]
fn no_text_is_needed_to_run_a_definition_or_to_read_it() {
    let mut system = System::with(&rules());
    let before = all_that_runs(&system);
    edit(&mut system, |row| Derived { text: "no longer SQL".into(), ..row });
    edit(&mut system, |row| Input { texts: vec![(1, "no longer SQL".into())], ..row });
    edit(&mut system, |row| Sink { text: "no longer SQL".into(), ..row });
    assert_eq!(all_that_runs(&system), before);
    let reader = "CREATE TRIGGER u AS SELECT count(*) FROM TUMBLE(v, ts, INTERVAL '1' HOUR) GROUP BY window_end";
    assert_eq!(effects(&system.apply(reader)), "Created u");
    assert_eq!(effects(&system.apply("DROP TRIGGER u; CREATE TRIGGER t AS SELECT k FROM v")), "Dropped u!, Replaced t");
}

#[test]
fn rows_without_plans_load_alike_and_get_them_with_the_next_apply() {
    let mut system = System::with(&rules());
    system.apply("CREATE STREAM c (m INT, n BIGINT, twice AS n * 2) WITH (source = 'nats', stream = 's')");
    let (before, rows) = (all_that_runs(&system), (system.derived("everything"), system.input("c")));
    keep_only_texts(&mut system);
    assert!(lacks_plans(&system.catalog));
    assert_eq!(all_that_runs(&system), before);

    assert_eq!(effects(&system.apply("")), "");
    assert!(system.catalog.get::<Edition>(Key::Only).unwrap().has_plans);
    assert_eq!((all_that_runs(&system), (system.derived("everything"), system.input("c"))), (before, rows));
    assert!(system.apply("").commit.writes.is_empty());
}

#[test]
fn one_that_is_planned_differently_is_left_out_with_its_readers_until_it_is_applied_again() {
    let mut system = System::with(&rules());
    keep_only_texts(&mut system);
    edit(&mut system, |row: Derived| Derived {
        operators: row.operators.iter().map(|_| Digest::default()).collect(),
        ..row
    });
    let loaded = load(&system.catalog, &["everything".into(), "t".into(), "v".into()]);
    assert_eq!(loaded.program.definitions.len(), 1);
    assert_says(&format!("{:?}", loaded.unloadable), &["it reads `v`, which does not load", "plans it differently"]);

    assert_says(&system.refuse("CREATE TRIGGER u AS SELECT k FROM v"), &["live view `v`", "replace it"]);
    assert_eq!(effects(&system.apply(&rules())), "Replaced v, Replaced t<v");
}

#[test]
fn the_deepest_plans_are_stored_and_loaded() {
    let deep = format!("{}n{}", "abs(".repeat(190), ")".repeat(190));
    let joins: String = (0..95).map(|at| format!(" LEFT JOIN facts f{at} ON f{at}.n = a.n")).collect();
    let system = System::with(&format!(
        "CREATE TABLE facts (n BIGINT); CREATE TRIGGER deep AS SELECT {deep} FROM a;
         CREATE TRIGGER long AS SELECT f94.n FROM a {joins}"
    ));
    assert_eq!(compile(&system.catalog, &["deep".into(), "long".into()]).unwrap().definitions.len(), 2);
}

#[test]
fn a_label_of_the_first_release_stays_one_though_its_name_is_reserved_now() {
    let mut system = System::with("CREATE TRIGGER t WITH (history = 'none') AS SELECT k FROM a");
    keep_only_texts(&mut system);
    let program = compile(&system.catalog, &["t".into()]).unwrap();
    assert_eq!(*program.definitions[0].signature.labels, [("history".into(), "none".into())]);
}
