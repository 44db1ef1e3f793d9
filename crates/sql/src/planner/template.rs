//! A cache for triggers that select the same from one stream, and differ only in name, labels and `WHERE`.
//!
//! Large sets of rules are mostly written by programs, and look like that. The key is the syntax tree without those
//! three parts, so layout and order do not matter. Only the condition is checked for each trigger, which saves about a
//! third of the work. Whatever would get a diagnostic goes to the planner, and the tests compare the two ways.

use std::sync::Arc;

use epzilla_expr::Expr;
use epzilla_model::{Digest, Name, Signature};
use foldhash::HashMap;
use smallvec::SmallVec;

use super::binder::{Binder, Clause};
use super::definition::Planned;
use super::query::{Ctes, version_of};
use super::scope::{Field, Scope};
use super::{Catalog, Export, Planner, Readable};
use crate::diagnostic::Diagnostic;
use crate::lint::check_options;
use crate::plan::{Plan, Step};
use crate::syntax::ast::{self, Branch, CreateDerived, Ident, Kind, Select, SelectItem};
use crate::syntax::canonical::Form;

const MOST_TEMPLATES: usize = 4_096;

/// For one catalog, in which no stream changes. A tree gets its template when it comes for the second time.
#[derive(Default)]
pub struct Templates(HashMap<Digest, Option<Template>>);

struct Template {
    /// Of an earlier trigger.
    export: Export,
    /// All the stream's columns, with their places as ids.
    scope: Scope<'static>,
    /// The select list, over those.
    columns: Vec<Expr>,
    /// The last scan, and the places of its columns.
    scan: (Plan, Places),
}

type Places = SmallVec<[usize; 8]>;

/// `SELECT items FROM stream WHERE condition`
struct Selection<'a> {
    definition: &'a CreateDerived,
    select: &'a Select,
    stream: &'a Ident,
    condition: &'a ast::Expr,
}

impl Templates {
    /// Gives no plan if there is an error among the diagnostics, or if the catalog withholds something that it reads.
    pub fn plan(
        &mut self,
        definition: &CreateDerived,
        catalog: &mut dyn Catalog,
    ) -> (Option<Planned>, Vec<Diagnostic>) {
        if self.0.len() >= MOST_TEMPLATES {
            self.0.clear();
        }
        let selection = Selection::of(definition).map(|selection| (selection.key(), selection));
        if let Some((key, selection)) = &selection
            && let Some(Some(template)) = self.0.get_mut(key)
            && let Some(planned) = template.fill(selection, catalog)
        {
            return (Some(planned), Vec::new());
        }
        let mut planner = Planner::new(catalog);
        let planned = planner.definition(definition);
        let Planner { diagnostics, inputs, calls_functions, .. } = planner;
        let planned = planned.filter(|_| !diagnostics.iter().any(Diagnostic::is_error));
        if let (Some((key, selection)), Some(planned)) = (selection, &planned)
            && diagnostics.is_empty()
            && inputs == 1
            && !calls_functions
        {
            let template = self.0.contains_key(&key).then(|| Template::new(&selection, planned, catalog));
            self.0.insert(key, template.flatten());
        }
        (planned, diagnostics)
    }
}

impl<'a> Selection<'a> {
    fn of(definition: &'a CreateDerived) -> Option<Self> {
        let ([], [Branch::Select(select)]) = (&definition.query.with[..], &definition.query.branches[..]) else {
            return None;
        };
        let Select {
            distinct,
            items: _,
            from,
            joins,
            filter,
            group_by,
            groups_by_all,
            fill: _,
            having,
            windows,
            qualify,
            span: _,
        } = &**select;
        let ast::Relation::Named(stream) = &from.relation else { return None };
        let has_one_input = from.columns.is_empty() && from.as_of.is_none() && joins.is_empty();
        let summarises = !group_by.is_empty() || having.is_some() || !windows.is_empty() || qualify.is_some();
        let is_plain = definition.kind == Kind::Trigger
            && !(*distinct || *groups_by_all)
            && definition.query.order_by.is_empty()
            && definition.suppress.is_none()
            && definition.option(crate::INCIDENT_KEY).is_none();
        (is_plain && has_one_input && !summarises).then_some(Self {
            definition,
            select,
            stream,
            condition: filter.as_ref()?,
        })
    }

