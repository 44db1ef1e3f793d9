//! From rule files to a program. Definitions may come in any order, and take effect together or not at all.

use epzilla_model::{Digest, Name};
use foldhash::HashMap;
use smallvec::{SmallVec, smallvec};

use crate::diagnostic::{Diagnostic, Source, Span};
use crate::namespace::{Entry, Namespace};
use crate::plan::{Plan, Step};
use crate::planner::{self, Planned};
use crate::syntax::ast::{CreateDerived, Existing, Ident, Kind, Statement};
use crate::{Definition, Program, change, stratify, syntax};

/// The most steps that a row may pass from a stream to an alert, through all views. Each takes room on the stack.
pub const MAX_PLAN_DEPTH: usize = 500;
/// The most rows that unions and hopping windows may make of one event.
pub const MAX_FAN_OUT: u64 = 1_000_000;

/// The error holds every mistake, and the warnings, in the order of the sources.
pub fn compile(sources: &[Source]) -> Result<Program, Vec<Diagnostic>> {
    // Planning each definition as it is read lets one syntax tree's memory serve the next, which is much faster.
    let (mut compiler, mut mistakes) = (Compiler::default(), Vec::new());
    for (file, source) in sources.iter().enumerate() {
        syntax::parse(file, &source.text, &mut mistakes, |statement| compiler.read_ahead(statement));
    }
    if compiler.names.has_dropped {
        // Something may have been planned against a definition that did not last.
        return compile_with_query(sources, &[]);
    }
    compiler.diagnostics.extend(mistakes);
    compiler.names.hints = 0;
    (0..compiler.names.entries.len()).for_each(|place| compiler.plan(place, None));
    compiler.finish()
}

/// As `compile`, with `ad_hoc` after `sources`. If some of those are bare queries, they become the only triggers.
pub fn compile_with_query(sources: &[Source], ad_hoc: &[Source]) -> Result<Program, Vec<Diagnostic>> {
    let mut compiler = Compiler::default();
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
            query,
            suppress,
        };
        compiler.names.apply(Statement::Derived(Box::new(trigger)), &mut compiler.diagnostics);
    }
    compiler.definitions.reserve(compiler.names.entries.len());
    // The queries go first: what is planned by then is what they need.
    let places = 0..compiler.names.entries.len();
    places.clone().skip(first_query.unwrap_or(0)).for_each(|place| compiler.plan(place, first_query));
    let needed = compiler.definitions.len();
    places.take(first_query.unwrap_or(0)).for_each(|place| compiler.plan(place, first_query));
    compiler.definitions.truncate(needed);
    compiler.finish()
}

#[derive(Default)]
struct Compiler {
    names: Namespace,
    definitions: Vec<Definition>,
    /// By version.
    extents: HashMap<Digest, Extent>,
    diagnostics: Vec<Diagnostic>,
}

#[derive(Clone, Copy)]
struct Extent {
    depth: usize,
    fan_out: u64,
}

impl Compiler {
    /// Takes a statement, and plans it at once if it is right and reads only what has been planned.
    fn read_ahead(&mut self, statement: Statement) {
        let place = self.names.entries.len();
        self.names.apply(statement, &mut self.diagnostics);
        let Some(definition) = (place < self.names.entries.len()).then(|| self.take(place)).flatten() else { return };
        let (planned, diagnostics) = planner::plan(&definition, &mut self.names);
        let reads = std::mem::take(&mut self.names.reads);
        self.names.missing.clear();
        self.names.entries[place] = match planned {
            Some(planned) if !self.names.has_dropped => {
                self.diagnostics.extend(diagnostics);
                self.add(planned, reads, definition.kind == Kind::Trigger, definition.name.span)
                    .unwrap_or(Entry::Broken)
            }
            _ => Entry::Waiting(definition),
        };
    }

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

    fn add(
        &mut self,
        Planned { export, plan }: Planned,
        mut reads: Vec<usize>,
        is_trigger: bool,
        span: Span,
    ) -> Option<Entry> {
        let (extent, signature) = (self.extent(&plan), export.signature.clone());
        if extent.depth > MAX_PLAN_DEPTH || extent.fan_out > MAX_FAN_OUT {
            let (message, help) = if extent.depth > MAX_PLAN_DEPTH {
                (
                    format!("a row would pass more than {MAX_PLAN_DEPTH} steps on its way here"),
                    "stack fewer views on each other",
                )
            } else {
                (
                    format!("one event could become more than {MAX_FAN_OUT} rows here"),
                    "stack fewer unions and hopping windows",
                )
            };
            self.diagnostics.push(Diagnostic::error(span, message).help(help));
            return None;
        }
        self.extents.insert(signature.version, extent);
        reads.sort_unstable();
        reads.dedup();
        let read = || reads.iter().map(|&read| &self.definitions[read]);
        let mut keeps_state = read().any(|definition| definition.keeps_state);
        plan.visit(&mut |plan| keeps_state |= matches!(plan.step, Step::Stateful(_)));
        let stratum = 1 + read().map(|definition| definition.stratum).max().unwrap_or(0);
        self.definitions.push(Definition { signature, is_trigger, plan, keeps_state, reads: reads.into(), stratum });
        Some(Entry::Planned(export, self.definitions.len() - 1))
    }

    fn extent(&self, plan: &Plan) -> Extent {
        let inputs: SmallVec<[_; 2]> = match &plan.step {
            Step::Read(definition) => smallvec![self.extents[&definition.version]],
            _ => plan.inputs.iter().map(|input| self.extent(input)).collect(),
        };
        let rows = inputs.iter().fold(0, |sum: u64, input| sum.saturating_add(input.fan_out)).max(1);
        let fan_out = match plan.step {
            Step::Hop { slide, size, .. } => rows.saturating_mul((size / slide) as u64),
            Step::Stateful(_) if rows <= MAX_FAN_OUT => 1,
            _ => rows,
        };
        Extent { depth: 1 + inputs.iter().map(|input| input.depth).max().unwrap_or(0), fan_out }
    }

    fn finish(mut self) -> Result<Program, Vec<Diagnostic>> {
        let changes = self.names.take_changes();
        let declared = |entry| if let Entry::Declared(schema) = entry { Some(schema) } else { None };
        let schemas: Vec<_> = self.names.entries.into_iter().filter_map(declared).collect();
        let table_changes = change::initial(&changes, &schemas, &mut self.diagnostics);
        // What is planned more than once, such as a WITH query, repeats its mistakes.
        self.diagnostics
            .sort_by(|a, b| (a.span.file, a.span.start, &a.message).cmp(&(b.span.file, b.span.start, &b.message)));
        self.diagnostics.dedup_by(|a, b| a.span == b.span && a.message == b.message);
        if self.diagnostics.iter().any(Diagnostic::is_error) {
            return Err(self.diagnostics);
        }
        Ok(Program {
            schemas,
            table_changes,
            sets: stratify::sets(&self.definitions),
            definitions: self.definitions,
            warnings: self.diagnostics,
        })
    }
}
