//! Takes expressions apart and puts them together, for the planner. Nothing here checks types.

use std::slice;

use epzilla_model::{Interval, Micros, Type, Value};

use crate::function::Kind;
use crate::function::rewrite::Rewrite;
use crate::{Expr, Literal};

impl Expr {
    pub const TRUE: Self = Self::Literal(Literal(Value::Boolean(true)));

    pub fn literal(value: Value) -> Self {
        Self::Literal(Literal(value))
    }

    #[inline]
    pub fn as_literal(&self) -> Option<&Value> {
        if let Self::Literal(Literal(value)) = self { Some(value) } else { None }
    }

    /// A flat conjunction without `TRUE`s.
    pub fn and(terms: Vec<Self>) -> Self {
        let is_flat = terms.iter().all(|term| !matches!(term, Self::And(_)) && !term.conjuncts().is_empty());
        let mut flat = if is_flat { terms } else { terms.into_iter().flat_map(Self::into_conjuncts).collect() };
        if flat.len() > 1 { Self::And(flat) } else { flat.pop().unwrap_or(Self::TRUE) }
    }

    /// A flat disjunction without `FALSE`s.
    pub fn or(terms: Vec<Self>) -> Self {
        let mut flat = Vec::with_capacity(terms.len());
        for term in terms {
            match term {
                Self::Or(inner) => flat.extend(inner),
                Self::Literal(Literal(Value::Boolean(false))) => {}
                other => flat.push(other),
            }
        }
        if flat.len() > 1 { Self::Or(flat) } else { flat.pop().unwrap_or(Self::literal(Value::Boolean(false))) }
    }

    /// This time plus an offset, as at most one `Shift`.
    #[must_use]
    pub fn shifted(self, offset: Micros) -> Self {
        match self {
            Self::Shift(time, inner) => time.shifted(inner.saturating_add(offset)),
            _ if offset == 0 => self,
            _ => Self::Shift(Box::new(self), offset),
        }
    }

    /// The conditions that must all hold: none for `TRUE`.
    #[inline]
    pub fn conjuncts(&self) -> &[Self] {
        match self {
            Self::And(terms) => terms,
            Self::Literal(Literal(Value::Boolean(true))) => &[],
            other => slice::from_ref(other),
        }
    }

    pub fn into_conjuncts(self) -> Vec<Self> {
        match self {
            Self::And(terms) => terms,
            Self::Literal(Literal(Value::Boolean(true))) => Vec::new(),
            other => vec![other],
        }
    }

    pub fn children(&self) -> &[Self] {
        match self {
            Self::Column(_) | Self::Literal(_) => &[],
            Self::And(all) | Self::Or(all) | Self::Case(all) | Self::Call(_, all) => all,
            Self::Compare(_, sides) | Self::Same(sides) => &sides[..],
            Self::Not(one)
            | Self::IsNull(one)
            | Self::In(one, _)
            | Self::Matches(one, _)
            | Self::Shift(one, _)
            | Self::Possible(one) => slice::from_ref(one),
        }
    }

    pub fn children_mut(&mut self) -> &mut [Self] {
        match self {
            Self::Column(_) | Self::Literal(_) => &mut [],
            Self::And(all) | Self::Or(all) | Self::Case(all) | Self::Call(_, all) => all,
            Self::Compare(_, sides) | Self::Same(sides) => &mut sides[..],
            Self::Not(one)
            | Self::IsNull(one)
            | Self::In(one, _)
            | Self::Matches(one, _)
            | Self::Shift(one, _)
            | Self::Possible(one) => slice::from_mut(one),
        }
    }

    /// Visits every use of a column, from left to right.
    pub fn visit_columns(&self, visit: &mut impl FnMut(usize)) {
        match self {
            Self::Column(column) => visit(*column),
            _ => self.children().iter().for_each(|child| child.visit_columns(visit)),
        }
    }

    /// Replaces every column. `And` and `Or` stay flat, and shifts merge.
    #[must_use]
    pub fn substitute(&self, replacement: &impl Fn(usize) -> Self) -> Self {
        self.clone().into_substituted(replacement)
    }

    #[must_use]
    pub fn into_substituted(mut self, replacement: &impl Fn(usize) -> Self) -> Self {
        self.replace_columns(replacement);
        self
    }

    fn replace_columns(&mut self, replacement: &impl Fn(usize) -> Self) {
        self.children_mut().iter_mut().for_each(|child| child.replace_columns(replacement));
        match self {
            Self::Column(column) => *self = replacement(*column),
            Self::And(terms) => *self = Self::and(std::mem::take(terms)),
            Self::Or(terms) => *self = Self::or(std::mem::take(terms)),
            Self::Shift(time, offset) => *self = std::mem::replace(&mut **time, Self::TRUE).shifted(*offset),
            _ => {}
        }
    }

