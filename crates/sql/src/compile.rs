//! From rule files to a program. Definitions may come in any order, and take effect together or not at all.
//!
//! A syntax tree takes more memory than its plan. So the files are read only as far as the linker needs them, and each
//! tree is freed once it is planned. That is wrong if a later statement replaces or drops an earlier one. Then the work
//! starts again, and reads everything first.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::vec;

use epzilla_model::{Name, Schema, TableChange};

use crate::diagnostic::{self, Diagnostic, Source, Span};
use crate::incident::Resolution;
use crate::linker::{Found, Library, Linker, Unplanned};
use crate::rules::{Body, Pause, Rules, Wish};
use crate::syntax::ast::{Ident, Kind, Statement};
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
    attempt(sources, ad_hoc, connectors, !ad_hoc.is_empty())
        .or_else(|| attempt(sources, ad_hoc, connectors, true))
        .expect("nothing can be revised once all is read")
}

/// The names that the sources define, whatever mistakes they have.
pub fn defined_names(sources: &[Source]) -> Vec<Name> {
    let name = |statement| match statement {
        Statement::Input(input) => Some(input.name.name),
        Statement::Derived(derived) => Some(derived.name.name.clone()),
        Statement::Broken { name } => Some(name.name),
        _ => None,
    };
    let statements = sources.iter().flat_map(|source| syntax::parse_all(&source.text, &mut Vec::new()));
    statements.filter_map(name).collect()
}

/// `None` if it has planned as it read, and a later statement has then revised an earlier one.
fn attempt(
    sources: &[Source],
    ad_hoc: &[Source],
    connectors: Option<&dyn Connectors>,
    reads_all_first: bool,
) -> Option<Result<Program, Vec<Diagnostic>>> {
    let (mut by_file, mut diagnostics) = (vec![Vec::new(); sources.len()], Vec::new());
    let each = sources.iter().zip(&mut by_file).enumerate();
    let unread = each.flat_map(|(file, (source, mistakes))| syntax::parse(file, &source.text, mistakes));
    let mut files = Files {
        rules: Rules::new(None, connectors),
        unread: Box::new(unread),
        order: None,
        given: 0,
        fed_sinks: Vec::new(),
        resolutions: Vec::new(),
        opening: BTreeMap::new(),
        disabled: BTreeMap::new(),
        mistakes: Vec::new(),
    };
    let queries = if reads_all_first { files.read_all(ad_hoc, sources.len()) } else { Vec::new() };

    let mut linker = Linker::new(&mut files);
    // The queries go first: what is linked by then is what they need. The rest is only checked.
    queries.iter().for_each(|name| linker.link(name));
    let needed = linker.count();
    linker.link_all();
    let mut linked = linker.finish();
    if files.is_outdated() {
        return None;
    }
    if !queries.is_empty() {
        linked.definitions.truncate(needed);
        linked.definitions.iter_mut().for_each(|it| it.is_trigger = queries.contains(&it.signature.name));
    }
    let paused = files.paused();
    for definition in linked.definitions.iter_mut().filter(|it| it.is_trigger && !paused.is_empty()) {
        if let Some((name, span)) = paused.get_key_value(&definition.signature.name) {
            definition.is_trigger = false;
            diagnostics.push(Diagnostic::warning(*span, format!("`{name}` is paused, and gives no alerts")));
        }
    }
    let (schemas, table_changes) = files.finish(&mut diagnostics);

    linked.diagnostics.extend(diagnostics.into_iter().chain(by_file.into_iter().flatten()));
    diagnostic::tidy(&mut linked.diagnostics);
    if linked.diagnostics.iter().any(Diagnostic::is_error) {
        return Some(Err(linked.diagnostics));
    }
    Some(Ok(Program { schemas, table_changes, ..linked.into_program() }))
}

/// Those that are not dropped, by the place of the statement that counts.
fn in_written_order<'a>(wishes: impl Iterator<Item = &'a Wish>) -> Vec<&'a Wish> {
    let mut wishes: Vec<_> = wishes.filter(|wish| wish.body.defines()).collect();
    wishes.sort_by_key(|wish| (wish.name.span.file, wish.name.span.start));
    wishes
}

struct Files<'a> {
    rules: Rules<'a>,
    unread: Box<dyn Iterator<Item = Statement> + 'a>,
    /// The names to link, if all was read first.
    order: Option<vec::IntoIter<Name>>,
    /// Otherwise, how many of the wishes the linker has been given.
    given: usize,
    fed_sinks: Vec<Ident>,
    resolutions: Vec<Resolution>,
    /// The triggers that open incidents, each with the width of its key.
    opening: BTreeMap<Name, usize>,
    disabled: BTreeMap<Name, Span>,
    mistakes: Vec<Diagnostic>,
}

