//! Packs a program's sets into shards for a number of threads.

use epzilla_model::SlotRange;
use epzilla_sql::Program;

/// What one shard runs. A set that does not split needs all slots.
#[derive(Clone, Debug, PartialEq)]
pub struct ShardSpec {
    /// Indexes into the program's sets.
    pub sets: Vec<usize>,
    pub slots: SlotRange,
}

/// Each range of slots holds its own copy of the network, so a large program gets fewer ranges than threads.
const MOST_COPIED_DEFINITIONS: usize = 100_000;

/// Sets that split stay together, so that they share one index, and are cut by slots. The rest are dealt out whole.
pub fn partition(program: &Program, threads: usize) -> Vec<ShardSpec> {
    let all = 0..program.sets.len();
    if threads <= 1 || all.is_empty() {
        return vec![ShardSpec { sets: all.collect(), slots: SlotRange::ALL }];
    }
    let (splitting, whole): (Vec<_>, Vec<_>) = all.partition(|&set| program.sets[set].splits);
    let mut shards = Vec::new();
    if !splitting.is_empty() {
        let definitions: usize = splitting.iter().map(|&set| program.sets[set].members.len()).sum();
        let ranges = threads.min((MOST_COPIED_DEFINITIONS / definitions).max(2));
        shards.extend(SlotRange::split(ranges).map(|slots| ShardSpec { sets: splitting.clone(), slots }));
    }
    let hands = threads.min(whole.len());
    let hand = |first| whole.iter().copied().skip(first).step_by(hands).collect();
    shards.extend((0..hands).map(|first| ShardSpec { sets: hand(first), slots: SlotRange::ALL }));
    shards
}
