//! What every process of a system stands on: ids, the host, credentials, and calls to other processes.
//!
//! Internal to epzilla: this crate has no stable API.

mod backoff;
mod connections;
pub mod host;
mod ids;
mod memory;
pub mod rpc;
pub mod security;

pub use backoff::Backoff;
pub use connections::{Activity, Connections, raise_file_limit};
pub use ids::{Cursor, Epoch, LogIndex, MemberId, ProducerId, Revision, Role, RunId, ShardId, SystemId};
pub use memory::Memory;
