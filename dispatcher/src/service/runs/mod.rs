//! The dispatchers' side of background runs, which compute the definitions that a shard has taken out.
//!
//! A shard takes a definition out when it exceeds the *allowance*, a row of the catalog. The shard logs a *run* for it,
//! and goes on without it. The run's replicas start from a checkpoint, read the retained log, and *deliver* their alerts
//! as entries of the log. So accumulators never wait for a run, and the alert log is still a function of the log.
//!
//! The leader looks after the rest:
//!
//! | When | It logs | Module |
//! | --- | --- | --- |
//! | The nodes' memory or the shards' state has changed much | a new allowance | `allowance` |
//! | A run has caught up | a barrier, at which the run saves its state too | `review` |
//! | That checkpoint is complete, and the run would be within the allowance | that it rejoins | `review` |
//! | A member has been dropped, or the log that it needs is gone | that it is stopped, and from where | `review` |
//!
//! Rejoining takes those two steps because a shard must never wait for a run. It takes the state from a checkpoint that
//! is complete, and computes the few seconds since by itself, within the allowance. If that fails, the definitions stay
//! out, in a new run.

mod allowance;
pub mod deliver;
pub mod report;
mod review;
#[cfg(test)]
mod tests;
pub mod waiting;

use std::sync::Arc;
use std::time::Duration;

use epzilla_catalog::{Allowance, Catalog, Key, Run, Shard, Table};
use epzilla_common::{Role, ShardId};
use epzilla_protocol::beacon::Beacon;
use review::{Review, RunFacts};
use tokio::time::{Instant, timeout};

use super::Service;
use super::placement::Loads;
use crate::state_machine::Command;

const BUSY_LOOK_EVERY: Duration = Duration::from_millis(200);
const IDLE_LOOK_EVERY: Duration = Duration::from_millis(500);
/// With less of its budget taken, in percent, a node's state is not worth asking for.
const NOTABLE_STATE: u8 = 5;

pub async fn keep(service: &Service) {
    let (member, mut review, mut changes) = (&service.member, Review::default(), service.applied.catalog());
    let mut held = allowance::Held::new();
    loop {
        let (catalog, position, is_barrier_pending) = service.applied.with(|state_machine| {
            (state_machine.catalog.clone(), state_machine.position(), !state_machine.pending().is_empty())
        });
        let nodes = member.directory().live(Role::Node);
        let holds_much = |node: &Beacon| node.vitals.load.state >= NOTABLE_STATE;
        let is_busy = catalog.all::<Run>().next().is_some() || nodes.iter().any(holds_much);
        let is_to_ask = is_busy || !held.is_empty();
        let loads = if is_to_ask { Loads::gather(member, catalog.all()).await } else { Loads::default() };
        // A shard that does not answer, as while it restarts, will soon hold again what it did.
        let is_heard = |shard: &ShardId| loads.shards.keys().any(|(heard, _)| heard == shard);
        held.retain(|shard, _| !is_heard(shard) && catalog.get::<Shard>(*shard).is_some());
        held.extend(loads.shards.keys().filter(|_| is_busy).map(|(shard, _)| (*shard, loads.state_bytes(*shard))));
        let mut transaction = catalog.begin();
        let revised = allowance::revised(&catalog, &nodes, &held, &loads, member.settings().limits.pace);
        if let Some(row) = revised.filter(|_| !is_rejoining(&catalog, &loads)) {
            transaction.put(row);
            _ = service.append(Command::Transact(Arc::new(transaction.finish()))).await;
        }
        if is_busy {
            let (arrivals, now, cut_before) = (service.applied.arrivals(), Instant::now(), service.cut_for_size());
            let rooms =
                nodes.iter().map(|node| (node.id.clone(), node.vitals.load.run_room.unwrap_or(u64::MAX))).collect();
            let facts =
                RunFacts { catalog: &catalog, position, is_barrier_pending, loads, rooms, arrivals, cut_before, now };
            if let Some(command) = review.command(&facts) {
                _ = service.append(command).await;
            }
        }
        let seen = catalog.changed(WATCHED);
        let has_changed = async { _ = changes.wait_for(|catalog| catalog.changed(WATCHED) > seen).await };
        _ = timeout(if is_busy { BUSY_LOOK_EVERY } else { IDLE_LOOK_EVERY }, has_changed).await;
    }
}

/// Whether some state is no longer counted for its run, and not yet for its shard.
fn is_rejoining(catalog: &Catalog, loads: &Loads) -> bool {
    let mut ends = catalog.all::<Run>().filter_map(|run| Some((run.home(catalog), run.end.filter(|end| end.rejoins)?)));
    ends.any(|(home, end)| loads.shards.iter().any(|((shard, _), load)| *shard == home && load.position <= end.at))
}

const WATCHED: &[Table] = &[Table::Replicas, Table::Run];

pub fn has_allowance(catalog: &Catalog) -> bool {
    catalog.get::<Allowance>(Key::Only).is_some()
}

impl Service {
    /// The first entry that this dispatcher has, if it is `retain_size` that has cut its log there.
    fn cut_for_size(&self) -> Option<epzilla_common::LogIndex> {
        let bytes: u64 = self.consensus.segments().iter().map(|segment| segment.bytes).sum();
        Some(self.consensus.first_kept()).filter(|_| bytes >= self.member.settings().retain_bytes / 2)
    }
}
