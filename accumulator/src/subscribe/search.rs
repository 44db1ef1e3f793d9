//! Reads the alert log backwards. It has no index, so a search goes through it in stretches, each read forwards.

use epzilla_common::Cursor;
use epzilla_common::rpc::{Answer, POLL};
use epzilla_protocol::alerts::FoundAlerts;
use tokio::time::Instant;

use super::Poll;
use crate::alert_log::Seek;

/// In items.
const STRETCH: u64 = 4_096;
const ANSWER_BYTES: usize = 1 << 20;

impl Poll<'_> {
    /// `before` is the cursor of the oldest item that the caller has seen.
    pub(super) async fn search(&self, before: Option<Cursor>, limit: usize) -> Answer<FoundAlerts> {
        match before {
            Some(cursor) => self.reach(Cursor { count: cursor.count.saturating_sub(1), ..cursor }).await?,
            None => self.until(|head| self.enough.is_none_or(|enough| head.frontier() >= enough)).await?,
        }
        if !self.accumulator.head().is_serving() {
            return Err(self.not_serving());
        }
        let (oldest, deadline) = (self.oldest().await?, Instant::now() + POLL / 2);
        let mut end = before.map_or(self.accumulator.head().count, |cursor| cursor.count.saturating_sub(1));
        let (mut items, mut bytes) = (Vec::new(), 0);
        while end > oldest && items.len() < limit && bytes < ANSWER_BYTES && Instant::now() < deadline {
            let start = end.saturating_sub(STRETCH).max(oldest);
            let (mut found, mut from) = (Vec::new(), start);
            while from < end {
                let page = self.scan(Seek::Count(from), true).await?;
                found.extend(page.items.into_iter().filter(|(count, _)| *count <= end));
                from = if page.next.count > from { page.next.count } else { end };
            }
            end = start;
            while let Some((count, item)) = found.pop() {
                bytes += item.weight();
                items.push((count, item));
                if items.len() == limit || bytes >= ANSWER_BYTES {
                    end = count - 1;
                    break;
                }
            }
        }
        Ok(FoundAlerts { items, next: self.cursor(end + 1), is_more: end > oldest })
    }
}
