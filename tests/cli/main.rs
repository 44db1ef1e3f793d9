//! Runs the real binary as a user would.

mod arguments;
mod declarations;
mod encodings;
mod examples;
mod ids;
mod infer;
#[cfg(target_os = "linux")]
mod memory;
mod order;
mod pipes;
mod reports;
mod sandbox;
mod scenarios;
mod sigma;
mod stages;
mod why;
