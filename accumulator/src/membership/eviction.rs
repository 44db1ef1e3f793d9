//! The leader's duty: it removes the row of an accumulator that checkpoints and nodes would wait for in vain.

use std::sync::Arc;

use epzilla_catalog::{Catalog, Group, InSync, Leader};
use epzilla_common::Epoch;
use epzilla_member::Fatal;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::watchdog::{Observed, Verdict, Watchdog};
use crate::role::Accumulator;

pub async fn run(accumulator: Arc<Accumulator>, mut leads: watch::Receiver<Option<Epoch>>) -> Result<(), Fatal> {
    loop {
        let epoch = *leads.borrow_and_update();
        tokio::select! {
            biased;
            changed = leads.changed() => if changed.is_err() { return Ok(()) },
            () = patrol(&accumulator, epoch.unwrap_or_default()), if epoch.is_some() => {}
        }
    }
}

async fn patrol(accumulator: &Accumulator, epoch: Epoch) {
    let (timing, topology) = (&accumulator.member.settings().timing, accumulator.dispatchers.topology());
    let mut watchdog = Watchdog::new(timing.replace_after, timing.down_after);
    loop {
        sleep(timing.beacon_every).await;
        let observed = topology.borrow().as_ref().map(|topology| observe(accumulator, topology)).unwrap_or_default();
        if let Some(verdict) = watchdog.judge(Instant::now(), &observed) {
            evict(accumulator, epoch, verdict).await;
        }
    }
}

fn observe(accumulator: &Accumulator, topology: &Catalog) -> Vec<Observed> {
    let observed = |row: &InSync| {
        let sighting = accumulator.member.directory().get(&row.accumulator);
        let sighting = sighting.filter(|sighting| sighting.beacon.folder == row.folder);
        let (is_live, position) = sighting.map(|it| (it.is_live, it.beacon.vitals.position)).unwrap_or_default();
        Observed { row: row.clone(), is_live, position }
    };
    topology.all().map(observed).collect()
}

async fn evict(accumulator: &Accumulator, epoch: Epoch, Verdict { laggard, heir }: Verdict<'_>) {
    let own = Leader::new(Group::Accumulators, accumulator.member.id().clone(), epoch);
    let evicted = accumulator.dispatchers.transact(|transaction| {
        let holds = transaction.get(&own.group) == Some(&own)
            && [laggard, heir].iter().all(|it| transaction.get(&it.row.accumulator) == Some(&it.row));
        if holds {
            transaction.delete::<InSync>(&laggard.row.accumulator);
        }
        holds
    });
    if evicted.await == Ok(true) {
        let why = if laggard.is_live { "makes no progress" } else { "is down" };
        tracing::warn!("{} {why}, and is no longer among those in sync", laggard.row.accumulator);
    }
}
