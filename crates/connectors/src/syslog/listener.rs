//! Takes messages from the sockets into one queue.
//!
//! Syslog has no acknowledgement. A full queue holds TCP senders back, and lets the kernel drop datagrams. Every dispatcher
//! tries to listen, so on one host another takes the port over as soon as the first has died. The sockets and the queue
//! outlast their reader for a moment, so that a change of the stream loses nothing of them.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use epzilla_common::Connections;
use epzilla_common::host::Host;
use epzilla_protocol::connectors::Offsets;
use futures::StreamExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::net::{TcpListener, UdpSocket};
use tokio::sync::{Semaphore, mpsc};
use tokio::time::{sleep, timeout};
use tokio_util::codec::FramedRead;
use tokio_util::task::AbortOnDropHandle;

use super::framing::{Frame, Framing, MOST_BYTES};
use crate::connector::{Beginning, Message, News, PORTION_MESSAGES, Source};
use crate::failure::Result;
use crate::options::Options;

const QUIET: Duration = Duration::from_millis(200);
/// It bridges an election for senders that cannot wait.
const QUEUE_BYTES: usize = 32 << 20;
const MESSAGE_OVERHEAD_BYTES: usize = 256;
const DATAGRAM_BUFFER_BYTES: usize = 8 << 20;
const MOST_CONNECTIONS: usize = 4_096;
/// How long they wait for the next reader.
const LINGER: Duration = Duration::from_secs(5);

static PORTS: Mutex<BTreeMap<u16, Weak<Port>>> = Mutex::new(BTreeMap::new());

pub fn open(options: &Options) -> BoxFuture<'_, Result<Box<dyn Source>>> {
    Box::pin(async {
        let ip = options.get("bind").map_or(Ok(IpAddr::from(Ipv4Addr::LOCALHOST)), str::parse)?;
        let address = SocketAddr::new(ip, options.get("port").unwrap_or_default().parse()?);
        let (has_tcp, has_udp) = (!options.says("protocol", "udp"), !options.says("protocol", "tcp"));
        let terms = Terms { address, has_tcp, has_udp, identity: 0 };
        Ok(Box::new(Listener { terms, port: None, trouble: None, next: 1 }) as _)
    })
}

#[derive(Clone, Copy, PartialEq)]
struct Terms {
    address: SocketAddr,
    has_tcp: bool,
    has_udp: bool,
    /// No other stream gets what has come for this one.
    identity: i64,
}

struct Port {
    terms: Terms,
    /// They have the sockets.
    tasks: Mutex<Vec<AbortOnDropHandle<()>>>,
    inbox: Arc<Inbox>,
}

struct Inbox {
    queue: Queue,
    arrivals: tokio::sync::Mutex<mpsc::UnboundedReceiver<(News, usize)>>,
}

struct Listener {
    terms: Terms,
    port: Option<Arc<Port>>,
    /// Why it has no port.
    trouble: Option<String>,
    next: u64,
}

#[derive(Clone)]
struct Queue {
    /// Each with its share of the room.
    sender: mpsc::UnboundedSender<(News, usize)>,
    room: Arc<Semaphore>,
    host: Host,
}

impl Queue {
    /// Returns whether it is still read.
    async fn push(&self, frame: Frame, peer: SocketAddr) -> bool {
        let mishap = |why: &str, start: &Bytes| News::Mishap {
            why: format!("a message from {} {why}", peer.ip()),
            record: String::from_utf8_lossy(start).into(),
        };
        let (Frame::Whole(bytes) | Frame::TooLong(bytes) | Frame::CutOff(bytes)) = &frame;
        let news = match &frame {
            Frame::Whole(_) if bytes.trim_ascii().is_empty() => return true,
            Frame::Whole(_) => {
                let headers = vec![("peer".into(), peer.ip().to_canonical().to_string().into())];
                News::Message(Message {
                    body: Some(bytes.clone()),
                    headers,
                    time: Some(self.host.now()),
                    ..Message::default()
                })
            }
            Frame::TooLong(_) => mishap(&format!("is longer than the limit of {} KiB", MOST_BYTES >> 10), bytes),
            Frame::CutOff(_) => mishap("is cut off by the end of its connection", bytes),
        };
        let share = MESSAGE_OVERHEAD_BYTES + bytes.len();
        self.room.acquire_many(share as u32).await.map(|permit| permit.forget()).is_ok()
            && self.sender.send((news, share)).is_ok()
    }

