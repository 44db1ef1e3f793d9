//! Just enough of the datagrams of release 0.1.0 to tell people that it cannot work with this one.
//!
//! That release drops every datagram of another version without a word. So its probes are answered in its own format,
//! by a made-up member whose id is the message. Its members log that id. Its clients call that member, and are refused
//! in the greeting with a text that they print.

use std::net::SocketAddr;

use epzilla_common::Role;
use epzilla_model::Digest;
use epzilla_model::codec::{self, Envelope};

use super::RELEASE;

const DATAGRAM: Envelope = Envelope { what: "a datagram", magic: *b"EPZU", version: 1 };
const PROBE: u8 = 0;
const ANNOUNCEMENT: u8 = 1;
/// Marks the probes by which later releases look for that one, so that they do not take each other for it.
const OWN_NONCE: u64 = u64::MAX;

/// What a process of that release has sent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Probe,
    Announcement,
}

/// For the log or the user of this release.
pub fn explain(from: SocketAddr) -> String {
    format!(
        "{from} runs epzilla 0.1.0, which cannot work with this release, {RELEASE}: stop all members, start them all \
         with one release, and use it for clients too"
    )
}

/// `None` unless that release has sent it for this system.
pub(super) fn kind(system_name: Digest, content: &[u8]) -> Option<Kind> {
    let message = content.strip_prefix(&codec::encode(&system_name)[..])?;
    match message.split_first()? {
        (&PROBE, nonce) if codec::decode(nonce) != Ok(OWN_NONCE) => Some(Kind::Probe),
        (&ANNOUNCEMENT, _) => Some(Kind::Announcement),
        _ => None,
    }
}

pub(super) fn probe(system_name: Digest) -> Vec<u8> {
    DATAGRAM.seal(&(system_name, PROBE, OWN_NONCE))
}

/// One for each role that clients call. They belong to no system and do not serve, so nobody prefers them.
pub(super) fn notices(system_name: Digest, address: SocketAddr) -> [Vec<u8>; 2] {
    [(Role::Dispatcher, 1_u8), (Role::Accumulator, 3)].map(|(role, number)| {
        let id =
            format!("{role} of epzilla {RELEASE}, which cannot work with 0.1.0: stop all members and upgrade them");
        let (no_system, no_cluster, all_other_fields) = (0_u8, 0_u8, [0_u8; 28]);
        DATAGRAM.seal(&(system_name, ANNOUNCEMENT, no_system, id, number, no_cluster, address, all_other_fields))
    })
}
