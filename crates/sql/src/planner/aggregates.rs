//! Chooses an aggregate by its name and the types of its arguments.

use epzilla_expr::{Expr, Typed, build};
use epzilla_model::{Type, Value};

use super::binder::Binder;
use crate::diagnostic::Span;
use crate::plan::{AggregateFunction, Number, Quantile};

impl Binder<'_, '_> {
    /// The function, its arguments in the types that it works on, and the type of its result.
    pub(super) fn choose_aggregate(
        &mut self,
        name: &str,
        arguments: Vec<Typed>,
        ignore_nulls: bool,
        span: Span,
    ) -> Option<(AggregateFunction, Vec<Expr>, Type)> {
        let mut arguments = arguments.into_iter();
        let (function, argument, ty) = match (arguments.next()?, arguments.next()) {
            (value, None) => self.of_one(name, value, ignore_nulls, span)?,
            (value, Some(fraction)) if name == "quantile_cont" => self.quantile_cont(value, fraction, span)?,
            (value, Some(key)) => {
                let function = if name.contains("min") { AggregateFunction::ArgMin } else { AggregateFunction::ArgMax };
                return Some((function, vec![value.expr, key.expr], value.ty));
            }
        };
        Some((function, vec![argument], ty))
    }

    fn of_one(
        &mut self,
        name: &str,
        argument: Typed,
        ignore_nulls: bool,
        span: Span,
    ) -> Option<(AggregateFunction, Expr, Type)> {
        use AggregateFunction::{Avg, Collect, Count, First, Last, Max, Min, Spread, Sum};
        let number = match argument.ty {
            Type::BigInt | Type::Null => Some((Number::BigInt, Type::BigInt)),
            Type::Double => Some((Number::Double, Type::Double)),
            Type::Decimal(_) => Some((Number::Decimal, Type::Decimal(None))),
            Type::Interval => Some((Number::Interval, Type::Interval)),
            _ => None,
        };
        let Typed { expr, ty } = argument.clone();
        Some(match (name, number) {
            ("count", _) => (Count, expr, Type::BigInt),
            ("min", _) => (Min, expr, ty),
            ("max", _) => (Max, expr, ty),
            ("first_value", _) => (First { ignore_nulls }, expr, ty),
            ("last_value", _) => (Last { ignore_nulls }, expr, ty),
            ("array_agg", _) => (Collect { ignore_nulls }, expr, self.planner.typed(span, build::array_of(ty))?),
            ("median", _) => self.quantile(argument, 0.5, span)?,
            ("bool_and" | "every" | "bool_or" | "count_if", _) => {
                let truth = self.planner.typed(span, build::condition(argument))?.expr;
                match name {
                    "count_if" => {
                        (Count, Expr::Case(vec![truth, Expr::TRUE, Expr::literal(Value::Null)]), Type::BigInt)
                    }
                    _ => (if name == "bool_or" { Max } else { Min }, truth, Type::Boolean),
                }
            }
            ("sum", Some((number, ty))) => (Sum(number), expr, ty),
            ("avg", Some((number, ty))) => {
                (Avg(number), expr, if number == Number::BigInt { Type::Double } else { ty })
            }
            (_, Some((number, _))) if number != Number::Interval => {
                let double = self.planner.typed(span, build::cast(argument, Type::Double, false))?.expr;
                (Spread { sample: !name.ends_with("_pop"), root: name.starts_with("stddev") }, double, Type::Double)
            }
            _ => {
                return self.planner.refuse(
                    span,
                    format!("`{name}` needs a number, not {ty}"),
                    "cast the argument, as in `x::DOUBLE`",
                );
            }
        })
    }

    fn quantile_cont(&mut self, value: Typed, fraction: Typed, span: Span) -> Option<(AggregateFunction, Expr, Type)> {
        if matches!(value.ty, Type::Varchar | Type::Boolean | Type::Inet | Type::Array(_)) {
            let message = format!("`quantile_cont` needs a number, a time or an interval, not {}", value.ty);
            return self.planner.refuse(span, message, "cast the argument, as in `x::DOUBLE`");
        }
        match build::cast(fraction, Type::Double, false).ok().as_ref().and_then(|fraction| fraction.expr.as_literal()) {
            Some(&Value::Double(fraction @ 0.0..=1.0)) => self.quantile(value, fraction, span),
            _ => self.planner.refuse(
                span,
                "the fraction of `quantile_cont` must be a constant from 0 to 1",
                "the 95th percentile is `quantile_cont(x, 0.95)`",
            ),
        }
    }

    fn quantile(&mut self, value: Typed, fraction: f64, span: Span) -> Option<(AggregateFunction, Expr, Type)> {
        let (ty, scale) = match &value.ty {
            Type::BigInt => (Type::Double, None),
            Type::Date => (Type::Timestamp, None),
            Type::Decimal(Some((_, scale))) => (value.ty.clone(), Some(*scale)),
            other => (other.clone(), None),
        };
        let Typed { expr, ty } = self.planner.typed(span, build::cast(value, ty, false))?;
        Some((AggregateFunction::Quantile(Quantile { fraction, scale }), expr, ty))
    }
}
