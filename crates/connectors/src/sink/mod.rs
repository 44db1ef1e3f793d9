//! Delivers a sink's alerts in their order, and writes its progress into the catalog afterwards.
//!
//! So nothing is skipped, and what a failover repeats has the same id. The write fails once another has come first, or
//! another leads, and the task then goes on from what the catalog has.

mod progress;
mod render;

use std::convert::Infallible;
use std::time::Duration;

use epzilla_alerts::Renderer;
use epzilla_catalog::Sink;
use epzilla_common::Cursor;
use epzilla_protocol::alerts::AlertPage;
use progress::Progress;
use tokio::time::timeout;

use crate::failure::Result;
use crate::options::Options;
use crate::registry;
use crate::supervisor::Job;

/// A failover repeats about this much at most.
const SAVE_EVERY: Duration = Duration::from_millis(250);
/// Without alerts the progress is saved too, so that it does not expire.
const SAVE_IDLE_EVERY: Duration = Duration::from_secs(60);

pub async fn feed(job: Job, row: Sink) -> Result<Infallible> {
    let options = Options(epzilla_definitions::sink_options(&row));
    let (mut sink, mut progress) = (registry::open_sink(&options).await?, Progress::load(&job, &row).await?);
    let mut renderer = Renderer::default();
    loop {
        let patience = if progress.has_unsaved_alerts() {
            SAVE_EVERY.saturating_sub(progress.saved_at.elapsed())
        } else {
            SAVE_IDLE_EVERY
        };
        let Ok(page) = timeout(patience, progress.read(options.says("on_gap", "skip"))).await else {
            progress.save_after(Duration::ZERO).await?;
            continue;
        };
        let AlertPage { items, next, frontier } = page?;
        let alerts = items.iter().map(|(_, item)| render::outgoing(&mut renderer, item)).collect::<Result<Vec<_>>>()?;
        let mut done = 0;
        while done < alerts.len() {
            match sink.deliver(&alerts[done..]).await {
                Ok(count) => {
                    job.is_well();
                    (done, progress.now.delivered) = (done + count, progress.now.delivered + count as u64);
                    progress.now.cursor = Some(Cursor { count: items[done - 1].0, ..next });
                    progress.save_after(SAVE_EVERY).await?;
                }
                Err(failure) => {
                    progress.save_after(Duration::ZERO).await?;
                    job.back_off(failure).await;
                }
            }
        }
        if frontier >= progress.now.position {
            (progress.now.cursor, progress.now.position) = (Some(next), frontier);
        }
        job.is_well();
        progress.save_after(if progress.has_unsaved_alerts() { SAVE_EVERY } else { SAVE_IDLE_EVERY }).await?;
    }
}
