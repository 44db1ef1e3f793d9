//! Reads topics in a lasting session, and acknowledges each message once it is durable.
//!
//! So the broker keeps what a failover interrupts, and sends it again, in order and marked as a duplicate. Some of that
//! may be in the log already, with only its acknowledgement lost. MQTT has no offsets, but the log has the *mark* of the
//! last message: a hash of its packet id, topic and content. If that is among the duplicates, they are dropped up to
//! there. If it is not, it has been acknowledged, and so has every one before it.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use async_trait::async_trait;
use epzilla_common::host::Host;
use epzilla_model::{Digest, words};
use epzilla_protocol::connectors::Offsets;
use futures::FutureExt;
use futures::future::BoxFuture;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{
    ConnectProperties, Filter, Packet, PingReq, PubAck, Publish, RetainForwardRule, Subscribe, SubscribeReasonCode,
    Unsubscribe,
};
use tokio::time::{Instant, timeout};

use super::client::{Broker, Line};
use crate::connector::{Beginning, Message, News, PORTION_BYTES, PORTION_MESSAGES, Source};
use crate::failure::Result;
use crate::options::Options;

const ORIGIN: &str = "mqtt:";
/// How long the broker keeps the session of a reader that is away.
const SESSION_SECONDS: u32 = 7 * 24 * 60 * 60;
/// The messages that may be unacknowledged. Brokers queue only a few beyond these, and drop the rest.
const RECEIVE_MAXIMUM: u16 = 32_768;
/// After this long without a message, it asks the broker whether it is still there.
const QUIET: Duration = Duration::from_millis(500);
/// Of the duplicates that wait for the mark.
const MOST_HELD_BYTES: usize = 256 << 20;

pub fn open(options: &Options) -> BoxFuture<'_, Result<Box<dyn Source>>> {
    Box::pin(async {
        Ok(Box::new(Reader {
            broker: Broker::new(options)?,
            host: Host::os(),
            filters: words::list(options.get("topic").unwrap_or_default()).map(Into::into).collect(),
            client_id: options.get("client_id").map(Into::into),
            takes_retained: !options.says("start", "latest"),
            line: None,
            pinged: Instant::now(),
            next: 0,
            unacknowledged: VecDeque::new(),
        }) as _)
    })
}

struct Reader {
    broker: Broker,
    host: Host,
    filters: Vec<String>,
    client_id: Option<String>,
    takes_retained: bool,
    line: Option<Line>,
    pinged: Instant,
    /// Its own count of the messages stands for their offsets.
    next: u64,
    /// Each offset with its packet id.
    unacknowledged: VecDeque<(u64, u16)>,
}

/// Only a message that is acknowledged can come again.
fn mark(publish: &Publish) -> Option<u64> {
    let hash = || Digest::of_bytes(&publish.topic).and(Digest::of_bytes(&publish.payload)).nth(publish.pkid.into());
    (publish.qos != QoS::AtMostOnce).then(|| hash().0[0])
}

fn acknowledgement(pkid: u16) -> Packet {
    Packet::PubAck(PubAck::new(pkid, None))
}

impl Reader {
    fn news(&mut self, publish: Publish) -> (i32, News) {
        let (offset, mark) = (self.next, mark(&publish));
        self.next += 1;
        self.unacknowledged.extend(mark.map(|_| (offset, publish.pkid)));
        let headers = publish.properties.into_iter().flat_map(|properties| properties.user_properties);
        let message = Message {
            offset,
            mark,
            body: Some(publish.payload),
            key: None,
            topic: Some(String::from_utf8_lossy(&publish.topic).into_owned()),
            headers: headers.map(|(name, value)| (name, value.into())).collect(),
            time: Some(self.host.now()),
        };
        (0, News::Message(message))
    }

