//! The canonical forms of expressions.

use epzilla_model::{Interval, Type};

use super::{Canonical, Form};
use crate::syntax::ast::{
    BinaryOp, Call, Exclude, Expr, ExprKind, Frame, FrameBound, FrameUnits, Ident, OrderKey, Quoted, Test, WindowSpec,
};

impl Canonical for Ident {
    fn write(&self, form: &mut Form) {
        if self.name.is_folded() {
            form.put(&self.name)
        } else {
            form.put(&self.name.folded())
        };
    }
}

impl Canonical for Quoted {
    fn write(&self, form: &mut Form) {
        let Self { text, span: _ } = self;
        form.put(text);
    }
}

impl Canonical for Expr {
    fn write(&self, form: &mut Form) {
        let Self { kind, span: _ } = self;
        form.put(kind);
    }
}

impl Canonical for ExprKind {
    fn write(&self, form: &mut Form) {
        match self {
            Self::Null => form.tag(0),
            Self::Boolean(truth) => form.tag(1).put(truth),
            Self::Number(digits) => form.tag(2).put(digits),
            Self::String(text) => form.tag(3).put(text),
            Self::Interval(interval) => form.tag(4).put(interval),
            Self::Column { table, name } => form.tag(5).put(table).put(name),
            Self::Not(operand) => form.tag(6).put(operand),
            Self::Negate(operand) => form.tag(7).put(operand),
            Self::And(terms) => form.tag(8).put(terms),
            Self::Or(terms) => form.tag(9).put(terms),
            Self::Binary { op, left, right } => form.tag(10).put(op).put(left).put(right),
            Self::Is { expr, test } => form.tag(11).put(expr).put(test),
            Self::Between { expr, low, high } => form.tag(12).put(expr).put(low).put(high),
            Self::Like { expr, pattern, escape, ignore_case, is_v1: _ } => {
                form.tag(13).put(expr).put(pattern).put(escape).put(ignore_case)
            }
            Self::InList { expr, list } => form.tag(14).put(expr).put(list),
            Self::InQuery { expr, query } => form.tag(15).put(expr).put(query),
            Self::Exists(query) => form.tag(16).put(query),
            Self::Subquery(query) => form.tag(17).put(query),
            Self::Case { operand, arms, otherwise } => form.tag(18).put(operand).put(arms).put(otherwise),
            Self::Cast { expr, ty, lenient, length } => {
                form.tag(19).put(expr).put(ty).put(lenient).gained("length", length.as_ref())
            }
            Self::Call(call) => form.tag(20).put(call),
        };
    }
}

impl Canonical for BinaryOp {
    fn write(&self, form: &mut Form) {
        form.tag(match self {
            Self::Add => 0,
            Self::Subtract => 1,
            Self::Multiply => 2,
            Self::Divide => 3,
            Self::Remainder => 4,
            Self::Power => 5,
            Self::Concat => 6,
            Self::Equal => 7,
            Self::NotEqual => 8,
            Self::Less => 9,
            Self::LessOrEqual => 10,
            Self::Greater => 11,
            Self::GreaterOrEqual => 12,
            Self::IsDistinctFrom => 13,
            Self::Matches => 14,
            Self::MatchesIgnoringCase => 15,
        });
    }
}

impl Canonical for Test {
    fn write(&self, form: &mut Form) {
        form.tag(match self {
            Self::Null => 0,
            Self::True => 1,
            Self::False => 2,
            Self::Unknown => 3,
        });
    }
}

impl Canonical for Interval {
    fn write(&self, form: &mut Form) {
        let Self { months, micros } = self;
        form.put(&i64::from(*months)).put(micros);
    }
}

impl Canonical for Type {
    fn write(&self, form: &mut Form) {
        match self {
            Self::Null => form.tag(0),
            Self::Boolean => form.tag(1),
            Self::BigInt => form.tag(2),
            Self::Double => form.tag(3),
            Self::Decimal(digits) => {
                form.tag(4).put(&digits.map(|(precision, scale)| (u32::from(precision), u32::from(scale))))
            }
            Self::Varchar => form.tag(5),
            Self::Timestamp => form.tag(6),
            Self::Date => form.tag(7),
            Self::Interval => form.tag(8),
            Self::Inet => form.tag(9),
            Self::Array(element) => form.tag(10).put(element),
        };
    }
}

impl Canonical for Call {
    fn write(&self, form: &mut Form) {
        let Self { name, args, star, distinct, ignore_nulls, order_by, filter, over, is_v1: _ } = self;
        form.put(name).put(args).put(star).put(distinct).put(ignore_nulls).put(order_by).put(filter).put(over);
    }
}

impl Canonical for WindowSpec {
    fn write(&self, form: &mut Form) {
        let Self { base, partition_by, order_by, frame, span: _ } = self;
        form.put(base).put(partition_by).put(order_by).put(frame);
    }
}

impl Canonical for OrderKey {
    fn write(&self, form: &mut Form) {
        let Self { expr, descending, nulls_first } = self;
        form.put(expr).put(descending).put(nulls_first);
    }
}

impl Canonical for Frame {
    fn write(&self, form: &mut Form) {
        let Self { units, start, end, exclude, span: _ } = self;
        form.put(units).put(start).put(end).put(exclude);
    }
}

impl Canonical for FrameUnits {
    fn write(&self, form: &mut Form) {
        form.tag(match self {
            Self::Rows => 0,
            Self::Range => 1,
            Self::Groups => 2,
        });
    }
}

impl Canonical for FrameBound {
    fn write(&self, form: &mut Form) {
        match self {
            Self::UnboundedPreceding => form.tag(0),
            Self::Preceding(distance) => form.tag(1).put(distance),
            Self::CurrentRow => form.tag(2),
            Self::Following(distance) => form.tag(3).put(distance),
            Self::UnboundedFollowing => form.tag(4),
        };
    }
}

impl Canonical for Exclude {
    fn write(&self, form: &mut Form) {
        form.tag(match self {
            Self::NoOthers => 0,
            Self::CurrentRow => 1,
            Self::Group => 2,
            Self::Ties => 3,
        });
    }
}
