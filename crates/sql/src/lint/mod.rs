//! Warnings of rules that are valid, but cannot mean what their author wants. Each speaks only when it is sure.

mod extract;
mod never;
mod options;
mod year;
mod zero;

pub use extract::check_null_test;
pub use never::{Never, never_holds};
pub use options::check_options;
pub use year::check_year;
pub use zero::check_divisor;

#[cfg(test)]
mod tests;
