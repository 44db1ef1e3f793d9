//! Which system a member belongs to: how it learns the id, and how it notices that its folder is of another system.

use std::collections::BTreeMap;

use tokio::time::Instant;

use super::{Fatal, Member, folder};
use epzilla_common::{MemberId, Role, SystemId};
use epzilla_protocol::beacon::Beacon;

/// Takes the system of the first founder that has one.
pub async fn join(member: Member) -> Result<(), Fatal> {
    let mut changes = member.directory().changes();
    while member.system().is_none() {
        match live_founders(&member).find_map(|founder| founder.system) {
            Some(system) => _ = adopt(&member, system).await?,
            None => _ = changes.changed().await,
        }
    }
    Ok(())
}

/// Returns the member's system, which is another one if that came first. Nobody hears of it before it is durable.
pub async fn adopt(member: &Member, system: SystemId) -> Result<SystemId, Fatal> {
    let writer = member.clone();
    let system = member.host().work(move || writer.0.folder.bind_to(system)).await?;
    member.caller().identity().adopt(system);
    if member.0.system.send_replace(Some(system)).is_none() {
        tracing::info!("`{}` belongs to system {system}", member.id());
    }
    member.directory().keep_only(system);
    member.change_beacon(|beacon| beacon.system = Some(system));
    Ok(system)
}

fn is_founder(member: &Member, beacon: &Beacon) -> bool {
    beacon.role == Role::Dispatcher && member.settings().founders.contains(&beacon.id.0)
}

fn live_founders(member: &Member) -> impl Iterator<Item = Beacon> {
    member.directory().live(Role::Dispatcher).into_iter().filter(|beacon| is_founder(member, beacon))
}

/// The founders that announce another system of the same name, and when each did so last.
///
/// One founder that is started on the wrong folder must stop itself, and nobody else.
pub struct ForeignFounders {
    heard: BTreeMap<MemberId, Instant>,
    since: Instant,
}

impl ForeignFounders {
    pub fn new() -> Self {
        Self { heard: BTreeMap::new(), since: Instant::now() }
    }

    /// Returns whether `beacon` is of another system, and fails if it shows that this member is the one out of place.
    pub fn check(&mut self, member: &Member, beacon: &Beacon) -> Result<bool, Fatal> {
        let Some((own, other)) = member.system().zip(beacon.system).filter(|(own, other)| own != other) else {
            return Ok(false);
        };
        if is_founder(member, beacon) {
            self.heard.insert(beacon.id.clone(), Instant::now());
            if self.prevail(member) {
                let (place, name) = (folder::place(&**member.disk()), &member.settings().name);
                return Err(Fatal(format!(
                    "the data folder {place} belongs to another system named `{name}`: it has the id {own}, and the \
                     founders have {other}; start this member on an empty folder"
                )));
            }
        }
        Ok(true)
    }

    fn prevail(&self, member: &Member) -> bool {
        let settings = member.settings();
        let is_recent = |time: &Instant| time.elapsed() < settings.timing.down_after;
        let is_loyal =
            |id: &MemberId| member.directory().get(id).is_some_and(|it| it.is_live && it.beacon.system.is_some());
        let foreign = self.heard.iter().filter(|(id, heard)| is_recent(heard) && !is_loyal(id)).count();
        let known = member.directory().matching(|it| it.beacon.system.is_some() && is_founder(member, &it.beacon));
        let is_orphan = known.is_empty() && !is_recent(&self.since) && member.beacon().role != Role::Dispatcher;
        foreign > settings.founders.len() / 2 || is_orphan
    }
}
