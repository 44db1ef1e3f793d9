//! Finds out what the retained log holds, for an apply or an inquiry.
//!
//! Each dispatcher cuts its log and thins out its checkpoints by itself. A warm-up must outlive any one of them, so it
//! starts only where a majority can.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use epzilla_common::LogIndex;
use epzilla_common::rpc::{Answer, Cause};
use epzilla_definitions::{Anchor, Clocks, Past};
use epzilla_member::Sighting;
use epzilla_protocol::log::{BackfillBatch, ReadBackfill};
use futures::future::join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::Service;

const PEER_WAIT: Duration = Duration::from_millis(60);

/// Those of the checkpoints that have been asked for.
#[derive(Default)]
pub struct KnownClocks(Mutex<BTreeMap<LogIndex, Clocks>>);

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
    own.retain(|it| holders(it.as_ref().map(|it| it.barrier.index)) >= enough);

    let mut anchors = Vec::new();
    for manifest in own {
        let checkpoint = manifest.map(|manifest| manifest.barrier.clone());
        let clocks = match &checkpoint {
            Some(barrier) => service.clocks_at(barrier.index).await?,
            None => Clocks::new(),
        };
        anchors.push(Anchor { checkpoint, clocks });
    }
    let is_anchor =
        |index: &LogIndex| anchors.iter().flat_map(|it| &it.checkpoint).any(|barrier| barrier.index == *index);
    service.known_clocks.0.lock().retain(|index, _| is_anchor(index));
    let mut anchors = anchors.into_iter();
    let oldest =
        anchors.next().ok_or_else(|| Cause::Busy.because(format!("{} is fetching a checkpoint", member.id())))?;
    let (clocks, position, pristine, late) =
        service.applied.with(|it| (it.clocks(), it.position(), it.pristine().cloned().collect(), it.late()));
    Ok(Past { oldest, later: anchors.collect(), clocks, position, pristine, late })
}

impl Service {
    async fn clocks_at(&self, index: LogIndex) -> Answer<Clocks> {
        if let Some(clocks) = self.known_clocks.0.lock().get(&index) {
            return Ok(clocks.clone());
        }
        let clocks = self.consensus.checkpoints().clocks_at(index).await.map_err(|cause| Cause::Busy.because(cause))?;
        Ok(self.known_clocks.0.lock().entry(index).or_insert(clocks).clone())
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