    /// Output columns keep their spelling, so that is part of it.
    fn key(&self) -> Digest {
        let mut form = Form::new();
        form.put(&self.definition.columns).put(&self.select.items).put(&self.select.from);
        let names = self.select.items.iter().filter_map(|item| match item {
            SelectItem::Expr { expr, alias } => alias.as_ref().or_else(|| super::binder::own_name(expr)),
            SelectItem::Wildcard { .. } => None,
        });
        names.chain(&self.definition.columns).fold(&mut form, |form, name| form.put(&name.name)).digest()
    }
}

impl Template {
    fn new(selection: &Selection, planned: &Planned, catalog: &mut dyn Catalog) -> Option<Self> {
        let (Step::Select { columns, .. }, [scan]) = (&planned.plan.step, &planned.plan.inputs[..]) else {
            return None;
        };
        let Step::Scan { columns: scanned, .. } = &scan.step else { return None };
        let Ok(Readable::Declared(schema)) = catalog.resolve(selection.stream) else { return None };
        let places: Places = scanned.iter().map(|name| schema.column(name)).collect::<Option<_>>()?;
        let table = &selection.select.from.alias.as_ref().unwrap_or(selection.stream).name;
        let fields = schema.columns.iter().enumerate().map(|(place, column)| Field {
            table: Some(table.clone()),
            ..Field::new(column.name.clone(), place, column.ty.clone())
        });
        Some(Self {
            export: planned.export.clone(),
            scope: Scope { fields: fields.collect(), ..Scope::default() },
            columns: columns.iter().map(|column| column.substitute(&|at| Expr::Column(places[at]))).collect(),
            scan: (scan.clone(), places),
        })
    }

    fn fill(&mut self, selection: &Selection, catalog: &mut dyn Catalog) -> Option<Planned> {
        let Selection { definition, stream, condition, .. } = *selection;
        let Ok(Readable::Declared(schema)) = catalog.resolve(stream) else { return None };
        let (stream, read) = (schema.name.clone(), version_of(schema));
        let mut nothing = NothingToRead { generation: catalog.generation() };
        let mut planner = Planner::new(&mut nothing);
        planner.reads.insert(read);
        let labels = planner.options(definition);
        let filter = Binder::new(&mut planner, &self.scope, &Ctes::default()).condition(condition, Clause::Where)?;

        let mut places = Places::new();
        self.columns.iter().chain([&filter]).for_each(|expr| expr.visit_columns(&mut |place| places.push(place)));
        places.sort_unstable();
        places.dedup();
        let scanned = |place: usize| Expr::Column(places.partition_point(|other| *other < place));
        let filter = filter.into_substituted(&scanned);
        let has_subquery = planner.inputs > 0;
        if has_subquery || !planner.diagnostics.is_empty() || filter.conjuncts().is_empty() {
            return None;
        }
        let columns = self.columns.iter().map(|column| column.substitute(&scanned)).collect();
        if places != self.scan.1 {
            let columns = places.iter().map(|&place| self.scope.fields[place].name.clone()).collect();
            self.scan = (Plan::new(Step::Scan { stream, columns }, Vec::new()), places);
        }
        let plan = Plan::new(Step::Select { filter, columns }, vec![self.scan.0.clone()]);
        if check_options(&definition.options, &plan).next().is_some() {
            return None;
        }

        let (name, columns): (Name, _) = (definition.name.name.clone(), self.export.signature.columns.clone());
        let signature = Signature { name, version: planner.version(definition, &columns), columns, labels };
        let Export { types, timing, .. } = &self.export;
        let export = Export {
            signature: Arc::new(signature),
            types: types.clone(),
            timing: timing.clone(),
            excerpt: None,
            function: None,
        };
        Some(Planned { export, plan })
    }
}

/// Gives a subquery nothing to read.
struct NothingToRead {
    generation: u64,
}

impl Catalog for NothingToRead {
    fn resolve(&mut self, _: &Ident) -> Result<Readable<'_>, Option<Diagnostic>> {
        Err(None)
    }

    fn has(&mut self, _: &Name) -> bool {
        false
    }

    fn generation(&self) -> u64 {
        self.generation
    }
}
