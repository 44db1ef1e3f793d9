//! The options' diagnostics, as the compiler gives them with all connectors, and alerts for the tests of sinks.

use epzilla_alerts::{Alert, Body, Content, Header, Item, Kind, Reject, Row};
use epzilla_catalog::Catalog;
use epzilla_definitions::{Facts, plan_with};
use epzilla_model::{Digest, SECOND, Time, Value};
use epzilla_protocol::definitions::{Apply, RulesFile};
use epzilla_sql::{Source, compile_with};

use crate::Registry;
use crate::sink::Outgoing;

pub const HOSTILE: &str = "\"}, \\ <!channel> @here &b=2\r\nX-Admin: 1 {{id}}";

/// Of the trigger `t`, with the columns `key` and `n`. That is also its time, in seconds.
pub fn alert(labels: &[(&str, &str)], key: &str, n: i64) -> Outgoing {
    let labels = labels.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let header = Header { labels, ..Header::new(Kind::Trigger, "o".into(), vec!["key".into(), "n".into()]) };
    let alert =
        Alert { id: Digest::of(&n), time: Some(Time(n * SECOND)), row: Row::of(&[Value::text(key), Value::BigInt(n)]) };
    Outgoing::new(Item { name: "t".into(), header: header.share(), body: Body::Alert(alert) }).unwrap()
}

pub fn late(alert: Outgoing) -> Outgoing {
    let header = Header { is_late: true, ..Header::clone(&alert.item.header) }.share();
    Outgoing::new(Item { header, ..alert.item }).unwrap()
}

pub fn withdrawal(alert: Outgoing) -> Outgoing {
    let Alert { id, time, row } = alert.item.as_alert().unwrap().clone();
    let record = Content::Alert { id, time, row };
    let reject = Reject { reason: "withdrawn".into(), message: String::new(), place: None, record };
    Outgoing::new(Item { body: Body::Reject(reject.into()), ..alert.item }).unwrap()
}

/// Each as the text that is blamed, and the advice.
pub fn mistakes(text: &str) -> Vec<String> {
    let sources = [Source { name: String::new(), text: text.into() }];
    let found = compile_with(&sources, &[], Some(&Registry)).err().unwrap_or_default();
    found.iter().map(|it| format!("{}: {}", &text[it.span.range()], it.help.clone().unwrap_or_default())).collect()
}

pub fn sink(options: &str) -> Vec<String> {
    mistakes(&format!("CREATE SINK s WITH ({options})"))
}

pub fn stream(options: &str) -> Vec<String> {
    mistakes(&format!("CREATE STREAM e (n INT) WITH ({options})"))
}

#[test]
fn the_connector_must_be_named_and_known() {
    assert_eq!(stream("topic = 't'"), ["e: write `source = 'nats'`"]);
    assert_eq!(stream("source = 'webhook'"), ["'webhook': write `source = 'nats'`"]);
    assert_eq!(sink("url = 'http://h'"), ["s: write `type = 'webhook'`"]);
    assert_eq!(sink("TYPE = 'WebHook', URL = 'http://h'"), [""; 0]);
}

#[test]
fn a_streams_hint_draws_on_the_compilers_options_and_the_connectors() {
    assert_eq!(
        stream("source = 'kafka', brokers = 'h:1', topik = 't', max_futur = '1h', stream = 's', start = 'soon'"),
        [
            "e: add `topic = '...'`",
            "topik: did you mean `topic`?",
            "max_futur: did you mean `max_future`?",
            "stream: the options are brokers, topic, tls, mechanism, token_url, scope, token_env, properties., user, \
             password_env, ca_file, cert_file, key_file, key_env, on_gap, start, partition_timeout, format, \
             schema_registry, schema_registry_env, schema_file, message, framing",
            "'soon': write one of earliest, latest",
        ]
    );
    assert_eq!(stream("topik = 't'"), ["topik: did you mean `topic`?"]);
}

#[test]
fn one_pass_shows_the_mistakes_of_options_and_of_queries() {
    let rules = "CREATE STREAM e (n INT); CREATE SINK s WITH (type = 'webhook'); CREATE TRIGGER t AS SELECT m FROM e";
    let found = mistakes(rules);
    assert!(found.len() == 2 && found[0] == "s: add `url = '...'`" && found[1].starts_with("m: "), "{found:?}");
}

