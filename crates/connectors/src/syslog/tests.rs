use bytes::{Bytes, BytesMut};
use epzilla_model::Date;
use serde_json::{Value, json};
use tokio_util::codec::Decoder;

use super::framing::{Frame, Framing, MOST_BYTES};
use crate::connector::Message;

/// It was received at the start of 2027. Only the fields that `expected` has are compared.
#[track_caller]
fn assert_fields(text: &str, expected: Value) {
    let message = Message { time: Some(Date::from_civil(2027, 1, 1).start()), ..Message::default() };
    let found: Value = serde_json::from_str(&super::parse::json(text, &message)).unwrap();
    assert_eq!(Value::from_iter(expected.as_object().unwrap().keys().map(|key| (key, found[key].clone()))), expected);
}

#[test]
fn both_forms_and_plain_text_give_the_same_fields() {
    assert_fields(
        "<165>1 2026-12-31T23:59:58.25+01:00 gate sshd 71 ID4 [geo@1 city=\"a \\\"b\\\"\"] \u{feff}Failed password\n",
        json!({"timestamp": "2026-12-31T23:59:58.250000+01:00", "facility": "local4", "severity": "notice", "hostname": "gate",
               "appname": "sshd", "procid": "71", "msgid": "ID4", "data": {"geo@1": {"city": "a \"b\""}}, "message": "Failed password"}),
    );
    assert_fields("<13>1 - - - - - -", json!({"timestamp": "2027-01-01T00:00:00Z", "hostname": null, "message": ""}));
    assert_fields(
        "<38>Dec 31 23:59:58 gate sshd[71]: Failed password",
        json!({"timestamp": "2026-12-31 23:59:58", "facility": "auth", "appname": "sshd", "procid": "71", "message": "Failed password"}),
    );
    assert_fields(
        "<4>Jan  1 00:00:01 gate kernel: [UFW BLOCK] IN=eth0",
        json!({"timestamp": "2027-01-01 00:00:01", "message": "[UFW BLOCK] IN=eth0"}),
    );
    assert_fields("<4>Jan  1 00:00:01 gate app: [a b=\"c\"] d", json!({"message": "[a b=\"c\"] d"}));
    assert_fields(
        "<11>disk is full\0",
        json!({"timestamp": "2027-01-01T00:00:00Z", "severity": "err", "message": "disk is full"}),
    );
}

#[test]
fn a_stream_gives_the_same_messages_however_it_arrives_and_a_long_one_costs_only_itself() {
    let long = format!("<1>{}", "x".repeat(MOST_BYTES));
    let stream = format!("<1>a\n6 <1>b\nc{long}\n{} {long}12 monkeys\n9 <1>d", long.len());
    let (whole, start) = (|text: &'static str| Frame::Whole(text.into()), Bytes::from(long[..1 << 10].to_owned()));
    let (too_long, cut_off) = (|| Frame::TooLong(start.clone()), Frame::CutOff("9 <1>d".into()));
    let expected = [whole("<1>a\n"), whole("<1>b\nc"), too_long(), too_long(), whole("12 monkeys\n"), cut_off];
    for size in [1, 7, 4_096, stream.len()] {
        let (mut framing, mut buffer, mut frames) = (Framing::default(), BytesMut::new(), Vec::new());
        for piece in stream.as_bytes().chunks(size) {
            buffer.extend_from_slice(piece);
            frames.extend(std::iter::from_fn(|| framing.decode(&mut buffer).unwrap()));
        }
        frames.extend(std::iter::from_fn(|| framing.decode_eof(&mut buffer).unwrap()));
        assert_eq!(frames, expected, "in pieces of {size}");
    }
}
