//! Members in one process, on memory disks and loopback sockets. Each has a runtime of its own, so that it can be
//! killed without a goodbye, or frozen.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use bytes::Bytes;
use epzilla_catalog::{Barrier, InSync, Replicas, Shard, Transaction};
use epzilla_common::host::Host;
use epzilla_common::rpc::{Answer, Context, Router, Serve};
use epzilla_common::{LogIndex, ProducerId, Role, ShardId};
use epzilla_config::Settings;
use epzilla_member::{Fatal, Launch, Member};
use epzilla_model::codec::Envelope;
use epzilla_model::{Position, SlotRange, Time};
use epzilla_protocol::checkpoint::{PartPage, ReadPart};
use epzilla_protocol::services::CheckpointService;
use epzilla_store::MemoryDisk;
use tokio::runtime::{Builder, Runtime};

use crate::consensus::Consensus;
use crate::state_machine::{Applied, Command, DefinitionChange, Entry, Outcome, Submission};

pub const SHARD: ShardId = ShardId(1);
const PART: Envelope = Envelope { what: "a test's part", magic: *b"TEST", version: 1 };

pub fn part_at(barrier: LogIndex) -> Vec<u8> {
    PART.seal(&barrier)
}

pub fn entry(command: Command) -> Entry {
    Entry::new(Time(0), command)
}

/// An entry of about this size that changes nothing.
pub fn bulk(bytes: usize) -> Entry {
    let content = Err("x".repeat(bytes));
    entry(Command::Submit(Arc::new(Submission { producer: ProducerId(1), sequence: 1, content })))
}

#[track_caller]
pub fn until<T>(mut find: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = find() {
            return found;
        }
        assert!(started.elapsed() < Duration::from_secs(60), "the condition does not come true");
        std::thread::park_timeout(Duration::from_millis(5));
    }
}

#[track_caller]
pub fn wait(mut holds: impl FnMut() -> bool) {
    until(|| holds().then_some(()));
}

pub struct Process {
    runtime: Runtime,
    pub member: Member,
}

impl Process {
    fn open(settings: &Settings, disk: &MemoryDisk, id: &str, role: Role) -> Result<Self, Fatal> {
        let launch = Launch {
            host: Host::os(),
            disk: disk.mount(),
            settings: Arc::new(settings.clone()),
            id: id.into(),
            cluster: None,
            listen: (settings.network.address, 0).into(),
            pid: 1,
            stop: Default::default(),
        };
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        Ok(Self { member: runtime.block_on(Member::open(launch, role))?, runtime })
    }

    fn run(self, router: Router) -> Self {
        let member = self.member.clone();
        self.runtime.spawn(async move { member.run(router).await.inspect_err(|error| eprintln!("{error}")) });
        self
    }

    pub fn spawn<T: Send + 'static>(&self, task: impl Future<Output = T> + Send + 'static) -> T {
        self.runtime.block_on(self.runtime.spawn(task)).unwrap()
    }

    /// Until the guard is dropped.
    pub fn freeze(&self) -> mpsc::Sender<()> {
        let ((guard, thaw), (frozen, is_frozen)) = (mpsc::channel(), mpsc::channel());
        self.runtime.spawn(async move { (frozen.send(()), thaw.recv()) });
        is_frozen.recv().unwrap();
        guard
    }
}

pub struct Dispatcher {
    pub process: Process,
    pub consensus: Consensus,
    pub applied: Arc<Applied>,
}

impl Dispatcher {
    pub fn propose(&self, entry: Entry) -> Answer<Outcome> {
        let consensus = self.consensus.clone();
        self.process.spawn(async move { consensus.propose(entry).await.await })
    }

    pub fn leadership(&self) -> crate::consensus::Leadership {
        self.consensus.leadership().borrow().clone()
    }

    pub fn next(&self) -> LogIndex {
        *self.applied.next().borrow()
    }

    pub fn complete(&self) -> Option<LogIndex> {
        self.consensus.0.checkpoints.latest_complete().map(|manifest| manifest.barrier.index)
    }
}

pub struct Rig {
    pub settings: Settings,
    pub disks: BTreeMap<String, MemoryDisk>,
    pub running: BTreeMap<String, Dispatcher>,
}

