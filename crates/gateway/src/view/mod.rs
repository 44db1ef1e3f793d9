//! What `--json` and the HTTP API both show. Every key is always there, with `null` for what is not known.

mod act;
mod applied;
mod revision;
mod sinks;
mod status;

pub use act::Act;
pub use applied::Applied;
pub use revision::Revision;
pub use sinks::{NewSilence, Refused, Silence};
pub(crate) use status::{Connector, Member, Trigger};
pub use status::{Status, health, http_address, state_name};

/// In RFC 3339.
pub fn time(time: std::time::SystemTime) -> String {
    epzilla_client::internal::from_std(time).to_string()
}

#[derive(serde::Serialize, utoipa::ToSchema)]
pub(crate) struct Column {
    pub name: String,
    /// As SQL spells it.
    pub r#type: String,
}
