//! Who is in sync: an accumulator adds itself, and the accumulators' leader removes one that holds the system up.
//!
//! Whoever has a row is durable up to the latest checkpoint, since joining reads that checkpoint, and every later one
//! waits for all who have a row.

mod eviction;
mod watchdog;

use std::sync::Arc;
use std::time::Duration;

use epzilla_catalog::{Catalog, Checkpoint, Draining, Group, InSync, Key};
use epzilla_common::Role;
use epzilla_common::rpc::Router;
use epzilla_member::{Fatal, lead};
use epzilla_model::Position;
use epzilla_protocol::beacon::Beacon;
use tokio::time::{sleep, timeout};

use crate::role::Accumulator;

/// An accumulator is near the head if it is durable, this soon, where its slowest peer was.
const NEAR: Duration = Duration::from_secs(1);

pub fn start(accumulator: &Arc<Accumulator>, router: &mut Router) {
    let group = |beacon: &Beacon, topology: &Catalog| is_in_sync(beacon, topology).then_some(Group::Accumulators);
    let epoch = lead(&accumulator.member, router, &accumulator.dispatchers, group);
    accumulator.member.spawn(eviction::run(accumulator.clone(), epoch));
    accumulator.member.spawn(stay_in_sync(accumulator.clone()));
}

fn is_in_sync(beacon: &Beacon, topology: &Catalog) -> bool {
    beacon.role == Role::Accumulator && InSync::holds(topology, &beacon.id, beacon.folder)
}

fn position_of(checkpoint: Option<&Checkpoint>) -> Position {
    checkpoint.map_or(Position(0), |checkpoint| checkpoint.0.position)
}

async fn stay_in_sync(accumulator: Arc<Accumulator>) -> Result<(), Fatal> {
    let (own, mut watched) = (accumulator.member.beacon(), accumulator.dispatchers.topology());
    loop {
        let topology = watched.borrow_and_update().clone();
        let drain = topology.as_ref().and_then(|topology| topology.get::<Draining>(&own.id));
        accumulator
            .member
            .set_vitals(|vitals| vitals.is_draining = drain.is_some_and(|row| row.concerns(own.vitals.run)));
        let has_row = topology.as_ref().is_some_and(|topology| is_in_sync(&own, topology));
        if has_row != accumulator.head().is_in_sync {
            accumulator.change_service(|head| head.is_in_sync = has_row);
            if has_row {
                tracing::info!("is in sync");
            } else {
                tracing::warn!("is no longer in sync, and joins again when it has caught up");
            }
        }
        match topology.filter(|_| !has_row) {
            Some(topology) => try_to_join(&accumulator, &own, &topology).await,
            None if watched.changed().await.is_err() => return Ok(()),
            None => {}
        }
    }
}

async fn try_to_join(accumulator: &Accumulator, own: &Beacon, topology: &Catalog) {
    let peers = accumulator.member.directory().live(Role::Accumulator);
    let slowest = peers.iter().filter(|peer| is_in_sync(peer, topology)).map(|peer| peer.vitals.position).min();
    let target = slowest.unwrap_or_default().max(position_of(topology.get(Key::Only)));
    if timeout(NEAR, accumulator.durable.subscribe().wait_for(|&durable| durable >= target)).await.is_err() {
        return;
    }
    let joined = accumulator.dispatchers.transact(|transaction| {
        if *accumulator.durable.borrow() >= position_of(transaction.get(Key::Only)) {
            transaction.put(InSync { accumulator: own.id.clone(), folder: own.folder });
        }
    });
    if let Err(refusal) = joined.await {
        tracing::debug!("cannot join those in sync: {refusal}");
        sleep(NEAR).await;
    }
}