impl Rig {
    pub fn new(founders: &[&str]) -> Self {
        let name = format!("test-{:x}", Host::os().random());
        let mut settings =
            Settings { name, founders: founders.iter().map(|&id| id.into()).collect(), ..Settings::default() };
        settings.log.segment_bytes = 4 << 10;
        Self { settings, disks: BTreeMap::new(), running: BTreeMap::new() }
    }

    pub fn start_all(&mut self) {
        self.settings.founders.clone().iter().for_each(|id| self.start(id));
    }

    pub fn start(&mut self, id: &str) {
        self.try_start(id).unwrap();
    }

    pub fn try_start(&mut self, id: &str) -> Result<(), Fatal> {
        let process = Process::open(&self.settings, self.disks.entry(id.into()).or_default(), id, Role::Dispatcher)?;
        let (mut router, applied) = (Router::default(), Arc::new(Applied::default()));
        let consensus = process.runtime.block_on(Consensus::start(&process.member, &mut router, applied.clone()))?;
        self.running.insert(id.into(), Dispatcher { process: process.run(router), consensus, applied });
        Ok(())
    }

    /// With a loss of power.
    pub fn kill(&mut self, id: &str, seed: u64) {
        self.running.remove(id);
        self.disks[id].crash(seed);
    }

    pub fn leader(&self) -> String {
        let leaders = || self.running.iter().filter(|(_, it)| it.leadership().leads);
        until(|| leaders().max_by_key(|(_, it)| it.leadership().epoch).map(|(id, _)| id.clone()))
    }

    pub fn followers(&self) -> Vec<String> {
        let leader = self.leader();
        self.running.keys().filter(|id| **id != leader).cloned().collect()
    }

    /// Tries until a leader has applied it, and returns how far that one is then.
    pub fn write(&self, entry: &Entry) -> LogIndex {
        until(|| {
            let leader = &self.running[&self.leader()];
            leader.propose(entry.clone()).ok().map(|_| leader.next())
        })
    }

    /// Waits until all serve, and have applied a new entry.
    pub fn settle(&self) {
        let next = self.write(&bulk(1));
        wait(|| self.running.values().all(|it| it.next() >= next && it.process.member.beacon().vitals.is_serving));
    }

    fn commit(&self, body: impl FnOnce(&mut Transaction)) {
        let catalog = self.running[&self.leader()].applied.catalog().borrow().clone();
        let mut transaction = catalog.begin();
        body(&mut transaction);
        self.write(&entry(Command::Apply(Arc::new(DefinitionChange {
            commit: transaction.finish(),
            ..DefinitionChange::default()
        }))));
    }

    /// Starts a node that has a part for every barrier, and an accumulator that is in sync and at `position`.
    pub fn staff(&self, position: Position) -> [Process; 2] {
        let open = |id, role| Process::open(&self.settings, &MemoryDisk::default(), id, role).unwrap();
        let mut router = Router::default();
        router.add(Node.serve(), Serve::serve);
        let (node, accumulator) =
            (open("n", Role::Node).run(router), open("a", Role::Accumulator).run(Router::default()));
        accumulator.member.set_vitals(|vitals| vitals.position = position);
        self.commit(|transaction| {
            transaction.put(Shard { id: SHARD, shard_group: SHARD, slots: SlotRange::ALL, weight: 0 });
            transaction.put(Replicas { shard: SHARD, cluster: "c".into(), nodes: vec!["n".into()], leaving: vec![] });
            transaction.put(InSync { accumulator: "a".into(), folder: accumulator.member.beacon().folder });
        });
        [node, accumulator]
    }

    pub fn barrier(&self) -> Barrier {
        self.write(&entry(Command::Barrier));
        let leader = &self.running[&self.leader()];
        leader
            .applied
            .with(|state_machine| state_machine.pending().last().or(state_machine.checkpoint()).cloned())
            .unwrap()
    }

    /// Writes some entries and a barrier, and waits until all know that checkpoint to be complete.
    pub fn checkpoint(&self) -> Barrier {
        (0..4).for_each(|_| _ = self.write(&bulk(2 << 10)));
        let barrier = self.barrier();
        wait(|| self.running.values().all(|it| it.complete() >= Some(barrier.index)));
        barrier
    }
}

/// It has a part for every barrier.
#[derive(Clone)]
struct Node;

impl CheckpointService for Node {
    async fn read_part(self, _: Context, request: ReadPart) -> Answer<PartPage> {
        Ok(PartPage::of(&Bytes::from(part_at(request.barrier)), false, request.offset))
    }
}
