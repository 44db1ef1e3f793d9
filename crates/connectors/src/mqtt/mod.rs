//! MQTT 5, as a sink and as a source, with QoS 1.

mod client;
mod sink;
mod source;

use epzilla_model::words;
use rumqttc::v5::mqttbytes::{valid_filter, valid_topic};

use crate::connector::{Connector, Receiver, SinkKind, SourceKind};
use crate::options::Rules;
use crate::options::rule::{self, LOGIN, Rule, START, URL_ENV, Verdict};
use crate::{decode, tls};

pub const CONNECTOR: Connector = Connector {
    name: "mqtt",
    sink: Some(SinkKind {
        rules: Rules::of(&[BROKER, &[Rule::required("topic", topic)], LOGIN, tls::RULES, crate::sink::RULES]),
        open: sink::open,
        receiver: Receiver::Program,
        concurrency: 1,
        batch: 1_000,
        rate: None,
    }),
    source: Some(SourceKind {
        rules: Rules { groups: &[BROKER, SOURCE, LOGIN, tls::RULES, decode::RULES], conflict: decode::conflict },
        open: source::open,
        listens: false,
        parse: None,
    }),
};

const MOST_FILTERS: usize = 1_000;
const BROKER: &[Rule] = &[Rule::required("url", |text| rule::url(text, ["mqtt://", "mqtts://"])), URL_ENV];
const SOURCE: &[Rule] = &[Rule::required("topic", filters), Rule::optional("client_id", rule::word), START];

fn topic(text: &str) -> Verdict {
    if valid_topic(text) { rule::text(text) } else { Err("name one topic, without wildcards".into()) }
}

fn filters(text: &str) -> Verdict {
    let all = Vec::from_iter(words::list(text).take(MOST_FILTERS + 1));
    let mut pairs = all.iter().enumerate().flat_map(|(at, one)| all[..at].iter().map(move |other| (other, one)));
    if !all.iter().all(|filter| valid_filter(filter)) {
        Err("`+` stands for one whole level, and `#` for all the last ones, as in 'site/+/readings/#'".into())
    } else if all.len() > MOST_FILTERS {
        Err(format!("name up to {MOST_FILTERS} filters"))
    } else if let Some((one, other)) = pairs.find(|(one, other)| overlap(one, other)) {
        Err(format!("`{one}` and `{other}` overlap, so a broker may send a message twice; leave one out"))
    } else {
        rule::text(all.first().unwrap_or(&""))
    }
}

/// Whether any topic fits both. No wildcard stands for a first level that starts with `$`.
fn overlap(one: &str, other: &str) -> bool {
    let (mut ones, mut others) = (one.split('/'), other.split('/'));
    one.starts_with('$') == other.starts_with('$')
        && loop {
            match (ones.next(), others.next()) {
                (Some("#"), _) | (_, Some("#")) | (None, None) => break true,
                (Some(one), Some(other)) if one == other || one == "+" || other == "+" => {}
                _ => break false,
            }
        }
}

#[cfg(test)]
mod tests {
    use crate::tests::{sink, stream};

    #[test]
    fn only_a_source_may_have_wildcards_in_its_topics() {
        assert_eq!(stream("source = 'mqtt', url = 'mqtt://h', topic = 'a/+/b, c/#'"), [""; 0]);
        assert!(stream("source = 'mqtt', url = 'mqtt://h', topic = 'a/#/b'").concat().contains("one whole level"));
        for (topics, overlap) in
            [("a/#, a/+/t", true), ("a, a/#", true), ("+/b, a/+", true), ("a/+, a/b/c", false), ("#, $SYS/x", false)]
        {
            let mistakes = stream(&format!("source = 'mqtt', url = 'mqtt://h', topic = '{topics}'"));
            assert_eq!(mistakes.concat().contains("overlap"), overlap, "{topics}");
        }
        assert_eq!(
            sink("type = 'mqtt', url = 'mqtts://h', topic = 'a/+'"),
            ["'a/+': name one topic, without wildcards"]
        );
    }
}
