//! The options of a sink or source: the rules that they must pass, and their values at run time.

mod check;
pub mod rule;
mod values;

pub use check::check;
pub use rule::Rules;
pub use values::{Options, unescape};
