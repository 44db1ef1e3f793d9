//! `AND`, `OR`, `NOT` and `CASE`. Folding never drops a term that could fail before the result is known.

use epzilla_model::Value;

use super::coerce::{condition, unify};
use super::compare::{compare, same};
use super::{Built, TypeError, Typed};
use crate::{Comparison, Expr};

pub fn and(terms: Vec<Typed>) -> Built {
    Ok(Typed::boolean(Expr::and(until_decided(terms, false)?)))
}

pub fn or(terms: Vec<Typed>) -> Built {
    Ok(Typed::boolean(Expr::or(until_decided(terms, true)?)))
}

/// The terms that matter, given that a constant `decisive` ends the evaluation.
fn until_decided(terms: Vec<Typed>, decisive: bool) -> Result<Vec<Expr>, TypeError> {
    let mut terms = terms.into_iter().map(|term| Ok(condition(term)?.expr)).collect::<Result<Vec<_>, TypeError>>()?;
    if let Some(at) = terms.iter().position(|term| term.as_literal() == Some(&Value::Boolean(decisive))) {
        terms.truncate(at + 1);
        if !terms.iter().any(Expr::can_fail) {
            terms.drain(..at);
        }
    }
    Ok(terms)
}

pub fn not(operand: Typed) -> Built {
    Ok(Typed::boolean(match condition(operand)?.expr {
        Expr::Not(inner) => *inner,
        other => Expr::Not(Box::new(other)),
    }))
}

/// `IS TRUE`, `IS FALSE` or, for `None`, `IS UNKNOWN`.
pub fn is_truth(operand: Typed, truth: Option<bool>) -> Built {
    same(condition(operand)?, Typed::literal(truth.map_or(Value::Null, Value::Boolean)))
}

pub fn case(operand: Option<Typed>, branches: Vec<(Typed, Typed)>, otherwise: Option<Typed>) -> Built {
    if let Some(operand) = &operand {
        operand.check_repeats(branches.len())?;
    }
    let (tests, mut results): (Vec<Typed>, Vec<Typed>) = branches.into_iter().unzip();
    let to_condition = |test| match &operand {
        Some(operand) => compare(Comparison::Equal, operand.clone(), test),
        None => condition(test),
    };
    let tests = tests.into_iter().map(to_condition).collect::<Result<Vec<_>, _>>()?;
    results.push(otherwise.unwrap_or(Typed::literal(Value::Null)));
    let ty = unify(&mut results)?;

    let mut parts = Vec::new();
    for (test, result) in tests.into_iter().map(|test| test.expr).chain([Expr::TRUE]).zip(results) {
        match test.as_literal().map(Value::is_true) {
            None => parts.extend([test, result.expr]),
            Some(false) => {}
            Some(true) if parts.is_empty() => return Ok(result),
            Some(true) => {
                parts.push(result.expr);
                break;
            }
        }
    }
    Ok(Typed { expr: Expr::Case(parts), ty })
}
