//! A field that cannot be read, in a record that is evaluated without it.

use std::io::Cursor;

use epzilla_model::Type;

use super::{Reader, check, schema, stream};

const COLUMNS: [(&str, Type); 3] = [("id!", Type::BigInt), ("n", Type::BigInt), ("ip", Type::Inet)];

#[test]
fn an_event_does_without_a_nullable_column_and_is_reported_once() {
    let expected =
        ["*! column `n`: 'x' *; column `ip`: 'y' *", "*: 1|NULL|NULL", "*! column `id`: 'z' *", "*: 3|NULL|NULL"];
    for input in [
        "id,n,ip\n1,x,y\nz,1,\n3,,\n",
        "{\"id\":1,\"n\":\"x\",\"ip\":\"y\"}\n{\"id\":\"z\",\"n\":1}\n{\"id\":3}\n",
        "id=1 n=x ip=y\nid=z n=1\nid=3\n",
    ] {
        check(&stream(&COLUMNS, &[]), input, &expected);
        let mut reader = Reader::open(Box::new(Cursor::new(input)), stream(&COLUMNS, &[]), 0).unwrap();
        let decoded = reader.next_block().unwrap().unwrap().decode();
        assert_eq!(decoded.batch.unreadable, [(0, 1), (0, 2)]);
        assert!(decoded.malformed[0].is_evaluated && !decoded.malformed[1].is_evaluated);
    }
}

#[test]
fn a_table_takes_no_part_of_a_row() {
    check(&schema(&COLUMNS, &[]), "id,n,ip\n1,x,\n", &["2! column `n`: 'x' *"]);
}

#[test]
fn invalid_bytes_are_named_in_the_same_report() {
    check(
        &stream(&COLUMNS, &[]),
        b"id,n,ip\n1,\xff,\n",
        &["2! column `n`: *; the record has bytes*", "2: 1|NULL|NULL"],
    );
}
