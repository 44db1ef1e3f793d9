//! The leader's duty to give every shard its nodes. `plan` decides; this file runs it whenever something changes.

mod plan;
mod roster;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use epzilla_common::catalog::{Catalog, Commit, Record, Write};
use epzilla_common::member::Sighting;
use epzilla_config::Settings;
pub use roster::Roster;
use roster::Vigil;
use tokio::time::{Instant, sleep};

use super::Service;
use crate::ledger::Command;

/// That a node has been down for long enough is not an event.
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// A leader that has not looked for this long may not have heard either.
const STALL: Duration = Duration::from_secs(1);

pub async fn keep(service: &Service) {
    let (member, mut vigil) = (&service.member, Vigil { since: Instant::now(), now: Instant::now() });
    let (mut catalog, mut members) = (service.applied.catalog(), member.directory().changes());
    loop {
        let now = Instant::now();
        vigil = Vigil { since: if now - vigil.now > STALL { now } else { vigil.since }, now };
        let seen = catalog.borrow_and_update().clone();
        let commit = Arc::new(plan::place(&seen, &member.directory().all(), member.settings(), vigil));
        if !commit.writes.is_empty() && service.append(Command::Transact(commit.clone())).await.is_ok() {
            announce(&commit);
        }
        tokio::select! {
            biased;
            Ok(()) = catalog.changed() => {}
            Ok(()) = members.changed() => {}
            () = sleep(LOOK_EVERY) => {}
        }
    }
}

/// How many shards the live nodes have room for.
pub fn shards_wanted(catalog: &Catalog, sightings: &[Sighting], settings: &Settings) -> usize {
    let roster = Roster::new(catalog, sightings);
    roster.clusters().into_iter().map(|cluster| roster.room(cluster, settings.replicas)).sum::<usize>().max(1)
}

fn announce(commit: &Commit) {
    for write in &commit.writes {
        match write {
            Write::Put(Record::Replicas(row)) => {
                let nodes = super::problems::list(&row.nodes);
                tracing::info!(shard = %row.shard, cluster = row.cluster, nodes, "placed a shard");
            }
            Write::Put(Record::Enlisted(row)) => {
                tracing::info!(node = %row.node, cluster = row.cluster, "enlisted a spare");
            }
            _ => {}
        }
    }
}
