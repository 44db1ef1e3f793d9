//! Reads a source into a stream or table. Each batch goes into the log together with the offsets after it.
//!
//! After any failure, reading starts again from the offsets in the log. A broker is told of them only afterwards.

mod merge;
mod portion;

use std::convert::Infallible;
use std::time::Duration;

use epzilla_catalog::Input;
use epzilla_common::ProducerId;
use epzilla_common::rpc::Cause;
use epzilla_model::Digest;
use epzilla_protocol::connectors::{Bookmark, GetOffsets};
use epzilla_protocol::ingest::{Submit, Submitted};
use merge::Merge;
use tokio::time::Instant;

use crate::connector::Beginning;
use crate::decode::Decoder;
use crate::failure::Result;
use crate::options::Options;
use crate::registry;
use crate::supervisor::Job;

const PARTITION_TIMEOUT: Duration = Duration::from_secs(5);

pub async fn read(job: Job, input: Input) -> Result<Infallible> {
    let options = Options(epzilla_definitions::source_options(&input).ok_or("its definition does not load")?);
    let (kind, schema, host) = (registry::source(&options)?, epzilla_definitions::schema(&input)?, job.member.host());
    let mut stored = job.dispatchers.call(&GetOffsets { stream: input.name.clone() }).await?;
    let mut decoder = Decoder::new(schema.clone(), &options, kind)?;
    let mut source = (kind.open)(&options).await?;
    let identity = Digest::of(&(job.member.system(), input.name.folded(), input.created)).0[0] as i64;
    let Beginning { offsets, mut news } = source.begin(&stored, identity).await?;
    decoder.origin.clone_from(&offsets.origin);
    // Without event time, no partition has to wait for another.
    let timeout = schema.watermark().map(|_| options.duration("partition_timeout").unwrap_or(PARTITION_TIMEOUT));
    let mut merge = Merge::new(offsets, timeout, options.says("on_gap", "skip"));
    let (mut producer, mut checked) = (Producer { id: ProducerId(host.random_id()), sequence: 0 }, None);
    loop {
        if !news.is_empty() {
            decoder.fetch_schemas(&news).await?;
            let work = move || merge.take(decoder.decode(news)?, Instant::now()).map(|()| (merge, decoder));
            ((merge, decoder), news) = (host.work(work).await?, Vec::new());
        }
        let (portion, offsets) = merge.release(Instant::now());
        if portion.is_empty() && (kind.listens || offsets == stored) {
            source.trouble().map_or_else(|| job.is_well(), |trouble| _ = job.report(&trouble));
            if let Some(time) = checked.filter(|_| merge.is_at_end() && (kind.listens || source.trouble().is_none()))
                && source.confirms_end(&offsets.next).await
            {
                job.was_at_end(time);
            }
            // The broker's answer may be as old as the question.
            checked = Some(host.now());
            news = source.next(&merge.full()).await?;
            continue;
        }
        let bookmark = (!kind.listens).then(|| Bookmark { follows: stored.digest(), offsets: offsets.clone() });
        producer.submit(&job, Submit { bookmark, ..portion.into_submit(&input, &decoder) }).await?;
        source.acknowledge(&offsets.next).await?;
        stored = offsets;
    }
}

struct Producer {
    id: ProducerId,
    sequence: u64,
}

impl Producer {
    async fn submit(&mut self, job: &Job, mut submit: Submit) -> Result<()> {
        loop {
            (submit.producer, submit.sequence) = (self.id, self.sequence);
            match job.dispatchers.call(&submit).await {
                Ok(Submitted::Taken { .. }) => {
                    self.sequence += 1;
                    return Ok(());
                }
                Ok(Submitted::Refused(why)) => return Err(why.into()),
                // It has been forgotten after a long silence.
                Err(refusal) if matches!(refusal.cause, Cause::Gone | Cause::Conflict) && self.sequence > 0 => {
                    *self = Self { id: ProducerId(job.member.host().random_id()), sequence: 0 };
                }
                Err(refusal) => return Err(refusal.into()),
            }
        }
    }
}
