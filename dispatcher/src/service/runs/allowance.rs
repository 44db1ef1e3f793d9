//! Shares each node's budget for state out among its shards.
//!
//! A shard that is stuck or behind would not see an order to shed state in time. So it is told beforehand how much it
//! may hold. The shares of a node add up to its budget, and follow what the shards hold.

use std::collections::BTreeMap;

use epzilla_catalog::{Allowance, Catalog, Key, Replicas, Run};
use epzilla_common::ShardId;
use epzilla_model::Pace;
use epzilla_protocol::beacon::Beacon;

use crate::service::placement::Loads;

/// A run counts as part of its shard, so that it can rejoin, while the node holds less than this of its budget.
pub const ROOM_TO_REJOIN: f64 = 0.8;

/// The bytes of each shard's state, unless all are small.
pub type Held = BTreeMap<ShardId, u64>;

/// `None` if the present one is near enough. Each new one is an entry of the log.
pub fn revised(catalog: &Catalog, nodes: &[Beacon], held: &Held, loads: &Loads, pace: Pace) -> Option<Allowance> {
    let state_bytes = |shard: ShardId| held.get(&shard).copied().unwrap_or(0);
    let mut wanted = Allowance { pace, bytes: BTreeMap::new(), other_bytes: u64::MAX };
    for node in nodes {
        let Some(budget) = node.vitals.load.budget else { continue };
        let own = catalog.all::<Replicas>().filter(|row| row.nodes.contains(&node.id));
        let held = demands(catalog, loads, own.map(|row| (row.shard, state_bytes(row.shard))).collect(), budget);
        let least = budget / (held.len() as u64 + 1);
        wanted.other_bytes = wanted.other_bytes.min(least);
        for (shard, share) in shares(held, budget) {
            wanted.bytes.entry(shard).and_modify(|bytes| *bytes = share.min(*bytes)).or_insert(share);
        }
    }
    let Some(present) = catalog.get::<Allowance>(Key::Only).filter(|row| row.pace == pace) else { return Some(wanted) };
    let is_far = |old: u64, new: u64, held: u64| old.abs_diff(new) > (new.abs_diff(held) / 4).max(new / 32);
    let mut shards = wanted.bytes.iter();
    let has_moved = shards.any(|(shard, bytes)| is_far(present.bytes_of(*shard), *bytes, state_bytes(*shard)));
    // While no node is heard, there is nothing to go by.
    let is_known = wanted.other_bytes < u64::MAX;
    if !(has_moved || is_known && is_far(present.other_bytes, wanted.other_bytes, 0)) {
        return None;
    }
    for row in catalog.all::<Replicas>() {
        wanted.bytes.entry(row.shard).or_insert(present.bytes_of(row.shard));
    }
    Some(wanted)
}

/// What each shard holds, with its runs if there is room for them.
fn demands(catalog: &Catalog, loads: &Loads, mut held: Held, budget: u64) -> Held {
    for run in Run::live(catalog) {
        let bytes = loads.of_run(run.id).map(|load| load.state_bytes).max().unwrap_or(0);
        if (held.values().sum::<u64>() + bytes) as f64 <= ROOM_TO_REJOIN * budget as f64 {
            held.entry(run.home(catalog)).and_modify(|own| *own += bytes);
        }
    }
    held
}

/// Small shards come first, and get room to grow. So when the budget runs out, it is the largest that must shed state.
fn shares(held: Held, budget: u64) -> Vec<(ShardId, u64)> {
    let (count, spare) = (held.len() as u64, budget.saturating_sub(held.values().sum()));
    let mut ascending = Vec::from_iter(held);
    ascending.sort_by_key(|(_, bytes)| *bytes);
    let mut left = budget;
    let share = |(done, (shard, bytes)): (u64, (ShardId, u64))| {
        let wish = (bytes + spare / count).max(bytes + bytes / 2 + budget / (8 * count));
        let share = if done + 1 == count { left } else { wish.min(left / (count - done)) };
        left -= share;
        (shard, share)
    };
    (0..).zip(ascending).map(share).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shares_add_up_to_the_budget_and_only_the_largest_shard_runs_out() {
        let of = |held: [u64; 3]| {
            let shares: BTreeMap<_, _> = shares((1..).map(ShardId).zip(held).collect(), 2_400).into_iter().collect();
            Vec::from_iter(shares.into_values())
        };
        assert_eq!(of([0, 0, 0]), [800, 800, 800]);
        assert_eq!(of([0, 1_200, 300]), [300, 1_500, 600]);
        assert_eq!(of([100, 2_300, 0]), [250, 2_050, 100]);
        assert_eq!(of([700, 900, 1_000]), [800, 800, 800]);
    }
}
