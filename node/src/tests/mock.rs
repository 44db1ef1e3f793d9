//! Real nodes on loopback, with one dispatcher that serves a hand-written log and a catalog that the test edits.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use epzilla_catalog::{Catalog, Checkpoint, Replicas, Row, Write};
use epzilla_common::host::Host;
use epzilla_common::rpc::{Answer, Cause, Context, POLL, Request, Router, Serve};
use epzilla_common::{LogIndex, MemberId, Revision, Role, ShardId, SystemId};
use epzilla_config::Settings;
use epzilla_member::{Launch, Member};
use epzilla_model::Position;
use epzilla_protocol::catalog::{Latest, Transact, Watch};
use epzilla_protocol::checkpoint::{Part, PartPage, ReadPart};
use epzilla_protocol::log::{Action, LogPage, ReadLog, Wanted};
use epzilla_protocol::output::{OutputPage, Place, ReadOutput, Record};
use epzilla_protocol::services::{CatalogService, CheckpointService, LogService};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::testing::{Log, trimmed};

pub const READER: &str = "accumulator-1";

#[derive(Default)]
pub struct State {
    pub log: Log,
    /// The entries before it are cut.
    pub first: LogIndex,
    pub topology: Catalog,
    pub parts: BTreeMap<(LogIndex, Part), Bytes>,
}

impl State {
    pub fn put(&mut self, row: impl Row) {
        self.topology.write(&[Write::Put(row.into_record())]);
    }

    pub fn place(&mut self, shard: u32, nodes: &[&str]) {
        let nodes = nodes.iter().map(|&node| node.into()).collect();
        self.put(Replicas { shard: ShardId(shard), cluster: "a".into(), nodes, leaving: Vec::new() });
    }

    /// Completes the checkpoint at the log's last barrier, and cuts the log.
    pub fn complete(&mut self) {
        let (barrier, catalog) = self.log.checkpoints.last().unwrap().clone();
        let shards = self.log.run().parts.into_iter().map(|(key, layers)| (key, layers[0].clone()));
        self.parts = shards.filter(|((index, _), _)| *index == barrier.index).collect();
        self.parts.insert((barrier.index, Part::Catalog), catalog.seal().into());
        self.first = LogIndex(barrier.index.0 + 1);
        self.put(Checkpoint(barrier));
    }
}

type Shared = watch::Sender<State>;

pub struct System {
    pub state: Shared,
    dispatcher: Member,
}

impl System {
    pub async fn start(nodes: &[&str], prepare: impl FnOnce(&mut State)) -> Self {
        let mut settings = Settings { name: format!("node-test-{}", Host::os().random()), ..Settings::default() };
        let launch = |id: &str, settings: &Settings| Launch {
            host: Host::os(),
            disk: epzilla_store::memory_disk(),
            settings: Arc::new(settings.clone()),
            id: id.into(),
            cluster: id.starts_with("node").then(|| "a".into()),
            listen: ([127, 0, 0, 1], 0).into(),
            pid: 0,
            stop: Default::default(),
        };
        // A peer list keeps multicast off. The dispatcher's own peer is a socket of the test, which never answers.
        let silent = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
        settings.network.peers = vec![silent.local_addr().unwrap().to_string()];
        let dispatcher = Member::open(launch("dispatcher-1", &settings), Role::Dispatcher).await.unwrap();
        dispatcher.found(SystemId(1)).await.unwrap();
        dispatcher.set_vitals(|vitals| (vitals.is_serving, vitals.leads) = (true, true));
        let (state, mut router, member) = (Shared::default(), Router::default(), dispatcher.clone());
        state.send_modify(prepare);
        router.add(CatalogService::serve(Dispatcher(state.clone())), Serve::serve);
        router.add(LogService::serve(Dispatcher(state.clone())), Serve::serve);
        router.add(CheckpointService::serve(Dispatcher(state.clone())), Serve::serve);
        tokio::spawn(async move { (member.run(router).await, silent) });
        settings.network.peers = vec![dispatcher.beacon().address.to_string()];
        nodes.iter().for_each(|node| _ = tokio::spawn(crate::run(launch(node, &settings))));
        Self { state, dispatcher }
    }