    async fn accept(self, listener: TcpListener) {
        let mut connections = Connections::new(MOST_CONNECTIONS);
        loop {
            let Ok((stream, peer)) = listener.accept().await else {
                sleep(QUIET).await;
                continue;
            };
            let queue = self.clone();
            connections.spawn(|activity| async move {
                let mut frames = FramedRead::new(stream, Framing::default());
                while let Some(Ok(frame)) = frames.next().await
                    && queue.push(frame, peer).await
                {
                    activity.touch();
                }
            });
        }
    }

    async fn receive(self, socket: UdpSocket) {
        let mut buffer = vec![0; MOST_BYTES];
        loop {
            match socket.recv_from(&mut buffer).await {
                Ok((length, peer)) => {
                    _ = self.push(Frame::Whole(Bytes::copy_from_slice(&buffer[..length])), peer).await
                }
                Err(_) => sleep(QUIET).await,
            }
        }
    }
}

impl Port {
    async fn open(terms: Terms) -> io::Result<Arc<Self>> {
        let Terms { address, has_tcp, has_udp, .. } = terms;
        let earlier = PORTS.lock().get(&address.port()).and_then(Weak::upgrade);
        match &earlier {
            Some(port) if port.terms == terms && !port.tasks.lock().is_empty() => return Ok(port.clone()),
            Some(port) => port.tasks.lock().clear(),
            None => {}
        }
        let tcp = if has_tcp { Some(TcpListener::bind(address).await?) } else { None };
        let udp = if has_udp { Some(UdpSocket::bind(address).await?) } else { None };
        // The kernel gives what it allows.
        udp.iter().for_each(|socket| _ = socket2::SockRef::from(socket).set_recv_buffer_size(DATAGRAM_BUFFER_BYTES));
        let inbox = earlier.filter(|port| port.terms.identity == terms.identity).map(|port| port.inbox.clone());
        let inbox = inbox.unwrap_or_else(|| {
            let ((sender, arrivals), room) = (mpsc::unbounded_channel(), Arc::new(Semaphore::new(QUEUE_BYTES)));
            Arc::new(Inbox { queue: Queue { sender, room, host: Host::os() }, arrivals: arrivals.into() })
        });
        let queue = inbox.queue.clone();
        let accepting = tcp.map(|listener| tokio::spawn(queue.clone().accept(listener)));
        let receiving = udp.map(|socket| tokio::spawn(queue.receive(socket)));
        let tasks = Mutex::new(accepting.into_iter().chain(receiving).map(AbortOnDropHandle::new).collect());
        let port = Arc::new(Self { terms, tasks, inbox });
        PORTS.lock().insert(address.port(), Arc::downgrade(&port));
        Ok(port)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let (Some(port), Ok(runtime)) = (self.port.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move {
                sleep(LINGER).await;
                drop(port);
            });
        }
    }
}

#[async_trait]
impl Source for Listener {
    async fn begin(&mut self, _: &Offsets, identity: i64) -> Result<Beginning> {
        self.terms.identity = identity;
        let news = self.next(&[]).await?;
        Ok(Beginning { news, ..Beginning::at(format!("syslog:{}", self.terms.address.port()), 1) })
    }

    async fn next(&mut self, _: &[i32]) -> Result<Vec<(i32, News)>> {
        if self.port.is_none() {
            (self.port, self.trouble) = match Port::open(self.terms).await {
                Ok(port) => (Some(port), None),
                Err(cause) => (None, Some(format!("cannot listen on {}: {cause}", self.terms.address))),
            };
        }
        let Some(port) = &self.port else {
            sleep(QUIET).await;
            return Ok(vec![(0, News::END)]);
        };
        let mut arrived = Vec::new();
        if timeout(QUIET, port.inbox.arrivals.lock().await.recv_many(&mut arrived, PORTION_MESSAGES)).await.is_err() {
            return Ok(vec![(0, News::END)]);
        }
        let number = |(mut news, share): (News, usize)| {
            port.inbox.queue.room.add_permits(share);
            if let News::Message(message) = &mut news {
                (message.offset, self.next) = (self.next, self.next + 1);
            }
            (0, news)
        };
        Ok(arrived.into_iter().map(number).collect())
    }

    fn trouble(&self) -> Option<String> {
        self.trouble.clone()
    }
}
