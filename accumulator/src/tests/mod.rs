//! Real accumulators among mocks, in one process, over loopback.

pub mod history;
mod mocks;
mod recovery;
pub mod released;
mod subscribers;

use std::net::UdpSocket;
use std::sync::Arc;
use std::time::Duration;

use epzilla_alerts::Item;
use epzilla_catalog::{Checkpoint, InSync, Replicas, Row, Write};
use epzilla_common::Cursor;
use epzilla_common::host::Host;
use epzilla_common::rpc::{Answer, Cause, Router};
use epzilla_common::{LogIndex, MemberId, Role, SystemId};
use epzilla_config::Settings;
use epzilla_member::{Fatal, Launch, Member};
use epzilla_protocol::alerts::{AlertPage, ReadAlerts, Start};
use epzilla_protocol::beacon::Vitals;
use epzilla_store::MemoryDisk;
use fastrand::Rng;
use mocks::{Shared, World};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

const SYSTEM: SystemId = SystemId(7);
/// Only a failing test waits this long.
const LIMIT: Duration = Duration::from_secs(30);

/// One dispatcher, and two shards on the nodes `n1` and `n2`.
struct Rig {
    world: Shared,
    settings: Settings,
    dispatcher: Member,
    mocks: Vec<Task>,
    /// The dispatcher's only peer, which keeps it from using multicast.
    _silent: UdpSocket,
}

type Task = AbortOnDropHandle<Result<(), Fatal>>;

struct Running {
    stop: CancellationToken,
    task: Task,
}

impl Running {
    async fn stop(self) {
        self.stop.cancel();
        self.task.await.unwrap().unwrap();
    }
}

fn launch(settings: &Settings, id: &str, device: &MemoryDisk) -> Launch {
    Launch {
        host: Host::os(),
        disk: device.mount(),
        settings: Arc::new(settings.clone()),
        id: id.into(),
        cluster: None,
        listen: (settings.network.address, 0).into(),
        pid: 1,
        stop: CancellationToken::new(),
    }
}

fn request(from: Start) -> ReadAlerts {
    ReadAlerts { from, ..ReadAlerts::default() }
}

fn after(count: u64) -> Start {
    Start::After(Cursor { system: SYSTEM, count })
}

/// For conditions that nothing signals, such as a beacon's position.
async fn eventually<T>(mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    let attempts = async {
        loop {
            match attempt().await {
                Some(outcome) => return outcome,
                None => tokio::time::sleep(Duration::from_millis(5)).await,
            }
        }
    };
    tokio::time::timeout(LIMIT, attempts).await.expect("the condition comes true")
}

impl Rig {
    async fn new() -> Self {
        let (silent, mut settings) = (UdpSocket::bind("127.0.0.1:0").unwrap(), Settings::default());
        settings.network.peers = vec![silent.local_addr().unwrap().to_string()];
        (settings.timing.beacon_every, settings.timing.replace_after) =
            (Duration::from_millis(50), Duration::from_secs(1));
        let launch = launch(&settings, &settings.founders[0], &MemoryDisk::default());
        let dispatcher = Member::open(launch, Role::Dispatcher).await.unwrap();
        dispatcher.found(SYSTEM).await.unwrap();
        dispatcher.set_vitals(|vitals| (vitals.is_serving, vitals.leads) = (true, true));
        settings.network.peers = vec![dispatcher.beacon().address.to_string()];

        let mut rig = Self { world: Shared::default(), settings, dispatcher, mocks: Vec::new(), _silent: silent };
        rig.serve(rig.dispatcher.clone(), mocks::dispatcher(&rig.world));
        for id in ["n1", "n2"] {
            let node = Member::open(self::launch(&rig.settings, id, &MemoryDisk::default()), Role::Node).await.unwrap();
            rig.serve(node, mocks::node(&rig.world, id.into()));
            rig.add_shard(&["n1", "n2"]);
        }
        rig
    }

