//! Compiles what an apply touches against the catalog as it will be.

use epzilla_catalog::{Derived, Retired};
use epzilla_model::Name;
use epzilla_protocol::definitions::Effect;
use epzilla_sql::live::{Body, Found, Ident, Kind, Library, Linked, Linker, Unplanned};
use epzilla_sql::{Diagnostic, Span};

use super::decisions::{Decision, Decisions};
use super::{Context, messages};
use crate::live::{self, Live};
use crate::stored;

pub struct Overlay<'a> {
    context: &'a Context<'a>,
    decisions: &'a Decisions<'a>,
    /// The live definitions whose texts count as further files, after those of the request.
    opened: Vec<Live<'a>>,
    /// Of those texts.
    mistakes: Vec<Diagnostic>,
}

impl Context<'_> {
    /// Of a view or trigger that this apply creates or replaces.
    pub fn next_generation(&self, name: &Name) -> u64 {
        let live = self.catalog.get::<Derived>(name).map(|row| row.generation);
        live.or_else(|| Some(self.catalog.get::<Retired>(name)?.generation)).map_or(0, |last| last + 1)
    }
}

impl<'a> Overlay<'a> {
    pub fn new(context: &'a Context<'a>, decisions: &'a Decisions<'a>) -> Self {
        Self { context, decisions, opened: Vec::new(), mistakes: Vec::new() }
    }

    /// Plans the views and triggers that are new. One that the files only repeat keeps its stored plan, so it is
    /// compiled just for its warnings. It stays valid also if this release, or a stream's new column, would refuse its
    /// query.
    pub fn link(&mut self, diagnostics: &mut Vec<Diagnostic>) -> Linked {
        let decisions = self.decisions;
        let mut linker = Linker::new(self);
        for decision in &decisions.all {
            if decision.is_new() {
                linker.link(decision.name);
            } else if let Some(Body::Derived(syntax)) = decision.body() {
                let counts =
                    |it: &Diagnostic| !it.is_error() || syntax.options_span.range().contains(&it.span.range().start);
                let found = linker.check(&Unplanned { syntax: syntax.clone(), generation: 0 });
                diagnostics.extend(found.into_iter().filter(counts));
            }
        }
        let mut linked = linker.finish();
        diagnostics.append(&mut linked.diagnostics);
        diagnostics.append(&mut self.mistakes);
        linked
    }

    /// The live definition that it is about, if it is about none of the request's files.
    pub fn opened(&self, diagnostic: &Diagnostic) -> Option<Live<'a>> {
        self.opened.get((diagnostic.span.file as usize).checked_sub(self.context.request.files.len())?).copied()
    }

    /// Returns the number of its text.
    fn open(&mut self, live: Live<'a>) -> usize {
        self.opened.push(live);
        self.context.request.files.len() + self.opened.len() - 1
    }

    /// `None` if it is broken.
    fn found(&mut self, decision: &Decision<'a>) -> Option<Found> {
        let generation = self.context.next_generation(decision.name);
        match (decision.body(), decision.live) {
            _ if decision.is_broken() => None,
            (Some(Body::Input(_, schema)), _) if decision.effect != Effect::Unchanged => {
                Some(Found::Input(schema.clone()))
            }
            (Some(Body::Derived(syntax)), _) if decision.is_new() => {
                Some(Found::Unplanned(Unplanned { syntax: syntax.clone(), generation }))
            }
            (_, Some(Live::Derived(row))) if decision.is_new() => {
                let file = self.open(Live::Derived(row));
                Some(Found::Unplanned(Unplanned {
                    syntax: live::syntax(file, &row.text, &mut self.mistakes)?,
                    generation,
                }))
            }
            (_, live) => self.as_stored(live?),
        }
    }

    fn as_stored(&mut self, live: Live<'a>) -> Option<Found> {
        match stored::found(live) {
            Ok(found) => Some(found),
            Err(cause) => {
                let span = Span { file: self.open(live) as u32, start: 0, end: 0 };
                self.mistakes.push(Diagnostic::error(span, cause).help("replace it in the same apply"));
                None
            }
        }
    }
}

impl Library for Overlay<'_> {
    fn find(&mut self, name: &Name) -> Option<Found> {
        let found = match self.decisions.get(name) {
            None => self.as_stored(Live::find(self.context.catalog, name)?),
            Some(decision) if decision.effect == Effect::Dropped && !decision.is_broken() => return None,
            Some(decision) => self.found(decision),
        };
        Some(found.unwrap_or(Found::Broken))
    }

    fn dropped(&self, name: &Ident, reader: &Name) -> Option<Diagnostic> {
        Some(messages::reads_dropped(name, reader, self.decisions.get(&name.name)?.wish))
    }

    fn names(&self) -> Vec<(Option<Kind>, &Name)> {
        let live = Live::all(self.context.catalog).filter(|live| !self.decisions.ends(live.name()));
        let new = self
            .decisions
            .all
            .iter()
            .filter(|decision| decision.is_new())
            .map(|decision| (decision.kind(), decision.name));
        live.map(|live| (Some(live.kind()), live.name())).chain(new).collect()
    }
}
