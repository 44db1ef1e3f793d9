//! Reads a sink's alerts from the alert log, and says what its receiver is to be sent for each.

use epzilla_alerts::Selector;
use epzilla_catalog::{Catalog, Table};
use epzilla_common::rpc::{Answer, Cause};
use epzilla_common::{Cursor, Role};
use epzilla_model::Position;
use epzilla_protocol::alerts::{AlertPage, ReadAlerts, Start};
use epzilla_protocol::catalog::Latest;

use super::incidents::Incidents;
use super::{Outgoing, Status};
use crate::failure::Result;
use crate::supervisor::Job;

pub struct Reader {
    pub job: Job,
    pub selector: Selector,
    pub from: Start,
    pub skips_gaps: bool,
    pub takes_withdrawals: bool,
    pub is_for_pager: bool,
    pub incidents: Option<Incidents>,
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
        if let Some((first, _)) = read.first() {
            if self.is_for_pager && self.incidents.is_none() && read.iter().any(|it| Incidents::are_needed_for(&it.1)) {
                self.incidents = Some(self.incidents_before(*first).await?);
            }
            silences = Some(self.job.dispatchers.call(&Latest { tables: vec![Table::Silence] }).await?);
        }
        let told = |(count, alert)| match &mut self.incidents {
            Some(incidents) => (count, incidents.take(alert)),
            None => (count, vec![alert]),
        };
        let alerts = read.into_iter().map(told).collect();
        self.from = Start::After(next);
        Ok(Page { alerts, next, frontier, silences })
    }

    async fn read(&self) -> Result<AlertPage> {
        let mut request = ReadAlerts { from: self.from, sink: Some(self.selector.clone()), ..ReadAlerts::default() };
        loop {
            match self.ask(&request).await {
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

    async fn incidents_before(&self, end: u64) -> Result<Incidents> {
        let (mut incidents, sink) = (Incidents::new(), Some(self.selector.clone()));
        let mut request = ReadAlerts { sink, enough: Some(Position(0)), skips_gaps: true, ..ReadAlerts::default() };
        loop {
            let AlertPage { items, next, .. } = self.ask(&request).await?;
            let earlier = items.into_iter().filter(|(count, _)| *count < end);
            earlier.filter_map(|(_, item)| Outgoing::new(item).ok()).for_each(|alert| _ = incidents.take(alert));
            if next.count + 1 >= end {
                return Ok(incidents);
            }
            request.from = Start::After(next);
            tokio::task::yield_now().await;
        }
    }

    /// An accumulator that has joined late lacks what the others have set aside for the sink.
    async fn ask(&self, request: &ReadAlerts) -> Answer<AlertPage> {
        let member = &self.job.member;
        let answer = member.caller().call(member.beacon().address, request).await;
        if answer.as_ref().is_err_and(|refusal| refusal.cause == Cause::Gone) {
            let peers = member.directory().live(Role::Accumulator);
            for peer in peers.iter().filter(|peer| peer.id != *member.id() && peer.vitals.is_serving) {
                match member.call(&peer.id, request).await {
                    Err(refusal) if refusal.cause == Cause::Gone => {}
                    answer => return answer,
                }
            }
        }
        answer
    }
}
