//! The leader completes a checkpoint once a majority of the voters hold it, and every accumulator that is in sync is
//! durable past its barrier.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use epzilla_catalog::{Barrier, Catalog, Checkpoint, Commit, Delivered, InSync, Key, Run, Transaction};
use epzilla_common::{LogIndex, Role};
use epzilla_member::Fatal;

use super::{Checkpoints, MAX_PENDING};
use crate::consensus::Consensus;
use crate::consensus::types::Voter;
use crate::state_machine::{Command, Entry};

/// An accumulator's position comes with its beacons, and wakes nobody.
const POSITION_GAP: Duration = Duration::from_millis(50);

/// Who has announced which of the barriers that are not complete yet. A beacon names only the latest that its sender
/// holds, which says nothing about earlier ones, but a dispatcher keeps each until a later one is complete.
#[derive(Default)]
struct Holders(BTreeMap<LogIndex, BTreeSet<Voter>>);

/// Runs on followers too, so that a new leader knows who holds what.
pub async fn keep(checkpoints: Checkpoints, consensus: Consensus) -> Result<(), Fatal> {
    let (mut members, mut inventory) = (checkpoints.member.directory().changes(), checkpoints.inventory.subscribe());
    let (mut leadership, mut holders) = (consensus.leadership(), Holders::default());
    loop {
        holders.update(&checkpoints);
        let has_work = leadership.borrow().leads && !holders.0.is_empty();
        let barriers = if has_work { holders.held_by_majority(&checkpoints, &consensus) } else { Vec::new() };
        if let Some(commit) = barriers.iter().rev().find_map(|barrier| completion(&checkpoints, barrier)) {
            let entry = Entry::new(checkpoints.member.host().now(), Command::Transact(Arc::new(commit)));
            // After a conflict or a refusal the barrier is simply looked at again.
            _ = consensus.propose(entry).await.await;
        }
        tokio::select! {
            biased;
            Ok(()) = members.changed() => {}
            Ok(()) = inventory.changed() => {}
            Ok(()) = leadership.changed() => {}
            () = tokio::time::sleep(POSITION_GAP), if !barriers.is_empty() => {}
            else => return Ok(()),
        }
    }
}

impl Holders {
    fn update(&mut self, checkpoints: &Checkpoints) {
        let member = &checkpoints.member;
        for beacon in member.directory().live(Role::Dispatcher).iter().chain([&member.beacon()]) {
            if let Some(index) = beacon.vitals.holds {
                self.0.entry(index).or_default().insert(beacon.into());
            }
        }
        let floor = checkpoints.inventory.borrow().floor;
        self.0.retain(|index, _| *index > floor);
        while self.0.len() > MAX_PENDING {
            self.0.pop_first();
        }
    }

    /// Oldest first.
    fn held_by_majority(&self, checkpoints: &Checkpoints, consensus: &Consensus) -> Vec<Barrier> {
        let mut barriers = checkpoints.applied.with(|state_machine| state_machine.pending().to_vec());
        barriers.retain(|barrier| {
            self.0.get(&barrier.index).is_some_and(|it| consensus.is_majority(|voter| it.contains(voter)))
        });
        barriers
    }
}

/// The transaction that completes `barrier`, if the accumulators are ready for it. It fails if one joins them
/// meanwhile.
fn completion(checkpoints: &Checkpoints, barrier: &Barrier) -> Option<Commit> {
    let catalog = checkpoints.applied.catalog().borrow().clone();
    let mut transaction = catalog.begin();
    let is_later = transaction.get(Key::Only).is_none_or(|Checkpoint(complete)| complete.index < barrier.index);
    let in_sync: Vec<&InSync> = transaction.all().collect();
    let is_past_barrier = |row: &&InSync| {
        let sighting = checkpoints.member.directory().get(&row.accumulator);
        sighting.is_some_and(|it| it.beacon.folder == row.folder && it.beacon.vitals.position >= barrier.position)
    };
    (is_later && !in_sync.is_empty() && in_sync.iter().all(is_past_barrier)).then(|| {
        complete(barrier, &catalog, &mut transaction);
        transaction.finish()
    })
}

pub fn complete(barrier: &Barrier, catalog: &Catalog, transaction: &mut Transaction) {
    transaction.put(Checkpoint(barrier.clone()));
    // In the same transaction, so that no dispatcher lets go of the checkpoint before it is their origin.
    for &id in &barrier.runs {
        if let Some(run) = transaction.get::<Run>(id).filter(|run| run.end.is_none()) {
            transaction.put(Run { origins: vec![Some(barrier.clone())], ..run.clone() });
        }
    }
    // Likewise, so that an apply which counts on one of their origins is planned again.
    for run in catalog.all::<Run>().filter(|run| run.has_ended_before(barrier)) {
        transaction.delete::<Run>(run.id);
        transaction.delete::<Delivered>(run.id);
    }
}
