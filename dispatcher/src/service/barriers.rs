//! The leader's duty to begin checkpoints. A log that does not change gets no barriers.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::Service;
use crate::state_machine::{Command, Extent, MAX_PENDING_BARRIERS, StateMachine};

/// Bounds the decisions in memory when batches are small.
pub const CHECKPOINT_ENTRIES: u64 = 25_000;
/// After this long a pending barrier no longer keeps a later one from being tried.
const STUCK_AFTER: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_millis(100);

pub async fn keep(service: &Service) {
    let log = &service.member.settings().log;
    let enough = Extent { entries: CHECKPOINT_ENTRIES, bytes: log.checkpoint_bytes };
    let has_changed = |state_machine: &StateMachine| state_machine.since_barrier().entries > 0;
    loop {
        until(service, has_changed).await;
        _ = timeout(
            log.checkpoint_every,
            until(service, |state_machine| state_machine.since_barrier().exceeds(enough)),
        )
        .await;
        // A background run may never reach its barrier.
        let is_free = |state_machine: &StateMachine| state_machine.pending().iter().all(|it| !it.runs.is_empty());
        _ = timeout(STUCK_AFTER, until(service, is_free)).await;
        // The last place is left for an apply that moves state.
        until(service, |state_machine| state_machine.pending().len() < MAX_PENDING_BARRIERS - 1).await;
        while service.applied.with(has_changed) && service.append(Command::Barrier).await.is_err() {
            sleep(RETRY_AFTER).await;
        }
    }
}

async fn until(service: &Service, holds: impl Fn(&StateMachine) -> bool) {
    service.applied.until(|state_machine| holds(state_machine).then_some(())).await;
}
