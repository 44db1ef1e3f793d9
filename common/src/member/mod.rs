//! What every role's process is: a data folder, an address, a beacon, and a view of the other members.

use std::net::SocketAddr;
use std::sync::Arc;

use epzilla_config::Settings;
use epzilla_store::Disk;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::beacon::{Beacon, Vitals};
use crate::catalog::{Catalog, Group, Transaction};
use crate::host::Host;
use crate::rpc::{Answer, Caller, Request, Router};
use crate::{Epoch, MemberId, Role, SystemId};

/// All that a role is started with.
pub struct Launch {
    pub host: Host,
    pub disk: Arc<dyn Disk>,
    pub settings: Arc<Settings>,
    pub id: MemberId,
    pub cluster: Option<String>,
    /// Port 0 takes a free one.
    pub listen: SocketAddr,
    pub pid: u32,
    /// Cancelled to stop the role.
    pub stop: CancellationToken,
}

/// Why a role cannot start or go on. The text names the place and the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Fatal(pub String);

impl From<epzilla_store::Error> for Fatal {
    fn from(error: epzilla_store::Error) -> Self {
        Self(error.to_string())
    }
}

/// What a data folder says about itself.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Label {
    pub system_name: String,
    pub system: Option<SystemId>,
    pub role: Role,
    pub id: MemberId,
    pub folder: u64,
}

impl Label {
    pub fn read(_disk: &dyn Disk) -> Result<Option<Self>, Fatal> {
        todo!()
    }

    pub fn write(&self, _disk: &dyn Disk) -> Result<(), Fatal> {
        todo!()
    }
}

/// A cheap handle.
#[derive(Clone)]
pub struct Member {}

impl Member {
    /// Locks and checks the folder, and binds the sockets. It hears others from now on, and announces itself in `run`.
    pub async fn open(_launch: Launch, _role: Role) -> Result<Self, Fatal> {
        todo!()
    }

    /// Announces the member and serves calls until it is stopped or fails. Then it says goodbye and ends its tasks.
    pub async fn run(&self, _router: Router) -> Result<(), Fatal> {
        todo!()
    }

    /// Runs a task until the member stops. An error or a panic stops the member.
    pub fn spawn(&self, _task: impl Future<Output = Result<(), Fatal>> + Send + 'static) {
        todo!()
    }

    pub fn fail(&self, _cause: Fatal) {
        todo!()
    }

    pub fn id(&self) -> &MemberId {
        todo!()
    }

    pub fn host(&self) -> &Host {
        todo!()
    }

    pub fn disk(&self) -> &Arc<dyn Disk> {
        todo!()
    }

    pub fn settings(&self) -> &Arc<Settings> {
        todo!()
    }

    pub fn caller(&self) -> &Caller {
        todo!()
    }

    /// Its own, as it stands.
    pub fn beacon(&self) -> Beacon {
        todo!()
    }

    /// A change of `is_serving`, `leads` or `holds` is announced at once, and any other with the next beacon.
    pub fn set_vitals(&self, _change: impl FnOnce(&mut Vitals)) {
        todo!()
    }

    pub fn system(&self) -> Option<SystemId> {
        todo!()
    }

    /// Waits until its folder has a system. A member without one takes that of the first founder it hears.
    pub async fn joined(&self) -> SystemId {
        todo!()
    }

    /// For the founder that mints the id. Durable on return.
    pub async fn found(&self, _system: SystemId) -> Result<(), Fatal> {
        todo!()
    }

    pub fn directory(&self) -> &Directory {
        todo!()
    }

    /// Calls a member at its last known address.
    pub async fn call<R: Request>(&self, _to: &MemberId, _request: &R) -> Answer<R::Reply> {
        todo!()
    }
}

/// The members of this system that have been heard, the own one included.
pub struct Directory {}

#[derive(Clone, Debug)]
pub struct Sighting {
    pub beacon: Beacon,
    /// When it was last heard.
    pub heard: tokio::time::Instant,
    /// Heard within `down_after`, and has not said goodbye.
    pub is_live: bool,
}

impl Directory {
    pub fn get(&self, _id: &MemberId) -> Option<Sighting> {
        todo!()
    }

    /// By id, also those that are down.
    pub fn all(&self) -> Vec<Sighting> {
        todo!()
    }

    /// By id.
    pub fn live(&self, _role: Role) -> Vec<Beacon> {
        todo!()
    }

    /// Fires when a member appears, goes down, or changes its address, system, `is_serving`, `leads` or `holds`.
    pub fn changes(&self) -> watch::Receiver<()> {
        todo!()
    }
}

/// A node's or accumulator's way to the dispatchers. A cheap handle.
#[derive(Clone)]
pub struct Dispatchers {}

impl Dispatchers {
    /// Starts to watch `Table::TOPOLOGY`.
    pub fn start(_member: &Member) -> Self {
        todo!()
    }

    /// `None` until a dispatcher has answered. It never goes back to an earlier revision.
    pub fn topology(&self) -> watch::Receiver<Option<Catalog>> {
        todo!()
    }

    /// Asks one dispatcher, preferring the leader, and moves to another as soon as that one fails, goes down or stops
    /// serving. Tries until there is an answer, or `Invalid` or `Conflict`, or `Gone` from all that serve.
    pub async fn call<R: Request>(&self, _request: &R) -> Answer<R::Reply> {
        todo!()
    }

    /// Runs `body` on the topology and commits, again after each conflict. Without writes nothing is sent. When it
    /// returns, `topology` shows the writes.
    pub async fn transact<T>(&self, _body: impl FnMut(&mut Transaction) -> T + Send) -> Answer<T> {
        todo!()
    }
}

/// One member's side of its group's elections.
#[async_trait::async_trait]
pub trait Candidate: Send + Sync + 'static {
    /// `None` while it belongs to no group.
    fn group(&self) -> Option<Group>;
    /// The ring's members that it believes live, itself included.
    fn ring(&self) -> Vec<MemberId>;
    /// While true, it starts rounds. Asked about every 25 ms.
    fn lacks_leader(&self) -> bool;
    /// The greatest (rank, member id) wins. `None` passes tokens on without standing.
    async fn rank(&self) -> Option<(u64, u64)>;
    /// Its own token has come back.
    async fn won(&self);
    /// This many rounds in a row have ended without a leader.
    async fn leaderless(&self, _rounds: u32) {}
}

/// Takes part in LCR elections for as long as the member runs.
pub fn elect(_member: &Member, _router: &mut Router, _candidate: Arc<dyn Candidate>) {
    todo!()
}

/// Elects the leader of the group that `group` gives for each member, or `None` for one that may not lead. The winner
/// claims the next epoch in the catalog. The receiver has that epoch while this member leads. Keeps `Vitals::leads`.
pub fn lead(
    _member: &Member,
    _router: &mut Router,
    _dispatchers: &Dispatchers,
    _group: impl Fn(&Beacon, &Catalog) -> Option<Group> + Send + Sync + 'static,
) -> watch::Receiver<Option<Epoch>> {
    todo!()
}
