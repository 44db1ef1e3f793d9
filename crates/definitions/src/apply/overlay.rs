//! Compiles what an apply touches against the catalog as it will be.

use epzilla_catalog::{Derived, Retired};
use epzilla_model::Name;
use epzilla_protocol::definitions::Effect;
use epzilla_sql::piecemeal::{Found, Ident, Kind, Library, Linked, Linker, Unplanned};
use epzilla_sql::{Diagnostic, misnamed};

use super::fates::{Fate, Fates};
use super::files::Body;
use super::{Context, messages};
use crate::live::Live;
use crate::stored::Shelf;

/// A hint compares a name with all in the catalog, so files that are wrong throughout get only this many.
const MOST_HINTS: usize = 20;

pub struct Overlay<'a> {
    context: &'a Context<'a>,
    fates: &'a Fates<'a>,
    /// Its texts are numbered after the files.
    pub shelf: Shelf<'a>,
    hints: usize,
}

impl Context<'_> {
    /// Of a view or trigger that this apply creates or replaces.
    pub fn next_generation(&self, name: &Name) -> u64 {
        let live = self.catalog.get::<Derived>(name).map(|row| row.generation);
        live.or_else(|| Some(self.catalog.get::<Retired>(name)?.generation)).map_or(0, |last| last + 1)
    }
}

impl<'a> Overlay<'a> {
    pub fn new(context: &'a Context<'a>, fates: &'a Fates<'a>) -> Self {
        Self { context, fates, shelf: Shelf::new(context.catalog, context.request.files.len()), hints: 0 }
    }

    /// What the files only repeat is compiled too, for its warnings.
    pub fn link(&mut self, diagnostics: &mut Vec<Diagnostic>) -> Linked {
        let (context, fates) = (self.context, self.fates);
        let mut linker = Linker::new(self);
        for fate in fates.all.iter().filter(|fate| fate.is_new() || matches!(fate.body(), Some(Body::Derived(_)))) {
            linker.link(fate.name);
            if is_reworded(context, fate)
                && let Some(wording) = as_written(context, fate)
            {
                linker.check(&wording);
            }
        }
        let mut linked = linker.finish();
        diagnostics.append(&mut linked.diagnostics);
        diagnostics.append(&mut self.shelf.diagnostics);
        linked
    }

    /// `None` if it is broken.
    fn found(&mut self, fate: &Fate<'a>) -> Option<Found> {
        let edition = self.context.edition;
        Some(match (fate.body(), fate.live) {
            _ if fate.is_broken() => return None,
            (Some(Body::Input(_, schema)), _) if fate.is_new() => Found::Input(vec![(edition, schema.clone())]),
            (Some(Body::Input(_, schema)), Some(Live::Input(row))) if fate.effect == Effect::Updated => {
                Found::Input([self.shelf.forms(row)?, vec![(edition, schema.clone())]].concat())
            }
            (Some(Body::Derived(_)), _) if !is_reworded(self.context, fate) => {
                Found::Derived(as_written(self.context, fate)?)
            }
            (_, Some(Live::Derived(row))) if fate.is_new() => {
                let generation = self.context.next_generation(fate.name);
                Found::Derived(Unplanned { generation, edition, ..self.shelf.unplanned(row)? })
            }
            _ => self.shelf.find(fate.name)?,
        })
    }

    /// Triggers come last: few are meant to be read.
    fn known_names(&self) -> Vec<&'a str> {
        let live = Live::all(self.context.catalog).filter(|live| !self.fates.ends(live.name()));
        let new = self.fates.all.iter().filter(|fate| fate.is_new()).map(|fate| (fate.kind(), fate.name));
        let mut known: Vec<_> = live.map(|live| (Some(live.kind()), live.name())).chain(new).collect();
        known.sort_by_key(|(kind, _)| *kind == Some(Kind::Trigger));
        if known.first().is_some_and(|(kind, _)| *kind == Some(Kind::Trigger)) {
            return Vec::new();
        }
        known.into_iter().map(|(_, name)| name.as_str()).collect()
    }
}

impl Library for Overlay<'_> {
    fn find(&mut self, name: &Name) -> Option<Found> {
        match self.fates.get(name) {
            None => self.shelf.find(name),
            Some(fate) if fate.effect == Effect::Dropped && !fate.is_broken() => None,
            Some(fate) => Some(self.found(fate).unwrap_or(Found::Broken)),
        }
    }

    fn lacks(&mut self, name: &Ident, reader: &Name) -> Diagnostic {
        if let Some(fate) = self.fates.get(&name.name) {
            return messages::reads_dropped(name, reader, fate.wish);
        }
        self.hints += 1;
        misnamed::unknown(name, &if self.hints <= MOST_HINTS { self.known_names() } else { Vec::new() })
    }
}

/// Whether it stays as it is live, though the files word it differently. The live text then decides, because the
/// spelling of its columns enters its version.
fn is_reworded(context: &Context, fate: &Fate) -> bool {
    let (Some(Body::Derived(syntax)), Some(live)) = (fate.body(), fate.live) else { return false };
    !fate.is_new() && context.text(syntax.span) != live.text()
}

fn as_written(context: &Context, fate: &Fate) -> Option<Unplanned> {
    let Body::Derived(syntax) = fate.body()? else { return None };
    let (generation, edition) = match fate.live.and_then(Live::derived) {
        Some(row) if !fate.is_new() => (row.generation, row.created),
        _ => (context.next_generation(fate.name), context.edition),
    };
    Some(Unplanned { syntax: syntax.clone(), generation, edition })
}
