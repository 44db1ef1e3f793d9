//! Runs the real binary as a user would.

mod arguments;
mod declarations;
mod examples;
mod order;
mod pipes;
mod infer;
mod reports;
mod scenarios;
mod why;
mod sandbox;
