//! The commands behind epzilla's binaries.
//!
//! Internal to epzilla: this library has no stable API.

mod command;
mod console;
mod error;
mod input;
mod memory;
mod remote;
mod report;
pub mod role;
mod rules;

use std::process::ExitCode;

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

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(help) if !help.use_stderr() => help.exit(),
        Err(mistake) => {
            mistake.to_string().lines().for_each(console::note);
            return ExitCode::from(COULD_NOT_RUN);
        }
    };
    match arguments.command.execute() {
        Ok(Verdict::Passed) | Err(Error::OutputClosed) => ExitCode::SUCCESS,
        Ok(Verdict::Failed) => ExitCode::FAILURE,
        Err(error) => {
            error.report();
            ExitCode::from(COULD_NOT_RUN)
        }
    }
}
