//! The client SDK of epzilla: apply triggers to a running system, send it events, and follow its alerts.
//!
//! A [`Client`] finds the system that a settings file names, and goes on with another member when one fails. It needs
//! a tokio runtime with time and I/O enabled.
//!
//! ```no_run
//! use epzilla_client::{Apply, Client, Subscribe};
//! use serde_json::json;
//!
//! # async fn example() -> Result<(), epzilla_client::Error> {
//! let client = Client::connect("run/epzilla.toml").await?;
//! let rules = "CREATE STREAM readings (sensor VARCHAR, celsius DOUBLE);
//!              CREATE TRIGGER hot AS SELECT sensor FROM readings WHERE celsius > 90;";
//! client.apply(Apply::new().sql("rules.sql", rules)).await?;
//! let mut alerts = client.alerts(Subscribe::from_now().trigger("hot")).await?;
//!
//! let mut producer = client.producer();
//! producer.send("readings", &json!({"sensor": "boiler", "celsius": 97.5})).await?;
//! producer.flush().await?;
//!
//! while let Some(alert) = alerts.next().await? {
//!     println!("{}", alert.json());
//! }
//! # Ok(())
//! # }
//! ```

#![deny(missing_docs)]

mod advance;
mod apply;
mod client;
mod error;
#[doc(hidden)]
pub mod internal;
mod producer;
mod reason;
mod route;
mod subscription;
#[cfg(test)]
mod tests;
mod time;

pub use advance::Advance;
pub use apply::{Applied, Apply, DefinitionKind, Effect, Outcome};
pub use client::{Client, Options};
pub use error::{Error, ErrorKind};
pub use producer::{Producer, Receipt, RejectedEvent};
pub use reason::Reason;
pub use subscription::{Alert, Cursor, Reject, Subscribe, Subscription};
