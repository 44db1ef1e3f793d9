//! Runs the real binary as a user would.

mod arguments;
mod declarations;
mod examples;
mod infer;
mod order;
mod pipes;
mod reports;
mod sandbox;
mod scenarios;
mod why;
