//! What `--json` and the HTTP API both show. Every key is always there, with `null` for what is not known.

mod act;
mod applied;
mod status;

pub use act::Act;
pub use applied::Applied;
pub(crate) use status::{Connector, Member, Trigger};
pub use status::{Status, health, http_address, state_name};
