//! Reads the alert log page by page, from whichever accumulator answers. All hold the same log, so one cursor fits all.

use epzilla_alerts::Item;
use epzilla_common::Role;
use epzilla_common::rpc::{Cause, Refusal};
use epzilla_model::Position;
use epzilla_protocol::alerts::{AlertPage, ReadAlerts, Start};

use super::Cursor;
use crate::Client;
use crate::error::Result;
use crate::route::{Limits, Route, Stay};

pub struct Reader {
    route: Route,
    request: ReadAlerts,
    has_read: bool,
}

pub struct Page {
    pub items: Vec<(Cursor, Item)>,
    /// `None` while the log has not reached the place where the reader starts.
    pub next: Option<Cursor>,
    /// Everything before this position is in this page or an earlier one.
    pub frontier: Position,
}

impl Reader {
    pub fn new(client: &Client, request: ReadAlerts) -> Self {
        Self { route: Route::new(client, Role::Accumulator, Stay::ForLong), request, has_read: false }
    }

    /// Waits for news for a while, unless the log has reached `enough`.
    pub async fn read(&mut self, enough: Option<Position>) -> Result<Page> {
        self.request.enough = enough;
        let has_read = self.has_read;
        // A cursor that one accumulator has given can only be past the end of another that has yet to catch up.
        let judge = |refusal: Refusal| match refusal.cause {
            Cause::Invalid if has_read => Cause::Unavailable.because(refusal),
            _ => refusal,
        };
        let AlertPage { items, next, frontier } = self.route.call(&self.request, Limits::ORDINARY, judge).await?;
        self.has_read = true;
        let is_early = items.is_empty() && matches!(self.request.from, Start::Position(start) if frontier < start);
        if !is_early {
            self.request.from = Start::After(next);
        }
        let items = items.into_iter().map(|(count, item)| (Cursor(epzilla_common::Cursor { count, ..next }), item));
        Ok(Page { items: items.collect(), next: (!is_early).then_some(Cursor(next)), frontier })
    }
}
