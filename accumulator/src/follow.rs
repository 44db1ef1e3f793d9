//! The task that extends the alert log: by merging, or from a peer when the inputs have moved on without it.

use std::sync::Arc;
use std::time::Duration;

use epzilla_common::MemberId;
use epzilla_member::Fatal;
use tokio::time::{Instant, sleep, sleep_until};

use crate::alert_log::PAGE_BYTES;
use crate::merge::{Merge, Merged};
use crate::poller::{Gone, Poller};
use crate::role::Accumulator;
use crate::{copy, rebuild};

/// A frontier that moves without items is written after this long. Nodes and producers go by what is durable.
const LAZY_WRITE: Duration = Duration::from_millis(100);
const STRANDED_PAUSE: Duration = Duration::from_millis(250);
/// Falling behind again within this time is the same incident, and is not logged again.
const INCIDENT: Duration = Duration::from_secs(10);

pub async fn run(accumulator: Arc<Accumulator>) -> Result<(), Fatal> {
    let (mut has_told_of_copy, mut has_told_of_lack) = (false, false);
    loop {
        let started = Instant::now();
        let Some(Gone(input)) = merge(&accumulator).await? else {
            rebuild::start_over(&accumulator).await?;
            continue;
        };
        if started.elapsed() >= INCIDENT && !accumulator.head().is_stranded {
            (has_told_of_copy, has_told_of_lack) = (false, false);
        }
        let position = accumulator.head().frontier().0;
        accumulator.change_service(|head| head.is_stranded = true);
        if let Some(peer) = catch_up(&accumulator, has_told_of_lack).await? {
            accumulator.change_service(|head| head.is_stranded = false);
            if !std::mem::replace(&mut has_told_of_copy, true) {
                tracing::info!("copied the alerts after position {position} from {peer}");
            }
        } else if !std::mem::replace(&mut has_told_of_lack, true) {
            tracing::error!(
                "{input} no longer have position {position}, and no other accumulator has the alerts after it; \
                 start one that was in sync, or found a new system with `epzilla replay --restore`"
            );
        }
    }
}

/// Returns the peer that gave something. Before the first complaint, the peers get time to be heard.
async fn catch_up(accumulator: &Accumulator, has_complained: bool) -> Result<Option<MemberId>, Fatal> {
    let since = Instant::now();
    loop {
        if let Some(peer) = copy::from_any_peer(accumulator).await? {
            return Ok(Some(peer));
        }
        sleep(STRANDED_PAUSE).await;
        if has_complained || since.elapsed() >= accumulator.member.settings().timing.down_after {
            return Ok(None);
        }
    }
}

/// Merges for as long as the inputs have what it needs, or until the log is to be rebuilt.
async fn merge(accumulator: &Arc<Accumulator>) -> Result<Option<Gone>, Fatal> {
    let (mut merge, mut poller) = (Merge::new(accumulator.head().progress), Poller::new(accumulator.clone()));
    let (mut write_at, mut rebuild_is_due) = (None, std::pin::pin!(rebuild::is_due(accumulator)));
    loop {
        if let Err(gone) = poller.turn(&mut merge) {
            return Ok(Some(gone));
        }
        let Merged { items, has_passed_barrier } = merge.drain(PAGE_BYTES);
        let (progress, last, head) = (merge.progress().clone(), accumulator.alerts.last(), accumulator.head());
        if head.is_stranded && progress.place > head.progress.place {
            accumulator.change_service(|head| head.is_stranded = false);
        }
        if !items.is_empty() || has_passed_barrier || write_at.is_some_and(|due| due <= Instant::now()) {
            accumulator.write(last.followed_by(items, progress, accumulator.member.host().now())).await?;
            write_at = None;
            continue;
        }
        if progress.place > last.progress.place {
            write_at.get_or_insert_with(|| Instant::now() + LAZY_WRITE);
        }
        if progress != head.progress {
            accumulator.head.send_modify(|head| head.progress = progress);
        }
        tokio::select! {
            biased;
            () = &mut rebuild_is_due => return Ok(None),
            outcome = poller.wait(&mut merge) => if let Err(gone) = outcome { return Ok(Some(gone)) },
            () = sleep_until(write_at.unwrap_or_else(Instant::now)), if write_at.is_some() => {}
        }
    }
}
