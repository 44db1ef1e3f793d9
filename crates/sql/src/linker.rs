//! The compiler's one driver: plans definitions, each after those that it reads.
//!
//! Definitions may stand in any order, and a running system may have 200,000 of which an apply touches one. So the
//! linker starts from the names that it is given, and asks a [`Library`] only for what those read. Rule files are one
//! library, and a running system's catalog is another. A library may hand over a view that is planned already. Its
//! readers are then planned against that very plan, whichever release made it.
//!
//! What a query reads shows only while it is planned, since a name may also be that of a `WITH` query. So planning is
//! tried, and tried again. Say the trigger `t` reads the view `v`, and neither has a plan. The first attempt at `t`
//! meets `v`, and is thrown away with its diagnostics. `v` is planned, and then `t` once more. Meeting a definition
//! that is itself waiting means a cycle. The waiting ones are on a stack of the linker's own, since a chain of views
//! can be longer than the call stack is deep.

use std::collections::hash_map;
use std::rc::Rc;
use std::sync::Arc;

use epzilla_model::{Name, Schema};
use foldhash::HashMap;
use smallvec::{SmallVec, smallvec};

use crate::assembly::Assembly;
use crate::diagnostic::{Diagnostic, Span};
use crate::planner::{Catalog, Export, Planned, Readable, Templates};
use crate::syntax::ast::{CreateDerived, Ident, Kind};
use crate::{Definition, Program, misnamed, stratify};

/// A hint compares a name with all others, so rules that are wrong throughout get only this many.
const MOST_HINTS: usize = 20;

pub trait Library {
    /// Is asked once for a name that it has.
    fn find(&mut self, name: &Name) -> Option<Found>;

    /// The next name for `Linker::link_all`.
    fn next_name(&mut self) -> Option<Name> {
        None
    }

    /// The mistake of reading a name that it lacks, if that is because the name is being dropped.
    fn dropped(&self, _name: &Ident, _reader: &Name) -> Option<Diagnostic> {
        None
    }

    /// For a hint.
    fn names(&self) -> Vec<(Option<Kind>, &Name)> {
        Vec::new()
    }
}

pub enum Found {
    /// A stream or table.
    Input(Arc<Schema>),
    Unplanned(Unplanned),
    Stored(Box<Stored>),
    /// Its mistake has been reported.
    Broken,
}

pub struct Unplanned {
    pub syntax: Rc<CreateDerived>,
    /// How often its name was created before.
    pub generation: u64,
}

/// A view or trigger that has its plan.
pub struct Stored {
    pub planned: Planned,
    pub is_trigger: bool,
    /// The streams, tables, views and triggers that its text names.
    pub reads: Vec<Name>,
}

pub struct Linker<'a> {
    library: &'a mut dyn Library,
    entries: HashMap<Name, Entry>,
    assembly: Assembly,
    schemas: Vec<Arc<Schema>>,
    diagnostics: Vec<Diagnostic>,
    templates: Templates,
    hints: usize,
}

/// What could be planned.
pub struct Linked {
    /// The streams and tables that were asked for.
    pub schemas: Vec<Arc<Schema>>,
    /// Each comes after those that it reads.
    pub definitions: Vec<Definition>,
    pub diagnostics: Vec<Diagnostic>,
    entries: HashMap<Name, Entry>,
}

enum Entry {
    Found(Found),
    /// It waits for what it reads.
    Underway,
    /// With its index among the definitions, and what its text names.
    Linked(Export, usize, Names),
}

type Names = SmallVec<[Name; 1]>;

/// What one attempt at a definition has met.
#[derive(Default)]
struct Met {
    names: Names,
    /// Indexes among the definitions.
    linked: Vec<usize>,
    unlinked: Vec<Name>,
}

struct Attempt<'a, 'b> {
    linker: &'a mut Linker<'b>,
    subject: &'a Unplanned,
    met: Met,
}

