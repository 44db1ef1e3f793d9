//! The names that a program defines, and how far each has been planned.

use std::sync::Arc;

use epzilla_model::{Name, Schema};
use foldhash::HashMap;

use crate::diagnostic::{Diagnostic, Span};
use crate::misnamed::{cycle, nothing_to_drop, taken, unknown, wrong_kind};
use crate::planner::{Catalog, Export, Readable};
use crate::sinks::Sinks;
use crate::syntax::ast::{CreateDerived, Existing, Ident, Kind, Statement};
use crate::syntax::change::Change;
use crate::{Connectors, declare};

pub enum Entry {
    Declared(Arc<Schema>),
    Waiting(Box<CreateDerived>),
    /// It waits for what it reads.
    Underway,
    /// With its index among the program's definitions.
    Planned(Export, usize),
    /// Its mistake has been reported.
    Broken,
    Dropped(Span),
}

#[derive(Default)]
pub struct Namespace {
    /// In the order in which they were written.
    pub entries: Vec<Entry>,
    /// In the order in which they were written.
    changes: Vec<Change>,
    places: HashMap<Name, (usize, Option<Kind>)>,
    /// What the definition that is being planned reads: the definitions that are planned, and the entries that are not.
    pub reads: Vec<usize>,
    pub missing: Vec<usize>,
    /// How many unknown names have been given a hint.
    pub hints: usize,
    /// Whether any definition has been dropped or replaced.
    pub has_dropped: bool,
    pub connectors: Option<&'static dyn Connectors>,
    sinks: Sinks,
    /// The sinks that triggers name, each with its trigger's entry.
    fed: Vec<(usize, Ident)>,
}

/// A hint compares a name with all others, so a program that is wrong throughout gets only this many.
const MOST_HINTS: usize = 100;

impl Namespace {
    /// Statements about different names are independent. Those about one name apply in the order written.
    pub fn apply(&mut self, statement: Statement, diagnostics: &mut Vec<Diagnostic>) {
        let (name, kind, existing, entry) = match statement {
            Statement::Input(input) => {
                let entry = declare::schema(&input, self.connectors, diagnostics)
                    .map_or(Entry::Broken, |schema| Entry::Declared(Arc::new(schema)));
                (input.name, Some(input.kind), input.existing, entry)
            }
            Statement::Derived(derived) => {
                (derived.name.clone(), Some(derived.kind), derived.existing, Entry::Waiting(derived))
            }
            Statement::Change(change) => return self.changes.push(change),
            Statement::Broken { name } => (name, None, Existing::Keep, Entry::Broken),
            Statement::Sink(sink) => return self.sinks.create(sink, self.connectors, diagnostics),
            Statement::Drop { kind: Kind::Sink, if_exists, name } => {
                return diagnostics.extend(self.sinks.drop(name, if_exists, false));
            }
            Statement::Drop { kind, if_exists, name } => return diagnostics.extend(self.drop(kind, if_exists, &name)),
        };
        match (self.live(&name.name), existing) {
            (Some(_), Existing::Keep) => return,
            (Some((place, _)), Existing::Replace) => self.discard(place, &name),
            (Some((_, other)), Existing::Unmentioned) => {
                return diagnostics.push(taken(&name, other));
            }
            (None, _) => {}
        }
        if let Entry::Waiting(definition) = &entry {
            self.fed.extend(definition.sink().map(|sink| (self.entries.len(), sink)));
        }
        self.insert(name.name, kind, entry);
    }

    pub fn insert(&mut self, name: Name, kind: Option<Kind>, entry: Entry) {
        self.places.insert(name, (self.entries.len(), kind));
        self.entries.push(entry);
    }

    pub fn unknown_sinks(&self) -> impl Iterator<Item = Diagnostic> {
        let fed = self.fed.iter().filter(|(place, _)| !matches!(self.entries[*place], Entry::Dropped(_)));
        fed.filter(|(_, sink)| !self.sinks.has(&sink.name, false))
            .map(|(_, sink)| self.sinks.unknown(sink, [].into_iter()))
    }

    fn discard(&mut self, place: usize, name: &Ident) {
        if matches!(self.entries[place], Entry::Declared(_)) {
            self.changes.retain(|change| change.table.name != name.name);
        }
        (self.entries[place], self.has_dropped) = (Entry::Dropped(name.span), true);
    }

    fn live(&self, name: &Name) -> Option<(usize, Option<Kind>)> {
        self.places.get(name).copied().filter(|(place, _)| !matches!(self.entries[*place], Entry::Dropped(_)))
    }

    /// The changes, but for those of a table whose mistake has been reported.
    pub fn take_changes(&mut self) -> Vec<Change> {
        let mut changes = std::mem::take(&mut self.changes);
        let is_broken = |(place, _): (usize, _)| matches!(self.entries[place], Entry::Broken);
        changes.retain(|change| !self.live(&change.table.name).is_some_and(is_broken));
        changes
    }

    pub fn has(&self, name: &Name) -> bool {
        self.live(name).is_some()
    }

    fn drop(&mut self, kind: Kind, if_exists: bool, name: &Ident) -> Option<Diagnostic> {
        match self.live(&name.name) {
            Some((_, Some(other))) if other != kind => Some(wrong_kind(name, other, kind)),
            Some((place, _)) => {
                self.discard(place, name);
                None
            }
            None if if_exists => None,
            None => Some(nothing_to_drop(name, kind)),
        }
    }

    fn unknown(&mut self, name: &Ident) -> Diagnostic {
        self.hints += 1;
        if self.hints > MOST_HINTS || self.places.values().all(|(_, kind)| *kind == Some(Kind::Trigger)) {
            return unknown(name, &[]);
        }
        let mut known: Vec<_> =
            self.places.iter().map(|(name, (_, kind))| (*kind == Some(Kind::Trigger), name)).collect();
        known.sort_unstable();
        let known: Vec<_> = known.into_iter().map(|(_, name)| name.as_str()).collect();
        unknown(name, &known)
    }
}

impl Catalog for Namespace {
    fn resolve(&mut self, name: &Ident) -> Result<Readable<'_>, Option<Diagnostic>> {
        let Some(&(place, _)) = self.places.get(&name.name) else { return Err(Some(self.unknown(name))) };
        match &self.entries[place] {
            Entry::Declared(schema) => Ok(Readable::Declared(schema)),
            Entry::Planned(export, index) => {
                self.reads.push(*index);
                Ok(Readable::Derived(export))
            }
            Entry::Waiting(_) => {
                self.missing.push(place);
                Err(None)
            }
            Entry::Underway => Err(Some(cycle(name))),
            Entry::Dropped(span) => {
                let error =
                    Diagnostic::error(*span, format!("`{name}` cannot be dropped while other definitions read it"));
                Err(Some(error.help("drop or change its readers too")))
            }
            Entry::Broken => Err(None),
        }
    }
}
