//! This dispatcher's checkpoints: the state of the whole system at one entry of the log.
//!
//! Without them, a node that starts would have to compute from the first event, and the log could never be cut. Yet the
//! state is spread over the shards, which each read the log at their own pace, and nothing may pause while it is saved.
//!
//! So the leader appends a *barrier* entry. Whoever reaches it saves its state as of that entry, and goes on. Since all
//! state follows from the log, those *parts* fit together, whenever each was saved. A dispatcher makes two parts, the
//! catalog and the rest of its state machine, and fetches one for each shard and table. A checkpoint then passes three stages:
//!
//! | Stage | Since | Module |
//! | --- | --- | --- |
//! | *pending* | this dispatcher has applied the barrier | `gather` |
//! | *held* | all its parts are durable here, and its manifest after them | `files` |
//! | *complete* | the leader has said so in the catalog | `completion` |
//!
//! For example, the barrier is entry 40. `d1` and `d2` fetch the parts from the nodes and announce in their beacons
//! that they hold 40, while `d3` is down. That is a majority. The leader waits until the accumulators that are in sync
//! have stored every alert before the barrier, since those can no longer be computed once the log is cut. Then it
//! commits "checkpoint 40" as entry 45. Now nodes let go of their parts, and the log may be cut up to 40 (`keeper`,
//! `retention`). When `d3` returns, it fetches the parts from `d1` or `d2`.
//!
//! What can go wrong:
//!
//! - A node dies before its part is fetched. The shard's other replica has that part too, and a new one computes it again.
//! - A checkpoint stays pending. It is given up only for a later one that is complete, and the state machine takes no
//!   further barrier while a few are pending.
//! - A crash leaves some of the files. A folder counts only with its manifest and all the parts that it names.
//! - A part is damaged on disk. Its checksum shows that, and a peer's copy takes its place (`mend`).

pub(crate) mod completion;
mod files;
mod gather;
mod keeper;
mod layers;
mod mend;
mod retention;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use epzilla_catalog::{Barrier, Catalog, Checkpoint, Key};
use epzilla_common::LogIndex;
use epzilla_common::rpc::{Answer, Caller, Cause, Context, POLL, Router, Serve};
use epzilla_definitions::Anchor;
use epzilla_member::{Fatal, Member};
use epzilla_model::Name;
use epzilla_protocol::checkpoint::{PartPage, ReadPart};
use epzilla_protocol::services::CheckpointService;
pub use files::{CheckpointFiles, Manifest};
pub use mend::LatestManifest;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use crate::consensus::Consensus;
use crate::consensus::types::Progress;
use crate::disk_guard::{DiskGuard, persist};
use crate::state_machine::{Applied, MAX_PENDING_BARRIERS, StateMachine};

/// The state machine may be ahead of `Inventory::floor` for a moment. Beyond this the oldest is given up.
const MAX_PENDING: usize = 4 * MAX_PENDING_BARRIERS;

/// A cheap handle.
#[derive(Clone)]
pub struct Checkpoints {
    member: Member,
    /// Parts are large, so they have connections of their own.
    caller: Caller,
    disk_guard: DiskGuard,
    applied: Arc<Applied>,
    files: CheckpointFiles,
    inventory: watch::Sender<Inventory>,
    /// Fires when a reader has met damage.
    suspicion: Arc<Notify>,
}

#[derive(Default)]
struct Inventory {
    held: BTreeMap<LogIndex, Arc<Manifest>>,
    /// None is before `floor`.
    pending: BTreeSet<LogIndex>,
    /// The latest that is known to be complete, held or not.
    floor: LogIndex,
}

impl Inventory {
    fn latest_complete(&self) -> Option<&Arc<Manifest>> {
        self.held.values().rfind(|manifest| manifest.is_complete)
    }
}

impl Checkpoints {
    pub async fn open(member: &Member, disk_guard: &DiskGuard, applied: Arc<Applied>) -> Result<Self, Fatal> {
        let (files, caller) = (CheckpointFiles(member.disk().clone()), member.caller().apart());
        let checkpoints = Self {
            member: member.clone(),
            caller,
            disk_guard: disk_guard.clone(),
            applied,
            files,
            inventory: watch::Sender::default(),
            suspicion: Arc::default(),
        };
        let held = checkpoints.on_disk(CheckpointFiles::held).await?;
        checkpoints.change(|inventory| {
            inventory.held = held;
            inventory.floor = inventory.latest_complete().map(|manifest| manifest.barrier.index).unwrap_or_default();
        });
        checkpoints.secure_start().await.map(|()| checkpoints)
    }

    /// Serves parts, cuts the log, and completes checkpoints while this dispatcher leads.
    pub fn start(&self, router: &mut Router, consensus: &Consensus) {
        router.add(self.clone().serve(), Serve::serve);
        self.member.spawn(keeper::keep(self.clone(), consensus.clone()));
        self.member.spawn(completion::keep(self.clone(), consensus.clone()));
    }

    pub fn held(&self, index: LogIndex) -> Option<Arc<Manifest>> {
        self.inventory.borrow().held.get(&index).cloned()
    }

    /// The last that is held of those before this entry.
    pub fn held_before(&self, index: LogIndex) -> Option<Arc<Manifest>> {
        self.inventory.borrow().held.range(..index).next_back().map(|(_, manifest)| manifest.clone())
    }

    pub async fn state_machine_of(&self, manifest: Arc<Manifest>) -> Result<StateMachine, Fatal> {
        self.on_disk(move |files| files.read_state_machine(&manifest)).await
    }

    pub async fn anchor_of(&self, manifest: Arc<Manifest>) -> Result<Anchor, Fatal> {
        self.on_disk(move |files| files.read_anchor(&manifest)).await
    }

