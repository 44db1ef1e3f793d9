//! What an [`Expr::Call`] runs.
//!
//! Most functions and operators are rows in the table of their family: see [`builtin`]. The rest carry something that
//! was prepared once, such as a type, a unit or a time zone.

#[macro_use]
pub(crate) mod builtin;
mod arithmetic;
pub(crate) mod array;
mod bits;
pub(crate) mod calendar;
pub(crate) mod cast;
mod encoding;
#[cfg(feature = "faults")]
mod faults;
pub(crate) mod grid;
pub(crate) mod json;
pub(crate) mod layout;
mod likeness;
pub(crate) mod matching;
mod math;
mod network;
mod number_format;
mod polygon;
pub(crate) mod rewrite;
pub(crate) mod text;
mod time;
mod trigonometry;
pub(crate) mod variadic;
pub(crate) mod zone;

use epzilla_model::read::Step;
use epzilla_model::{Interval, Micros, Type, Value};
use serde::{Deserialize, Serialize};

use self::builtin::Builtin;
use self::calendar::Unit;
use self::grid::Grid;
use self::json::Extract;
use self::layout::Layout;
use self::rewrite::Rewrite;
use self::zone::Zone;
use crate::fault::Try;
use crate::show::quote;
use crate::{Comparison, Expr, RegexPattern, Row};

const FAULTS: Option<&[Builtin]> = cfg_select! {
    feature = "faults" => Some(faults::TABLE),
    _ => None,
};

/// Every function and operator that is chosen by the types of its arguments.
pub(crate) fn builtins() -> impl Iterator<Item = &'static Builtin> {
    [arithmetic::TABLE, math::TABLE, text::TABLE, matching::TABLE, time::TABLE, trigonometry::TABLE, network::TABLE]
        .into_iter()
        .chain([bits::TABLE, encoding::TABLE, json::TABLE, likeness::TABLE, number_format::TABLE, polygon::TABLE])
        .chain(FAULTS)
        .flatten()
}

/// The alias keeps serde from taking the reference for a borrow of its input.
type StaticBuiltin = &'static Builtin;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Function(pub(crate) Box<Kind>);

/// It is part of stored plans, as [`Expr`] is. A builtin is encoded by its signature.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Kind {
    Builtin(StaticBuiltin),
    /// Evaluates arguments only until one is not NULL.
    Coalesce,
    Cast {
        from: Type,
        to: Type,
        or_null: bool,
    },
    Truncate(Unit),
    /// The number of starts of the unit between two times.
    Boundaries(Unit),
    /// From an instant to the clock on the wall, or `back`. Without a zone, the second argument names it.
    Convert {
        zone: Option<Zone>,
        back: bool,
    },
    /// With calendar months, `size` is the most that those last.
    WindowEdge {
        size: Micros,
        zone: Option<Zone>,
        end: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        grid: Option<Grid>,
    },
    /// `ANY` or `ALL`, of an array that differs from row to row.
    Quantified {
        comparison: Comparison,
        all: bool,
    },
    /// The pattern is `compiled` if it is a constant.
    Rewrite {
        how: Rewrite,
        compiled: Option<RegexPattern>,
    },
    WriteTime(Layout),
    ReadTime {
        layouts: Vec<Layout>,
        or_null: bool,
    },
    /// The number of whole units between two times.
    Elapsed(Unit),
    /// Its second argument is the path as it was written.
    Json(Extract, Vec<Step>),
}

