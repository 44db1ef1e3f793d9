//! Reads the alert log backwards.

use std::collections::VecDeque;
use std::fmt;

use epzilla_alerts::{Item, Renderer};
use epzilla_common::Role;
use epzilla_protocol::alerts::{FindAlerts, FoundAlerts, ReadAlerts, Start};

use super::subscribe::Beginning;
use super::{Alert, Cursor, Subscribe, Subscription, start_after};
use crate::Client;
use crate::error::Result;
use crate::route::{Limits, Route, Stay};

const PAGE: usize = 1_000;

/// Alerts, the newest first.
///
/// ```no_run
/// # use epzilla_client::{Client, Subscribe};
/// # async fn example(client: Client) -> Result<(), epzilla_client::Error> {
/// let latest = client.search(Subscribe::from_now().label("severity", "high")).await?.next().await?;
/// # Ok(())
/// # }
/// ```
pub struct Search {
    route: Route,
    /// `None` at the end.
    request: Option<FindAlerts>,
    items: VecDeque<(Cursor, Item)>,
    behind: Vec<String>,
    renderer: Renderer,
}

impl Search {
    pub(crate) async fn open(client: &Client, subscribe: Subscribe, rejects: bool) -> Result<Self> {
        let (mut before, mut enough, mut behind) = (None, None, Vec::new());
        if let Beginning::After(cursor) = subscribe.from {
            before = Some(start_after(cursor, client).map(|_| cursor.0)?);
        } else {
            let mut present =
                Subscription::to_pages(client, Subscribe { from: Beginning::Now, ..subscribe.clone() }, rejects)
                    .await?;
            present.stop_at_now().await?;
            while present.next_page().await?.is_some() {}
            (enough, behind) = (Some(present.frontier), std::mem::take(&mut present.behind));
        }
        let filter = ReadAlerts { enough, ..subscribe.request(Start::Oldest, rejects)? };
        let (route, request) =
            (Route::new(client, Role::Accumulator, Stay::Briefly), Some(FindAlerts { before, filter, limit: PAGE }));
        Ok(Self { route, request, items: VecDeque::new(), behind, renderer: Renderer::default() })
    }

    /// The next older one, or `None` after the oldest that is kept. It is safe to cancel.
    pub async fn next(&mut self) -> Result<Option<Alert>> {
        while self.items.is_empty() {
            let Some(page) = self.next_page().await? else { return Ok(None) };
            self.items = page.into();
        }
        self.items.pop_front().map(|(cursor, item)| Alert::read(cursor, &item, &mut self.renderer)).transpose()
    }

    /// As [`Subscription::behind`].
    pub fn behind(&self) -> &[String] {
        &self.behind
    }

    /// Where the next page begins.
    pub(crate) fn cursor(&self) -> Option<Cursor> {
        self.request.as_ref()?.before.map(Cursor)
    }

    /// It is empty if a stretch of the log has none.
    pub(crate) async fn next_page(&mut self) -> Result<Option<Vec<(Cursor, Item)>>> {
        let Some(request) = &mut self.request else { return Ok(None) };
        let FoundAlerts { items, next, is_more } =
            self.route.call(request, Limits::ORDINARY, |refusal| refusal).await?;
        request.before = Some(next);
        self.request.take_if(|_| !is_more);
        Ok(Some(
            items.into_iter().map(|(count, item)| (Cursor(epzilla_common::Cursor { count, ..next }), item)).collect(),
        ))
    }
}

impl fmt::Debug for Search {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Search").field("cursor", &self.cursor()).finish_non_exhaustive()
    }
}
