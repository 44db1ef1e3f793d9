//! `epzilla keys`: makes a system's credentials, or those of one more client.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use epzilla_common::host::Host;
use epzilla_common::security::{Access, Grant, Limits, MAX_TOKEN_BYTES, for_client, mint};
use epzilla_config::{Credentials, check_name};
use epzilla_model::read::{self, TimeReader};
use epzilla_model::{Name, Time, Type, Value};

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
    /// What that client may do: any of send, tables, subscribe, apply and admin
    #[arg(long, value_name = "RIGHTS", value_delimiter = ',', value_parser = client_right, requires = "add")]
    may: Vec<Access>,
    /// Limit it to this stream, for sending and in its rules. May be repeated
    #[arg(long = "stream", value_name = "NAME", requires = "add")]
    streams: Vec<String>,
    /// Limit it to this table, for changing rows and in its rules. May be repeated
    #[arg(long = "table", value_name = "NAME", requires = "add")]
    tables: Vec<String>,
    /// Limit it to the definitions and the alerts of this owner
    #[arg(long, value_name = "NAME", value_parser = owner, requires = "add")]
    owner: Option<String>,
    /// When it stops working: a time, or a length of time from now such as '90 days'
    #[arg(long, value_name = "WHEN", value_parser = expiry, requires = "add")]
    expires: Option<Time>,
}

impl Keys {
    pub fn execute(mut self) -> Result<Verdict> {
        let members_file = self.file(&Access::Member.to_string());
        if let Some(holder) = self.add.take() {
            let member = Credentials::read(&members_file).map_err(|error| Error::new(error.to_string()))?;
            self.may.sort_by_key(Access::to_string);
            self.may.dedup();
            return self
                .add_client(&member, Grant { holder, rights: self.may.clone(), limits: self.limits()? })
                .map(|()| Verdict::Passed);
        }
        let clients = FIRST_CLIENTS.map(|right| Grant::new(&right.to_string(), &[right]));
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

    /// A limit that would seem to restrict the token, and does not, is an error.
    fn limits(&self) -> Result<Limits> {
        let may = |rights: &[Access]| rights.iter().any(|right| self.may.contains(right));
        let (has_inputs, has_owner) = (!self.streams.is_empty() || !self.tables.is_empty(), self.owner.is_some());
        let (message, help) = if may(&[Access::Admin]) && (has_inputs || has_owner) {
            (
                "an admin cannot be limited to streams, tables or an owner",
                "give it the rights that it needs, such as apply,subscribe",
            )
        } else if may(&[Access::Apply]) && has_inputs && !has_owner {
            ("a token that may apply as any owner can reach every stream and table", "add --owner")
        } else if !self.streams.is_empty() && !may(&[Access::Send, Access::Apply]) {
            ("--stream limits only the rights send and apply", "to limit the alerts that it reads, use --owner")
        } else if !self.tables.is_empty() && !may(&[Access::Tables, Access::Apply]) {
            ("--table limits only the rights tables and apply", "add tables to --may")
        } else if has_owner && !may(&[Access::Subscribe, Access::Apply]) {
            ("--owner limits only the rights subscribe and apply", "to limit what it sends, use --stream or --table")
        } else {
            let names = |all: &[String]| all.iter().map(|name| Name::new(name)).collect();
            let (streams, tables) = (names(&self.streams), names(&self.tables));
            return Ok(Limits { streams, tables, owner: self.owner.clone(), expires: self.expires });
        };
        Err(Error::with_help(message, help))
    }

    fn add_client(&self, member: &Credentials, grant: Grant) -> Result<()> {
        let client =
            for_client(member, &grant).ok_or_else(|| Error::new("member.toml holds a client's credentials"))?;
        if client.token.len() > MAX_TOKEN_BYTES {
            let message = format!("the token would have more than {MAX_TOKEN_BYTES} bytes");
            return Err(Error::with_help(message, "name fewer streams and tables, or make several tokens"));
        }
        write_secret(&self.file(&grant.holder), &client)
    }

    fn file(&self, holder: &str) -> PathBuf {
        self.dir.join(format!("{holder}.toml"))
    }
}

fn client_right(text: &str) -> std::result::Result<Access, &'static str> {
    text.parse().and_then(|right| if right == Access::Member { "".parse() } else { Ok(right) })
}

/// Filters ignore letter case, and the names of secrets have only `_` between words. So a looser name could stand for
/// two owners.
fn owner(text: &str) -> std::result::Result<String, String> {
    let is_word =
        |word: &str| !word.is_empty() && word.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit());
    if !text.split('-').all(is_word) {
        return Err("write words of small letters and digits, with one `-` between them".into());
    }
    check_name(text).map_err(|why| why.to_string())
}

fn expiry(text: &str) -> std::result::Result<Time, String> {
    let now = Host::os().now();
    let time = match (TimeReader::default().time(text), read::parse(&Type::Interval, text)) {
        (Ok(time), _) => time,
        (_, Ok(Value::Interval(length))) => now.plus(length.nominal().try_into().map_err(|_| "that is too long")?),
        _ => return Err("write a time such as 2030-06-30, or a length of time such as '90 days'".into()),
    };
    if time > now { Ok(time) } else { Err(format!("{time} is not in the future")) }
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
