//! `MATCH_RECOGNIZE` against a plain backtracking matcher, which sees whole partitions and shares no code with the
//! engine's.
//!
//! `generate` draws a `case` in the terms of `model`. `recognize` works out what it must give, with `backtrack` for
//! each match and `terms` for conditions and measures.

mod backtrack;
mod case;
mod generate;
mod load;
mod model;
mod properties;
mod recognize;
mod terms;
