//! Runs the real binary as a user would.

mod arguments;
mod examples;
mod order;
mod pipes;
mod queries;
mod reports;
mod sandbox;
