//! Webhooks: a sink that posts each alert to an HTTP endpoint.

mod sink;
#[cfg(test)]
mod tests;

use crate::connector::{Connector, Factory};
use crate::options::rule::{self, ON_GAP, PASSWORD, Rule, USER};

pub const CONNECTOR: Connector =
    Connector { name: "webhook", sink: Some(Factory { rules: RULES, open: sink::open }), source: None };

const RULES: &[Rule] = &[
    Rule::required("url", |text| rule::url(text, ["http://", "https://"])),
    Rule::secret("url_env"),
    USER,
    PASSWORD,
    Rule::secret("token_env"),
    ON_GAP,
];
