//! Reads the addresses in `[network]`. A subnet stands for this host's address in it, so one file serves all hosts.

use std::net::{IpAddr, SocketAddr, SocketAddrV4};

use epzilla_model::read::quote;

use crate::values::Result;

pub fn own(text: &str) -> Result<IpAddr> {
    let wrong = || format!("{} is neither an IP address nor a subnet such as \"10.0.0.0/24\"", quote(text));
    let Some((base, length)) = text.split_once('/') else {
        return text.parse().ok().filter(|address: &IpAddr| !address.is_multicast()).ok_or_else(wrong);
    };
    let base: IpAddr = base.parse().map_err(|_| wrong())?;
    let length = length.parse().ok().filter(|&length| length <= bits(base).1).ok_or_else(wrong)?;
    let addresses = of_this_host()?;
    addresses.iter().copied().find(|&address| share_prefix(address, base, length)).ok_or_else(|| {
        let addresses: Vec<_> = addresses.iter().map(IpAddr::to_string).collect();
        format!("this host has no address in {text}; it has {}", addresses.join(", "))
    })
}

/// Sorted, so that every process of a host picks the same one.
fn of_this_host() -> Result<Vec<IpAddr>> {
    let interfaces = sysinfo::Networks::new_with_refreshed_list()
        .map_err(|error| format!("cannot list this host's addresses: {error}"))?;
    let mut addresses: Vec<_> = interfaces.values().flat_map(|it| it.ip_networks()).map(|it| it.addr).collect();
    addresses.sort_unstable();
    Ok(addresses)
}

/// An address as a number, and its width.
fn bits(address: IpAddr) -> (u128, u32) {
    match address {
        IpAddr::V4(address) => (address.to_bits().into(), 32),
        IpAddr::V6(address) => (address.to_bits(), 128),
    }
}

fn share_prefix(one: IpAddr, other: IpAddr, length: u32) -> bool {
    let ((one, width), (other, other_width)) = (bits(one), bits(other));
    width == other_width && (one ^ other).unbounded_shr(width - length) == 0
}

pub fn multicast(text: &str) -> Result<SocketAddrV4> {
    let group = text.parse().ok().filter(|group: &SocketAddrV4| group.ip().is_multicast() && group.port() != 0);
    group.ok_or_else(|| {
        format!("{} is not an IPv4 multicast group with a port, such as \"239.255.74.1:7401\"", quote(text))
    })
}

pub fn peer(text: &str) -> Result<String> {
    let is_host = |host: &str| !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let port = match text.parse::<SocketAddr>() {
        Ok(address) => Some(address.port()),
        Err(_) => text.rsplit_once(':').filter(|(host, _)| is_host(host)).and_then(|(_, port)| port.parse().ok()),
    };
    match port {
        Some(1..) => Ok(text.into()),
        _ => Err(format!("{} is not a host with a port, such as \"10.0.0.1:7400\"", quote(text))),
    }
}
