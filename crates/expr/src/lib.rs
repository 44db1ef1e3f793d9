//! Typed scalar expressions: how they are built, inspected and evaluated. Nothing here knows SQL text.
//!
//! Internal to epzilla: this crate has no stable API. [`build`] checks types and makes an [`Expr`], which gives the
//! same result on every host.

pub mod build;
mod clue;
mod confine;
mod cost;
mod eval;
mod fault;
mod function;
mod like;
mod pattern;
mod period;
mod shape;
mod show;
mod tree;

pub use build::{BinaryOp, TypeError, Typed};
pub use clue::{Clue, Needle, fold};
pub use cost::measured;
pub use eval::Row;
pub use fault::Fault;
pub use function::Function;
pub use function::calendar::add_months;
pub use function::grid::Grid;
pub use function::layout::lacks_year;
pub use like::LikePattern;
pub use pattern::{RegexPattern, TextPattern};
pub use period::Period;
pub use tree::{Comparison, Expr, Literal};

/// The longest `LIKE` pattern or regular expression.
pub const MAX_PATTERN_BYTES: usize = 16 << 10;
/// The longest text that a function may build.
pub const MAX_TEXT_BYTES: usize = 64 << 20;
/// The greatest [`Expr::size`] that the forms which repeat an operand may reach.
pub const MAX_NODES: usize = 100_000;
