//! What a node's tasks and handlers share, and the task that keeps its replicas as the catalog wants them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use epzilla_catalog::{Barrier, Catalog, Checkpoint, Key, Replicas};
use epzilla_common::ShardId;
use epzilla_member::{Dispatchers, Fatal, Member};
use tokio::sync::{Semaphore, watch};

use crate::readers::Readers;
use crate::replica::Replica;

pub struct Node {
    pub member: Member,
    pub dispatchers: Dispatchers,
    pub readers: Readers,
    /// One permit for each shard that may compute at once, so that busy time is not spent waiting for a core.
    pub threads: Semaphore,
    pub replicas: watch::Sender<BTreeMap<ShardId, Arc<Replica>>>,
}

impl Node {
    pub fn new(member: &Member, dispatchers: &Dispatchers) -> Self {
        let (readers, replicas) = Default::default();
        Self {
            member: member.clone(),
            dispatchers: dispatchers.clone(),
            readers,
            threads: Semaphore::new(member.settings().threads),
            replicas,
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

    pub fn replica(&self, shard: ShardId) -> Option<Arc<Replica>> {
        self.replicas.borrow().get(&shard).cloned()
    }

    pub async fn follow_placement(self: Arc<Self>) -> Result<(), Fatal> {
        let mut topology = self.dispatchers.topology();
        loop {
            let latest = topology.borrow_and_update().clone().unwrap_or_default();
            self.place(&latest);
            if let Some(Checkpoint(barrier)) = latest.get(Key::Only) {
                self.replicas.borrow().values().for_each(|replica| replica.forget_parts(barrier.index));
            }
            if topology.changed().await.is_err() {
                return Ok(());
            }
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
