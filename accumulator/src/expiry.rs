//! Lets the alert log's old end expire, once the sinks' undelivered alerts in it have been set aside.

use std::sync::Arc;
use std::time::Duration;

use epzilla_catalog::{Delivery, Sink, Table};
use epzilla_definitions::selector;
use epzilla_member::Fatal;
use epzilla_model::{Micros, Time};
use epzilla_protocol::catalog::Latest;
use epzilla_store::Error;
use tokio::time::{sleep, timeout};

use crate::alert_log::{Places, Seek};
use crate::role::Accumulator;

/// Alerts outlive `retain` by a few of this many parts of it.
const RETAIN_PARTS: u32 = 16;
const LEAST_GAP: Duration = Duration::from_millis(100);
const ASK_WITHIN: Duration = Duration::from_secs(1);
/// Undelivered alerts get this much room even if `retain_size` is less.
const LEAST_ROOM: u64 = 1 << 20;

pub async fn run(accumulator: Arc<Accumulator>) -> Result<(), Fatal> {
    let (settings, mut synced) = (accumulator.member.settings(), accumulator.durable.subscribe());
    let gap = (settings.retention(Duration::ZERO) / RETAIN_PARTS).clamp(LEAST_GAP, Duration::from_secs(60));
    loop {
        match expire(&accumulator).await {
            Err(error @ Error::Poisoned { .. }) => return Err(error.into()),
            Err(error) if !error.is_disk_full() => _ = accumulator.unreadable(&error),
            _ => {}
        }
        let is_over =
            async { while synced.changed().await.is_ok() && accumulator.alerts.bytes() <= settings.retain_bytes {} };
        tokio::select! {
            biased;
            () = is_over => {}
            () = sleep(gap) => {}
        }
    }
}

async fn expire(accumulator: &Accumulator) -> Result<(), Error> {
    let (settings, now) = (accumulator.member.settings().clone(), accumulator.member.host().now());
    let (horizon, most_bytes) = (before(now, settings.retention(Duration::ZERO)), settings.retain_bytes);
    let due = accumulator.with_log(move |alerts| alerts.due(horizon, most_bytes)).await?;
    if !due.is_empty() || !accumulator.alerts.undelivered.is_empty() {
        // Asked only now, so that every sink that has an alert in those pages is known. Until then nothing is cut.
        let Some(places) = places(accumulator).await else { return Ok(()) };
        let cut = accumulator.with_log(move |alerts| {
            let pages = alerts.pages_of(due.clone());
            if let Err(error) = alerts.undelivered.update(pages, &places, horizon, most_bytes.max(LEAST_ROOM)) {
                tracing::error!("alerts expire although sinks may not have delivered them: {error}");
            }
            alerts.cut(due.end)
        });
        cut.await?;
    }
    accumulator
        .with_log(move |alerts| {
            alerts.close_segment(before(now, settings.retention(Duration::ZERO) / RETAIN_PARTS), now)
        })
        .await
}

async fn places(accumulator: &Accumulator) -> Option<Places> {
    let request = Latest { tables: vec![Table::Delivery, Table::Sink] };
    let catalog = timeout(ASK_WITHIN, accumulator.dispatchers.call(&request)).await.ok()?.ok()?;
    let place = |row: &Delivery| match row.cursor.filter(|cursor| Some(cursor.system) == accumulator.member.system()) {
        Some(cursor) => Seek::Count(cursor.count),
        None => Seek::Position(row.position),
    };
    let of_sink = |sink: &Sink| Some((sink.name.clone(), (selector(sink), place(catalog.get(&sink.name)?))));
    Some(catalog.all().filter_map(of_sink).collect())
}

fn before(now: Time, span: Duration) -> Time {
    Time(now.0.saturating_sub(span.as_micros().try_into().unwrap_or(Micros::MAX)))
}
