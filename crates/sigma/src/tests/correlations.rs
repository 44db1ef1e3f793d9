use super::{alerts, options, rule};

/// The rules `a`, `b` and `c` match the events whose `kind` has that letter. `more` follows the correlation.
fn rules(correlation: &str, more: &str) -> String {
    let rules = ["a", "b", "c"].map(|name| rule(name, "", &format!("{{kind|contains: {name}}}"))).concat();
    format!("{rules}---\ntitle: hit\ncorrelation: {{timespan: 1m, {correlation}}}\n{more}")
}

/// An event is its second, `kind`, `user` and `n`; an alert of `hit` is its second and its columns but for the record.
#[track_caller]
fn hits(rules: &str, events: &str) -> String {
    let event = |event: &str| {
        let mut words = event.split_whitespace();
        let second: i64 = words.next().unwrap().parse().unwrap();
        let fields = ["kind", "user", "n"].iter().zip(words).map(|(name, value)| format!(r#", "{name}": "{value}""#));
        format!("{{\"time\": \"2026-01-01T00:{:02}:{:02}Z\"{}}}\n", second / 60, second % 60, String::from_iter(fields))
    };
    let alerts = alerts(rules, &options(&[]), &[("events", &String::from_iter(events.split(',').map(event)))]);
    let shown = alerts.iter().filter(|alert| alert.trigger.name.is("hit")).map(|alert| {
        let columns = alert.row[..alert.row.len() - 1].iter().map(|value| format!(" {value}"));
        format!("{}{}", alert.time.unwrap().0 / 1_000_000 % 3_600, String::from_iter(columns))
    });
    Vec::from_iter(shown).join(", ")
}

#[test]
fn a_count_slides_and_fires_once_in_a_timespan() {
    let rules = rules("type: event_count, rules: [a, b], group-by: [user], condition: {gte: 3}", "");
    assert_eq!(hits(&rules, "50 a ann, 55 a bo, 70 b ANN, 110 a ann, 111 a ann, 170 a ann"), "110 ann 3, 170 ann 3");
    assert_eq!(hits(&rules, "0 a ann, 30 a ann, 61 a ann, 62 c ann"), "");
    assert_eq!(hits(&rules, "0 ab ann, 1 ab ann"), "", "an event counts once");
    assert_eq!(hits(&rules, "0 a, 1 a, 2 a"), "", "these have no group");
}

#[test]
fn an_upper_bound_waits_for_the_whole_timespan() {
    let rules = rules("type: event_count, rules: [a], group-by: [user], condition: {gt: 1, lte: 2}", "");
    assert_eq!(hits(&rules, "50 a ann, 51 a bo, 52 a cy, 55 a ann, 70 a bo, 80 a ann, 200 a cy"), "70 bo 2");
}

#[test]
fn values_are_counted_and_added_up() {
    let events = "0 a ann 1, 1 a ann 1, 2 a ann, 3 a ann 10, 4 a ann 20";
    let hit = |kind: &str, condition: &str| {
        hits(&rules(&format!("type: value_{kind}, rules: a, condition: {{{condition}}}"), ""), events)
    };
    assert_eq!(hit("count", "field: n, gte: 2"), "3 2");
    assert_eq!(hit("count", "field: [user, n], gt: 2"), "4 3");
    assert_eq!(hit("sum", "field: n, gte: 12"), "3 12");
    assert_eq!(hit("avg", "field: n, gt: 4.5"), "4 8");
    assert_eq!(hit("median", "field: n, gt: 1"), "4 5.5");
    assert_eq!(hit("percentile", "field: n, percentile: 75, gt: 6"), "4 12.5");
    assert_eq!(hit("sum", "field: n, eq: 32"), "4 32");
}

#[test]
fn temporal_needs_every_rule_in_any_order() {
    let temporal = |more: &str| rules(&format!("type: temporal, rules: [a, b, c], group-by: [user], {more}"), "");
    let events = "0 c ann, 1 a bo, 10 a ann, 11 a ann, 20 b ann, 30 b bo, 62 c bo";
    assert_eq!(hits(&temporal(""), events), "20 ann 3");
    assert_eq!(hits(&temporal("condition: {gte: 2}"), events), "10 ann 2, 30 bo 2");
    assert_eq!(hits(&temporal("condition: a and (b or c)"), events), "10 ann, 30 bo");
    assert_eq!(hits(&temporal("condition: a and b and not c"), events), "30 bo");
}

#[test]
fn temporal_ordered_needs_the_order() {
    let ordered =
        |more: &str| rules(&format!("type: temporal_ordered, rules: [a, b, c], group-by: [user], {more}"), "");
    let all = ordered("");
    assert_eq!(hits(&all, "0 a ann, 40 a ann, 41 c ann, 50 b ann, 51 a ann, 90 c ann"), "90 ann");
    assert_eq!(hits(&all, "0 b ann, 1 a ann, 2 c ann, 3 a bo, 4 b bo, 64 c bo"), "");
    assert_eq!(hits(&all, "5 a ann, 5 b ann, 5 c ann, 6 c bo, 6 b bo, 6 a bo"), "5 ann", "arrival breaks a tie");
    assert_eq!(hits(&all, "0 abc ann, 1 abc ann, 2 abc ann"), "2 ann", "no event follows itself");
    assert_eq!(hits(&ordered("condition: {gte: 2}"), "0 c ann, 1 a ann, 2 a bo, 3 c bo"), "3 bo");
}

#[test]
fn aliases_join_different_fields() {
    let rules = rules("type: temporal, rules: [a, b], group-by: [who], aliases: {who: {a: user, b: n}}", "");
    assert_eq!(hits(&rules, "0 a ann x, 1 b ann x, 2 b x ann"), "2 ann 2");
}

#[test]
fn correlations_build_on_each_other() {
    let burst = "---\ntitle: burst\nname: burst\n\
                 correlation: {type: event_count, rules: [a], group-by: [n], timespan: 10s, condition: {gte: 2}}";
    let then = rules("type: temporal_ordered, rules: [burst, b], group-by: [user]", burst);
    assert_eq!(hits(&then, "0 a ann x, 1 b ann, 2 a ann x, 3 a bo y, 4 b bo, 5 b ann"), "5 ann");
    assert_eq!(hits(&then, "0 a ann x, 1 a ann x, 1 b ann"), "1 ann");
    let twice = rules("type: event_count, rules: [burst], group-by: [user], condition: {gte: 2}", burst);
    assert_eq!(hits(&twice, "0 a ann x, 1 a ann x, 2 a ann x, 30 a ann x, 31 a ann x"), "31 ann 2");
}

#[test]
fn a_correlation_s_rules_fire_only_with_generate() {
    let fired = |more: &str| {
        let rules = rules("type: event_count, rules: [a], condition: {gte: 1}", more);
        let alerts = alerts(&rules, &options(&[]), &[("events", r#"{"@timestamp": 1772352000000, "kind": "ab"}"#)]);
        Vec::from_iter(alerts.iter().map(|alert| alert.trigger.name.to_string()))
    };
    assert_eq!(fired(""), ["b", "hit"]);
    assert_eq!(fired("generate: true"), ["a", "b", "hit"]);
}

#[test]
fn a_correlation_may_span_streams() {
    let correlation = "{type: temporal_ordered, rules: [mail, run], group-by: [user], timespan: 1m}";
    let rules = rule("mail", "product: mail", "{f: 1}") + &rule("run", "", "{f: 1}");
    let rules = format!("{rules}---\ntitle: hit\ncorrelation: {correlation}");
    let options = options(&["logsources: [{product: mail, stream: mails, time: sent, fields: {user: to}}]"]);
    let mails = r#"{"sent": 1772352010, "f": 1, "to": "ann"} {"sent": 1772352030, "f": 1, "to": "bo"}"#;
    let runs = r#"{"time": 1772352020, "f": 1, "user": "bo"} {"time": 1772352021, "f": 1, "user": "ann"}"#;
    let alerts = alerts(&rules, &options, &[("mails", mails), ("events", runs)]);
    assert_eq!(Vec::from_iter(alerts.iter().map(|alert| alert.row[0].to_string())), ["ann"]);
}
