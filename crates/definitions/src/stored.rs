//! From the catalog's texts back to schemas and plans, which are the ones that the texts first gave.

use std::collections::BTreeMap;
use std::sync::Arc;

use epzilla_catalog::{Catalog, Derived, Input, Sink};
use epzilla_model::{Digest, Name, Schema, TableChange};
use epzilla_sql::piecemeal::{self, CreateDerived, Found, Ident, Library, Linker, Statement, Unplanned};
use epzilla_sql::plan::Step;
use epzilla_sql::{Definition, Diagnostic, Program, SOURCE_TYPE, Source, misnamed};

use crate::live::Live;

/// The named views and triggers with all that they read, each with the version and plan that it was created with.
/// The program's schemas are the present ones of the streams and tables that they read, and it has no table changes.
pub fn compile(catalog: &Catalog, names: &[Name]) -> Result<Program, String> {
    if let Some(name) = names.iter().find(|name| Live::find(catalog, name).is_none()) {
        return Err(format!("the catalog has no definition `{name}`"));
    }
    let mut shelf = Shelf::new(catalog, 0);
    let mut linker = Linker::new(&mut shelf);
    names.iter().for_each(|name| linker.link(name));
    let linked = linker.finish();
    if let Some(mistake) = shelf.diagnostics.iter().chain(&linked.diagnostics).find(|found| found.is_error()) {
        return Err(show(mistake, shelf.opened(mistake).map(|(live, text)| live.source(text))));
    }
    let has_changed = |definition: &&Definition| {
        let row = catalog.get::<Derived>(&definition.signature.name);
        row.is_none_or(|row| row.version != definition.signature.version || row.operators != operators(definition))
    };
    match linked.program.definitions.iter().find(has_changed) {
        None => Ok(linked.program),
        Some(definition) => Err(format!(
            "`{}` was created by a release of epzilla that planned it differently: drop it and create it again",
            definition.signature.name
        )),
    }
}

/// As it is now.
pub fn schema(input: &Input) -> Result<Arc<Schema>, String> {
    let (live, mut diagnostics) = (Live::Input(input), Vec::new());
    declared(0, live.text(), &mut diagnostics).ok_or_else(|| match diagnostics.first() {
        Some(mistake) => show(mistake, Some(live.source(live.text()))),
        None => format!("the catalog has no declaration of `{}`", input.name),
    })
}

/// By their names in lower case, with `type` among them.
pub fn sink_options(sink: &Sink) -> BTreeMap<String, String> {
    match statement(0, &sink.text, &mut Vec::new()) {
        Some(Statement::Sink(sink)) => sink.connector_options().plain(),
        _ => BTreeMap::new(),
    }
}

/// As `sink_options`, with `source` among them. `None` for a table, or a stream without a source.
pub fn source_options(input: &Input) -> Option<BTreeMap<String, String>> {
    let Statement::Input(stream) = statement(0, Live::Input(input).text(), &mut Vec::new())? else { return None };
    Some(stream.connector_options().plain()).filter(|options| options.contains_key(SOURCE_TYPE))
}

/// Compiles one `INSERT` or `DELETE`.
pub fn table_change(table: &Input, statement: &str) -> Result<TableChange, String> {
    let program = Program { schemas: vec![schema(table)?], ..Program::default() };
    let source = [Source { name: format!("<change of {}>", table.name), text: statement.into() }];
    let changes = epzilla_sql::compile_changes(&program, &source[0]);
    match <[_; 1]>::try_from(changes.map_err(|mistakes| epzilla_sql::render(&mistakes, &source, false))?) {
        Ok([(_, change)]) => Ok(change),
        Err(_) => Err(format!("a change of `{}` must be exactly one statement", table.name)),
    }
}

/// The plan identities of its own operators, ascending.
pub fn operators(definition: &Definition) -> Vec<Digest> {
    let mut ids = Vec::new();
    definition.plan.visit(&mut |plan| ids.extend(matches!(plan.step, Step::Stateful(_)).then_some(plan.id)));
    ids.sort_unstable();
    ids.dedup();
    ids
}

pub fn statement(file: usize, text: &str, diagnostics: &mut Vec<Diagnostic>) -> Option<Statement> {
    let mut last = None;
    piecemeal::parse(file, text, diagnostics, |statement| last = Some(statement));
    last
}

pub fn syntax(file: usize, text: &str, diagnostics: &mut Vec<Diagnostic>) -> Option<Box<CreateDerived>> {
    if let Statement::Derived(syntax) = statement(file, text, diagnostics)? { Some(syntax) } else { None }
}

fn declared(file: usize, text: &str, diagnostics: &mut Vec<Diagnostic>) -> Option<Arc<Schema>> {
    let Statement::Input(syntax) = statement(file, text, diagnostics)? else { return None };
    piecemeal::schema(&syntax, None, diagnostics).map(Arc::new)
}

fn show(mistake: &Diagnostic, source: Option<Source>) -> String {
    let mut mistake = mistake.clone();
    mistake.span.file = 0;
    epzilla_sql::render(&[mistake], source.as_slice(), false)
}

/// The catalog as a library. Each text that it opens counts as a file.
pub struct Shelf<'a> {
    catalog: &'a Catalog,
    first_file: usize,
    opened: Vec<(Live<'a>, &'a str)>,
    pub diagnostics: Vec<Diagnostic>,
}

impl<'a> Shelf<'a> {
    pub fn new(catalog: &'a Catalog, first_file: usize) -> Self {
        Self { catalog, first_file, opened: Vec::new(), diagnostics: Vec::new() }
    }

    /// The text that it is about, if that is one of these.
    pub fn opened(&self, diagnostic: &Diagnostic) -> Option<(Live<'a>, &'a str)> {
        self.opened.get((diagnostic.span.file as usize).checked_sub(self.first_file)?).copied()
    }

    pub fn forms(&mut self, row: &'a Input) -> Option<Vec<(u64, Arc<Schema>)>> {
        let form = |(edition, text): &'a (u64, String)| {
            let file = self.open(Live::Input(row), text);
            Some((*edition, declared(file, text, &mut self.diagnostics)?))
        };
        row.texts.iter().map(form).collect()
    }

    pub fn unplanned(&mut self, row: &'a Derived) -> Option<Unplanned> {
        let file = self.open(Live::Derived(row), &row.text);
        let syntax = syntax(file, &row.text, &mut self.diagnostics)?.into();
        Some(Unplanned { syntax, generation: row.generation, edition: row.created })
    }

    fn open(&mut self, live: Live<'a>, text: &'a str) -> usize {
        self.opened.push((live, text));
        self.first_file + self.opened.len() - 1
    }
}

impl Library for Shelf<'_> {
    fn find(&mut self, name: &Name) -> Option<Found> {
        let found = match Live::find(self.catalog, name)? {
            Live::Input(row) => self.forms(row).map(Found::Input),
            Live::Derived(row) => self.unplanned(row).map(Found::Derived),
        };
        Some(found.unwrap_or(Found::Broken))
    }

    fn lacks(&mut self, name: &Ident, _: &Name) -> Diagnostic {
        misnamed::unknown(name, &[])
    }
}
