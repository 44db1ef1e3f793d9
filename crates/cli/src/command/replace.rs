//! `epzilla replace`: lets a member that runs on an empty folder take the place that it had.

use epzilla_client::internal;
use epzilla_common::MemberId;
use epzilla_config::check_name;
use epzilla_protocol::members;

use super::Verdict;
use crate::console;
use crate::error::Result;
use crate::remote::Remote;

#[derive(clap::Args)]
pub struct Replace {
    /// The id under which it has been started again
    #[arg(value_parser = check_name)]
    member: String,

    #[command(flatten)]
    remote: Remote,
}

impl Replace {
    pub fn execute(self) -> Result<Verdict> {
        let request = members::Replace { member: MemberId(self.member.clone()) };
        self.remote.run(async |client| Ok(internal::ask(client, &request).await?))?;
        console::print(&format!("{} has caught up and takes part", self.member)).map(|()| Verdict::Passed)
    }
}
