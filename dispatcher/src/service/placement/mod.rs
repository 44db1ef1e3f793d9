//! The leader's duty to give every shard its nodes. Pure functions decide; this file measures, and logs what they say.
//!
//! `plan` mends and drains, `spares` grows and shrinks clusters, and `balance` follows the load. All of it is in the
//! catalog, so another leader goes on from any step.

mod balance;
mod history;
mod loads;
mod plan;
mod pool;
#[cfg(test)]
mod site;
mod spares;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use balance::Balancer;
use epzilla_catalog::{Catalog, Commit, Record, Write};
use epzilla_common::ShardId;
use epzilla_config::Settings;
use epzilla_member::Sighting;
use epzilla_model::Time;
use loads::Handovers;
pub use loads::Loads;
use pool::ListeningTime;
pub use pool::NodePool;
use spares::Spares;
use tokio::time::{Instant, sleep};

use super::Service;
use crate::state_machine::{Command, DefinitionChange};

/// That a node has been down for long enough is not an event.
const LOOK_EVERY: Duration = Duration::from_millis(250);
const HANDOVER_LOOK_EVERY: Duration = Duration::from_millis(100);
/// A leader that has not looked for this long may not have heard either.
const STALL: Duration = Duration::from_secs(1);

/// What the decisions are made from, besides the load of each shard.
pub struct PlacementFacts<'a> {
    pub catalog: &'a Catalog,
    pub sightings: &'a [Sighting],
    pub settings: &'a Settings,
    pub listening: ListeningTime,
    pub time: Time,
}

pub async fn keep(service: &Service) {
    let (member, mut listening) = (&service.member, ListeningTime { since: Instant::now(), now: Instant::now() });
    let (mut changes, mut members) = (service.applied.catalog(), member.directory().changes());
    let (mut handovers, mut spares, mut balancer) =
        (Handovers::default(), Spares::default(), Balancer::new(listening.now));
    loop {
        let now = Instant::now();
        listening = ListeningTime { since: if now - listening.now > STALL { now } else { listening.since }, now };
        changes.mark_unchanged();
        let (catalog, pending) =
            service.applied.with(|state_machine| (state_machine.catalog.clone(), state_machine.pending().to_vec()));
        let (sightings, settings) = (member.directory().all(), member.settings());
        let facts =
            PlacementFacts { catalog: &catalog, sightings: &sightings, settings, listening, time: member.host().now() };

        let caught_up = handovers.caught_up(member, &catalog).await;
        let needed = pending.iter().flat_map(|barrier| &barrier.shards).copied().collect();
        let mut commit = plan::place(&facts, &needed, &caught_up);
        if commit.writes.is_empty() {
            commit = spares.review(&facts);
        }
        if !commit.writes.is_empty()
            || handovers.are_under_way()
            || pending.iter().any(|barrier| !barrier.moves.is_empty())
        {
            balancer.pause(now);
            write(service, commit, Vec::new()).await;
        } else if balancer.is_due(&facts) {
            rebalance(service, &facts, &mut balancer).await;
        }
        tokio::select! {
            biased;
            Ok(()) = changes.changed() => {}
            Ok(()) = members.changed() => {}
            () = sleep(if handovers.are_under_way() { HANDOVER_LOOK_EVERY } else { LOOK_EVERY }) => {}
        }
    }
}

async fn rebalance(service: &Service, facts: &PlacementFacts<'_>, balancer: &mut Balancer) {
    let loads = Loads::gather(&service.member, facts.catalog.all()).await;
    // An apply that is being planned would have to start again.
    let Ok(mut last_move) = service.applies.turn.try_lock() else { return };
    if last_move.is_some_and(|last| last.elapsed() < facts.settings.timing.restructure_gap) {
        return;
    }
    let Some((commit, moves)) = balancer.review(facts, &loads) else { return };
    let is_barrier = !moves.is_empty();
    if write(service, commit, moves).await {
        *last_move = Some(Instant::now());
        // A new owner then has little of the log to compute again.
        if !is_barrier && service.applied.with(|state_machine| state_machine.pending().is_empty()) {
            _ = service.append(Command::Barrier).await;
        }
    }
}

async fn write(service: &Service, commit: Commit, moves: Vec<(ShardId, ShardId)>) -> bool {
    let writes = commit.writes.clone();
    let command = match moves[..] {
        _ if writes.is_empty() => return false,
        [] => Command::Transact(Arc::new(commit)),
        _ => Command::Apply(Arc::new(DefinitionChange { commit, moves, cuts_over: true, ..Default::default() })),
    };
    service.append(command).await.inspect(|_| writes.iter().for_each(announce)).is_ok()
}

/// How many shards the live nodes have room for.
pub fn shards_wanted(catalog: &Catalog, sightings: &[Sighting], settings: &Settings) -> usize {
    let pool = NodePool::new(catalog, sightings);
    pool.clusters().into_iter().map(|cluster| pool.room(cluster, settings.replicas)).sum::<usize>().max(1)
}

fn announce(write: &Write) {
    match write {
        Write::Put(Record::Replicas(row)) => {
            let (nodes, leaving) = (super::problems::list(&row.nodes), super::problems::list(&row.leaving));
            tracing::info!(shard = %row.shard, cluster = row.cluster, nodes, leaving, "placed a shard");
        }
        Write::Put(Record::Moved(row)) => tracing::info!("{}: {}", row.what, row.reason),
        _ => {}
    }
}
