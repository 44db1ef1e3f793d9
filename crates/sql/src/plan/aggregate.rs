//! Aggregates, as both `GROUP BY` and `OVER` use them.

use epzilla_expr::Expr;
use serde::{Deserialize, Serialize};

use super::SortKey;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Aggregate {
    pub function: AggregateFunction,
    /// The columns of its arguments: none for `count(*)`.
    pub arguments: Vec<usize>,
    /// A column that must be true for the row to count.
    pub filter: Option<usize>,
    pub distinct: bool,
    /// It takes its rows in this order, and else in that of time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub order: Vec<SortKey>,
}

/// Aggregates over the matches that a join or a lookup finds for one row.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    /// Over the row followed by its match. These are the columns that the aggregates name.
    pub inputs: Vec<Expr>,
    pub aggregates: Vec<Aggregate>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum AggregateFunction {
    Count,
    Sum(Number),
    Avg(Number),
    /// Also `bool_and`.
    Min,
    /// Also `bool_or`.
    Max,
    /// Of a `DOUBLE`: the variance, or with `root` the standard deviation.
    Spread {
        sample: bool,
        root: bool,
    },
    First {
        ignore_nulls: bool,
    },
    Last {
        ignore_nulls: bool,
    },
    /// `array_agg`.
    Collect {
        ignore_nulls: bool,
    },
    /// The first argument, from the first row in which the second is least.
    ArgMin,
    ArgMax,
    Quantile(Quantile),
    /// `percentile_disc`: the first value that has this fraction of all up to it.
    Discrete {
        fraction: f64,
        descending: bool,
    },
    /// The most frequent value, and of several the least.
    Mode,
    /// `approx_count_distinct`.
    Estimate,
    /// Of two `DOUBLE`s, `y` and `x`.
    Relation(Statistic),
    /// Of a `DOUBLE`: each value counts so much, and the mean before it the rest.
    Ewma(f64),
    /// The value of the only row. A second row is a failure.
    Only,
    /// Of a `BIGINT`.
    BitAnd,
    BitOr,
    BitXor,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Statistic {
    Correlation,
    SampleCovariance,
    Covariance,
    Slope,
    Intercept,
    Determination,
}

impl Statistic {
    pub const NAMED: [(&str, Self); 6] = [
        ("corr", Self::Correlation),
        ("covar_samp", Self::SampleCovariance),
        ("covar_pop", Self::Covariance),
        ("regr_slope", Self::Slope),
        ("regr_intercept", Self::Intercept),
        ("regr_r2", Self::Determination),
    ];
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quantile {
    /// From 0 to 1.
    pub fraction: f64,
    /// The declared scale of a `DECIMAL`, to which the result is cut, as in DuckDB.
    pub scale: Option<u8>,
}

/// The type of what is added up.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Number {
    BigInt,
    Double,
    Decimal,
    /// Without months, or with them counted as 30 days.
    Interval,
}

impl Aggregate {
    /// All that it reads.
    pub fn columns(&self) -> impl Iterator<Item = usize> {
        self.arguments.iter().chain(&self.filter).chain(self.order.iter().map(|key| &key.column)).copied()
    }

    pub(crate) fn columns_mut(&mut self) -> impl Iterator<Item = &mut usize> {
        self.arguments.iter_mut().chain(&mut self.filter).chain(self.order.iter_mut().map(|key| &mut key.column))
    }
}

impl AggregateFunction {
    /// Whether `DISTINCT` can change its result.
    pub(crate) fn counts_repeats(self) -> bool {
        !matches!(
            self,
            Self::Min | Self::Max | Self::ArgMin | Self::ArgMax | Self::Estimate | Self::BitAnd | Self::BitOr
        )
    }

    /// Whether `ORDER BY` can.
    pub(crate) fn heeds_order(self) -> bool {
        matches!(self, Self::First { .. } | Self::Last { .. } | Self::Collect { .. } | Self::Ewma(_))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Count => "count",
            Self::Sum(_) => "sum",
            Self::Avg(_) => "avg",
            Self::Min => "min",
            Self::Max => "max",
            Self::Spread { sample: true, root: true } => "stddev",
            Self::Spread { sample: true, root: false } => "variance",
            Self::Spread { sample: false, root: true } => "stddev_pop",
            Self::Spread { sample: false, root: false } => "var_pop",
            Self::First { .. } => "first_value",
            Self::Last { .. } => "last_value",
            Self::Collect { .. } => "array_agg",
            Self::ArgMin => "arg_min",
            Self::ArgMax => "arg_max",
            Self::Quantile(Quantile { fraction: 0.5, .. }) => "median",
            Self::Quantile(_) => "quantile_cont",
            Self::Discrete { .. } => "percentile_disc",
            Self::Mode => "mode",
            Self::Estimate => "approx_count_distinct",
            Self::Relation(statistic) => Statistic::NAMED.iter().find(|it| it.1 == statistic).map_or("", |it| it.0),
            Self::Ewma(_) => "ewma",
            Self::Only => "only",
            Self::BitAnd => "bit_and",
            Self::BitOr => "bit_or",
            Self::BitXor => "bit_xor",
        }
    }
}
