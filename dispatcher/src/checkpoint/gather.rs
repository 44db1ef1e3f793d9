//! Collects the parts of a pending checkpoint, for as long as it takes or until it is given up.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use epzilla_catalog::Replicas;
use epzilla_common::{Backoff, LogIndex, Role};
use epzilla_member::Fatal;
use epzilla_model::codec;
use epzilla_protocol::beacon::Beacon;
use epzilla_protocol::checkpoint::{self, Part};
use futures::{StreamExt, TryStreamExt, stream};

use super::{Checkpoints, Manifest};
use crate::state_machine::StateMachine;

/// Each is in memory whole.
const PARTS_AT_ONCE: usize = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// Without a `state_machine`, the dispatchers' own parts are fetched too.
pub async fn gather(
    checkpoints: Checkpoints,
    manifest: Arc<Manifest>,
    state_machine: Option<StateMachine>,
) -> Result<(), Fatal> {
    let mut inventory = checkpoints.inventory.subscribe();
    tokio::select! {
        biased;
        _ = inventory.wait_for(|inventory| !inventory.pending.contains(&manifest.barrier.index)) => Ok(()),
        outcome = collect(&checkpoints, &manifest, state_machine) => outcome,
    }
}

async fn collect(
    checkpoints: &Checkpoints,
    manifest: &Arc<Manifest>,
    state_machine: Option<StateMachine>,
) -> Result<(), Fatal> {
    let missing: Vec<Part> = if let Some(state_machine) = state_machine {
        let owned = manifest.clone();
        checkpoints.write(move |files| files.write_state_machine(&owned, &state_machine)).await?;
        manifest.shard_parts().collect()
    } else {
        tracing::info!(
            "fetching the checkpoint at entry {}, since the leader's log starts later",
            manifest.barrier.index
        );
        manifest.parts().collect()
    };
    let copy = |part| copy(checkpoints, manifest.barrier.index, part);
    stream::iter(missing).map(Ok).try_for_each_concurrent(PARTS_AT_ONCE, copy).await?;
    checkpoints.hold((**manifest).clone()).await
}

async fn copy(checkpoints: &Checkpoints, index: LogIndex, part: Part) -> Result<(), Fatal> {
    let (mut backoff, mut has_warned) = (Backoff::new(FIRST_PAUSE, LONGEST_PAUSE), false);
    loop {
        for source in sources(checkpoints, index, part) {
            let Ok(bytes) = checkpoint::fetch(&checkpoints.caller, source, index, part).await else { continue };
            // The reserve is not for parts.
            checkpoints.disk_guard.until_there_is_room().await;
            let store = checkpoints.write(move |files| match codec::check(&bytes) {
                Ok(_) => files.write_part(index, part, &bytes).map(Ok),
                Err(damage) => Ok(Err(damage)),
            });
            let Err(damage) = store.await? else { return Ok(()) };
            if !std::mem::replace(&mut has_warned, true) {
                tracing::warn!("part {part:?} of the checkpoint at entry {index}, from {source}: {damage}");
            }
        }
        tokio::time::sleep(backoff.next_pause()).await;
    }
}

/// The shard's live replicas, and the dispatchers that may hold the checkpoint: those first once it is complete, since
/// nodes then let go of their parts.
fn sources(checkpoints: &Checkpoints, index: LogIndex, part: Part) -> Vec<SocketAddr> {
    let (member, catalog) = (&checkpoints.member, checkpoints.applied.catalog().borrow().clone());
    let replicas: Option<&Replicas> = if let Part::Shard(shard) = part { catalog.get(shard) } else { None };
    let is_replica = |node: &Beacon| replicas.is_some_and(|replicas| replicas.running().any(|id| *id == node.id));
    let may_hold = |peer: &Beacon| peer.id != *member.id() && peer.vitals.holds >= Some(index);
    let nodes = member.directory().live(Role::Node).into_iter().filter(is_replica);
    let mut sources: Vec<_> =
        nodes.chain(member.directory().live(Role::Dispatcher).into_iter().filter(may_hold)).collect();
    if index <= checkpoints.inventory.borrow().floor {
        sources.reverse();
    }
    sources.iter().map(|beacon| beacon.address).collect()
}
