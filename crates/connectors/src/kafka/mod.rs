//! Kafka, as a sink and as a source. A build without the feature `kafka` checks the options, and cannot connect.

#[cfg(feature = "kafka")]
mod client;
#[cfg(feature = "kafka")]
mod sink;
#[cfg(feature = "kafka")]
mod source;
#[cfg(test)]
mod tests;

#[cfg(not(feature = "kafka"))]
use self::{not_built as open_sink, not_built as open_source};
#[cfg(feature = "kafka")]
use self::{sink::open as open_sink, source::open as open_source};
use crate::connector::{Connector, Factory};
use crate::options::rule::{self, ON_GAP, PARTITION_TIMEOUT, PASSWORD, Rule, START, USER};

pub const CONNECTOR: Connector = Connector {
    name: "kafka",
    sink: Some(Factory { rules: SINK_RULES, open: open_sink }),
    source: Some(Factory { rules: SOURCE_RULES, open: open_source }),
};

const SINK_RULES: &[Rule] = &[BROKERS, TOPIC, USER, PASSWORD, TLS, MECHANISM, ON_GAP];
const SOURCE_RULES: &[Rule] = &[BROKERS, TOPIC, USER, PASSWORD, TLS, MECHANISM, ON_GAP, START, PARTITION_TIMEOUT];

const BROKERS: Rule = Rule::required("brokers", rule::word);
const TOPIC: Rule = Rule::required("topic", rule::word);
const TLS: Rule = Rule::optional("tls", |text| rule::one_of(text, &["true", "false"]));
const MECHANISM: Rule =
    Rule::optional("mechanism", |text| rule::one_of(text, &["plain", "scram-sha-256", "scram-sha-512"]));

#[cfg(not(feature = "kafka"))]
fn not_built<T>(_: &crate::options::Options) -> futures::future::BoxFuture<'_, crate::failure::Result<T>> {
    Box::pin(async { Err("this epzilla was built without Kafka; install it with `--features kafka`".into()) })
}
