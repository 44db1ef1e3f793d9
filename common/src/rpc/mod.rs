//! Calls between processes: typed requests over tarpc.
//!
//! tarpc has no streams, so a feed is a long poll. A handler is dropped when its caller stops waiting.

mod caller;
mod greeting;
mod server;
#[cfg(test)]
mod tests;
mod wire;

use std::fmt::Display;
use std::time::Duration;

pub use caller::Caller;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub use server::{Router, serve};
pub use wire::{Identity, MAX_FRAME_BYTES};

use crate::security::Access;

/// The longest that a handler holds a long poll.
pub const POLL: Duration = Duration::from_secs(1);
/// How long a caller waits for an ordinary call or a long poll.
pub const PATIENCE: Duration = Duration::from_secs(3);

pub trait Request: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Names the call on the wire. A change to a released request or its reply needs a new name.
    const NAME: &'static str;
    const ACCESS: Access = Access::Member;
    type Reply: Serialize + DeserializeOwned + Send + 'static;
}

/// Declares requests: `Type as "name" => Reply;`. One that clients may make has `needs Right` after its name.
#[macro_export]
macro_rules! requests {
    ($($request:ty as $name:literal $(needs $access:ident)? => $reply:ty;)*) => {$(
        impl $crate::rpc::Request for $request {
            const NAME: &'static str = $name;
            $(const ACCESS: $crate::security::Access = $crate::security::Access::$access;)?
            type Reply = $reply;
        }
    )*};
}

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
    /// The member belongs to another system, or does not know the call.
    Foreign,
    /// The caller's token does not allow it.
    Denied,
}

impl Cause {
    pub fn because(self, message: impl Display) -> Refusal {
        Refusal { cause: self, message: message.to_string() }
    }
}
