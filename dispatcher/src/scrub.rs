//! Reads all that the folder holds, at the start and then daily, so that damage is mended while peers still have a
//! copy.

use std::time::Duration;

use epzilla_member::{Fatal, Member};
use epzilla_protocol::beacon::DiskHealth;
use tokio::time::{sleep, timeout};

use crate::checkpoint::Checkpoints;
use crate::consensus::Consensus;

const LEAST_GAP: Duration = Duration::from_secs(1);
const EVERY: Duration = Duration::from_hours(24);
/// Peers that were down may be back by then.
const AFTER_FAILURE: Duration = Duration::from_secs(15);

pub async fn keep(member: Member, consensus: Consensus, checkpoints: Checkpoints) -> Result<(), Fatal> {
    loop {
        let outcome = checkpoints.scrub().await.and(consensus.scrub().await);
        if let Err(damage) = &outcome {
            tracing::error!("{damage}");
        }
        let health = if outcome.is_ok() { DiskHealth::Sound } else { DiskHealth::Damaged };
        member.set_vitals(|vitals| vitals.disk = if vitals.disk == DiskHealth::Full { vitals.disk } else { health });
        sleep(LEAST_GAP).await;
        _ = timeout(if outcome.is_ok() { EVERY } else { AFTER_FAILURE }, checkpoints.until_damage_is_met()).await;
    }
}
