//! Comparisons. Where it means the same, a constant takes the other side's type, so that an index sees a bare column.

use epzilla_model::{Type, Value};

use super::coerce::{unify, widening, without_digits};
use super::logic::{and, or};
use super::{Built, TypeError, Typed};
use crate::function::cast::cast;
use crate::{Comparison, Expr};

pub(super) fn compare(comparison: Comparison, left: Typed, right: Typed) -> Built {
    let right = narrowed(right, &left.ty, comparison);
    let left = narrowed(left, &right.ty, comparison.flipped());
    Ok(Typed::boolean(Expr::Compare(comparison, unified([left, right])?)))
}

/// `IS NOT DISTINCT FROM`.
pub fn same(left: Typed, right: Typed) -> Built {
    let right = narrowed(right, &left.ty, Comparison::Equal);
    let left = narrowed(left, &right.ty, Comparison::Equal);
    Ok(Typed::boolean(Expr::Same(unified([left, right])?)))
}

pub fn is_null(operand: Typed) -> Built {
    Ok(Typed::boolean(Expr::IsNull(Box::new(operand.expr))))
}

pub fn between(operand: Typed, low: Typed, high: Typed) -> Built {
    operand.check_repeats(2)?;
    and(vec![
        compare(Comparison::GreaterOrEqual, operand.clone(), low)?,
        compare(Comparison::LessOrEqual, operand, high)?,
    ])
}

pub fn in_list(operand: Typed, list: Vec<Typed>) -> Built {
    if list.len() == 1 || list.iter().any(|item| item.expr.as_literal().is_none()) {
        operand.check_repeats(list.len())?;
        return or(list
            .into_iter()
            .map(|item| compare(Comparison::Equal, operand.clone(), item))
            .collect::<Result<_, _>>()?);
    }
    let mut all: Vec<Typed> = list.into_iter().map(|item| narrowed(item, &operand.ty, Comparison::Equal)).collect();
    all.insert(0, operand);
    unify(&mut all)?;
    let operand = all.remove(0);
    let mut values: Vec<Value> = all.iter().filter_map(|item| item.expr.as_literal().cloned()).collect();
    values.sort();
    values.dedup();
    // A NULL in the list turns "no" into "unknown". It stays outside, so that the list holds only what can match.
    let unknown = values.pop_if(|last| last.is_null()).map(Typed::literal);
    or([Typed::boolean(Expr::In(Box::new(operand.expr), values.into()))].into_iter().chain(unknown).collect())
}

fn unified(mut sides: [Typed; 2]) -> Result<Box<[Expr; 2]>, TypeError> {
    unify(&mut sides)?;
    Ok(Box::new(sides.map(|side| side.expr)))
}

/// The right side of `x comparison constant` in the narrower type of `x`, if that type holds it exactly.
/// A bound on an integer is first moved to the whole number that admits the same values.
fn narrowed(constant: Typed, ty: &Type, comparison: Comparison) -> Typed {
    let is_wider = *ty != Type::Null && widening(ty, &without_digits(&constant.ty)).is_some_and(|steps| steps > 0);
    let Some(value) = constant.expr.as_literal().filter(|_| is_wider) else { return constant };
    let value = match (value, comparison) {
        (Value::Decimal(bound), Comparison::Greater | Comparison::LessOrEqual) => Value::Decimal(bound.floor()),
        (Value::Decimal(bound), Comparison::Less | Comparison::GreaterOrEqual) => Value::Decimal(bound.ceil()),
        // From here on, several integers convert to one double.
        (Value::Double(bound), _) if bound.abs() >= (1_u64 << 53) as f64 => {
            return constant;
        }
        (Value::Array(_), _) => return constant,
        _ => value.clone(),
    };
    let is_exact = |narrow: &Value| cast(narrow, &without_digits(&constant.ty)).is_ok_and(|back| back == value);
    match cast(&value, &without_digits(ty)).ok().filter(is_exact) {
        Some(narrow) => Typed { expr: Expr::literal(narrow), ty: without_digits(ty) },
        None => constant,
    }
}
