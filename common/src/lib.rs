//! What every process of a system stands on: ids, the host, credentials, and calls to other processes.
//!
//! Internal to epzilla: this crate has no stable API.

mod backoff;
pub mod host;
mod ids;
pub mod rpc;
pub mod security;

pub use backoff::Backoff;
pub use ids::{Cursor, Epoch, LogIndex, MemberId, ProducerId, Revision, Role, ShardId, SystemId};
