//! Packs a program's sets into shards for a number of threads.

use epzilla_model::SlotRange;
use epzilla_sql::{Program, Set};

/// What one shard runs. A set that does not split needs all slots.
#[derive(Clone, Debug, PartialEq)]
pub struct ShardSpec {
    /// Indexes into the program's sets.
    pub sets: Vec<usize>,
    pub slots: SlotRange,
}

impl ShardSpec {
    /// Indexes into the program's definitions, ascending.
    pub fn members(&self, program: &Program) -> Vec<usize> {
        let mut members: Vec<_> = self.sets.iter().flat_map(|&set| &program.sets[set].members).copied().collect();
        members.sort_unstable();
        members
    }
}

/// Each range of slots holds its own copy of the network, so a large program gets fewer ranges than threads.
const MOST_COPIED_DEFINITIONS: usize = 100_000;

/// With more sets that keep no state, copies would cost more than it saves to show each event to only one shard.
const MOST_COPIED_STATELESS_SETS: usize = 10_000;

/// Sets that split stay together, so that they share one index, and are cut by slots. The rest are dealt out whole.
pub fn partition(program: &Program, threads: usize) -> Vec<ShardSpec> {
    let all = 0..program.sets.len();
    if threads <= 1 || all.is_empty() {
        return vec![ShardSpec { sets: all.collect(), slots: SlotRange::ALL }];
    }
    let keeps_state = |set: &Set| set.members.iter().any(|&member| program.definitions[member].keeps_state);
    let are_few = program.sets.iter().filter(|set| !keeps_state(set)).count() <= MOST_COPIED_STATELESS_SETS;
    let is_cut = |set: &Set| set.splits && (are_few || keeps_state(set));
    let (splitting, whole): (Vec<_>, Vec<_>) = all.partition(|&set| is_cut(&program.sets[set]));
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

#[cfg(test)]
mod tests {
    use epzilla_sql::{Source, compile};

    use super::*;

    fn shards(filters: usize) -> Vec<(usize, usize)> {
        let mut text = "CREATE STREAM e (ts TIMESTAMP, n INT, WATERMARK FOR ts AS ts);
            CREATE TRIGGER quiet AS SELECT n FROM e SUPPRESS BY n FOR INTERVAL '1' HOUR;"
            .to_owned();
        text.extend((0..filters).map(|n| format!("CREATE TRIGGER t{n} AS SELECT n FROM e WHERE n = {n};")));
        let program = compile(&[Source { name: "rules.sql".into(), text }]).unwrap();
        partition(&program, 2).iter().map(|shard| (shard.sets.len(), shard.slots.count())).collect()
    }

    #[test]
    fn very_many_sets_without_state_are_dealt_out_and_not_copied() {
        assert_eq!(shards(10_000), [(10_001, 128), (10_001, 128)]);
        assert_eq!(shards(10_001), [(1, 128), (1, 128), (5_001, 256), (5_000, 256)]);
    }
}
