//! Evaluates an expression on a row. Columns and constants are read in place, and conditions never become values.

use std::borrow::Cow;
use std::cmp::Ordering;

use epzilla_model::{Value, decimal};

use crate::{Expr, Fault};

/// The columns that an expression reads. A column past the end is NULL.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    left: &'a [Value],
    right: &'a [Value],
}

impl<'a> Row<'a> {
    #[inline]
    pub fn one(values: &'a [Value]) -> Self {
        Self::pair(values, &[])
    }

    /// The columns of `right` follow those of `left`.
    #[inline]
    pub fn pair(left: &'a [Value], right: &'a [Value]) -> Self {
        Self { left, right }
    }

    #[inline]
    pub fn get(self, column: usize) -> &'a Value {
        static NULL: Value = Value::Null;
        self.left.get(column).or_else(|| self.right.get(column - self.left.len())).unwrap_or(&NULL)
    }
}

impl Expr {
    #[inline(always)]
    pub fn eval(&self, row: Row<'_>) -> Result<Value, Fault> {
        match self.in_place(row) {
            Some(value) => Ok(value.clone()),
            None => self.compute(row),
        }
    }

    /// Like [`Expr::eval`], but lends a column or a constant.
    #[inline(always)]
    pub fn eval_ref<'a>(&'a self, row: Row<'a>) -> Result<Cow<'a, Value>, Fault> {
        match self.in_place(row) {
            Some(value) => Ok(Cow::Borrowed(value)),
            None => self.compute(row).map(Cow::Owned),
        }
    }

    /// Whether `WHERE` keeps the row. A conjunct that is NULL guards the later ones, as a false one does.
    #[inline]
    pub fn test(&self, row: Row<'_>) -> Result<bool, Fault> {
        for conjunct in self.conjuncts() {
            let truth = match conjunct {
                Self::Compare(comparison, sides)
                    if let (Some(left), Some(right)) = (sides[0].in_place(row), sides[1].in_place(row)) =>
                {
                    comparison.of(left, right)
                }
                _ => conjunct.truth(row)?,
            };
            if truth != Some(true) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    #[inline(always)]
    pub(crate) fn in_place<'a>(&'a self, row: Row<'a>) -> Option<&'a Value> {
        match self {
            Self::Column(column) => Some(row.get(*column)),
            _ => self.as_literal(),
        }
    }

    fn compute(&self, row: Row<'_>) -> Result<Value, Fault> {
        match self {
            Self::Column(_) | Self::Literal(_) => Ok(self.in_place(row).cloned().unwrap_or_default()),
            Self::Call(function, arguments) => function.call(arguments, row),
            Self::Shift(time, offset) => {
                Ok(time.eval_ref(row)?.as_time().map_or(Value::Null, |time| Value::Timestamp(time.plus(*offset))))
            }
            Self::Case(parts) => {
                let (branches, otherwise) = parts.as_chunks();
                for [condition, result] in branches {
                    if condition.test(row)? {
                        return result.eval(row);
                    }
                }
                otherwise.first().map_or(Ok(Value::Null), |result| result.eval(row))
            }
            Self::And(_)
            | Self::Or(_)
            | Self::Not(_)
            | Self::IsNull(_)
            | Self::Compare(..)
            | Self::Same(_)
            | Self::In(..)
            | Self::Matches(..)
            | Self::Possible(_) => Ok(self.truth(row)?.map_or(Value::Null, Value::Boolean)),
        }
    }

    /// Three-valued logic: `None` is NULL.
    fn truth(&self, row: Row<'_>) -> Result<Option<bool>, Fault> {
        Ok(match self {
            Self::Compare(comparison, sides) => match (sides[0].in_place(row), sides[1].in_place(row)) {
                (Some(left), Some(right)) => comparison.of(left, right),
                _ => comparison.of(&*sides[0].eval_ref(row)?, &*sides[1].eval_ref(row)?),
            },
            Self::And(terms) => connect(terms, false, row)?,
            Self::Or(terms) => connect(terms, true, row)?,
            Self::Not(operand) => operand.truth(row)?.map(|truth| !truth),
            Self::IsNull(operand) => Some(operand.eval_ref(row)?.is_null()),
            Self::Same(sides) => Some(sides[0].eval_ref(row)? == sides[1].eval_ref(row)?),
            Self::In(operand, list) => {
                let value = operand.eval_ref(row)?;
                (!value.is_null()).then(|| list.binary_search(&value).is_ok())
            }
            Self::Matches(operand, pattern) => operand.eval_ref(row)?.as_str().map(|text| pattern.matches(text)),
            Self::Possible(condition) => Some(condition.test(row).unwrap_or(true)),
            Self::Column(_) | Self::Literal(_) | Self::Shift(..) | Self::Case(_) | Self::Call(..) => {
                if let Value::Boolean(truth) = *self.eval_ref(row)? {
                    Some(truth)
                } else {
                    None
                }
            }
        })
    }
}

/// `AND` or `OR`, which ends at the first term that is `decisive`.
fn connect(terms: &[Expr], decisive: bool, row: Row<'_>) -> Result<Option<bool>, Fault> {
    let mut result = Some(!decisive);
    for term in terms {
        match term.truth(row)? {
            Some(truth) if truth == decisive => return Ok(Some(decisive)),
            Some(_) => {}
            None => result = None,
        }
    }
    Ok(result)
}

impl crate::Comparison {
    /// The comparison that says the same with its sides swapped.
    #[must_use]
    pub fn flipped(self) -> Self {
        match self {
            Self::Equal | Self::NotEqual => self,
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
        }
    }

    /// Compares two values of one type; `None` if either is NULL.
    #[inline(always)]
    pub fn of(self, left: &Value, right: &Value) -> Option<bool> {
        let order = match (left, right) {
            (Value::Double(a), Value::Double(b)) => a.partial_cmp(b),
            (Value::BigInt(a), Value::BigInt(b)) => Some(a.cmp(b)),
            (Value::Decimal(a), Value::Decimal(b)) => Some(decimal::compare(a, b)),
            _ => None,
        };
        order.map_or_else(|| self.of_any(left, right), |order| Some(self.accepts(order)))
    }

    /// Has no branch: with real data the outcome cannot be predicted.
    #[inline(always)]
    fn accepts(self, order: Ordering) -> bool {
        let less_equal_greater: u8 = match self {
            Self::Less => 0b100,
            Self::LessOrEqual => 0b110,
            Self::Equal => 0b010,
            Self::NotEqual => 0b101,
            Self::GreaterOrEqual => 0b011,
            Self::Greater => 0b001,
        };
        less_equal_greater >> (1 - order as i8) & 1 == 1
    }

    fn of_any(self, left: &Value, right: &Value) -> Option<bool> {
        if left.is_null() || right.is_null() {
            return None;
        }
        Some(match self {
            Self::Equal => left == right,
            Self::NotEqual => left != right,
            _ => self.accepts(left.cmp(right)),
        })
    }
}
