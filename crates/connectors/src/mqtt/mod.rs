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

const BROKER: &[Rule] = &[Rule::required("url", |text| rule::url(text, ["mqtt://", "mqtts://"])), URL_ENV];
const SOURCE: &[Rule] = &[Rule::required("topic", filters), Rule::optional("client_id", rule::word), START];

fn topic(text: &str) -> Verdict {
    if valid_topic(text) { rule::text(text) } else { Err("name one topic, without wildcards".into()) }
}

fn filters(text: &str) -> Verdict {
    match words::list(text).all(valid_filter) {
        true => rule::text(words::list(text).next().unwrap_or_default()),
        false => Err("`+` stands for one whole level, and `#` for all the last ones, as in 'site/+/readings/#'".into()),
    }
}

#[cfg(test)]
mod tests {
    use crate::tests::{sink, stream};

    #[test]
    fn only_a_source_may_have_wildcards_in_its_topics() {
        assert_eq!(stream("source = 'mqtt', url = 'mqtt://h', topic = 'a/+/b, c/#'"), [""; 0]);
        assert!(stream("source = 'mqtt', url = 'mqtt://h', topic = 'a/#/b'").concat().contains("one whole level"));
        assert_eq!(
            sink("type = 'mqtt', url = 'mqtts://h', topic = 'a/+'"),
            ["'a/+': name one topic, without wildcards"]
        );
    }
}
