//! Opens a member's sockets. Calls and datagrams share one port number, so one address reaches both.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use epzilla_config::Settings;

use super::Fatal;
use epzilla_common::host::{Datagrams, Host, Listener};
use epzilla_protocol::beacon::datagram::Port;

/// A free TCP port says nothing about its UDP twin.
const MAX_ATTEMPTS: usize = 32;

pub struct Sockets {
    pub listener: Box<dyn Listener>,
    /// The one that others are told.
    pub address: SocketAddr,
    pub port: Port,
    /// Hears the multicast group, unless there are peers.
    pub group: Option<Port>,
}

impl Sockets {
    pub async fn open(host: &Host, settings: &Settings, listen: SocketAddr) -> Result<Self, Fatal> {
        let network = &settings.network;
        let bound = bind_both(host, listen, network.ttl).await;
        let (listener, socket, mut address) =
            bound.map_err(|error| Fatal(format!("cannot listen on {listen}: {error}")))?;
        if address.ip().is_unspecified() {
            address.set_ip(network.address);
        }
        if address.ip().is_unspecified() {
            return Err(Fatal(format!("others cannot reach a member at {address}; name an address of this host")));
        }
        let mut group = None;
        if network.peers.is_empty() {
            let joined = host.network.join(network.multicast, address.ip()).await.map_err(|error| {
                let (group, interface) = (network.multicast, address.ip());
                Fatal(format!(
                    "cannot join the multicast group {group} on {interface}: {error}; \
                     where there is no multicast, list `peers` under `[network]`"
                ))
            })?;
            group = Some(Port::new(joined, &settings.name, host));
        }
        Ok(Self { listener, address, port: Port::new(socket, &settings.name, host), group })
    }
}

async fn bind_both(
    host: &Host,
    listen: SocketAddr,
    ttl: u32,
) -> io::Result<(Box<dyn Listener>, Arc<dyn Datagrams>, SocketAddr)> {
    // Held, so that the same port is not offered again.
    let mut rejected = Vec::new();
    loop {
        let listener = host.network.listen(listen).await?;
        let address = listener.address()?;
        let may_retry = listen.port() == 0 && rejected.len() < MAX_ATTEMPTS;
        match host.network.bind(address, ttl).await {
            Ok(socket) => return Ok((listener, socket, address)),
            Err(error) if error.kind() == io::ErrorKind::AddrInUse && may_retry => rejected.push(listener),
            Err(error) => return Err(error),
        }
    }
}
