//! Whole queries: `WITH`, `UNION ALL`, and the streams, tables and views that they name.

use std::sync::Arc;

use epzilla_expr::{Expr, build};
use epzilla_model::{Digest, Schema};

use super::binder::{Binder, Selected};
use super::relation::{Facts, Input, Node, Relation};
use super::scope::{Field, Scope};
use super::timing::{Point, Timing};
use super::{Computed, MAX_INPUTS, Planner, Readable, all};
use crate::diagnostic::Span;
use crate::syntax::MAX_QUERY_DEPTH;
use crate::syntax::ast::{Branch, Cte, Ident, Query};
use crate::syntax::canonical::Canonical;

/// A checked query or input.
pub struct Bound {
    pub input: Input,
    pub fields: Vec<Field>,
}

/// The `WITH` queries in reach. Each is planned anew wherever it is used, and the engine shares the equal steps.
#[derive(Default)]
pub struct Ctes<'a> {
    pub list: &'a [Cte],
    pub outer: Option<&'a Ctes<'a>>,
}

impl Planner<'_> {
    pub(super) fn query(&mut self, query: &Query, outer: &Ctes) -> Option<Bound> {
        self.within(query, outer, |planner, ctes| match &query.branches[..] {
            [Branch::Select(select)] => planner.select(select, &query.order_by, ctes),
            _ => planner.branches(query, ctes).and_then(|bound| planner.sort_result(bound, query, ctes)),
        })
    }

    fn branches(&mut self, query: &Query, ctes: &Ctes) -> Option<Bound> {
        let mut branches = all(query.branches.iter().map(|branch| match branch {
            Branch::Select(select) => Some((self.select(select, &[], ctes)?, select.span)),
            Branch::Nested(query) => Some((self.query(query, ctes)?, query.span)),
        }))?;
        if query.distinct_branches > 0 {
            let Bound { input: Input::Rows(all), fields } =
                self.union(branches.drain(..query.distinct_branches).collect())?
            else {
                return None;
            };
            let input = Input::Rows(self.distinct(all, &fields, query.span)?);
            branches.insert(0, (Bound { input, fields }, query.span));
        }
        match <[_; 1]>::try_from(branches) {
            Ok([(only, _)]) => Some(only),
            Err(branches) => self.union(branches),
        }
    }

    /// The `ORDER BY` of a union, which can read only its columns.
    fn sort_result(&mut self, Bound { input, fields }: Bound, query: &Query, ctes: &Ctes) -> Option<Bound> {
        let Input::Rows(relation) = input else { return Some(Bound { input, fields }) };
        let selected = |field: &Field| Selected { name: field.name.clone(), value: field.value(), span: query.span };
        let (items, scope) = (Vec::from_iter(fields.iter().map(selected)), Scope { fields, ..Scope::default() });
        let order = Binder::new(self, &scope, ctes).order_keys(&query.order_by, &items)?;
        Some(Bound { input: Input::Rows(self.sort(relation, &order, &query.order_by)?), fields: scope.fields })
    }

    /// Plans the body of a query, with its `WITH` queries in reach.
    pub(super) fn within<T>(
        &mut self,
        query: &Query,
        outer: &Ctes,
        body: impl FnOnce(&mut Self, &Ctes) -> Option<T>,
    ) -> Option<T> {
        if self.depth >= MAX_QUERY_DEPTH {
            return self.refuse(
                query.span,
                format!("queries may nest at most {MAX_QUERY_DEPTH} deep"),
                "move the inner ones into a view",
            );
        }
        self.depth += 1;
        let ctes = Ctes { list: &query.with, outer: Some(outer) };
        let result = body(self, &ctes);
        for (at, cte) in query.with.iter().enumerate().rev() {
            if query.with[..at].iter().any(|other| other.name.name == cte.name.name) {
                self.refuse::<()>(cte.name.span, format!("WITH defines `{}` twice", cte.name), "rename one of them");
            } else if !self.used_ctes.contains(&cte.name.span) {
                self.cte(&ctes, at);
            }
        }
        self.depth -= 1;
        result
    }

    fn cte(&mut self, ctes: &Ctes, at: usize) -> Option<Bound> {
        let cte = &ctes.list[at];
        if !self.used_ctes.contains(&cte.name.span) {
            self.used_ctes.push(cte.name.span);
        }
        let mut bound = self.query(&cte.query, &Ctes { list: &ctes.list[..at], outer: ctes.outer })?;
        self.rename(&mut bound.fields, &cte.columns)?;
        Some(bound)
    }

    pub(super) fn rename(&mut self, fields: &mut [Field], names: &[Ident]) -> Option<()> {
        if let Some(extra) = names.get(fields.len()) {
            let message = format!("there are {} names for {}", names.len(), count_columns(fields));
            return self.refuse(extra.span, message, "remove the names that are too many");
        }
        fields.iter_mut().zip(names).for_each(|(field, name)| field.name = name.name.clone());
        Some(())
    }

    pub(super) fn named(&mut self, name: &Ident, ctes: &Ctes) -> Option<Bound> {
        self.inputs += 1;
        if self.inputs == MAX_INPUTS + 1 {
            let help = "a WITH query counts each time that it is used: make it a view";
            return self.refuse(name.span, format!("a definition may read at most {MAX_INPUTS} inputs"), help);
        } else if self.inputs > MAX_INPUTS {
            return None;
        }
        for ctes in std::iter::successors(Some(ctes), |ctes| ctes.outer) {
            if let Some(at) = ctes.list.iter().position(|cte| cte.name.name == name.name) {
                return self.cte(ctes, at);
            }
        }
        let first = self.labels.len();
        let (bound, version) = match self.catalog.resolve(name) {
            Ok(Readable::Declared(schema)) => (declared(schema, first), version_of(schema)),
            Ok(Readable::Derived(export)) if export.is_function() => {
                return self.refuse(
                    name.span,
                    format!("`{name}` is a function, and has no rows"),
                    "call it in an expression",
                );
            }
            Ok(Readable::Derived(export)) => {
                let named = export.signature.columns.iter().zip(export.types.iter()).zip(first..);
                let fields: Vec<_> = named.map(|((name, ty), id)| Field::new(name.clone(), id, ty.clone())).collect();
                let ids = first..first + fields.len();
                let timing =
                    export.timing.as_ref().map(|timing| timing.project(Point::RowTime, (0..).zip(ids.clone())));
                let (definition, excerpt) = (export.signature.clone(), export.excerpt.clone());
                let node = Node::Read { definition, excerpt, columns: ids.clone().collect() };
                (
                    Bound { input: Input::Rows(Relation { node, columns: ids.collect(), timing }), fields },
                    export.signature.version,
                )
            }
            Err(diagnostic) => return self.fail(diagnostic?),
        };
        self.reads.insert(version);
        self.labels.resize(first + bound.fields.len(), None);
        Some(bound)
    }

    fn union(&mut self, branches: Vec<(Bound, Span)>) -> Option<Bound> {
        let width = branches[0].0.fields.len();
        if let Some((branch, span)) = branches.iter().find(|(branch, _)| branch.fields.len() != width) {
            let message =
                format!("this branch of UNION ALL has {}, and the first has {width}", count_columns(&branch.fields));
            return self.refuse(
                *span,
                message,
                "select the same number in each, with NULL for one that a branch lacks",
            );
        }
        let (mut fields, mut values) = (Vec::new(), Vec::new());
        for at in 0..width {
            let mut column: Vec<_> = branches.iter().map(|(branch, _)| branch.fields[at].value()).collect();
            let name = &branches[0].0.fields[at].name;
            let unified = build::unify(&mut column).map_err(|mut error| {
                error.message = format!("the branches of UNION ALL disagree on column `{name}`: {}", error.message);
                error
            });
            let ty = self.typed(branches[1].1, unified)?;
            fields.push(Field::new(name.clone(), self.new_column(), ty));
            values.push(column);
        }
        let columns: Vec<_> = fields.iter().map(|field| field.id).collect();
        let (mut nodes, mut timings) = (Vec::new(), Vec::new());
        for (at, (branch, span)) in branches.into_iter().enumerate() {
            let Input::Rows(relation) = branch.input else {
                return self.refuse(
                    span,
                    "this branch of UNION ALL reads no stream",
                    "a table has no events: join it to a stream",
                );
            };
            let mut casts = Computed::default();
            let own: Vec<_> = values.iter().map(|column| casts.column(self, column[at].expr.clone())).collect();
            let relation = casts.add_to(self, relation)?;
            timings.push(
                relation.timing.map(|timing| timing.project(Point::RowTime, own.iter().copied().zip(columns.clone()))),
            );
            nodes.push((relation.node, own));
        }
        let timing = all(timings).and_then(|timings| timings.into_iter().reduce(|a, b| a.either(&b)));
        let relation = Relation {
            columns: columns.iter().copied().collect(),
            node: Node::Union { branches: nodes, columns },
            timing,
        };
        Some(Bound { input: Input::Rows(relation), fields })
    }
}

pub fn version_of(schema: &Schema) -> Digest {
    schema.name.folded().digest()
}

fn count_columns(fields: &[Field]) -> String {
    if let [_] = fields { "1 column".into() } else { format!("{} columns", fields.len()) }
}

/// A stream or table, whose columns get the ids from `first` on.
fn declared(schema: &Arc<Schema>, first: usize) -> Bound {
    let fields: Vec<_> = schema
        .columns
        .iter()
        .zip(first..)
        .map(|(column, id)| Field::new(column.name.clone(), id, column.ty.clone()))
        .collect();
    let input = if schema.is_table() {
        let columns = fields.iter().map(|field| (field.id, Expr::Column(field.id - first))).collect();
        Input::Facts(Facts { table: schema.clone(), filter: Vec::new(), columns })
    } else {
        let columns = fields.iter().map(|field| (field.id, field.name.clone())).collect();
        Input::Rows(Relation {
            node: Node::Scan { stream: schema.name.clone(), columns },
            columns: fields.iter().map(|field| field.id).collect(),
            timing: schema.watermark().map(|watermark| Timing::of_stream(&schema.name, first + watermark.column)),
        })
    };
    Bound { input, fields }
}
