//! Delivers a sink's alerts in their order, and writes its place into the catalog afterwards.
//!
//! So nothing is skipped, and what a failover repeats has the same id. The write fails once another has come first, or
//! another leads, and the task then goes on from what the catalog has.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use epzilla_catalog::{Delivery, Group, Leader, Sink, Table};
use epzilla_common::Cursor;
use epzilla_common::rpc::Cause;
use epzilla_protocol::alerts::{AlertPage, ReadAlerts, Start};
use epzilla_protocol::catalog::{Latest, Transact};
use serde::Deserialize;
use tokio::time::{Instant, timeout};

use crate::connector::Outgoing;
use crate::failure::Result;
use crate::options::Options;
use crate::registry;
use crate::supervisor::Job;

/// A failover repeats about this much at most.
const SAVE_EVERY: Duration = Duration::from_millis(250);
/// Without alerts the place is saved too, so that it does not expire.
const SAVE_IDLE_EVERY: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
struct Head {
    id: String,
    trigger: String,
}

pub async fn feed(job: Job, row: Sink) -> Result<Infallible> {
    let options = Options(epzilla_definitions::sink_options(&row));
    let (mut sink, mut place) = (registry::open_sink(&options).await?, Place::load(&job, &row).await?);
    loop {
        let patience = if place.has_unsaved_alerts() {
            SAVE_EVERY.saturating_sub(place.saved_at.elapsed())
        } else {
            SAVE_IDLE_EVERY
        };
        let Ok(page) = timeout(patience, place.read(options.says("on_gap", "skip"))).await else {
            place.save_after(Duration::ZERO).await?;
            continue;
        };
        let AlertPage { items, next, frontier } = page?;
        let parse = |(_, json): &(u64, Bytes)| {
            serde_json::from_slice(json).map(|Head { id, trigger }| Outgoing { id, trigger, body: json.clone() })
        };
        let (alerts, mut done) = (items.iter().map(parse).collect::<serde_json::Result<Vec<_>>>()?, 0);
        while done < alerts.len() {
            match sink.deliver(&alerts[done..]).await {
                Ok(count) => {
                    job.is_well();
                    (done, place.now.delivered) = (done + count, place.now.delivered + count as u64);
                    place.now.cursor = Some(Cursor { count: items[done - 1].0, ..next });
                    place.save_after(SAVE_EVERY).await?;
                }
                Err(failure) => {
                    place.save_after(Duration::ZERO).await?;
                    job.back_off(failure).await;
                }
            }
        }
        if frontier >= place.now.position {
            (place.now.cursor, place.now.position) = (Some(next), frontier);
        }
        job.is_well();
        place.save_after(if place.has_unsaved_alerts() { SAVE_EVERY } else { SAVE_IDLE_EVERY }).await?;
    }
}

struct Place<'a> {
    job: &'a Job,
    now: Delivery,
    saved: Delivery,
    saved_at: Instant,
}

impl<'a> Place<'a> {
    async fn load(job: &'a Job, sink: &Sink) -> Result<Self> {
        let catalog = job.dispatchers.call(&Latest { tables: vec![Table::Delivery] }).await?;
        let row = catalog
            .get(&sink.name)
            .filter(|row: &&Delivery| row.created == sink.created)
            .ok_or("its place is not known yet")?;
        Ok(Self { job, now: row.clone(), saved: row.clone(), saved_at: Instant::now() })
    }

    fn has_unsaved_alerts(&self) -> bool {
        self.now.delivered > self.saved.delivered
    }

    async fn read(&self, skips_gaps: bool) -> Result<AlertPage> {
        let member = &self.job.member;
        let cursor = self.now.cursor.filter(|cursor| Some(cursor.system) == member.system());
        let (from, sink) =
            (cursor.map_or(Start::Position(self.now.position), Start::After), Some(self.now.sink.clone()));
        let mut request = ReadAlerts { from, sink, ..ReadAlerts::default() };
        loop {
            match member.caller().call(member.beacon().address, &request).await {
                Err(refusal) if refusal.cause == Cause::Gone && skips_gaps => {
                    tracing::error!("the sink `{}` skips alerts that have expired", self.now.sink);
                    request.from = Start::Oldest;
                }
                Err(refusal) if refusal.cause == Cause::Gone => {
                    return Err("alerts have expired before they were delivered; set `on_gap = 'skip'` to go on".into());
                }
                answer => return Ok(answer?),
            }
        }
    }

    async fn save_after(&mut self, pause: Duration) -> Result<()> {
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
