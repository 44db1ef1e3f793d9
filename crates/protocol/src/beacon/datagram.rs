//! What crosses the datagram sockets. Each message fits one Ethernet frame, and whatever is not a message of this
//! system, in this version and signed if there are keys, is dropped without a word.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use epzilla_model::codec::Envelope;
use epzilla_model::{Digest, Time};
use serde::{Deserialize, Serialize};

use super::Beacon;
use epzilla_common::host::{Datagrams, Host};
use epzilla_common::security::{Keys, Signer};

const DATAGRAM: Envelope = Envelope { what: "a datagram", magic: *b"EPZU", version: 1 };
const MAX_BYTES: usize = 1_400;
/// The most that one announcement passes on.
pub const MAX_ADDRESSES: usize = 32;
/// Keeps a socket that fails for good from taking a core.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(10);

#[derive(Serialize, Deserialize)]
struct Datagram<M> {
    system_name: Digest,
    message: M,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Message {
    /// Asks every member that hears it for an announcement.
    Probe {
        nonce: u64,
    },
    Announcement(Box<Announcement>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Announcement {
    pub beacon: Beacon,
    pub run: Run,
    /// Counts the announcements of one run.
    pub sequence: u64,
    /// How long the run has lasted, by a clock that does not jump.
    pub age: Duration,
    pub is_goodbye: bool,
    /// The nonce of the probe that it answers, which proves that the sender was alive after that probe.
    pub echo: Option<u64>,
    /// Of other live members, where there is no multicast.
    pub addresses: Vec<SocketAddr>,
}

/// One life of a member's process. A later one is greater, unless the clock has been set back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Run {
    pub started: Time,
    pub nonce: u64,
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
        let bytes = seal(self.system_name, self.keys.as_deref(), message);
        for &to in targets {
            if let Err(error) = self.socket.send(&bytes, to).await {
                tracing::debug!(%to, %error, "cannot send a datagram");
            }
        }
    }

    /// Cancel-safe.
    pub async fn receive(&self) -> (Message, SocketAddr) {
        let mut bytes = [0; MAX_BYTES];
        loop {
            match self.socket.receive(&mut bytes).await {
                Ok((length, from)) => {
                    match open(self.system_name, self.keys.as_deref(), &bytes[..length.min(MAX_BYTES)]) {
                        Some(message) => return (message, from),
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
    let mut bytes = DATAGRAM.seal(&Datagram { system_name, message });
    keys.inspect(|keys| keys.sign(&mut bytes));
    bytes
}

fn open(system_name: Digest, keys: Option<&Keys>, bytes: &[u8]) -> Option<Message> {
    let (bytes, signer) = keys.map_or(Some((bytes, Signer::Member)), |keys| keys.verify(bytes))?;
    let datagram: Datagram<Message> = DATAGRAM.open(bytes).ok()?;
    let may_say_it = signer == Signer::Member || matches!(datagram.message, Message::Probe { .. });
    (datagram.system_name == system_name && may_say_it).then_some(datagram.message)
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
    use crate::beacon::Vitals;
    use epzilla_common::security::sample_keys;
    use epzilla_common::{LogIndex, MemberId, Role, SystemId};

    fn largest() -> Message {
        let name = "n".repeat(epzilla_config::MAX_NAME_BYTES);
        let address = (std::net::Ipv6Addr::LOCALHOST, u16::MAX).into();
        let vitals = Vitals {
            clients: u32::MAX,
            events_a_second: u64::MAX,
            position: Position(u64::MAX),
            holds: Some(LogIndex(u64::MAX)),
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
            vitals,
        };
        Message::Announcement(Box::new(Announcement {
            beacon,
            run: Run { started: Time(i64::MAX), nonce: u64::MAX },
            sequence: u64::MAX,
            age: Duration::MAX,
            is_goodbye: false,
            echo: Some(u64::MAX),
            addresses: vec![address; MAX_ADDRESSES],
        }))
    }

    #[test]
    fn the_largest_announcement_fits_with_its_tags() {
        assert!(seal(Digest::of(&"a"), Some(&sample_keys().0), &largest()).len() <= MAX_BYTES);
    }

    #[test]
    fn only_whole_messages_of_this_system_are_read() {
        let (own, other) = (Digest::of(&"a"), Digest::of(&"b"));
        let bytes = seal(own, None, &largest());
        assert_eq!(open(own, None, &bytes), Some(largest()));
        assert_eq!(open(other, None, &bytes), None);
        assert!((0..bytes.len()).all(|length| open(own, None, &bytes[..length]).is_none()));
    }

    #[test]
    fn a_member_hears_a_clients_probes_but_not_its_announcements() {
        let (name, (member, client)) = (Digest::of(&"a"), sample_keys());
        let is_heard = |from, message| open(name, Some(&member), &seal(name, from, &message)).is_some();
        assert!(is_heard(Some(&member), largest()) && is_heard(Some(&client), Message::Probe { nonce: 1 }));
        assert!(!is_heard(Some(&client), largest()) && !is_heard(None, Message::Probe { nonce: 1 }));
    }
}
