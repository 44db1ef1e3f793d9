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
use crate::connector::{Connector, Receiver, SinkKind, SourceKind};
use crate::options::rule::{self, Conflict, LOGIN, ON_GAP, PARTITION_TIMEOUT, Rule, START, TOKEN};
use crate::options::{Options, Rules};
use crate::{decode, http, tls};

pub const CONNECTOR: Connector = Connector {
    name: "kafka",
    sink: Some(SinkKind {
        rules: Rules { groups: &[CLUSTER, LOGIN, tls::RULES, crate::sink::RULES], conflict },
        open: open_sink,
        receiver: Receiver::Program,
        concurrency: 1,
        batch: 1_000,
        rate: None,
    }),
    source: Some(SourceKind {
        rules: Rules {
            groups: &[CLUSTER, LOGIN, tls::RULES, &[ON_GAP, START, PARTITION_TIMEOUT], decode::RULES],
            conflict: |options| conflict(options).or_else(|| decode::conflict(options)),
        },
        open: open_source,
        listens: false,
        parse: None,
    }),
};

const PROPERTIES: &str = "properties.";
const CLUSTER: &[Rule] = &[
    Rule::required("brokers", rule::word),
    Rule::required("topic", rule::word),
    Rule::optional("tls", |text| rule::one_of(text, &["true", "false"])),
    Rule::optional("mechanism", |text| rule::one_of(text, &["plain", "scram-sha-256", "scram-sha-512", "oauthbearer"])),
    Rule::optional("token_url", http::url).needs("user"),
    Rule::optional("scope", rule::text).needs("token_url"),
    TOKEN,
    Rule::optional(PROPERTIES, |_| Ok(())),
];

/// The guarantees rest on them.
const FIXED: [&str; 10] = [
    "acks",
    "auto.offset.reset",
    "enable.auto.commit",
    "enable.gapless.guarantee",
    "enable.idempotence",
    "enable.partition.eof",
    "isolation.level",
    "request.required.acks",
    "transactional.id",
    "delivery.report.only.error",
];
/// With such a property, whoever may apply could have a member run a program, load a library or give a file away.
const OF_THE_HOST: [&str; 7] = [".cmd", ".paths", ".location", ".file", ".keytab", "ssl.engine", "ssl.providers"];
const SECRET: [&str; 4] = ["password", "passphrase", "secret", "key.pem"];

fn conflict(options: &Options) -> Option<Conflict> {
    let has_token = options.get("token_env").or(options.get("token_url")).is_some();
    if has_token != options.says("mechanism", "oauthbearer") {
        return Some((
            "mechanism",
            "write `mechanism = 'oauthbearer'` together with `token_url` or `token_env`".into(),
        ));
    }
    let objection = |name: &str| {
        let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
        if FIXED.contains(&name.trim_start_matches("topic.")) {
            Some(format!("remove `{name}`: the guarantees depend on it"))
        } else if has(&OF_THE_HOST) {
            Some(format!(
                "remove `{name}`: it reaches into the host. For TLS there are `ca_file`, `cert_file` and `key_file`"
            ))
        } else if has(&SECRET) && options.get(&format!("{PROPERTIES}{name}")).is_some() {
            Some(format!("a secret comes from the environment: write `'{PROPERTIES}{name}_env'`"))
        } else {
            None
        }
    };
    options.family(PROPERTIES).find_map(objection).map(|help| (PROPERTIES, help))
}

#[cfg(not(feature = "kafka"))]
fn not_built<T>(_: &Options) -> futures::future::BoxFuture<'_, crate::failure::Result<T>> {
    Box::pin(async { Err("this epzilla was built without Kafka; install it with `--features kafka`".into()) })
}
