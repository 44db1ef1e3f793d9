//! What a node's tasks and handlers share, and the task that keeps its replicas as the catalog wants them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use epzilla_catalog::{Barrier, Catalog, Checkpoint, Key, Quarantine, Replicas, Run};
use epzilla_common::{RunId, ShardId};
use epzilla_engine::{TableStore, Watch};
use epzilla_member::{Dispatchers, Fatal, Member};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};

use crate::background::{RunReplica, Turns};
use crate::compute::Environment;
use crate::inquiry::Inquiries;
use crate::memory::StateMemory;
use crate::readers::Readers;
use crate::replica::Replica;
use crate::saved::SavedParts;

pub struct Node {
    pub member: Member,
    pub dispatchers: Dispatchers,
    pub readers: Readers,
    /// One permit for each shard that may compute at once, so that busy time is not spent waiting for a core.
    pub threads: Semaphore,
    pub replicas: watch::Sender<BTreeMap<ShardId, Arc<Replica>>>,
    pub runs: Mutex<BTreeMap<RunId, Arc<RunReplica>>>,
    pub turns: Turns,
    pub inquiries: Inquiries,
    pub memory: StateMemory,
    pub saved: SavedParts,
    pub tables: TableStore,
    /// Held while a table is loaded, so that a second shard finds it in the store.
    pub loading: tokio::sync::Mutex<()>,
}

impl Node {
    pub fn new(member: &Member, dispatchers: &Dispatchers) -> Self {
        let (readers, replicas, runs, memory, saved, tables, loading) = Default::default();
        Self {
            member: member.clone(),
            dispatchers: dispatchers.clone(),
            readers,
            threads: Semaphore::new(member.settings().threads),
            replicas,
            runs,
            turns: Turns::new(member.settings().threads),
            inquiries: Inquiries::default(),
            memory,
            saved,
            tables,
            loading,
        }
    }

    /// Empty until a dispatcher has answered.
    pub fn topology(&self) -> Catalog {
        self.dispatchers.topology().borrow().clone().unwrap_or_default()
    }

    /// The latest complete one that it knows of.
    pub fn checkpoint(&self) -> Option<Barrier> {
        self.topology().get::<Checkpoint>(Key::Only).map(|checkpoint| checkpoint.0.clone())
    }

    pub fn environment(&self, watch: Watch) -> Environment {
        let quarantines = self.topology().all().cloned().collect();
        Environment { quarantines, watch: Some(watch), tables: self.tables.clone() }
    }

    pub fn replica(&self, shard: ShardId) -> Option<Arc<Replica>> {
        self.replicas.borrow().get(&shard).cloned()
    }

    pub async fn follow_placement(self: Arc<Self>) -> Result<(), Fatal> {
        let mut topology = self.dispatchers.topology();
        loop {
            let latest = topology.borrow_and_update().clone().unwrap_or_default();
            self.place(&latest);
            self.place_runs(&latest);
            if let Some(Checkpoint(barrier)) = latest.get(Key::Only) {
                self.saved.forget(barrier.index);
            }
            if topology.changed().await.is_err() {
                return Ok(());
            }
        }
    }

    /// Returns all of the catalog's rows. Another replica's may be there first.
    pub async fn quarantine(&self, culprits: &[Quarantine]) -> Result<Vec<Quarantine>, String> {
        let logged = self.dispatchers.transact(|transaction| {
            for row in culprits {
                if transaction.get::<Quarantine>(Key::Version(row.name.clone(), row.created, row.shard)).is_none() {
                    transaction.put(row.clone());
                }
            }
        });
        logged.await.map_err(|refusal| format!("a quarantine was refused: {refusal}"))?;
        for Quarantine { name, at, cause, .. } in culprits {
            tracing::error!("`{name}` is quarantined at position {}: {cause}", at.0);
        }
        Ok(self.topology().all().cloned().collect())
    }

    /// A run that has lost members, or its allowance, starts again.
    fn place_runs(self: &Arc<Self>, topology: &Catalog) {
        let is_own =
            |run: &&Run| run.replicas(topology).is_some_and(|row| row.running().any(|it| it == self.member.id()));
        let wanted: BTreeMap<_, _> = Run::live(topology).filter(is_own).map(|run| (run.id, run)).collect();
        let mut runs = self.runs.lock();
        let is_outdated = |id: &RunId, replica: &mut Arc<RunReplica>| {
            wanted
                .get(id)
                .is_none_or(|run| (run.members.len(), run.cause) != (replica.run.members.len(), replica.run.cause))
        };
        runs.extract_if(.., is_outdated).for_each(|(_, replica)| replica.stop());
        for (id, run) in wanted {
            runs.entry(id).or_insert_with(|| RunReplica::start(self, run.clone()));
        }
    }

    fn place(self: &Arc<Self>, topology: &Catalog) {
        let own = topology.all::<Replicas>().filter(|row| row.running().any(|node| node == self.member.id()));
        let wanted: BTreeSet<_> = own.map(|row| row.shard).collect();
        if self.replicas.borrow().keys().eq(&wanted) {
            return;
        }
        self.replicas.send_modify(|replicas| {
            replicas.extract_if(.., |shard, _| !wanted.contains(shard)).for_each(|(_, replica)| replica.stop());
            for &shard in &wanted {
                replicas.entry(shard).or_insert_with(|| Replica::start(self, shard));
            }
        });
    }
}
