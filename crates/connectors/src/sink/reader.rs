//! Reads a sink's alerts from the alert log, and says what its receiver is to be sent for each.

use epzilla_alerts::Selector;
use epzilla_catalog::{Catalog, Table};
use epzilla_common::Cursor;
use epzilla_common::rpc::Cause;
use epzilla_model::Position;
use epzilla_protocol::alerts::{AlertPage, ReadAlerts, Start};
use epzilla_protocol::catalog::Latest;

use super::history::{History, ask};
use super::incidents::Incidents;
use super::{Outgoing, Status};
use crate::failure::Result;
use crate::supervisor::Job;

/// Of all triggers. Punctual alerts are taken to be out of order by no more.
const RECENT_ALERTS: u64 = 200_000;

pub struct Reader {
    pub job: Job,
    pub selector: Selector,
    pub from: Start,
    pub skips_gaps: bool,
    pub takes_withdrawals: bool,
    pub is_for_pager: bool,
    /// With whether they are of the whole alert log.
    pub incidents: Option<(Incidents, bool)>,
}

pub struct Page {
    /// Each alert's count, with all that is to be sent for it.
    pub alerts: Vec<(u64, Vec<Outgoing>)>,
    pub next: Cursor,
    pub frontier: Position,
    /// If there are alerts. It has every silence that was added before their events were sent.
    pub silences: Option<Catalog>,
}

impl Reader {
    /// A long poll. After a failure it can be called again.
    pub async fn next(&mut self) -> Result<Page> {
        let AlertPage { items, next, frontier } = self.read().await?;
        let mut read =
            items.into_iter().map(|(count, item)| Ok((count, Outgoing::new(item)?))).collect::<Result<Vec<_>>>()?;
        read.retain(|(_, alert)| self.takes_withdrawals || alert.status != Status::Withdrawn);
        let mut silences = None;
        if !read.is_empty() {
            if self.is_for_pager {
                self.recall(&read, next).await?;
            }
            silences = Some(self.job.dispatchers.call(&Latest { tables: vec![Table::Silence] }).await?);
        }
        let now = self.job.member.host().now();
        let told = |(count, alert)| match &mut self.incidents {
            Some((incidents, _)) => (count, incidents.take(alert, now)),
            None => (count, vec![alert]),
        };
        let alerts = read.into_iter().map(told).collect();
        self.from = Start::After(next);
        Ok(Page { alerts, next, frontier, silences })
    }

    async fn read(&self) -> Result<AlertPage> {
        let mut request = ReadAlerts { from: self.from, sink: Some(self.selector.clone()), ..ReadAlerts::default() };
        loop {
            match ask(&self.job.member, &request).await {
                Err(refusal) if refusal.cause == Cause::Gone && self.skips_gaps && !request.skips_gaps => {
                    tracing::error!("the sink `{}` skips alerts that have expired", self.selector.sink);
                    request.skips_gaps = true;
                }
                Err(refusal) if refusal.cause == Cause::Gone => {
                    return Err("alerts have expired before they were delivered; set `on_gap = 'skip'` to go on".into());
                }
                answer => return Ok(answer?),
            }
        }
    }

    /// Reads as much of the incidents' past as these alerts need. That is seldom all, which takes long.
    async fn recall(&mut self, read: &[(u64, Outgoing)], next: Cursor) -> Result<()> {
        let may_be_old = |alert: &Outgoing| alert.item.header.is_late || alert.status == Status::Withdrawn;
        if read.iter().all(|(_, alert)| alert.incident.is_none()) {
            return Ok(());
        }
        let (first, needs_all) = (read[0].0, read.iter().any(|(_, it)| it.incident.is_some() && may_be_old(it)));
        if self.incidents.as_ref().is_none_or(|(_, has_all)| needs_all && !has_all) {
            let from = match first.checked_sub(RECENT_ALERTS).filter(|_| !needs_all) {
                Some(count) => Start::After(Cursor { count, ..next }),
                None => Start::Oldest,
            };
            let mut history = History::new(self.selector.clone(), self.takes_withdrawals, from);
            history.read(&self.job.member, first).await?;
            self.incidents = Some((history.incidents, matches!(from, Start::Oldest)));
        }
        Ok(())
    }
}
