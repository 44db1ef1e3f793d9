//! Syslog, as a source that listens on TCP and UDP.

mod framing;
mod listener;
mod parse;
#[cfg(test)]
mod tests;

use std::net::IpAddr;

use crate::connector::{Connector, SourceKind};
use crate::options::Rules;
use crate::options::rule::{self, Rule, Verdict};

pub const CONNECTOR: Connector = Connector {
    name: "syslog",
    sink: None,
    source: Some(SourceKind {
        rules: Rules::of(&[RULES]),
        open: listener::open,
        listens: true,
        parse: Some(parse::json),
    }),
};

const RULES: &[Rule] = &[
    Rule::required("port", port),
    Rule::optional("bind", |text| {
        text.parse::<IpAddr>().map(drop).map_err(|_| "write an address such as '0.0.0.0'".into())
    }),
    Rule::optional("protocol", |text| rule::one_of(text, &["tcp", "udp", "both"])),
];

fn port(text: &str) -> Verdict {
    if text.parse::<u16>().is_ok_and(|port| port > 0) { Ok(()) } else { Err("write a number from 1 to 65535".into()) }
}
