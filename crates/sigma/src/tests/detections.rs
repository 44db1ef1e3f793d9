use super::{alerts, assert_fires, options, rule};

#[track_caller]
fn assert_detects(detection: &str, matching: &[&str], others: &[&str]) {
    let expected = matching.iter().map(|event| (*event, "hit")).chain(others.iter().map(|event| (*event, "")));
    let options = options(&["placeholders: {Admins: [root, 'adm_*'], nets: 10.0.0.0/8}"]);
    assert_fires(&format!("title: hit\ndetection: {{{detection}}}"), &options, &Vec::from_iter(expected));
}

/// Tests the field `f`. The values are JSON, and a missing field must not match.
#[track_caller]
fn assert_matches(item: &str, matching: &[&str], others: &[&str]) {
    let events = |values: &[&str]| Vec::from_iter(values.iter().map(|value| format!(r#"{{"f": {value}}}"#)));
    let (matching, others) = (events(matching), events(others));
    let others = Vec::from_iter(others.iter().map(String::as_str).chain(["{}"]));
    let matching = Vec::from_iter(matching.iter().map(String::as_str));
    assert_detects(&format!("s: {{{item}}}, condition: s"), &matching, &others);
}

#[test]
fn strings_ignore_case_unless_cased() {
    assert_matches("f: Élan", &[r#""élan""#, r#""\u00c9LAN""#], &[r#""élan ""#, r#""xélan""#]);
    assert_matches("f|cased: Élan", &[r#""Élan""#, r#"["Élan"]"#], &[r#""élan""#]);
    assert_matches("f|startswith: [a, B]", &[r#""Ax""#, r#""b""#], &[r#""xa""#]);
    assert_matches("f|endswith: a", &[r#""xA""#], &[r#""ax""#]);
    assert_matches("f|contains|all: [a, b]", &[r#""xbxax""#], &[r#""aa""#]);
}

#[test]
fn wildcards_and_their_escapes() {
    assert_matches("f: 'a?c*z'", &[r#""abcz""#, r#""AéC\n-z""#], &[r#""acz""#, r#""abczz!""#]);
    assert_matches(r"f: 'a\*\?'", &[r#""a*?""#], &[r#""ab?""#, r#""a*b""#]);
    assert_matches(r"f: 'C:\Temp\\*'", &[r#""c:\\temp\\x""#], &[r#""c:\\tempx""#]);
    assert_matches(r"f|startswith: '\\\\host\'", &[r#""\\\\host\\c$""#], &[r#""\\host\\c$""#]);
    assert_matches("f: '100%_(.)*!'", &[r#""100%_(.)!""#], &[r#""1000_(.)!""#, r#""100%_x!""#]);
    assert_matches("f: '*'", &[r#""""#, "0"], &["null"]);
    assert_matches("f: ''", &[r#""""#], &[r#"" ""#, "null"]);
    assert_matches(r#"f|contains: "a\tb\u202e""#, &[r#""a\tb\u202e""#], &[r#""a b ""#]);
}

#[test]
fn numbers_and_booleans_may_be_text() {
    assert_matches("f: 4624", &["4624", r#""4624""#, "4624.0", "[1, 4624]"], &["46240", r#""x""#]);
    assert_matches("f: '1'", &["1"], &["11"]);
    assert_matches("f: 1.5", &["1.50"], &["15"]);
    assert_matches("f: 9007199254740993", &["9007199254740993"], &["9007199254740992"]);
    assert_matches("f: 00000429", &[r#""00000429""#], &[r#""1429""#]);
    assert_matches("f: true", &["true", r#""True""#], &["false"]);
    assert_matches("f|gt: 9", &["10", r#""10""#, "9.5", "1e3", "[1, 10]"], &["9", r#""NaN""#, "[1, 9]"]);
    assert_matches("f|gte: 9, f|lt: 11", &["9", "10"], &["8", "11"]);
    assert_matches("f|lte: -1", &["-1", "[0, -2]"], &["0", "[0]"]);
}

#[test]
fn a_number_keeps_its_spelling() {
    assert_matches("f: 0x1410", &[r#""0x1410""#, "5136"], &["1410"]);
    assert_matches("f: [7, 0x8020000000000000]", &[r#""0x8020000000000000""#, "7"], &["8"]);
    assert_matches("f|contains: 1.10", &[r#""1.10.5""#], &[r#""1.1.5""#]);
    assert_matches("f|gt: 0x10", &["17"], &["16"]);
    assert_detects("s: [1.10], condition: s", &[r#"{"f": "v1.10"}"#], &[r#"{"f": "v1.1"}"#]);
}

#[test]
fn a_list_matches_if_an_element_does() {
    assert_matches("f: b", &[r#"["a", "B"]"#], &[r#"["ab"]"#, "[]", r#""[b]""#, r#""a¦b""#]);
    assert_matches(r"f|endswith: '\x.exe'", &[r#"["c:\\x.exe", "y"]"#], &[r#"["c:\\x.exe y"]"#]);
    assert_matches("f: 'a*z'", &[r#"["x", "abz"]"#], &[r#"["ab", "yz"]"#]);
    assert_matches("f: '[1]'", &[r#""[1]""#], &["[1]"]);
    assert_matches("f|contains: '\"'", &[r#""[\"a\"]""#], &[r#"["a"]"#]);
    assert_matches("f|contains: 'a*z'", &[r#"["az"]"#], &[r#"["a", "z"]"#]);
    assert_matches("f|re: ','", &[r#"[{"a": 1, "b": 2}]"#], &["[1, 2]"]);
    assert_matches("f: 'a¦b'", &[r#""a¦b""#], &[r#"["a", "b"]"#]);
}

#[test]
fn fields_may_be_nested_flat_or_in_lists_of_objects() {
    let matching = [
        r#"{"a": {"b": {"c": "x"}}}"#,
        r#"{"A.b.C": "x"}"#,
        r#"{"a": [{"B": {"c": "y"}}, {"B": {"c": "X"}}]}"#,
        r#"{"a": [{"b": [{"c": "y"}, {"c": "x"}]}]}"#,
        r#"{"a": {"d": "x"}}"#,
    ];
    let others = [r#"{"c": "x"}"#, r#"{"a": [{"c": "x"}]}"#];
    assert_detects("s: [{a.b.c: x}, {A.d: x}], condition: s", &matching, &others);
    let odd = r#"{"select": 1, "record": 2, "ts": 3, "cs-uri": 4, "cs_uri": 5, "it's": 6, "l": [0, 7]}"#;
    let selection = r#"{select: 1, record: 2, ts: 3, cs-uri: 4, cs_uri: 5, "it's": 6, 'l[1]': 7}"#;
    assert_detects(&format!("s: {selection}, condition: s"), &[odd], &["{}"]);
}

#[test]
fn missing_fields_are_null_and_pass_a_negation() {
    let (missing, null, empty, set) =
        (r#"{"a": 1}"#, r#"{"a": 1, "F": null}"#, r#"{"f": ""}"#, r#"{"a": 1, "f": "x"}"#);
    assert_detects("s: {a: 1}, t: {f: x}, condition: s and not t", &[missing, null], &[set, empty]);
    assert_detects("s: {f: x}, condition: not (not s)", &[set], &[missing]);
    assert_detects("s: {f: null}, condition: s", &[missing, null], &[set, empty]);
    assert_detects("s: {f|exists: true}, condition: s", &[set, null, empty], &[missing]);
    assert_detects("s: {f|exists: false}, condition: s", &[missing], &[set, null, empty]);
    assert_detects("s: {a.b|exists: true}, condition: s", &[r#"{"a.b": null}"#, r#"{"a": {"b": null}}"#], &[null]);
    assert_detects("s: {f|neq: [x, y]}, condition: s", &[missing, empty], &[set]);
}

#[test]
fn regular_expressions_heed_case_and_match_anywhere() {
    assert_matches(r"f|re: 'b\d{2}'", &[r#""ab12c""#], &[r#""B12""#, r#""b1""#]);
    assert_matches("f|re|i: '^a.b$'", &[r#""A-B""#, r#"["x", "a-b"]"#], &[r#""a\nb""#, r#""x\na-b""#]);
    assert_matches("f|re|s: 'a.b'", &[r#""a\nb""#], &[r#""ab""#]);
    assert_matches("f|re|m: '^b$'", &[r#""a\nb""#], &[r#""ab""#]);
    assert_matches(r"f|re: '\<a\>\${x[][&&]'", &[r#""<a>${x[""#, r#""<a>${x&""#], &[r#""a${x[""#]);
}

#[test]
fn networks() {
    let matching = [r#""172.31.0.1""#, r#""fe80::1""#, r#"["::1", "172.16.9.9"]"#];
    let others = [r#""172.32.0.1""#, r#""-""#, r#"["172.15.0.1", "172.32.0.1"]"#];
    assert_matches("f|cidr: [172.16.0.0/12, 'fe80::/10']", &matching, &others);
}

#[test]
fn encodings() {
    assert_matches("f|base64: whoami", &[r#""d2hvYW1p""#], &[r#""whoami""#]);
    // `whoami` after no, one and two other bytes.
    let shifted = [r#""d2hvYW1pIQ==""#, r#""eHdob2FtaSE=""#, r#""eHh3aG9hbWkh""#];
    assert_matches("f|base64offset|contains: whoami", &shifted, &[r#""d2hvYW14""#]);
    assert_matches("f|wide|base64: cmd", &[r#""YwBtAGQA""#], &[r#""Y21k""#]);
    assert_matches("f|utf16be|base64: cmd", &[r#""AGMAbQBk""#], &[r#""YwBtAGQA""#]);
    assert_matches("f|utf16|base64: cmd", &[r#""//5jAG0AZAA=""#], &[r#""YwBtAGQA""#]);
    assert_matches("f|utf16le|contains: ab", &[r#""a\u0000b\u0000""#], &[r#""ab""#]);
}

#[test]
fn windash_varies_only_the_dashes_of_flags() {
    assert_matches("f|contains|windash: ' -no-logo'", &[r#""x /no-logo""#, r#""x –no-logo""#], &[r#""x -no/logo""#]);
    assert_matches("f|windash: '-a /b'", &[r#""/a ―b""#], &[r#""+a /b""#]);
    assert_matches("f|windash|contains|all: [-a, -b]", &[r#""/b —a""#], &[r#""/a -a""#]);
}

#[test]
fn parts_of_a_time_are_read_as_written() {
    let item = "f|year: 2026, f|month: 3, f|week: 9, f|day: 1, f|hour|gte: 22, f|minute: 5";
    let matching = [r#""2026-03-01T23:05:00.5+02:00""#, r#""2026-03-01 22:05:00Z""#];
    assert_matches(item, &matching, &[r#""2026-03-01T21:05:00-02:00""#, r#""soon""#]);
}

#[test]
fn references_to_fields() {
    let (same, longer) = (r#"{"a": "X", "b": "x"}"#, r#"{"a": "xy", "b": "x"}"#);
    assert_detects("s: {a|fieldref: b}, condition: s", &[same], &[longer, "{}"]);
    assert_detects("s: {a|fieldref|startswith|cased: b}, condition: s", &[longer], &[same]);
    assert_detects("s: {a|fieldref|neq: b}, condition: s", &[longer], &[same]);
}

#[test]
fn placeholders_take_the_values_of_the_mapping() {
    assert_matches("f|expand: '%admins%@x'", &[r#""root@x""#, r#""adm_bo@x""#], &[r#""bo@x""#]);
    assert_matches(r"f|expand: '\%a%Admins%'", &[r#""%aroot""#], &[r#""aroot""#]);
    assert_matches("f: '%Admins%'", &[r#""%admins%""#], &[r#""root""#]);
    assert_matches("f|cidr|expand: '%nets%'", &[r#""10.1.1.1""#], &[r#""11.1.1.1""#]);
}

#[test]
fn keywords_search_the_values_of_a_record() {
    let matching = [r#"{"a": {"b": ["run C:\\Evil \"now\"!"]}}"#, r#"{"a": "\/ETC\/\u0073hadow"}"#, r#"{"n": 31337}"#];
    let others = [r#"{"/etc/shadow": 1}"#, r#"{"a": "/etc", "b": "shadow"}"#];
    assert_detects(r#"k: ['c:\evil "now"', '/etc*shadow', 31337], condition: k"#, &matching, &others);
    assert_detects("k: {'|all': [x, y]}, condition: k", &[r#"{"a": "x", "b": "y"}"#], &[r#"{"y": "x"}"#]);
    assert_detects(r"k: {'|re': '^x\d$'}, condition: k", &[r#"{"a": "x1"}"#], &[r#"{"a": "xx1"}"#]);
}

#[test]
fn conditions() {
    let named = "s_a_x: {a: 1}, s_b_x: {b: 1}, _c: {c: 1}";
    let [a, b, c, both] = [r#"{"a": 1}"#, r#"{"b": 1}"#, r#"{"c": 1}"#, r#"{"a": 1, "b": 1}"#];
    assert_detects(&format!("{named}, condition: 1 of them"), &[a, b], &[c]);
    assert_detects(&format!("{named}, condition: all of s_*"), &[both], &[a, b]);
    assert_detects(&format!("{named}, condition: 2 of them"), &[both], &[a, c]);
    assert_detects(&format!("{named}, condition: 1 of *_b_*"), &[b], &[a]);
    assert_detects(&format!("{named}, condition: _c or s_a_x and not s_b_x"), &[a, c], &[both]);
    assert_detects(&format!("{named}, condition: [s_a_x, _c]"), &[a, c], &[b]);
}

#[test]
fn a_filter_narrows_the_rules_that_it_names_in_its_log_source() {
    let filter = |source: &str, rules: &str, user: &str| {
        let filter = format!("{{rules: {rules}, s: {{user: {user}}}, condition: not s}}");
        format!("---\ntitle: f\nlogsource: {{{source}}}\nfilter: {filter}\n")
    };
    let rules = [
        rule("a", "product: x", "{f: 1}"),
        rule("b", "product: x, service: y", "{f: 1}"),
        rule("c", "product: z", "{f: 1}"),
        filter("product: x", "[a]", "ann"),
        filter("product: x", "any", "bo"),
    ];
    let expected =
        [(r#"{"f": 1}"#, "a b c"), (r#"{"f": 1, "user": "ann"}"#, "b c"), (r#"{"f": 1, "user": "bo"}"#, "c")];
    assert_fires(&rules.concat(), &options(&[]), &expected);
}

#[test]
fn documents_may_build_on_earlier_ones() {
    let rules = "action: global\ndetection: {condition: s}\n---\ntitle: a\ndetection: {s: {f: 1}}\n---\n\
                 action: repeat\ntitle: b\ndetection: {s: {g: 2}}\n---\n";
    assert_fires(rules, &options(&[]), &[(r#"{"f": 1}"#, "a"), (r#"{"f": 1, "g": 2}"#, "a b"), (r#"{"g": 2}"#, "")]);
}

#[test]
fn a_rule_s_text_stays_text() {
    let rules = r#"
title: "x'); DROP STREAM events; --\n/*"
id: 7
level: High
tags: [attack.t1033, attack.discovery]
author: [O'Neil, Bo]
detection: {s: {f: "' OR TRUE --"}, condition: s}"#;
    let event = r#"{"f": "' or true --"}"#;
    let alerts = alerts(rules, &options(&[]), &[("events", &format!("{event}\n{{}}"))]);
    let [alert] = &alerts[..] else { panic!("{alerts:?}") };
    assert_eq!((alert.trigger.name.as_str(), alert.row[0].as_str()), ("x_drop_stream_events", Some(event)));
    let labels = Vec::from_iter(alert.trigger.labels.iter().map(|(name, value)| format!("{name}={value}")));
    let title = "title=x'); DROP STREAM events; -- /*";
    assert_eq!(labels, ["author=O'Neil, Bo", "id=7", "level=high", "tags=attack.t1033, attack.discovery", title]);
}

#[test]
fn every_title_gives_a_name_of_its_own() {
    let titled = |title: &str| format!("---\ntitle: {title}\ndetection: {{s: {{f: 1}}, condition: s}}\n");
    let rules = ["Same\nid: aa", "same\nid: bb", "select", "7z", "events", "'?'"].map(titled).concat();
    assert_fires(&rules, &options(&[]), &[(r#"{"f": 1}"#, "_ _7z _select events_2 same_aa same_bb")]);
}
