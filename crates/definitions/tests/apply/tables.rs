//! Which `INSERT` and `DELETE` statements run.

use epzilla_definitions::{Plan, table_change};
use epzilla_model::{TableChange, Value};
use epzilla_protocol::log::TableStatement;

use crate::system::{System, assert_says, effects};

const TABLE: &str = "CREATE TABLE t (k VARCHAR PRIMARY KEY, n BIGINT);";
const FILL: &str = "INSERT INTO t VALUES ('x', 1); DELETE FROM t WHERE n > 5;";

fn statements(plan: &Plan) -> Vec<&str> {
    let written = Vec::from_iter(plan.table_changes.iter().map(|it| it.text.as_str()).filter(|text| !text.is_empty()));
    assert_eq!(plan.report.table_changes, written.len());
    written
}

#[test]
fn a_table_is_filled_again_only_if_its_statements_differ() {
    let mut system = System::with("");
    let first = system.apply(&format!("{FILL}{TABLE}"));
    assert_eq!(statements(&first), ["INSERT INTO t VALUES ('x', 1)", "DELETE FROM t WHERE n > 5"]);
    let again = system.apply(&format!("{TABLE}\n{}", FILL.to_lowercase()));
    assert_eq!((statements(&again).len(), again.commit.writes.len()), (0, 0));
    let longer = format!("{TABLE}{FILL} DELETE FROM t");
    assert_eq!([(); 2].map(|()| statements(&system.apply(&longer)).len()), [3, 0]);
}

#[test]
fn statements_without_the_declaration_always_run_but_not_in_a_retry() {
    let mut system = System::with(&format!("{TABLE}{FILL}"));
    let request = system.request(FILL);
    assert_eq!([(); 2].map(|()| statements(&system.send(&request).unwrap()).len()), [2, 0]);
    assert_eq!(statements(&system.apply(FILL)).len(), 2);
}

#[test]
fn a_table_keeps_its_rows_while_they_fit() {
    let mut system = System::with(&format!("{TABLE}{FILL} CREATE TRIGGER r AS SELECT t.n FROM a JOIN t USING (k)"));
    let plan = system.apply(&format!("DROP TABLE t; {TABLE}{FILL}"));
    assert_eq!((effects(&plan).as_str(), statements(&plan).len()), ("Replaced t!, Replaced r<t", 2));
    let plan = system.apply("CREATE TABLE t (k VARCHAR PRIMARY KEY, n BIGINT, more BIGINT)");
    assert_eq!(effects(&plan), "Updated t");
    assert_says(&system.refuse("CREATE TABLE t (k VARCHAR, n BIGINT PRIMARY KEY)"), &["`t` would lose the rows"]);
}

#[test]
fn another_encoding_keeps_rows_and_state() {
    let rules = format!("{TABLE} CREATE STREAM s (k VARCHAR); CREATE TRIGGER r AS SELECT t.n FROM s JOIN t USING (k);");
    let mut system = System::with(&format!("{rules}{FILL}"));
    let created = system.input("t").created;
    let plan = system.apply(&format!("{}{FILL}", rules.replacen(");", ") WITH (encoding = 'latin1');", 2)));
    assert_eq!((effects(&plan).as_str(), statements(&plan).len()), ("Updated t, Updated s", 0));
    assert_eq!(system.input("t").created, created);
    assert!(epzilla_definitions::schema(&system.input("t")).unwrap().read.encoding().is_some());
}

#[test]
fn statements_go_with_a_declaration_that_the_files_discard() {
    let plan = System::with("").apply(&format!("{TABLE}{FILL} DROP TABLE t; {TABLE} DELETE FROM t"));
    assert_eq!(statements(&plan), ["DELETE FROM t"]);
}

#[test]
fn statements_are_checked_against_the_live_table() {
    let mut system = System::with(TABLE);
    assert_says(&system.refuse("INSERT INTO t VALUES ('x', 'many')"), &["column `n`", "rules.sql:1:28"]);
    assert_says(&system.refuse("DELETE FROM a"), &["`a` is a stream", "epzilla send a"]);
    assert_says(&system.refuse("DELETE FROM t; DROP TABLE t"), &["there is no table `t`"]);
}

#[test]
fn statements_are_logged_compiled_and_in_the_order_written() {
    let mut system = System::with(&format!("{TABLE} CREATE TABLE u (n BIGINT);"));
    let mut edits = system.apply(&format!("DELETE FROM u; {FILL} INSERT INTO u VALUES (1);")).table_changes;
    assert_eq!(edits.iter().map(|it| it.table.as_str()).collect::<String>(), "uttu");
    edits.iter_mut().for_each(|statement| statement.text.clear());
    let (Ok(TableChange::Upsert(batch)), Ok(TableChange::Delete(condition))) =
        (table_change(&system.input("t"), &edits[1]), table_change(&system.input("t"), &edits[2]))
    else {
        panic!("{edits:?}")
    };
    let row = |n| [Value::text("x"), Value::BigInt(n)];
    assert!(batch.len() == 1 && batch.row(0).eq(row(1)));
    assert_eq!([5, 6].map(|n| condition.holds(&row(n))), [Ok(false), Ok(true)]);
}

#[test]
fn a_statement_that_was_logged_as_text_compiles_from_the_catalog() {
    let table = System::with(TABLE).input("t");
    let table_change =
        |table, text: &str| table_change(table, &TableStatement { table: "t".into(), text: text.into(), edit: None });
    let change = table_change(&table, "INSERT INTO t VALUES ('x', 1), ('y', 2)");
    assert!(matches!(change, Ok(TableChange::Upsert(batch)) if batch.len() == 2));
    assert_says(&table_change(&table, "DELETE FROM t WHERE z").err().unwrap(), &["no column `z`"]);
}
