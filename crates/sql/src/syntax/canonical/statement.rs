//! The canonical forms of declarations, options and changes to tables.

use super::{Canonical, Form};
use crate::syntax::ast::{ColumnDef, CreateInput, Function, Kind, PrimaryKey, Setting, Watermark};
use crate::syntax::change::{Action, Change, Values};

impl Canonical for Kind {
    fn write(&self, form: &mut Form) {
        form.tag(match self {
            Self::Stream => 0,
            Self::Table => 1,
            Self::View => 2,
            Self::Trigger => 3,
            Self::Sink => 4,
            Self::Function => 5,
        });
    }
}

impl Canonical for CreateInput {
    fn write(&self, form: &mut Form) {
        let Self { kind, name, columns, watermarks, keys, options, existing: _, span: _ } = self;
        form.put(kind).put(name).put(columns).put(watermarks).put(keys).put(options);
    }
}

impl Canonical for Function {
    fn write(&self, form: &mut Form) {
        let Self { parameters, returns, body, text: _ } = self;
        form.put(parameters).put(returns).put(body);
    }
}

impl Canonical for ColumnDef {
    fn write(&self, form: &mut Form) {
        let Self { name, ty, not_null, computed, metadata, from, format } = self;
        form.put(name).put(ty).put(not_null).put(computed).put(metadata).put(from).put(format);
    }
}

impl Canonical for Watermark {
    fn write(&self, form: &mut Form) {
        let Self { column, expr, span: _ } = self;
        form.put(column).put(expr);
    }
}

impl Canonical for PrimaryKey {
    fn write(&self, form: &mut Form) {
        let Self { columns, span: _ } = self;
        form.put(columns);
    }
}

impl Canonical for Setting {
    fn write(&self, form: &mut Form) {
        let Self { name, value } = self;
        form.put(name).put(value);
    }
}

impl Canonical for Change {
    fn write(&self, form: &mut Form) {
        let Self { table, action, span: _ } = self;
        form.put(table).put(action);
    }
}

impl Canonical for Action {
    fn write(&self, form: &mut Form) {
        match self {
            Self::Insert { columns, rows } => form.tag(0).put(columns).put(rows),
            Self::Delete { condition } => form.tag(1).put(condition),
        };
    }
}

impl Canonical for Values {
    fn write(&self, form: &mut Form) {
        let Self { values, span: _ } = self;
        form.put(values);
    }
}
