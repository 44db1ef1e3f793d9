//! The list of connectors, through which options are checked and sinks and sources are opened.

use std::collections::BTreeMap;

use epzilla_model::read::Format;
use epzilla_model::{Name, Schema};
use epzilla_sql::{ConnectorOptions, Connectors, Diagnostic, SINK_TYPE, SOURCE_TYPE};

use crate::connector::{Connector, Receiver, SinkKind, SourceKind};
use crate::failure::Result;
use crate::options::{self, Options};

const CONNECTORS: &[Connector] = &[
    crate::webhook::CONNECTOR,
    crate::chat::SLACK,
    crate::chat::TEAMS,
    crate::pagerduty::CONNECTOR,
    crate::alertmanager::CONNECTOR,
    crate::nats::CONNECTOR,
    crate::kafka::CONNECTOR,
    crate::mqtt::CONNECTOR,
    crate::syslog::CONNECTOR,
];

/// Checks the connectors' options for the compiler.
pub struct Registry;

impl Connectors for Registry {
    fn source_option_names(&self) -> Vec<&'static str> {
        let mut names = Vec::new();
        for rule in sources().flat_map(|(_, source)| source.rules.each()) {
            if !names.contains(&rule.name) {
                names.push(rule.name);
            }
        }
        names
    }

    fn check_sink(&self, options: &ConnectorOptions, mistakes: &mut Vec<Diagnostic>) {
        let rules = Vec::from_iter(sinks().map(|(name, kind)| (name, &kind.rules)));
        mistakes.extend(options::check(options, SINK_TYPE, &rules));
    }

    fn check_source(&self, options: &ConnectorOptions, schema: &Schema, mistakes: &mut Vec<Diagnostic>) {
        let rules = Vec::from_iter(sources().map(|(name, kind)| (name, &kind.rules)));
        let found = options::check(options, SOURCE_TYPE, &rules);
        if found.is_empty() && schema.read.implied_format().is_some_and(|format| format != Format::Json) {
            let mistake = Diagnostic::error(options.subject, "a source gives each message as one JSON object");
            mistakes.push(mistake.help("remove the other format"));
        } else if found.is_empty() && schema.is_table() && schema.key().is_empty() {
            let mistake = Diagnostic::error(options.subject, "a source changes a table's rows by their key");
            mistakes.push(mistake.help("declare a PRIMARY KEY"));
        }
        mistakes.extend(found);
    }

    fn is_pager(&self, options: BTreeMap<String, String>) -> bool {
        sink(&Options(options)).is_ok_and(|kind| kind.receiver == Receiver::Pager)
    }

    fn named_columns(&self, options: BTreeMap<String, String>) -> Vec<(String, Name)> {
        let options = Options(options);
        let ordering = crate::sink::ordering_columns(&options).map(|column| ("order_by".into(), Name::new(column)));
        ordering.chain(crate::webhook::template_columns(&options)).collect()
    }
}

pub fn sink(options: &Options) -> Result<&'static SinkKind> {
    choose(sinks(), SINK_TYPE, options)
}

pub fn source(options: &Options) -> Result<&'static SourceKind> {
    choose(sources(), SOURCE_TYPE, options)
}

fn sinks() -> impl Iterator<Item = (&'static str, &'static SinkKind)> {
    CONNECTORS.iter().filter_map(|connector| Some((connector.name, connector.sink.as_ref()?)))
}

fn sources() -> impl Iterator<Item = (&'static str, &'static SourceKind)> {
    CONNECTORS.iter().filter_map(|connector| Some((connector.name, connector.source.as_ref()?)))
}

/// A later release may have stored a connector that this one lacks.
fn choose<T>(mut all: impl Iterator<Item = (&'static str, T)>, selector: &str, options: &Options) -> Result<T> {
    let unknown = || format!("this release has no {selector} '{}'", options.get(selector).unwrap_or_default()).into();
    all.find(|(name, _)| options.says(selector, name)).map(|(_, kind)| kind).ok_or_else(unknown)
}