    /// The number of nodes. An `IN` list counts as one more for every 16 constants.
    pub fn size(&self) -> usize {
        let own = if let Self::In(_, list) = self { 1 + list.len() / 16 } else { 1 };
        own + self.children().iter().map(Self::size).sum::<usize>()
    }

    pub fn depth(&self) -> usize {
        1 + self.children().iter().map(Self::depth).max().unwrap_or(0)
    }

    /// Whether some row could make this fail, short of building a text or an array beyond its limit.
    pub fn can_fail(&self) -> bool {
        !matches!(self, Self::Possible(_)) && (self.fails_itself() || self.children().iter().any(Self::can_fail))
    }

    /// Whether this node could fail when its children do not.
    pub fn fails_itself(&self) -> bool {
        matches!(self, Self::Call(function, arguments) if function.can_fail(arguments))
    }

    /// The `a` and `b` of `a - b`, if both are timestamps.
    pub fn as_time_difference(&self) -> Option<(&Self, &Self)> {
        let Self::Call(function, arguments) = self else { return None };
        let [later, earlier] = &arguments[..] else { return None };
        function.is("-", &[Type::Timestamp, Type::Timestamp]).then_some((later, earlier))
    }

    /// The `a`, `b` and unit of `timestampdiff(unit, b, a)` or `date_diff(unit, b, a)`.
    pub fn as_units_between(&self) -> Option<(&Self, &Self, Interval)> {
        let Self::Call(function, arguments) = self else { return None };
        let (Kind::Elapsed(unit) | Kind::Boundaries(unit), [earlier, later]) = (&*function.0, &arguments[..]) else {
            return None;
        };
        Some((later, earlier, unit.length()))
    }

    /// The time and the constant of `time + length`, where that has months.
    pub fn as_calendar_shift(&self) -> Option<(&Self, Interval)> {
        let Self::Call(function, arguments) = self else { return None };
        let [time, length] = &arguments[..] else { return None };
        let &Value::Interval(Interval { months, micros }) = length.as_literal()? else { return None };
        let is = |symbol| function.is(symbol, &[Type::Timestamp, Type::Interval]);
        let sign = if is("+") { 1 } else { is("-").then_some(-1)? };
        Some((time, Interval { months: months.checked_mul(sign)?, micros: micros.checked_mul(sign.into())? }))
    }

    /// From one start to the next, of the fixed windows in UTC whose start or end this is.
    pub fn as_window_step(&self) -> Option<Interval> {
        let Self::Call(function, _) = self else { return None };
        let Kind::WindowEdge { size, zone: None, grid, .. } = *function.0 else { return None };
        Some(grid.filter(|it| it.months > 0).map_or(Interval::of(size), |it| Interval { months: it.months, micros: 0 }))
    }

    /// The length of the fixed window whose start or end this is.
    pub fn as_window_size(&self) -> Option<Micros> {
        let Self::Call(function, _) = self else { return None };
        if let Kind::WindowEdge { size, .. } = *function.0 { Some(size) } else { None }
    }

    /// The `a` and `b` of `a <<= b`, however it is spelled, and also if `a` must be smaller.
    pub fn as_containment(&self) -> Option<(&Self, &Self)> {
        let Self::Call(function, arguments) = self else { return None };
        let [a, b] = &arguments[..] else { return None };
        let is = |names: [&str; 2]| names.iter().any(|name| function.is(name, &[Type::Inet, Type::Inet]));
        if is(["<<=", "<<"]) { Some((a, b)) } else { is([">>=", ">>"]).then_some((b, a)) }
    }

    /// Whether it gives `''`, and not NULL, where nothing matches.
    pub fn is_regexp_extract(&self) -> bool {
        matches!(self, Self::Call(function, _) if matches!(*function.0, Kind::Rewrite { how: Rewrite::Extract, .. }))
    }

    /// The `x` of `abs(x)`, if it is a `DOUBLE`.
    pub fn as_abs_of(&self) -> Option<&Self> {
        let Self::Call(function, arguments) = self else { return None };
        arguments.first().filter(|_| function.is("abs", &[Type::Double]))
    }

    /// The `x` of `epoch(x)`: a timestamp or an interval, in seconds as a `DOUBLE`.
    pub fn as_epoch_of(&self) -> Option<&Self> {
        let Self::Call(function, arguments) = self else { return None };
        arguments
            .first()
            .filter(|_| function.is("epoch", &[Type::Timestamp]) || function.is("epoch", &[Type::Interval]))
    }
}
