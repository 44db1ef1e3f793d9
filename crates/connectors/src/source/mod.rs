//! Reads a broker into a stream. Each batch goes into the log together with the offsets after it.
//!
//! The broker keeps no place for us. After any failure, reading starts again from the offsets in the log.

mod merge;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use epzilla_catalog::Input;
use epzilla_common::ProducerId;
use epzilla_common::rpc::Cause;
use epzilla_definitions::{Connector, Link};
use epzilla_protocol::connectors::{Bookmark, GetOffsets, Offsets};
use epzilla_protocol::ingest::{Payload, Submit, Submitted};
use merge::Merge;
use tokio::time::Instant;

use crate::crew::Job;
use crate::{Result, nats};

const PARTITION_TIMEOUT: Duration = Duration::from_secs(5);
/// An inlet gives about this much at a time.
pub const PORTION_MESSAGES: usize = 4_096;
pub const PORTION_BYTES: usize = 4 << 20;

pub struct Message {
    pub offset: u64,
    pub body: Bytes,
}

pub enum News {
    Message(Message),
    /// The broker no longer has the offsets from `from` on, and goes on at `to`.
    Gap {
        from: u64,
        to: u64,
    },
    /// It has nothing more for now, and nothing for us before this offset.
    End(u64),
}

#[async_trait]
pub trait Inlet: Send {
    /// Of each partition, the oldest offset that the broker has, and the one after its last.
    fn extents(&self) -> BTreeMap<i32, (u64, u64)>;
    fn created(&self) -> Option<i64>;
    async fn begin(&mut self, offsets: &BTreeMap<i32, u64>) -> Result<()>;
    /// With the partition of each. It waits a moment at most, and reads no more of the partitions that are `full`.
    async fn next(&mut self, full: &[i32]) -> Result<Vec<(i32, News)>>;
    /// What is amiss with the broker, while the inlet itself waits for it.
    fn trouble(&self) -> Option<String>;
}

async fn open(connector: &Connector) -> Result<Box<dyn Inlet>> {
    Ok(match connector.link {
        #[cfg(feature = "kafka")]
        Link::FromKafka => Box::new(crate::kafka::Reader::connect(connector).await?),
        #[cfg(not(feature = "kafka"))]
        Link::FromKafka => return Err(crate::NO_KAFKA.into()),
        _ => Box::new(nats::Reader::connect(connector).await?),
    })
}

pub async fn read(job: Job, input: Input) -> Result<Infallible> {
    let connector = epzilla_definitions::source(&input).ok_or("its definition does not load")?;
    let origin = format!(
        "{}:{}",
        connector.link.protocol(),
        connector.get("topic").or(connector.get("stream")).unwrap_or_default()
    );
    let mut stored = job.dispatchers.call(&GetOffsets { stream: input.name.clone() }).await?;
    let mut inlet = open(&connector).await?;
    let (offsets, gaps) =
        resume(Some(&stored).filter(|it| it.origin == origin), &*inlet, connector.says("start", "latest"));
    let timeout = connector.duration("partition_timeout").unwrap_or(PARTITION_TIMEOUT);
    let mut merge =
        Merge::new(epzilla_definitions::schema(&input)?, &origin, &offsets, timeout, connector.says("on_gap", "skip"));
    merge.take(gaps, Instant::now())?;
    inlet.begin(&offsets).await?;
    let (host, mut sequence) = (job.member.host(), 0);
    let producer = ProducerId(host.random_id());
    loop {
        let (batch, malformed, next) = merge.release(Instant::now());
        let offsets = Offsets { origin: origin.clone(), created: inlet.created(), next };
        if offsets == stored && malformed.is_empty() {
            inlet.trouble().map_or_else(|| job.is_well(), |trouble| _ = job.report(&trouble));
            let news = inlet.next(&merge.full()).await?;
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
            .call(&Submit { producer, sequence, target, source, replace: false, payload, bookmark })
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
fn resume(stored: Option<&Offsets>, inlet: &dyn Inlet, starts_at_end: bool) -> (BTreeMap<i32, u64>, Vec<(i32, News)>) {
    let (mut gaps, is_the_same) = (Vec::new(), stored.is_some_and(|stored| stored.created == inlet.created()));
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
    (inlet.extents().iter().map(start).collect(), gaps)
}