impl<'a> Linker<'a> {
    pub fn new(library: &'a mut dyn Library) -> Self {
        Self {
            library,
            entries: HashMap::default(),
            assembly: Assembly::default(),
            schemas: Vec::new(),
            diagnostics: Vec::new(),
            templates: Templates::default(),
            hints: 0,
        }
    }

    /// Makes room for so many more definitions.
    pub fn reserve(&mut self, count: usize) {
        self.entries.reserve(count);
        self.assembly.reserve(count);
    }

    /// Adds a view or trigger, after those that it reads. A name that is added already, or is of anything else, changes
    /// nothing.
    pub fn link(&mut self, name: &Name) {
        self.fetch(name);
        let mut stack: SmallVec<[_; 4]> = smallvec![(name.clone(), None)];
        while let Some((name, taken)) = stack.pop() {
            let Some(subject) = taken.or_else(|| self.take(&name)) else { continue };
            let (planned, met) = match &subject {
                Found::Unplanned(unplanned) => self.attempt(unplanned),
                Found::Stored(stored) => (None, self.meet(&stored.reads)),
                Found::Input(_) | Found::Broken => continue,
            };
            if !met.unlinked.is_empty() {
                stack.push((name, Some(subject)));
                stack.extend(met.unlinked.into_iter().rev().map(|name| (name, None)));
                continue;
            }
            let entry = match (subject, planned) {
                (Found::Unplanned(Unplanned { syntax, .. }), Some(planned)) => {
                    self.add(planned, met, syntax.kind == Kind::Trigger, syntax.name.span)
                }
                (Found::Stored(stored), _) if met.names.len() == stored.reads.len() => {
                    self.add(stored.planned, met, stored.is_trigger, Span::default())
                }
                _ => None,
            };
            self.entries.insert(name, entry.unwrap_or(Entry::Found(Found::Broken)));
        }
    }

    /// Links each name that the library gives.
    pub fn link_all(&mut self) {
        while let Some(name) = self.library.next_name() {
            self.link(&name);
        }
    }

    /// Gives the mistakes and warnings of a definition, and adds only what it reads.
    pub fn check(&mut self, subject: &Unplanned) -> Vec<Diagnostic> {
        loop {
            let known = self.diagnostics.len();
            let (_, met) = self.attempt(subject);
            if met.unlinked.is_empty() {
                return self.diagnostics.split_off(known);
            }
            met.unlinked.iter().for_each(|name| self.link(name));
        }
    }

    /// How many views and triggers have been added.
    pub fn count(&self) -> usize {
        self.assembly.definitions.len()
    }

    pub fn finish(self) -> Linked {
        let Self { schemas, assembly, diagnostics, entries, .. } = self;
        Linked { schemas, definitions: assembly.definitions, diagnostics, entries }
    }

    /// Returns whether there is such a name.
    fn fetch(&mut self, name: &Name) -> bool {
        let hash_map::Entry::Vacant(place) = self.entries.entry(name.clone()) else { return true };
        let Some(found) = self.library.find(name) else { return false };
        if let Found::Input(schema) = &found {
            self.schemas.push(schema.clone());
        }
        place.insert(Entry::Found(found));
        true
    }

    fn take(&mut self, name: &Name) -> Option<Found> {
        let entry = self.entries.get_mut(name)?;
        match std::mem::replace(entry, Entry::Underway) {
            Entry::Found(subject @ (Found::Unplanned(_) | Found::Stored(_))) => Some(subject),
            other => {
                *entry = other;
                None
            }
        }
    }

    fn attempt(&mut self, subject: &Unplanned) -> (Option<Planned>, Met) {
        let mut templates = std::mem::take(&mut self.templates);
        let mut attempt = Attempt { linker: self, subject, met: Met::default() };
        let (planned, diagnostics) = templates.plan(&subject.syntax, &mut attempt);
        let met = attempt.met;
        self.templates = templates;
        if met.unlinked.is_empty() {
            self.diagnostics.extend(diagnostics);
        }
        (planned, met)
    }

