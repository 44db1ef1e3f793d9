//! Plans a trigger that differs from an earlier one only in its name and its `WHERE`, by changing that one's plan.
//!
//! It takes only plain selections from a stream, and declines whatever would get a diagnostic or another scan.

use std::sync::Arc;

use epzilla_expr::Expr;
use epzilla_model::{Digest, Name, Signature};

use super::binder::{Binder, Clause};
use super::definition::Planned;
use super::query::Ctes;
use super::scope::{Field, Scope};
use super::{Catalog, Export, Planner, Readable};
use crate::diagnostic::{Diagnostic, Span};
use crate::plan::{Plan, Step};
use crate::syntax::ast::{self, Branch, CreateDerived, Ident, Kind, Select};

/// A trigger that was planned without a diagnostic.
pub struct Original {
    definition: Box<CreateDerived>,
    pub stem: Span,
    /// The columns of its scan, with their places as ids. Found when they are first needed.
    scope: Option<(Scope<'static>, Digest)>,
}

impl Original {
    pub fn new(mut definition: Box<CreateDerived>, plan: &Plan) -> Option<Self> {
        selection(plan)?;
        let (name, end) = (definition.name.span, definition.span.end);
        let is_plain = definition.kind == Kind::Trigger && definition.sink().is_none();
        let select = only_select(&mut definition).filter(|_| is_plain)?;
        let is_named = matches!(select.from.relation, ast::Relation::Named(_)) && select.from.columns.is_empty();
        let stem = Span { start: name.end, end: select.from.span.end, ..name };
        (is_named && select.filter.as_ref()?.span.end == end).then_some(Self { definition, stem, scope: None })
    }

    /// `plan` and `export` are the original's.
    pub fn vary(
        &mut self,
        name: Ident,
        condition: ast::Expr,
        plan: &Plan,
        export: Export,
        catalog: &mut dyn Catalog,
    ) -> Option<Planned> {
        let (columns, scan) = selection(plan)?;
        let select = only_select(&mut self.definition)?;
        if self.scope.is_none() {
            self.scope = scope_of(select, scan, catalog);
        }
        let (scope, stream) = self.scope.as_ref()?;
        let mut nothing = Nothing { generation: catalog.generation() };
        let mut planner = Planner::new(&mut nothing);
        let filter = Binder::new(&mut planner, scope, &Ctes::default()).condition(&condition, Clause::Where)?;
        let filter = filter.into_substituted(&Expr::Column);
        let mut is_read = vec![false; scope.fields.len()];
        let has_subquery = planner.inputs > 0;
        (!has_subquery && planner.diagnostics.is_empty() && !filter.conjuncts().is_empty()).then_some(())?;
        columns.iter().chain([&filter]).for_each(|expr| expr.visit_columns(&mut |column| is_read[column] = true));
        (!is_read.contains(&false)).then_some(())?;

        (select.filter, self.definition.name) = (Some(condition), name);
        planner.reads.insert(*stream);
        let Signature { columns: names, labels, .. } = &*export.signature;
        let (name, version) = (self.definition.name.name.clone(), planner.version(&self.definition, names));
        let signature = Arc::new(Signature { name, version, columns: names.clone(), labels: labels.clone() });
        Some(Planned {
            export: Export { signature, ..export },
            plan: Plan::new(Step::Select { filter, columns: columns.into() }, vec![scan.clone()]),
        })
    }
}

/// Its columns and its scan.
fn selection(plan: &Plan) -> Option<(&[Expr], &Plan)> {
    match (&plan.step, &plan.inputs[..]) {
        (Step::Select { columns, .. }, [scan @ Plan { step: Step::Scan { .. }, .. }]) => Some((columns, scan)),
        _ => None,
    }
}

fn only_select(definition: &mut CreateDerived) -> Option<&mut Select> {
    match (&definition.query.with[..], &mut definition.query.branches[..]) {
        ([], [Branch::Select(select)]) => Some(select),
        _ => None,
    }
}

/// With the stream's version.
fn scope_of(select: &Select, scan: &Plan, catalog: &mut dyn Catalog) -> Option<(Scope<'static>, Digest)> {
    let (ast::Relation::Named(stream), Step::Scan { columns, .. }) = (&select.from.relation, &scan.step) else {
        return None;
    };
    let Ok(Readable::Declared(schema)) = catalog.resolve(stream) else { return None };
    let table = &select.from.alias.as_ref().unwrap_or(stream).name;
    let field = |(place, name): (usize, &Name)| {
        let ty = schema.columns[schema.column(name)?].ty.clone();
        Some(Field { table: Some(table.clone()), ..Field::new(name.clone(), place, ty) })
    };
    let fields = columns.iter().enumerate().map(field).collect::<Option<_>>()?;
    Some((Scope { fields, ..Scope::default() }, super::query::version_of(schema)))
}

/// Gives a subquery nothing to read.
struct Nothing {
    generation: u64,
}

impl Catalog for Nothing {
    fn resolve(&mut self, _: &Ident) -> Result<Readable<'_>, Option<Diagnostic>> {
        Err(None)
    }

    fn generation(&self) -> u64 {
        self.generation
    }
}
