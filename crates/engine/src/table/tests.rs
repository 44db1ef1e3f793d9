use epzilla_model::{Batch, Origin, Sequencer};
use epzilla_sql::{Source, compile, compile_changes};

use super::*;
use crate::{Limits, Output, Shard, partition};

fn source(text: &str) -> Source {
    Source { name: "rules".into(), text: text.into() }
}

#[test]
fn a_delete_by_key_tries_only_its_rows_and_removes_what_a_scan_would() {
    let rows: Vec<_> = (0..100).map(|n| format!("({}, {}.50, {n})", n / 10, n % 10)).collect();
    let table = "CREATE TABLE t (a INT, b DECIMAL(5, 2), n INT, PRIMARY KEY (a, b))";
    let program = compile(&[source(&format!("{table}; INSERT INTO t VALUES {}", rows.join(", ")))]).unwrap();
    let cases = [
        ("a = 1 AND b = 2.5", 1, 1),
        ("2.50 = b AND n > 20 AND a IN (1, 2, 3, 77)", 3, 2),
        ("(a = 1 AND b = 1.5) OR (a = 2 AND b = 2.5) OR (a = 1 AND b = 1.5)", 2, 2),
        ("a = 1", 100, 10),
        ("a = 1 AND b = 1.5 OR n = 99", 100, 2),
        ("a = 1 AND b = 1.5 AND 100 / n > 0", 100, 1),
    ];
    for (condition, tried, removed) in cases {
        let (mut tables, name) = (Tables::default(), Name::new("t"));
        tables.declare(&program.schemas[0]);
        let plan = TableIndex { table: name.clone(), filter: Expr::TRUE, keys: vec![Expr::Column(0)], span: None };
        let index = tables.open_index(&plan);
        tables.change(&name, &program.table_changes[0].1, Position(0));
        let changes = compile_changes(&program, &source(&format!("DELETE FROM t WHERE {condition}"))).unwrap();
        let TableChange::Delete(formula) = &changes[0].1 else { panic!() };
        assert_eq!(tables.tables[0].candidates(formula).count(), tried, "{condition}");

        assert!(tables.change(&name, &changes[0].1, Position(1)).is_none());
        let left: Vec<_> = (0..10).flat_map(|a| tables.find(index, &plan.keys, &[Value::BigInt(a)], None)).collect();
        assert_eq!([left.len(), tables.tables[0].rows.starting_at(0).count()], [100 - removed; 2], "{condition}");
        assert!(left.iter().all(|fact| formula.holds(fact.values) != Ok(true)));
    }
}

#[test]
fn a_guess_changes_nothing_that_is_found() {
    let rows: Vec<_> = (0..30_000).map(|n| format!("({})", n % 25_000)).collect();
    let program =
        compile(&[source(&format!("CREATE TABLE t (a INT); INSERT INTO t VALUES {}", rows.join(", ")))]).unwrap();
    let (mut tables, name) = (Tables::default(), Name::new("t"));
    tables.declare(&program.schemas[0]);
    let plan = TableIndex { table: name.clone(), filter: Expr::TRUE, keys: vec![Expr::Column(0)], span: None };
    let index = tables.open_index(&plan);
    tables.change(&name, &program.table_changes[0].1, Position(0));
    let keys = Vec::from_iter((0..63).map(|n| [Value::BigInt(500 * n)]).chain([[Value::Null]]));
    let guesses = tables.guess(index, &plan.keys, keys.iter().map(|key| &key[..]));
    assert!(guesses.iter().flatten().count() > 30);
    for (at, key) in keys.iter().enumerate() {
        for guess in [guesses[at], guesses[20], None] {
            let found = tables.find(index, &plan.keys, key, guess).map(|fact| fact.number as usize);
            assert!(
                found.eq([500 * at, 500 * at + 25_000].into_iter().filter(|number| at < 50 && *number < 30_000)),
                "{at}"
            );
        }
    }
}

#[test]
fn many_deletes_by_another_column_do_not_each_scan() {
    let rows: Vec<_> = (0..100).map(|n| format!("({n}, {})", n / 2)).collect();
    let table = format!("CREATE TABLE t (k INT PRIMARY KEY, v INT); INSERT INTO t VALUES {}", rows.join(", "));
    let (program, mut tables, name) = (compile(&[source(&table)]).unwrap(), Tables::default(), Name::new("t"));
    tables.declare(&program.schemas[0]);
    tables.change(&name, &program.table_changes[0].1, Position(0));
    let tried = [1, 2, 3, 4, 5, 5, 6].map(|v| {
        let changes = compile_changes(&program, &source(&format!("DELETE FROM t WHERE v = {v}"))).unwrap();
        let TableChange::Delete(formula) = &changes[0].1 else { panic!() };
        let tried = tables.tables[0].candidates(formula).count();
        assert!(tables.change(&name, &changes[0].1, Position(1)).is_none());
        tried
    });
    assert_eq!(tried, [100, 98, 96, 94, 2, 0, 2]);
    tables.share(&name, Digest::default());
    assert_eq!((tables.tables[0].indexes.len(), tables.tables[0].rows.starting_at(0).count()), (1, 88));
}

