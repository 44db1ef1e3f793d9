//! What an evaluation costs, in the units of `Pace`. It follows from the expression and its values, and never from a
//! clock or a cache.

use std::cell::Cell;

use crate::Expr;
use crate::function::Kind;

const NODE: u64 = 4;
/// Of the calls that can cost far more than their input is long. From here on an expression is costly.
const COSTLY: u64 = 2_000;
/// A count or width up to this leaves text short.
const SMALL: i64 = 64;

thread_local! {
    static SPENT: Cell<u64> = const { Cell::new(0) };
}

/// Counts work that depends on values, such as on the length of a text.
#[inline]
pub(crate) fn spend(units: usize) {
    SPENT.set(SPENT.get().wrapping_add(units as u64));
}

/// Text that is made may also be kept, saved and delivered.
#[inline]
pub(crate) fn spend_on_making(text: &str) {
    spend(8 * text.len());
}

/// Also returns the part of the cost that depends on values.
#[inline]
pub fn measured<T>(evaluate: impl FnOnce() -> T) -> (T, u64) {
    let before = SPENT.get();
    let outcome = evaluate();
    (outcome, SPENT.get().wrapping_sub(before))
}

impl Expr {
    /// The part of the cost that does not depend on values.
    pub fn fixed_cost(&self) -> u64 {
        NODE + self.own_risk() + self.children().iter().map(Self::fixed_cost).sum::<u64>()
    }

    /// Whether one row can keep it busy for long: it can make a long text of a short one, compiles patterns, or
    /// rewrites a text many times.
    pub fn is_costly(&self) -> bool {
        self.risk() >= COSTLY
    }

    fn risk(&self) -> u64 {
        self.own_risk() + self.children().iter().map(Self::risk).sum::<u64>()
    }

    fn own_risk(&self) -> u64 {
        let Self::Call(function, arguments) = self else { return 0 };
        let is_small = || matches!(arguments[1].as_literal(), Some(epzilla_model::Value::BigInt(..=SMALL)));
        match &*function.0 {
            Kind::Rewrite { compiled: None, .. } => 2 * COSTLY,
            Kind::Rewrite { .. } => COSTLY / 4,
            Kind::Builtin(builtin) => match builtin.name {
                "~" | "~*" => 2 * COSTLY,
                "repeat" if is_small() => COSTLY / 2,
                "lpad" | "rpad" if is_small() => 0,
                "repeat" | "lpad" | "rpad" | "levenshtein" | "damerau_levenshtein" | "@>" | "<@" => COSTLY,
                "to_hex" | "to_base64" | "url_encode" | "to_json" | "json_object" => COSTLY / 4,
                "like_escape" | "ilike_escape" | "replace" => COSTLY / 16,
                _ => 0,
            },
            _ => 0,
        }
    }
}
