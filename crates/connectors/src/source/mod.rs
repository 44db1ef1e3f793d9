//! Reads a broker into a stream. Each batch goes into the log together with the offsets after it.
//!
//! The broker keeps no place for us. After any failure, reading starts again from the offsets in the log.

mod merge;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use epzilla_catalog::Input;
use epzilla_common::ProducerId;
use epzilla_common::rpc::Cause;
use epzilla_protocol::connectors::{Bookmark, GetOffsets, Offsets};
use epzilla_protocol::ingest::{Payload, Submit, Submitted};
use merge::Merge;
use tokio::time::Instant;

use crate::connector::{News, Source};
use crate::failure::Result;
use crate::options::Options;
use crate::registry;
use crate::supervisor::Job;

const PARTITION_TIMEOUT: Duration = Duration::from_secs(5);

pub async fn read(job: Job, input: Input) -> Result<Infallible> {
    let options = Options(epzilla_definitions::source_options(&input).ok_or("its definition does not load")?);
    let mut stored = job.dispatchers.call(&GetOffsets { stream: input.name.clone() }).await?;
    let (connector, mut source) = registry::open_source(&options).await?;
    let origin = format!("{connector}:{}", source.name());
    let (offsets, gaps) =
        resume(Some(&stored).filter(|it| it.origin == origin), &*source, options.says("start", "latest"));
    let timeout = options.duration("partition_timeout").unwrap_or(PARTITION_TIMEOUT);
    let mut merge =
        Merge::new(epzilla_definitions::schema(&input)?, &origin, &offsets, timeout, options.says("on_gap", "skip"));
    merge.take(gaps, Instant::now())?;
    source.begin(&offsets).await?;
    let (host, mut sequence, mut checked) = (job.member.host(), 0, None);
    let producer = ProducerId(host.random_id());
    loop {
        let (batch, malformed, next) = merge.release(Instant::now());
        let offsets = Offsets { origin: origin.clone(), created: source.created(), next };
        if offsets == stored && malformed.is_empty() {
            source.trouble().map_or_else(|| job.is_well(), |trouble| _ = job.report(&trouble));
            if let Some(time) = checked.filter(|_| merge.is_at_end() && source.trouble().is_none())
                && source.confirms_end(&stored.next).await
            {
                job.was_at_end(time);
            }
            // The broker's answer may be as old as the question.
            checked = Some(host.now());
            let news = source.next(&merge.full()).await?;
            if !news.is_empty() {
                merge = host.work(move || merge.take(news, Instant::now()).map(|()| merge)).await?;
            }
            continue;
        }
        let payload = Payload::decoded(&input, &batch, malformed);
        let bookmark = Some(Bookmark { follows: stored.digest(), offsets: offsets.clone() });
        let (target, source) = (input.name.clone(), origin.clone());
        match job
            .dispatchers
            .call(&Submit { producer, sequence, target, source, replace: false, backfill: false, payload, bookmark })
            .await
        {
            Ok(Submitted::Taken { .. }) => (stored, sequence) = (offsets, sequence + 1),
            Ok(Submitted::Refused(why)) => return Err(why.into()),
            Err(refusal) if refusal.cause == Cause::Gone => return Err("it starts again after a long silence".into()),
            Err(refusal) => return Err(refusal.into()),
        }
    }
}

/// Where each partition goes on, and the gaps on the way there. A partition that is new to us is read from its start.
fn resume(
    stored: Option<&Offsets>,
    source: &dyn Source,
    starts_at_end: bool,
) -> (BTreeMap<i32, u64>, Vec<(i32, News)>) {
    let (mut gaps, is_the_same) = (Vec::new(), stored.is_some_and(|stored| stored.created == source.created()));
    let start =
        |(&partition, &(first, end)): (&i32, &(u64, u64))| match stored.map(|stored| stored.next.get(&partition)) {
            Some(Some(&next)) if is_the_same && (first..=end).contains(&next) => (partition, next),
            Some(Some(&from)) => {
                gaps.push((partition, News::Gap { from, to: first }));
                (partition, first)
            }
            None if starts_at_end => (partition, end),
            _ => (partition, first),
        };
    (source.extents().iter().map(start).collect(), gaps)
}
