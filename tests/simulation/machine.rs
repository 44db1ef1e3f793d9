//! A host's sockets and clock, on turmoil.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4};
use std::pin::Pin;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use async_trait::async_trait;
use epzilla_common::host::{Clock, Connection, Datagrams, Listener, Network};
use epzilla_model::{Micros, Time};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use turmoil::net::{TcpListener, TcpStream, UdpSocket};

use crate::trace;

/// 2026-01-01.
const EPOCH: Time = Time(1_767_225_600_000_000);

#[derive(Default)]
pub struct Machine {
    skew: AtomicI64,
    /// What a unit of the engine's effort takes.
    pub micros_a_unit: AtomicU64,
    pub effort: AtomicU64,
    pub lines: Arc<Mutex<Lines>>,
}

/// A dying runtime drops its tasks in an order that no seed decides, so their connections are kept, and closed in
/// order.
#[derive(Default)]
pub struct Lines {
    opened: u64,
    /// Bytes in and out, with datagrams.
    pub traffic: usize,
    /// `None` while the process runs.
    pub orphans: Option<BTreeMap<u64, TcpStream>>,
}

struct Line {
    stream: Option<TcpStream>,
    number: u64,
    lines: Arc<Mutex<Lines>>,
}

fn line(stream: TcpStream, lines: &Arc<Mutex<Lines>>) -> Box<dyn Connection> {
    let mut all = lines.lock().unwrap();
    all.opened += 1;
    Box::new(Line { stream: Some(stream), number: all.opened, lines: lines.clone() })
}

impl Line {
    fn stream(&mut self) -> Pin<&mut TcpStream> {
        Pin::new(self.stream.as_mut().unwrap())
    }
}

impl AsyncRead for Line {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, bytes: &mut ReadBuf) -> Poll<io::Result<()>> {
        let (before, outcome) = (bytes.filled().len(), self.stream().poll_read(context, bytes));
        self.lines.lock().unwrap().traffic += bytes.filled().len() - before;
        outcome
    }
}

impl AsyncWrite for Line {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = ready!(self.stream().poll_write(context, bytes))?;
        self.lines.lock().unwrap().traffic += written;
        Poll::Ready(Ok(written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.stream().poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.stream().poll_shutdown(context)
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        if let Some(orphans) = &mut self.lines.lock().unwrap().orphans {
            orphans.insert(self.number, self.stream.take().unwrap());
        }
    }
}

impl Machine {
    pub fn set_skew(&self, skew: Micros) {
        self.skew.store(skew, Relaxed);
    }
}

impl Clock for Machine {
    fn now(&self) -> Time {
        EPOCH.plus(turmoil::sim_elapsed().unwrap_or_default().as_micros() as Micros + self.skew.load(Relaxed))
    }

    fn cost(&self, effort: u64) -> Duration {
        self.effort.fetch_add(effort, Relaxed);
        Duration::from_micros(effort * self.micros_a_unit.load(Relaxed))
    }
}

/// turmoil binds only to this.
fn anywhere(port: u16) -> SocketAddr {
    (Ipv4Addr::UNSPECIFIED, port).into()
}

#[async_trait]
impl Network for Machine {
    async fn listen(&self, address: SocketAddr) -> io::Result<Box<dyn Listener>> {
        Ok(Box::new(Socket(TcpListener::bind(anywhere(address.port())).await?, self.lines.clone())))
    }

    async fn connect(&self, address: SocketAddr) -> io::Result<Box<dyn Connection>> {
        trace::note(address);
        Ok(line(TcpStream::connect(address).await?, &self.lines))
    }

    async fn bind(&self, address: SocketAddr, _: u32) -> io::Result<Arc<dyn Datagrams>> {
        Ok(Arc::new(Socket(UdpSocket::bind(anywhere(address.port())).await?, self.lines.clone())))
    }

    async fn join(&self, group: SocketAddrV4, _: IpAddr) -> io::Result<Arc<dyn Datagrams>> {
        let socket = UdpSocket::bind(anywhere(group.port())).await?;
        socket.join_multicast_v4(*group.ip(), Ipv4Addr::UNSPECIFIED)?;
        Ok(Arc::new(Socket(socket, self.lines.clone())))
    }

    async fn resolve(&self, name: &str) -> io::Result<Vec<SocketAddr>> {
        Err(io::Error::other(format!("the simulation has addresses and no names, such as {name}")))
    }
}

struct Socket<T>(T, Arc<Mutex<Lines>>);

#[async_trait]
impl Listener for Socket<TcpListener> {
    fn address(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }

    async fn accept(&self) -> io::Result<(Box<dyn Connection>, SocketAddr)> {
        let Self(listener, lines) = self;
        listener.accept().await.map(|(stream, from)| (line(stream, lines), from))
    }
}

#[async_trait]
impl Datagrams for Socket<UdpSocket> {
    async fn send(&self, bytes: &[u8], to: SocketAddr) -> io::Result<()> {
        trace::note(bytes);
        self.1.lock().unwrap().traffic += bytes.len();
        self.0.send_to(bytes, to).await.map(drop)
    }

    async fn receive(&self, bytes: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        self.0.recv_from(bytes).await.inspect(|(length, _)| self.1.lock().unwrap().traffic += length)
    }
}
