use super::{converted, options, rule, source};
use crate::Mapping;

/// Between two good rules, which must survive it.
#[track_caller]
fn assert_refused(document: &str, reason: &str) {
    let rules = [&rule("a", "", "{f: 1}"), document, &rule("z", "", "{f: 2}")].concat();
    let conversion = converted(&rules, &options(&[]));
    let failures = Vec::from_iter(conversion.failures.iter().map(ToString::to_string));
    assert!(matches!(&failures[..], [it] if it.starts_with("rules.yml:8: ") && it.contains(reason)), "{failures:?}");
    assert_eq!(epzilla_sql::compile(&[source("rules.sql", &conversion.sql)]).unwrap().triggers().count(), 2);
}

#[test]
fn a_rule_that_cannot_be_converted_is_named_with_its_reason() {
    let cases = [
        ("{f|expand: '%who%'}", "\"bad\": f: the placeholder %who% has no values"),
        ("{f|re: 'a(?=b)'}", "look-around"),
        ("{f|cidr: 10.0.0.0/33}", "10.0.0.0/33"),
        ("{f|gt: '1 OR TRUE'}", "is not a number"),
        ("{f|base64: 'a*'}", "wildcard"),
        ("{f|cidr|contains: x}", "`cidr|contains` have no meaning together"),
        ("{f|contain: x}", "Unknown modifier 'contain'"),
        ("{f|contains: null}", "need a value"),
        ("{f: {g: 1}}", "f: a value must be text or a number"),
        ("{4624: x}", "the field 4624 needs quotes"),
        ("{}", "`s` is empty"),
        ("{f: .inf}", "not a finite number"),
        ("{f: 1, f: 2}", "duplicate"),
        ("{f: 'x}", "line 13"),
    ];
    cases.iter().for_each(|(selection, reason)| assert_refused(&rule("bad", "", selection), reason));
    let conditions =
        [("t", "`t`, which is not defined"), ("1 of t*", "fits `1 of t*`"), ("s | count() > 5", "Sigma 1")];
    for (condition, reason) in conditions {
        assert_refused(&format!("---\ntitle: bad\ndetection: {{s: [x], condition: {condition}}}\n"), reason);
    }
    assert_refused("---\ntitle: bad\ndetection: {s: [x], condition: s and}\n", "`s and` has a mistake at character 6");
    assert_refused("---\njust words\n", "not a Sigma rule");
}

#[test]
fn so_is_a_correlation() {
    let cases = [
        ("type: temporal, rules: [a, lost]", "its rule `lost`: no rule"),
        ("type: temporal, rules: [a, bad]", "cycle"),
        ("type: temporal, rules: [a], group_by: [x]", "no `group_by`"),
        ("type: temporal, rules: [a], group-by: [x], aliases: {x: {z: y}}", "the alias `x`"),
        ("type: value_count, rules: [a], condition: {gte: 2}", "needs one `field`"),
        ("type: event_count, rules: [a], condition: {gte: many}", "`gte` needs a number"),
    ];
    for (correlation, reason) in cases {
        let correlation = format!("correlation: {{timespan: 1m, generate: true, {correlation}}}");
        assert_refused(&format!("---\ntitle: bad\nname: bad\n{correlation}\n"), reason);
    }
}

#[test]
fn a_doubtful_filter_gets_a_warning() {
    let warning = |filter: &str| {
        let rules = format!("{}---\ntitle: f\nfilter: {{s: {{g: 1}}, {filter}}}", rule("a", "", "{f: 1}"));
        String::from_iter(converted(&rules, &options(&[])).warnings.iter().map(ToString::to_string))
    };
    assert!(warning("rules: [b], condition: not s").contains("fits no rule"));
    assert!(warning("rules: [a], condition: s").contains("keeps only"));
    assert_eq!(warning("rules: [a], condition: not s"), "");
}

#[test]
fn a_mistake_in_a_mapping_has_its_place() {
    let cases = [
        ("time: t\nfeilds: {}", "line 2"),
        ("logsources:\n  - stream: a b", "line 2"),
        ("logsources:\n  - product: x\n  - where: {a|nope: 1}", "line 3"),
        ("fields: {a: 'b[0'}", "lacks a closing ]"),
        ("fields: {a: x, b: 1}", "b: a field needs a path"),
        ("product: windows", "belong in an entry"),
    ];
    for (text, words) in cases {
        let error = Mapping::default().add(&source("my.yml", text)).unwrap_err();
        assert!(error.starts_with("my.yml: ") && error.contains(words), "{error}");
    }
}
