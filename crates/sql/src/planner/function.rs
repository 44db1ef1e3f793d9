//! `CREATE FUNCTION`: a named expression. A call is replaced by the expression, so it costs nothing, and an index sees
//! through it.
//!
//! A function is a definition without rows. Its callers read it as they would a view, and so are planned again when it
//! changes.

use std::sync::Arc;

use epzilla_expr::{Typed, build};
use epzilla_model::{Name, Signature, Text, Type};
use serde::{Deserialize, Serialize};

use super::definition::Planned;
use super::scope::choices;
use super::{Export, Planner, Readable, all, calls};
use crate::diagnostic::{Diagnostic, Span};
use crate::plan::{Plan, Step};
use crate::scalar::{self, Context};
use crate::syntax::ast::{self, Call, CreateDerived, ExprKind};

#[derive(Serialize, Deserialize)]
pub struct Function {
    /// One without a type takes that of each argument.
    parameters: Vec<(Name, Option<Type>)>,
    returns: Option<Type>,
    body: Text,
}

/// Gives a body's names their meaning.
struct Body<'a, 'p> {
    planner: &'a mut Planner<'p>,
    arguments: Vec<(&'a Name, Typed)>,
}

impl Planner<'_> {
    pub(super) fn function_definition(
        &mut self,
        definition: &CreateDerived,
        syntax: &ast::Function,
    ) -> Option<Planned> {
        let name = &definition.name;
        if is_built_in(&name.name) {
            return self.refuse(name.span, format!("`{name}` is the name of a built-in function"), "choose another");
        }
        for (at, (parameter, _)) in syntax.parameters.iter().enumerate() {
            if syntax.parameters[..at].iter().any(|(other, _)| other.name == parameter.name) {
                return self.refuse(parameter.span, format!("two parameters are called `{parameter}`"), "rename one");
            }
        }
        let parameters = syntax.parameters.iter().map(|(name, ty)| (name.name.clone(), ty.clone())).collect();
        let function = Function { parameters, returns: syntax.returns.clone(), body: syntax.text.clone() };
        let unknown = |(_, ty): &(Name, Option<Type>)| Typed::column(0, ty.clone().unwrap_or(Type::Null));
        self.evaluate(&function, &syntax.body, function.parameters.iter().map(unknown).collect())?;

        let version = self.version(definition, &[]);
        let signature = Signature { name: name.name.clone(), version, columns: [].into(), labels: Box::default() };
        let function = Some(Arc::new(function));
        let export = Export { signature: Arc::new(signature), types: [].into(), timing: None, excerpt: None, function };
        Some(Planned { export, plan: Plan::new(Step::Union, Vec::new()) })
    }

    pub(super) fn is_own_function(&mut self, call: &Call) -> bool {
        !call.is_operator() && !is_built_in(&call.name.name) && self.catalog.has(&call.name.name)
    }

    /// `arguments` are `None` if one has a mistake.
    pub(super) fn call_function(&mut self, call: &Call, arguments: Option<Vec<Typed>>, span: Span) -> Option<Typed> {
        let (name, found) = (&call.name, self.catalog.resolve(&call.name));
        let (function, version) = match found {
            Ok(Readable::Derived(Export { function: Some(function), signature, .. })) => {
                (function.clone(), signature.version)
            }
            Ok(_) => return self.refuse(name.span, format!("`{name}` is not a function"), "read it in FROM"),
            Err(diagnostic) => return self.fail(diagnostic?),
        };
        self.reads.insert(version);
        self.calls_functions = true;
        let (arguments, count) = (arguments?, function.parameters.len());
        if arguments.len() != count || call.star || call.ignore_nulls {
            let names = Vec::from_iter(function.parameters.iter().map(|(name, _)| name.as_str()));
            let message = format!("`{name}` takes {count} argument{}", if count == 1 { "" } else { "s" });
            return self.refuse(span, message, format!("it is called as {name}({})", names.join(", ")));
        }
        let typed = |(argument, (name, ty)): (Typed, &(Name, Option<Type>))| match ty {
            Some(ty) => self.typed(span, build::expect(argument, ty.clone(), &format!("the argument `{name}`"))),
            None => Some(argument),
        };
        let arguments = all(arguments.into_iter().zip(&function.parameters).map(typed))?;
        let Some(body) = crate::syntax::parse_expr(&function.body) else {
            return self.refuse(span, format!("this release cannot read `{name}`"), "replace that function");
        };
        self.begin_expansion(span)?;
        let known = self.diagnostics.len();
        let value = self.evaluate(&function, &body, arguments);
        // The body is in another text, so what is said of it is said of the call.
        self.diagnostics[known..].iter_mut().for_each(|diagnostic| diagnostic.span = span);
        self.end_expansion(value, span)
    }

    fn evaluate(&mut self, function: &Function, body: &ast::Expr, arguments: Vec<Typed>) -> Option<Typed> {
        let arguments = function.parameters.iter().map(|(name, _)| name).zip(arguments).collect();
        let value = scalar::bind(body, &mut Body { planner: self, arguments })?;
        match &function.returns {
            Some(ty) => self.typed(body.span, build::cast(value, ty.clone(), false)),
            None => Some(value),
        }
    }
}

fn is_built_in(name: &Name) -> bool {
    let name = name.folded();
    let name = name.as_str();
    let is_syntax = [
        "cast",
        "try_cast",
        "row",
        "unnest",
        "prev",
        "next",
        "running",
        "final",
        "classifier",
        "match_number",
        "match_rowtime",
    ]
    .contains(&name);
    is_syntax || build::is_function(name) || calls::is_known(name) || super::group_window::is_known(name)
}

impl Context for Body<'_, '_> {
    fn special(&mut self, expr: &ast::Expr) -> Option<Option<Typed>> {
        Some(match &expr.kind {
            ExprKind::Column { table, name } => {
                let found = self.arguments.iter().find(|(parameter, _)| table.is_none() && **parameter == name.name);
                let Some((_, argument)) = found else {
                    let names = Vec::from_iter(self.arguments.iter().map(|(name, _)| name.as_str()));
                    let help = choices(name.name.as_str(), &names, "parameters");
                    return Some(self.planner.refuse(
                        expr.span,
                        format!("the function has no parameter `{name}`"),
                        help,
                    ));
                };
                self.planner.count_expanded(argument.expr.size(), expr.span).map(|()| argument.clone())
            }
            ExprKind::Call(call) if calls::is_summary(call) => {
                let help = "pass the aggregate's result as an argument";
                self.planner.refuse(expr.span, "a function works on one row, so it cannot hold an aggregate", help)
            }
            ExprKind::Call(call) if self.planner.is_own_function(call) => {
                let arguments = all(call.args.iter().map(|argument| scalar::bind(argument, self)));
                self.planner.call_function(call, arguments, expr.span)
            }
            _ => return None,
        })
    }

    fn report(&mut self, diagnostic: Diagnostic) {
        self.planner.diagnostics.push(diagnostic);
    }
}
