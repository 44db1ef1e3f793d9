use std::sync::Arc;

use epzilla_model::codec::{Error, tagged};
use epzilla_model::{Array, Digest, Name, Time, Type, Value, read};
use serde::Serialize;

use crate::*;

const ID: &str = "00000000000000010000000000000002";

fn header(kind: Kind, columns: &[&str]) -> Header {
    Header::new(kind, "ops".into(), columns.iter().copied().map(Name::new).collect())
}

fn alert(header: &SharedHeader, values: &[Value]) -> Item {
    let alert = Alert { id: Digest([1, 2]), time: Some(Time(1_500_000)), row: Row::of(values) };
    Item { name: "Hot".into(), header: header.clone(), body: Body::Alert(alert) }
}

fn reject(kind: Kind, place: Option<FileLine>, record: Content) -> Item {
    let reject = Reject { reason: "late".into(), message: "say \"no\"".into(), place, record };
    Item { name: "s".into(), header: header(kind, &["n"]).share(), body: Body::Reject(Arc::new(reject)) }
}

/// Each sort of item, with its JSON.
fn samples() -> Vec<(u64, Item, String)> {
    let labels = vec![("level".into(), "high".into())];
    let labelled =
        Header { sinks: vec!["pager".into()], labels, ..header(Kind::Trigger, &["sum", "at", "ips"]) }.share();
    let ips = read::parse(&Type::Inet.array(), "{::1,NULL}").unwrap();
    let values = [Value::Decimal("1.50".parse().unwrap()), Value::Timestamp(Time(0)), ips];
    let kept = Alert { id: Digest([1, 2]), time: None, row: Row::of_cells(&[Cell::Json("1.10".into())]) };
    let verbatim = Body::Verbatim { is_reject: false, json: r#"{"a": 1}"#.into() };
    let place = Some(FileLine { file: "a.csv".into(), line: 7 });
    let start = r#"{"reason":"late","message":"say \"no\"","#;
    let samples = [
        (
            alert(&labelled, &values),
            format!(
                r#"{{"trigger":"Hot","id":"{ID}","time":"1970-01-01T00:00:01.500Z","row":{{"sum":1.50,"at":"1970-01-01T00:00:00Z","ips":["::1",null]}},"labels":{{"level":"high"}}}}"#
            ),
        ),
        (
            Item { name: "t".into(), header: header(Kind::Trigger, &["n"]).share(), body: Body::Alert(kept) },
            format!(r#"{{"trigger":"t","id":"{ID}","time":null,"row":{{"n":1.10}}}}"#),
        ),
        (
            reject(Kind::Stream, place, Content::Row(Row::of(&[Value::BigInt(-1)]))),
            format!(r#"{start}"stream":"s","file":"a.csv","line":7,"record":{{"n":-1}}}}"#),
        ),
        (reject(Kind::View, None, Content::from_json("null")), format!(r#"{start}"view":"s","record":null}}"#)),
        (reject(Kind::Table, None, Content::from_json(r#""a\n""#)), format!(r#"{start}"table":"s","record":"a\n"}}"#)),
        (reject(Kind::Trigger, None, Content::from_json("{}")), format!(r#"{start}"trigger":"s","record":{{}}}}"#)),
        (Item { name: "t".into(), header: labelled, body: verbatim }, r#"{"a": 1}"#.into()),
    ];
    (0..).zip(samples).map(|(key, (item, json))| (key, item, json)).collect()
}

fn items() -> Vec<(u64, Item)> {
    samples().into_iter().map(|(key, item, _)| (key, item)).collect()
}

fn decode(bytes: &[u8]) -> Result<Vec<(u64, Item)>, Error> {
    page::decode(bytes)
}

#[test]
fn each_item_has_its_json_and_a_cursor_comes_last() {
    let mut renderer = Renderer::default();
    for (_, item, json) in samples() {
        assert_eq!(item.json().unwrap(), json);
        let with_cursor = format!(r#"{},"cursor":"ab-7"}}"#, &json[..json.len() - 1]);
        assert_eq!(renderer.text(&item, Some(&"ab-7")).unwrap(), with_cursor);
    }
}

#[test]
fn a_page_gives_its_items_back_and_holds_each_header_once() {
    assert_eq!(decode(&page::encode(&items())), Ok(items()));
    let of = |column| (0_u64, alert(&header(Kind::Trigger, &[column]).share(), &[Value::Null]));
    let items = ["celsius", "CELSIUS", "celsius"].map(of);
    let bytes = page::encode(&items);
    assert_eq!(bytes.windows(7).filter(|text| text == b"celsius").count(), 1);
    assert_eq!(decode(&bytes).unwrap()[1].1.header.columns[0].as_str(), "CELSIUS");
}

/// The fixture is version 1, and is never written again. A change that breaks this needs a new version and a migration.
#[test]
fn a_stored_page_opens() {
    let stored = decode(include_bytes!("../fixtures/page-1.bin")).unwrap();
    let found: Vec<_> = stored.iter().map(|(key, item)| (*key, item.json().unwrap())).collect();
    assert_eq!(found, samples().into_iter().map(|(key, _, json)| (key, json)).collect::<Vec<_>>());
    assert_eq!((stored[0].1.header.owner.as_str(), &stored[0].1.header.sinks), ("ops", &vec!["pager".into()]));
}

#[test]
fn a_page_of_another_version_is_refused_and_damage_never_panics() {
    let bytes = page::encode(&items());
    let later = [&[2, 0], &bytes[2..]].concat();
    assert_eq!(decode(&later), Err(Error::Version { what: "a page of alerts", found: 2, known: 1 }));
    for at in 0..bytes.len() {
        assert!(decode(&bytes[..at]).is_err());
        for bit in [1, 0x80] {
            let mut damaged = bytes.clone();
            damaged[at] ^= bit;
            decode(&damaged).into_iter().flatten().for_each(|(_, item)| _ = item.json());
        }
    }
    assert!(alert(&header(Kind::Trigger, &["a", "b"]).share(), &[Value::Null]).json().is_err());
}

#[test]
fn a_header_passes_on_a_field_that_it_does_not_know() {
    #[derive(Serialize)]
    struct Later {
        #[serde(flatten)]
        header: Header,
        added: bool,
    }
    let encoded = tagged::encode(&Later { header: header(Kind::Trigger, &[]), added: true });
    let item = alert(&SharedHeader::decode(encoded.clone().into()).unwrap(), &[]);
    assert_eq!(decode(&page::encode(&[(0_u64, item)])).unwrap()[0].1.header.encoded(), &encoded);
}

#[test]
fn rows_are_the_same_bytes_however_they_are_made_and_whatever_a_nans_bits() {
    let row = |nan: f64| {
        let array = Array::new([Value::Double(nan), Value::Double(-0.0)]).unwrap();
        [Value::Double(nan), Value::Array(array)]
    };
    let (one, other) = (row(f64::NAN), row(-f64::NAN));
    let rows: [&[Value]; 5] = [&one, &one, &one[..1], &other, &[]];
    assert_eq!(Row::of_each(rows.into_iter()), rows.map(Row::of));
    assert_eq!(Row::of(&other), Row::of_cells(&one.map(Cell::Value)));
}
