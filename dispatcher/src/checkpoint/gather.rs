//! Collects the parts of a pending checkpoint, for as long as it takes or until it is given up.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use epzilla_catalog::Barrier;
use epzilla_common::{Backoff, LogIndex, Role};
use epzilla_member::Fatal;
use epzilla_protocol::beacon::Beacon;
use epzilla_protocol::checkpoint::{self, Held, MOST_LAYERS, Part, ReadPart};
use epzilla_store::Error;
use futures::{StreamExt, TryStreamExt, stream};

use super::layers::Layer;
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
        Part::of_nodes(&manifest.barrier).collect()
    } else {
        tracing::info!(
            "fetching the checkpoint at entry {}, since the leader's log starts later",
            manifest.barrier.index
        );
        manifest.parts().collect()
    };
    let copy = |part| copy(checkpoints, &manifest.barrier, part);
    stream::iter(missing).map(Ok).try_for_each_concurrent(PARTS_AT_ONCE, copy).await?;
    checkpoints.hold((**manifest).clone()).await
}

async fn copy(checkpoints: &Checkpoints, barrier: &Barrier, part: Part) -> Result<(), Fatal> {
    let (index, mut backoff, mut has_warned) = (barrier.index, Backoff::new(FIRST_PAUSE, LONGEST_PAUSE), false);
    loop {
        let earlier = earlier(checkpoints, barrier, part).await;
        if let Some((_, lower)) = earlier.as_ref().filter(|(earlier, _)| is_unchanged(&earlier.barrier, barrier, part))
            && store(checkpoints, index, part, lower.clone(), Vec::new()).await?
        {
            return Ok(());
        }
        // A shard keeps to the limit by itself.
        let earlier = earlier.filter(|(_, lower)| !matches!(part, Part::Table(_)) || lower.len() < MOST_LAYERS);
        let held = earlier
            .as_ref()
            .map(|(it, lower)| Held { barrier: it.barrier.index, bytes: lower.iter().map(|layer| layer.size).sum() });
        let request = ReadPart { held, ..ReadPart::whole(index, part) };
        for source in sources(checkpoints, barrier, part) {
            let Ok(fetched) = checkpoint::fetch(&checkpoints.caller, source, request.clone()).await else { continue };
            let (checked, fetched) = checkpoints.member.host().work(|| (fetched.check(), fetched)).await;
            if let Err(damage) = checked {
                if !std::mem::replace(&mut has_warned, true) {
                    tracing::warn!("part {part:?} of the checkpoint at entry {index}, from {source}: {damage}");
                }
                continue;
            }
            let lower = earlier.iter().filter(|_| fetched.is_on_top).flat_map(|(_, lower)| lower.clone()).collect();
            if store(checkpoints, index, part, lower, fetched.layers).await? {
                return Ok(());
            }
        }
        tokio::time::sleep(backoff.next_pause()).await;
    }
}

/// Returns false if the lower layers have been removed meanwhile.
async fn store(
    checkpoints: &Checkpoints,
    index: LogIndex,
    part: Part,
    lower: Vec<Layer>,
    new: Vec<Bytes>,
) -> Result<bool, Fatal> {
    // The reserve is not for parts.
    checkpoints.disk_guard.until_there_is_room().await;
    let write = checkpoints.write(move |files| match files.write_layers(index, part, &lower, &new) {
        Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::NotFound && !lower.is_empty() => Ok(false),
        outcome => outcome.map(|()| true),
    });
    write.await
}

/// The latest checkpoint before this one that is held, and its layers of the part.
async fn earlier(checkpoints: &Checkpoints, barrier: &Barrier, part: Part) -> Option<(Arc<Manifest>, Vec<Layer>)> {
    let manifest =
        checkpoints.held_before(barrier.index).filter(|it| Part::of_nodes(&it.barrier).any(|own| own == part))?;
    let index = manifest.barrier.index;
    Some((manifest, checkpoints.on_disk(move |files| files.layers(index, part)).await.ok()?))
}

fn is_unchanged(earlier: &Barrier, barrier: &Barrier, part: Part) -> bool {
    let Part::Table(id) = part else { return false };
    earlier.table(id).map(|table| &table.version) == barrier.table(id).map(|table| &table.version)
}

/// The live nodes that make the part, and the dispatchers that may hold the checkpoint: those first once it is complete,
/// since nodes then let go of their parts.
fn sources(checkpoints: &Checkpoints, barrier: &Barrier, part: Part) -> Vec<SocketAddr> {
    let (member, catalog) = (&checkpoints.member, checkpoints.applied.catalog().borrow().clone());
    let (makers, index) = (part.makers(barrier, &catalog), barrier.index);
    let may_hold = |peer: &Beacon| peer.id != *member.id() && peer.vitals.holds >= Some(index);
    let nodes = member.directory().live(Role::Node).into_iter().filter(|node| makers.contains(&&node.id));
    let mut sources: Vec<_> =
        nodes.chain(member.directory().live(Role::Dispatcher).into_iter().filter(may_hold)).collect();
    if index <= checkpoints.inventory.borrow().floor {
        sources.reverse();
    }
    sources.iter().map(|beacon| beacon.address).collect()
}
