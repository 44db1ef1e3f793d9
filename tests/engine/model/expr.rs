//! Expressions, aggregates and window functions, and their SQL.

use std::fmt;
use std::rc::Rc;

use epzilla_model::{Micros, Value};

use super::{Length, Link, Offset, list};

/// `k` and `n` have few values and serve as keys. `d` holds halves, so that its sums are exact.
#[derive(Clone, Copy, PartialEq)]
pub enum Column {
    Ts,
    K,
    N,
    V,
    D,
    S,
    WindowStart,
    WindowEnd,
}

impl Column {
    pub const ALL: [Self; 6] = [Self::Ts, Self::K, Self::N, Self::V, Self::D, Self::S];

    /// This column of the table that has the alias `t{table}`.
    pub fn of(self, table: usize) -> Expr {
        Expr::Column(table, self)
    }
}

#[derive(Clone)]
pub enum Expr {
    Column(usize, Column),
    Literal(Value),
    Call(Op, Vec<Expr>),
    Aggregate(Box<Aggregate>),
    Over(Box<Over>),
    /// `EXISTS` or `IN`: the answer of the select's link at this index.
    Probe(usize, Rc<Link>),
}

#[derive(Clone, Copy)]
pub enum Op {
    And,
    Or,
    Not,
    Compare(Comparison),
    IsNull,
    IsDistinct,
    In,
    Between,
    Text(&'static TextTest),
    Case,
    Coalesce,
    Greatest,
    Add,
    Subtract,
    Multiply,
    Divide,
    CastToBigInt,
    Shift(Micros),
}

impl Op {
    pub fn of(self, arguments: impl Into<Vec<Expr>>) -> Expr {
        Expr::Call(self, arguments.into())
    }
}

#[derive(Clone, Copy)]
pub enum Comparison {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

/// A test of text, in SQL with `{}` for its operand, and in Rust.
pub struct TextTest(pub &'static str, pub fn(&str) -> bool);

#[derive(Clone)]
pub struct Aggregate {
    pub fold: Fold,
    /// `None` for `count(*)`.
    pub argument: Option<Expr>,
    pub distinct: bool,
    pub filter: Option<Expr>,
}

#[derive(Clone, Copy)]
pub enum Fold {
    Count,
    Sum,
    Min,
    Max,
    Avg,
    Variance,
    Stddev,
    BoolAnd,
    BoolOr,
}

/// A window function, ordered by `t0.ts`.
#[derive(Clone)]
pub struct Over {
    pub function: WindowFunction,
    pub partition: Vec<Expr>,
    /// Without one, SQL's default: everything up to the last row of equal time.
    pub frame: Option<Frame>,
}

#[derive(Clone)]
pub enum WindowFunction {
    Aggregate(Aggregate),
    First { value: Expr, ignore_nulls: bool },
    Last { value: Expr, ignore_nulls: bool },
    Lag { value: Expr, offset: usize, default: Expr, ignore_nulls: bool },
    RowNumber,
}

/// From `start` before the current row, or from the very first, to `end` before it.
#[derive(Clone, Copy)]
pub struct Frame {
    pub unit: Unit,
    pub start: Option<i64>,
    pub end: i64,
    pub exclude_current: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Rows,
    Micros,
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["ts", "k", "n", "v", "d", "s", "window_start", "window_end"][*self as usize])
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["=", "<>", "<", "<=", ">", ">="][*self as usize])
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Column(table, column) => write!(f, "t{table}.{column}"),
            Self::Literal(Value::Varchar(text)) => write!(f, "'{text}'"),
            Self::Literal(value) => value.fmt(f),
            Self::Aggregate(aggregate) => aggregate.fmt(f),
            Self::Over(over) => over.fmt(f),
            Self::Probe(_, link) => link.fmt(f),
            Self::Call(op, x) => match op {
                Op::And => write!(f, "({} AND {})", x[0], x[1]),
                Op::Or => write!(f, "({} OR {})", x[0], x[1]),
                Op::Not => match &x[0] {
                    Self::Call(Op::In, x) => write!(f, "({} NOT IN ({}))", x[0], list(&x[1..])),
                    Self::Call(Op::IsNull, x) => write!(f, "({} IS NOT NULL)", x[0]),
                    other => write!(f, "(NOT {other})"),
                },
                Op::Compare(comparison) => write!(f, "({} {comparison} {})", x[0], x[1]),
                Op::IsNull => write!(f, "({} IS NULL)", x[0]),
                Op::IsDistinct => write!(f, "({} IS DISTINCT FROM {})", x[0], x[1]),
                Op::In => write!(f, "({} IN ({}))", x[0], list(&x[1..])),
                Op::Between => write!(f, "({} BETWEEN {} AND {})", x[0], x[1], x[2]),
                Op::Text(test) => write!(f, "({})", test.0.replace("{}", &x[0].to_string())),
                Op::Case => write!(f, "CASE WHEN {} THEN {} ELSE {} END", x[0], x[1], x[2]),
                Op::Coalesce => write!(f, "coalesce({})", list(x)),
                Op::Greatest => write!(f, "greatest({})", list(x)),
                Op::Add => write!(f, "({} + {})", x[0], x[1]),
                Op::Subtract => write!(f, "({} - {})", x[0], x[1]),
                Op::Multiply => write!(f, "({} * {})", x[0], x[1]),
                Op::Divide => write!(f, "({} / {})", x[0], x[1]),
                Op::CastToBigInt => write!(f, "CAST({} AS BIGINT)", x[0]),
                Op::Shift(offset) => write!(f, "{}{}", x[0], Offset(*offset)),
            },
        }
    }
}

