//! The real machine.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::net::{IpAddr, SocketAddr, SocketAddrV4};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use async_trait::async_trait;
use epzilla_model::Time;
use socket2::{Domain, Protocol, Socket, Type};
use tokio::net::{TcpListener, TcpStream, UdpSocket};

use super::{Clock, Connection, Datagrams, Listener, Network};

pub struct Sockets;

#[async_trait]
impl Network for Sockets {
    async fn listen(&self, address: SocketAddr) -> io::Result<Box<dyn Listener>> {
        Ok(Box::new(TcpListener::bind(address).await?))
    }

    async fn connect(&self, address: SocketAddr) -> io::Result<Box<dyn Connection>> {
        without_delay(TcpStream::connect(address).await?)
    }

    async fn bind(&self, address: SocketAddr, ttl: u32) -> io::Result<Arc<dyn Datagrams>> {
        let socket = Socket::new(Domain::for_address(address), Type::DGRAM, Some(Protocol::UDP))?;
        if let IpAddr::V4(interface) = address.ip() {
            // Without this, packets to a group leave the machine even at TTL 0.
            socket.set_multicast_if_v4(&interface)?;
            socket.set_multicast_ttl_v4(ttl)?;
            socket.set_multicast_loop_v4(true)?;
        }
        socket.bind(&address.into())?;
        datagrams(socket)
    }

    async fn join(&self, group: SocketAddrV4, interface: IpAddr) -> io::Result<Arc<dyn Datagrams>> {
        let IpAddr::V4(interface) = interface else {
            return Err(io::Error::other("multicast needs an IPv4 address; list `peers` instead"));
        };
        let socket = Socket::new(Domain::IPV4, Type::DGRAM, Some(Protocol::UDP))?;
        socket.set_reuse_address(true)?;
        // Otherwise it hears the group on every interface on which any process has joined it.
        #[cfg(target_os = "linux")]
        socket.set_multicast_all_v4(false)?;
        socket.bind(&group.into())?;
        socket.join_multicast_v4(group.ip(), &interface)?;
        datagrams(socket)
    }

    async fn resolve(&self, name: &str) -> io::Result<Vec<SocketAddr>> {
        Ok(tokio::net::lookup_host(name).await?.collect())
    }
}

fn without_delay(stream: TcpStream) -> io::Result<Box<dyn Connection>> {
    stream.set_nodelay(true)?;
    Ok(Box::new(stream))
}

fn datagrams(socket: Socket) -> io::Result<Arc<dyn Datagrams>> {
    socket.set_nonblocking(true)?;
    Ok(Arc::new(UdpSocket::from_std(socket.into())?))
}

#[async_trait]
impl Listener for TcpListener {
    fn address(&self) -> io::Result<SocketAddr> {
        self.local_addr()
    }

    async fn accept(&self) -> io::Result<(Box<dyn Connection>, SocketAddr)> {
        let (stream, from) = TcpListener::accept(self).await?;
        Ok((without_delay(stream)?, from))
    }
}

#[async_trait]
impl Datagrams for UdpSocket {
    async fn send(&self, bytes: &[u8], to: SocketAddr) -> io::Result<()> {
        self.send_to(bytes, to).await.map(drop)
    }

    async fn receive(&self, bytes: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        self.recv_from(bytes).await
    }
}

pub struct WallClock;

impl Clock for WallClock {
    fn now(&self) -> Time {
        Time(SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as i64))
    }
}

/// The standard library keys its hashers from the operating system's random source.
pub fn random() -> u64 {
    RandomState::new().hash_one(())
}