    /// Gives the messages that come meanwhile, without those that the log has.
    async fn subscribe(&mut self, line: &mut Line, stored: &Offsets) -> Result<Vec<Publish>> {
        let retain_forward_rule =
            if self.takes_retained { RetainForwardRule::OnNewSubscribe } else { RetainForwardRule::Never };
        let filter = |path: &String| Filter {
            retain_forward_rule: retain_forward_rule.clone(),
            ..Filter::new(path, QoS::AtLeastOnce)
        };
        let mut packets = vec![Packet::Subscribe(Subscribe {
            pkid: 1,
            ..Subscribe::new_many(self.filters.iter().map(filter), None)
        })];
        let earlier = words::list(stored.origin.strip_prefix(ORIGIN).unwrap_or_default()).map(String::from);
        let filters = Vec::from_iter(earlier.filter(|filter| !self.filters.contains(filter)));
        if !filters.is_empty() {
            packets.push(Packet::Unsubscribe(Unsubscribe { pkid: 2, filters, properties: None }));
        }
        line.send(packets).await?;
        let (mut held, mut bytes, mut sought, mut is_subscribed) = (Vec::<Publish>::new(), 0, stored.mark, false);
        while !is_subscribed || sought.is_some() && bytes < MOST_HELD_BYTES {
            let packet = match is_subscribed {
                true if let Ok(packet) = timeout(QUIET, line.next()).await => packet?,
                // The answer to a ping comes after all that the broker has sent, however slow the link is.
                true => line.send([Packet::PingReq(PingReq)]).await.and(line.answer().await)?,
                false => line.answer().await?,
            };
            match packet {
                Packet::Publish(publish) if publish.dup && sought.is_some() && mark(&publish) == sought => {
                    let repeats = held.extract_if(.., |earlier| earlier.dup).chain([publish]);
                    line.send(Vec::from_iter(repeats.map(|repeat| acknowledgement(repeat.pkid)))).await?;
                    sought = None;
                }
                Packet::Publish(publish) => {
                    sought = sought.filter(|_| publish.dup || publish.qos == QoS::AtMostOnce);
                    bytes += size_of::<Publish>() + publish.payload.len();
                    held.push(publish);
                }
                Packet::SubAck(answer) => {
                    let mut codes = self.filters.iter().zip(answer.return_codes);
                    if let Some((filter, code)) =
                        codes.find(|(_, code)| *code != SubscribeReasonCode::Success(QoS::AtLeastOnce))
                    {
                        return Err(format!(
                            "the MQTT broker does not give `{filter}` with QoS 1, and answers {code:?}"
                        )
                        .into());
                    }
                    is_subscribed = true;
                }
                Packet::PingResp(_) => sought = None,
                _ => {}
            }
        }
        Ok(held)
    }
}

#[async_trait]
impl Source for Reader {
    async fn begin(&mut self, stored: &Offsets, identity: i64) -> Result<Beginning> {
        let (blank, is_known) = (Offsets::default(), stored.origin.starts_with(ORIGIN));
        let stored = if is_known { stored } else { &blank };
        // It is stored, so that a restored system goes on with the session. Every broker takes 23 letters and digits.
        let session = stored.created.unwrap_or(identity);
        let client_id = self.client_id.clone().unwrap_or(format!("epzilla{session:016x}"));
        let properties = ConnectProperties {
            session_expiry_interval: Some(SESSION_SECONDS),
            receive_maximum: Some(RECEIVE_MAXIMUM),
            ..ConnectProperties::new()
        };
        let (mut line, answer) = self.broker.connect(&client_id, properties).await?;
        let held = self.subscribe(&mut line, stored).await?;
        (self.line, self.next) = (Some(line), stored.next.get(&0).copied().unwrap_or(1));
        let origin = format!("{ORIGIN}{}", self.filters.join(","));
        let is_lost = is_known && !answer.session_present;
        let session_lost = if is_lost { Some(self.host.now()) } else { stored.session_lost };
        let next = [(0, self.next)].into();
        let offsets = Offsets { origin, created: Some(session), next, session_lost, ..stored.clone() };
        let why = "the MQTT broker has lost the session, and with it what was published while it was not read".into();
        let loss = is_lost.then_some((0, News::Mishap { why, record: String::new() }));
        Ok(Beginning { offsets, news: loss.into_iter().chain(held.into_iter().map(|it| self.news(it))).collect() })
    }

    async fn next(&mut self, _: &[i32]) -> Result<Vec<(i32, News)>> {
        let line = self.line.as_mut().ok_or("it has not begun")?;
        let mut arrival = timeout(QUIET, line.next()).await.ok();
        if arrival.is_none() || self.pinged.elapsed() >= line.keep_alive / 3 {
            line.send([Packet::PingReq(PingReq)]).await?;
            self.pinged = Instant::now();
        }
        if arrival.is_none() {
            arrival = Some(line.answer().await);
        }
        let (mut published, mut bytes, mut is_at_end) = (Vec::new(), 0, false);
        while let Some(packet) = arrival {
            is_at_end = matches!(packet, Ok(Packet::PingResp(_)));
            if let Packet::Publish(publish) = packet? {
                bytes += publish.payload.len();
                published.push(publish);
            }
            let has_room = published.len() < PORTION_MESSAGES && bytes < PORTION_BYTES;
            arrival = if has_room { tokio::task::unconstrained(line.next()).now_or_never() } else { None };
        }
        Ok(published.into_iter().map(|it| self.news(it)).chain(is_at_end.then_some((0, News::END))).collect())
    }

    async fn acknowledge(&mut self, offsets: &BTreeMap<i32, u64>) -> Result<()> {
        let durable = self.unacknowledged.partition_point(|(offset, _)| *offset < offsets[&0]);
        let packets = Vec::from_iter(self.unacknowledged.drain(..durable).map(|(_, pkid)| acknowledgement(pkid)));
        self.line.as_mut().ok_or("it has not begun")?.send(packets).await
    }
}
