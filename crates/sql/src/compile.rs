//! From rule files to a program. Definitions may come in any order, and take effect together or not at all.

use std::rc::Rc;

use epzilla_model::Name;

use crate::diagnostic::{self, Diagnostic, Source, Span};
use crate::linker::{Found, Library, Linker, Unplanned};
use crate::rules::{Body, Rules, Wish};
use crate::syntax::LoneQuery;
use crate::syntax::ast::{CreateDerived, Existing, Ident, Kind, Statement};
use crate::{Connectors, Program, change, syntax};

/// The error holds every mistake, and the warnings, in the order of the sources. Connectors' options are not checked.
pub fn compile(sources: &[Source]) -> Result<Program, Vec<Diagnostic>> {
    compile_with(sources, &[], None)
}

/// As `compile`, with `ad_hoc` after `sources`. If some of those are bare queries, they become the only triggers.
///
/// `connectors` check the options of sinks and sources.
pub fn compile_with(
    sources: &[Source],
    ad_hoc: &[Source],
    connectors: Option<&dyn Connectors>,
) -> Result<Program, Vec<Diagnostic>> {
    let (mut rules, mut diagnostics, mut queries) = (Rules::new(None, connectors), Vec::new(), Vec::new());
    for (file, source) in sources.iter().enumerate() {
        rules.read(file, &source.text, &mut diagnostics);
    }
    for (file, source) in (sources.len()..).zip(ad_hoc) {
        let (statements, query) = syntax::parse_ad_hoc(file, &source.text, &mut diagnostics);
        statements.into_iter().for_each(|statement| rules.take(statement, &mut diagnostics));
        queries.extend(query);
    }
    let written = in_written_order(&rules);
    let queries: Vec<_> = queries.into_iter().map(|query| name_query(query, &mut rules, &mut diagnostics)).collect();

    let unknown_sinks = rules.fed_sinks().filter(|sink| !rules.sinks.has(&sink.name, false));
    diagnostics.extend(unknown_sinks.map(|sink| rules.sinks.unknown(&sink, [].into_iter())));
    let declared = |(_, name): &(_, Name)| match &rules.wish(name)?.body {
        Body::Input(_, schema) => Some(schema.clone()),
        _ => None,
    };
    let is_input = |(kind, _): &&(_, _)| matches!(kind, Some(Kind::Stream | Kind::Table));
    let schemas: Vec<_> = written.iter().filter(is_input).filter_map(declared).collect();
    let is_broken = |table: &Name| rules.wish(table).is_some_and(|wish| matches!(wish.body, Body::Broken));
    let changes: Vec<_> = rules.changes().filter(|change| !is_broken(&change.table.name)).collect();
    let table_changes = change::initial(&changes, &schemas, &mut diagnostics);

    let mut files = Files { rules, written: &written };
    let mut linker = Linker::new(&mut files);
    linker.reserve(written.len());
    // The queries go first: what is linked by then is what they need. The rest is only checked.
    queries.iter().for_each(|name| linker.link(name));
    let needed = linker.count();
    written.iter().for_each(|(_, name)| linker.link(name));
    let mut linked = linker.finish();
    drop(files);
    if !queries.is_empty() {
        linked.definitions.truncate(needed);
        linked.definitions.iter_mut().for_each(|it| it.is_trigger = queries.contains(&it.signature.name));
    }

    linked.diagnostics.append(&mut diagnostics);
    diagnostic::tidy(&mut linked.diagnostics);
    if linked.diagnostics.iter().any(Diagnostic::is_error) {
        return Err(linked.diagnostics);
    }
    Ok(Program { schemas, table_changes, ..linked.into_program() })
}

/// The names that end up defined, by the place of the statement that counts.
fn in_written_order(rules: &Rules) -> Vec<(Option<Kind>, Name)> {
    let mut wishes: Vec<&Wish> = rules.wishes.iter().filter(|wish| wish.body.defines()).collect();
    wishes.sort_by_key(|wish| (wish.name.span.file, wish.name.span.start));
    wishes.into_iter().map(|wish| (wish.body.kind(), wish.name.name.clone())).collect()
}

/// Makes it the trigger `query`, or `query_2` and so on if that name is taken.
fn name_query((query, suppress): LoneQuery, rules: &mut Rules, diagnostics: &mut Vec<Diagnostic>) -> Name {
    let mut names = [Name::new("query")].into_iter().chain((2..).map(|number| Name::new(&format!("query_{number}"))));
    let name = names.find(|name| rules.wish(name).is_none_or(|wish| !wish.body.defines())).unwrap_or_default();
    let trigger = CreateDerived {
        kind: Kind::Trigger,
        existing: Existing::Unmentioned,
        name: Ident { name: name.clone(), span: query.span },
        columns: Vec::new(),
        options: Vec::new(),
        span: query.span,
        options_span: Span::default(),
        query,
        suppress,
    };
    rules.take(Statement::Derived(Rc::new(trigger)), diagnostics);
    name
}

struct Files<'a> {
    rules: Rules<'a>,
    written: &'a [(Option<Kind>, Name)],
}

impl Library for Files<'_> {
    /// It gives each syntax tree away, so that the tree's memory can serve the next plan.
    fn find(&mut self, name: &Name) -> Option<Found> {
        let wish = self.rules.wish_mut(name).filter(|wish| wish.body.defines())?;
        Some(match std::mem::replace(&mut wish.body, Body::Broken) {
            Body::Input(_, schema) => Found::Input(schema),
            Body::Derived(syntax) => Found::Unplanned(Unplanned { syntax, generation: 0 }),
            Body::AsLive(_) | Body::Broken | Body::Dropped => Found::Broken,
        })
    }

    fn dropped(&self, name: &Ident, _: &Name) -> Option<Diagnostic> {
        let message = format!("`{name}` cannot be dropped while other definitions read it");
        Some(Diagnostic::error(self.rules.wish(&name.name)?.name.span, message).help("drop or change its readers too"))
    }

    fn names(&self) -> Vec<(Option<Kind>, &Name)> {
        self.written.iter().map(|(kind, name)| (*kind, name)).collect()
    }
}
