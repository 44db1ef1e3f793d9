//! The commands, one module each.

mod check;
mod explain;
mod infer;
mod run;
mod test;
mod why;

use crate::error::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Evaluate triggers on files or a pipe, and print the alerts
    Run(run::Run),
    /// Report every error and warning in the rules
    Check(check::Check),
    /// Show how the rules will run, and what bounds their state
    Explain(explain::Explain),
    /// Run scenario files: triggers, events and the alerts that they must give
    Test(test::Test),
    /// Print a CREATE STREAM that reads a file
    Infer(infer::Infer),
    /// Show the events behind an alert, or why nothing fired
    Why(why::Why),
}

/// How a command that ran to its end went.
pub enum Verdict {
    Passed,
    Failed,
}

impl Command {
    pub fn execute(self) -> Result<Verdict> {
        match self {
            Self::Run(command) => command.execute(),
            Self::Why(command) => command.execute(),
            Self::Infer(command) => command.execute(),
            Self::Test(command) => command.execute(),
            Self::Check(command) => command.execute(),
            Self::Explain(command) => command.execute(),
        }
    }
}
