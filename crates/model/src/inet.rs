//! An IPv4 or IPv6 address with the length of its network's prefix, as PostgreSQL's `inet`.

use std::cmp::Ordering;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::read::quote;

/// Ordered by family, network, prefix length and address, so that all that a network holds is one run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inet {
    is_v6: bool,
    /// At most `width()`.
    prefix: u8,
    /// An IPv4 address takes the first four, and the rest are zero.
    bytes: [u8; 16],
}

impl Inet {
    pub fn is_v6(self) -> bool {
        self.is_v6
    }

    pub fn prefix(self) -> u8 {
        self.prefix
    }

    /// The bits of an address of this family.
    pub fn width(self) -> u8 {
        if self.is_v6 { 128 } else { 32 }
    }

    /// The address, starting at the highest bit.
    pub fn bits(self) -> u128 {
        u128::from_be_bytes(self.bytes)
    }

    pub fn address(self) -> IpAddr {
        let bits = self.bits();
        if self.is_v6 { Ipv6Addr::from(bits).into() } else { Ipv4Addr::from((bits >> 96) as u32).into() }
    }

    /// `None` if the address is shorter than that.
    pub fn with_prefix(self, prefix: u8) -> Option<Self> {
        (prefix <= self.width()).then_some(Self { prefix, ..self })
    }

    /// The network without the host's bits: the least value that it holds.
    #[must_use]
    pub fn network(self) -> Self {
        Self { bytes: (self.bits() & mask(self.prefix)).to_be_bytes(), ..self }
    }

    /// The network's last address, as a host: the greatest value that it holds.
    #[must_use]
    pub fn last_host(self) -> Self {
        let bits = (self.bits() | !mask(self.prefix)) & mask(self.width());
        Self { bytes: bits.to_be_bytes(), prefix: self.width(), ..self }
    }

    /// Whether this network holds all of the other.
    pub fn contains(self, other: Self) -> bool {
        self.is_v6 == other.is_v6
            && self.prefix <= other.prefix
            && (self.bits() ^ other.bits()) & mask(self.prefix) == 0
    }

    fn rank(self) -> (bool, u128, u8, u128) {
        (self.is_v6, self.network().bits(), self.prefix, self.bits())
    }
}

fn mask(prefix: u8) -> u128 {
    !u128::MAX.unbounded_shr(prefix.into())
}

impl From<IpAddr> for Inet {
    fn from(address: IpAddr) -> Self {
        match address {
            IpAddr::V4(v4) => Self { is_v6: false, prefix: 32, bytes: (u128::from(v4.to_bits()) << 96).to_be_bytes() },
            IpAddr::V6(v6) => Self { is_v6: true, prefix: 128, bytes: v6.octets() },
        }
    }
}

impl FromStr for Inet {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (address, prefix) = text.split_once('/').map_or((text, None), |(address, prefix)| (address, Some(prefix)));
        let host = address.parse::<IpAddr>().map(Self::from).map_err(|_| {
            format!("{} is not an INET; write one such as 192.0.2.1, 192.0.2.0/24 or 2001:db8::1", quote(text))
        })?;
        let Some(prefix) = prefix else { return Ok(host) };
        prefix.parse().ok().and_then(|prefix| host.with_prefix(prefix)).ok_or_else(|| {
            format!("{} is not an INET; a number from 0 to {} must follow the slash", quote(text), host.width())
        })
    }
}

impl Ord for Inet {
    fn cmp(&self, other: &Self) -> Ordering {
        self.rank().cmp(&other.rank())
    }
}

impl PartialOrd for Inet {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// A single host is shown without its prefix length.
impl fmt::Display for Inet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.prefix == self.width() {
            self.address().fmt(f)
        } else {
            write!(f, "{}/{}", self.address(), self.prefix)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ASCENDING: [&str; 12] = [
        "0.0.0.0/0",
        "9.255.255.255",
        "10.0.0.0/7",
        "10.0.0.0/8",
        "10.9.0.1/8",
        "10.0.0.0/9",
        "10.0.0.0",
        "10.255.255.255",
        "::/0",
        "::ffff:10.0.0.1",
        "2001:db8::/32",
        "2001:db8::1",
    ];

    #[test]
    fn text_and_order_are_those_of_postgresql() {
        let all = ASCENDING.map(|text| text.parse::<Inet>().unwrap());
        assert_eq!(all.map(|inet| inet.to_string()), ASCENDING);
        assert!(all.is_sorted_by(|a, b| a < b));
        assert_eq!("2001:DB8:0::1/128".parse(), Ok(all[11]));
        for wrong in ["", "10.0.0", "10.0.0.256", "10.0.0.0/33", "10.0.0.0/", "::1/129", "10.0.0.1:80"] {
            assert!(wrong.parse::<Inet>().is_err(), "{wrong}");
        }
    }

    #[test]
    fn what_a_network_holds_is_one_run() {
        let all = ASCENDING.map(|text| text.parse::<Inet>().unwrap());
        for net in all {
            for other in all {
                assert_eq!(net.contains(other), (net.network()..=net.last_host()).contains(&other), "{net} {other}");
            }
        }
    }
}
