//! Copies pages between accumulators. Any peer's are right, in sync or not, since all compute the same.

use std::cmp::Reverse;
use std::sync::Arc;

use epzilla_common::rpc::{Answer, Cause};
use epzilla_common::{MemberId, Role};
use epzilla_member::Fatal;
use serde::{Deserialize, Serialize};

use crate::alert_log::{Page, Seek};
use crate::role::Accumulator;

/// `Gone` if the items after `count` have expired.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CopyPages {
    count: u64,
    /// Asks for the oldest that are kept in that case.
    may_skip: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Copied {
    pages: Vec<Arc<Page>>,
    has_more: bool,
}

pub async fn serve(accumulator: Arc<Accumulator>, request: CopyPages) -> Answer<Copied> {
    let head = accumulator.head();
    let read = accumulator.with_log(move |alerts| match alerts.read(Seek::Count(request.count))? {
        None if request.may_skip => alerts.read(Seek::Count(alerts.oldest()?)),
        pages => Ok(pages),
    });
    let pages = read.await.map_err(|error| accumulator.unreadable(&error))?;
    let mut pages = pages.ok_or_else(|| Cause::Gone.because("those alerts have expired"))?;
    let has_more = pages.last().is_some_and(|last| last.end() < head.count);
    // The nodes keep little behind the head, so the peer must start from there and not from what is written.
    if let Some(last) =
        pages.last().filter(|last| last.end() == head.count && last.progress.place < head.progress.place)
    {
        pages.push(Arc::new(last.followed_by(Vec::new(), head.progress, accumulator.member.host().now())));
    }
    Ok(Copied { pages, has_more })
}

/// Returns the peer that gave something. It gives up its own items only if no peer can continue them.
pub async fn from_any_peer(accumulator: &Accumulator) -> Result<Option<MemberId>, Fatal> {
    let mut peers = accumulator.member.directory().live(Role::Accumulator);
    peers.retain(|peer| peer.id != *accumulator.member.id());
    peers.sort_by_key(|peer| Reverse(peer.vitals.position));
    for may_skip in [false, true] {
        for peer in &peers {
            if from_peer(accumulator, &peer.id, may_skip).await? {
                return Ok(Some(peer.id.clone()));
            }
        }
    }
    Ok(None)
}

async fn from_peer(accumulator: &Accumulator, peer: &MemberId, may_skip: bool) -> Result<bool, Fatal> {
    let mut has_gained = false;
    loop {
        let count = accumulator.head().count;
        let Ok(copied) = accumulator.member.call(peer, &CopyPages { count, may_skip }).await else {
            return Ok(has_gained);
        };
        for page in copied.pages {
            has_gained |= adopt(accumulator, Arc::unwrap_or_clone(page)).await?;
        }
        if !copied.has_more || accumulator.head().count == count {
            return Ok(has_gained);
        }
    }
}

/// Writes what is new in a page, and returns whether anything is.
async fn adopt(accumulator: &Accumulator, mut page: Page) -> Result<bool, Fatal> {
    let head = accumulator.head();
    if (page.end(), page.progress.place) <= (head.count, head.progress.place) {
        return Ok(false);
    }
    if let Some(known) = head.count.checked_sub(page.first) {
        page = accumulator.alerts.last().followed_by(page.items.split_off(known as usize), page.progress, page.time);
    }
    accumulator.write(page).await.map(|()| true)
}
