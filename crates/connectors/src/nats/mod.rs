//! NATS JetStream, as a sink and as a source.

mod client;
mod sink;
mod source;
#[cfg(test)]
mod tests;

use crate::connector::{Connector, Receiver, SinkKind, SourceKind};
use crate::options::Rules;
use crate::options::rule::{self, LOGIN, ON_GAP, Rule, START, TOKEN, URL_ENV, Verdict};
use crate::{decode, tls};

pub const CONNECTOR: Connector = Connector {
    name: "nats",
    sink: Some(SinkKind {
        rules: Rules::of(&[SERVER, SINK, LOGIN, tls::RULES, crate::sink::RULES, crate::sink::CONCURRENT]),
        open: sink::open,
        receiver: Receiver::Program,
        concurrency: crate::sink::CONCURRENCY,
        batch: 1,
        rate: None,
    }),
    source: Some(SourceKind {
        rules: Rules { groups: &[SERVER, SOURCE, LOGIN, tls::RULES, decode::RULES], conflict: decode::conflict },
        open: source::open,
        listens: false,
        parse: None,
    }),
};

/// Several servers have commas between them.
const SERVER: &[Rule] = &[
    Rule::required("url", |text| text.split(',').try_for_each(|url| rule::url(url, ["nats://", "tls://"]))),
    URL_ENV,
    TOKEN,
    Rule::secret("creds_env"),
];
const SINK: &[Rule] = &[Rule::required("subject", one_subject)];
const SOURCE: &[Rule] = &[Rule::required("stream", rule::word), Rule::optional("subject", rule::word), ON_GAP, START];

fn one_subject(text: &str) -> Verdict {
    let is_pattern = text.split('.').any(|token| matches!(token, "*" | ">" | ""));
    if is_pattern { Err("name one subject, without wildcards".into()) } else { rule::word(text) }
}
