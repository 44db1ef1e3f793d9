//! How far a sink has come: it reads alerts from there, and saves it in the catalog.

use std::time::Duration;

use epzilla_catalog::{Delivery, Group, Leader, Sink, Table};
use epzilla_common::Role;
use epzilla_common::rpc::{Answer, Cause};
use epzilla_protocol::alerts::{AlertPage, ReadAlerts, Start};
use epzilla_protocol::catalog::{Latest, Transact};
use tokio::time::Instant;

use crate::failure::Result;
use crate::supervisor::Job;

pub struct Progress<'a> {
    job: &'a Job,
    pub now: Delivery,
    saved: Delivery,
    pub saved_at: Instant,
}

impl<'a> Progress<'a> {
    pub async fn load(job: &'a Job, sink: &Sink) -> Result<Self> {
        let catalog = job.dispatchers.call(&Latest { tables: vec![Table::Delivery] }).await?;
        let row = catalog
            .get(&sink.name)
            .filter(|row: &&Delivery| row.created == sink.created)
            .ok_or("its place is not known yet")?;
        Ok(Self { job, now: row.clone(), saved: row.clone(), saved_at: Instant::now() })
    }

    pub fn has_unsaved_alerts(&self) -> bool {
        self.now.delivered > self.saved.delivered
    }

    pub async fn read(&self, skips_gaps: bool) -> Result<AlertPage> {
        let member = &self.job.member;
        let cursor = self.now.cursor.filter(|cursor| Some(cursor.system) == member.system());
        let (from, sink) =
            (cursor.map_or(Start::Position(self.now.position), Start::After), Some(self.now.sink.clone()));
        let mut request = ReadAlerts { from, sink, ..ReadAlerts::default() };
        loop {
            match self.ask(&request).await {
                Err(refusal) if refusal.cause == Cause::Gone && skips_gaps && !request.skips_gaps => {
                    tracing::error!("the sink `{}` skips alerts that have expired", self.now.sink);
                    request.skips_gaps = true;
                }
                Err(refusal) if refusal.cause == Cause::Gone => {
                    return Err("alerts have expired before they were delivered; set `on_gap = 'skip'` to go on".into());
                }
                answer => return Ok(answer?),
            }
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

    pub async fn save_after(&mut self, pause: Duration) -> Result<()> {
        if self.now == self.saved || self.saved_at.elapsed() < pause {
            return Ok(());
        }
        let catalog = self.job.dispatchers.call(&Latest { tables: vec![Table::Delivery, Table::Leader] }).await?;
        let mut transaction = catalog.begin();
        let leads =
            transaction.get::<Leader>(&Group::Accumulators).is_some_and(|it| it.member == *self.job.member.id());
        if !leads || transaction.get(&self.now.sink) != Some(&self.saved) {
            return Err("another member has fed it meanwhile".into());
        }
        transaction.put(self.now.clone());
        self.job.dispatchers.call(&Transact { commit: transaction.finish() }).await?;
        (self.saved, self.saved_at) = (self.now.clone(), Instant::now());
        Ok(())
    }
}
