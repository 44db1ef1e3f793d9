//! What must hold between settings, beyond each value being well formed.

use std::net::SocketAddr;

use crate::values::in_words;
use crate::{Network, Settings, Timing};

/// The key at fault, and what is wrong.
pub type Breach = (&'static str, String);

pub fn check(settings: &Settings) -> Result<(), Breach> {
    check_founders(&settings.founders)?;
    check_network(&settings.network)?;
    if settings.security.revoked.iter().any(|holder| holder == "member") {
        return Err(("security.revoked", "`member` cannot be revoked; make new keys instead".into()));
    }
    if settings.balance.release_at >= settings.balance.wake_at {
        return Err((
            "balance.release_at",
            format!("it must be below `wake_at`, which is {}", settings.balance.wake_at),
        ));
    }
    check_timing(&settings.timing)
}

fn check_founders(founders: &[String]) -> Result<(), Breach> {
    if let Some((_, twice)) = founders.iter().enumerate().find(|&(at, id)| founders[..at].contains(id)) {
        return Err(("founders", format!("`{twice}` is listed twice")));
    }
    match founders.len() {
        1 | 3 | 5 => Ok(()),
        count => {
            Err(("founders", format!("list 1, 3 or 5 dispatchers, not {count}, since a majority of them decides")))
        }
    }
}

fn check_network(Network { address, ttl, peers, .. }: &Network) -> Result<(), Breach> {
    if address.is_loopback() && *ttl != 0 {
        return Err(("network.ttl", "it must be 0 on loopback; set `address` to reach other hosts".into()));
    }
    if peers.is_empty() && (address.is_ipv6() || address.is_unspecified()) {
        let message = "multicast needs the IPv4 address of one interface; name one or its subnet, or list `peers`";
        return Err(("network.address", message.into()));
    }
    let is_out_of_reach =
        |peer: &SocketAddr| peer.is_ipv4() != address.is_ipv4() || address.is_loopback() && !peer.ip().is_loopback();
    match peers.iter().filter_map(|peer| peer.parse().ok()).find(is_out_of_reach) {
        Some(peer) => Err(("network.peers", format!("{peer} cannot be reached from {address}; set `address`"))),
        None => Ok(()),
    }
}

fn check_timing(timing: &Timing) -> Result<(), Breach> {
    let least = timing.beacon_every * 3;
    if timing.down_after < least {
        let message = format!("it must be at least three times `beacon_every`, which is {}", in_words(least));
        return Err(("timing.down_after", message));
    }
    Ok(())
}
