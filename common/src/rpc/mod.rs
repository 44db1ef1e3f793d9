//! Calls between processes, as typed tarpc services.
//!
//! A *service* is a `#[tarpc::service]` trait with one method for each call, and needs one right of its callers. A
//! member implements the services of its role and adds them to its [`Router`]. Each method takes one request struct,
//! which [`service!`](crate::service) ties to it. So `caller.call(to, &request)` finds the method and the type of the
//! reply, and code that retries, relays or fails over is written once for all calls.
//!
//! A member's services share one port, and a caller's calls to it share one connection. tarpc's client and server
//! therefore carry an envelope with the service's name and its encoded request, and are compiled once for all services.
//! Since the envelope is read apart from its content, a request or reply of a later release that cannot be read is
//! refused as [`Cause::Foreign`], and the connection's other calls go on.
//!
//! tarpc has no streams, so a feed is a long poll. A handler is dropped when its caller stops waiting.

mod caller;
mod greeting;
mod server;
mod service;
#[cfg(test)]
mod tests;
mod wire;

use std::fmt::Display;
use std::time::Duration;

pub use caller::Caller;
use serde::{Deserialize, Serialize};
pub use server::{Ping, Router, grant, serve};
pub use service::{Message, Request, Service};
pub use tarpc::context::Context;
pub use tarpc::server::Serve;
pub use wire::{Identity, MAX_FRAME_BYTES};

/// The longest that a handler holds a long poll.
pub const POLL: Duration = Duration::from_secs(1);
/// How long a caller waits for an ordinary call or a long poll.
pub const PATIENCE: Duration = Duration::from_secs(3);

pub type Answer<T> = Result<T, Refusal>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub cause: Cause,
    pub message: String,
}

/// Whose fault it is, and so whether and where to ask again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// No answer came. The call may have taken effect.
    Unreachable,
    /// This member cannot serve it now, for lack of a leader or because it is behind. It may have taken effect.
    Unavailable,
    /// The system is at work and pushes back. Ask again.
    Busy,
    /// The request is wrong, and changed nothing.
    Invalid,
    /// What it rests on has changed, or has not come yet: a transaction's reads, or a producer's earlier batch.
    Conflict,
    /// What it asks for is no longer kept.
    Gone,
    /// The member belongs to another system, or one side cannot read what the other has sent.
    Foreign,
    /// The caller's token does not allow it.
    Denied,
}

impl Cause {
    pub fn because(self, message: impl Display) -> Refusal {
        Refusal { cause: self, message: message.to_string() }
    }
}
