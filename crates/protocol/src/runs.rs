//! Background runs: their alerts on the way into the log, how they are doing, and who waits for them.

use epzilla_catalog::Mark;
use epzilla_common::{LogIndex, RunId};
use epzilla_model::{Name, Position, Time};
use serde::{Deserialize, Serialize};

use crate::output::Record;
use crate::status::TriggerReport;

/// From a node to any dispatcher. It is stored in the log, and takes effect only if the run's output there ends at
/// `from`. The answer is where that ends afterwards, or `None` if the run has ended or has lost members.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Deliver {
    pub run: RunId,
    /// How many the run had when this was computed.
    pub members: usize,
    pub from: Mark,
    pub to: Mark,
    /// The first that it has yet to compute.
    pub entry: LogIndex,
    /// Of the one that it is computing.
    pub arrival: Option<Time>,
    #[serde(with = "epzilla_alerts::page")]
    pub records: Vec<Record>,
}

/// Of one replica.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunLoad {
    pub run: RunId,
    pub state: RunState,
    /// How far it has computed. After a start that is less than what has been delivered.
    pub position: Position,
    /// Positions for each second of work, lately. `None` until it has worked for a while.
    pub speed: Option<f64>,
    /// The share of a thread that it keeps busy.
    pub busy: f64,
    pub state_bytes: u64,
    /// How much of that it holds only to feed its own slots.
    #[serde(default)]
    pub feeding_bytes: u64,
    /// The last position at which a shard would have taken it out.
    pub last_overdraft: Option<Position>,
    /// Of its members, or of some if they are many. The counts of alerts and rejects are in the catalog.
    pub triggers: Vec<TriggerReport>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum RunState {
    #[default]
    Starting,
    /// It builds state from the log, and has come through this share of it.
    Warming(f64),
    Running,
    /// It has let go of its state, which had grown to `held` bytes, and starts again once the node has `wanted` for it.
    NeedsMemory {
        held: u64,
        wanted: u64,
    },
    /// It cannot be computed here, for this reason.
    Lost(String),
}

impl RunLoad {
    /// In how many seconds it should get there. `None` if that is not known yet.
    pub fn seconds_to(&self, position: Position) -> Option<f64> {
        match self.state {
            RunState::NeedsMemory { .. } | RunState::Lost(_) => Some(f64::INFINITY),
            _ if self.position >= position => Some(0.0),
            _ => self.speed.map(|speed| (position.0 - self.position.0) as f64 / speed),
        }
    }
}

/// From a subscriber that has read the alert log to `reached`, and wants all that follows from the positions before
/// `before`. A long poll.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AwaitDelayed {
    pub before: Position,
    pub reached: Position,
    /// Only these, unless there are none.
    pub names: Vec<Name>,
    pub owner: Option<Name>,
    /// As in the last answer.
    #[serde(default)]
    pub corrected: Option<Position>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Delayed {
    /// Read on to here.
    pub end: Position,
    /// If not, ask again from there.
    pub is_final: bool,
    /// The triggers that are too far behind to wait for.
    pub behind: Vec<Name>,
    /// The late alerts that it wants stand before this position, once that is known. Later corrections do not move it.
    #[serde(default)]
    pub corrected: Option<Position>,
}
