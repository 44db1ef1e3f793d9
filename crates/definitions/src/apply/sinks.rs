//! What an apply does to sinks. One that is changed keeps its cursor, and one that is dropped first starts anew.

use std::collections::{BTreeMap, BTreeSet};

use epzilla_catalog::{Catalog, Derived, Key, Row, Sink, Table, Write};
use epzilla_model::Name;
use epzilla_protocol::definitions::{Effect, Kind, Outcome};
use epzilla_sql::live::{Body, Existing, Rules, SinkWish};
use epzilla_sql::{Diagnostic, Span};

use super::Context;
use super::decisions::{Decision, Decisions};
use super::messages::NOWHERE;

#[derive(Default)]
pub struct SinkChanges {
    pub outcomes: Vec<Outcome>,
    pub writes: Vec<Write>,
}

impl SinkChanges {
    /// The sinks that there will be.
    pub fn all_after<'a>(&'a self, catalog: &'a Catalog) -> impl Iterator<Item = &'a Sink> {
        let mut sinks = BTreeMap::from_iter(catalog.all::<Sink>().map(|sink| (Key::from(&sink.name), sink)));
        for write in &self.writes {
            match write {
                Write::Put(record) => sinks.extend(Sink::of(record).map(|sink| ((&sink.name).into(), sink))),
                Write::Delete(_, key) => _ = sinks.remove(key),
            }
        }
        sinks.into_values()
    }
}

pub fn decide(context: &Context, files: &Rules, decisions: &Decisions, mistakes: &mut Vec<Diagnostic>) -> SinkChanges {
    let (catalog, request, mut changes) = (context.catalog, context.request, SinkChanges::default());
    let is_pruned =
        |row: &&Sink| request.prune && row.owner == request.owner && !files.sinks.wishes.contains_key(&row.name);
    let pruned = catalog.all().filter(is_pruned).map(|row| (&row.name, NOWHERE, Effect::Dropped, None));
    let wished = files.sinks.wishes.values().filter_map(|wish| {
        let (effect, row) = outcome(context, wish)?;
        Some((&wish.name.name, wish.name.span, effect, row))
    });
    let mut dropped = BTreeSet::new();
    for (name, span, effect, row) in wished.chain(pruned) {
        if let Some(live) =
            catalog.get::<Sink>(name).filter(|live| effect != Effect::Unchanged && context.is_foreign(&live.owner))
        {
            let message =
                format!("the sink `{name}` belongs to `{}`, so `{}` cannot change it", live.owner, request.owner);
            mistakes.push(Diagnostic::error(span, message).help("apply this as its owner, or choose another name"));
        }
        if effect == Effect::Dropped {
            mistakes.extend(still_fed(context, decisions, name, span));
            changes.writes.push(Write::Delete(Table::Sink, name.into()));
            dropped.insert(name);
        }
        changes.writes.extend(row.map(|row| Write::Put(row.into_record())));
        let loses_state = matches!(effect, Effect::Dropped | Effect::Replaced);
        changes.outcomes.push(Outcome { loses_state, ..Outcome::new(Kind::Sink, name.clone(), effect) });
    }
    let exists = |name: &Name| !dropped.contains(name) && files.sinks.has(name, catalog.get::<Sink>(name).is_some());
    for sink in files.fed_sinks().filter(|sink| !exists(&sink.name)) {
        mistakes.push(files.sinks.unknown(&sink, catalog.all::<Sink>().map(|row| row.name.as_str())));
    }
    changes
}

/// With the row to write. `None` for one that the files create and drop again.
fn outcome(context: &Context, wish: &SinkWish) -> Option<(Effect, Option<Sink>)> {
    let live = context.catalog.get::<Sink>(&wish.name.name);
    let Some(syntax) = &wish.syntax else { return live.map(|_| (Effect::Dropped, None)) };
    let options = Some(syntax.connector_options().plain());
    let (effect, created) = match live {
        None => (Effect::Created, context.edition),
        Some(_) if wish.was_dropped => (Effect::Replaced, context.edition),
        Some(live)
            if live.options == options || syntax.existing == Existing::Keep && context.request.rollback.is_none() =>
        {
            return Some((Effect::Unchanged, None));
        }
        Some(live) => (Effect::Updated, live.created),
    };
    let (name, owner, text) = (wish.name.name.clone(), context.request.owner.clone(), context.text(syntax.span).into());
    Some((effect, Some(Sink { name, owner, text, options, created })))
}

/// By a trigger that the files leave as it is. One that they have is checked with them.
fn still_fed(context: &Context, decisions: &Decisions, sink: &Name, span: Span) -> Option<Diagnostic> {
    let goes =
        |decision: &Decision| decision.effect == Effect::Dropped || matches!(decision.body(), Some(Body::Derived(_)));
    let feeds = |row: &&Derived| row.sinks.contains(sink) && !decisions.get(&row.name).is_some_and(goes);
    let Derived { name, owner, .. } = context.catalog.all().find(feeds)?;
    let message = format!("the sink `{sink}` cannot be dropped: `{name}` of `{owner}` sends its alerts there");
    Some(Diagnostic::error(span, message).help("keep the sink, or remove the option from its triggers"))
}
