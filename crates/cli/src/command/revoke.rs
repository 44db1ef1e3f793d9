//! `epzilla revoke`: makes a running system refuse a token.

use epzilla_client::internal;
use epzilla_config::check_name;
use epzilla_protocol::access;

use super::Verdict;
use crate::console;
use crate::error::Result;
use crate::remote::Remote;

#[derive(clap::Args)]
pub struct Revoke {
    /// The token's name, as its file has it without .toml
    #[arg(value_parser = check_name)]
    name: String,

    /// Accept it again
    #[arg(long)]
    undo: bool,

    #[command(flatten)]
    remote: Remote,
}

impl Revoke {
    pub fn execute(self) -> Result<Verdict> {
        let request = access::Revoke { holder: self.name.clone(), undo: self.undo };
        self.remote.run(async |client| Ok(internal::ask(client, &request).await?))?;
        let state = if self.undo { "no longer revoked" } else { "revoked" };
        console::print(&format!("every token with the name {} is {state}", self.name)).map(|()| Verdict::Passed)
    }
}
