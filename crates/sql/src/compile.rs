//! From rule files to a program. Definitions may come in any order, and take effect together or not at all.

use epzilla_model::Name;
use smallvec::{SmallVec, smallvec};

use crate::assembly::Assembly;
use crate::diagnostic::{self, Diagnostic, Source, Span};
use crate::namespace::{Entry, Namespace};
use crate::planner::{self, Original, Planned};
use crate::syntax::Listener;
use crate::syntax::ast::{CreateDerived, Existing, Expr, Ident, Kind, Statement};
use crate::{Connectors, Program, change, stratify, syntax};

/// The error holds every mistake, and the warnings, in the order of the sources. Connectors' options are not checked.
pub fn compile(sources: &[Source]) -> Result<Program, Vec<Diagnostic>> {
    compile_with(sources, &[], None)
}

/// As `compile`, with `ad_hoc` after `sources`. If some of those are bare queries, they become the only triggers.
pub fn compile_with_query(sources: &[Source], ad_hoc: &[Source]) -> Result<Program, Vec<Diagnostic>> {
    parse_then_plan(sources, ad_hoc, None)
}

/// As `compile_with_query`, and `connectors` check the options of sinks and sources.
pub fn compile_with(
    sources: &[Source],
    ad_hoc: &[Source],
    connectors: Option<&'static dyn Connectors>,
) -> Result<Program, Vec<Diagnostic>> {
    if !ad_hoc.is_empty() {
        return parse_then_plan(sources, ad_hoc, connectors);
    }
    // Planning each definition as it is read lets one syntax tree's memory serve the next, which is much faster.
    let (mut compiler, mut mistakes) = (Compiler::default(), Vec::new());
    compiler.names.connectors = connectors;
    for (file, source) in sources.iter().enumerate() {
        syntax::parse_for(file, &source.text, &mut mistakes, &mut compiler);
    }
    if compiler.names.has_dropped {
        // Something may have been planned against a definition that did not last.
        return parse_then_plan(sources, &[], connectors);
    }
    compiler.diagnostics.extend(mistakes);
    compiler.names.hints = 0;
    (0..compiler.names.entries.len()).for_each(|place| compiler.plan(place, None));
    compiler.finish()
}

fn parse_then_plan(
    sources: &[Source],
    ad_hoc: &[Source],
    connectors: Option<&'static dyn Connectors>,
) -> Result<Program, Vec<Diagnostic>> {
    let mut compiler = Compiler::default();
    compiler.names.connectors = connectors;
    let mut queries = Vec::new();
    for (file, source) in sources.iter().chain(ad_hoc).enumerate() {
        let (statements, query) = if file < sources.len() {
            let mut statements = Vec::new();
            syntax::parse(file, &source.text, &mut compiler.diagnostics, |statement| statements.push(statement));
            (statements, None)
        } else {
            syntax::parse_ad_hoc(file, &source.text, &mut compiler.diagnostics)
        };
        statements.into_iter().for_each(|statement| compiler.names.apply(statement, &mut compiler.diagnostics));
        queries.extend(query);
    }
    let first_query = (!queries.is_empty()).then_some(compiler.names.entries.len());
    for (query, suppress) in queries {
        let mut names =
            [Name::new("query")].into_iter().chain((2..).map(|number| Name::new(&format!("query_{number}"))));
        let name = Ident { name: names.find(|name| !compiler.names.has(name)).unwrap_or_default(), span: query.span };
        let (columns, options) = Default::default();
        let trigger = CreateDerived {
            kind: Kind::Trigger,
            existing: Existing::Unmentioned,
            name,
            columns,
            options,
            span: query.span,
            options_span: Span::default(),
            query,
            suppress,
        };
        compiler.names.apply(Statement::Derived(Box::new(trigger)), &mut compiler.diagnostics);
    }
    compiler.assembly.definitions.reserve(compiler.names.entries.len());
    // The queries go first: what is planned by then is what they need.
    let places = 0..compiler.names.entries.len();
    places.clone().skip(first_query.unwrap_or(0)).for_each(|place| compiler.plan(place, first_query));
    let needed = compiler.assembly.definitions.len();
    places.take(first_query.unwrap_or(0)).for_each(|place| compiler.plan(place, first_query));
    compiler.assembly.definitions.truncate(needed);
    compiler.finish()
}

#[derive(Default)]
struct Compiler {
    names: Namespace,
    assembly: Assembly,
    diagnostics: Vec<Diagnostic>,
    /// The last trigger that others may vary, with its place.
    original: Option<(Original, usize)>,
}

