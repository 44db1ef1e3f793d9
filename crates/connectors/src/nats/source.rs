//! Reads a JetStream stream. It is one partition, and a message's sequence is its offset.

use std::collections::BTreeMap;
use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, PullConsumer, pull};
use async_nats::jetstream::stream::{State, Stream};
use async_trait::async_trait;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use tokio::time::timeout;

use super::client::connect;
use crate::connector::{Message, News, PORTION_BYTES, PORTION_MESSAGES, Source};
use crate::failure::Result;
use crate::options::Options;

/// After this long without a message, it asks the server whether all is well.
const QUIET: Duration = Duration::from_secs(1);
/// The server removes a consumer that nobody has read for this long.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);

pub fn open(options: &Options) -> BoxFuture<'_, Result<Box<dyn Source>>> {
    Box::pin(async { Ok(Box::new(Reader::connect(options).await?) as _) })
}

struct Reader {
    name: String,
    stream: Stream,
    created: i64,
    subject: String,
    reading: Option<(PullConsumer, pull::Stream)>,
    /// The next sequence of the stream, and how many messages the consumer has given.
    next: u64,
    received: u64,
    /// `received` when it last waited in vain although the server had more.
    stalled_at: Option<u64>,
}

impl Reader {
    async fn connect(options: &Options) -> Result<Self> {
        let (name, subject) =
            (options.get("stream").unwrap_or_default(), options.get("subject").unwrap_or_default().into());
        let stream = connect(options)
            .await?
            .get_stream(name)
            .await
            .map_err(|cause| format!("cannot open the stream `{name}`: {cause}"))?;
        Ok(Self {
            name: name.into(),
            created: stream.cached_info().created.unix_timestamp(),
            stream,
            subject,
            reading: None,
            next: 0,
            received: 0,
            stalled_at: None,
        })
    }
}

/// A stream that has never had a message says that its first is 0.
fn extent(state: &State) -> (u64, u64) {
    (state.first_sequence.max(1), state.last_sequence + 1)
}

#[async_trait]
impl Source for Reader {
    fn name(&self) -> &str {
        &self.name
    }

    fn extents(&self) -> BTreeMap<i32, (u64, u64)> {
        [(0, extent(&self.stream.cached_info().state))].into()
    }

    fn created(&self) -> Option<i64> {
        Some(self.created)
    }

    /// Nothing is acknowledged, and the consumer is ours alone. One that has lost a message is given up.
    async fn begin(&mut self, offsets: &BTreeMap<i32, u64>) -> Result<()> {
        self.next = offsets[&0];
        let config = pull::Config {
            deliver_policy: DeliverPolicy::ByStartSequence { start_sequence: self.next },
            ack_policy: AckPolicy::None,
            filter_subject: self.subject.clone(),
            inactive_threshold: ABANDONED_AFTER,
            ..Default::default()
        };
        let consumer =
            self.stream.create_consumer(config).await.map_err(|cause| format!("cannot read the stream: {cause}"))?;
        let messages = consumer.stream().max_messages_per_batch(PORTION_MESSAGES).expires(5 * QUIET).messages().await?;
        self.reading = Some((consumer, messages));
        Ok(())
    }

    async fn next(&mut self, _: &[i32]) -> Result<Vec<(i32, News)>> {
        let (consumer, messages) = self.reading.as_mut().ok_or("it has not begun")?;
        let (mut news, mut bytes, mut jumps) = (Vec::new(), 0, Vec::new());
        let mut arrival = timeout(QUIET, messages.next()).await.ok();
        while let Some(message) = arrival {
            let message = message.ok_or("the server has ended the subscription")??;
            let info = message.info()?;
            self.received += 1;
            if info.consumer_sequence != self.received {
                return Err("a message was lost on its way from the server".into());
            }
            jumps.extend((info.stream_sequence > self.next).then_some((news.len(), self.next, info.stream_sequence)));
            (self.next, bytes) = (info.stream_sequence + 1, bytes + message.payload.len());
            news.push((0, News::Message(Message { offset: info.stream_sequence, body: message.payload.clone() })));
            if news.len() >= PORTION_MESSAGES || bytes >= PORTION_BYTES {
                break;
            }
            arrival = messages.next().now_or_never();
        }
        if news.is_empty() {
            // In this order, all before `end` is of other subjects, or deleted.
            let (first, end) = extent(&self.stream.info().await?.state);
            let info = consumer.info().await?;
            if info.delivered.consumer_sequence == self.received && info.num_pending == 0 {
                let has_expired = first > self.next && self.subject.is_empty();
                news.extend(has_expired.then_some((0, News::Gap { from: self.next, to: first })));
                self.next = self.next.max(end);
                news.push((0, News::End(self.next)));
            } else if self.stalled_at.replace(self.received) == Some(self.received) {
                return Err("messages were lost on their way from the server".into());
            }
        } else if !jumps.is_empty() {
            // Other subjects and deleted messages leave holes too, but only expiry leaves one before the first.
            let (first, _) = extent(&self.stream.info().await?.state);
            let expired = jumps.into_iter().rev().filter(|&(_, _, to)| to <= first);
            expired.for_each(|(at, from, to)| news.insert(at, (0, News::Gap { from, to })));
        }
        Ok(news)
    }

    fn trouble(&self) -> Option<String> {
        None
    }
}
