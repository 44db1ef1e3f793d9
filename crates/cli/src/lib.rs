//! The commands behind epzilla's binaries.
//!
//! Internal to epzilla: this library has no stable API.

mod command;
mod console;
pub mod embedding;
mod error;
mod input;
mod invocation;
mod memory;
mod remote;
mod report;
pub mod role;
mod rules;

use clap::Parser;

pub use command::cases;
use command::{Command, Verdict};
use error::Error;
pub use memory::Allocator;

/// The exit status of a command that could not run.
const COULD_NOT_RUN: u8 = 2;

/// Standing SQL triggers on event streams
#[derive(Parser)]
#[command(name = "epzilla", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

/// Runs the command that the process's arguments name, and gives its exit status.
pub fn main() -> u8 {
    memory::prepare();
    let arguments = match Arguments::try_parse_from(invocation::arguments()) {
        Ok(arguments) => arguments,
        Err(help) if !help.use_stderr() => help.exit(),
        Err(mistake) => {
            mistake.to_string().lines().for_each(console::note);
            return COULD_NOT_RUN;
        }
    };
    match arguments.command.execute() {
        Ok(Verdict::Passed) | Err(Error::OutputClosed) => 0,
        Ok(Verdict::Failed) => 1,
        Err(error) => {
            error.report();
            COULD_NOT_RUN
        }
    }
}

/// As the `main` of the program that the process's first argument names.
pub fn main_by_name() -> u8 {
    let program = std::path::PathBuf::from(invocation::arguments().into_iter().next().unwrap_or_default());
    match program.file_stem().and_then(|name| name.to_str()) {
        Some("epzilla-nameserver") => role::nameserver(),
        Some("epzilla-dispatcher") => role::dispatcher(),
        Some("epzilla-node") => role::node(),
        Some("epzilla-accumulator") => role::accumulator(),
        _ => main(),
    }
}
