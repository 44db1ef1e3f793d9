//! Gives every new definition a shard, so that each set is on one, and keeps the shards' weights.
//!
//! A set with live members stays where most of their weight is, and the others move there. Wholly new sets go, the
//! heaviest first, to the lightest shard.

mod sets;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use epzilla_common::ShardId;
use epzilla_common::catalog::{Catalog, Derived, Shard};
use epzilla_model::SlotRange;

use super::Context;
use super::fates::Fates;
use super::rows::Rows;

/// It always exists, so that some shard holds the tables.
const FIRST_SHARD: ShardId = ShardId(1);
/// The cost of an operator, where an indexed condition costs 1.
const OPERATOR_WEIGHT: u64 = 10;

type Weights = BTreeMap<ShardId, u64>;

/// Returns the moves, as `(from, to)`.
pub fn place(context: &Context, fates: &Fates, shards: usize, rows: &mut Rows) -> Vec<(ShardId, ShardId)> {
    let mut weights: Weights = context.catalog.all::<Shard>().map(|shard| (shard.id, shard.weight)).collect();
    weights.entry(FIRST_SHARD).or_default();
    fates.ended().for_each(|row| relieve(&mut weights, row));
    let (mut moves, mut free) = (BTreeSet::new(), Vec::new());
    for set in sets::find(context, fates, &rows.new) {
        let Some(home) = heaviest(&set.live) else {
            free.push((set.new.iter().map(|&place| weight(&rows.new[place])).sum::<u64>(), set.new));
            continue;
        };
        for row in set.live.into_iter().filter(|row| row.shard != home) {
            moves.insert((row.shard, home));
            relieve(&mut weights, row);
            settle(&mut weights, rows.amend(row), home);
        }
        set.new.into_iter().for_each(|place| settle(&mut weights, &mut rows.new[place], home));
    }
    free.sort_by_key(|(weight, _)| Reverse(*weight));
    for (weight, members) in free {
        let home = if weight == 0 { FIRST_SHARD } else { lightest(&weights, shards) };
        members.into_iter().for_each(|place| settle(&mut weights, &mut rows.new[place], home));
    }
    rows.shards = changed(context.catalog, weights);
    moves.into_iter().collect()
}

/// A view without state runs only where it is read.
fn weight(row: &Derived) -> u64 {
    u64::from(sets::binds(row)) + OPERATOR_WEIGHT * row.operators.len() as u64
}

fn relieve(weights: &mut Weights, row: &Derived) {
    weights.entry(row.shard).and_modify(|sum| *sum = sum.saturating_sub(weight(row)));
}

fn settle(weights: &mut Weights, row: &mut Derived, shard: ShardId) {
    row.shard = shard;
    *weights.entry(shard).or_default() += weight(row);
}

/// The shard that has the most of these.
fn heaviest(rows: &[&Derived]) -> Option<ShardId> {
    let mut weights = Weights::new();
    rows.iter().for_each(|row| *weights.entry(row.shard).or_default() += weight(row));
    weights.into_iter().min_by_key(|(_, weight)| Reverse(*weight)).map(|(shard, _)| shard)
}

/// A new shard, if there may be more and none is empty.
fn lightest(weights: &Weights, shards: usize) -> ShardId {
    let unborn = weights.keys().next_back().filter(|_| weights.len() < shards).map(|last| (0, ShardId(last.0 + 1)));
    let existing = weights.iter().map(|(&shard, &weight)| (weight, shard));
    existing.chain(unborn).min().map_or(FIRST_SHARD, |(_, shard)| shard)
}

fn changed(catalog: &Catalog, weights: Weights) -> Vec<Shard> {
    let row = |(id, weight)| match catalog.get::<Shard>(id) {
        Some(live) => (live.weight != weight).then(|| Shard { weight, ..live.clone() }),
        None => Some(Shard { id, slots: SlotRange::ALL, weight }),
    };
    weights.into_iter().filter_map(row).collect()
}
