//! Folds the statements about sinks, whose names are apart from all others.

use std::collections::{BTreeMap, BTreeSet};

use epzilla_model::Name;

use crate::Connectors;
use crate::diagnostic::{Diagnostic, did_you_mean};
use crate::misnamed;
use crate::syntax::ast::{CreateDerived, CreateSink, Existing, Ident, Kind};

#[derive(Default)]
pub struct Sinks {
    pub wishes: BTreeMap<Name, SinkWish>,
}

pub struct SinkWish {
    pub name: Ident,
    /// `None` if it ends up dropped.
    pub syntax: Option<CreateSink>,
    pub was_dropped: bool,
}

impl CreateDerived {
    /// Those that a trigger names.
    pub fn sinks(&self) -> Vec<Ident> {
        let Some(value) = self.option("sink").filter(|_| self.kind == Kind::Trigger) else { return Vec::new() };
        // An empty name stays, to be reported as an unknown sink.
        let names = BTreeSet::from_iter(value.text.split(',').map(|name| Name::new(name.trim())));
        names.into_iter().map(|name| Ident { name, span: value.span }).collect()
    }
}

impl Sinks {
    pub fn create(&mut self, sink: CreateSink, connectors: Option<&dyn Connectors>, mistakes: &mut Vec<Diagnostic>) {
        if let Some(connectors) = connectors {
            connectors.check_sink(&sink.connector_options(), mistakes);
        }
        let name = sink.name.clone();
        match sink.existing {
            Existing::Keep if self.has(&name.name, false) => {}
            Existing::Unmentioned if self.has(&name.name, false) => {
                mistakes.push(
                    Diagnostic::error(name.span, format!("there is already a sink called `{name}`")).help("rename one"),
                );
            }
            _ => self.wish(name).syntax = Some(sink),
        }
    }

    /// Here and below, `is_live` says that a running system has one of that name.
    pub fn drop(&mut self, name: Ident, if_exists: bool, is_live: bool) -> Option<Diagnostic> {
        if !self.has(&name.name, is_live) {
            return (!if_exists).then(|| misnamed::nothing_to_drop(&name, Kind::Sink));
        }
        let wish = self.wish(name);
        (wish.syntax, wish.was_dropped) = (None, true);
        None
    }

    pub fn has(&self, name: &Name, is_live: bool) -> bool {
        self.wishes.get(name).map_or(is_live, |wish| wish.syntax.is_some())
    }

    pub fn unknown<'a>(&'a self, name: &Ident, live: impl Iterator<Item = &'a str>) -> Diagnostic {
        let known = self.wishes.keys().map(Name::as_str).chain(live).filter(|known| !name.name.is(known));
        let help = did_you_mean(name.name.as_str(), known).map(|near| format!("did you mean `{near}`?"));
        let error = Diagnostic::error(name.span, format!("there is no sink `{name}`"));
        error.help(help.unwrap_or_else(|| "declare it with CREATE SINK, or remove the option".into()))
    }

    fn wish(&mut self, name: Ident) -> &mut SinkWish {
        self.wishes.entry(name.name.clone()).or_insert(SinkWish { name, syntax: None, was_dropped: false })
    }
}
