use bytes::Bytes;
use epzilla_model::SECOND;
use epzilla_sql::{Source, compile_with};

use super::*;
use crate::registry::{self, Registry};

/// `declaration` is what follows `CREATE`.
pub fn decoder(declaration: &str, more: &str) -> Decoder {
    let text = format!("CREATE {declaration} WITH (source = 'kafka', brokers = 'h:1', topic = 't' {more})");
    let epzilla_sql::live::Statement::Input(input) =
        epzilla_sql::live::parse(0, &text, &mut Vec::new()).next().unwrap()
    else {
        panic!()
    };
    let program = compile_with(&[Source { name: String::new(), text: text.clone() }], &[], Some(&Registry)).unwrap();
    let options = Options(input.connector_options().plain());
    Decoder::new(program.schemas[0].clone(), &options, registry::source(&options).unwrap()).unwrap()
}

pub fn message(body: impl AsRef<[u8]>) -> Message {
    Message { body: Some(Bytes::copy_from_slice(body.as_ref())), ..Message::default() }
}

/// `+` or `-` with the row's values, and `!` with the problem.
fn outcome(decoder: &Decoder, message: Message) -> String {
    let Outcome { change, former, problem, .. } =
        decoder.decode(vec![(3, News::Message(message))]).unwrap().remove(0).2;
    let values =
        |Record { block, row, .. }: Record| Vec::from_iter(block.batch.row(row).map(|it| it.to_string())).join(" ");
    let change = match change {
        Some(Change::Add(record)) => format!("+{}", values(record)),
        Some(Change::Remove(record)) => format!("-{}", values(record)),
        Some(Change::Clear) => "clear".into(),
        None => String::new(),
    };
    let former = former.map(|record| format!("-{} ", values(record))).unwrap_or_default();
    former + &change + &problem.map(|(why, _)| format!("!{why}")).unwrap_or_default()
}

fn with_schema(name: &str, text: &str, declaration: &str, more: &str) -> Decoder {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), text).unwrap();
    decoder(declaration, &format!(", schema_file = '{}' {more}", folder.path().join(name).display()))
}

#[test]
fn a_message_is_one_record_in_the_declared_encoding_or_else_evaluated_and_reported() {
    let read = |more, body: &[u8]| outcome(&decoder("STREAM s (shop VARCHAR)", more), message(body));
    assert_eq!(read(", encoding = 'latin1'", b"{\"shop\":\n\"Caf\xe9\"}"), "+Café");
    assert!(read("", b"{\"shop\": \"Caf\xe9\"}").starts_with("+Caf\u{fffd}!the record has bytes that are not valid"));
    assert_eq!(
        read("", b"{\"shop\": \"a\"}\n{\"shop\": \"b\"}"),
        "!the message holds several records; send one in each"
    );
    assert_eq!(read("", b" "), "!the message is empty");
}

#[test]
fn json_in_confluents_framing_is_read_whatever_its_schemas_id() {
    let decoder = decoder("STREAM s (n BIGINT)", "");
    for id in (0..300).chain([0x0a0d_7b22, u32::MAX]) {
        assert_eq!(outcome(&decoder, message([&[0], &id.to_be_bytes()[..], b"{\"n\":7}"].concat())), "+7", "id {id}");
    }
}

#[test]
fn metadata_fills_columns_and_no_field_can_stand_in_for_it() {
    let columns = "k BIGINT METADATA FROM 'key', t TEXT METADATA FROM 'topic', p INT METADATA FROM 'partition',
                   o INT METADATA FROM 'offset', h TEXT METADATA FROM 'header.Trace', g TEXT METADATA FROM 'header.gone',
                   ts TIMESTAMP METADATA FROM 'timestamp'";
    let full = |body| Message {
        offset: 9,
        key: Some("42".into()),
        topic: Some("a/b".into()),
        headers: vec![("trace".into(), "x\"y".into())],
        time: Some(Time(SECOND)),
        ..message(body)
    };
    let (with_fields, expected) =
        (decoder(&format!("STREAM s ({columns}, n INT)"), ""), "+42 a/b 3 9 x\"y NULL 1970-01-01T00:00:01Z");
    assert_eq!(outcome(&with_fields, full(r#"{"n": 1, "t": "forged", "G": "forged"} "#)), format!("{expected} 1"));
    assert_eq!(outcome(&with_fields, full("{ }")), format!("{expected} NULL"));
    assert_eq!(outcome(&with_fields, Message { body: None, ..full("") }), "");
    let bare = decoder(&format!("STREAM s ({columns}, v DOUBLE METADATA FROM 'value')"), "");
    assert_eq!(outcome(&bare, full("21.5\n")), format!("{expected} 21.5"));
}

#[test]
fn a_connect_envelope_is_opened_unless_the_declaration_reads_it() {
    let body = r#"{"schema": {"type": "struct", "fields": [
        {"field": "sum", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}},
        {"field": "day", "name": "io.debezium.time.Date"}, {"field": "at", "name": "io.debezium.time.MicroTimestamp"}]},
        "payload": {"n": 7, "sum": "z8c=", "day": 2, "at": 1500000}}"#;
    let plain = decoder("STREAM s (n INT, sum DECIMAL(10,2), day DATE, at TIMESTAMP)", "");
    assert_eq!(outcome(&plain, message(body)), "+7 -123.45 1970-01-03 1970-01-01T00:00:01.500Z");
    assert_eq!(outcome(&decoder("STREAM s (n INT FROM 'payload.n')", ""), message(body)), "+7");
}

