//! Plans chosen definitions, and fetches from a library only what they read.
//!
//! Each definition sees a stream with the columns that it had in the definition's own edition, so a stream that grows
//! changes no plan.

use std::rc::Rc;
use std::sync::Arc;

use epzilla_model::{Name, Schema};
use foldhash::HashMap;

use crate::assembly::Assembly;
use crate::diagnostic::Diagnostic;
use crate::planner::{self, Catalog, Export, Planned, Readable};
use crate::syntax::ast::{CreateDerived, Ident, Kind};
use crate::{Program, misnamed, stratify};

pub trait Library {
    /// Is asked once for a name that it has.
    fn find(&mut self, name: &Name) -> Option<Found>;
    /// The mistake of reading a name that it lacks.
    fn lacks(&mut self, name: &Ident, reader: &Name) -> Diagnostic;
}

pub enum Found {
    /// A stream or table, oldest form first, each with the edition that brought it.
    Input(Vec<(u64, Arc<Schema>)>),
    Derived(Unplanned),
    /// Its mistake has been reported.
    Broken,
}

pub struct Unplanned {
    pub syntax: Rc<CreateDerived>,
    /// How often its name was created before.
    pub generation: u64,
    pub edition: u64,
}

pub struct Linked {
    /// What could be planned, with the latest schemas. It has no table changes, and its warnings are in `diagnostics`.
    pub program: Program,
    /// For each definition, the streams, tables, views and triggers that its text names.
    pub names: Vec<Vec<Name>>,
    pub diagnostics: Vec<Diagnostic>,
}

pub struct Linker<'a> {
    library: &'a mut dyn Library,
    entries: HashMap<Name, Entry>,
    assembly: Assembly,
    schemas: Vec<Arc<Schema>>,
    names: Vec<Vec<Name>>,
    diagnostics: Vec<Diagnostic>,
}

enum Entry {
    Found(Found),
    /// It waits for what it reads.
    Underway,
    /// With its index among the definitions.
    Planned(Export, usize),
}

/// What one attempt to plan a definition has met.
#[derive(Default)]
struct Met {
    names: Vec<Name>,
    planned: Vec<usize>,
    unplanned: Vec<Name>,
}

struct Attempt<'a, 'b> {
    linker: &'a mut Linker<'b>,
    subject: &'a Unplanned,
    met: Met,
}

impl<'a> Linker<'a> {
    pub fn new(library: &'a mut dyn Library) -> Self {
        let (entries, assembly, schemas, names, diagnostics) = Default::default();
        Self { library, entries, assembly, schemas, names, diagnostics }
    }

    /// Plans a definition after those that it reads. An attempt that meets unplanned ones is made again after them.
    pub fn link(&mut self, name: &Name) {
        self.fetch(name);
        let mut stack = vec![(name.clone(), None)];
        while let Some((name, taken)) = stack.pop() {
            let Some(subject) = taken.or_else(|| self.take(&name)) else { continue };
            let (planned, met) = self.attempt(&subject);
            if met.unplanned.is_empty() {
                let entry = planned.and_then(|planned| self.add(planned, met, &subject.syntax));
                self.entries.insert(name, entry.unwrap_or(Entry::Found(Found::Broken)));
            } else {
                stack.push((name, Some(subject)));
                stack.extend(met.unplanned.into_iter().rev().map(|name| (name, None)));
            }
        }
    }

    /// Only finds the mistakes and warnings of another wording of a definition that has been linked.
    pub fn check(&mut self, subject: &Unplanned) {
        self.attempt(subject);
    }

    pub fn finish(self) -> Linked {
        let definitions = self.assembly.definitions;
        let sets = stratify::sets(&definitions);
        let program = Program { schemas: self.schemas, definitions, sets, ..Program::default() };
        Linked { program, names: self.names, diagnostics: self.diagnostics }
    }

    fn fetch(&mut self, name: &Name) {
        if !self.entries.contains_key(name)
            && let Some(found) = self.library.find(name)
        {
            if let Found::Input(forms) = &found {
                self.schemas.extend(forms.last().map(|(_, schema)| schema.clone()));
            }
            self.entries.insert(name.clone(), Entry::Found(found));
        }
    }

    fn take(&mut self, name: &Name) -> Option<Unplanned> {
        let entry = self.entries.get_mut(name)?;
        match std::mem::replace(entry, Entry::Underway) {
            Entry::Found(Found::Derived(subject)) => Some(subject),
            other => {
                *entry = other;
                None
            }
        }
    }

    fn attempt(&mut self, subject: &Unplanned) -> (Option<Planned>, Met) {
        let mut attempt = Attempt { linker: self, subject, met: Met::default() };
        let (planned, diagnostics) = planner::plan(&subject.syntax, &mut attempt);
        let met = attempt.met;
        if met.unplanned.is_empty() {
            self.diagnostics.extend(diagnostics);
        }
        (planned, met)
    }

    fn add(&mut self, planned: Planned, mut met: Met, syntax: &CreateDerived) -> Option<Entry> {
        let added = self.assembly.add(planned, met.planned, syntax.kind == Kind::Trigger, syntax.name.span);
        let (export, index) = added.map_err(|mistake| self.diagnostics.push(mistake)).ok()?;
        met.names.sort();
        met.names.dedup();
        self.names.push(met.names);
        Some(Entry::Planned(export, index))
    }
}

impl Catalog for Attempt<'_, '_> {
    fn resolve(&mut self, name: &Ident) -> Result<Readable<'_>, Option<Diagnostic>> {
        self.linker.fetch(&name.name);
        self.met.names.push(name.name.clone());
        match self.linker.entries.get(&name.name) {
            Some(Entry::Found(Found::Input(forms))) => {
                let form = forms.iter().rfind(|(edition, _)| *edition <= self.subject.edition);
                Ok(Readable::Declared(&form.or(forms.first()).ok_or(None)?.1))
            }
            Some(Entry::Planned(export, index)) => {
                self.met.planned.push(*index);
                Ok(Readable::Derived(export))
            }
            Some(Entry::Found(Found::Derived(_))) => {
                self.met.unplanned.push(name.name.clone());
                Err(None)
            }
            Some(Entry::Found(Found::Broken)) => Err(None),
            Some(Entry::Underway) => Err(Some(misnamed::cycle(name))),
            None => Err(Some(self.linker.library.lacks(name, &self.subject.syntax.name.name))),
        }
    }

    fn generation(&self) -> u64 {
        self.subject.generation
    }
}
