//! What members announce about themselves, and how a client finds the first of them.
//!
//! Every member hears every other several times a second, so fields have one letter as their tag.

pub mod datagram;
mod probe;
pub mod v1;

use std::net::SocketAddr;

use epzilla_model::Position;
use epzilla_model::codec::tagged::is_default;
pub use probe::{first_contacts, probe};
use serde::{Deserialize, Serialize};

use epzilla_common::{LogIndex, MemberId, Role, SystemId};

/// The release of this program.
pub const RELEASE: &str = if cfg!(feature = "next-release") {
    concat!(env!("CARGO_PKG_VERSION"), "+next")
} else {
    env!("CARGO_PKG_VERSION")
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Beacon {
    /// `None` until the member has learnt of a founded system.
    #[serde(rename = "s")]
    pub system: Option<SystemId>,
    #[serde(rename = "i")]
    pub id: MemberId,
    #[serde(rename = "r")]
    pub role: Role,
    /// Of a node that is no spare.
    #[serde(rename = "c")]
    pub cluster: Option<String>,
    /// For calls over TCP and for datagrams alike.
    #[serde(rename = "a")]
    pub address: SocketAddr,
    /// Minted with the data folder. A member that has lost its folder comes back with another.
    #[serde(rename = "f")]
    pub folder: u64,
    #[serde(rename = "p")]
    pub pid: u32,
    #[serde(rename = "d")]
    pub data: String,
    /// The `RELEASE` of its program.
    #[serde(rename = "R")]
    pub release: String,
    #[serde(rename = "v")]
    pub vitals: Vitals,
}

/// Soft state, which stays out of the catalog. Each role fills what concerns it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Vitals {
    /// A dispatcher that votes, knows a leader and is not far behind it, or an accumulator that is in sync.
    #[serde(rename = "s", default, skip_serializing_if = "is_default")]
    pub is_serving: bool,
    #[serde(rename = "l", default, skip_serializing_if = "is_default")]
    pub leads: bool,
    /// An accumulator that is to get no new clients.
    #[serde(rename = "d", default, skip_serializing_if = "is_default")]
    pub is_draining: bool,
    /// A dispatcher's or accumulator's clients of the last few seconds.
    #[serde(rename = "c", default, skip_serializing_if = "is_default")]
    pub clients: u32,
    #[serde(rename = "e", default, skip_serializing_if = "is_default")]
    pub events_a_second: u64,
    /// How far a dispatcher has applied the log, or before where an accumulator's alerts are durable.
    #[serde(rename = "p", default, skip_serializing_if = "is_default")]
    pub position: Position,
    /// The barrier of the latest checkpoint of which a dispatcher holds all parts durably.
    #[serde(rename = "h", default, skip_serializing_if = "is_default")]
    pub holds: Option<LogIndex>,
    #[serde(rename = "D", default, skip_serializing_if = "is_default")]
    pub disk: DiskHealth,
    /// Differs from one start of the process to the next.
    #[serde(rename = "r", default, skip_serializing_if = "is_default")]
    pub run: u32,
    #[serde(rename = "L", default, skip_serializing_if = "is_default")]
    pub load: Load,
    /// Where a dispatcher serves HTTP, and whether under TLS.
    #[serde(rename = "H", default, skip_serializing_if = "is_default")]
    pub http: Option<(SocketAddr, bool)>,
    #[cfg(feature = "next-release")]
    pub added: Option<u64>,
}

/// A node's. The shares are in percent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Load {
    #[serde(rename = "t")]
    pub threads: u16,
    /// How much of their time its threads compute.
    #[serde(rename = "b")]
    pub busy: u8,
    /// Of one thread.
    #[serde(rename = "s")]
    pub busiest_shard: u8,
    #[serde(rename = "c")]
    pub cpu: u8,
    #[serde(rename = "m")]
    pub memory: u8,
    #[serde(rename = "n")]
    pub network: u8,
    #[serde(rename = "l")]
    pub lag: u8,
    /// The bytes that its shards' state may take, if there is a limit, and how much of that is taken.
    #[serde(rename = "B", default, skip_serializing_if = "is_default")]
    pub budget: Option<u64>,
    #[serde(rename = "S", default, skip_serializing_if = "is_default")]
    pub state: u8,
    /// The bytes that its tables take, and that more of them may.
    #[serde(rename = "T", default, skip_serializing_if = "is_default")]
    pub table_bytes: u64,
    #[serde(rename = "R", default, skip_serializing_if = "is_default")]
    pub table_room: Option<u64>,
    /// The bytes that one more background run may take.
    #[serde(rename = "r", default, skip_serializing_if = "is_default")]
    pub run_room: Option<u64>,
}

impl Load {
    /// Whatever it is shortest of.
    pub fn pressure(self) -> u8 {
        [self.busy, self.cpu, self.memory, self.state, self.network, self.lag].into_iter().max().unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum DiskHealth {
    #[default]
    Sound,
    Full,
    /// And not repaired so far.
    Damaged,
}
