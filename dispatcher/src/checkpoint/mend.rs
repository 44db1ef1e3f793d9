//! Replaces a damaged part of a checkpoint with a peer's. That holds the same state, if perhaps in another version.

use std::time::Duration;

use epzilla_common::{LogIndex, MemberId, Role};
use epzilla_member::Fatal;
use epzilla_protocol::checkpoint::{self, Part, ReadPart};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::{Checkpoints, Manifest};
use crate::disk_guard::beyond_repair;

const RETRY_AFTER: Duration = Duration::from_millis(250);
/// While peers run, a try may fail only because they went on to a later checkpoint during the copy.
const TRIES_WITH_PEERS: usize = 20;

/// The latest complete checkpoint that a dispatcher holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LatestManifest {}

impl Checkpoints {
    /// Makes sure that the checkpoint from which the dispatcher starts is sound. If the others have given it up by now,
    /// it takes their later one.
    pub(super) async fn secure_start(&self) -> Result<(), Fatal> {
        let settings = self.member.settings();
        let wait = if settings.founders.len() > 1 { settings.timing.down_after } else { Duration::ZERO };
        let (deadline, mut tries) = (Instant::now() + wait, 0);
        while let Some(latest) = self.latest_complete() {
            let Err(damage) = self.mend(&latest).await else { break };
            tries += 1;
            if self.take_later(latest.barrier.index).await? {
                tracing::warn!("{damage}; a later checkpoint of another dispatcher takes its place");
            } else if Instant::now() >= deadline && (tries >= TRIES_WITH_PEERS || self.peers().is_empty()) {
                return Err(beyond_repair(&self.member, damage));
            } else {
                sleep(RETRY_AFTER).await;
            }
        }
        Ok(())
    }

    pub async fn until_damage_is_met(&self) {
        self.suspicion.notified().await;
    }

    pub async fn scrub(&self) -> Result<(), Fatal> {
        let (held, mut outcome): (Vec<_>, _) = (self.inventory.borrow().held.values().cloned().collect(), Ok(()));
        for manifest in held {
            let Err(damage) = self.mend_patiently(&manifest).await else { continue };
            // Each dispatcher chooses its own older checkpoints, and the system can go on without one.
            if manifest.barrier.index < self.latest_complete().map(|latest| latest.barrier.index).unwrap_or_default() {
                tracing::warn!("{damage}; no peer has this older checkpoint, so it is given up");
                self.change(|inventory| _ = inventory.held.remove(&manifest.barrier.index));
            } else {
                outcome = Err(beyond_repair(&self.member, damage));
            }
        }
        outcome
    }

    /// Its peers may be starting too.
    async fn mend_patiently(&self, manifest: &Manifest) -> Result<(), Fatal> {
        let deadline = Instant::now() + self.member.settings().timing.down_after;
        loop {
            match self.mend(manifest).await {
                Err(_) if Instant::now() < deadline => sleep(RETRY_AFTER).await,
                outcome => return outcome,
            }
        }
    }

    async fn mend(&self, manifest: &Manifest) -> Result<(), Fatal> {
        for part in manifest.parts() {
            self.mend_part(manifest.barrier.index, part).await?;
        }
        Ok(())
    }

    /// The error is the damage that remains.
    async fn mend_part(&self, index: LogIndex, part: Part) -> Result<(), Fatal> {
        let Err(damage) = self.on_disk(move |files| files.check_part(index, part)).await else { return Ok(()) };
        for peer in self.peers() {
            if self.held(index).is_some() && self.copy_from(&peer, index, part).await? {
                tracing::warn!("{damage}; it has been repaired from {peer}");
                return Ok(());
            }
        }
        // It may have been removed meanwhile.
        if self.held(index).is_some() { Err(damage) } else { Ok(()) }
    }

    async fn take_later(&self, own: LogIndex) -> Result<bool, Fatal> {
        'peers: for peer in self.peers() {
            let offered = self.member.call(&peer, &LatestManifest {}).await.ok().flatten();
            let Some(manifest) = offered.filter(|manifest| manifest.barrier.index > own) else { continue };
            let index = manifest.barrier.index;
            for part in manifest.parts().collect::<Vec<_>>() {
                if !self.copy_from(&peer, index, part).await? {
                    continue 'peers;
                }
            }
            self.inventory.send_modify(|inventory| _ = inventory.pending.insert(index));
            self.hold(manifest).await?;
            self.raise_floor(index);
            return Ok(true);
        }
        Ok(false)
    }

    async fn copy_from(&self, peer: &MemberId, index: LogIndex, part: Part) -> Result<bool, Fatal> {
        let Some(address) = self.member.directory().get(peer).map(|seen| seen.beacon.address) else { return Ok(false) };
        match checkpoint::fetch(&self.caller, address, ReadPart::whole(index, part)).await {
            Ok(fetched) if fetched.check().is_ok() => {
                self.write(move |files| files.write_layers(index, part, &[], &fetched.layers)).await.map(|()| true)
            }
            _ => Ok(false),
        }
    }

    fn peers(&self) -> Vec<MemberId> {
        let live = self.member.directory().live(Role::Dispatcher).into_iter();
        live.map(|peer| peer.id).filter(|id| id != self.member.id()).collect()
    }
}
