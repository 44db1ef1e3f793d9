//! Runs the real binary as a user would.

mod arguments;
mod declarations;
mod encodings;
mod examples;
mod ids;
mod infer;
mod order;
mod pipes;
mod reports;
mod sandbox;
mod scenarios;
mod why;
