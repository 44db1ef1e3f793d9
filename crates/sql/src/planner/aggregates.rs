//! Chooses an aggregate by its name and the types of its arguments.

use epzilla_expr::{Expr, Typed, build};
use epzilla_model::{Type, Value};

use super::all;
use super::binder::{Binder, Clause};
use super::calls::{AggregateCall, Order};
use crate::diagnostic::Span;
use crate::plan::{AggregateFunction, Number, Quantile, Statistic};
use crate::scalar;
use crate::syntax::ast::Call;

/// By how many arguments they take.
pub const OF_ONE: &[&str] = &[
    "count",
    "sum",
    "avg",
    "min",
    "max",
    "stddev",
    "stddev_samp",
    "stddev_pop",
    "variance",
    "var_samp",
    "var_pop",
    "bool_and",
    "bool_or",
    "every",
    "bit_and",
    "bit_or",
    "bit_xor",
    "count_if",
    "array_agg",
    "median",
    "mode",
    "approx_count_distinct",
    "approx_distinct",
    "any_value",
    "first",
    "last",
    "first_value",
    "last_value",
];
pub const OF_TWO: &[&str] = &[
    "arg_min",
    "arg_max",
    "min_by",
    "max_by",
    "quantile_cont",
    "quantile_disc",
    "percentile_cont",
    "percentile_disc",
    "approx_percentile",
    "approx_quantile",
    "string_agg",
    "listagg",
    "corr",
    "covar_samp",
    "covar_pop",
    "regr_slope",
    "regr_intercept",
    "regr_r2",
    "ewma",
];

/// An aggregate, and the type of its result.
pub struct Chosen {
    pub call: AggregateCall,
    pub ty: Type,
    /// `string_agg` joins the array that its aggregate collects.
    separator: Option<Typed>,
}

impl Binder<'_, '_> {
    pub(super) fn aggregate(&mut self, name: &str, call: &Call, clause: Clause, span: Span) -> Option<Chosen> {
        let filter = call.filter.as_ref().map_or(Some(None), |filter| self.condition(filter, clause).map(Some));
        let keys = all(call.order_by.iter().map(|key| self.value(&key.expr, clause)));
        let is_count = name == "count";
        let written = if let ([row], true) = (&call.args[..], is_count) { scalar::fields(row) } else { &call.args };
        let (mut arguments, keys) = (all(written.iter().map(|argument| self.value(argument, clause)))?, keys?);
        let mut is_descending = false;
        match (name, arguments.len(), &keys[..]) {
            ("count", 0, _) => {
                let call = AggregateCall { filter: filter?, ..AggregateCall::count_all() };
                return Some(Chosen { call, ty: Type::BigInt, separator: None });
            }
            ("count", 2.., _) if call.distinct => {
                let texts: Result<_, _> =
                    arguments.into_iter().map(|field| build::cast(field, Type::Varchar, false)).collect();
                arguments = vec![self.planner.typed(span, texts.and_then(|texts| build::call("array", texts)))?];
            }
            ("percentile_cont" | "percentile_disc", 1, [key]) | ("mode", 0, [key]) => {
                arguments.insert(0, key.clone());
                is_descending = call.order_by[0].descending;
            }
            ("string_agg" | "listagg", 1, _) => arguments.push(Typed::literal(Value::text(","))),
            _ => {}
        }
        if arguments.len() != if OF_TWO.contains(&name) { 2 } else { 1 } || call.star {
            let (takes, help) = match name {
                "percentile_cont" | "percentile_disc" => {
                    ("a fraction", "write `percentile_cont(0.95) WITHIN GROUP (ORDER BY x)`")
                }
                "ewma" => ("2 arguments", "write `ewma(x, 0.2)`, with the weight of the latest value"),
                _ if OF_TWO.contains(&name) => ("2 arguments", "name the columns that it should read"),
                _ => ("one argument", "name the column that it should read; only count takes `*`"),
            };
            return self.planner.refuse(span, format!("`{}` takes {takes}", call.name), help);
        }
        let mut arguments = arguments.into_iter();
        let (first, second) = (arguments.next()?, arguments.next());
        let separator = second.clone().filter(|_| matches!(name, "string_agg" | "listagg"));
        // Without OVER these are Flink's.
        let skips_nulls = matches!(name, "first_value" | "last_value") && call.over.is_none() && !call.is_v1;
        let (function, arguments, ty) = match second {
            None => self
                .of_one(name, first, call.ignore_nulls || skips_nulls && self.navigation.is_none(), span)
                .map(|(function, one, ty)| (function, vec![one], ty))?,
            Some(second) => self.of_two(name, [first, second], is_descending, span)?,
        };
        let distinct = call.distinct && function.counts_repeats();
        if distinct && (arguments.len() > 1 || matches!(function, AggregateFunction::Ewma(_))) {
            return self.planner.refuse(span, format!("`{name}` takes no DISTINCT"), "remove it");
        }
        let keys = keys.into_iter().zip(&call.order_by).filter(|_| function.heeds_order() && !call.is_v1);
        let order = keys.map(|(key, written)| Order::new(key.expr, written)).collect();
        Some(Chosen { call: AggregateCall { function, arguments, filter: filter?, distinct, order }, ty, separator })
    }

