//! How much work a step of a plan may do in a live shard.

use serde::{Deserialize, Serialize};

/// A token bucket. Work is counted in units that follow from the log alone, each about a nanosecond of a current core.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pace {
    /// The most that can be saved up.
    pub burst: u64,
    /// What each second of arrival time adds, and each position of the log.
    pub a_second: u64,
    pub a_position: u64,
}