impl Files<'_> {
    fn read_until(&mut self, is_enough: impl Fn(&Rules) -> bool) {
        while !is_enough(&self.rules)
            && let Some(statement) = self.unread.next()
        {
            self.rules.take(statement, &mut self.mistakes);
        }
    }

    /// Returns the names of the bare queries. `first` is the index of the first of `ad_hoc`.
    fn read_all(&mut self, ad_hoc: &[Source], first: usize) -> Vec<Name> {
        self.read_until(|_| false);
        let mut queries = Vec::new();
        for (file, source) in (first..).zip(ad_hoc) {
            queries.extend(self.rules.read_ad_hoc(file, &source.text, &mut self.mistakes));
        }
        let names = in_written_order(self.rules.wishes.iter()).into_iter().map(|wish| wish.name.name.clone());
        self.order = Some(Vec::from_iter(names).into_iter());
        queries.into_iter().map(|query| self.rules.name_query(query, &mut self.mistakes)).collect()
    }

    /// Files have no arrival times, so on them no pause runs out.
    fn paused(&mut self) -> BTreeMap<Name, Span> {
        let mut paused = std::mem::take(&mut self.disabled);
        for (name, (place, pause)) in &self.rules.pauses {
            match pause {
                Pause::Ended => paused.remove(name),
                Pause::For(_) | Pause::UntilResumed => paused.insert(name.clone(), place.span),
            };
        }
        paused
    }

    fn is_outdated(&self) -> bool {
        self.order.is_none() && self.rules.has_revised
    }

    /// Checks what is no definition, and gives the streams and tables with their first changes.
    fn finish(mut self, diagnostics: &mut Vec<Diagnostic>) -> (Vec<Arc<Schema>>, Vec<(Name, TableChange)>) {
        let rules = &self.rules;
        diagnostics.append(&mut self.mistakes);
        diagnostics.extend(rules.mistakes_in_pauses());
        let unknown_sinks = self.fed_sinks.iter().filter(|sink| !rules.sinks.has(&sink.name, false));
        diagnostics.extend(unknown_sinks.map(|sink| rules.sinks.unknown(sink, [].into_iter())));
        let opened = |name: &Name| self.opening.get(name).copied();
        diagnostics.extend(self.resolutions.iter().filter_map(|it| it.mistake(opened(&it.firing.name))));
        let schema = |wish: &Wish| if let Body::Input(_, schema) = &wish.body { Some(schema.clone()) } else { None };
        let inputs = in_written_order(rules.wishes.iter().filter(|wish| matches!(wish.body, Body::Input(..))));
        let schemas: Vec<_> = inputs.into_iter().filter_map(schema).collect();
        let mut changes = Vec::new();
        for change in rules.changes() {
            match rules.wish(&change.table.name).map(|wish| &wish.body) {
                Some(Body::Broken) => {}
                Some(Body::Elsewhere(kind)) => {
                    let message = format!("`{}` is a {kind}, and only a table can be changed", change.table);
                    diagnostics.push(Diagnostic::error(change.table.span, message).help("change what it reads"));
                }
                _ => changes.push(change),
            }
        }
        let table_changes = change::initial(&changes, &schemas, diagnostics);
        (schemas, table_changes)
    }
}

impl Library for Files<'_> {
    fn next_name(&mut self) -> Option<Name> {
        if let Some(order) = &mut self.order {
            return order.next();
        }
        let given = self.given;
        self.read_until(|rules| rules.wishes.len() > given);
        self.given += 1;
        self.rules.wishes.get(given).filter(|_| !self.is_outdated()).map(|wish| wish.name.name.clone())
    }

    /// It gives each syntax tree away, so that the tree's memory can serve the next one.
    fn find(&mut self, name: &Name) -> Option<Found> {
        self.read_until(|rules| rules.wish(name).is_some());
        let body = &mut self.rules.wish_mut(name)?.body;
        Some(match body {
            Body::Input(_, schema) => Found::Input(schema.clone()),
            Body::Derived(syntax) => {
                let syntax = syntax.clone();
                *body = Body::Elsewhere(syntax.kind);
                self.fed_sinks.extend(syntax.sinks());
                self.resolutions.extend(syntax.resolution());
                self.opening.extend(syntax.opens_incidents().map(|width| (name.clone(), width)));
                if syntax.is_disabled() {
                    self.disabled.insert(name.clone(), syntax.name.span);
                }
                Found::Unplanned(Unplanned { syntax, generation: 0 })
            }
            Body::Elsewhere(_) | Body::Broken => Found::Broken,
            Body::Dropped => return None,
        })
    }

    fn dropped(&self, name: &Ident, _: &Name) -> Option<Diagnostic> {
        let message = format!("`{name}` cannot be dropped while other definitions read it");
        Some(Diagnostic::error(self.rules.wish(&name.name)?.name.span, message).help("drop or change its readers too"))
    }

    fn names(&self) -> Vec<(Option<Kind>, &Name)> {
        let defined = self.rules.wishes.iter().filter(|wish| wish.body.defines());
        defined.map(|wish| (wish.body.kind(), &wish.name.name)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compiled(text: &str) -> Result<Program, Vec<Diagnostic>> {
        compile(&[Source { name: "rules".into(), text: text.into() }])
    }

    #[test]
    fn a_later_statement_revises_what_has_been_planned_already() {
        let start = "CREATE STREAM e (a INT); CREATE TRIGGER t AS SELECT * FROM v; CREATE VIEW v AS SELECT * FROM e;";
        let program = compiled(&format!("{start} CREATE OR REPLACE STREAM e (a INT, b INT)")).unwrap();
        assert_eq!(Vec::from_iter(program.definitions.iter().map(|it| it.signature.columns.len())), [2, 2]);
        let mistakes = compiled(&format!("{start} INSERT INTO v VALUES (1)")).err().unwrap();
        assert_eq!(mistakes[0].message, "`v` is a view, and only a table can be changed");
    }
}
