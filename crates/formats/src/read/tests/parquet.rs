//! Parquet and zstd. pyarrow wrote the fixture, with two row groups and each column in another compression.

use epzilla_model::Type;

use super::{check, sales, schema};

const ORDERS: &[u8] = include_bytes!("fixtures/orders.parquet");

#[test]
fn parquet_keeps_its_types() {
    let times = [("utc", Type::Timestamp), ("local", Type::Timestamp), ("nanos", Type::Timestamp), ("day", Type::Date)];
    let expected = [
        "1: 2026-05-04T08:00:00.000123Z|2026-05-04T06:00:00Z|1970-01-01T00:00:01Z|2026-05-04",
        "2: NULL|NULL|NULL|NULL",
    ];
    check(&schema(&times, &[("timezone", "Europe/Berlin")]), ORDERS, &expected);
    let others = [
        ("price", Type::Decimal(None)),
        ("ratio", Type::Double),
        ("shop.name", Type::Varchar),
        ("lines[*].n", Type::BigInt.array()),
    ];
    check(&schema(&others, &[]), ORDERS, &["1: -0.05|0.1|Sü\"d|{1,2}", "2: 12.50|NaN|NULL|{}"]);
}

#[test]
fn infer_keeps_a_decimal() {
    let sketch = crate::infer::infer(Box::new(ORDERS)).unwrap();
    let price = sketch.columns.iter().find(|guess| guess.field.path == "price").unwrap();
    assert!(matches!(price.ty, Type::Decimal(Some((_, 2)))), "{price:?}");
}

#[test]
fn parquet_that_is_cut_short_is_refused() {
    check(&sales(&[]), &ORDERS[..ORDERS.len() - 9], &["error: the Parquet file cannot be read*"]);
}

#[test]
fn zstd_is_read_through_all_its_frames() {
    let frames =
        ["id,shop,amount\n1,Nord,2.5\n", "2,West,\n"].map(|text| zstd::encode_all(text.as_bytes(), 1).unwrap());
    let whole = frames.concat();
    check(&sales(&[]), &whole, &["2: 1|Nord|2.5", "3: 2|West|NULL"]);
    check(&sales(&[]), &whole[..whole.len() - 3], &["2: 1|Nord|2.5", "error: the zstd data is cut short*"]);
}
