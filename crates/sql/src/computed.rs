//! Checks the computed columns of a stream or table, and finds the order in which they can be evaluated.

use epzilla_expr::{Typed, build};
use epzilla_model::{ColumnDef, ColumnSource, Type};
use petgraph::algo::tarjan_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use crate::diagnostic::Diagnostic;
use crate::record::{self, Record};
use crate::scalar;
use crate::syntax::ast::{self, CreateInput, Expr, ExprKind};

/// Gives each computed one of `columns` its type and formula. Returns false if a mistake has left any without them.
pub fn define(input: &CreateInput, columns: &mut [ColumnDef], diagnostics: &mut Vec<Diagnostic>) -> bool {
    if input.columns.iter().all(|column| column.computed.is_none()) {
        return true;
    }
    let graph = dependencies(&input.columns);
    let mut is_broken = vec![false; columns.len()];
    // Each component comes after those that it reads.
    for (step, component) in tarjan_scc(&graph).into_iter().enumerate() {
        let node = component.iter().copied().min().unwrap_or_default();
        let column = &input.columns[node.index()];
        let Some(expr) = &column.computed else { continue };
        let typed = if component.len() > 1 || graph.contains_edge(node, node) {
            diagnostics.push(cycle(&column.name));
            None
        } else if graph.neighbors(node).any(|read| is_broken[read.index()]) {
            None
        } else {
            bind(expr, column.ty.as_ref(), &mut Record { owner: &input.name.name, columns, diagnostics })
        };
        match typed {
            Some(typed) => {
                columns[node.index()].ty = typed.ty;
                columns[node.index()].source = ColumnSource::Computed { formula: record::formula(typed.expr), step };
            }
            None => component.iter().for_each(|node| is_broken[node.index()] = true),
        }
    }
    !is_broken.contains(&true)
}

/// An edge leads from each column to those that it reads.
fn dependencies(columns: &[ast::ColumnDef]) -> DiGraph<(), ()> {
    fn each_name<'a>(expr: &'a Expr, each: &mut dyn FnMut(&'a ast::Ident)) {
        if let ExprKind::Column { name, .. } = &expr.kind {
            each(name);
        }
        expr.for_each_part(&mut |part| each_name(part, each));
    }
    let mut graph = DiGraph::new();
    let nodes: foldhash::HashMap<_, _> = columns.iter().map(|column| (&column.name.name, graph.add_node(()))).collect();
    for (index, expr) in
        columns.iter().enumerate().filter_map(|(index, column)| Some((index, column.computed.as_ref()?)))
    {
        each_name(expr, &mut |name| {
            graph.extend_with_edges(nodes.get(&name.name).map(|&read| (NodeIndex::new(index), read)))
        });
    }
    graph
}

fn cycle(name: &ast::Ident) -> Diagnostic {
    Diagnostic::error(name.span, format!("this makes a cycle: `{name}` would be computed from itself"))
        .help(format!("to start from a field of that name, read it under another: `raw VARCHAR FROM '{name}'`"))
}

fn bind(expr: &Expr, declared: Option<&Type>, record: &mut Record) -> Option<Typed> {
    let typed = scalar::bind(expr, record)?;
    let ty = match (declared, &typed.ty) {
        (Some(declared), _) => declared.clone(),
        (None, Type::Null) => Type::Varchar,
        (None, _) => return Some(typed),
    };
    build::cast(typed, ty, false).map_err(|error| record.diagnostics.push(scalar::type_error(error, expr.span))).ok()
}
