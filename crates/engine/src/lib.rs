//! Plans to alerts: a Rete-style network whose state expires by event time.
//!
//! Internal to epzilla: this crate has no stable API.
//!
//! Alerts are a pure function of the log. The engine reads no clock, no random source and no hash-map order, and does
//! no I/O, so chunk sizes, sharing, the split into shards, and a save and restore change no alert, id or order.

mod aggregate;
mod crossing;
mod explain;
mod index;
mod meter;
mod network;
mod operator;
mod output;
mod partition;
mod prefetch;
mod row;
mod schedule;
mod shard;
mod snapshot;
mod table;
pub mod trace;

pub use crossing::Parcel;
pub use explain::{Explanation, explain};
pub use meter::Watch;
pub use operator::{KeySet, Passes, Steering, TextGauge};
pub use output::Output;
pub use partition::{ShardSpec, partition};
pub use shard::{Holding, Limits, Overdraft, Pending, Shard, StateSize, Supposed, Supposition, Usage};
pub use snapshot::{Epoch, RestoreError, Saving, StateLayer, StatePiece, Unfit, restore, state_identity};
pub use table::{TableRows, TableStore};

/// Never iterated where the order could show.
type HashMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::FixedState>;
type HashSet<K> = std::collections::HashSet<K, foldhash::fast::FixedState>;