    fn serve(&mut self, member: Member, router: Router) {
        self.mocks.push(AbortOnDropHandle::new(tokio::spawn(async move { member.run(router).await })));
    }

    fn start(&self, id: &str, device: &MemoryDisk) -> Running {
        let launch = launch(&self.settings, id, device);
        Running { stop: launch.stop.clone(), task: AbortOnDropHandle::new(tokio::spawn(crate::run(launch))) }
    }

    fn add_shard(&self, nodes: &[&str]) {
        self.world.send_modify(|World { history, catalog, .. }| {
            let (shard, nodes) = (history.add_shard(), nodes.iter().map(|&id| id.into()).collect());
            catalog.write(&[Write::Put(Replicas { shard, cluster: "a".into(), nodes, leaving: vec![] }.into_record())]);
        });
    }

    fn add_events(&self, batches: usize) {
        self.world.send_modify(|World { history, .. }| history.add_events(batches, &mut Rng::with_seed(history.end.0)));
    }

    /// Completes a checkpoint for which only `id` is waited for, and forgets all before it.
    async fn checkpoint(&self, id: &str) {
        let mut barrier = None;
        self.world.send_modify(|world| barrier = Some(world.history.add_barrier()));
        let barrier = barrier.unwrap();
        self.announces(id, |vitals| vitals.position >= barrier.position).await;
        self.world.send_modify(|world| {
            (world.oldest_entry, world.oldest_output) = (LogIndex(barrier.index.0 + 1), barrier.position);
            world.catalog.write(&[Write::Put(Checkpoint(barrier).into_record())]);
        });
    }

    async fn announces(&self, id: &str, condition: impl Fn(&Vitals) -> bool) {
        let heard = || self.dispatcher.directory().get(&id.into()).filter(|it| it.is_live);
        eventually(async || heard().filter(|it| condition(&it.beacon.vitals))).await;
    }

    async fn reaches(&self, condition: impl Fn(&World) -> bool) {
        eventually(async || condition(&self.world.borrow()).then_some(())).await;
    }

    async fn has_in_sync(&self, ids: &[&str]) {
        let ids: Vec<MemberId> = ids.iter().map(|&id| id.into()).collect();
        self.reaches(|world| world.catalog.all::<InSync>().map(|row| &row.accumulator).eq(&ids)).await;
    }

    async fn ask(&self, id: &str, request: &ReadAlerts) -> Answer<AlertPage> {
        self.dispatcher.call(&id.into(), request).await
    }

    /// Asks again while the accumulator is not ready.
    async fn read(&self, id: &str, request: &ReadAlerts) -> Answer<AlertPage> {
        let is_final = |answer: &Answer<_>| {
            !answer.as_ref().is_err_and(|refusal| matches!(refusal.cause, Cause::Unavailable | Cause::Unreachable))
        };
        eventually(async || Some(self.ask(id, request).await).filter(is_final)).await
    }

    /// Up to the history's present end.
    async fn read_all(&self, id: &str, mut request: ReadAlerts) -> Vec<(u64, Item)> {
        let (end, mut items) = (self.world.borrow().history.end, Vec::new());
        request.enough = Some(end);
        eventually(async || {
            let page = self.read(id, &request).await.unwrap();
            items.extend(page.items);
            request.from = Start::After(page.next);
            (page.frontier >= end).then_some(())
        })
        .await;
        items
    }

    fn expected(&self, is_wanted: impl Fn(&Item) -> bool) -> Vec<(u64, Item)> {
        let records = (1..).zip(self.world.borrow().history.records());
        records.filter(|(_, record)| is_wanted(&record.item)).map(|(count, record)| (count, record.item)).collect()
    }

    async fn has_all_alerts(&self, id: &str) {
        assert!(self.read_all(id, request(Start::Oldest)).await == self.expected(|item| !item.is_reject()));
    }
}