impl Listener for Compiler {
    /// Plans it at once if it is right and reads only what has been planned.
    fn statement(&mut self, statement: Statement) {
        let place = self.names.entries.len();
        self.names.apply(statement, &mut self.diagnostics);
        let Some(definition) = (place < self.names.entries.len()).then(|| self.take(place)).flatten() else { return };
        let (planned, diagnostics) = planner::plan(&definition, &mut self.names);
        let reads = std::mem::take(&mut self.names.reads);
        self.names.missing.clear();
        self.names.entries[place] = match planned {
            Some(planned) if !self.names.has_dropped => {
                let (is_trigger, span) = (definition.kind == Kind::Trigger, definition.name.span);
                let original = Original::new(definition, &planned.plan).filter(|_| diagnostics.is_empty());
                self.original = original.map(|original| (original, place));
                self.diagnostics.extend(diagnostics);
                self.add(planned, reads, is_trigger, span).unwrap_or(Entry::Broken)
            }
            _ => Entry::Waiting(definition),
        };
    }

    fn stem(&self) -> Option<Span> {
        self.original.as_ref().map(|(original, _)| original.stem)
    }

    fn variation(&mut self, name: Ident, condition: Expr) -> bool {
        let Some((original, place)) = self.original.as_mut().filter(|_| !self.names.has(&name.name)) else {
            return false;
        };
        let Entry::Planned(export, index) = &self.names.entries[*place] else { return false };
        let (export, plan) = (export.clone(), &self.assembly.definitions[*index].plan);
        let Some(planned) = original.vary(name.clone(), condition, plan, export, &mut self.names) else { return false };
        let entry = self.add(planned, Vec::new(), true, name.span);
        self.names.insert(name.name, Some(Kind::Trigger), entry.unwrap_or(Entry::Broken));
        true
    }
}

impl Compiler {
    /// Plans an entry after those that it reads. An attempt that meets unplanned ones is made again after them.
    fn plan(&mut self, place: usize, first_query: Option<usize>) {
        let mut stack: SmallVec<[(usize, Option<Box<CreateDerived>>); 4]> = smallvec![(place, None)];
        while let Some((place, taken)) = stack.pop() {
            let Some(definition) = taken.or_else(|| self.take(place)) else { continue };
            let (planned, diagnostics) = planner::plan(&definition, &mut self.names);
            let (reads, missing) = (std::mem::take(&mut self.names.reads), std::mem::take(&mut self.names.missing));
            if missing.is_empty() {
                self.diagnostics.extend(diagnostics);
                let is_trigger = first_query.map_or(definition.kind == Kind::Trigger, |first| place >= first);
                let entry = planned.and_then(|planned| self.add(planned, reads, is_trigger, definition.name.span));
                self.names.entries[place] = entry.unwrap_or(Entry::Broken);
            } else {
                stack.push((place, Some(definition)));
                stack.extend(missing.into_iter().rev().map(|place| (place, None)));
            }
        }
    }

    fn take(&mut self, place: usize) -> Option<Box<CreateDerived>> {
        match std::mem::replace(&mut self.names.entries[place], Entry::Underway) {
            Entry::Waiting(definition) => Some(definition),
            other => {
                self.names.entries[place] = other;
                None
            }
        }
    }

    fn add(&mut self, planned: Planned, reads: Vec<usize>, is_trigger: bool, span: Span) -> Option<Entry> {
        let added = self.assembly.add(planned, reads, is_trigger, span);
        let (export, index) = added.map_err(|mistake| self.diagnostics.push(mistake)).ok()?;
        Some(Entry::Planned(export, index))
    }

    fn finish(mut self) -> Result<Program, Vec<Diagnostic>> {
        self.diagnostics.extend(self.names.unknown_sinks());
        let changes = self.names.take_changes();
        let declared = |entry| if let Entry::Declared(schema) = entry { Some(schema) } else { None };
        let schemas: Vec<_> = self.names.entries.into_iter().filter_map(declared).collect();
        let table_changes = change::initial(&changes, &schemas, &mut self.diagnostics);
        diagnostic::tidy(&mut self.diagnostics);
        if self.diagnostics.iter().any(Diagnostic::is_error) {
            return Err(self.diagnostics);
        }
        Ok(Program {
            schemas,
            table_changes,
            sets: stratify::sets(&self.assembly.definitions),
            definitions: self.assembly.definitions,
            warnings: self.diagnostics,
        })
    }
}
