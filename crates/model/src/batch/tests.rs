use super::*;
use crate::{Array, ColumnDef, codec, read};

const COLUMNS: [(Type, [&str; 2]); 9] = [
    (Type::Timestamp, ["2026-03-01T08:00:00Z", "0001-01-01T00:00:00Z"]),
    (Type::Varchar, ["né", "größer"]),
    (Type::BigInt, ["-7", "9223372036854775807"]),
    (Type::Double, ["0.5", "-1e300"]),
    (Type::Boolean, ["true", "false"]),
    (Type::Decimal(None), ["1.50", "-3"]),
    (Type::Date, ["2026-03-01", "9999-12-31"]),
    (Type::Interval, ["5 minutes", "1 day"]),
    (Type::Inet, ["10.0.0.0/8", "::1"]),
];

fn defs() -> Vec<ColumnDef> {
    let types = COLUMNS.into_iter().map(|(ty, _)| ty).chain([Type::BigInt.array().array()]);
    types.map(|ty| ColumnDef::new(&ty.to_string(), ty)).collect()
}

fn empty(defs: &[ColumnDef]) -> Batch {
    Batch { columns: defs.iter().map(|def| Column::new(&def.ty, 0)).collect(), ..Batch::default() }
}

fn nested(depth: usize) -> Value {
    (0..depth).fold(Value::BigInt(1), |inner, _| Value::Array(Array::new([Value::Null, inner]).unwrap()))
}

/// Values, NULLs and values again, with a gap in the lines.
fn sample() -> Batch {
    let mut batch = empty(&defs());
    let values = |nth: usize| COLUMNS.map(|(ty, texts)| read::parse(&ty, texts[nth]).unwrap()).into_iter();
    batch.push(Origin { input: 0, line: 1 }, values(0).chain([nested(2)]));
    batch.push(Origin { input: 0, line: 2 }, std::iter::repeat(Value::Null));
    batch.push(Origin { input: 0, line: 9 }, values(1).chain([nested(2)]));
    batch
}

fn rows(batch: &Batch) -> Vec<(Origin, Vec<Value>)> {
    (0..batch.len()).map(|row| (batch.origins[row], batch.row(row).collect())).collect()
}

fn one(ty: Type, value: Value) -> Batch {
    let mut batch = empty(&[ColumnDef::new("c", ty)]);
    batch.push(Origin::default(), [value]);
    batch
}

#[test]
fn every_type_comes_back_as_it_was() {
    let bytes = codec::encode(&sample());
    let decoded: Batch = codec::decode(&bytes).unwrap();
    assert_eq!(rows(&decoded), rows(&sample()));
    assert_eq!(decoded.check(&defs()), Ok(()));
    assert_eq!(Batch::decode_column(&bytes, 0).unwrap().columns[0].times(), sample().columns[0].times());
    assert!(Batch::decode_column(&bytes, 10).is_err());
}

#[test]
fn appending_keeps_the_nulls_and_texts_of_both() {
    let mut twice = sample();
    twice.append(&sample());
    assert_eq!(rows(&twice), [rows(&sample()), rows(&sample())].concat());
}

#[test]
fn damaged_bytes_are_refused_or_give_a_whole_batch() {
    let (bytes, mut refused) = (codec::encode(&sample()), 0);
    for at in 0..bytes.len() {
        assert!(codec::decode::<Batch>(&bytes[..at]).is_err());
        for change in [1, 2, 0x10, 0x80, 0xfd] {
            let mut damaged = bytes.clone();
            damaged[at] ^= change;
            match codec::decode::<Batch>(&damaged).ok().filter(|batch| batch.check(&defs()).is_ok()) {
                Some(batch) => assert!(!format!("{:?}", rows(&batch)).is_empty() && batch.len() == 3),
                None => refused += 1,
            }
        }
    }
    assert!(refused > bytes.len());
}

#[test]
fn a_wrong_shape_does_not_decode() {
    let flaw = |batch: &Batch| codec::decode::<Batch>(&codec::encode(batch)).unwrap_err().to_string();
    let mut longer = sample();
    longer.origins.push(Origin::default());
    assert!(flaw(&longer).contains("differ in length"));

    let mut cut = sample();
    cut.columns[1].data = Data::Varchar { text: "éé".into(), ends: vec![1, 2, 4] };
    assert!(flaw(&cut).contains("where a character ends"));
    assert!(flaw(&one(Type::BigInt.array(), nested(Array::MAX_DEPTH + 1))).contains("too deeply"));
}

#[test]
fn a_check_names_what_the_schema_does_not_allow() {
    let check = |batch: Batch, ty| batch.check(&[ColumnDef { not_null: true, ..ColumnDef::new("c", ty) }]).unwrap_err();
    assert_eq!(check(sample(), Type::Date), "it has 10 columns, and should have 1");
    assert!(check(one(Type::BigInt, Value::BigInt(1)), Type::Timestamp).contains("no valid TIMESTAMP"));
    assert!(check(one(Type::Boolean, Value::Boolean(true)), Type::Date).contains("no valid DATE"));
    assert!(check(one(Type::Date, nested(2)), Type::BigInt.array()).contains("no valid ARRAY<BIGINT>"));
    assert!(check(one(Type::Timestamp, Value::Null), Type::Timestamp).contains("has a NULL"));
    assert!(check(one(Type::Boolean, Value::Null), Type::Boolean).contains("has a NULL"));
    assert!(check(one(Type::Timestamp, Value::Timestamp(Time::END)), Type::Timestamp).contains("outside the years"));
}

#[test]
fn an_unreadable_field_stays_marked_wherever_its_row_goes() {
    let layout = [("n".into(), Type::BigInt), ("ip".into(), Type::Inet)];
    let columns = layout.iter().map(|(_, ty)| Column::new(ty, 0)).collect();
    let mut batch = Batch { columns, ..Batch::default() };
    (0..3).for_each(|_| batch.push(Origin::default(), [Value::Null, Value::Null]));
    batch.unreadable = vec![(0, 1), (2, 0)];

    let sent: Batch = codec::decode(&codec::encode(&batch)).unwrap();
    assert_eq!(sent.unreadable, batch.unreadable);
    assert!(sent.columns.iter().all(|column| column.null_rows().eq(0..3)));
    assert_eq!(batch.pick(&[1, 2]).unreadable, [(1, 0)]);
    assert_eq!(batch.project(&[1]).unreadable, [(0, 0)]);
    assert_eq!(batch.conformed(&layout, &[layout[1].clone(), layout[0].clone()]).unreadable, [(0, 0), (2, 1)]);
    batch.append(&sent);
    batch.push_from(Origin::default(), &sent, 2);
    assert_eq!(batch.unreadable, [(0, 1), (2, 0), (3, 1), (5, 0), (6, 0)]);
}