/// How a call is spelled.
pub(crate) enum Notation {
    Prefix(&'static str),
    Infix(&'static str),
    /// What stands before and after the list of arguments.
    Around(String, String),
    Subscript,
    /// An operator with its `ANY` or `ALL`.
    Quantified(String),
}

impl Function {
    #[inline(always)]
    pub(crate) fn call(&self, arguments: &[Expr], row: Row<'_>) -> Try<Value> {
        if matches!(*self.0, Kind::Coalesce) {
            let mut values = arguments.iter().map(|argument| argument.eval(row));
            return values.find(|value| !matches!(value, Ok(Value::Null))).unwrap_or(Ok(Value::Null));
        }
        match arguments {
            [a] if let Some(a) = a.in_place(row) => self.apply(&[a]),
            [a, b] if let (Some(a), Some(b)) = (a.in_place(row), b.in_place(row)) => self.apply(&[a, b]),
            [a] => self.apply(&[&*a.eval_ref(row)?]),
            [a, b] => self.apply(&[&*a.eval_ref(row)?, &*b.eval_ref(row)?]),
            [a, b, c] => self.apply(&[&*a.eval_ref(row)?, &*b.eval_ref(row)?, &*c.eval_ref(row)?]),
            _ => {
                let values = arguments.iter().map(|argument| argument.eval(row)).collect::<Try<Vec<_>>>()?;
                self.apply(&values.iter().collect::<Vec<_>>())
            }
        }
    }

    #[inline(always)]
    fn apply(&self, values: &[&Value]) -> Try<Value> {
        match &*self.0 {
            Kind::Builtin(builtin) => (builtin.run)(values),
            &Kind::WindowEdge { size, zone: None, end, grid: None } if let [Value::Timestamp(time)] = values => {
                Ok(Value::Timestamp(Grid::default().edge(*time, size, None, end)))
            }
            Kind::Cast { to, or_null: false, .. } if let [value] = values => cast::cast(value, to),
            prepared => prepared.apply(values),
        }
    }

    pub(crate) fn can_fail(&self, arguments: &[Expr]) -> bool {
        match &*self.0 {
            Kind::Builtin(builtin) => !(builtin.is_safe)(arguments),
            Kind::Cast { from, to, or_null } => !or_null && cast::can_fail(from, to),
            Kind::Convert { zone, .. } => zone.is_none(),
            Kind::Rewrite { how, compiled } => compiled.is_none() || *how != Rewrite::Extract,
            Kind::WriteTime(_) => true,
            Kind::ReadTime { or_null, .. } => !or_null,
            Kind::Coalesce
            | Kind::Truncate(_)
            | Kind::Boundaries(_)
            | Kind::Elapsed(_)
            | Kind::Json(..)
            | Kind::WindowEdge { .. }
            | Kind::Quantified { .. } => false,
        }
    }

    pub(crate) fn is(&self, name: &str, parameters: &[Type]) -> bool {
        matches!(*self.0, Kind::Builtin(builtin) if builtin.name == name && builtin.parameters == parameters)
    }

    pub(crate) fn notation(&self) -> Notation {
        let call = |name: &str| Notation::Around(format!("{name}("), ")".into());
        match &*self.0 {
            Kind::Builtin(builtin) if **builtin == array::ARRAY => Notation::Around("ARRAY[".into(), "]".into()),
            Kind::Builtin(builtin) if **builtin == array::SUBSCRIPT => Notation::Subscript,
            Kind::Builtin(builtin) if !builtin.is_operator() => call(builtin.name),
            Kind::Builtin(builtin) if builtin.parameters.len() == 1 => Notation::Prefix(builtin.name),
            Kind::Builtin(builtin) => Notation::Infix(builtin.name),
            Kind::Coalesce => call("coalesce"),
            Kind::Cast { to, or_null, .. } => {
                Notation::Around(if *or_null { "TRY_CAST(" } else { "CAST(" }.into(), format!(" AS {to})"))
            }
            Kind::Truncate(unit) => Notation::Around(format!("date_trunc('{}', ", unit.name), ")".into()),
            Kind::Boundaries(unit) => Notation::Around(format!("date_diff('{}', ", unit.name), ")".into()),
            Kind::Convert { .. } => Notation::Infix("AT TIME ZONE"),
            Kind::Elapsed(unit) => Notation::Around(format!("timestampdiff({}, ", unit.name), ")".into()),
            Kind::Json(extract, _) => call(extract.name()),
            Kind::WindowEdge { size, zone, end, grid } => {
                let Grid { months, offset } = grid.unwrap_or_default();
                let size = if months > 0 { format!("{months} months") } else { Interval::in_words(*size) };
                let offset = (offset != 0).then(|| format!(", INTERVAL '{}'", Interval::in_words(offset)));
                let zone = zone.as_ref().map(|zone| format!(", {}", quote(zone.name())));
                let close = format!(", INTERVAL '{size}'{}{})", offset.unwrap_or_default(), zone.unwrap_or_default());
                Notation::Around(if *end { "window_end(" } else { "window_start(" }.into(), close)
            }
            Kind::Quantified { comparison, all } => {
                Notation::Quantified(format!("{} {}", comparison.symbol(), if *all { "ALL" } else { "ANY" }))
            }
            Kind::Rewrite { how: Rewrite::Extract, .. } => call("regexp_extract"),
            Kind::Rewrite { how: Rewrite::ReplaceFirst, .. } => call("regexp_replace"),
            Kind::Rewrite { how: Rewrite::ReplaceAll, .. } => {
                Notation::Around("regexp_replace(".into(), ", 'g')".into())
            }
            Kind::WriteTime(_) => call("strftime"),
            Kind::ReadTime { or_null, .. } => call(if *or_null { "try_strptime" } else { "strptime" }),
        }
    }
}

impl Kind {
    /// Runs one of the prepared functions, which give NULL for a NULL unless an array is empty.
    fn apply(&self, values: &[&Value]) -> Try<Value> {
        use Value::{Timestamp, Varchar};
        Ok(match (self, values) {
            (Self::Cast { to, or_null: true, .. }, [value]) => cast::cast(value, to).unwrap_or_default(),
            (Self::Truncate(unit), [Timestamp(time)]) => Timestamp(unit.truncate(*time)),
            (Self::Boundaries(unit), [Timestamp(from), Timestamp(to)]) => Value::BigInt(unit.boundaries(*from, *to)),
            (Self::Convert { zone: Some(zone), back }, [Timestamp(time), _]) => Timestamp(zone.convert(*time, *back)),
            (Self::Convert { zone: None, back }, [Timestamp(time), Varchar(name)]) => {
                Timestamp(Zone::named(name)?.convert(*time, *back))
            }
            (Self::WindowEdge { size, zone, end, grid }, [Timestamp(time)]) => {
                Timestamp(grid.unwrap_or_default().edge(*time, *size, zone.as_ref(), *end))
            }
            (Self::Elapsed(unit), [Timestamp(from), Timestamp(to)]) => Value::BigInt(unit.elapsed(*from, *to)),
            (Self::Json(extract, steps), [Varchar(whole), _]) => extract.apply(whole, steps),
            (Self::Quantified { comparison, all }, [value, Value::Array(elements)]) => {
                array::quantified(*comparison, *all, value, elements)
            }
            (Self::Rewrite { how, compiled }, [Varchar(text), Varchar(source), last]) => match compiled {
                Some(pattern) => how.apply(pattern.regex(), text, last)?,
                None => matching::with_regex(source, false, |regex| how.apply(regex, text, last))??,
            },
            (Self::WriteTime(layout), [Timestamp(time), _]) => Varchar(layout.write(*time)?),
            (Self::ReadTime { layouts, or_null }, [Varchar(text), _]) => match layout::read(layouts, text) {
                Err(_) if *or_null => Value::Null,
                outcome => Timestamp(outcome?),
            },
            _ => Value::Null,
        })
    }
}
