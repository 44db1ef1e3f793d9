//! `CREATE VIEW` and `CREATE TRIGGER`: the options, the output columns, `SUPPRESS` and the version.

use std::sync::Arc;

use epzilla_model::{Digest, Name, Signature};

use super::query::{Bound, Ctes};
use super::relation::{Input, Relation};
use super::scope::{Field, Scope};
use super::timing::Point;
use super::{Catalog, Export, Planner, all, lower};
use crate::declare;
use crate::diagnostic::Diagnostic;
use crate::plan::{Logic, Operator, Plan, Port};
use crate::syntax::ast::{self, CreateDerived};

pub struct Planned {
    pub export: Export,
    pub plan: Plan,
}

pub fn plan(definition: &CreateDerived, catalog: &mut dyn Catalog) -> (Option<Planned>, Vec<Diagnostic>) {
    let mut planner = Planner::new(catalog);
    let planned = planner.definition(definition);
    (planned.filter(|_| !planner.diagnostics.iter().any(Diagnostic::is_error)), planner.diagnostics)
}

impl Planner<'_> {
    fn definition(&mut self, definition: &CreateDerived) -> Option<Planned> {
        let labels = definition.options.iter().filter_map(|option| self.option(definition.kind, option)).collect();
        let Bound { input, mut fields } = self.query(&definition.query, &Ctes::default())?;
        self.rename(&mut fields, &definition.columns)?;
        for (at, field) in fields.iter().enumerate() {
            if fields[..at].iter().any(|other| other.name == field.name) {
                let message = format!("`{}` has two columns called `{}`", definition.name, field.name);
                self.refuse::<()>(
                    definition.name.span,
                    message,
                    "list the columns, and give one of the two another name with AS",
                );
            }
        }
        let Input::Rows(mut relation) = input else {
            let help = "a table has no events: read a stream and join the table to it, or put this query in a WITH";
            return self.refuse(definition.query.span, format!("`{}` reads no stream", definition.name), help);
        };
        if let Some(suppress) = &definition.suppress {
            relation = self.suppress(relation, &fields, suppress)?;
        }
        let ids: Vec<_> = fields.iter().map(|field| field.id).collect();
        let columns: Arc<[_]> = fields.iter().map(|field| field.name.clone()).collect();
        let version = self.version(definition, &columns);
        let is_view = definition.kind == ast::Kind::View;
        let export = Export {
            excerpt: is_view.then(|| super::lint::Excerpt::of(&relation.node, &ids)).flatten().map(Arc::new),
            signature: Arc::new(Signature { name: definition.name.name.clone(), version, columns, labels }),
            types: fields.into_iter().map(|field| field.ty).collect(),
            timing: relation
                .timing
                .map(|timing| Arc::new(timing.project(Point::RowTime, ids.iter().copied().zip(0..)))),
        };
        let plan = lower::lower(relation.node, &ids);
        if !self.diagnostics.iter().any(Diagnostic::is_error) {
            self.diagnostics.extend(crate::lint::check_options(&definition.options, &plan));
        }
        Some(Planned { export, plan })
    }

    /// Takes an option that means something, and returns any other as a label.
    fn option(&mut self, kind: ast::Kind, ast::Setting { name, value }: &ast::Setting) -> Option<(Name, String)> {
        if name.name.is("state_ttl") {
            self.state_ttl = self.checked(declare::duration_option(value));
            if self.state_ttl == Some(0) {
                return self.refuse(
                    value.span,
                    "a state_ttl of zero would forget every key at once",
                    "give a length such as '30 days'",
                );
            }
            return None;
        }
        if name.name.is("sink") && kind == ast::Kind::View {
            return self.refuse(
                name.span,
                "a view gives no alerts to deliver",
                "make it a trigger, or remove the option",
            );
        } else if name.name.is("sink") {
            return None;
        }
        Some((name.name.clone(), value.text.to_string()))
    }

    /// Hashes what the user wrote and not the plan, so that a better planner changes no alert's id.
    pub(super) fn version(&self, definition: &CreateDerived, columns: &[Name]) -> Digest {
        Digest::of(&(
            &definition.name,
            self.catalog.generation(),
            &definition.query,
            &definition.suppress,
            self.state_ttl,
            columns,
            &self.reads,
        ))
    }

    fn suppress(&mut self, relation: Relation, fields: &[Field], suppress: &ast::Suppress) -> Option<Relation> {
        let scope = Scope {
            fields: fields.iter().map(|field| Field { table: None, ..field.clone() }).collect(),
            ..Scope::default()
        };
        let key = all(suppress.by.iter().map(|name| match scope.find(None, name) {
            Ok(Some(field)) => Some(field.id),
            _ => self.fail(scope.unknown_column(None, name).label("SUPPRESS BY names columns of the select list")),
        }));
        let length = self.checked(declare::duration(&suppress.duration));
        let frontier = self.timing(&relation, suppress.span, "SUPPRESS")?.frontier.clone();
        let operator = Operator {
            frontier,
            ports: vec![Port { order: None, key: key? }],
            logic: Logic::Suppress(length?),
            ttl: None,
        };
        Some(Relation { node: self.stateful(vec![relation.node], operator, Vec::new(), suppress.span)?, ..relation })
    }
}