    /// Of those that are held.
    pub fn latest_complete(&self) -> Option<Arc<Manifest>> {
        self.inventory.borrow().latest_complete().cloned()
    }

    /// Starts on the checkpoint of a barrier that has just been applied.
    pub fn save(&self, barrier: Barrier, progress: Progress, state_machine: StateMachine) {
        self.begin(Manifest { barrier, progress, is_complete: false, lacking: BTreeSet::new() }, Some(state_machine));
    }

    /// Starts to fetch a complete checkpoint whose barrier has not been applied here. A long poll for its being held.
    pub async fn fetch(&self, manifest: Manifest) -> bool {
        let index = manifest.barrier.index;
        self.raise_floor(index);
        self.begin(Manifest { is_complete: false, ..manifest }, None);
        timeout(POLL, self.inventory.subscribe().wait_for(|inventory| inventory.held.contains_key(&index)))
            .await
            .is_ok()
    }

    /// The state machine of a held checkpoint, from which a restart will go on too.
    pub async fn resume_from(&self, index: LogIndex) -> Result<(Barrier, StateMachine), Fatal> {
        let manifest = self.held(index).ok_or_else(|| Fatal(format!("the checkpoint at entry {index} is not held")))?;
        let loaded = (manifest.barrier.clone(), self.state_machine_of(manifest).await?);
        self.note_complete(index, BTreeSet::new()).await?;
        Ok(loaded)
    }

    fn begin(&self, manifest: Manifest, state_machine: Option<StateMachine>) {
        let (index, manifest) = (manifest.barrier.index, Arc::new(manifest));
        let is_new = self.inventory.send_if_modified(|inventory| {
            if index < inventory.floor || inventory.held.contains_key(&index) || inventory.pending.contains(&index) {
                return false;
            }
            if inventory.pending.len() == MAX_PENDING {
                inventory.pending.pop_first();
            }
            inventory.pending.insert(index)
        });
        if is_new {
            self.member.spawn(gather::gather(self.clone(), manifest, state_machine));
        }
    }

    fn raise_floor(&self, complete: LogIndex) {
        self.inventory.send_if_modified(|inventory| {
            inventory.pending.retain(|index| *index >= complete);
            let before = inventory.floor;
            inventory.floor = before.max(complete);
            complete > before
        });
    }

    /// If it is held, that is durable on return.
    async fn note_complete(&self, index: LogIndex, lacking: BTreeSet<Name>) -> Result<(), Fatal> {
        self.raise_floor(index);
        let Some(manifest) = self.held(index).filter(|manifest| !manifest.is_complete) else { return Ok(()) };
        self.hold(manifest.completed(&lacking)).await
    }

    /// All its parts must be durable.
    async fn hold(&self, manifest: Manifest) -> Result<(), Fatal> {
        let manifest = self.write(move |files| files.write_manifest(&manifest).map(|()| manifest.clone())).await?;
        self.change(|inventory| {
            // One that has been given up meanwhile may have lost its files already.
            let index = manifest.barrier.index;
            if inventory.pending.remove(&index) || inventory.held.contains_key(&index) {
                inventory.held.insert(index, Arc::new(manifest));
            }
        });
        Ok(())
    }

    fn change(&self, change: impl FnOnce(&mut Inventory)) {
        self.inventory.send_modify(|inventory| {
            change(inventory);
            self.member.set_vitals(|vitals| vitals.holds = inventory.held.keys().next_back().copied());
        });
    }

    async fn read_page(self, request: ReadPart) -> Answer<PartPage> {
        let ReadPart { barrier, part, .. } = request;
        let is_decided = |inventory: &Inventory| barrier < inventory.floor || inventory.held.contains_key(&barrier);
        _ = timeout(POLL, self.inventory.subscribe().wait_for(is_decided)).await;
        let id = self.member.id();
        match self.held(barrier) {
            Some(manifest) if manifest.parts().any(|it| it == part) => {
                let page = self.on_disk(move |files| files.read_page(request)).await;
                // The repair is left to the scrub: here, two damaged copies would wait for each other.
                page.inspect_err(|_| self.suspicion.notify_one()).map_err(|damage| Cause::Unavailable.because(damage))
            }
            Some(_) => Err(Cause::Invalid.because(format!("the checkpoint at entry {barrier} has no part {part:?}"))),
            None if barrier < self.inventory.borrow().floor => {
                Err(Cause::Gone.because(format!("{id} has a later checkpoint than that at entry {barrier}")))
            }
            None => {
                Err(Cause::Unavailable.because(format!("{id} does not hold the checkpoint at entry {barrier} yet")))
            }
        }
    }

    /// It waits out a full disk.
    async fn write<T: Send + 'static>(
        &self,
        work: impl Fn(&CheckpointFiles) -> epzilla_store::Result<T> + Send + Sync + 'static,
    ) -> Result<T, Fatal> {
        let files = self.files.clone();
        persist(self.member.host(), &self.disk_guard, move || work(&files)).await
    }

    async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&CheckpointFiles) -> Result<T, Fatal> + Send + 'static,
    ) -> Result<T, Fatal> {
        let files = self.files.clone();
        self.member.host().work(move || work(&files)).await
    }
}

impl CheckpointService for Checkpoints {
    async fn read_part(self, _: Context, request: ReadPart) -> Answer<PartPage> {
        self.read_page(request).await
    }
}

/// The latest complete checkpoint.
fn completed_in(catalog: &Catalog) -> Option<LogIndex> {
    catalog.get(Key::Only).map(|Checkpoint(barrier)| barrier.index)
}
