//! The leader's duty to begin checkpoints. A log that does not change gets no marks.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::Service;
use crate::ledger::{Command, Extent, Ledger, MAX_PENDING_MARKS};

/// Bounds the verdicts in memory when batches are small.
pub const CHECKPOINT_ENTRIES: u64 = 25_000;
/// After this long a pending mark no longer keeps a later one from being tried.
const STUCK_AFTER: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_millis(100);

pub async fn keep(service: &Service) {
    let log = &service.member.settings().log;
    let enough = Extent { entries: CHECKPOINT_ENTRIES, bytes: log.checkpoint_bytes };
    let has_changed = |ledger: &Ledger| ledger.unmarked().entries > 0;
    loop {
        until(service, has_changed).await;
        _ = timeout(log.checkpoint_every, until(service, |ledger| ledger.unmarked().exceeds(enough))).await;
        _ = timeout(STUCK_AFTER, until(service, |ledger| ledger.pending().is_empty())).await;
        // The last place is left for an apply that moves state.
        until(service, |ledger| ledger.pending().len() < MAX_PENDING_MARKS - 1).await;
        while service.applied.with(has_changed) && service.append(Command::Mark).await.is_err() {
            sleep(RETRY_AFTER).await;
        }
    }
}

async fn until(service: &Service, holds: impl Fn(&Ledger) -> bool) {
    service.applied.until(|ledger| holds(ledger).then_some(())).await;
}