#[test]
fn a_login_has_both_halves_and_a_message_is_json() {
    let kafka = "source = 'kafka', brokers = 'h:1', topic = 't'";
    assert_eq!(stream(&format!("{kafka}, user = 'u'")), ["e: add `password_env = '...'`"]);
    assert_eq!(stream(&format!("{kafka}, password_env = 'EPZILLA_SECRET_P'")), ["e: add `user = '...'`"]);
    assert_eq!(stream(&format!("{kafka}, format = 'csv'")), ["e: remove the other format"]);
}

#[test]
fn a_table_that_follows_a_source_has_a_key_and_a_binary_format_has_a_schema() {
    let kafka = "source = 'kafka', brokers = 'h:1', topic = 't'";
    assert_eq!(mistakes(&format!("CREATE TABLE t (k INT PRIMARY KEY METADATA FROM 'key') WITH ({kafka})")), [""; 0]);
    assert_eq!(mistakes(&format!("CREATE TABLE t (k INT) WITH ({kafka})")), ["t: declare a PRIMARY KEY"]);
    assert_eq!(stream(&format!("{kafka}, format = 'avro', schema_registry = 'http://h'")), [""; 0]);
    assert_eq!(stream(&format!("{kafka}, format = 'avro'")), ["'avro': add `schema_registry` or `schema_file`"]);
    assert_eq!(mistakes("CREATE STREAM e (k TEXT METADATA FROM 'key')").len(), 1);
}

/// Applies each text in turn. Gives the warnings of the last.
fn warnings(texts: &[&str]) -> Vec<String> {
    let (mut catalog, mut warnings) = (Catalog::default(), Vec::new());
    for (id, text) in (1..).zip(["CREATE STREAM e (card INT, n INT)"].iter().chain(texts)) {
        let files = vec![RulesFile { name: "rules.sql".into(), text: (*text).into() }];
        let request = Apply { id, owner: "ann".into(), files, ..Apply::default() };
        let plan = plan_with(&catalog, &request, &Facts { connectors: Some(&Registry), ..Facts::default() }).unwrap();
        catalog.write(&plan.commit.writes);
        warnings = plan.report.warnings;
    }
    warnings
}

#[test]
fn an_apply_warns_of_a_column_that_no_trigger_of_the_sink_has() {
    let sink = |more: &str| format!("CREATE SINK s WITH (type = 'webhook', url = 'http://h', {more});");
    let trigger = |name: &str, more: &str, columns: &str| {
        format!("CREATE TRIGGER {name} WITH ({more}) AS SELECT {columns} FROM e;")
    };
    let is_about = |texts: &[&str], words: &str| matches!(&warnings(texts)[..], [only] if only.contains(words));
    let (with_card, with_n) = (trigger("a", "sink = 's'", "card"), trigger("b", "sink = 's'", "n"));
    assert!(is_about(&[&(sink("order_by = 'trigger, crad'") + &with_card)], "did you mean `card`?"));
    assert!(is_about(&[&sink("body = '[{{row.n}}, {{row.n}}]'"), &with_card], "`n` that its `body` names"));
    let (plain, by_card) = (sink("order_by = 'none'"), sink("order_by = 'CARD'"));
    assert!(is_about(&[&plain, &with_card, &sink("'header.X-N' = '{{row.n}}'")], "`n` that its `header.x-n` names"));
    assert!(is_about(&[&by_card, &with_card, &trigger("a", "sink = 's'", "n")], "`CARD` that its `order_by`"));
    let (labelled, other) = (trigger("c", "team = 'x'", "n"), trigger("d", "team = 'y'", "card"));
    assert!(is_about(&[&labelled, &other, &sink("labels = 'team=x', order_by = 'card, n'")], "`card` that"));
    for fine in [&[&*by_card][..], &[&plain, &with_card], &[&by_card, &with_card, &with_n]] {
        assert_eq!(warnings(fine), [""; 0], "{fine:?}");
    }
}

#[test]
fn only_a_pager_must_be_reached_by_what_resolves_its_incidents() {
    let rules = |kind: &str| {
        format!(
            "CREATE SINK s WITH (type = '{kind}', url = 'http://h');
             CREATE TRIGGER a WITH (sink = 's', incident_key = 'card') AS SELECT card FROM e WHERE n < 0;
             CREATE TRIGGER b WITH (resolves = 'a', incident_key = 'card') AS SELECT card FROM e WHERE n > 0"
        )
    };
    assert!(warnings(&[&rules("Alertmanager")])[0].contains("`b` does not reach `s`"));
    assert_eq!(warnings(&[&rules("slack")]), [""; 0]);
}
