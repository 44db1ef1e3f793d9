//! Reads a sink's part of the alert log, and gathers its incidents from the alerts that it has had.

use epzilla_alerts::Selector;
use epzilla_common::Role;
use epzilla_common::rpc::{Answer, Cause};
use epzilla_member::Member;
use epzilla_model::Position;
use epzilla_protocol::alerts::{AlertPage, ReadAlerts, Start};

use super::incidents::Incidents;
use super::{Outgoing, Status};
use crate::failure::Result;

pub struct History {
    pub incidents: Incidents,
    request: ReadAlerts,
    takes_withdrawals: bool,
}

impl History {
    pub fn new(selector: Selector, takes_withdrawals: bool, from: Start) -> Self {
        let (sink, enough) = (Some(selector), Some(Position(0)));
        let request = ReadAlerts { from, sink, enough, skips_gaps: true, ..ReadAlerts::default() };
        Self { incidents: Incidents::new(), request, takes_withdrawals }
    }

    pub fn is_of(&self, selector: &Selector, takes_withdrawals: bool) -> bool {
        self.request.sink.as_ref() == Some(selector) && self.takes_withdrawals == takes_withdrawals
    }

    /// Up to the alert with the count `end`, or to the end of the log. It goes on where a cancelled call has stopped.
    pub async fn read(&mut self, member: &Member, end: u64) -> Result<()> {
        loop {
            let AlertPage { items, next, .. } = ask(member, &self.request).await?;
            let earlier = items.into_iter().filter(|(count, _)| *count < end);
            for alert in earlier.filter_map(|(_, item)| Outgoing::new(item).ok()) {
                if self.takes_withdrawals || alert.status != Status::Withdrawn {
                    self.incidents.take(alert, member.host().now());
                }
            }
            let from = std::mem::replace(&mut self.request.from, Start::After(next));
            if next.count + 1 >= end || matches!(from, Start::After(from) if from == next) {
                return Ok(());
            }
            tokio::task::yield_now().await;
        }
    }
}

/// An accumulator that has joined late lacks what the others have set aside for the sink.
pub async fn ask(member: &Member, request: &ReadAlerts) -> Answer<AlertPage> {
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
