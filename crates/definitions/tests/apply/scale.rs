//! Many definitions. Anything quadratic would make these take minutes.

use epzilla_catalog::{Catalog, Derived, Row, Write};
use epzilla_definitions::plan;
use epzilla_protocol::definitions::{Apply, RulesFile};

use crate::system::{System, assert_says};

const MANY: usize = 20_000;

fn files(system: &mut System, count: usize, column: &str) -> Apply {
    let file = |n| RulesFile {
        name: format!("{n}.sql"),
        text: format!("CREATE TRIGGER t{n} AS SELECT k FROM v WHERE {column} = {n} AND k <> 'x';"),
    };
    Apply { files: (0..count).map(file).collect(), owner: "bob".into(), ..system.request("") }
}

/// Returns the number of writes.
fn commit(catalog: &mut Catalog, request: &Apply) -> usize {
    let writes = plan(catalog, request, 4).unwrap().commit.writes;
    catalog.write(&writes);
    writes.len()
}

#[test]
fn thousands_of_files_are_applied_repeated_replaced_and_pruned() {
    let mut system = System::with("CREATE VIEW v AS SELECT * FROM a");
    let [first, again, half] = [MANY, MANY, MANY / 2].map(|count| files(&mut system, count, "n"));
    let change = system.request("CREATE VIEW v AS SELECT * FROM a WHERE n > 0");
    assert!(commit(&mut system.catalog, &first) > MANY);
    assert_eq!(commit(&mut system.catalog, &again), 0);
    commit(&mut system.catalog, &Apply { prune: true, ..half });
    assert_eq!(system.catalog.all::<Derived>().count(), 1 + MANY / 2);
    commit(&mut system.catalog, &change);
    assert!(system.catalog.all::<Derived>().all(|row| row.generation == 1));
}

#[test]
fn a_change_does_not_compile_its_neighbours() {
    let mut system = System::with("CREATE VIEW v AS SELECT * FROM a; CREATE TRIGGER other AS SELECT k FROM v");
    let unreadable = Derived { text: "not SQL".into(), ..system.derived("other") };
    system.catalog.write(&[Write::Put(unreadable.into_record())]);
    for rules in ["CREATE TRIGGER t AS SELECT k FROM v", "CREATE TRIGGER t AS SELECT n FROM v", "DROP TRIGGER t"] {
        let request = system.request(rules);
        assert!(commit(&mut system.catalog, &request) < 8);
    }
}

#[test]
fn files_that_are_wrong_throughout_get_a_bounded_answer() {
    let mut system = System::with("CREATE VIEW v AS SELECT * FROM a");
    let request = files(&mut system, 1500, "missing");
    assert_says(&system.send(&request).err().unwrap(), &["999.sql:1:", "only the first 1000 of 1500 errors"]);
}
