//! NATS JetStream, as a sink and as a source.

mod client;
mod sink;
mod source;
#[cfg(test)]
mod tests;

use crate::connector::{Connector, Factory};
use crate::options::rule::{self, ON_GAP, PASSWORD, Rule, START, USER, Verdict};

pub const CONNECTOR: Connector = Connector {
    name: "nats",
    sink: Some(Factory { rules: SINK_RULES, open: sink::open }),
    source: Some(Factory { rules: SOURCE_RULES, open: source::open }),
};

const SINK_RULES: &[Rule] =
    &[URL, URL_ENV, Rule::required("subject", one_subject), USER, PASSWORD, TOKEN, CREDENTIALS, ON_GAP];

const SOURCE_RULES: &[Rule] = &[
    URL,
    URL_ENV,
    Rule::required("stream", rule::word),
    Rule::optional("subject", rule::word),
    USER,
    PASSWORD,
    TOKEN,
    CREDENTIALS,
    ON_GAP,
    START,
];

/// Several servers have commas between them.
const URL: Rule =
    Rule::required("url", |text| text.split(',').try_for_each(|url| rule::url(url, ["nats://", "tls://"])));
const URL_ENV: Rule = Rule::secret("url_env");
const TOKEN: Rule = Rule::secret("token_env");
const CREDENTIALS: Rule = Rule::secret("creds_env");

fn one_subject(text: &str) -> Verdict {
    let is_pattern = text.split('.').any(|token| matches!(token, "*" | ">" | ""));
    if is_pattern { Err("name one subject, without wildcards".into()) } else { rule::word(text) }
}
