//! One connection to a broker. It is not mended when it fails: the source or sink opens another.
//!
//! The library's own client reconnects and resends by itself, which would hide the very moments at which a source has to
//! look for repeats. So only its packets are used.

use std::sync::Arc;
use std::time::Duration;

use epzilla_common::host::Connection;
use futures::{SinkExt, StreamExt};
use reqwest::Url;
use rumqttc::v5::mqttbytes::Error;
use rumqttc::v5::mqttbytes::v5::{
    Codec, ConnAck, Connect, ConnectProperties, ConnectReturnCode, DisconnectReasonCode, Login, Packet,
};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_util::codec::Framed;

use crate::failure::{Failure, Result};
use crate::options::{Options, unescape};
use crate::tls;

pub const ANSWER_WITHIN: Duration = Duration::from_secs(10);
const KEEP_ALIVE_SECONDS: u16 = 60;

pub struct Broker {
    host: String,
    port: u16,
    tls: Option<TlsConnector>,
    login: Option<Login>,
}

pub struct Line {
    packets: Framed<Box<dyn Connection>, Codec>,
    /// The broker hangs up on a client that says nothing for much longer.
    pub keep_alive: Duration,
}

impl Broker {
    pub fn new(options: &Options) -> Result<Self> {
        let url: Url = options.secret("url")?.unwrap_or_default().parse().map_err(|_| "its URL is not valid")?;
        let (port, tls) = match url.scheme() {
            "mqtt" => (1883, None),
            "mqtts" => (8883, Some(Arc::new(tls::config(options, false)?).into())),
            _ => return Err("its URL must start with mqtt:// or mqtts://".into()),
        };
        let in_url = (!url.username().is_empty())
            .then(|| (unescape(url.username()), unescape(url.password().unwrap_or_default())));
        let login = options.login()?.or(in_url).map(|(user, password)| Login::new(user, password));
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).into();
        Ok(Self { host, port: url.port().unwrap_or(port), tls, login })
    }

    pub async fn connect(&self, client_id: &str, properties: ConnectProperties) -> Result<(Line, ConnAck)> {
        let connecting = timeout(ANSWER_WITHIN, self.try_to_connect(client_id, properties)).await;
        let connected = connecting.unwrap_or_else(|_| Err("it does not answer".into()));
        connected.map_err(|failure| format!("cannot connect to the MQTT broker: {}", failure.message).into())
    }

    async fn try_to_connect(&self, client_id: &str, properties: ConnectProperties) -> Result<(Line, ConnAck)> {
        let stream = TcpStream::connect((&*self.host, self.port)).await?;
        stream.set_nodelay(true)?;
        let connection: Box<dyn Connection> = match &self.tls {
            Some(tls) => Box::new(tls.connect(self.host.clone().try_into()?, stream).await?),
            None => Box::new(stream),
        };
        // With a limit on packets, the broker would drop larger messages without a word.
        let packets = Framed::new(connection, Codec { max_incoming_size: None, max_outgoing_size: None });
        let mut line = Line { packets, keep_alive: Duration::from_secs(KEEP_ALIVE_SECONDS.into()) };
        let (keep_alive, clean_start) = (KEEP_ALIVE_SECONDS, properties.session_expiry_interval.is_none());
        let connect = Connect { keep_alive, client_id: client_id.into(), clean_start, properties: Some(properties) };
        line.send([Packet::Connect(connect, None, self.login.clone())]).await?;
        match line.next().await.map_err(|failure| format!("{}; it must speak MQTT 5", failure.message))? {
            Packet::ConnAck(answer) if answer.code == ConnectReturnCode::Success => {
                if let Some(seconds @ 1..) = answer.properties.as_ref().and_then(|it| it.server_keep_alive) {
                    line.keep_alive = Duration::from_secs(seconds.into());
                }
                Ok((line, answer))
            }
            Packet::ConnAck(answer) => Err(format!("it answers {:?}", answer.code).into()),
            _ => Err("it does not answer as one".into()),
        }
    }
}

impl Line {
    pub async fn send(&mut self, packets: impl Into<Vec<Packet>> + Send) -> Result<()> {
        let mut packets = futures::stream::iter(packets.into()).map(Ok);
        let sent = timeout(ANSWER_WITHIN, self.packets.send_all(&mut packets)).await;
        Ok(sent
            .map_err(|_| "the MQTT broker takes nothing")?
            .map_err(|cause| format!("the connection is lost: {cause}"))?)
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> Result<Packet> {
        let too_large = || Err(Failure::refusal("the MQTT broker says that the message is too large"));
        match self.packets.next().await {
            Some(Ok(Packet::Disconnect(it))) if it.reason_code == DisconnectReasonCode::PacketTooLarge => too_large(),
            // mosquitto gives that code in an acknowledgement too, where the standard and the library do not have it.
            Some(Err(Error::InvalidConnectReturnCode(0x95))) => too_large(),
            Some(Ok(Packet::Disconnect(it))) => {
                Err(format!("the MQTT broker has hung up: {:?}", it.reason_code).into())
            }
            Some(Ok(packet)) => Ok(packet),
            Some(Err(cause)) => Err(format!("the connection is lost: {cause}").into()),
            None => Err("the MQTT broker has hung up".into()),
        }
    }

    /// For a packet that is due.
    pub async fn answer(&mut self) -> Result<Packet> {
        timeout(ANSWER_WITHIN, self.next()).await.map_err(|_| "the MQTT broker does not answer")?
    }
}
