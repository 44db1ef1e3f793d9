//! From the dispatchers' leader to a node: how hard its replicas work, and on what.

use epzilla_model::{Name, Position};
use serde::{Deserialize, Serialize};

use epzilla_common::ShardId;

/// Answered at once, for the replicas that have started.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GetLoad {}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ShardLoad {
    pub shard: ShardId,
    pub position: Position,
    /// The share of the last second for which it has kept a thread busy.
    pub busy: f64,
    /// An estimate.
    pub state_bytes: u64,
    pub profile: Profile,
}

/// Where a shard's recent work has gone, in units that compare only within it. Empty if it is nearly idle.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Profile {
    pub by_slot: Vec<u64>,
    /// The heaviest first. The many light ones are left out.
    pub by_definition: Vec<(Name, u64)>,
    /// A definition, and the key that has most of its rows, as JSON. The key is empty if it has none.
    pub hot_key: Option<(Name, String)>,
}
