//! Who is where: what name servers and probes have told a client, shared by all of its calls.
//!
//! The first system id that it hears of is pinned, and members of any other system are never used.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use epzilla_common::host::Host;
use epzilla_common::rpc::{Answer, Caller, Cause, Identity, Refusal};
use epzilla_common::{Role, SystemId};
use epzilla_protocol::beacon::Beacon;
use epzilla_protocol::lookup::{Contact, Lookup};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::Instant;

const LOOKUP_LIMIT: Duration = Duration::from_millis(500);
const PROBE_LIMIT: Duration = Duration::from_secs(1);

/// Asks the multicast group or the peers who is there, for at most so long.
pub type Probe = Box<dyn Fn(Duration) -> BoxFuture<'static, Answer<Vec<Beacon>>> + Send + Sync>;

pub struct Directory {
    pub name: String,
    pub caller: Caller,
    /// Has connections of its own, so that no large frame holds up a ping.
    pub pinger: Caller,
    host: Host,
    probe: Probe,
    /// The last list of each role that was not empty, best first.
    members: Mutex<BTreeMap<Role, Vec<Contact>>>,
    /// Since when the system pushes back, and what it said last.
    pushback: Mutex<Option<(Instant, String)>>,
}

/// Why there is no member to try.
pub enum Miss {
    /// These are all that live, and each has been tried.
    AllTried(Vec<Contact>),
    /// The system answers, and has nobody in that role.
    NoneLives,
    /// What the probe tried.
    Silence(String),
    OtherSystem(SystemId),
    /// A name server has refused the token, as every member would.
    Denied(Refusal),
}

impl Directory {
    pub fn new(host: Host, name: &str, probe: Probe) -> Self {
        let caller = Caller::new(host.clone(), Identity::new(name));
        let (members, pushback) = Default::default();
        Self { name: name.into(), pinger: caller.apart(), caller, host, probe, members, pushback }
    }

    pub fn system(&self) -> Option<SystemId> {
        self.caller.identity().id()
    }

    pub fn new_id(&self) -> u128 {
        self.host.random_id()
    }

    pub fn tokens_owner(&self) -> Option<String> {
        self.host.keys.as_ref()?.owner()
    }

    /// Waits for the first sign of the system.
    pub async fn meet(&self, patience: Duration) -> Result<(), String> {
        let beacons = (self.probe)(patience.max(LOOKUP_LIMIT)).await.map_err(|refusal| refusal.message)?;
        self.learn(beacons);
        Ok(())
    }

    /// The best member that is not among `tried`. Without a name server, those already known come before a probe.
    pub async fn pick(&self, lookup: &Lookup, tried: &[SocketAddr]) -> Result<Contact, Miss> {
        let untried = || self.known(lookup.role).into_iter().find(|member| !tried.contains(&member.address));
        if !self.look_up(lookup).await? && untried().is_none() {
            let beacons = (self.probe)(PROBE_LIMIT).await.map_err(|refusal| Miss::Silence(refusal.message))?;
            if let Some(other) = self.learn(beacons) {
                return Err(Miss::OtherSystem(other));
            }
            self.look_up(lookup).await?;
        }
        untried().ok_or_else(|| match self.known(lookup.role) {
            members if members.is_empty() => Miss::NoneLives,
            members => Miss::AllTried(members),
        })
    }

    pub fn pushback(&self) -> Option<(Duration, String)> {
        self.pushback.lock().as_ref().map(|(since, why)| (since.elapsed(), why.clone()))
    }

    pub fn set_pushback(&self, why: Option<String>) {
        let mut pushback = self.pushback.lock();
        *pushback = why.map(|why| (pushback.as_ref().map_or_else(Instant::now, |(since, _)| *since), why));
    }

    fn known(&self, role: Role) -> Vec<Contact> {
        self.members.lock().get(&role).cloned().unwrap_or_default()
    }

    fn is_ours(&self, system: Option<SystemId>) -> bool {
        system.is_none_or(|system| self.caller.identity().adopt(system))
    }

    /// Whether a name server has listed anybody. One that does not answer is forgotten until the next probe.
    async fn look_up(&self, lookup: &Lookup) -> Result<bool, Miss> {
        for server in self.known(Role::NameServer) {
            match self.caller.call_within(server.address, lookup, LOOKUP_LIMIT).await {
                Ok(found) if found.members.is_empty() => {}
                Ok(found) if self.is_ours(found.system) => {
                    self.members.lock().insert(lookup.role, found.members);
                    return Ok(true);
                }
                Err(refusal) if refusal.cause == Cause::Denied => return Err(Miss::Denied(refusal)),
                _ => self.members.lock().entry(Role::NameServer).or_default().retain(|other| *other != server),
            }
        }
        Ok(false)
    }

    /// Returns the other system, if only its members have answered.
    fn learn(&self, beacons: Vec<Beacon>) -> Option<SystemId> {
        let (mut ours, others): (Vec<_>, Vec<_>) = beacons.into_iter().partition(|beacon| self.is_ours(beacon.system));
        if ours.iter().all(|beacon| beacon.system.is_none())
            && let Some(other) = others.first()
        {
            return other.system;
        }
        // A probe ends with the first name server, so it may have missed some of the others.
        let is_whole = ours.iter().all(|beacon| beacon.role != Role::NameServer);
        ours.retain(|beacon| is_whole || beacon.role == Role::NameServer || self.known(beacon.role).is_empty());
        // Chance spreads the clients that no name server guides.
        ours.sort_by_cached_key(|beacon| (!beacon.vitals.is_serving, beacon.vitals.clients, self.host.random()));
        let mut heard: BTreeMap<Role, Vec<Contact>> = BTreeMap::new();
        for Beacon { role, id, address, .. } in ours {
            heard.entry(role).or_default().push(Contact { id, address });
        }
        self.members.lock().extend(heard);
        None
    }
}
