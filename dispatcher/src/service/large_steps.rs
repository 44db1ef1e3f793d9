//! Serves the step of a very large apply in pieces.
//!
//! As one reply it would take longer than a call may, and each retry of each node would encode it again, on the threads
//! that carry the heartbeats. So it is encoded once, apart from those, and kept while anyone reads it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use epzilla_common::LogIndex;
use epzilla_common::rpc::{Answer, Cause, POLL};
use epzilla_model::Digest;
use epzilla_model::codec::tagged;
use epzilla_protocol::log::{ReadLargeStep, StepPiece, Wanted};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::{Service, feed, history};
use crate::state_machine::PAGE_BYTES;

const KEPT_UNREAD: Duration = Duration::from_secs(5);

type Encoded = Answer<(Digest, Bytes)>;

/// By entry.
#[derive(Default)]
pub struct LargeSteps(Mutex<BTreeMap<LogIndex, Kept>>);

struct Kept {
    encoded: watch::Receiver<Option<Encoded>>,
    last_read: Instant,
}

pub async fn read(service: Arc<Service>, ReadLargeStep { index, offset }: ReadLargeStep) -> Answer<Option<StepPiece>> {
    let mut encoded = {
        let mut all = service.large_steps.0.lock();
        let kept = all.entry(index).or_insert_with(|| start(&service, index));
        kept.last_read = Instant::now();
        kept.encoded.clone()
    };
    let ready = timeout(POLL, encoded.wait_for(Option::is_some)).await;
    let Some(encoded) = ready.ok().and_then(|ready| ready.ok()?.clone()) else { return Ok(None) };
    let (digest, whole) = encoded?;
    let [start, end] = [offset, offset.saturating_add(PAGE_BYTES as usize)].map(|at| at.min(whole.len()));
    Ok(Some(StepPiece { digest, bytes: whole.slice(start..end), is_last: end == whole.len() }))
}

fn start(service: &Arc<Service>, index: LogIndex) -> Kept {
    let ((sender, encoded), shared) = (watch::channel(None), service.clone());
    service.member.spawn(async move {
        let encoded = encode(&shared, index).await;
        let is_worth_keeping = encoded.is_ok();
        sender.send_replace(Some(encoded));
        let is_read = || shared.large_steps.0.lock()[&index].last_read.elapsed() < KEPT_UNREAD;
        while is_worth_keeping && is_read() {
            sleep(KEPT_UNREAD).await;
        }
        shared.large_steps.0.lock().remove(&index);
        Ok(())
    });
    Kept { encoded, last_read: Instant::now() }
}

async fn encode(service: &Arc<Service>, index: LogIndex) -> Encoded {
    // A change is the same for every shard.
    let wanted = Wanted::Streams(Vec::new());
    let plan = history::unless_recent(service.applied.plan_page(index, &wanted), service, index, &wanted).await?;
    if !plan.is_large {
        return Err(Cause::Unavailable.because(format!("it has not applied a large entry {index}")));
    }
    let entries = feed::read(service, &plan.decisions, &wanted).await?;
    let work = move || {
        let bytes = tagged::encode(&feed::page(plan, entries, &wanted)?);
        Ok((Digest::of_bytes(&bytes), bytes.into()))
    };
    service.member.host().work(work).await
}
