//! Warnings of rules that are valid, but cannot mean what their author wants. Each speaks only when it is sure.

mod extract;
mod never;
mod options;
mod zero;

pub use extract::check_null_test;
pub use never::{Never, never_holds};
pub use options::check_options;
pub use zero::check_divisor;

#[cfg(test)]
mod tests;
