//! NATS JetStream, in both directions. A stream there is one partition, and a message's sequence is its offset.

use std::collections::BTreeMap;
use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, PullConsumer, pull};
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::stream::{State, Stream};
use async_nats::jetstream::{self, Context};
use async_nats::{ConnectOptions, ServerAddr};
use async_trait::async_trait;
use epzilla_definitions::Connector;
use futures::{FutureExt, StreamExt};
use tokio::time::timeout;

use crate::sink::{Alert, Outlet};
use crate::source::{Inlet, Message, News, PORTION_BYTES, PORTION_MESSAGES};
use crate::{Result, secret};

/// After this long without a message, it asks the server whether all is well.
const QUIET: Duration = Duration::from_secs(1);
/// The server removes a consumer that nobody has read for this long.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);

async fn connect(connector: &Connector) -> Result<Context> {
    crate::prepare_tls();
    let urls = secret::get(connector, "url")?.unwrap_or_default();
    let servers = urls
        .split(',')
        .map(str::parse)
        .collect::<std::io::Result<Vec<ServerAddr>>>()
        .map_err(|_| "its URL is not valid")?;
    let mut options = ConnectOptions::new().name("epzilla");
    if let Some(creds) = secret::get(connector, "creds")? {
        options = options.credentials(&creds).map_err(|_| "`creds_env` does not hold the content of a .creds file")?;
    } else if let Some(token) = secret::get(connector, "token")? {
        options = options.token(token);
    } else if let Some((user, password)) = secret::login(connector)? {
        options = options.user_and_password(user, password);
    } else if let Some(server) = servers.first()
        && let Some((user, password)) = server.username().zip(server.password())
    {
        options = options.user_and_password(user.into(), password.into());
    }
    Ok(jetstream::new(options.connect(servers).await.map_err(|cause| format!("cannot connect to NATS: {cause}"))?))
}

pub struct Publisher {
    context: Context,
    subject: String,
}

impl Publisher {
    pub async fn connect(connector: &Connector) -> Result<Self> {
        Ok(Self { context: connect(connector).await?, subject: connector.get("subject").unwrap_or_default().into() })
    }
}

#[async_trait]
impl Outlet for Publisher {
    /// One at a time, since a later one could be stored while an earlier one fails.
    async fn deliver(&mut self, alerts: &[Alert]) -> Result<usize> {
        let message = PublishMessage::build().message_id(&alerts[0].id).payload(alerts[0].json.clone());
        let stored = async { self.context.send_publish(self.subject.clone(), message).await?.await }.await;
        Ok(stored.map(|_| 1).map_err(|cause| format!("cannot publish to `{}`: {cause}", self.subject))?)
    }
}

pub struct Reader {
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
    pub async fn connect(connector: &Connector) -> Result<Self> {
        let (name, subject) =
            (connector.get("stream").unwrap_or_default(), connector.get("subject").unwrap_or_default().into());
        let stream = connect(connector)
            .await?
            .get_stream(name)
            .await
            .map_err(|cause| format!("cannot open the stream `{name}`: {cause}"))?;
        Ok(Self {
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
impl Inlet for Reader {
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
            arrival = (news.len() < PORTION_MESSAGES && bytes < PORTION_BYTES)
                .then(|| messages.next().now_or_never())
                .flatten();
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
