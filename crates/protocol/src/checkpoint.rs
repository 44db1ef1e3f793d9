//! A checkpoint's parts, from whoever has them: the node that saved one, or a dispatcher that holds it.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use epzilla_common::{LogIndex, ShardId};

/// Each is sealed in an envelope with its own version and checksum. Members of two releases may make different bytes of
/// the same state, so a part is read whole from one of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Part {
    Catalog,
    /// The dispatchers' own: clocks, producers and voters.
    StateMachine,
    Shard(ShardId),
}

/// A long poll. `Unavailable` says "not yet", and `Gone` that a later checkpoint has taken its place.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "next-release", serde(tag = "added"))]
pub struct ReadPart {
    pub barrier: LogIndex,
    pub part: Part,
    pub offset: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "next-release", serde(tag = "added"))]
pub struct PartPage {
    /// Of the whole part.
    pub size: u64,
    pub bytes: Bytes,
}

impl PartPage {
    pub const BYTES: usize = 2 << 20;

    /// The page of `part` that starts at `offset`.
    pub fn of(part: &Bytes, offset: u64) -> Self {
        let start = part.len().min(offset as usize);
        Self { size: part.len() as u64, bytes: part.slice(start..part.len().min(start + Self::BYTES)) }
    }
}

/// Reads a whole part from one member.
pub async fn fetch(
    caller: &epzilla_common::rpc::Caller,
    from: std::net::SocketAddr,
    barrier: LogIndex,
    part: Part,
) -> epzilla_common::rpc::Answer<Bytes> {
    let mut whole = Vec::new();
    loop {
        let page = caller.call(from, &ReadPart { barrier, part, offset: whole.len() as u64 }).await?;
        whole.extend_from_slice(&page.bytes);
        if page.bytes.is_empty() || whole.len() as u64 >= page.size {
            return Ok(whole.into());
        }
    }
}
