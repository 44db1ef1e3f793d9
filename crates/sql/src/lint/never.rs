//! Finds conditions that are true for no row. It compares what a conjunction asks of each subject, and no more.

use std::cmp::Ordering;

use epzilla_expr::{Comparison, Expr};
use epzilla_model::Value;
use smallvec::SmallVec;

use crate::diagnostic::{Diagnostic, Span};

/// Terms are compared in pairs, so only this many of one conjunction are looked at.
const MOST_TERMS: usize = 64;
const ORDERINGS: [Ordering; 3] = [Ordering::Less, Ordering::Equal, Ordering::Greater];

/// Why a condition is never true.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Never {
    Constant,
    ComparedWithNull,
    NullInList,
    ComparedWithItself,
    EmptyRange,
    Contradiction,
    NegativeCount,
}

impl Never {
    pub fn warning(self, span: Span) -> Diagnostic {
        let (cause, help) = match self {
            Self::Constant => {
                ("it is false or NULL for every row", "correct or remove it; to test for NULL, use IS NULL")
            }
            Self::ComparedWithNull => ("a comparison with NULL is never true", "use IS NULL or IS NOT NULL"),
            Self::NullInList => ("NOT IN is never true if its list has a NULL", "take the NULL out of the list"),
            Self::ComparedWithItself => {
                ("it compares a value with itself", "check which input or column each side should name")
            }
            Self::EmptyRange => {
                ("no value is within its bounds", "put the lower bound first in BETWEEN; for either side, use OR")
            }
            Self::Contradiction => ("its parts contradict each other", "to accept either, use OR or IN"),
            Self::NegativeCount => {
                ("a count is never negative or NULL", "compare the count with a number it can reach")
            }
        };
        Diagnostic::warning(span, format!("this condition can never hold: {cause}")).help(help)
    }
}

pub fn never_holds(condition: &Expr) -> Option<Never> {
    match condition {
        Expr::Literal(literal) => (!literal.0.is_true()).then_some(Never::Constant),
        Expr::And(terms) => terms.iter().find_map(never_holds).or_else(|| contradiction(terms)),
        Expr::Or(terms) => terms.iter().try_fold(Never::Constant, |_, term| never_holds(term)),
        _ => match demand(condition, true)? {
            (_, Test::Compared(_, other)) if is_null(other) => Some(Never::ComparedWithNull),
            (subject, Test::Compared(allowed, other)) if subject == other && !allowed.equal() => {
                Some(Never::ComparedWithItself)
            }
            (Expr::Or(terms), Test::Truth(false)) if terms.iter().any(is_unknown) => Some(Never::NullInList),
            _ => None,
        },
    }
}

fn is_null(expr: &Expr) -> bool {
    expr.as_literal().is_some_and(Value::is_null)
}

/// Whether it is what a NULL in an `IN` list becomes.
fn is_unknown(term: &Expr) -> bool {
    is_null(term) || matches!(term, Expr::Compare(_, sides) if sides.iter().any(is_null))
}

/// For each of `ORDERINGS`, whether a comparison accepts it.
#[derive(Clone, Copy)]
struct Allowed([bool; 3]);

impl Allowed {
    fn of(comparison: Comparison, holds: bool) -> Self {
        let accepts: fn(Ordering) -> bool = match comparison {
            Comparison::Equal => Ordering::is_eq,
            Comparison::NotEqual => Ordering::is_ne,
            Comparison::Less => Ordering::is_lt,
            Comparison::LessOrEqual => Ordering::is_le,
            Comparison::Greater => Ordering::is_gt,
            Comparison::GreaterOrEqual => Ordering::is_ge,
        };
        Self(ORDERINGS.map(|ordering| accepts(ordering) == holds))
    }

    fn has(self, ordering: Ordering) -> bool {
        self.0[(ordering as i8 + 1) as usize]
    }

    fn equal(self) -> bool {
        self.has(Ordering::Equal)
    }
}

/// What a term asks of its subject. All but `IsNull(true)` also ask that it is not NULL.
#[derive(Clone, Copy)]
enum Test<'a> {
    Compared(Allowed, &'a Expr),
    /// With `false`, not among them.
    Among(&'a [Value], bool),
    IsNull(bool),
    Truth(bool),
}

/// What must be so for `term` to have the value `holds`.
fn demand(term: &Expr, holds: bool) -> Option<(&Expr, Test<'_>)> {
    Some(match term {
        Expr::Not(inner) => return demand(inner, !holds),
        Expr::IsNull(subject) => (subject, Test::IsNull(holds)),
        Expr::In(subject, list) => (subject, Test::Among(list, holds)),
        Expr::Compare(comparison, sides) => match &**sides {
            [constant @ Expr::Literal(_), subject] => {
                (subject, Test::Compared(Allowed::of(comparison.flipped(), holds), constant))
            }
            [subject, other] => (subject, Test::Compared(Allowed::of(*comparison, holds), other)),
        },
        Expr::Possible(_) => return None,
        _ => (term, Test::Truth(holds)),
    })
}

impl Test<'_> {
    /// Whether a subject with this value, which is not NULL, may pass.
    fn admits(self, value: &Value) -> bool {
        match self {
            Self::Compared(allowed, other) => other.as_literal().is_none_or(|other| allowed.has(value.cmp(other))),
            Self::Among(list, holds) => list.binary_search(value).is_ok() == holds,
            Self::IsNull(holds) => !holds,
            Self::Truth(holds) => value.is_true() == holds,
        }
    }

    /// The values that can pass, if it lists them.
    fn candidates(&self) -> Option<&[Value]> {
        match self {
            Self::Compared(Allowed([false, true, false]), other) => other.as_literal().map(std::slice::from_ref),
            Self::Among(list, true) => Some(list),
            _ => None,
        }
    }

    fn excludes(self, other: Self) -> Option<Never> {
        let contradicts = match (self, other) {
            (Self::IsNull(a), Self::IsNull(b)) | (Self::Truth(a), Self::Truth(b)) => a != b,
            (Self::IsNull(true), _) => true,
            (Self::Compared(a, x), Self::Compared(b, y)) if x == y => {
                !ORDERINGS.into_iter().any(|ordering| a.has(ordering) && b.has(ordering))
            }
            (
                Self::Compared(low @ Allowed([false, _, true]), x),
                Self::Compared(high @ Allowed([true, _, false]), y),
            ) => {
                let is_empty = match (x.as_literal()?, y.as_literal()?) {
                    (&Value::BigInt(x), &Value::BigInt(y)) => {
                        i128::from(x) + i128::from(!low.equal()) > i128::from(y) - i128::from(!high.equal())
                    }
                    (x, y) => x > y,
                };
                return is_empty.then_some(Never::EmptyRange);
            }
            _ => false,
        };
        contradicts.then_some(Never::Contradiction)
    }
}

fn contradiction(terms: &[Expr]) -> Option<Never> {
    let demands: SmallVec<[_; 8]> = terms.iter().take(MOST_TERMS).filter_map(|term| demand(term, true)).collect();
    demands.iter().find_map(|(subject, test)| {
        let mut peers = demands.iter().filter(|(other, _)| other == subject).map(|(_, test)| *test);
        let passes_all = |value: &Value| !value.is_null() && peers.clone().all(|peer| peer.admits(value));
        if test.candidates().is_some_and(|candidates| !candidates.iter().any(passes_all)) {
            return Some(Never::Contradiction);
        }
        peers.find_map(|peer| test.excludes(peer))
    })
}
