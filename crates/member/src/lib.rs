//! What every role's process is: a data folder, an address, a beacon, and a view of the other members.

mod directory;
mod discovery;
mod dispatchers;
mod election;
mod folder;
mod leadership;
mod sockets;
mod system;
mod table;
mod tasks;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::sync::Arc;

pub use directory::{Directory, Sighting};
use discovery::Discovery;
pub use dispatchers::Dispatchers;
pub use election::{Candidate, elect};
use epzilla_config::Settings;
use epzilla_store::Disk;
use folder::Folder;
pub use folder::Label;
pub use leadership::lead;
use parking_lot::Mutex;
use sockets::Sockets;
use tasks::Tasks;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use epzilla_common::host::{Host, Listener};
use epzilla_common::rpc::{self, Answer, Caller, Cause, Identity, Request, Router};
use epzilla_common::{MemberId, Role, SystemId};
use epzilla_protocol::beacon::{Beacon, RELEASE, Vitals, datagram};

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

/// A cheap handle. The folder stays locked until the last one is dropped.
#[derive(Clone)]
pub struct Member(Arc<Shared>);

struct Shared {
    id: MemberId,
    host: Host,
    settings: Arc<Settings>,
    folder: Folder,
    /// Set once, after the label has it.
    system: watch::Sender<Option<SystemId>>,
    caller: Caller,
    /// Until `run` takes it.
    listener: Mutex<Option<Box<dyn Listener>>>,
    directory: Directory,
    discovery: Discovery,
    tasks: Tasks,
}

impl Member {
    /// Locks and checks the folder, and binds the sockets. It hears others from now on, and announces itself in `run`.
    pub async fn open(launch: Launch, role: Role) -> Result<Self, Fatal> {
        let Launch { host, disk, settings, id, cluster, listen, pid, stop } = launch;
        let Sockets { listener, address, port, group } = Sockets::open(&host, &settings, listen).await?;
        let data = datagram::shorten(&folder::place(&*disk));
        let blank = Label { system_name: settings.name.clone(), system: None, role, id, folder: host.random() };
        let folder = host.work(move || Folder::open(disk, blank)).await?;
        let Label { system, id, folder: number, .. } = folder.label();
        let identity = Identity::new(&settings.name);
        if let Some(system) = system {
            identity.adopt(system);
        }
        let vitals = Vitals { run: host.random() as u32, ..Vitals::default() };
        let own = Beacon {
            system,
            id: id.clone(),
            role,
            cluster,
            address,
            folder: number,
            pid,
            data,
            release: RELEASE.into(),
            vitals,
        };
        let member = Self(Arc::new(Shared {
            id,
            folder,
            system: watch::Sender::new(system),
            caller: Caller::new(host.clone(), identity),
            listener: Mutex::new(Some(listener)),
            directory: Directory::new(own, &settings.timing),
            discovery: Discovery::new(&host, port),
            tasks: Tasks::new(stop.child_token()),
            host,
            settings,
        }));
        discovery::start(&member, group);
        member.spawn(system::join(member.clone()));
        Ok(member)
    }

    /// Announces the member and serves calls until it is stopped or fails. Then it says goodbye and ends its tasks.
    pub async fn run(&self, router: Router) -> Result<(), Fatal> {
        let listener = self.0.listener.lock().take().ok_or_else(|| Fatal(format!("`{}` has run before", self.id())))?;
        let _stops_if_dropped = self.stop_token().clone().drop_guard();
        let serve = async {
            let Beacon { role, id, address, .. } = self.beacon();
            tracing::info!("{role} `{id}` of the system `{}` listens on {address}", self.settings().name);
            discovery::begin_announcing(self);
            rpc::serve(listener, address, self.caller(), router).await;
        };
        tokio::select! {
            biased;
            () = self.stop_token().cancelled() => {}
            () = serve => {}
        }
        discovery::say_goodbye(self).await;
        self.0.tasks.finish().await
    }

    /// Runs a task until the member stops. An error or a panic stops the member.
    pub fn spawn(&self, task: impl Future<Output = Result<(), Fatal>> + Send + 'static) {
        self.0.tasks.spawn(task);
    }

    pub fn fail(&self, cause: Fatal) {
        self.0.tasks.fail(cause);
    }

    /// Cancelled when the member is stopped or fails.
    pub fn stop_token(&self) -> &CancellationToken {
        self.0.tasks.stop_token()
    }

    pub fn id(&self) -> &MemberId {
        &self.0.id
    }

    pub fn host(&self) -> &Host {
        &self.0.host
    }

    pub fn disk(&self) -> &Arc<dyn Disk> {
        self.0.folder.disk()
    }

    pub fn settings(&self) -> &Arc<Settings> {
        &self.0.settings
    }

    pub fn caller(&self) -> &Caller {
        &self.0.caller
    }

    /// Its own, as it stands.
    pub fn beacon(&self) -> Beacon {
        self.directory().own()
    }

    /// A change of `is_serving`, `leads`, `holds` or `disk` is announced at once, and any other with the next beacon.
    pub fn set_vitals(&self, change: impl FnOnce(&mut Vitals)) {
        self.change_beacon(|beacon| change(&mut beacon.vitals));
    }

    fn change_beacon(&self, change: impl FnOnce(&mut Beacon)) {
        if self.directory().change_own(change) {
            self.0.discovery.hurry();
        }
    }

    pub fn system(&self) -> Option<SystemId> {
        *self.0.system.borrow()
    }

    /// Waits until its folder has a system. A member without one takes that of the first founder it hears.
    pub async fn joined(&self) -> SystemId {
        let mut system = self.0.system.subscribe();
        loop {
            if let Some(system) = *system.borrow_and_update() {
                return system;
            }
            // The sender lives as long as `self`.
            _ = system.changed().await;
        }
    }

    /// For the founder that mints the id. Durable on return.
    pub async fn found(&self, system: SystemId) -> Result<(), Fatal> {
        match system::adopt(self, system).await? {
            own if own == system => Ok(()),
            own => Err(Fatal(format!("cannot found system {system}: `{}` belongs to system {own}", self.id()))),
        }
    }

    pub fn directory(&self) -> &Directory {
        &self.0.directory
    }

    /// Calls a member at its last known address.
    pub async fn call<R: Request>(&self, to: &MemberId, request: &R) -> Answer<R::Reply> {
        let unknown = || Cause::Unreachable.because(format!("`{to}` has not been heard of"));
        self.caller().call(self.directory().address(to).ok_or_else(unknown)?, request).await
    }
}
