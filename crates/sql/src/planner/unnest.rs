//! `UNNEST`: a row for each element of an array, in `FROM` or in the select list.

use epzilla_expr::{Expr, Typed};
use epzilla_model::Type;

use super::binder::{Binder, Clause};
use super::query::Ctes;
use super::relation::{Node, Relation, reads_only};
use super::scope::{Field, Scope};
use super::subquery::Mark;
use super::{ColumnId, Computed, Planner};
use crate::diagnostic::Span;
use crate::syntax::ast::{self, Call, TableRef};

pub struct Elements {
    array: Expr,
    /// The element and its position.
    results: [ColumnId; 2],
    pub span: Span,
}

impl Planner<'_> {
    /// As in PostgreSQL, an alias without columns also names the element.
    pub(super) fn elements(&mut self, table: &TableRef, ctes: &Ctes, scope: &mut Scope) -> Option<Elements> {
        let ast::Relation::Unnest { array, with_ordinality } = &table.relation else { return None };
        let (elements, ty) = Binder::new(self, scope, ctes).array(array, Clause::On).unzip();
        let fields = elements.as_ref().zip(ty).map(|(Elements { results, .. }, ty)| {
            let name = table.alias.as_ref().map_or("unnest".into(), |alias| alias.name.clone());
            let position = with_ordinality.then(|| Field::new("ordinality".into(), results[1], Type::BigInt));
            [Field::new(name, results[0], ty)].into_iter().chain(position).collect()
        });
        self.bring_into(scope, table, fields).and(elements)
    }

    pub(super) fn unnest(&mut self, relation: Relation, elements: Elements, keeps_empty: bool) -> Option<Relation> {
        let (Elements { array, results, span }, mut computed) = (elements, Computed::default());
        self.count_operator(span)?;
        if !reads_only(&array, |id| relation.columns.contains(&id) || self.marks.contains_key(&id)) {
            return self.refuse(
                span,
                "this array is out of reach here",
                "unnest it in FROM, or in a query around this one",
            );
        }
        let column = computed.column(self, array);
        let Relation { node, mut columns, timing } = computed.add_to(self, relation)?;
        columns.extend(results);
        Some(Relation { node: Node::Unnest { input: Box::new(node), column, keeps_empty, results }, columns, timing })
    }
}

impl Binder<'_, '_> {
    /// With the type of its elements.
    fn array(&mut self, written: &ast::Expr, clause: Clause) -> Option<(Elements, Type)> {
        let Typed { expr: array, ty } = self.value(written, clause)?;
        let Type::Array(element) = ty else {
            let help = "declare it as ARRAY<type>, or make one with `string_split(x, ',')` or `json_array_elements(x)`";
            return self.planner.refuse(written.span, format!("UNNEST needs an array, and this is {ty}"), help);
        };
        let results = [self.planner.new_column(), self.planner.new_column()];
        Some((Elements { array, results, span: written.span }, *element))
    }

    pub(super) fn unnest_in_list(&mut self, call: &Call, span: Span) -> Option<Typed> {
        let (Clause::Select, [array], false) = (self.clause, &call.args[..], self.has_unnested) else {
            let help = "write `FROM s CROSS JOIN UNNEST(s.tags) AS u(tag)`, and use `tag` here";
            return self.planner.refuse(span, "`unnest` takes one array, and can stand once in a select list", help);
        };
        self.has_unnested = true;
        let (elements, ty) = self.array(array, Clause::Select)?;
        let id = elements.results[0];
        self.planner.marks.insert(id, Mark::Elements(elements));
        Some(Typed::column(id, ty))
    }
}
