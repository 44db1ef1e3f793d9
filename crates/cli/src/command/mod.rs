//! The commands, one module each.

mod advance;
mod apply;
mod audit;
mod check;
mod completions;
mod demo;
mod drain;
mod explain;
mod history;
pub mod infer;
mod join;
mod keys;
mod query;
mod replace;
mod replay;
mod revoke;
pub mod run;
mod send;
mod sigma;
mod silence;
mod sink;
pub mod status;
pub mod tail;
mod test;
mod up;
pub mod why;

pub use test::cases;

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
    /// Print a rules file with a trigger for each Sigma rule
    Sigma(sigma::Sigma),
    /// Show the events behind an alert, or why nothing fired
    Why(why::Why),
    /// Start a whole system on this machine
    Up(up::Up),
    /// Start a local system that watches made-up payments, and print its console's address
    Demo(demo::Demo),
    /// Create, change or drop definitions in a running system
    Apply(apply::Apply),
    /// List who has changed which definitions, and when
    History(history::History),
    /// Take definitions back to an earlier version
    Rollback(apply::Rollback),
    /// Run a query, or back-test rules, over a running system's retained events
    Query(query::Query),
    /// Send events or table rows to a running system
    Send(send::Send),
    /// Raise a stream's watermark
    Advance(advance::Advance),
    /// Follow or search the alerts of a running system
    Tail(tail::Tail),
    /// Keep some alerts from every sink for a while
    #[command(subcommand)]
    Silence(silence::Silence),
    /// Test a sink, or list and resend the alerts that its receiver has refused
    #[command(subcommand)]
    Sink(sink::Sink),
    /// Show members, leaders, shards and triggers
    Status(status::Status),
    /// Move a member's work away, and return when it is safe to stop
    Drain(drain::Drain),
    /// Start whichever role the system lacks most on this host
    Join(join::Join),
    /// Let a dispatcher or accumulator that has lost its folder take its place again, on an empty one
    Replace(replace::Replace),
    /// Make the credentials for a system's members and clients
    Keys(keys::Keys),
    /// Make a running system refuse a token
    Revoke(revoke::Revoke),
    /// List the applies, table replacements and administrative acts, each with its time and token
    Audit(audit::Audit),
    /// Recompute alerts from a dispatcher's folder, verify it, or restore a system from it
    Replay(replay::Replay),
    /// Print a shell's completions
    Completions(completions::Completions),
}

/// How a command that ran to its end went.
pub enum Verdict {
    Passed,
    Failed,
}

impl Command {
    pub fn execute(self) -> Result<Verdict> {
        if matches!(self, Self::Run(_) | Self::Why(_) | Self::Replay(_)) {
            crate::memory::watch();
        }
        match self {
            Self::Run(command) => command.execute(),
            Self::Why(command) => command.execute(),
            Self::Infer(command) => command.execute(),
            Self::Sigma(command) => command.execute(),
            Self::Test(command) => command.execute(),
            Self::Check(command) => command.execute(),
            Self::Explain(command) => command.execute(),
            Self::Demo(command) => command.execute(),
            Self::Completions(command) => command.execute(),
            Self::Up(command) => command.execute(),
            Self::Apply(command) => command.execute(),
            Self::History(command) => command.execute(),
            Self::Rollback(command) => command.execute(),
            Self::Query(command) => command.execute(),
            Self::Send(command) => command.execute(),
            Self::Advance(command) => command.execute(),
            Self::Tail(command) => command.execute(),
            Self::Silence(command) => command.execute(),
            Self::Sink(command) => command.execute(),
            Self::Status(command) => command.execute(),
            Self::Drain(command) => command.execute(),
            Self::Join(command) => command.execute(),
            Self::Replace(command) => command.execute(),
            Self::Keys(command) => command.execute(),
            Self::Revoke(command) => command.execute(),
            Self::Audit(command) => command.execute(),
            Self::Replay(command) => command.execute(),
        }
    }
}
