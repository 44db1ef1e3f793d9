//! How a client, which announces nothing, learns of the first members.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::time::Duration;

use epzilla_config::Settings;
use futures::future::join_all;
use tokio::time::{Instant, sleep_until, timeout};

use super::datagram::{MAX_ADDRESSES, Message, Port, Received};
use super::{Beacon, v1};
use epzilla_common::Role;
use epzilla_common::host::Host;
use epzilla_common::rpc::{Answer, Cause};

const ASK_EVERY: Duration = Duration::from_millis(50);
/// How long after the first answer a name server's is still awaited.
const GRACE: Duration = Duration::from_millis(150);
/// After so long without an answer it also looks for members of release 0.1.0.
const SUSPECT_AFTER: Duration = Duration::from_millis(300);
const RESOLVE_WITHIN: Duration = Duration::from_secs(2);
const MAX_ANSWERS: usize = 4_096;

/// Asks the multicast group or the peers who is there, again and again. Returns as soon as a name server has answered.
/// If none does, it returns the other members that have answered, after a short while. If nobody answers within
/// `limit`, the refusal names what was tried.
pub async fn probe(host: &Host, settings: &Settings, limit: Duration) -> Answer<Vec<Beacon>> {
    let (mut deadline, network) = (Instant::now() + limit, &settings.network);
    let socket = host.network.bind((network.address, 0).into(), network.ttl).await.map_err(|error| {
        Cause::Unreachable
            .because(format!("cannot open a socket on {}, the `network.address`: {error}", network.address))
    })?;
    let port = Port::new(socket, &settings.name, host);
    let mut targets = BTreeSet::from_iter(timeout(limit, first_contacts(host, settings)).await.unwrap_or_default());
    let (question, mut asks_at) = (Message::Probe { nonce: host.random() }, Instant::now());
    let (mut found, mut outdated, started) = (BTreeMap::new(), None, Instant::now());
    while found.len() < MAX_ANSWERS {
        let (received, from) = tokio::select! {
            biased;
            () = sleep_until(deadline) => break,
            () = sleep_until(asks_at) => {
                let targets = Vec::from_iter(targets.iter().copied());
                port.send(&question, &targets).await;
                if found.is_empty() && outdated.is_none() && started.elapsed() >= SUSPECT_AFTER {
                    port.probe_for_version_1(&targets).await;
                }
                asks_at = Instant::now() + ASK_EVERY;
                continue;
            }
            received = port.receive() => received,
        };
        if received == Received::Version1(v1::Kind::Announcement) {
            outdated = Some(from);
        }
        let Received::Message(Message::Announcement(answer)) = received else { continue };
        let role = answer.beacon.role;
        found.insert(answer.beacon.id.clone(), answer.beacon);
        if role == Role::NameServer {
            break;
        }
        let passed_on = answer.addresses.into_iter().take(MAX_ADDRESSES);
        let unasked: Vec<_> = passed_on.filter(|&it| targets.len() < MAX_ANSWERS && targets.insert(it)).collect();
        port.send(&question, &unasked).await;
        deadline = deadline.min(Instant::now() + GRACE);
    }
    if let Some(member) = outdated.filter(|_| found.is_empty()) {
        return Err(Cause::Unreachable.because(format!("the member at {}", v1::explain(member))));
    }
    if found.is_empty() {
        let (name, tried) = (&settings.name, tried(settings));
        let keys = host
            .keys
            .as_ref()
            .map_or("without credentials".into(), |keys| format!("with the credentials in {}", keys.place));
        let message = format!("no member of the system `{name}` answered within {limit:.1?}; tried {tried}, {keys}");
        return Err(Cause::Unreachable.because(message));
    }
    Ok(found.into_values().collect())
}

/// The multicast group, or those of the peers that have an address now.
pub async fn first_contacts(host: &Host, settings: &Settings) -> Vec<SocketAddr> {
    let network = &settings.network;
    if network.peers.is_empty() {
        return vec![network.multicast.into()];
    }
    let resolved = join_all(network.peers.iter().map(|peer| resolve(host, peer))).await;
    resolved.into_iter().flatten().filter(|peer| peer.is_ipv4() == network.address.is_ipv4()).collect()
}

async fn resolve(host: &Host, peer: &str) -> Vec<SocketAddr> {
    if let Ok(address) = peer.parse() {
        return vec![address];
    }
    let resolved = timeout(RESOLVE_WITHIN, host.network.resolve(peer)).await.unwrap_or_else(|late| Err(late.into()));
    resolved.inspect_err(|error| tracing::debug!(peer, %error, "cannot resolve a peer")).unwrap_or_default()
}

fn tried(settings: &Settings) -> String {
    let network = &settings.network;
    match network.peers.as_slice() {
        [] => format!("the multicast group {} from {}", network.multicast, network.address),
        peers => peers.join(", "),
    }
}
