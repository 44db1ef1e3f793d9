//! `epzilla status`: how the system is doing, as one dispatcher sees it.

pub mod grid;
#[cfg(test)]
mod tests;
mod text;

use std::time::Duration;

use epzilla_client::{Client, internal};
use epzilla_gateway::view;
use epzilla_protocol::ingest::GetPosition;
use epzilla_protocol::status::{self, GetStatus};
use tokio::time::timeout;

use super::Verdict;
use crate::console;
use crate::error::{Error, Result};
use crate::remote::{self, Remote};

/// Long enough for an election.
const MAJORITY_LIMIT: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Status {
    /// List every stream and trigger, and not only the busiest
    #[arg(long)]
    all: bool,

    /// Print everything, as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    remote: Remote,
}

struct Report {
    status: status::Status,
    has_majority: bool,
}

impl Status {
    pub fn execute(self) -> Result<Verdict> {
        let report =
            self.remote.run(async |client| Report::fetch(client).await.map_err(|it| Error::new(it.to_string())))?;
        if self.json {
            remote::print_json(&view::Status::of(report.status.clone(), report.has_majority))?;
        } else {
            console::print(&text::of(&report, self.all))?;
        }
        if report.has_majority {
            return Ok(Verdict::Passed);
        }
        let member = &report.status.answered_by;
        console::warn(format_args!("no majority of the dispatchers answers; this is what {member} knows alone"));
        Ok(Verdict::Failed)
    }
}

/// As `--json` prints it.
pub async fn fetch(client: &Client) -> std::result::Result<view::Status, epzilla_client::Error> {
    Report::fetch(client).await.map(|report| view::Status::of(report.status, report.has_majority))
}

impl Report {
    /// Beacons cannot tell that there is a majority: only a call that needs one can.
    async fn fetch(client: &Client) -> std::result::Result<Self, epzilla_client::Error> {
        let status = || async { internal::ask(client, &GetStatus::default()).await };
        let position = timeout(MAJORITY_LIMIT, internal::ask(client, &GetPosition {}));
        let (first, position) = tokio::join!(status(), position);
        let (first, has_majority) = (first?, matches!(position, Ok(Ok(_))));
        // By now those who are missing have been silent long enough to show as down.
        let status = if has_majority { first } else { status().await.unwrap_or(first) };
        Ok(Self { status, has_majority })
    }
}
