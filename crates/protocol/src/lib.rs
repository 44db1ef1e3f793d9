//! What crosses the network: beacons, and the calls from one role to another or from a client to a role.
//!
//! Internal to epzilla: this crate has no stable API.

pub mod access;
pub mod alerts;
pub mod beacon;
pub mod catalog;
pub mod checkpoint;
pub mod connectors;
pub mod decide;
pub mod definitions;
pub mod excerpt;
pub mod ingest;
pub mod inquiry;
pub mod load;
pub mod log;
pub mod lookup;
pub mod members;
pub mod output;
pub mod runs;
pub mod services;
pub mod sinks;
pub mod status;
