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
    /// The token's name, which is that of its file
    #[arg(value_parser = |text: &str| check_name(text.trim_end_matches(".toml")))]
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
        // The system is never told of a new token, so it cannot notice a slip in the name.
        let file = self.remote.credentials.as_ref().map(|own| own.with_file_name(format!("{}.toml", self.name)));
        if let Some(file) = file.filter(|file| !file.exists()) {
            console::warn(format_args!("there is no {}, so make sure that the name is right", file.display()));
        }
        let state = if self.undo { "no longer revoked" } else { "revoked" };
        console::print(&format!("every token with the name {} is {state}", self.name)).map(|()| Verdict::Passed)
    }
}
