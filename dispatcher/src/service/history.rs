//! Serves the part of the retained log that is older than the feeds', for background runs.
//!
//! A step needs the state machine's decision, and those are kept only for the last two checkpoints. So a second state
//! machine starts from an earlier checkpoint and decides again. A few are kept, each at the place where some reader is.

use std::sync::Arc;
use std::time::Duration;

use epzilla_common::LogIndex;
use epzilla_common::rpc::{Answer, Cause, POLL};
use epzilla_protocol::log::Wanted;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::Service;
use crate::state_machine::{Applied, PAGE_BYTES, PagePlan};

/// For a reader that reaches back. A shard's next page may have to wait for one, on the same connection.
pub const SMALL_PAGE_BYTES: u64 = 384 << 10;
const MOST_KEPT: usize = 8;
/// Of each. Corrections read the same stretch again and again, and then need not have it decided again.
const DECISIONS_KEPT: usize = 100_000;
const KEPT_UNREAD: Duration = Duration::from_secs(600);

/// The one that was used last comes last. The lock also keeps history to one thread.
#[derive(Default)]
pub struct History(Mutex<Vec<(Instant, Arc<Applied>)>>);

/// Plans the page if `recent` says that the feeds no longer have it. The plan is empty while the way to `from` is long.
pub async fn unless_recent(
    recent: Answer<PagePlan>,
    service: &Arc<Service>,
    from: LogIndex,
    wanted: &Wanted,
) -> Answer<PagePlan> {
    if !recent.as_ref().is_err_and(|refusal| refusal.cause == Cause::Gone) {
        return recent;
    }
    let (deadline, mut kept) = (Instant::now() + POLL / 2, service.history.0.lock().await);
    let applied = nearest(service, &mut kept, from).await?;
    kept.push((Instant::now(), applied.clone()));
    let surplus = kept.len().saturating_sub(MOST_KEPT);
    kept.drain(..surplus);
    while next(&applied) <= from {
        go_on(service, &applied, from).await?;
        if next(&applied) <= from && Instant::now() >= deadline {
            return Ok(PagePlan { decisions: Vec::new(), next: from, frontier: Default::default(), is_large: false });
        }
    }
    applied.plan_page_of(SMALL_PAGE_BYTES, from, wanted)
}

fn next(applied: &Applied) -> LogIndex {
    *applied.next().borrow()
}

/// Takes it out of `kept`, or starts one.
async fn nearest(service: &Service, kept: &mut Vec<(Instant, Arc<Applied>)>, from: LogIndex) -> Answer<Arc<Applied>> {
    let (checkpoints, first_kept) = (service.consensus.checkpoints(), service.consensus.first_kept());
    let checkpoint = checkpoints.held_before(from).filter(|it| it.barrier.next() >= first_kept);
    let start = checkpoint.as_ref().map_or(first_kept, |manifest| manifest.barrier.next());
    let usable = kept.iter().enumerate().filter(|(_, (_, it))| it.first_served() <= from && next(it) >= start);
    if let Some((at, _)) = usable.max_by_key(|(_, (_, it))| next(it)).filter(|_| from >= first_kept) {
        return Ok(kept.remove(at).1);
    }
    let applied = Arc::new(Applied::default());
    match checkpoint {
        Some(manifest) => {
            let state_machine = checkpoints.state_machine_of(manifest.clone()).await;
            applied.reset(&manifest.barrier, state_machine.map_err(|cause| Cause::Unavailable.because(cause))?);
        }
        None if first_kept == LogIndex(0) => {}
        None => return Err(Cause::Gone.because(format!("entry {from} is no longer retained"))),
    }
    applied.keep_at_least(DECISIONS_KEPT);
    Ok(applied)
}

/// Applies a page of entries. It stops after a barrier past `from`, since later ones let decisions go.
async fn go_on(service: &Service, applied: &Arc<Applied>, from: LogIndex) -> Answer<()> {
    let (start, shared) = (next(applied), applied.clone());
    let entries = service.consensus.read(start..next(&service.applied), PAGE_BYTES as usize).await?;
    if entries.is_empty() {
        return Err(Cause::Unavailable.because(format!("entry {start} cannot be read")));
    }
    let apply = move || {
        for (index, entry) in (start.0..).map(LogIndex).zip(&entries) {
            // A caller that has given up may have left the same work running.
            if shared.apply_next(index, entry.as_ref()).is_none_or(|is_barrier| is_barrier && index >= from) {
                break;
            }
        }
    };
    service.member.host().work(apply).await;
    Ok(())
}

/// Lets go of those that nobody reads. It never returns.
pub async fn sweep(service: Arc<Service>) -> Result<(), epzilla_member::Fatal> {
    loop {
        sleep(KEPT_UNREAD).await;
        service.history.0.lock().await.retain(|(used, _)| used.elapsed() < KEPT_UNREAD);
    }
}
