//! `CREATE VIEW` and `CREATE TRIGGER`: the options, the output columns, `SUPPRESS` and the version.

use std::sync::Arc;

use epzilla_model::{Digest, Name, Signature};
use serde::Deserialize;

use super::query::{Bound, Ctes};
use super::relation::{Input, Relation};
use super::scope::{Field, Scope};
use super::timing::Point;
use super::{Export, Planner, all, lower};
use crate::declare;
use crate::diagnostic::Diagnostic;
use crate::plan::{Frontier, Logic, Operator, Plan, Port};
use crate::syntax::ast::{self, CreateDerived};
use crate::syntax::canonical::Form;

#[derive(Deserialize)]
pub struct Planned {
    pub export: Export,
    pub plan: Plan,
}

impl Planner<'_> {
    pub(super) fn definition(&mut self, definition: &CreateDerived) -> Option<Planned> {
        if let Some(function) = &definition.function {
            return self.function_definition(definition, function);
        }
        let labels = self.options(definition);
        let Bound { input, mut fields } = self.query(&definition.query, &Ctes::default())?;
        self.rename(&mut fields, &definition.columns)?;
        let mut names = foldhash::HashSet::default();
        for field in &fields {
            if !names.insert(&field.name) {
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
        self.diagnostics.extend(definition.mistake_in_incident_key(&columns));
        let version = self.version(definition, &columns);
        let is_view = definition.kind == ast::Kind::View;
        let export = Export {
            excerpt: is_view.then(|| super::lint::Excerpt::of(&relation.node, &ids)).flatten().map(Arc::new),
            signature: Arc::new(Signature { name: definition.name.name.clone(), version, columns, labels }),
            function: None,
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

    /// Takes the options that mean something, and returns the others as labels.
    pub(super) fn options(&mut self, definition: &CreateDerived) -> Box<[(Name, String)]> {
        for ast::Setting { name, value } in &definition.options {
            if name.name.is("state_ttl") {
                self.state_ttl = self.checked(declare::duration_option(value));
                if self.state_ttl == Some(0) {
                    let message = "a state_ttl of zero would forget every key at once";
                    self.refuse::<()>(value.span, message, "give a length such as '30 days'");
                }
            } else if name.name.is("sink") && definition.kind == ast::Kind::View {
                let message = "a view gives no alerts to deliver";
                self.refuse::<()>(name.span, message, "make it a trigger, or remove the option");
            }
        }
        definition.labels()
    }

    /// Hashes the canonical form of what the user wrote, so that neither a parser nor a planner changes an alert's id.
    pub(super) fn version(&self, definition: &CreateDerived, columns: &[Name]) -> Digest {
        let mut form = Form::new();
        form.put(&definition.name).number(self.catalog.generation());
        form.put(&definition.query)
            .put(&definition.suppress)
            .put(&self.state_ttl)
            .gained("function", definition.function.as_ref());
        form.list(columns.iter()).list(self.reads.iter()).digest()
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
        let timing = self.timing(&relation, suppress.span, "SUPPRESS")?;
        let frontier = timing.frontier.later_by(if timing.is_untimed_match { Frontier::UNBOUNDED } else { 0 });
        let operator = Operator {
            frontier,
            ports: vec![Port { order: None, key: key? }],
            logic: Logic::Suppress(length?),
            ttl: None,
        };
        Some(Relation { node: self.stateful(vec![relation.node], operator, Vec::new(), suppress.span)?, ..relation })
    }
}
