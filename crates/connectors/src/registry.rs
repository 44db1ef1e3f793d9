//! The list of connectors, through which options are checked and sinks and sources are opened.

use epzilla_model::read::{Format, ReadOptions};
use epzilla_sql::{ConnectorOptions, Connectors, Diagnostic, SINK_TYPE, SOURCE_TYPE};

use crate::connector::{Connector, Factory, Sink, Source};
use crate::failure::Result;
use crate::options::{self, Options, Rule};

const CONNECTORS: &[Connector] = &[crate::webhook::CONNECTOR, crate::nats::CONNECTOR, crate::kafka::CONNECTOR];

/// Checks the connectors' options for the compiler.
pub struct Registry;

impl Connectors for Registry {
    fn source_option_names(&self) -> Vec<&'static str> {
        let mut names = Vec::new();
        for rule in sources().flat_map(|(_, source)| source.rules) {
            if !names.contains(&rule.name) {
                names.push(rule.name);
            }
        }
        names
    }

    fn check_sink(&self, options: &ConnectorOptions, mistakes: &mut Vec<Diagnostic>) {
        mistakes.extend(options::check(options, SINK_TYPE, &rules(sinks())));
    }

    fn check_source(&self, options: &ConnectorOptions, read: &ReadOptions, mistakes: &mut Vec<Diagnostic>) {
        let found = options::check(options, SOURCE_TYPE, &rules(sources()));
        if found.is_empty() && read.implied_format().is_some_and(|format| format != Format::Json) {
            let mistake = Diagnostic::error(options.subject, "each message of a broker is read as one JSON object");
            mistakes.push(mistake.help("remove the other format"));
        }
        mistakes.extend(found);
    }
}

pub async fn open_sink(options: &Options) -> Result<Box<dyn Sink>> {
    let (_, sink) = choose(sinks(), SINK_TYPE, options)?;
    (sink.open)(options).await
}

/// With its connector's name.
pub async fn open_source(options: &Options) -> Result<(&'static str, Box<dyn Source>)> {
    let (name, source) = choose(sources(), SOURCE_TYPE, options)?;
    Ok((name, (source.open)(options).await?))
}

type Named<T> = (&'static str, &'static Factory<T>);

fn sinks() -> impl Iterator<Item = Named<dyn Sink>> {
    CONNECTORS.iter().filter_map(|connector| Some((connector.name, connector.sink.as_ref()?)))
}

fn sources() -> impl Iterator<Item = Named<dyn Source>> {
    CONNECTORS.iter().filter_map(|connector| Some((connector.name, connector.source.as_ref()?)))
}

fn rules<T: ?Sized + 'static>(all: impl Iterator<Item = Named<T>>) -> Vec<(&'static str, &'static [Rule])> {
    all.map(|(name, factory)| (name, factory.rules)).collect()
}

/// A later release may have stored a connector that this one lacks.
fn choose<T: ?Sized>(mut all: impl Iterator<Item = Named<T>>, selector: &str, options: &Options) -> Result<Named<T>> {
    let unknown = || format!("this release has no {selector} '{}'", options.get(selector).unwrap_or_default()).into();
    all.find(|(name, _)| options.says(selector, name)).ok_or_else(unknown)
}
