//! `x = ANY (array)` and its relatives. A constant array becomes an `IN`, an `OR` or an `AND`, which an index can use.

use epzilla_model::{Type, Value};

use super::array::with_element;
use super::coerce::{cast, without_digits};
use super::compare::{compare, in_list};
use super::logic::{and, not, or};
use super::matching::{like, regex_match};
use super::network::containment;
use super::{Built, TypeError, Typed, array_of};
use crate::Comparison::{self, Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual};
use crate::function::Kind;

pub(super) fn quantified(operator: &str, all: bool, operand: Typed, mut array: Typed) -> Built {
    if array.as_text().is_some() {
        array = cast(array, array_of(without_digits(&operand.ty))?, false)?;
    }
    let comparisons = [Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual];
    let comparison = comparisons.into_iter().find(|comparison| comparison.symbol() == operator);
    let Some(elements) = array.expr.as_literal().and_then(Value::as_array) else {
        return by_row(comparison.ok_or_else(|| needs_constants(operator))?, all, operand, array);
    };
    let elements: Vec<_> = elements.iter().cloned().map(Typed::literal).collect();
    match (comparison, all) {
        _ if elements.is_empty() => return Ok(Typed::literal(Value::Boolean(all))),
        (Some(Equal), false) => return in_list(operand, elements),
        (Some(NotEqual), true) => return not(in_list(operand, elements)?),
        _ => operand.check_repeats(elements.len())?,
    }
    let test = |element| match (comparison, operator) {
        (Some(comparison), _) => compare(comparison, operand.clone(), element),
        (_, "like" | "ilike") => like(operand.clone(), element, None, operator == "ilike"),
        (_, "~" | "~*") => regex_match(operand.clone(), element, operator == "~*"),
        _ => containment(operator, operand.clone(), element),
    };
    let tests = elements.into_iter().map(test).collect::<Result<_, _>>()?;
    if all { and(tests) } else { or(tests) }
}

fn by_row(comparison: Comparison, all: bool, operand: Typed, array: Typed) -> Built {
    let [array, operand] = with_element(array, operand)?;
    Ok(Typed::applied(Kind::Quantified { comparison, all }, [operand, array], Type::Boolean))
}

fn needs_constants(operator: &str) -> TypeError {
    TypeError::new(format!("`{}` takes ANY and ALL only with an array of constants", operator.to_uppercase()))
        .help("write them as `ARRAY['a', 'b']`, or keep them in a table and ask with EXISTS")
}
