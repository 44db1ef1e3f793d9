//! A host's sockets and clock, on turmoil.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use async_trait::async_trait;
use epzilla_common::host::{Clock, Connection, Datagrams, Listener, Network};
use epzilla_model::{Micros, Time};
use turmoil::net::{TcpListener, TcpStream, UdpSocket};

use crate::trace;

/// 2026-01-01.
const EPOCH: Time = Time(1_767_225_600_000_000);

#[derive(Default)]
pub struct Machine {
    skew: AtomicI64,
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
}

/// turmoil binds only to this.
fn anywhere(port: u16) -> SocketAddr {
    (Ipv4Addr::UNSPECIFIED, port).into()
}

#[async_trait]
impl Network for Machine {
    async fn listen(&self, address: SocketAddr) -> io::Result<Box<dyn Listener>> {
        Ok(Box::new(Socket(TcpListener::bind(anywhere(address.port())).await?)))
    }

    async fn connect(&self, address: SocketAddr) -> io::Result<Box<dyn Connection>> {
        trace::note(address);
        Ok(Box::new(TcpStream::connect(address).await?))
    }

    async fn bind(&self, address: SocketAddr, _: u32) -> io::Result<Arc<dyn Datagrams>> {
        Ok(Arc::new(Socket(UdpSocket::bind(anywhere(address.port())).await?)))
    }

    async fn join(&self, group: SocketAddrV4, _: IpAddr) -> io::Result<Arc<dyn Datagrams>> {
        let socket = UdpSocket::bind(anywhere(group.port())).await?;
        socket.join_multicast_v4(*group.ip(), Ipv4Addr::UNSPECIFIED)?;
        Ok(Arc::new(Socket(socket)))
    }

    async fn resolve(&self, name: &str) -> io::Result<Vec<SocketAddr>> {
        Err(io::Error::other(format!("the simulation has addresses and no names, such as {name}")))
    }
}

struct Socket<T>(T);

#[async_trait]
impl Listener for Socket<TcpListener> {
    fn address(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }

    async fn accept(&self) -> io::Result<(Box<dyn Connection>, SocketAddr)> {
        self.0.accept().await.map(|(stream, from)| (Box::new(stream) as _, from))
    }
}

#[async_trait]
impl Datagrams for Socket<UdpSocket> {
    async fn send(&self, bytes: &[u8], to: SocketAddr) -> io::Result<()> {
        trace::note(bytes);
        self.0.send_to(bytes, to).await.map(drop)
    }

    async fn receive(&self, bytes: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        self.0.recv_from(bytes).await
    }
}
