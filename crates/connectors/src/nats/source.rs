//! Reads a JetStream stream. It is one partition, a message's sequence is its offset, and its time is its mark.

use std::time::Duration;

use async_nats::datetime::DateTime;
use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, PullConsumer, pull};
use async_nats::jetstream::stream::{Info, State, Stream};
use async_trait::async_trait;
use epzilla_common::host::Host;
use epzilla_model::{SECOND, Time};
use epzilla_protocol::connectors::Offsets;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use tokio::time::timeout;

use super::client::connect;
use crate::connector::{Beginning, Message, News, PORTION_BYTES, PORTION_MESSAGES, Source};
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
    host: Host,
    stream: Stream,
    subject: String,
    starts_at_end: bool,
    /// Of one pull. The largest message must fit.
    most_bytes: usize,
    reading: Option<(PullConsumer, pull::Stream)>,
    /// The next sequence of the stream, and how many messages the consumer has given.
    next: u64,
    received: u64,
    /// `received` when it last waited in vain although the server had more.
    stalled_at: Option<u64>,
    /// No unread message is older.
    read_until: Time,
}

impl Reader {
    async fn connect(options: &Options) -> Result<Self> {
        let (context, name) = (connect(options).await?, options.get("stream").unwrap_or_default());
        let stream =
            context.get_stream(name).await.map_err(|cause| format!("cannot open the stream `{name}`: {cause}"))?;
        Ok(Self {
            host: Host::os(),
            stream,
            subject: options.get("subject").unwrap_or_default().into(),
            starts_at_end: options.says("start", "latest"),
            most_bytes: 2 * PORTION_BYTES.max(context.client().max_payload()),
            reading: None,
            next: 0,
            received: 0,
            stalled_at: None,
            read_until: Time::START,
        })
    }

    /// Whether unread messages that are gone from the start of the stream may have expired. With a limit for each
    /// subject and no other limit reached, later messages have taken their place, as the stream's owner wants.
    fn may_have_expired(&self) -> bool {
        let Info { config, state, .. } = self.stream.cached_info();
        let is_reached = |limit: i64, used: u64| limit > 0 && used >= limit as u64;
        let oldest = self.host.now().plus(-(config.max_age.as_micros() as i64));
        config.max_messages_per_subject <= 0
            || is_reached(config.max_messages, state.messages)
            || is_reached(config.max_bytes, 2 * state.bytes)
            || !config.max_age.is_zero() && self.read_until < oldest
    }
}

/// A stream that has never had a message says that its first is 0.
fn extent(state: &State) -> (u64, u64) {
    (state.first_sequence.max(1), state.last_sequence + 1)
}

fn time(moment: DateTime) -> Time {
    Time((moment.unix_timestamp_nanos() / 1_000) as i64)
}

fn mark(moment: DateTime) -> Option<u64> {
    time(moment).0.try_into().ok()
}

/// NATS 2.9 also gives a stream a new `created` when it has been edited and the server restarts. But only another stream
/// can have a message under a sequence that has been read, which is newer than the last that was read.
fn is_created_anew(stored: &Offsets, Info { created, state, .. }: &Info) -> bool {
    let newest_read = stored.mark.map_or(time(*created).plus(-SECOND), |mark| Time(mark as i64));
    stored.created != Some(created.unix_timestamp())
        && stored.next.get(&0).is_some_and(|next| state.first_sequence < *next)
        && time(state.first_timestamp) > newest_read
}

