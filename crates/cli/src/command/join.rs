//! `epzilla join`: becomes whichever role the system lacks most.

use std::path::{Path, PathBuf};
use std::process::Command;

use epzilla_client::internal;
use epzilla_common::Role;
use epzilla_config::{Settings, check_name};
use epzilla_member::Label;
use epzilla_protocol::status::{GetStatus, MemberStatus, State};
use epzilla_store::read_only_os_disk;

use super::Verdict;
use super::up::Programs;
use crate::console;
use crate::error::{Error, Result};
use crate::remote::Remote;

#[derive(clap::Args)]
pub struct Join {
    /// The new member's folder. One that has been used resumes with its role and id [default: its id]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,

    /// The new member's name [default: the first that is free]
    #[arg(long, value_name = "NAME", value_parser = check_name)]
    id: Option<String>,

    /// Become a node of this cluster, which may be new
    #[arg(long, value_name = "NAME", value_parser = check_name)]
    cluster: Option<String>,

    /// Listen beyond loopback without credentials
    #[arg(long)]
    insecure: bool,

    /// Only say which role it would start
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    remote: Remote,
}

#[derive(Debug, PartialEq)]
struct Choice {
    role: Role,
    id: String,
    reason: &'static str,
}

impl Join {
    pub fn execute(self) -> Result<Verdict> {
        let config = self.remote.config()?;
        let label = self.data.as_deref().map(label).transpose()?.flatten();
        let Choice { role, id, reason } = match label {
            Some(Label { role, id, .. }) => Choice { role, id: id.0, reason: "the folder is its own" },
            None => {
                let settings = Settings::load(&config).map_err(|error| Error::new(error.to_string()))?;
                let status = self.remote.run(async |client| Ok(internal::ask(client, &GetStatus::default()).await?))?;
                let choice = choose(&status.members, &settings, self.cluster.is_some());
                Choice {
                    id: self.id.clone().filter(|_| choice.role != Role::Dispatcher).unwrap_or(choice.id),
                    ..choice
                }
            }
        };
        if self.cluster.is_some() && role != Role::Node {
            return Err(Error::new(format!(
                "the folder is that of the {role} `{id}`, and only a node takes --cluster"
            )));
        }
        let data = self.data.clone().unwrap_or_else(|| id.clone().into());
        console::print(&format!("joining as {role} `{id}`, with the folder {}: {reason}", data.display()))?;
        if self.dry_run {
            return Ok(Verdict::Passed);
        }
        let mut command = Command::new(Programs::find()?.of(role));
        command.arg("--config").arg(config).arg("--data").arg(data).args(["--id", &id]);
        command.args(self.cluster.iter().flat_map(|cluster| ["--cluster", cluster]));
        command.args(self.insecure.then_some("--insecure"));
        command.args(self.remote.credentials.iter().flat_map(|file| ["--credentials".as_ref(), file.as_os_str()]));
        become_role(command).map_err(|cause| Error::cannot(format_args!("start the {role}"), cause))
    }
}

fn label(data: &Path) -> Result<Option<Label>> {
    Label::read(&*read_only_os_disk(data)).map_err(|error| Error::new(error.to_string()))
}

/// What keeps the system from working comes first, then what keeps it from surviving a loss.
fn choose(members: &[MemberStatus], settings: &Settings, must_be_node: bool) -> Choice {
    let live = |role| members.iter().filter(|member| member.role == role && member.state != State::Down).count();
    // One that has voted has a folder somewhere, and only an operator can say that it is gone.
    let is_unheard =
        |id: &&String| members.iter().all(|member| member.id.0 != **id || member.beacon.is_none() && !member.votes);
    if let Some(id) = settings.founders.iter().find(is_unheard).filter(|_| !must_be_node) {
        return Choice { role: Role::Dispatcher, id: id.clone(), reason: "this founder has not taken part yet" };
    }
    let copies = settings.replicas.min(2);
    let needs = [
        (Role::Node, must_be_node, "a cluster is named"),
        (Role::Accumulator, live(Role::Accumulator) == 0, "no accumulator runs"),
        (Role::Node, live(Role::Node) < settings.replicas, "there are fewer nodes than replicas"),
        (Role::NameServer, live(Role::NameServer) == 0, "no name server runs"),
        (Role::Accumulator, live(Role::Accumulator) < copies, "only one accumulator runs"),
        (Role::NameServer, live(Role::NameServer) < copies, "only one name server runs"),
    ];
    let spare = (Role::Node, true, "it waits as a spare, until a cluster is loaded or short of nodes");
    let (role, _, reason) = needs.into_iter().find(|(_, lacks, _)| *lacks).unwrap_or(spare);
    let mut ids = (1..).map(|number| format!("{role}-{number}"));
    Choice { role, id: ids.find(|id| members.iter().all(|member| member.id.0 != *id)).unwrap_or_default(), reason }
}

#[cfg(unix)]
fn become_role(mut command: Command) -> std::io::Result<Verdict> {
    Err(std::os::unix::process::CommandExt::exec(&mut command))
}

#[cfg(not(unix))]
fn become_role(mut command: Command) -> std::io::Result<Verdict> {
    command.status().map(|status| if status.success() { Verdict::Passed } else { Verdict::Failed })
}
