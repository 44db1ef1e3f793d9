//! A record with bytes that are not valid is stored with U+FFFD and reported, and is counted once.

use serde_json::json;

use crate::harness::System;
use crate::harness::web::{Ask, Web};
use crate::sandbox::{RULES, json_lines};

#[test]
fn send_and_http_store_and_report_it() {
    let system = System::up("");
    system.apply(RULES);
    system.write("e.csv", b"ts,k,n\n2026-01-01 00:00:01,a\xe9,1\n2026-01-01 00:00:02,b\xef\xbf\xbd,2\n");
    system.attempt("send e e.csv").expect(1, &["e.csv:2", "`encoding`", "2 events sent, 1 reject "]);

    // Good, invalid, invalid and late, invalid and unreadable.
    let body =
        b"ts,k,n\n2026-01-01 00:00:03,c,3\n2026-01-01 00:00:04,d\xe9,4\n2026-01-01 00:00:00,e\xe9,5\nx,f\xe9,6\n";
    let web = Web::of(&system);
    let receipt = web.post("/v1/streams/e/events", body.to_vec()).expect(200);
    assert_eq!((&receipt["accepted"], &receipt["rejected"]), (&json!(1), &json!(3)));
    assert!(receipt["rejects"][0]["message"].as_str().unwrap().contains("`encoding`"));
    web.post("/v1/streams/e/events", b"t\0s\0,\0k\0".to_vec()).refused(400, "`encoding`");
    web.post("/v1/definitions", b"-- caf\xe9".to_vec()).refused(400, "encoding");

    assert_eq!(system.column("seen", "k").replace('\u{fffd}', "?"), "a? b? c d? e?");
    let rejects = json_lines(&system.ok("tail --no-follow --rejects").stdout);
    let places: Vec<_> =
        rejects.iter().map(|it| format!("{} {}", it["reason"].as_str().unwrap(), it["line"])).collect();
    assert_eq!(places, ["malformed 2", "malformed 3", "malformed 4", "malformed 5"]);
}

#[test]
fn a_bodys_charset_comes_before_the_streams_encoding() {
    let system = System::up("");
    system.apply("CREATE STREAM e (k VARCHAR) WITH (encoding = 'latin1'); CREATE TRIGGER t AS SELECT k FROM e");
    let web = Web::of(&system);
    let post = |kind: &str, body: &[u8]| web.post("/v1/streams/e/events", body).header("content-type", kind);
    post("text/csv", b"k\nZo\xeb\n").expect(200);
    post("application/json; Charset=\"UTF-8\"", r#"{"k":"Zoë"}"#.as_bytes()).expect(200);
    post("text/csv;charset=windows-1251", b"k\n\xc7\xee\xff\n").expect(200);
    post("text/csv; charset=none", b"k\na\n").refused(415, "`charset`");
    assert_eq!(system.column("t", "k"), "Zoë Zoë Зоя");
}
