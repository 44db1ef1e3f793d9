//! `epzilla drain`: moves a member's work away, and returns when it is safe to stop.

use epzilla_client::internal;
use epzilla_common::MemberId;
use epzilla_config::check_name;
use epzilla_protocol::members::{self, Target};

use super::Verdict;
use crate::console;
use crate::error::Result;
use crate::remote::Remote;

#[derive(clap::Args)]
pub struct Drain {
    /// The member's id
    #[arg(value_parser = check_name, required_unless_present = "cluster", conflicts_with = "cluster")]
    member: Option<String>,

    /// Drain all nodes of a cluster, whose shards go to the others
    #[arg(long, value_name = "NAME", value_parser = check_name)]
    cluster: Option<String>,

    /// Let it take work again. A restart does that too
    #[arg(long)]
    undo: bool,

    #[command(flatten)]
    remote: Remote,
}

impl Drain {
    pub fn execute(self) -> Result<Verdict> {
        let target =
            self.cluster.map_or_else(|| Target::Member(MemberId(self.member.unwrap_or_default())), Target::Cluster);
        let request = members::Drain { target, undo: self.undo };
        self.remote.run(async |client| Ok(internal::ask(client, &request).await?))?;
        let state = if self.undo { "takes work again" } else { "is drained, and safe to stop" };
        console::print(&format!("{} {state}", request.target)).map(|()| Verdict::Passed)
    }
}