#[test]
fn a_delete_that_fails_is_reported_once_and_removes_nothing() {
    let rules = "CREATE STREAM e (k INT); CREATE TABLE t (n INT); INSERT INTO t VALUES (1), (0), (2), (2);
                 CREATE TRIGGER rest AS SELECT n FROM e CROSS JOIN t";
    let program = compile(&[source(rules)]).unwrap();
    let later = compile_changes(&program, &source("DELETE FROM t WHERE 1 / n = 1; DELETE FROM t WHERE n = 2"));
    let (mut sequencer, mut event) = (Sequencer::default(), Batch::new(&program.schemas[0], 1));
    for (table, change) in program.table_changes.iter().cloned().chain(later.unwrap()) {
        sequencer.change_table(&table, change);
    }
    event.push(Origin::default(), [Value::Null]);
    sequencer.events(&program.schemas[0], &Arc::new(event), 0..1, &mut Vec::new());
    let (chunk, mut output) = (sequencer.take(), Output::default());
    for spec in partition(&program, 3) {
        Shard::new(&program, &spec, &Limits::default()).apply(&chunk, &mut output);
    }

    assert_eq!(output.alerts.iter().map(|alert| alert.row[0].to_string()).collect::<Vec<_>>(), ["1", "0"]);
    let failures: Vec<_> = output.failures.iter().map(|failure| (&*failure.message, &failure.row[0].1)).collect();
    assert_eq!(failures, [("DELETE removed nothing: division by zero", &Value::BigInt(0))]);
}

/// With the rows that it should have, by key.
fn random_changes(seed: u64, mut after_each: impl FnMut(&mut Tables, IndexId, &BTreeMap<i64, (u64, i64)>)) {
    let program = compile(&[source("CREATE TABLE t (k INT PRIMARY KEY, v INT)")]).unwrap();
    let (mut random, name, mut tables) = (fastrand::Rng::with_seed(seed), Name::new("t"), Tables::default());
    tables.declare(&program.schemas[0]);
    let by_value = tables.open_index(&TableIndex {
        table: name.clone(),
        filter: Expr::TRUE,
        keys: vec![Expr::Column(1)],
        span: None,
    });
    let (mut expected, mut written) = (BTreeMap::new(), 0..);
    for _ in 0..60 {
        let bound = random.i64(0..600);
        let text = if random.u8(..4) == 0 {
            expected.retain(|k, (_, v)| *k >= bound || *v % 2 == 0);
            format!("DELETE FROM t WHERE k < {bound} AND v % 2 = 1")
        } else {
            let rows: Vec<_> = (0..random.u8(1..200)).map(|_| (random.i64(0..600), random.i64(0..=bound))).collect();
            expected.extend(rows.iter().map(|&(k, v)| (k, (written.next().unwrap(), v))));
            format!("INSERT INTO t VALUES {}", Vec::from_iter(rows.iter().map(|row| format!("{row:?}"))).join(", "))
        };
        tables.change(&name, &compile_changes(&program, &source(&text)).unwrap()[0].1, Position(0));
        after_each(&mut tables, by_value, &expected);
    }
}

fn contents(rows: &Rows) -> BTreeMap<i64, (u64, i64)> {
    let row = |fact: Fact| match fact.values {
        [Value::BigInt(k), Value::BigInt(v)] => (*k, (fact.number, *v)),
        other => panic!("{other:?}"),
    };
    rows.starting_at(0).map(row).collect()
}

#[test]
fn an_index_finds_a_keys_rows_in_the_order_of_writing() {
    random_changes(1, |tables, by_value, expected| {
        for value in 0..600 {
            let mut numbers: Vec<_> =
                expected.values().filter(|(_, v)| *v == value).map(|(number, _)| *number).collect();
            numbers.sort_unstable();
            let found = tables.find(by_value, &[Expr::Column(0)], &[Value::BigInt(value)], None);
            assert_eq!(Vec::from_iter(found.map(|fact| fact.number)), numbers);
        }
    });
}

#[test]
fn earlier_states_stay_as_they_were_and_layers_give_each_of_them() {
    let (mut states, mut layers) = (Vec::<(TableRows, _)>::new(), Vec::new());
    random_changes(2, |tables, _, expected| {
        let name = Name::new("t");
        tables.share(&name, Digest::of(&states.len()));
        let (_, rows) = tables.rows(&name).unwrap();
        // Each layer repeats the one before, as when a checkpoint was not known to be complete.
        let since = states.iter().rev().nth(1).map_or(0, |(rows, _)| rows.written());
        layers.push(bytes::Bytes::from(rows.seal(since)));
        assert_eq!(contents(&TableRows::open(layers.clone()).unwrap().0), *expected);
        states.push((rows, expected.clone()));
    });
    assert!(states.iter().all(|(rows, expected)| contents(&rows.0) == *expected));
    assert!(TableRows::open(layers[layers.len() - 1..].to_vec()).is_err());
}

#[test]
fn shards_that_have_made_the_same_changes_hold_the_table_once() {
    let (store, name, mut held) = (TableStore::default(), Name::new("t"), Vec::new());
    for _ in 0..2 {
        let mut changes = 0;
        random_changes(3, |tables, _, _| {
            (tables.store, changes) = (store.clone(), changes + 1);
            tables.share(&name, Digest::of(&changes));
            held.extend(tables.rows(&name).filter(|_| changes == 60));
        });
    }
    assert!(Arc::ptr_eq(&held[0].1.0, &held[1].1.0));
}
