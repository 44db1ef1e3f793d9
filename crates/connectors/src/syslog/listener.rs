//! Takes messages from the sockets into one queue.
//!
//! Syslog has no acknowledgement. A full queue holds TCP senders back, and lets the kernel drop datagrams. Every dispatcher
//! tries to listen, so on one host another takes the port over as soon as the first has died.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use epzilla_common::Connections;
use epzilla_common::host::Host;
use epzilla_protocol::connectors::Offsets;
use futures::StreamExt;
use futures::future::BoxFuture;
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

pub fn open(options: &Options) -> BoxFuture<'_, Result<Box<dyn Source>>> {
    Box::pin(async {
        let ip = options.get("bind").map_or(Ok(IpAddr::from(Ipv4Addr::LOCALHOST)), str::parse)?;
        let address = SocketAddr::new(ip, options.get("port").unwrap_or_default().parse()?);
        let ((sender, arrivals), room) = (mpsc::unbounded_channel(), Arc::new(Semaphore::new(QUEUE_BYTES)));
        Ok(Box::new(Listener {
            address,
            has_tcp: !options.says("protocol", "udp"),
            has_udp: !options.says("protocol", "tcp"),
            tasks: Err(String::new()),
            queue: Queue { sender, room, host: Host::os() },
            arrivals,
            next: 1,
        }) as _)
    })
}

struct Listener {
    address: SocketAddr,
    has_tcp: bool,
    has_udp: bool,
    /// Or why it does not listen.
    tasks: std::result::Result<Vec<AbortOnDropHandle<()>>, String>,
    queue: Queue,
    arrivals: mpsc::UnboundedReceiver<(News, usize)>,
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

impl Listener {
    async fn listen(&self) -> io::Result<Vec<AbortOnDropHandle<()>>> {
        let tcp = if self.has_tcp { Some(TcpListener::bind(self.address).await?) } else { None };
        let udp = if self.has_udp { Some(UdpSocket::bind(self.address).await?) } else { None };
        // The kernel gives what it allows.
        udp.iter().for_each(|socket| _ = socket2::SockRef::from(socket).set_recv_buffer_size(DATAGRAM_BUFFER_BYTES));
        let accepting = tcp.map(|listener| tokio::spawn(self.queue.clone().accept(listener)));
        let receiving = udp.map(|socket| tokio::spawn(self.queue.clone().receive(socket)));
        Ok(accepting.into_iter().chain(receiving).map(AbortOnDropHandle::new).collect())
    }
}

#[async_trait]
impl Source for Listener {
    async fn begin(&mut self, _: &Offsets, _: i64) -> Result<Beginning> {
        let news = self.next(&[]).await?;
        Ok(Beginning { news, ..Beginning::at(format!("syslog:{}", self.address.port()), 1) })
    }

    async fn next(&mut self, _: &[i32]) -> Result<Vec<(i32, News)>> {
        if self.tasks.is_err() {
            self.tasks = self.listen().await.map_err(|cause| format!("cannot listen on {}: {cause}", self.address));
        }
        let mut arrived = Vec::new();
        if timeout(QUIET, self.arrivals.recv_many(&mut arrived, PORTION_MESSAGES)).await.is_err() {
            return Ok(vec![(0, News::END)]);
        }
        let number = |(mut news, share): (News, usize)| {
            self.queue.room.add_permits(share);
            if let News::Message(message) = &mut news {
                (message.offset, self.next) = (self.next, self.next + 1);
            }
            (0, news)
        };
        Ok(arrived.into_iter().map(number).collect())
    }

    fn trouble(&self) -> Option<String> {
        self.tasks.as_ref().err().cloned()
    }
}
