//! What members announce about themselves, and how a client finds the first of them.

pub mod datagram;
mod probe;
pub mod v1;

use std::net::SocketAddr;

use epzilla_model::Position;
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
    pub system: Option<SystemId>,
    pub id: MemberId,
    pub role: Role,
    /// Of a node that is no spare.
    pub cluster: Option<String>,
    /// For calls over TCP and for datagrams alike.
    pub address: SocketAddr,
    /// Minted with the data folder. A member that has lost its folder comes back with another.
    pub folder: u64,
    pub pid: u32,
    pub data: String,
    /// The `RELEASE` of its program.
    pub release: String,
    pub vitals: Vitals,
}

/// Soft state, which stays out of the catalog. Each role fills what concerns it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Vitals {
    /// A dispatcher that votes, knows a leader and is not far behind it, or an accumulator that is in sync.
    pub is_serving: bool,
    pub leads: bool,
    /// An accumulator that is to get no new clients.
    pub is_draining: bool,
    /// A dispatcher's or accumulator's clients of the last few seconds.
    pub clients: u32,
    pub events_a_second: u64,
    /// How far a dispatcher has applied the log, or before where an accumulator's alerts are durable.
    pub position: Position,
    /// The barrier of the latest checkpoint of which a dispatcher holds all parts durably.
    pub holds: Option<LogIndex>,
    pub disk: DiskHealth,
    /// Differs from one start of the process to the next.
    pub run: u32,
    pub load: Load,
    /// Where a dispatcher serves HTTP, and whether under TLS.
    pub http: Option<(SocketAddr, bool)>,
    #[cfg(feature = "next-release")]
    pub added: Option<u64>,
}

/// A node's, in percent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Load {
    pub threads: u16,
    /// How much of their time its threads compute.
    pub busy: u8,
    /// Of one thread.
    pub busiest_shard: u8,
    pub cpu: u8,
    pub memory: u8,
    pub network: u8,
    pub lag: u8,
}

impl Load {
    /// Whatever it is shortest of.
    pub fn pressure(self) -> u8 {
        [self.busy, self.cpu, self.memory, self.network, self.lag].into_iter().max().unwrap_or_default()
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
