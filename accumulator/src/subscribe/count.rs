//! Counts alerts where they are stored, so that a chart of millions costs one pass and a small answer.

use epzilla_alerts::Tally;
use epzilla_common::rpc::{Answer, POLL};
use epzilla_protocol::alerts::{Counted, Start};
use tokio::task::yield_now;
use tokio::time::Instant;

use super::Poll;
use crate::alert_log::Seek;

impl Poll<'_> {
    pub(super) async fn count(&self, start: Start, mut tally: Tally) -> Answer<Counted> {
        let (end, deadline) = (self.accumulator.head().count, Instant::now() + POLL / 2);
        let mut page = self.first_page(start).await?;
        loop {
            page.items.iter().for_each(|(_, item)| tally.add(item));
            let is_more = page.next.count < end;
            if !is_more || Instant::now() >= deadline {
                return Ok(Counted { tally, next: page.next, is_more });
            }
            yield_now().await;
            page = self.scan(Seek::Count(page.next.count), self.skips_gaps).await?;
        }
    }
}
