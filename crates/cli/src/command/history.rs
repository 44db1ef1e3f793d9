//! `epzilla history`: the applies that have changed something, the newest first.

use epzilla_client::{Change, Revision};
use epzilla_gateway::view;

use super::Verdict;
use super::status::grid;
use crate::console;
use crate::error::Result;
use crate::remote::{self, Remote};

#[derive(clap::Args)]
pub struct History {
    /// Only the changes of this definition
    #[arg(value_name = "NAME")]
    name: Option<String>,

    /// Only this owner's
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,

    /// Show how the SQL has changed
    #[arg(long)]
    diff: bool,

    /// Only those before this edition
    #[arg(long, value_name = "EDITION")]
    before: Option<u64>,

    /// The most applies to list
    #[arg(short = 'n', long, value_name = "N", default_value_t = 20)]
    limit: usize,

    /// Print one JSON object for each apply
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    remote: Remote,
}

impl History {
    pub fn execute(self) -> Result<Verdict> {
        let request = self
            .before
            .into_iter()
            .fold(epzilla_client::History::latest().limit(self.limit), epzilla_client::History::before);
        let request = self.name.as_deref().into_iter().fold(request, epzilla_client::History::name);
        let request = self.owner.as_deref().into_iter().fold(request, epzilla_client::History::owner);
        let revisions = self.remote.run(async |client| Ok(client.history(request).await?))?;
        if self.json {
            revisions.iter().try_for_each(|revision| remote::print_json(&view::Revision::of(revision)))?;
        } else if revisions.is_empty() {
            console::note("the history has no such change");
        } else if self.diff {
            console::print(&revisions.iter().map(diffs).collect::<Vec<_>>().join("\n"))?;
        } else {
            console::print(
                &grid::lines(["EDITION", "TIME", "TOKEN", "OWNER", "CHANGE"], revisions.iter().flat_map(rows))
                    .join("\n"),
            )?;
        }
        Ok(Verdict::Passed)
    }
}

fn summary(change: &Change) -> String {
    let verb = match change.pauses().filter(|_| change.diff().is_empty()) {
        Some(true) => "paused".into(),
        Some(false) => "resumed".into(),
        None => change.effect().to_string(),
    };
    format!("{verb} {} {}", change.kind(), change.name())
}

fn unlisted(revision: &Revision) -> Option<String> {
    (revision.unlisted() > 0).then(|| format!("and {} more; ask for one by its name", revision.unlisted()))
}

fn rows(revision: &Revision) -> impl Iterator<Item = [String; 5]> {
    revision.changes().iter().map(summary).chain(unlisted(revision)).map(|change| {
        let token = revision.token().unwrap_or("-");
        [revision.edition().to_string(), view::time(revision.time()), token.into(), revision.owner().into(), change]
    })
}

fn diffs(revision: &Revision) -> String {
    let token = revision.token().map(|token| format!(", by {token}")).unwrap_or_default();
    let head =
        format!("edition {}, {}, for {}{token}\n", revision.edition(), view::time(revision.time()), revision.owner());
    let changes = revision.changes().iter().map(|change| format!("{}\n{}", summary(change), change.diff()));
    [head].into_iter().chain(changes).chain(unlisted(revision)).collect()
}
