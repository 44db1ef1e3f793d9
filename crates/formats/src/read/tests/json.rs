use std::io::Cursor;

use epzilla_model::{Type, Value};
use fastrand::Rng;
use serde_json::Value as Json;

use super::{check, read, sales, schema};
use crate::{MAX_NESTING, Reader};

const A: &str = r#"{"id":1,"shop":"a]}\"","amount":2.5}"#;
const B: &str = r#"{"Amount": "3", "x": [{"id": 9}], "ID": 2.0}"#;

#[test]
fn every_layout_gives_the_same_rows() {
    let pretty = |record: &str| format!("{:#}", record.parse::<Json>().unwrap());
    for input in [
        format!("{A}\n{B}"),
        format!("// export\r\n{A},\r\n\r\n\u{feff}{B},\r\n"),
        format!("{A}{B}"),
        format!("[{A},{B}]"),
        format!("[\n  {A},\n  {B},\n]\n"),
        format!("[{A}]\n[{B}]\n"),
        format!("{}\n{}\n", pretty(A), pretty(B)),
    ] {
        check(&sales(&[]), input, &["*: 1|a]}\"|2.5", "*: 2|NULL|3"]);
    }
}

#[test]
fn a_bad_line_leaves_its_neighbours_alone() {
    for bad in [
        r#"{"id":"#,
        r#"{"id":1,"shop":"a"#,
        r#"{"id":1,"x":[1"#,
        r#"{"id":1,"#,
        r#"{"id":01}"#,
        "{'id':1}",
        "d\":1}",
        r#"{"id":1} x"#,
    ] {
        check(&sales(&[]), format!("{bad}\n{A}\n{bad}\n{A}\n{bad}"), &["1! *", "2: 1|*", "3! *", "4: 1|*", "5! *"]);
    }
    check(
        &sales(&[]),
        format!("[\n {A},\n {{\"id\":1,\"shop\":\"a\n {A},\n 7\n]"),
        &["1: 1|*", "2! *", "3: 1|*", "4! *object*"],
    );
}

#[test]
fn an_array_that_is_cut_short_is_one_reject() {
    check(&sales(&[]), format!("[{A},{{\"id\":2"), &["1: 1|*", "2! *cut short*"]);
    check(&sales(&[]), format!("[{A},"), &["1: 1|*", "2! the input ends*"]);
}

