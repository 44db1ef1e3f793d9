//! Chooses the ports of the name servers and dispatchers, through which all others find the system.

use std::net::{IpAddr, TcpListener, UdpSocket};
use std::ops::Range;

use epzilla_common::Role;
use epzilla_common::host::Host;

use super::shape::Planned;
use crate::error::{Error, Result};

/// Below those that operating systems hand out, so that no connection takes one while its member restarts.
const PORTS: Range<u16> = 20_000..32_000;
const MAX_TRIES: usize = 200;

/// A member keeps its port if that is free, so that running clients find the system again.
///
/// The dispatchers serve HTTP from `http` on, if that is given.
pub fn assign(address: IpAddr, members: &mut [Planned], http: Option<u16>) -> Result<()> {
    for (member, offset) in members.iter_mut().filter(|member| member.role == Role::Dispatcher).zip(0..) {
        let wanted = http.map(|first| first.saturating_add(offset));
        if let Some(port) = wanted.filter(|&port| !is_free(address, port)) {
            return Err(Error::with_help(
                format!("port {port} is in use"),
                "each dispatcher needs one, from --http on",
            ));
        }
        member.http = wanted.or(member.http);
    }
    let mut taken: Vec<_> = members.iter().flat_map(|member| [member.port, member.http]).flatten().collect();
    for member in members.iter_mut().filter(|member| matches!(member.role, Role::NameServer | Role::Dispatcher)) {
        for port in [&mut member.port].into_iter().chain((member.role == Role::Dispatcher).then_some(&mut member.http))
        {
            if !port.is_some_and(|port| is_free(address, port)) {
                taken.push(*port.insert(choose(address, &taken)?));
            }
        }
    }
    Ok(())
}

fn choose(address: IpAddr, taken: &[u16]) -> Result<u16> {
    TcpListener::bind((address, 0)).map_err(|error| Error::cannot(format_args!("listen on {address}"), error))?;
    let host = Host::os();
    let mut tries = (0..MAX_TRIES).map(|_| PORTS.start + (host.random() % PORTS.len() as u64) as u16);
    let port = tries.find(|port| !taken.contains(port) && is_free(address, *port));
    port.ok_or_else(|| Error::new(format!("found no free port on {address} from {} to {}", PORTS.start, PORTS.end)))
}

pub fn is_free(address: IpAddr, port: u16) -> bool {
    TcpListener::bind((address, port)).is_ok() && UdpSocket::bind((address, port)).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_is_kept_unless_it_has_been_taken() {
        let address = IpAddr::from([127, 0, 0, 1]);
        let planned = |role| Planned { id: String::new(), role, cluster: None, port: None, http: None };
        let mut members = [Role::NameServer, Role::Dispatcher, Role::Node].map(planned);
        assign(address, &mut members, None).unwrap();
        let before = members.clone();
        let _squatter = UdpSocket::bind((address, before[1].port.unwrap())).unwrap();
        assign(address, &mut members, None).unwrap();
        assert_eq!((members[0].port, members[2].port), (before[0].port, None));
        assert_ne!(members[1].port, before[1].port);
    }
}
