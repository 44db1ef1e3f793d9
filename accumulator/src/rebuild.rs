//! Repairs a damaged alert log by copying it anew. Accumulators agree on the items and not on the pages, so no single
//! page can be taken from a peer.

use std::sync::Arc;
use std::time::Duration;

use epzilla_common::Role;
use epzilla_member::{Fatal, Member};
use epzilla_model::Position;
use epzilla_protocol::beacon::DiskHealth;
use epzilla_store::Error;
use tokio::time::{sleep, timeout};

use crate::alert_log::AlertLog;
use crate::copy;
use crate::role::Accumulator;

const LOOK_EVERY: Duration = Duration::from_millis(100);
const SCRUB_EVERY: Duration = Duration::from_hours(24);
/// Holds a scrub to about 50 MB a second.
const SCRUB_PAUSE: Duration = Duration::from_millis(20);

/// A log that does not open is given up only once a peer is heard that is in sync.
pub async fn open(member: &Member, segment_bytes: u64) -> Result<AlertLog, Fatal> {
    let (first, second) = (member.disk().clone(), member.disk().clone());
    let damage = match member.host().work(move || AlertLog::open(first, segment_bytes)).await {
        Err(error) if error.is_damage() => error,
        opened => return Ok(opened?),
    };
    if timeout(2 * member.settings().timing.down_after, until_a_peer_has(member, Position(0))).await.is_err() {
        return Err(Fatal(format!(
            "{damage}, and no other accumulator is in sync to copy from. Start one, or found a new system with \
             `epzilla replay --restore`"
        )));
    }
    tracing::warn!("{damage}; the alerts are copied anew from a peer");
    Ok(member.host().work(move || AlertLog::anew(second, segment_bytes)).await?)
}

/// Ends when damage has been found, and a peer has all that this accumulator has said it has.
pub async fn is_due(accumulator: &Accumulator) {
    accumulator.until_damaged().await;
    let durable = *accumulator.durable.borrow();
    until_a_peer_has(&accumulator.member, durable).await;
}

pub async fn start_over(accumulator: &Accumulator) -> Result<(), Fatal> {
    accumulator.forget_alerts().await?;
    let source = copy::from_any_peer(accumulator).await?.map_or("the nodes".into(), |peer| peer.0);
    tracing::warn!("the damaged alert log has been given up, and is repaired from {source}");
    Ok(())
}

async fn until_a_peer_has(member: &Member, position: Position) {
    let has_it = || {
        let mut peers = member.directory().live(Role::Accumulator).into_iter().filter(|peer| peer.id != *member.id());
        peers.any(|it| it.vitals.is_serving && it.vitals.disk == DiskHealth::Sound && it.vitals.position >= position)
    };
    while !has_it() {
        sleep(LOOK_EVERY).await;
    }
}

/// Reads the whole log at the start and then daily, so that damage is found while a peer is still sound.
pub async fn scrub(accumulator: Arc<Accumulator>) -> Result<(), Fatal> {
    loop {
        let (mut next, end) = (0, accumulator.alerts.pages().end);
        while next < end {
            let checked: Result<_, Error> = accumulator.with_log(move |alerts| alerts.check_from(next)).await;
            next = checked.unwrap_or_else(|error| {
                accumulator.unreadable(&error);
                end
            });
            sleep(SCRUB_PAUSE).await;
        }
        sleep(SCRUB_EVERY).await;
    }
}