#[test]
fn change_events_and_tombstones_change_a_table_by_its_key() {
    let table = decoder("TABLE t (name TEXT NOT NULL, id INT PRIMARY KEY)", "");
    let change = |op: &str, before: &str, after: &str| {
        message(format!(r#"{{"op":"{op}","before":{before},"after":{after},"source":{{}}}}"#))
    };
    let (row, keyed) = (r#"{"id":7,"name":"a"}"#, |key: &'static str, rest| Message { key: Some(key.into()), ..rest });
    assert_eq!(["r", "c", "u"].map(|op| outcome(&table, change(op, "null", row))), ["+a 7"; 3]);
    assert_eq!(outcome(&table, change("d", r#"{"id":7,"name":null}"#, "null")), "-7");
    assert_eq!(outcome(&table, keyed("7", change("d", "null", "null"))), "-7");
    assert_eq!(outcome(&table, change("t", "null", "null")), "clear");
    for key in ["7", "\"7\"", r#"{"id":7}"#, r#"{"schema":null,"payload":{"id":7}}"#, "\0\0\0\0\x21{\"id\":7}"] {
        assert_eq!(outcome(&table, keyed(key, Message::default())), "-7", "{key}");
    }
    assert_eq!(outcome(&table, message("")), format!("!{NO_KEY}"));
    assert_eq!(outcome(&table, message(r#"{"op": "d", "before": {"id": 7}}"#)), "-7");
    let pair = decoder("TABLE t (a INT, b INT, PRIMARY KEY (a, b))", "");
    assert!(outcome(&pair, keyed("7", Message::default())).starts_with("!a tombstone's key"));

    assert_eq!(outcome(&table, change("u", r#"{"id":6}"#, row)), "-6 +a 7");
    for before in [r#"{"id":7,"name":"b"}"#, r#"{"name":"b"}"#] {
        assert_eq!(outcome(&table, change("u", before, row)), "+a 7", "{before}");
    }
    assert!(outcome(&table, change("u", r#"{"id":6}"#, r#"{"id":7}"#)).starts_with('!'));
    assert_eq!(outcome(&decoder("STREAM s (id INT)", ""), change("u", r#"{"id":6}"#, row)), "+7");

    assert_eq!(outcome(&decoder("STREAM s (id INT)", ""), change("d", row, "null")), "");
    let told = decoder("STREAM s (id INT, what TEXT METADATA FROM 'operation')", "");
    assert_eq!(outcome(&told, change("d", row, "null")), "+7 delete");
    assert_eq!(outcome(&decoder("STREAM s (op TEXT)", ""), message(r#"{"op":"t"}"#)), "+t");
}

#[test]
fn avro_is_read_by_a_schema_file() {
    let schema = r#"{"type": "record", "name": "Sale", "fields": [
        {"name": "shop", "type": ["null", "string"]},
        {"name": "sum", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "weight", "type": "float"},
        {"name": "next", "type": ["null", "Sale"]}]}"#;
    let declaration =
        "STREAM s (shop TEXT, sum DECIMAL(9,2), at TIMESTAMP, weight DOUBLE, more DECIMAL(9,2) FROM 'next.sum')";
    let sale = |next: &[u8]| [b"\x02\x02a\x04\x30\x39\xd0\x0f", &0.1_f32.to_le_bytes()[..], next].concat();
    let (nested, plain) = (sale(&[&[2], &sale(&[0])[..]].concat()), with_schema("s.avsc", schema, declaration, ""));
    assert_eq!(outcome(&plain, message(&nested)), "+a 123.45 1970-01-01T00:00:01Z 0.1 123.45");
    let framed = with_schema("s.avsc", schema, declaration, ", framing = 'confluent'");
    assert_eq!(outcome(&framed, message([&[0, 0, 0, 0, 5], &nested[..]].concat())), outcome(&plain, message(&nested)));
    let endless = sale(&[2]).repeat(100_000);
    for bad in [&nested[..5], &sale(&[0, 0]), &endless, b"\x02\xfe\xff\xff\xff\x0f"] {
        assert!(outcome(&plain, message(bad)).starts_with("!the message is"), "{}", outcome(&plain, message(bad)));
    }
}

#[test]
fn protobuf_is_read_by_a_schema_file() {
    let schema = r#"syntax = "proto3"; package shop; import "google/protobuf/timestamp.proto";
        message Other {}
        message Sale { string shop_name = 1; int64 count = 2; google.protobuf.Timestamp at = 3; optional int32 tip = 4; }"#;
    let declaration = "STREAM s (shop_name TEXT, count BIGINT, at TIMESTAMP, tip INT)";
    let (sale, expected) = (b"\x0a\x01a\x1a\x02\x08\x01", "+a 0 1970-01-01T00:00:01Z NULL");
    let plain = with_schema("s.proto", schema, declaration, ", message = 'Sale'");
    assert_eq!(outcome(&plain, message(sale)), expected);
    assert!(outcome(&plain, message(&sale[..2])).starts_with("!the message is not Protobuf"));
    let framed = with_schema("s.proto", schema, declaration, ", framing = 'confluent'");
    assert_eq!(outcome(&framed, message([b"\0\0\0\0\x05\x02\x02", &sale[..]].concat())), expected);
    assert!(outcome(&framed, message(b"\0\0\0\0\x05\x02\x08")).contains("names no type"));
}
