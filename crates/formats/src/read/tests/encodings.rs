use super::*;
use crate::read::{append_as_utf_8, infer::infer};

const INVALID: &str = "the record has bytes that are not valid *`encoding`*";

fn wide(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}

#[test]
fn a_mark_decides_then_the_option_and_nothing_is_guessed() {
    let (text, row) = ("id,shop,amount\r\n1,Café €,2\r\n", ["2: 1|Café €|2"]);
    let marked = format!("\u{feff}{text}");
    check(&sales(&[("encoding", "cp1251")]), &marked, &row);
    for (name, to_bytes) in [("utf-16le", u16::to_le_bytes as fn(_) -> _), ("utf-16be", u16::to_be_bytes)] {
        check(&sales(&[]), wide(&marked, to_bytes), &row);
        check(&sales(&[("encoding", "cp1251")]), wide(&marked, to_bytes), &row);
        check(&sales(&[("encoding", name)]), wide(text, to_bytes), &row);
        for options in [&[][..], &[("format", "text")], &[("format", "json")], &[("encoding", "latin1")]] {
            check(&sales(options), wide(text, to_bytes), &[&format!("error: *`encoding` to '{name}'")]);
        }
    }
    check(&sales(&[("encoding", "utf-16le")]), wide(text, u16::to_be_bytes), &["error: *`encoding`*"]);
    let legacy = b"id,shop,amount\n1,Caf\xe9 \x80,2\n";
    check(&sales(&[("encoding", "latin1")]), legacy, &row);
    check(&sales(&[("encoding", "cp1251")]), legacy, &["2: 1|Cafй Ђ|2"]);
    for options in [&[][..], &[("encoding", "utf8")]] {
        check(&sales(options), legacy, &[&format!("2! {INVALID}"), "2: 1|Caf\u{fffd} \u{fffd}|2"]);
    }
}

#[test]
fn a_record_with_invalid_bytes_is_reported_once_and_a_real_replacement_character_never() {
    let csv = b"id,shop,amount\n1,\xef\xbf\xbd,1\n# \xff\nx,b,2\n3,\"c\n\xff\xfe\",3\n\xff,d,4\n5,e,5\n6,f\xc3";
    let (fifth, seventh, ninth) =
        (format!("5! {INVALID}"), format!("7! column `id`*; {INVALID}"), format!("9! the row has 2 cells*; {INVALID}"));
    let rows =
        ["2: 1|\u{fffd}|1", "4! column `id`*", &fifth, "5: 3|c\n\u{fffd}\u{fffd}|3", &seventh, "8: 5|e|5", &ninth];
    check(&sales(&[]), csv, &rows);

    let second = format!("2! {INVALID}");
    let rows = ["1: 1|\u{fffd}|NULL", &second, "2: 2|NULL|NULL", "3: 3|NULL|NULL"];
    check(&sales(&[]), b"{\"id\":1,\"shop\":\"\xef\xbf\xbd\"}\n{\"id\":2,\"other\":\"\xe9\"}\n{\"id\":3}", &rows);
    check(&sales(&[]), b"[{\"id\":1,\"shop\":\"\xef\xbf\xbd\"},{\"id\":2,\"other\":\"\xe9\"},{\"id\":3}]", &rows);
    let lines = schema(&[("line", Type::Varchar)], &[("format", "text")]);
    check(&lines, b"a\n\xe9\nb", &["1: a", &second, "2: \u{fffd}", "3: b"]);
}

#[test]
fn bytes_may_also_be_invalid_in_a_declared_encoding() {
    let lines = |encoding| schema(&[("line", Type::Varchar)], &[("format", "text"), ("encoding", encoding)]);
    let rows = ["1: あ", "2! *not valid Shift_JIS*", "2: \u{fffd}", "3! *not valid Shift_JIS*", "3: b\u{fffd}"];
    check(&lines("shift_jis"), b"\x82\xa0\n\x82\nb\x82", &rows);
    let half_a_pair = [wide("\u{fffd}\n", u16::to_le_bytes), vec![0x00, 0xd8], wide("\nc", u16::to_le_bytes)].concat();
    check(&lines("utf-16le"), half_a_pair, &["1: \u{fffd}", "2! *not valid UTF-16LE*", "2: \u{fffd}", "3: c"]);
}

#[test]
fn the_quick_ways_hide_no_invalid_bytes() {
    let is_bad = |id: usize| id.is_multiple_of(997);
    for (head, before, between, after) in
        [("id,shop,amount\n", "", ",", ",1\n"), ("", "{\"id\":", ",\"shop\":\"", "\"}\n")]
    {
        let mut bytes = head.as_bytes().to_vec();
        for id in 1..30_000 {
            let shop: &[u8] = if is_bad(id) { b"a\xe9a" } else { b"a\xef\xbf\xbda" };
            bytes.extend([format!("{before}{id}{between}").as_bytes(), shop, after.as_bytes()].concat());
        }
        let found = read_in_steps(&sales(&[]), &bytes, usize::MAX);
        let reported = found.iter().filter_map(|line| line.split_once('!')?.0.parse::<usize>().ok());
        assert!(reported.map(|line| line - head.lines().count()).eq((1..30_000).filter(|&id| is_bad(id))));
        assert_eq!(found.iter().filter(|line| line.contains("|a\u{fffd}a|")).count(), 29_999);
    }
}

#[test]
fn a_header_or_key_that_does_not_decode_names_the_option() {
    let streets = schema(&[("id", Type::BigInt), ("straße", Type::Varchar)], &[]);
    check(&streets, b"id,stra\xdfe\n1,a\n", &["error: *lacks the column `straße`*not valid UTF-8*`encoding`*"]);
    check(&sales(&[]), b"id,shop,amount,\xdf\n1,a,2,b\n", &["2: 1|a|2", "note: the header has bytes*`encoding`*"]);
    check(&sales(&[("records", "läden")]), b"{\"l\xe4den\":[{\"id\":1}]}", &["error: *`encoding`*"]);
}

#[test]
fn a_message_has_its_own_mark_and_keeps_its_faults() {
    let mut out = Vec::new();
    append_as_utf_8(&wide("\u{feff}é", u16::to_be_bytes), Some(encoding_rs::SHIFT_JIS), &mut out);
    append_as_utf_8(b"\x82\xa0\x82", Some(encoding_rs::SHIFT_JIS), &mut out);
    append_as_utf_8(b"\xef\xbb\xbfa\xe9", None, &mut out);
    assert_eq!(out, ["éあ".as_bytes(), b"\xffa\xe9"].concat());
}

#[test]
fn infer_names_the_encoding_however_late_it_shows() {
    let named = |bytes: &[u8]| {
        let sketch = infer(Box::new(Cursor::new(bytes.to_vec()))).unwrap();
        assert!(!sketch.doubts.iter().any(|doubt| doubt.contains("rejected")), "{:?}", sketch.doubts);
        sketch.options.into_iter().find(|(name, _)| *name == "encoding").map(|(_, value)| value)
    };
    let text = "id,city\n1,Москва и Санкт-Петербург\n2,Нижний Новгород\n";
    assert_eq!(named(text.as_bytes()), None);
    assert_eq!(named(&wide(&format!("\u{feff}{text}"), u16::to_le_bytes)), None);
    assert_eq!(named(&encoding_rs::WINDOWS_1251.encode(text).0).unwrap(), "windows-1251");
    let late = text.replacen('\n', &format!("\n{}", format!("0,{}\n", "x".repeat(500)).repeat(3000)), 1);
    assert_eq!(named(&encoding_rs::WINDOWS_1251.encode(&late).0).unwrap(), "windows-1251");
}
