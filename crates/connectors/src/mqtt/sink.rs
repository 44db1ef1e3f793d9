//! Publishes alerts to a topic, in order, each with its id as a user property.

use async_trait::async_trait;
use epzilla_common::host::Host;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{ConnAck, ConnectProperties, Packet, PubAckReason, Publish, PublishProperties};
use tokio::time::Instant;

use super::client::{Broker, Line};
use crate::connector::Sink;
use crate::failure::{Failure, Result};
use crate::options::Options;
use crate::sink::Outgoing;

pub fn open(options: &Options) -> BoxFuture<'_, Result<Box<dyn Sink>>> {
    Box::pin(async {
        let (broker, topic) = (Broker::new(options)?, options.get("topic").unwrap_or_default().into());
        let client_id = format!("epzilla{:016x}", Host::os().random());
        Ok(Box::new(Publisher { broker, client_id, topic, idle: Mutex::default() }) as _)
    })
}

struct Publisher {
    broker: Broker,
    client_id: String,
    topic: String,
    /// With since when. It sends no pings, and so does not use a connection that the broker may have given up.
    idle: Mutex<Option<(Instant, (Line, ConnAck))>>,
}

impl Publisher {
    fn packet(&self, alert: &Outgoing, pkid: u16) -> Packet {
        let user_properties = vec![("id".into(), alert.delivery_id())];
        let properties =
            PublishProperties { content_type: Some("application/json".into()), user_properties, ..Default::default() };
        Packet::Publish(Publish {
            pkid,
            ..Publish::new(&self.topic, QoS::AtLeastOnce, alert.json.clone(), Some(properties))
        })
    }
}

#[async_trait]
impl Sink for Publisher {
    async fn deliver(&self, alerts: &[Outgoing]) -> Result<usize> {
        let idle = self.idle.lock().take().filter(|(since, (line, _))| since.elapsed() < line.keep_alive / 2);
        let (mut line, terms) = match idle {
            Some((_, connected)) => connected,
            None => self.broker.connect(&self.client_id, ConnectProperties::new()).await?,
        };
        let limits = terms.properties.as_ref();
        let most_packets = limits.and_then(|it| it.receive_max).unwrap_or(u16::MAX);
        let most_bytes = limits.and_then(|it| it.max_packet_size).map_or(usize::MAX, |bytes| bytes as usize);
        let packets = alerts.iter().zip(1..=most_packets).map(|(alert, pkid)| self.packet(alert, pkid));
        let packets = Vec::from_iter(packets.take_while(|packet| packet.size() <= most_bytes));
        let count = packets.len();
        if count == 0 {
            return Err(Failure::refusal(format!("the MQTT broker takes packets of up to {most_bytes} bytes")));
        }
        line.send(packets).await?;
        // The broker acknowledges in order.
        for done in 0..count {
            let failure = match line.answer().await {
                Ok(Packet::PubAck(answer)) => match answer.reason {
                    PubAckReason::Success | PubAckReason::NoMatchingSubscribers => continue,
                    reason => Failure {
                        is_refusal: reason == PubAckReason::PayloadFormatInvalid,
                        ..format!("the MQTT broker answers {reason:?} to `{}`", self.topic).into()
                    },
                },
                Ok(_) => "the MQTT broker sends what it was not asked for".into(),
                Err(failure) => failure,
            };
            return if done > 0 { Ok(done) } else { Err(failure) };
        }
        *self.idle.lock() = Some((Instant::now(), (line, terms)));
        Ok(count)
    }
}
