//! Finds out what the retained log holds, for an apply or an inquiry.
//!
//! Each dispatcher cuts its log and thins out its checkpoints by itself. A warm-up must outlive any one of them, so it
//! starts where a majority can, unless that would cost it state.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use epzilla_common::LogIndex;
use epzilla_common::rpc::{Answer, Cause};
use epzilla_definitions::{Anchor, Past};
use epzilla_member::Sighting;
use epzilla_protocol::log::{BackfillBatch, ReadBackfill};
use futures::future::join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::Service;
use crate::checkpoint::Manifest;

const PEER_WAIT: Duration = Duration::from_millis(60);

/// The checkpoints that have been asked for.
#[derive(Default)]
pub struct KnownAnchors(Mutex<BTreeMap<LogIndex, Anchor>>);

/// To any dispatcher: the checkpoints from which its log can be read, once it has applied the entries before `next`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GetAnchors {
    next: LogIndex,
}

pub type Anchors = Vec<Option<LogIndex>>;

pub async fn anchors(service: Arc<Service>, GetAnchors { next }: GetAnchors) -> Answer<Anchors> {
    if timeout(PEER_WAIT, service.applied.next().wait_for(|applied| *applied >= next)).await.is_err() {
        return Err(Cause::Unavailable.because(format!("{} is behind", service.member.id())));
    }
    let own = service.consensus.checkpoints().anchors(&service.consensus);
    Ok(own.iter().map(|anchor| anchor.as_ref().map(|manifest| manifest.barrier.index)).collect())
}

pub async fn past(service: &Service) -> Answer<Past> {
    let (member, checkpoints, voters) = (&service.member, service.consensus.checkpoints(), service.voters());
    let request = GetAnchors { next: *service.applied.next().borrow() };
    let mut own = checkpoints.anchors(&service.consensus);
    let peers = voters
        .iter()
        .filter(|id| *id != member.id())
        .filter_map(|id| member.directory().get(id))
        .filter(|it| it.is_live);
    let ask = async |peer: Sighting| member.caller().call_within(peer.beacon.address, &request, PEER_WAIT).await.ok();
    let others = Vec::from_iter(join_all(peers.map(ask)).await.into_iter().flatten());
    let holders = |index: Option<LogIndex>| others.iter().filter(|theirs| theirs.contains(&index)).count();
    let enough =
        own.iter().map(|it| holders(it.as_ref().map(|it| it.barrier.index))).max().unwrap_or(0).min(voters.len() / 2);
    let first = own.first().cloned();
    own.retain(|it| holders(it.as_ref().map(|it| it.barrier.index)) >= enough);
    // The log must not seem to begin where state is missing, only because a peer has missed the checkpoint before.
    let is_whole = |anchor: &Option<Arc<Manifest>>| anchor.as_ref().is_none_or(|it| it.is_whole());
    if !own.first().is_some_and(is_whole) {
        own.splice(..0, first.filter(is_whole));
    }

    let mut anchors = Vec::new();
    for manifest in own {
        anchors.push(match manifest {
            Some(manifest) => service.anchor_of(manifest).await?,
            None => Anchor::default(),
        });
    }
    let is_anchor =
        |index: &LogIndex| anchors.iter().flat_map(|it| &it.checkpoint).any(|barrier| barrier.index == *index);
    service.known_anchors.0.lock().retain(|index, _| is_anchor(index));
    let mut anchors = anchors.into_iter();
    let oldest =
        anchors.next().ok_or_else(|| Cause::Busy.because(format!("{} is fetching a checkpoint", member.id())))?;
    let (clocks, position, pristine, late) =
        service.applied.with(|it| (it.clocks(), it.position(), it.pristine().cloned().collect(), it.late()));
    Ok(Past { oldest, later: anchors.collect(), clocks, position, pristine, late })
}

impl Service {
    async fn anchor_of(&self, manifest: Arc<Manifest>) -> Answer<Anchor> {
        let index = manifest.barrier.index;
        if let Some(anchor) = self.known_anchors.0.lock().get(&index) {
            return Ok(anchor.clone());
        }
        let anchor =
            self.consensus.checkpoints().anchor_of(manifest).await.map_err(|cause| Cause::Busy.because(cause))?;
        self.known_anchors.0.lock().insert(index, anchor.clone());
        Ok(anchor)
    }
}

pub async fn read_backfill(service: Arc<Service>, ReadBackfill { index }: ReadBackfill) -> Answer<BackfillBatch> {
    if index < service.consensus.first_kept() {
        return Err(Cause::Gone.because(format!("entry {index} is no longer retained")));
    }
    let is_applied = index < *service.applied.next().borrow();
    let entries = if is_applied { service.consensus.read(index..LogIndex(index.0 + 1), 1).await? } else { Vec::new() };
    let batch = entries.into_iter().flatten().find_map(|entry| entry.batch());
    batch.ok_or_else(|| Cause::Unavailable.because(format!("entry {index} cannot be read")))
}
