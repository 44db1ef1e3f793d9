//! Aggregates, as both `GROUP BY` and `OVER` use them.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Aggregate {
    pub function: AggregateFunction,
    /// The columns of its arguments: none for `count(*)`.
    pub arguments: Vec<usize>,
    /// A column that must be true for the row to count.
    pub filter: Option<usize>,
    pub distinct: bool,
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
    pub(crate) fn columns_mut(&mut self) -> impl Iterator<Item = &mut usize> {
        self.arguments.iter_mut().chain(&mut self.filter)
    }
}

impl AggregateFunction {
    /// Whether `DISTINCT` can change its result.
    pub(crate) fn counts_repeats(self) -> bool {
        !matches!(self, Self::Min | Self::Max | Self::ArgMin | Self::ArgMax)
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
        }
    }
}
