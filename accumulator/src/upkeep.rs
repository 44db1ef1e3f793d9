//! Syncs the alert log, announces how far it is durable, and lets its old end expire.

use std::sync::Arc;
use std::time::Duration;

use epzilla_member::Fatal;
use epzilla_model::{Micros, Time};
use tokio::time::{Instant, sleep, sleep_until};

use crate::role::Accumulator;

/// No subscriber waits for a sync, so they can be few.
const SYNC_GAP: Duration = Duration::from_millis(30);
/// Alerts outlive `retain` by a few of this many parts of it.
const RETAIN_PARTS: u32 = 16;
const LEAST_EXPIRY_GAP: Duration = Duration::from_millis(100);

pub async fn run(accumulator: Arc<Accumulator>) -> Result<(), Fatal> {
    let settings = accumulator.member.settings();
    let expiry_gap = (settings.retain / RETAIN_PARTS).clamp(LEAST_EXPIRY_GAP, Duration::from_secs(60));
    let mut next_expiry = Instant::now();
    loop {
        if Instant::now() >= next_expiry || accumulator.alerts.bytes() > settings.retain_bytes {
            expire(&accumulator).await?;
            next_expiry = Instant::now() + expiry_gap;
        }
        tokio::select! {
            biased;
            () = accumulator.written.notified() => sync(&accumulator).await?,
            () = sleep_until(next_expiry) => {}
        }
    }
}

async fn sync(accumulator: &Accumulator) -> Result<(), Fatal> {
    let syncing = accumulator.syncing.lock().await;
    accumulator.announce_durable(accumulator.with_log(|alerts| alerts.sync()).await?);
    drop(syncing);
    sleep(SYNC_GAP).await;
    Ok(())
}

async fn expire(accumulator: &Accumulator) -> Result<(), Fatal> {
    let (settings, now) = (accumulator.member.settings().clone(), accumulator.member.host().now());
    let outcome = accumulator.with_log(move |alerts| {
        alerts.expire(before(now, settings.retain), settings.retain_bytes)?;
        alerts.close_segment(before(now, settings.retain / RETAIN_PARTS), now)
    });
    match outcome.await {
        Err(error @ epzilla_store::Error::Poisoned { .. }) => return Err(error.into()),
        Err(error) if !error.is_disk_full() => _ = accumulator.unreadable(&error),
        _ => {}
    }
    Ok(())
}

fn before(now: Time, span: Duration) -> Time {
    Time(now.0.saturating_sub(span.as_micros().try_into().unwrap_or(Micros::MAX)))
}