    /// What a stored plan reads. A name that is broken or missing is left out.
    fn meet(&mut self, reads: &[Name]) -> Met {
        let mut met = Met::default();
        for name in reads {
            self.fetch(name);
            match self.entries.get(name) {
                Some(Entry::Found(Found::Input(_))) => {}
                Some(Entry::Linked(_, index, _)) => met.linked.push(*index),
                Some(Entry::Found(Found::Unplanned(_) | Found::Stored(_))) => met.unlinked.push(name.clone()),
                Some(Entry::Found(Found::Broken) | Entry::Underway) | None => continue,
            }
            met.names.push(name.clone());
        }
        met
    }

    fn add(&mut self, planned: Planned, mut met: Met, is_trigger: bool, span: Span) -> Option<Entry> {
        let added = self.assembly.add(planned, met.linked, is_trigger, span);
        let (export, index) = added.map_err(|mistake| self.diagnostics.push(mistake)).ok()?;
        met.names.sort();
        met.names.dedup();
        Some(Entry::Linked(export, index, met.names))
    }

    /// Triggers come last in the hint: few are meant to be read. It leaves out what `reader` cannot read: itself, those
    /// that wait for it, functions and sinks.
    fn unknown(&mut self, name: &Ident, reader: &Name) -> Diagnostic {
        self.hints += 1;
        let mut known = if self.hints <= MOST_HINTS { self.library.names() } else { Vec::new() };
        known.retain(|&(kind, name)| {
            let is_cycle = name == reader || matches!(self.entries.get(name), Some(Entry::Underway));
            !is_cycle && !matches!(kind, Some(Kind::Function | Kind::Sink))
        });
        known.sort_by_key(|&(kind, name)| (kind == Some(Kind::Trigger), name));
        if known.first().is_some_and(|(kind, _)| *kind == Some(Kind::Trigger)) {
            known.clear();
        }
        misnamed::unknown(name, &known.iter().map(|(_, name)| name.as_str()).collect::<Vec<_>>())
    }
}

impl Linked {
    /// Of one of its definitions: what it offers its readers, and the names that its text reads, in order.
    pub fn interface(&self, name: &Name) -> Option<(&Export, &[Name])> {
        if let Entry::Linked(export, _, names) = self.entries.get(name)? { Some((export, names)) } else { None }
    }

    /// It has no table changes, and its diagnostics become its warnings.
    pub fn into_program(self) -> Program {
        let Self { schemas, definitions, diagnostics, entries } = self;
        drop(entries);
        let stages = crate::Stages::new(&definitions);
        let sets = stratify::sets(&definitions, &stages);
        Program { schemas, table_changes: Vec::new(), definitions, sets, stages, warnings: diagnostics }
    }
}

impl Catalog for Attempt<'_, '_> {
    fn resolve(&mut self, name: &Ident) -> Result<Readable<'_>, Option<Diagnostic>> {
        let Self { linker, subject, met } = self;
        met.names.push(name.name.clone());
        if !linker.fetch(&name.name) {
            let dropped = linker.library.dropped(name, &subject.syntax.name.name);
            return Err(Some(dropped.unwrap_or_else(|| linker.unknown(name, &subject.syntax.name.name))));
        }
        match &linker.entries[&name.name] {
            Entry::Found(Found::Input(schema)) => Ok(Readable::Declared(schema)),
            Entry::Linked(export, index, _) => {
                met.linked.push(*index);
                Ok(Readable::Derived(export))
            }
            Entry::Found(Found::Unplanned(_) | Found::Stored(_)) => {
                met.unlinked.push(name.name.clone());
                Err(None)
            }
            Entry::Found(Found::Broken) => Err(None),
            Entry::Underway => Err(Some(misnamed::cycle(name))),
        }
    }

    fn has(&mut self, name: &Name) -> bool {
        let ident = Ident { name: name.clone(), span: Span::default() };
        self.linker.fetch(name) || self.linker.library.dropped(&ident, &self.subject.syntax.name.name).is_some()
    }

    fn generation(&self) -> u64 {
        self.subject.generation
    }
}
