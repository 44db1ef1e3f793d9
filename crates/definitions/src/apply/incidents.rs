//! Checks that a trigger with `resolves` can close the incidents that it names, at every pager that has them.

use epzilla_alerts::Selector;
use epzilla_catalog::{Derived, Sink};
use epzilla_model::Name;
use epzilla_sql::Diagnostic;
use epzilla_sql::live::{Body, CreateDerived, Rules};

use super::Context;
use super::sinks::SinkChanges;
use crate::{live, selector, sink_options};

pub fn check(context: &Context, files: &Rules, sinks: &SinkChanges) -> Vec<Diagnostic> {
    let syntax = |name: &Name| match files.wish(name).map(|wish| &wish.body) {
        Some(Body::Derived(syntax)) => Some(syntax.clone()),
        Some(Body::Dropped) => None,
        _ => {
            let row = context.catalog.get::<Derived>(name).filter(|row| !context.is_foreign(&row.owner))?;
            live::syntax(0, &row.text, &mut Vec::new())
        }
    };
    let (owner, mut pagers, mut found) = (Name::new(&context.request.owner), None, Vec::new());
    for wish in &files.wishes {
        let Body::Derived(resolver) = &wish.body else { continue };
        let Some(resolution) = resolver.resolution() else { continue };
        let opener = syntax(&resolution.firing.name);
        found.extend(resolution.mistake(opener.as_ref().and_then(|it| it.opens_incidents())));
        let Some(opener) = opener else { continue };
        let route = |it: &CreateDerived| (Vec::from_iter(it.sinks().into_iter().map(|sink| sink.name)), it.labels());
        let (opened, closed) = (route(&opener), route(resolver));
        let missed = pagers
            .get_or_insert_with(|| pagers_after(context, sinks))
            .iter()
            .find(|pager| pager.chooses(&opened.0, &opened.1, &owner) && !pager.chooses(&closed.0, &closed.1, &owner));
        found.extend(missed.map(|pager| {
            let (firing, sink) = (&resolution.firing, &pager.sink);
            let message =
                format!("`{}` does not reach `{sink}`, so the incidents of `{firing}` stay open there", resolver.name);
            Diagnostic::warning(firing.span, message).help(format!("add `{sink}` to its option `sink`"))
        }));
    }
    found
}

fn pagers_after(context: &Context, sinks: &SinkChanges) -> Vec<Selector> {
    let is_pager = |sink: &&Sink| context.facts.connectors.is_some_and(|it| it.is_pager(sink_options(sink)));
    sinks.all_after(context.catalog).filter(is_pager).map(selector).collect()
}
