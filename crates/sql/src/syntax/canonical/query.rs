//! The canonical forms of queries.

use super::{Canonical, Form};
use crate::plan::{RowsPerMatch, Skip};
use crate::syntax::ast::{
    Branch, Cte, Join, JoinConstraint, JoinKind, NamedWindow, Query, Relation, Select, SelectItem, Suppress, TableRef,
    WindowShape, Windowed,
};
use crate::syntax::recognize::{Pattern, Recognize, Variable};

impl Canonical for Query {
    fn write(&self, form: &mut Form) {
        let Self { with, branches, distinct_branches, order_by, takes_first, span: _ } = self;
        form.put(with).put(branches);
        form.gained("union", Some(&(*distinct_branches as u32)).filter(|count| **count > 0));
        form.gained("order", Some(order_by).filter(|keys| !keys.is_empty()));
        form.gained("limit", takes_first.then_some(takes_first));
    }
}

impl Canonical for Suppress {
    fn write(&self, form: &mut Form) {
        let Self { by, duration, span: _ } = self;
        form.put(by).put(duration);
    }
}

impl Canonical for Cte {
    fn write(&self, form: &mut Form) {
        let Self { name, columns, query } = self;
        form.put(name).put(columns).put(query);
    }
}

impl Canonical for Branch {
    fn write(&self, form: &mut Form) {
        match self {
            Self::Select(select) => form.tag(0).put(select),
            Self::Nested(query) => form.tag(1).put(query),
        };
    }
}

impl Canonical for Select {
    fn write(&self, form: &mut Form) {
        let Self {
            distinct,
            items,
            from,
            joins,
            filter,
            group_by,
            groups_by_all,
            fill,
            having,
            windows,
            qualify,
            span: _,
        } = self;
        form.put(items).put(from).put(joins).put(filter).put(group_by).put(having).put(windows).put(qualify);
        form.gained("distinct", distinct.then_some(distinct));
        form.gained("all", groups_by_all.then_some(groups_by_all)).gained("fill", fill.as_ref());
    }
}

impl Canonical for SelectItem {
    fn write(&self, form: &mut Form) {
        match self {
            Self::Wildcard { table, span: _ } => form.tag(0).put(table),
            Self::Expr { expr, alias } => form.tag(1).put(expr).put(alias),
        };
    }
}

impl Canonical for TableRef {
    fn write(&self, form: &mut Form) {
        let Self { relation, as_of, alias, columns, span: _ } = self;
        form.put(relation).put(alias).put(columns).gained("as of", as_of.as_ref());
    }
}

impl Canonical for Relation {
    fn write(&self, form: &mut Form) {
        match self {
            Self::Named(name) => form.tag(0).put(name),
            Self::Query(query) => form.tag(1).put(query),
            Self::Windowed(windowed) => form.tag(2).put(windowed),
            Self::Recognize(recognize) => form.tag(3).put(recognize),
            Self::Unnest { array, with_ordinality } => form.tag(4).put(array).put(with_ordinality),
        };
    }
}

impl Canonical for Windowed {
    fn write(&self, form: &mut Form) {
        let Self { source, time, shape, offset, span: _ } = self;
        form.put(source).put(time).put(shape).gained("offset", offset.as_ref());
    }
}

impl Canonical for WindowShape {
    fn write(&self, form: &mut Form) {
        match self {
            Self::Tumble { size, zone } => form.tag(0).put(size).put(zone),
            Self::Hop { slide, size, zone } => form.tag(1).put(slide).put(size).put(zone),
            Self::Session { partition_by, gap } => form.tag(2).put(partition_by).put(gap),
            Self::Cumulate { step, size } => form.tag(3).put(step).put(size),
        };
    }
}

impl Canonical for Join {
    fn write(&self, form: &mut Form) {
        let Self { kind, table, constraint, span: _ } = self;
        form.put(kind).put(table).put(constraint);
    }
}

impl Canonical for JoinKind {
    fn write(&self, form: &mut Form) {
        form.tag(match self {
            Self::Inner => 0,
            Self::Left => 1,
            Self::Right => 2,
            Self::AsOf => 3,
            Self::AsOfLeft => 4,
            Self::Full => 5,
        });
    }
}

impl Canonical for JoinConstraint {
    fn write(&self, form: &mut Form) {
        match self {
            Self::None => form.tag(0),
            Self::On(condition) => form.tag(1).put(condition),
            Self::Using(columns) => form.tag(2).put(columns),
            Self::Comma => form.tag(3),
        };
    }
}

impl Canonical for NamedWindow {
    fn write(&self, form: &mut Form) {
        let Self { name, spec } = self;
        form.put(name).put(spec);
    }
}

impl Canonical for Recognize {
    fn write(&self, form: &mut Form) {
        let Self {
            source,
            partition_by,
            order_by,
            measures,
            rows,
            skip,
            pattern,
            within,
            subsets,
            definitions,
            span: _,
        } = self;
        form.put(source)
            .put(partition_by)
            .put(order_by)
            .put(measures)
            .put(rows)
            .put(skip)
            .put(pattern)
            .put(within)
            .put(subsets)
            .put(definitions);
    }
}

impl Canonical for RowsPerMatch {
    fn write(&self, form: &mut Form) {
        form.tag(match self {
            Self::One => 0,
            Self::All => 1,
            Self::AllOmitEmpty => 2,
            Self::AllWithUnmatched => 3,
        });
    }
}

impl Canonical for Skip<Variable> {
    fn write(&self, form: &mut Form) {
        match self {
            Self::PastLastRow => form.tag(0),
            Self::ToNextRow => form.tag(1),
            Self::ToFirst(variable) => form.tag(2).put(variable),
            Self::ToLast(variable) => form.tag(3).put(variable),
        };
    }
}

impl Canonical for Variable {
    fn write(&self, form: &mut Form) {
        let Self { name, span: _ } = self;
        form.put(name);
    }
}

impl Canonical for Pattern {
    fn write(&self, form: &mut Form) {
        match self {
            Self::Variable(variable) => form.tag(0).put(variable),
            Self::Start => form.tag(1),
            Self::End(_) => form.tag(2),
            Self::Sequence(parts) => form.tag(3).put(parts),
            Self::Choice(parts) => form.tag(4).put(parts),
            Self::Permute(parts, _) => form.tag(5).put(parts),
            Self::Exclude(body, _) => form.tag(6).put(body),
            Self::Repeat { body, least, most, is_greedy } => form.tag(7).put(body).put(least).put(most).put(is_greedy),
        };
    }
}
