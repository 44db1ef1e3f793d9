//! Follows the catalog's word on which checkpoint is complete, cuts the log, and removes what is no longer needed.

use std::collections::BTreeSet;
use std::time::Duration;

use epzilla_common::LogIndex;
use epzilla_member::Fatal;

use super::retention::{Plan, Retention};
use super::{Checkpoints, completed_in};
use crate::consensus::Consensus;

/// The log also ages while nothing happens.
const REVIEW_GAP: Duration = Duration::from_secs(10);

pub async fn keep(checkpoints: Checkpoints, consensus: Consensus) -> Result<(), Fatal> {
    let (mut catalog, mut inventory) = (checkpoints.applied.catalog(), checkpoints.inventory.subscribe());
    loop {
        let complete = completed_in(&catalog.borrow());
        if let Some(index) = complete {
            checkpoints.note_complete(index).await?;
        }
        if let Some(latest) = checkpoints.latest_complete() {
            let Plan { cut_through, kept } = plan(&checkpoints, &consensus);
            if let Some(through) = cut_through {
                consensus.cut(latest.progress.last_log_id, through).await?;
            }
            release(&checkpoints, latest.barrier.index, &kept);
        }
        sweep(&checkpoints).await?;
        tokio::select! {
            biased;
            Ok(()) = inventory.changed() => {}
            true = async { catalog.wait_for(|catalog| completed_in(catalog) != complete).await.is_ok() } => {}
            () = tokio::time::sleep(REVIEW_GAP) => {}
        }
    }
}

fn plan(checkpoints: &Checkpoints, consensus: &Consensus) -> Plan {
    let (member, first_kept) = (&checkpoints.member, consensus.first_kept());
    let held: Vec<_> = checkpoints.inventory.borrow().held.values().cloned().collect();
    let complete = held.iter().filter(|manifest| manifest.is_complete);
    let retention = Retention {
        age: member.settings().retain,
        bytes: member.settings().retain_bytes,
        now: member.host().now(),
        segments: consensus.segments(),
        first_kept,
        first_served: checkpoints.applied.first_served(),
    };
    retention.plan(complete.map(|manifest| (manifest.barrier.index, manifest.barrier.time)).collect())
}

/// Lets go of those before `latest` that are not to be kept.
fn release(checkpoints: &Checkpoints, latest: LogIndex, kept: &BTreeSet<LogIndex>) {
    checkpoints.inventory.send_if_modified(|inventory| {
        let before = inventory.held.len();
        inventory.held.retain(|index, _| *index >= latest || kept.contains(index));
        inventory.held.len() < before
    });
}

/// Removes the folders of checkpoints that are not held and never will be.
async fn sweep(checkpoints: &Checkpoints) -> Result<(), Fatal> {
    let (floor, held) = {
        let inventory = checkpoints.inventory.borrow();
        (inventory.floor, inventory.held.keys().copied().collect::<BTreeSet<_>>())
    };
    let removal = checkpoints.on_disk(move |files| {
        for index in files.list()?.into_iter().filter(|index| *index < floor && !held.contains(index)) {
            // A write that was given up may still be adding a file, so a failure is left to the next sweep.
            if let Err(error) = files.remove(index) {
                tracing::warn!(%error, "cannot remove an old checkpoint");
            }
        }
        Ok(())
    });
    removal.await
}
