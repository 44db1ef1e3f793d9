//! Follows the catalog's word on which checkpoint is complete, cuts the log, and removes what is no longer needed.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use epzilla_catalog::{Catalog, Checkpoint, Corrected, Correction, Key, Pinned, Run};
use epzilla_common::LogIndex;
use epzilla_definitions::history::longest_reach;
use epzilla_member::Fatal;
use epzilla_model::{MINUTE, Name};

use super::retention::{Plan, Retention};
use super::{Checkpoints, Manifest, completed_in};
use crate::consensus::Consensus;

/// The log also ages while nothing happens.
const REVIEW_GAP: Duration = Duration::from_secs(10);

pub async fn keep(checkpoints: Checkpoints, consensus: Consensus) -> Result<(), Fatal> {
    let (mut catalog, mut inventory) = (checkpoints.applied.catalog(), checkpoints.inventory.subscribe());
    let end_at_start = consensus.end_of_log();
    loop {
        let applied = *checkpoints.applied.next().borrow();
        let known = catalog.borrow().clone();
        let complete = completed_in(&known);
        if let Some(index) = complete {
            checkpoints.note_complete(index, lacking(&known)).await?;
        }
        drop(known);
        // After a start the catalog is an old one for a while, and may lack a run or a warm-up that needs the log.
        let is_current = |latest: &Arc<Manifest>| complete >= Some(latest.barrier.index) && applied >= end_at_start;
        if let Some(latest) = checkpoints.latest_complete().filter(is_current) {
            let Plan { cut_through, kept } = plan(&checkpoints, &consensus, Outlook::Now);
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

/// As `Manifest::lacking`, of its latest checkpoint.
fn lacking(catalog: &Catalog) -> BTreeSet<Name> {
    let is_missing = |run: &&Run| catalog.get(Key::Only).is_some_and(|Checkpoint(barrier)| run.is_missing_at(barrier));
    catalog.all().filter(is_missing).flat_map(|run| run.members.keys().chain(run.former.keys())).cloned().collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Outlook {
    Now,
    /// As it would be a little later.
    Soon,
    /// The same, if nothing held on to old checkpoints.
    Unpinned,
}

fn plan(checkpoints: &Checkpoints, consensus: &Consensus, outlook: Outlook) -> Plan {
    let (margin, pins) = (outlook != Outlook::Now, outlook != Outlook::Unpinned);
    let (settings, now) = (checkpoints.member.settings(), checkpoints.member.host().now());
    let catalog = checkpoints.applied.catalog().borrow().clone();
    let held: Vec<_> = checkpoints.inventory.borrow().held.values().cloned().collect();
    let latest = catalog.get::<Checkpoint>(Key::Only).map(|latest| &latest.0).filter(|_| margin);
    let complete = held.iter().filter(|manifest| manifest.is_complete).map(|manifest| &manifest.barrier).chain(latest);
    let partial = held.iter().filter(|manifest| !manifest.is_whole()).map(|manifest| &manifest.barrier);
    let origins = catalog.all::<Run>().flat_map(|run| &run.origins);
    let origins = origins.map(|origin| origin.as_ref().map_or(LogIndex(0), |barrier| barrier.index));
    // Shards need these, so not even the limit in bytes cuts them.
    let firm = || catalog.all().flat_map(Correction::checkpoints).filter(|_| pins);
    let retention = Retention {
        origins: origins
            .chain(catalog.all::<Pinned>().map(|row| row.checkpoint))
            .filter(|_| pins)
            .chain(firm())
            .collect(),
        partial: partial.chain(latest.filter(|_| !lacking(&catalog).is_empty())).map(|barrier| barrier.index).collect(),
        keeps_recent: catalog.all::<Corrected>().next().is_some(),
        age: settings.retention(Duration::from_micros(longest_reach(&catalog, now).unsigned_abs())),
        bytes: if margin { settings.retain_bytes / 16 * 15 } else { settings.retain_bytes },
        now: if margin { now.plus(MINUTE) } else { now },
        segments: consensus.segments(),
        first_kept: consensus.first_kept(),
        first_served: firm().map(|index| LogIndex(index.0 + 1)).fold(checkpoints.applied.first_served(), LogIndex::min),
    };
    retention.plan(BTreeSet::from_iter(complete.map(|barrier| (barrier.index, barrier.time))).into_iter().collect())
}

impl Checkpoints {
    /// Where the log is to start once nothing needs more of it. 0 for its beginning.
    pub fn due_start(&self, consensus: &Consensus) -> LogIndex {
        let present = LogIndex(consensus.first_kept().0.saturating_sub(1));
        plan(self, consensus, Outlook::Unpinned).cut_through.unwrap_or(present)
    }

    /// The places from which this dispatcher's log can be read, and which it is not about to let go. `None` is the
    /// log's beginning, and comes first.
    pub fn anchors(&self, consensus: &Consensus) -> Vec<Option<Arc<Manifest>>> {
        let Plan { cut_through, kept } = plan(self, consensus, Outlook::Soon);
        let beginning = (consensus.first_kept() == LogIndex(0) && cut_through.is_none()).then_some(None);
        let held = kept
            .into_iter()
            .filter_map(|index| self.held(index))
            .filter(|it| it.barrier.next() >= consensus.first_kept());
        // The catalog may know the latest for complete before its manifest does.
        let catalog = self.applied.catalog().borrow().clone();
        let is_news = |it: &Manifest| !it.is_complete && completed_in(&catalog) == Some(it.barrier.index);
        let held = held.map(|it| if is_news(&it) { it.completed(&lacking(&catalog)).into() } else { it });
        beginning.into_iter().chain(held.map(Some)).collect()
    }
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
