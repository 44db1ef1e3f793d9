//! What crosses the datagram sockets. Each message fits one Ethernet frame, and whatever is not a message of this
//! system, signed if there are keys, is dropped without a word.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use epzilla_model::codec::Envelope;
use epzilla_model::codec::tagged::{self, is_default};
use epzilla_model::{Digest, Time};
use serde::{Deserialize, Serialize};

use super::{Beacon, v1};
use epzilla_common::host::{Datagrams, Host};
use epzilla_common::security::{Keys, Signer};

/// Its content has tagged fields. The version stays, or releases would not hear each other.
const DATAGRAM: Envelope = Envelope { what: "a datagram", magic: *b"EPZU", version: 2 };
const MAX_BYTES: usize = 1_400;
/// The most that one announcement passes on.
pub const MAX_ADDRESSES: usize = 32;
/// Keeps a socket that fails for good from taking a core.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(10);

#[derive(Serialize, Deserialize)]
struct Datagram<M> {
    #[serde(rename = "s")]
    system_name: Digest,
    #[serde(rename = "m")]
    message: M,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Message {
    /// Asks every member that hears it for an announcement.
    Probe { nonce: u64 },
    #[serde(rename = "A")]
    Announcement(Box<Announcement>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Announcement {
    #[serde(rename = "b")]
    pub beacon: Beacon,
    #[serde(rename = "r")]
    pub run: Run,
    /// Counts the announcements of one run.
    #[serde(rename = "s")]
    pub sequence: u64,
    /// How long the run has lasted, by a clock that does not jump.
    #[serde(rename = "a")]
    pub age: Duration,
    #[serde(rename = "g", default, skip_serializing_if = "is_default")]
    pub is_goodbye: bool,
    /// The nonce of the probe that it answers, which proves that the sender was alive after that probe.
    #[serde(rename = "e", default, skip_serializing_if = "is_default")]
    pub echo: Option<u64>,
    /// Of other live members, where there is no multicast. The last are left out if the datagram has no room for them.
    #[serde(rename = "A", default, skip_serializing_if = "is_default")]
    pub addresses: Vec<SocketAddr>,
}

/// One life of a member's process. A later one is greater, unless the clock has been set back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Run {
    #[serde(rename = "s")]
    pub started: Time,
    #[serde(rename = "n")]
    pub nonce: u64,
}

#[derive(Debug, PartialEq)]
pub enum Received {
    Message(Message),
    /// From release 0.1.0.
    Version1(v1::Kind),
}

/// A socket that carries the messages of the systems of one name.
pub struct Port {
    socket: Arc<dyn Datagrams>,
    system_name: Digest,
    keys: Option<Arc<Keys>>,
}

impl Port {
    pub fn new(socket: Arc<dyn Datagrams>, system_name: &str, host: &Host) -> Self {
        Self { socket, system_name: Digest::of(&system_name), keys: host.keys.clone() }
    }

    /// Any datagram may be lost, so a failure is only logged.
    pub async fn send(&self, message: &Message, targets: &[SocketAddr]) {
        self.send_bytes(&seal(self.system_name, self.keys.as_deref(), message), targets).await;
    }

    /// Members of release 0.1.0 answer it.
    pub async fn probe_for_version_1(&self, targets: &[SocketAddr]) {
        self.send_bytes(&signed(v1::probe(self.system_name), self.keys.as_deref()), targets).await;
    }

    /// Answers a probe of release 0.1.0, for the member at `own`.
    pub async fn answer_version_1(&self, own: SocketAddr, to: SocketAddr) {
        for notice in v1::notices(self.system_name, own) {
            self.send_bytes(&signed(notice, self.keys.as_deref()), &[to]).await;
        }
    }

    async fn send_bytes(&self, bytes: &[u8], targets: &[SocketAddr]) {
        for &to in targets {
            if let Err(error) = self.socket.send(bytes, to).await {
                tracing::debug!(%to, %error, "cannot send a datagram");
            }
        }
    }

    /// Cancel-safe.
    pub async fn receive(&self) -> (Received, SocketAddr) {
        let mut bytes = [0; MAX_BYTES];
        loop {
            match self.socket.receive(&mut bytes).await {
                Ok((length, from)) => {
                    match open(self.system_name, self.keys.as_deref(), &bytes[..length.min(MAX_BYTES)]) {
                        Some(received) => return (received, from),
                        None => tracing::trace!(%from, "ignored a datagram"),
                    }
                }
                Err(error) => {
                    tracing::debug!(%error, "cannot receive a datagram");
                    tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                }
            }
        }
    }
}

fn seal(system_name: Digest, keys: Option<&Keys>, message: &Message) -> Vec<u8> {
    let sealed = DATAGRAM.seal_with(|bytes| tagged::encode_into(bytes, &Datagram { system_name, message }));
    let bytes = signed(sealed, keys);
    match message {
        Message::Announcement(whole) if bytes.len() > MAX_BYTES && !whole.addresses.is_empty() => {
            let mut shorter = whole.clone();
            shorter.addresses.truncate(whole.addresses.len() * 3 / 4);
            seal(system_name, keys, &Message::Announcement(shorter))
        }
        _ => bytes,
    }
}

fn signed(mut bytes: Vec<u8>, keys: Option<&Keys>) -> Vec<u8> {
    if let Some(keys) = keys {
        keys.sign(&mut bytes);
    }
    bytes
}

fn open(system_name: Digest, keys: Option<&Keys>, bytes: &[u8]) -> Option<Received> {
    let (bytes, signer) = keys.map_or(Some((bytes, Signer::Member)), |keys| keys.verify(bytes))?;
    let (version, content) = DATAGRAM.unseal(bytes).ok()?;
    if version == 1 {
        return v1::kind(system_name, content).map(Received::Version1);
    }
    let datagram: Datagram<Message> = tagged::decode(content).ok()?;
    let may_say_it = signer == Signer::Member || matches!(datagram.message, Message::Probe { .. });
    (datagram.system_name == system_name && may_say_it).then_some(Received::Message(datagram.message))
}

/// The end of a folder's path, as much as a beacon has room for.
pub fn shorten(path: &str) -> String {
    const MAX_PATH_BYTES: usize = 256;
    match path.len().checked_sub(MAX_PATH_BYTES) {
        None | Some(0) => path.into(),
        Some(excess) => format!("...{}", &path[path.ceil_char_boundary(excess)..]),
    }
}

#[cfg(test)]
mod tests {
    use epzilla_model::Position;

    use super::*;
    use crate::beacon::{Load, Vitals};
    use epzilla_common::security::sample_keys;
    use epzilla_common::{LogIndex, MemberId, Role, SystemId};

    fn largest(addresses: usize) -> Message {
        let name = "n".repeat(epzilla_config::MAX_NAME_BYTES);
        let address = ([u16::MAX; 8], u16::MAX).into();
        let vitals = Vitals {
            clients: u32::MAX,
            events_a_second: u64::MAX,
            position: Position(u64::MAX),
            holds: Some(LogIndex(u64::MAX)),
            run: u32::MAX,
            load: Load {
                threads: u16::MAX,
                busy: 100,
                busiest_shard: 100,
                cpu: 100,
                memory: 100,
                network: 100,
                lag: 100,
                budget: Some(u64::MAX),
                state: 100,
                table_bytes: u64::MAX,
                table_room: Some(u64::MAX),
                run_room: Some(u64::MAX),
            },
            http: Some((address, true)),
            ..Vitals::default()
        };
        let beacon = Beacon {
            system: Some(SystemId(u64::MAX)),
            id: MemberId(name.clone()),
            role: Role::Node,
            cluster: Some(name),
            address,
            folder: u64::MAX,
            pid: u32::MAX,
            data: shorten(&"é".repeat(2_000)),
            release: "100.100.100-alpha.100".into(),
            vitals,
        };
        Message::Announcement(Box::new(Announcement {
            beacon,
            run: Run { started: Time(i64::MAX), nonce: u64::MAX },
            sequence: u64::MAX,
            age: Duration::MAX,
            is_goodbye: false,
            echo: Some(u64::MAX),
            addresses: vec![address; addresses],
        }))
    }

    #[test]
    fn the_largest_announcement_fits_with_its_signature_and_room_for_new_fields() {
        const ROOM: usize = 200;
        let (name, keys) = (Digest::of(&"a"), sample_keys().0);
        let size = seal(name, Some(&keys), &largest(0)).len();
        assert!(size + ROOM <= MAX_BYTES, "{size}");
        let full = seal(name, Some(&keys), &largest(MAX_ADDRESSES));
        let Some(Received::Message(Message::Announcement(heard))) = open(name, Some(&keys), &full) else { panic!() };
        assert!(full.len() <= MAX_BYTES && heard.addresses.len() >= 3);
    }

    #[test]
    fn release_0_1_0_is_recognised_and_a_search_for_it_is_not() {
        let (own, other) = (Digest::of(&"a"), Digest::of(&"b"));
        let probe = Envelope { version: 1, ..DATAGRAM }.seal(&(own, 0_u32, 7_u64));
        assert_eq!(open(own, None, &probe), Some(Received::Version1(v1::Kind::Probe)));
        assert_eq!((open(other, None, &probe), open(own, None, &v1::probe(own))), (None, None));
    }

    #[test]
    fn only_whole_messages_of_this_system_are_read() {
        let (own, other) = (Digest::of(&"a"), Digest::of(&"b"));
        let bytes = seal(own, None, &largest(1));
        assert_eq!(open(own, None, &bytes), Some(Received::Message(largest(1))));
        assert_eq!(open(other, None, &bytes), None);
        assert!((0..bytes.len()).all(|length| open(own, None, &bytes[..length]).is_none()));
    }

    #[test]
    fn a_member_hears_a_clients_probes_but_not_its_announcements() {
        let (name, (member, client)) = (Digest::of(&"a"), sample_keys());
        let is_heard = |from, message| open(name, Some(&member), &seal(name, from, &message)).is_some();
        assert!(is_heard(Some(&member), largest(1)) && is_heard(Some(&client), Message::Probe { nonce: 1 }));
        assert!(!is_heard(Some(&client), largest(1)) && !is_heard(None, Message::Probe { nonce: 1 }));
    }
}
