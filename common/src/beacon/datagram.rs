//! What crosses the datagram sockets. Each message fits one Ethernet frame, and whatever is not a message of this
//! system in this version is dropped without a word.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use epzilla_model::codec::Envelope;
use epzilla_model::{Digest, Time};
use serde::{Deserialize, Serialize};

use super::Beacon;
use crate::host::Datagrams;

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
    /// Reserved. Neither written nor checked.
    mac: Option<[u8; 32]>,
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
}

impl Port {
    pub fn new(socket: Arc<dyn Datagrams>, system_name: &str) -> Self {
        Self { socket, system_name: Digest::of(&system_name) }
    }

    /// Any datagram may be lost, so a failure is only logged.
    pub async fn send(&self, message: &Message, targets: &[SocketAddr]) {
        let bytes = seal(self.system_name, message);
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
                Ok((length, from)) => match open(self.system_name, &bytes[..length.min(MAX_BYTES)]) {
                    Some(message) => return (message, from),
                    None => tracing::trace!(%from, "ignored a datagram"),
                },
                Err(error) => {
                    tracing::debug!(%error, "cannot receive a datagram");
                    tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                }
            }
        }
    }
}

fn seal(system_name: Digest, message: &Message) -> Vec<u8> {
    DATAGRAM.seal(&Datagram { system_name, message, mac: None })
}

fn open(system_name: Digest, bytes: &[u8]) -> Option<Message> {
    let datagram: Datagram<Message> = DATAGRAM.open(bytes).ok()?;
    (datagram.system_name == system_name).then_some(datagram.message)
}

/// The end of a folder's path, as much as a beacon has room for.
#[cfg(feature = "member")]
pub fn shorten(path: &str) -> String {
    const MAX_PATH_BYTES: usize = 384;
    match path.len().checked_sub(MAX_PATH_BYTES) {
        None | Some(0) => path.into(),
        Some(excess) => format!("...{}", &path[path.ceil_char_boundary(excess)..]),
    }
}

#[cfg(all(test, feature = "member"))]
mod tests {
    use epzilla_model::Position;

    use super::*;
    use crate::beacon::Vitals;
    use crate::{LogIndex, MemberId, Role, SystemId};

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
    fn the_largest_announcement_fits_with_a_mac() {
        let datagram = Datagram { system_name: Digest::of(&"a"), message: largest(), mac: Some([0xff; 32]) };
        assert!(DATAGRAM.seal(&datagram).len() <= MAX_BYTES);
    }

    #[test]
    fn only_whole_messages_of_this_system_are_read() {
        let (own, other) = (Digest::of(&"a"), Digest::of(&"b"));
        let bytes = seal(own, &largest());
        assert_eq!(open(own, &bytes), Some(largest()));
        assert_eq!(open(other, &bytes), None);
        assert!((0..bytes.len()).all(|length| open(own, &bytes[..length]).is_none()));
    }
}
