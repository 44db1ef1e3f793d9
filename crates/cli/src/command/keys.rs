//! `epzilla keys`: makes a system's credentials, or those of one more client.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use epzilla_common::security::{Access, Grant, for_client, mint};
use epzilla_config::{Credentials, check_name};

use super::Verdict;
use crate::console;
use crate::error::{Error, Result};

const FIRST_CLIENTS: [Access; 3] = [Access::Admin, Access::Send, Access::Subscribe];

#[derive(clap::Args)]
pub struct Keys {
    /// Gets member.toml for the roles, and admin.toml, send.toml and subscribe.toml for clients
    dir: PathBuf,
    /// A name or address under which HTTP clients reach the dispatchers, besides loopback. May be repeated
    #[arg(long, value_name = "NAME", conflicts_with = "add")]
    host: Vec<String>,
    /// Add NAME.toml to the credentials that DIR has, for a client that can be revoked by that name
    #[arg(long, value_name = "NAME", value_parser = check_name, requires = "may")]
    add: Option<String>,
    /// What that client may do: any of send, subscribe and admin
    #[arg(long, value_name = "RIGHTS", value_delimiter = ',', value_parser = client_right, requires = "add")]
    may: Vec<Access>,
}

impl Keys {
    pub fn execute(mut self) -> Result<Verdict> {
        let members_file = self.file(&Access::Member.to_string());
        if let Some(holder) = self.add.take() {
            let member = Credentials::read(&members_file).map_err(|error| Error::new(error.to_string()))?;
            self.may.sort_by_key(Access::to_string);
            self.may.dedup();
            return self.add_client(&member, Grant { holder, rights: self.may.clone() }).map(|()| Verdict::Passed);
        }
        let clients = FIRST_CLIENTS.map(|right| Grant { holder: right.to_string(), rights: vec![right] });
        clients.iter().try_for_each(|grant| refuse_existing(&self.file(&grant.holder)))?;
        fs::create_dir_all(&self.dir)
            .map_err(|cause| Error::cannot(format_args!("create {}", self.dir.display()), cause))?;
        let member = mint(&self.host).map_err(|cause| Error::new(format!("cannot make the keys: {cause}")))?;
        write_secret(&members_file, &member)?;
        let authority = self.dir.join("authority.pem");
        fs::write(&authority, &member.authority)
            .map_err(|cause| Error::cannot(format_args!("write {}", authority.display()), cause))?;
        clients.into_iter().try_for_each(|grant| self.add_client(&member, grant))?;
        console::note("give member.toml to every role and one of the others to each client, with --credentials FILE");
        Ok(Verdict::Passed)
    }

    fn add_client(&self, member: &Credentials, grant: Grant) -> Result<()> {
        let client =
            for_client(member, &grant).ok_or_else(|| Error::new("member.toml holds a client's credentials"))?;
        write_secret(&self.file(&grant.holder), &client)
    }

    fn file(&self, holder: &str) -> PathBuf {
        self.dir.join(format!("{holder}.toml"))
    }
}

fn client_right(text: &str) -> std::result::Result<Access, &'static str> {
    text.parse().and_then(|right| if right == Access::Member { "".parse() } else { Ok(right) })
}

fn refuse_existing(path: &Path) -> Result<()> {
    if !path.exists() {
        return Ok(());
    }
    let help = "name another folder, or add a client under a new name with --add NAME --may RIGHTS";
    Err(Error::with_help(format!("{} exists, and credentials are never overwritten", path.display()), help))
}

/// Only its owner can read it.
fn write_secret(path: &Path, credentials: &Credentials) -> Result<()> {
    refuse_existing(path)?;
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let written = options.write(true).create_new(true).open(path).and_then(|mut file| {
        file.write_all(credentials.to_toml().as_bytes())?;
        file.sync_all()
    });
    written.map_err(|cause| Error::cannot(format_args!("write {}", path.display()), cause))?;
    console::print(&path.display().to_string())
}