    /// The call's value, from the column that `place` gives its aggregate.
    pub(super) fn result(
        &mut self,
        Chosen { call, ty, separator }: Chosen,
        span: Span,
        place: impl FnOnce(&mut Self, AggregateCall) -> Option<usize>,
    ) -> Option<Typed> {
        let result = Typed::column(place(self, call)?, ty);
        match separator {
            Some(separator) => self.planner.typed(span, build::call("array_to_string", vec![result, separator])),
            None => Some(result),
        }
    }

    fn of_two(
        &mut self,
        name: &str,
        [first, second]: [Typed; 2],
        is_descending: bool,
        span: Span,
    ) -> Option<(AggregateFunction, Vec<Expr>, Type)> {
        if let Some(&(_, statistic)) = Statistic::NAMED.iter().find(|(known, _)| *known == name) {
            let arguments = all([first, second].map(|argument| self.double(name, argument, span)))?;
            return Some((AggregateFunction::Relation(statistic), arguments, Type::Double));
        }
        let (function, argument, ty) = match name {
            "arg_min" | "min_by" => return Some((AggregateFunction::ArgMin, vec![first.expr, second.expr], first.ty)),
            "arg_max" | "max_by" => return Some((AggregateFunction::ArgMax, vec![first.expr, second.expr], first.ty)),
            "string_agg" | "listagg" if second.expr.as_literal().is_none() => {
                return self.planner.refuse(span, "the separator must be a constant", "write `string_agg(x, ', ')`");
            }
            "string_agg" | "listagg" => {
                (AggregateFunction::Collect { ignore_nulls: true }, first.expr, Type::Varchar.array())
            }
            "ewma" => (
                AggregateFunction::Ewma(self.fraction(name, second, span)?),
                self.double(name, first, span)?,
                Type::Double,
            ),
            "percentile_disc" | "quantile_disc" => {
                let fraction = self.fraction(name, second, span)?;
                (AggregateFunction::Discrete { fraction, descending: is_descending }, first.expr, first.ty)
            }
            _ if matches!(first.ty, Type::Varchar | Type::Boolean | Type::Inet | Type::Array(_)) => {
                let message = format!("`{name}` needs a number, a time or an interval, not {}", first.ty);
                return self.planner.refuse(span, message, "cast the argument, as in `x::DOUBLE`");
            }
            _ => {
                let fraction = self.fraction(name, second, span)?;
                let is_double = name != "quantile_cont" && first.ty.is_numeric();
                let value =
                    if is_double { Typed { expr: self.double(name, first, span)?, ty: Type::Double } } else { first };
                self.quantile(value, if is_descending { 1.0 - fraction } else { fraction }, span)?
            }
        };
        Some((function, vec![argument], ty))
    }

    fn double(&mut self, name: &str, argument: Typed, span: Span) -> Option<Expr> {
        if !argument.ty.is_numeric() && argument.ty != Type::Null {
            let message = format!("`{name}` needs a number, not {}", argument.ty);
            let is_time = matches!(argument.ty, Type::Timestamp | Type::Interval);
            let help = if is_time { "`epoch(x)` gives its seconds" } else { "cast the argument, as in `x::DOUBLE`" };
            return self.planner.refuse(span, message, help);
        }
        Some(self.planner.typed(span, build::cast(argument, Type::Double, false))?.expr)
    }

    fn fraction(&mut self, name: &str, fraction: Typed, span: Span) -> Option<f64> {
        match build::cast(fraction, Type::Double, false).ok().as_ref().and_then(|fraction| fraction.expr.as_literal()) {
            Some(&Value::Double(fraction @ 0.0..=1.0)) => Some(fraction),
            _ => {
                let message = format!("the fraction of `{name}` must be a constant from 0 to 1");
                self.planner.refuse(span, message, "for 95 percent write 0.95")
            }
        }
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
            ("first_value" | "first", _) => (First { ignore_nulls }, expr, ty),
            ("any_value", _) => (First { ignore_nulls: true }, expr, ty),
            ("mode", _) => (AggregateFunction::Mode, expr, ty),
            ("approx_count_distinct" | "approx_distinct", _) => (AggregateFunction::Estimate, expr, Type::BigInt),
            ("last_value" | "last", _) => (Last { ignore_nulls }, expr, ty),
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
            ("bit_and" | "bit_or" | "bit_xor", _) if !matches!(ty, Type::BigInt | Type::Null) => {
                let message = format!("`{name}` needs an integer, not {ty}");
                return self.planner.refuse(span, message, "cast the argument, as in `x::BIGINT`");
            }
            ("bit_and", _) => (AggregateFunction::BitAnd, expr, Type::BigInt),
            ("bit_or", _) => (AggregateFunction::BitOr, expr, Type::BigInt),
            ("bit_xor", _) => (AggregateFunction::BitXor, expr, Type::BigInt),
            ("sum", Some((number, ty))) => (Sum(number), expr, ty),
            ("avg", Some((number, ty))) => {
                (Avg(number), expr, if number == Number::BigInt { Type::Double } else { ty })
            }
            _ => {
                let spread = Spread { sample: !name.ends_with("_pop"), root: name.starts_with("stddev") };
                (spread, self.double(name, argument, span)?, Type::Double)
            }
        })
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