impl fmt::Display for Fold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["count", "sum", "min", "max", "avg", "variance", "stddev", "bool_and", "bool_or"][*self as usize])
    }
}

impl fmt::Display for Aggregate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let distinct = if self.distinct { "DISTINCT " } else { "" };
        let argument = self.argument.as_ref().map_or("*".into(), Expr::to_string);
        write!(f, "{}({distinct}{argument})", self.fold)?;
        self.filter.iter().try_for_each(|filter| write!(f, " FILTER (WHERE {filter})"))
    }
}

impl fmt::Display for Over {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nulls = |ignore: &bool| if *ignore { " IGNORE NULLS" } else { "" };
        match &self.function {
            WindowFunction::Aggregate(aggregate) => aggregate.fmt(f),
            WindowFunction::First { value, ignore_nulls } => write!(f, "first_value({value}){}", nulls(ignore_nulls)),
            WindowFunction::Last { value, ignore_nulls } => write!(f, "last_value({value}){}", nulls(ignore_nulls)),
            WindowFunction::Lag { value, offset, default, ignore_nulls } => {
                write!(f, "lag({value}, {offset}, {default}){}", nulls(ignore_nulls))
            }
            WindowFunction::RowNumber => f.write_str("row_number()"),
        }?;
        f.write_str(" OVER (")?;
        if !self.partition.is_empty() {
            write!(f, "PARTITION BY {} ", list(&self.partition))?;
        }
        f.write_str("ORDER BY t0.ts")?;
        self.frame.iter().try_for_each(|frame| write!(f, " {frame}"))?;
        f.write_str(")")
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let edge = |distance| match (distance, self.unit) {
            (None, _) => "UNBOUNDED PRECEDING".into(),
            (Some(0), _) => "CURRENT ROW".into(),
            (Some(rows), Unit::Rows) => format!("{rows} PRECEDING"),
            (Some(micros), Unit::Micros) => format!("{} PRECEDING", Length(micros)),
        };
        let unit = if self.unit == Unit::Rows { "ROWS" } else { "RANGE" };
        let exclusion = if self.exclude_current { " EXCLUDE CURRENT ROW" } else { "" };
        write!(f, "{unit} BETWEEN {} AND {}{exclusion}", edge(self.start), edge(Some(self.end)))
    }
}
