//! From the dispatchers' leader to a node: how hard its replicas work, and on what.

use epzilla_model::{Name, Position, Stage};
use serde::{Deserialize, Serialize};

use crate::runs::RunLoad;
use crate::status::TriggerReport;
use epzilla_common::ShardId;

/// Answered at once, for the replicas that have started.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GetLoad {}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NodeLoad {
    pub shards: Vec<ShardLoad>,
    pub runs: Vec<RunLoad>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ShardLoad {
    pub shard: ShardId,
    pub position: Position,
    /// The share of the last second for which it has kept a thread busy.
    pub busy: f64,
    /// The seconds of work that a position has lately taken. `None` until it has computed some with its present slots.
    #[serde(default)]
    pub position_cost: Option<f64>,
    /// An estimate of the memory that its operators take.
    pub state_bytes: u64,
    /// The definitions that have most of that.
    pub largest: Vec<(Name, u64)>,
    /// How much of it each stage has.
    #[serde(default)]
    pub state_by_stage: Vec<(Stage, u64)>,
    pub profile: Profile,
    /// The corrections that it could take over at once, by number.
    #[serde(default)]
    pub prepared: Vec<u64>,
}

/// Where a shard's recent work has gone, in units that compare only within it. Empty if it is nearly idle.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Profile {
    /// By `StageSlot`, from the first to the last that has any.
    pub first_slot: usize,
    pub by_slot: Vec<u64>,
    /// The rows a second that each stage gets from earlier ones.
    #[serde(default)]
    pub fed: Vec<(Stage, f64)>,
    /// The heaviest first. The many light ones are left out.
    pub by_definition: Vec<(Name, u64)>,
    /// A definition, and the key that has most of its rows, as JSON. The key is empty if it has none.
    pub hot_key: Option<(Name, String)>,
    /// Whether `Stage::SUMS` could take the first step for that, and does not yet.
    #[serde(default)]
    pub takes_sums: bool,
}

impl Profile {
    /// Gives each trigger its part of `busy`. They are sorted by name.
    pub fn share_out(&self, busy: f64, triggers: &mut [TriggerReport]) {
        let of_definitions = self.by_definition.iter().map(|(_, units)| units).sum::<u64>();
        let total = of_definitions.max(self.by_slot.iter().sum()).max(1) as f64;
        for (name, units) in &self.by_definition {
            if let Ok(at) = triggers.binary_search_by(|trigger| trigger.name.cmp(name)) {
                triggers[at].busy = busy * *units as f64 / total;
            }
        }
    }
}
