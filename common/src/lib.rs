//! What the roles and the SDK share: calls, feeds, the catalog, discovery and election.
//!
//! Internal to epzilla: this crate has no stable API.

pub mod beacon;
pub mod catalog;
pub mod host;
mod ids;
#[cfg(feature = "member")]
pub mod member;
pub mod protocol;
pub mod rpc;
pub mod security;

pub use ids::{Epoch, LogIndex, MemberId, ProducerId, Revision, Role, ShardId, SystemId};