    /// Asks again while the node is not there or not ready.
    pub async fn call<R: Request>(&self, node: &str, request: &R) -> Answer<R::Reply> {
        loop {
            let mut changes = self.dispatcher.directory().changes();
            match self.dispatcher.call(&MemberId::from(node), request).await {
                Err(refusal) if matches!(refusal.cause, Cause::Unreachable | Cause::Foreign) => {
                    _ = timeout(POLL / 20, changes.changed()).await;
                }
                answer => return answer,
            }
        }
    }

    pub async fn page(&self, node: &str, shard: u32, from: Place, durable: Position) -> Answer<OutputPage> {
        self.call(node, &ReadOutput { shard: ShardId(shard), from, reader: READER.into(), durable }).await
    }

    /// A shard's records from `position` to the end of the log, as a reader that keeps nothing durably.
    pub async fn read(&self, node: &str, shard: u32, position: Position) -> Answer<Vec<Record>> {
        let (end, mut from, mut records) = (self.state.borrow().log.end(), Place { position, seen: 0 }, Vec::new());
        while from.position < end {
            match self.page(node, shard, from, Position(0)).await {
                Ok(page) => {
                    records.extend(page.records);
                    from = page.next;
                }
                Err(refusal) if refusal.cause == Cause::Unavailable && !refusal.message.contains("halted") => {}
                Err(refusal) => return Err(refusal),
            }
        }
        Ok(records)
    }
}

#[derive(Clone)]
struct Dispatcher(Shared);

impl CatalogService for Dispatcher {
    async fn watch(self, _: Context, request: Watch) -> Answer<Option<Catalog>> {
        watch_topology(self.0, request).await
    }

    async fn latest(self, _: Context, request: Latest) -> Answer<Catalog> {
        Ok(self.0.borrow().topology.only(&request.tables))
    }

    async fn transact(self, _: Context, request: Transact) -> Answer<Revision> {
        transact(self.0, request).await
    }
}

impl LogService for Dispatcher {
    async fn read_log(self, _: Context, request: ReadLog) -> Answer<LogPage> {
        read_log(self.0, request).await
    }
}

impl CheckpointService for Dispatcher {
    async fn read_part(self, _: Context, request: ReadPart) -> Answer<PartPage> {
        read_part(self.0, request).await
    }
}

async fn watch_topology(state: Shared, Watch { after, .. }: Watch) -> Answer<Option<Catalog>> {
    let mut state = state.subscribe();
    let changed = timeout(POLL, state.wait_for(|state| Some(state.topology.revision()) > after)).await;
    Ok(changed.ok().map(|state| state.unwrap().topology.clone()))
}

async fn transact(state: Shared, Transact { commit }: Transact) -> Answer<Revision> {
    let admitted = state.send_if_modified(|State { topology, .. }| {
        topology.admits(&commit).then(|| topology.write(&commit.writes)).is_some()
    });
    if admitted { Ok(state.borrow().topology.revision()) } else { Err(Cause::Conflict.because("changed")) }
}

async fn read_log(state: Shared, ReadLog { from, wanted, .. }: ReadLog) -> Answer<LogPage> {
    let Wanted::Streams(streams) = wanted else { panic!("a node reads streams") };
    _ = timeout(POLL, state.subscribe().wait_for(|state| state.log.steps.len() as u64 > from.0)).await;
    let state = state.borrow();
    if from < state.first {
        return Err(Cause::Gone.because("cut"));
    }
    let mut pages = state.log.steps[from.0 as usize..].split_inclusive(|step| matches!(step.action, Action::Change(_)));
    let steps: Vec<_> = pages.next().unwrap_or_default().iter().take(2).map(|step| trimmed(step, &streams)).collect();
    let frontier = steps.last().map_or(state.log.end(), |step| step.end);
    Ok(LogPage { next: LogIndex(from.0 + steps.len() as u64), frontier, steps, is_before_large: false })
}

async fn read_part(state: Shared, ReadPart { barrier, part, offset, .. }: ReadPart) -> Answer<PartPage> {
    let page = state.borrow().parts.get(&(barrier, part)).map(|part| PartPage::of(part, false, offset));
    page.ok_or_else(|| Cause::Unavailable.because("not here"))
}
