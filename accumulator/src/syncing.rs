//! Syncs the alert log, and announces how far it is durable.

use std::sync::Arc;
use std::time::Duration;

use epzilla_member::Fatal;
use tokio::time::sleep;

use crate::role::Accumulator;

/// No subscriber waits for a sync, so they can be few.
const SYNC_GAP: Duration = Duration::from_millis(30);

pub async fn run(accumulator: Arc<Accumulator>) -> Result<(), Fatal> {
    loop {
        accumulator.written.notified().await;
        let syncing = accumulator.syncing.lock().await;
        accumulator.announce_durable(accumulator.with_log(|alerts| alerts.sync()).await?);
        drop(syncing);
        sleep(SYNC_GAP).await;
    }
}
