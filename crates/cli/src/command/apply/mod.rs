//! `epzilla apply`: the rules go to the system as one transaction, and what came of it is printed.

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
    #[arg(value_name = "RULES", required = true)]
    paths: Vec<PathBuf>,

    /// Whose definitions these are [default: the owner to which the token is limited, or else `default`]
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,

    /// Only show what would happen
    #[arg(long)]
    dry_run: bool,

    /// Also drop the owner's definitions that the files do not have
    #[arg(long)]
    prune: bool,

    /// Print every definition's outcome, as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    remote: Remote,
}

impl Apply {
    pub fn execute(self) -> Result<Verdict> {
        let request = epzilla_client::Apply::new().dry_run(self.dry_run).prune(self.prune);
        let mut request = self.owner.iter().fold(request, epzilla_client::Apply::owner);
        for file in rules::files(&self.paths, &["sql"])? {
            let source = rules::read(&file)?;
            request = request.sql(source.name, source.text);
        }
        let applied =
            self.remote.run(async |client| client.apply(request).await.map_err(|error| self.explain(error)))?;
        applied.warnings().iter().for_each(|warning| show(warning));
        if self.json {
            remote::print_json(&epzilla_gateway::view::Applied::of(&applied, self.dry_run))?;
        } else {
            console::print(&report::text(&applied, self.dry_run))?;
        }
        Ok(Verdict::Passed)
    }

    fn explain(&self, error: epzilla_client::Error) -> Error {
        let message = error.to_string();
        match error.kind() {
            ErrorKind::Invalid if message.starts_with("error") || message.contains('\n') => {
                show(&message);
                Error::new("the rules were refused, and nothing has changed")
            }
            ErrorKind::Unavailable if !self.dry_run => Error::with_help(
                message,
                "the rules may or may not have taken effect; once the system is back, --dry-run shows which",
            ),
            _ => error.into(),
        }
    }
}

/// Diagnostics that the system has rendered.
fn show(rendered: &str) {
    rendered.trim_end().lines().for_each(console::note);
    console::note("");
}
