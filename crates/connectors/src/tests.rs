//! The options' diagnostics, as the compiler gives them with all connectors.

use epzilla_sql::{Source, compile_with};

use crate::Registry;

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
            "stream: the options are brokers, topic, user, password_env, tls, mechanism, on_gap, start, partition_timeout",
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
