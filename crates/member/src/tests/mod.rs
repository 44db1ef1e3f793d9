//! Members in one process, over real sockets on loopback.

mod discovery;
mod dispatchers;

use std::sync::Arc;
use std::time::Duration;

use epzilla_config::Settings;
use epzilla_store::{Disk, memory_disk};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::{Directory, Fatal, Launch, Member};
use epzilla_common::Role;
use epzilla_common::host::Host;
use epzilla_common::rpc::Router;

/// Only a failing test waits this long.
const LIMIT: Duration = Duration::from_secs(30);

/// With a name of its own, so that tests do not hear each other.
fn settings(founders: &[&str]) -> Settings {
    let founders = founders.iter().map(|&id| id.into()).collect();
    Settings { name: format!("test-{:x}", Host::os().random()), founders, ..Settings::default() }
}

async fn open_on(disk: Arc<dyn Disk>, settings: &Settings, id: &str, role: Role) -> Member {
    let launch = Launch {
        host: Host::os(),
        disk,
        settings: Arc::new(settings.clone()),
        id: id.into(),
        cluster: None,
        listen: (settings.network.address, 0).into(),
        pid: 1,
        stop: CancellationToken::new(),
    };
    Member::open(launch, role).await.unwrap()
}

async fn open(settings: &Settings, id: &str, role: Role) -> Member {
    open_on(memory_disk(), settings, id, role).await
}

async fn start(settings: &Settings, id: &str, role: Role) -> Running {
    Running::new(open(settings, id, role).await, Router::default())
}

/// Dropping it ends the member without a goodbye.
struct Running {
    member: Member,
    task: AbortOnDropHandle<Result<(), Fatal>>,
}

impl Running {
    fn new(member: Member, router: Router) -> Self {
        let runner = member.clone();
        Self { member, task: AbortOnDropHandle::new(tokio::spawn(async move { runner.run(router).await })) }
    }

    async fn sees(&self, condition: impl Fn(&Directory) -> bool) {
        let mut changes = self.member.directory().changes();
        soon(changes.wait_for(|()| condition(self.member.directory()))).await.unwrap();
    }

    async fn stop(self) {
        self.member.stop_token().cancel();
        soon(self.task).await.unwrap().unwrap();
    }

    async fn failure(self) -> String {
        soon(self.task).await.unwrap().unwrap_err().0
    }
}

async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(LIMIT, future).await.expect("the condition comes true")
}
