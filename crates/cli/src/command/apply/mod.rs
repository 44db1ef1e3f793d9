//! `epzilla apply` and `rollback`: the change goes to the system as one transaction, and what came of it is printed.

mod report;

use std::path::PathBuf;

use epzilla_client::ErrorKind;

use super::Verdict;
use crate::error::{Error, Result};
use crate::remote::{self, Remote};
use crate::{console, rules};

#[derive(clap::Args)]
pub struct Apply {
    /// SQL files, or folders that are searched for *.sql
    #[arg(value_name = "RULES", required_unless_present = "statements")]
    paths: Vec<PathBuf>,

    /// Statements to apply after the files, such as 'ALTER TRIGGER noisy PAUSE'. May be repeated
    #[arg(short = 'e', long = "sql", value_name = "SQL", allow_hyphen_values = true)]
    statements: Vec<String>,

    /// Also drop the owner's definitions that the files do not have
    #[arg(long)]
    prune: bool,

    #[command(flatten)]
    terms: Terms,
}

#[derive(clap::Args)]
pub struct Rollback {
    /// The definitions whose last change is undone [default: those of the owner's last apply]
    #[arg(value_name = "NAME")]
    names: Vec<String>,

    /// Make them what they were after this edition of `epzilla history`
    #[arg(long, value_name = "EDITION")]
    to: Option<u64>,

    #[command(flatten)]
    terms: Terms,
}

#[derive(clap::Args)]
struct Terms {
    /// Whose definitions these are [default: the owner to which the token is limited, or else `default`]
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,

    /// Only show what would happen
    #[arg(long)]
    dry_run: bool,

    /// Change nothing unless it is still what the dry run with this fingerprint has shown
    #[arg(long, value_name = "FINGERPRINT")]
    if_unchanged: Option<String>,

    /// Go ahead even if state or table rows are lost that cannot be rebuilt
    #[arg(long)]
    allow_state_loss: bool,

    /// Print every definition's outcome, as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    remote: Remote,
}

impl Apply {
    pub fn execute(self) -> Result<Verdict> {
        let files =
            rules::files(&self.paths, &["sql"])?.iter().map(|file| rules::read(file)).collect::<Result<Vec<_>>>()?;
        let sources = files.into_iter().chain(rules::typed("sql", &self.statements));
        self.terms.carry_out(
            sources.fold(epzilla_client::Apply::new().prune(self.prune), |all, it| all.sql(it.name, it.text)),
        )
    }
}

impl Rollback {
    pub fn execute(self) -> Result<Verdict> {
        self.terms.carry_out(epzilla_client::Apply::rollback(&self.names, self.to))
    }
}

impl Terms {
    fn carry_out(&self, request: epzilla_client::Apply) -> Result<Verdict> {
        let request = request.dry_run(self.dry_run).allow_state_loss(self.allow_state_loss);
        let request = self.owner.iter().fold(request, epzilla_client::Apply::owner);
        let request = self.if_unchanged.iter().fold(request, epzilla_client::Apply::if_unchanged);
        let applied =
            self.remote.run(async |client| client.apply(request).await.map_err(|error| self.explain(error)))?;
        applied.warnings().iter().for_each(|warning| console::rendered(warning));
        if self.json {
            remote::print_json(&epzilla_gateway::view::Applied::of(&applied, self.dry_run))?;
        } else {
            console::print(&report::text(&applied, self.dry_run))?;
            if self.dry_run {
                console::note(format_args!("to apply exactly this, pass --if-unchanged {}", applied.fingerprint()));
            }
        }
        Ok(Verdict::Passed)
    }

    fn explain(&self, error: epzilla_client::Error) -> Error {
        match error.kind() {
            ErrorKind::Unavailable if !self.dry_run => Error::with_help(
                error.to_string(),
                "the change may or may not have taken effect; once the system is back, `epzilla history` shows which",
            ),
            _ => Error::in_sql(error, "the rules were refused, and nothing has changed"),
        }
    }
}
