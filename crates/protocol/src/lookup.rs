//! From a client to a name server.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use epzilla_common::{MemberId, Role, SystemId};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lookup {
    pub role: Role,
    /// Whether the client will stay with the first member, and so counts toward its load.
    pub settles: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Found {
    pub system: Option<SystemId>,
    /// The live ones: those that serve before the others, then the least loaded first.
    pub members: Vec<Contact>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contact {
    pub id: MemberId,
    pub address: SocketAddr,
}