#[async_trait]
impl Source for Reader {
    /// Nothing is acknowledged, and the consumer is ours alone. One that has lost a message is given up.
    async fn begin(&mut self, stored: &Offsets, _: i64) -> Result<Beginning> {
        self.read_until = stored.mark.map_or(Time::START, |mark| Time(mark as i64));
        let info = self.stream.cached_info();
        let (origin, (first, end)) = (format!("nats:{}", info.config.name), extent(&info.state));
        let (extents, is_anew) = ([(0, (first, end))].into(), is_created_anew(stored, info));
        let mut beginning = Beginning::resume(origin, stored, &extents, self.starts_at_end, is_anew);
        if !self.may_have_expired() {
            beginning.news.retain(|(_, news)| !matches!(news, News::Gap { from, to } if from < to));
        }
        self.next = beginning.offsets.next[&0];
        beginning.offsets.created = Some(info.created.unix_timestamp());
        if self.next == end {
            beginning.offsets.mark = mark(info.state.last_timestamp).max(beginning.offsets.mark);
        }
        let config = pull::Config {
            deliver_policy: DeliverPolicy::ByStartSequence { start_sequence: self.next },
            ack_policy: AckPolicy::None,
            filter_subject: self.subject.clone(),
            inactive_threshold: ABANDONED_AFTER,
            ..Default::default()
        };
        let consumer =
            self.stream.create_consumer(config).await.map_err(|cause| format!("cannot read the stream: {cause}"))?;
        let pulls = consumer.stream().max_messages_per_batch(PORTION_MESSAGES).max_bytes_per_batch(self.most_bytes);
        let messages = pulls.expires(5 * QUIET).messages().await?;
        self.reading = Some((consumer, messages));
        Ok(beginning)
    }

    async fn next(&mut self, _: &[i32]) -> Result<Vec<(i32, News)>> {
        let (consumer, messages) = self.reading.as_mut().ok_or("it has not begun")?;
        let (mut news, mut bytes, mut jumps, mut read_until) = (Vec::new(), 0, Vec::new(), self.read_until);
        let mut arrival = timeout(QUIET, messages.next()).await.ok();
        while let Some(message) = arrival {
            let message = message.ok_or("the server has ended the subscription")??;
            let info = message.info()?;
            self.received += 1;
            if info.consumer_sequence != self.received {
                return Err("a message was lost on its way from the server".into());
            }
            jumps.extend((info.stream_sequence > self.next).then_some((news.len(), self.next, info.stream_sequence)));
            (self.next, bytes, read_until) = (info.stream_sequence + 1, bytes + message.length, time(info.published));
            let headers = message.headers.iter().flat_map(|headers| headers.iter());
            let message = Message {
                offset: info.stream_sequence,
                mark: mark(info.published),
                body: Some(message.payload.clone()),
                key: None,
                topic: Some(message.subject.to_string()),
                headers: headers
                    .filter_map(|(name, all)| Some((name.to_string(), all.last()?.to_string().into())))
                    .collect(),
                time: Some(read_until),
            };
            news.push((0, News::Message(message)));
            if news.len() >= PORTION_MESSAGES || bytes >= PORTION_BYTES {
                break;
            }
            arrival = messages.next().now_or_never();
        }
        if news.is_empty() {
            // In this order, all before `end` is of other subjects, or deleted.
            let (asked, state) = (self.host.now(), self.stream.info().await?.state.clone());
            let ((first, end), info) = (extent(&state), consumer.info().await?);
            if info.delivered.consumer_sequence == self.received && info.num_pending == 0 {
                let has_expired = first > self.next && self.subject.is_empty() && self.may_have_expired();
                news.extend(has_expired.then_some((0, News::Gap { from: self.next, to: first })));
                (self.next, read_until) = (self.next.max(end), asked);
                news.push((0, News::Passed { next: self.next, mark: mark(state.last_timestamp), is_end: true }));
            } else if self.stalled_at.replace(self.received) == Some(self.received) {
                return Err("messages were lost on their way from the server".into());
            }
        } else if !jumps.is_empty() {
            // Other subjects and deleted messages leave holes too, but not before the first.
            let (first, _) = extent(&self.stream.info().await?.state);
            let expired = jumps.into_iter().rev().filter(|&(_, _, to)| to <= first && self.may_have_expired());
            expired.for_each(|(at, from, to)| news.insert(at, (0, News::Gap { from, to })));
        }
        self.read_until = read_until;
        Ok(news)
    }
}
