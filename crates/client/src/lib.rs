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
mod applied;
mod apply;
mod client;
mod decide;
mod error;
mod history;
#[doc(hidden)]
pub mod internal;
mod producer;
mod query;
mod reason;
mod route;
mod row;
mod subscription;
#[cfg(test)]
mod tests;
mod time;
mod why;

pub use advance::Advance;
pub use applied::{Applied, DefinitionKind, Effect, Outcome, StateSource};
pub use apply::Apply;
pub use client::{Client, Options};
pub use decide::{Decide, Decision};
pub use error::{Error, ErrorKind};
pub use history::{Change, History, Revision};
pub use producer::{Producer, Receipt, RejectedEvent};
pub use query::{Query, Rows};
pub use reason::Reason;
pub use row::{Difference, Row};
pub use subscription::{Alert, Cursor, Reject, Search, Subscribe, Subscription};
pub use why::Why;