#[test]
fn records_inside_documents() {
    let document = format!(r#"{{"n": 2, "x": {{"rows": "]"}}, "data": {{"rows": [{A}, {B}], "more": [{A}]}}}}"#);
    let records = sales(&[("records", "data.rows")]);
    check(
        &records,
        format!("{document}\n{{\"y\": 1}}\n{document}"),
        &["1: 1|*", "2: 2|*", "3! *no key 'data'*", "4: 1|*", "5: 2|*"],
    );
    check(&sales(&[("records", "rows")]), &document, &["error: *no key 'rows' among ['n', 'x', 'data']*"]);
    check(&sales(&[("records", "n")]), &document, &["error: *not an array*"]);
    check(&sales(&[]), &document, &["1! *records = 'data.rows'"]);
}

#[test]
fn paths_and_keys() {
    let columns = [("a", Type::Varchar), ("a.b[1]", Type::BigInt), ("k", Type::BigInt)];
    let input = r#"{"a":{"B":[1,2]},"k":1,"K":2}
        {"a":null,"K":2,"k":1,"k":3,}
        {"a.b[1]":4,"\u006b":5}
        {"k":{}}"#;
    check(&schema(&columns, &[]), input, &[r#"1: {"B":[1,2]}|2|1"#, "2: NULL|NULL|3", "3: NULL|4|5", "4! *FROM*"]);
    check(&sales(&[]), r#"{"sale":{"id":1}}"#, &["1! column `id`: 'id' is missing*FROM 'sale.id'*"]);
}

#[test]
fn nesting_is_limited() {
    let nested = |levels| format!("{{\"id\":1,\"x\":{}{}}}\n", "[".repeat(levels - 1), "]".repeat(levels - 1));
    check(
        &sales(&[]),
        [2, MAX_NESTING, MAX_NESTING + 1].map(nested).concat(),
        &["1: 1|*", "2: 1|*", "3! *nested deeper*"],
    );
}

#[test]
fn a_block_tells_its_records_and_the_columns_that_it_never_saw() {
    let line = r#"{"id":1,"shop":null,"amnt":2}"#;
    let mut reader = Reader::open(Box::new(Cursor::new(format!("{line}\n{line}\n"))), sales(&[]), 7).unwrap();
    let decoded = reader.next_block().unwrap().unwrap().decode();
    assert_eq!((reader.unit(), decoded.batch.origins[1].input, &*decoded.record(1)), ("line", 7, line));
    assert_eq!(decoded.seen_columns().collect::<Vec<_>>(), [true, false, false]);
    assert_eq!([1, 2].map(|column| decoded.similar_field(column)), [None, Some("amnt".into())]);
}

fn random_record(rng: &mut Rng) -> String {
    let integer = rng.i64(..) >> rng.u32(..64);
    let digits = |rng: &mut Rng| (rng.u64(..) >> rng.u32(..64)).to_string();
    let double =
        format!("{}{}.{}{}", ["", "-"][rng.usize(..2)], digits(rng), digits(rng), ["", "", "e-7"][rng.usize(..3)]);
    let text: String = (0..rng.usize(..12))
        .map(|_| ["a", "b", " ", "é", "😀", "}", r"\n", r#"\""#, r"\u00e9"][rng.usize(..9)])
        .collect();
    let mut record = match rng.u8(..8) {
        0 => format!(r#"{{ "s" : "{text}", "x" : [true, {{"i": {double}}}], "i" : {integer} }}"#),
        1 => format!(r#"{{"n":null,"a rather long key":"{text}","i":null}}"#),
        _ => format!(r#"{{"i":{integer},"x":{double},"n":{{"d":{double}}},"s":"{text}"}}"#),
    };
    if rng.u8(..4) == 0 {
        record.remove(record.floor_char_boundary(rng.usize(..record.len())));
    }
    record
}

#[test]
fn the_scanner_agrees_with_serde_json() {
    let schema = schema(&[("i", Type::BigInt), ("n.d", Type::Double), ("s", Type::Varchar)], &[]);
    let mut rng = Rng::with_seed(1);
    let records: Vec<_> = ["{}".into()].into_iter().chain((0..2000).map(|_| random_record(&mut rng))).collect();
    let found = read(&schema, records.join("\n"));
    assert_eq!(found.len(), records.len());
    for ((line, record), found) in (1..).zip(&records).zip(found) {
        let Ok(json) = record.parse::<Json>() else {
            assert!(found.starts_with(&format!("{line}! ")), "{record} gave {found}");
            continue;
        };
        let values = [
            json["i"].as_i64().map(Value::BigInt),
            json["n"]["d"].as_f64().map(Value::Double),
            json["s"].as_str().map(Value::text),
        ];
        assert_eq!(
            found,
            format!("{line}: {}", values.map(|value| value.unwrap_or_default().to_string()).join("|")),
            "{record}"
        );
    }
}

#[test]
fn a_familiar_record_ends_with_its_line() {
    let input = "{\"id\":1,\"shop\":[1]}\r\n{\"id\":2,\"shop\":[2]}\r\n{\"id\":3,\"shop\":[\n3]}\n\
                 {\"id\":4,\"shop\":\"fifteen letters é\"}\n{\"id\":5,\"shop\":\"é\"}{\"id\":6}\n";
    let expected = [
        "1: 1|[1]|NULL",
        "2: 2|[2]|NULL",
        "3! *cut short*",
        "4! expected a JSON object*",
        "5: 4|fifteen letters é|NULL",
        "6: 5|é|NULL",
        "6: 6|NULL|NULL",
    ];
    check(&sales(&[]), input, &expected);
}

#[test]
fn a_star_takes_a_field_from_every_element() {
    let schema = schema(&[("lines[*].sku", Type::Varchar.array()), ("lines[0].n", Type::BigInt)], &[]);
    let input = r#"{"lines":[{"sku":"pen","n":1},{"n":2},{"SKU":"ink"}]}
{"lines":[]}
{"lines":null}
{"lines":{"sku":"pen"}}"#;
    check(&schema, input, &["1: {pen,ink}|1", "2: {}|NULL", "3: NULL|NULL", "4! *is not a*"]);
    let scalar = super::schema(&[("n[*]", Type::BigInt)], &[]);
    check(&scalar, r#"{"n":[1]}"#, &["1! *declare the column as ARRAY<BIGINT>*"]);
}

#[test]
fn half_a_surrogate_pair_is_the_replacement_character() {
    let schema = schema(&[("a", Type::Varchar), ("b", Type::Varchar.array())], &[]);
    let input = r#"{"a":"x\ud800\u0041\ud83d\ude00\udc00","b":["\ud800"],"\ud800":1}"#;
    check(&schema, input, &["1: x\u{fffd}A\u{1f600}\u{fffd}|{\u{fffd}}"]);
}
