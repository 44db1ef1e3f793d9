//! Gives every new definition a shard group, so that each set is in one, and keeps the shard groups' weights.
//!
//! A set with live members stays where most of their weight is, and the others move there. Wholly new sets go, the
//! heaviest first, to the lightest shard group outside the loaded clusters. A shard group that is split takes only sets
//! that split.

mod sets;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use epzilla_catalog::{Catalog, Derived, LoadIndex, Replicas, Shard};
use epzilla_common::ShardId;
use epzilla_model::SlotRange;

use super::Context;
use super::decisions::Decisions;
use super::rows::Rows;
use crate::shard_groups::{self, FIRST_SHARD, weight};

struct ShardGroups<'a> {
    catalog: &'a Catalog,
    weights: BTreeMap<ShardId, u64>,
    /// Those on a cluster that is clearly more loaded than another.
    loaded: BTreeSet<ShardId>,
    /// How many there may be.
    wanted: usize,
    last_shard: ShardId,
}

/// Returns the moves, as `(from, to)`, and raises `last_shard` for each new shard.
pub fn place(
    context: &Context,
    decisions: &Decisions,
    wanted: usize,
    last_shard: &mut ShardId,
    rows: &mut Rows,
) -> Vec<(ShardId, ShardId)> {
    let mut shard_groups = ShardGroups::new(context.catalog, wanted, *last_shard);
    decisions.ended().for_each(|row| shard_groups.relieve(row));
    let (mut flows, mut free) = (BTreeSet::new(), Vec::new());
    for set in sets::find(context, decisions, &rows.new) {
        let splits = set.new.iter().all(|&place| rows.new[place].splits) && set.live.iter().all(|row| row.splits);
        let Some(home) = heaviest(&set.live) else {
            free.push((set.new.iter().map(|&place| weight(&rows.new[place])).sum::<u64>(), splits, set.new));
            continue;
        };
        let home = if splits || !is_split(context.catalog, home) { home } else { shard_groups.lightest(false) };
        for row in set.live.into_iter().filter(|row| row.shard != home) {
            flows.insert((row.shard, home));
            shard_groups.relieve(row);
            shard_groups.settle(rows.amend(row), home);
        }
        set.new.into_iter().for_each(|place| shard_groups.settle(&mut rows.new[place], home));
    }
    free.sort_by_key(|(weight, ..)| Reverse(*weight));
    for (weight, splits, members) in free {
        let home = if weight == 0 { FIRST_SHARD } else { shard_groups.lightest(splits) };
        members.into_iter().for_each(|place| shard_groups.settle(&mut rows.new[place], home));
    }
    (*last_shard, rows.shards) = (shard_groups.last_shard, shard_groups.changed());
    let new = rows.shards.iter().filter(|shard| context.catalog.get::<Shard>(shard.id).is_none());
    let all: Vec<_> = context.catalog.all::<Shard>().chain(new).collect();
    shard_groups::moves(&flows, context.catalog, all.into_iter())
}

fn is_split(catalog: &Catalog, shard_group: ShardId) -> bool {
    catalog.get::<Shard>(shard_group).is_some_and(|shard| shard.slots != SlotRange::ALL)
}

/// The shard group that has the most of these.
fn heaviest(rows: &[&Derived]) -> Option<ShardId> {
    let mut weights = BTreeMap::<ShardId, u64>::new();
    rows.iter().for_each(|row| *weights.entry(row.shard).or_default() += weight(row));
    weights.into_iter().min_by_key(|(_, weight)| Reverse(*weight)).map(|(shard, _)| shard)
}

impl<'a> ShardGroups<'a> {
    fn new(catalog: &'a Catalog, wanted: usize, last_shard: ShardId) -> Self {
        let heads = catalog.all::<Shard>().filter(|shard| shard.id == shard.shard_group);
        let mut weights: BTreeMap<_, _> = heads.map(|shard| (shard.id, shard.weight)).collect();
        weights.entry(FIRST_SHARD).or_default();
        let is_loaded = |shard_group: &&ShardId| {
            catalog.get::<Replicas>(**shard_group).is_some_and(|row| LoadIndex::stands_out(catalog, &row.cluster))
        };
        let loaded = weights.keys().filter(is_loaded).copied().collect();
        Self { catalog, weights, loaded, wanted, last_shard: last_shard.max(FIRST_SHARD) }
    }

    fn relieve(&mut self, row: &Derived) {
        self.weights.entry(row.shard).and_modify(|sum| *sum = sum.saturating_sub(weight(row)));
    }

    fn settle(&mut self, row: &mut Derived, shard_group: ShardId) {
        row.shard = shard_group;
        *self.weights.entry(shard_group).or_default() += weight(row);
    }

    /// A new one if none will do, or if there may be more and none is empty.
    fn lightest(&mut self, splits: bool) -> ShardId {
        let fits = |shard_group: &ShardId| {
            !self.loaded.contains(shard_group) && (splits || !is_split(self.catalog, *shard_group))
        };
        match self
            .weights
            .iter()
            .filter(|(shard_group, _)| fits(shard_group))
            .map(|(&shard_group, &weight)| (weight, shard_group))
            .min()
        {
            Some((weight, shard_group)) if weight == 0 || self.weights.len() >= self.wanted => shard_group,
            _ => {
                self.last_shard.0 += 1;
                self.last_shard
            }
        }
    }

    fn changed(&self) -> Vec<Shard> {
        let row = |(&id, &weight): (&ShardId, &u64)| match self.catalog.get::<Shard>(id) {
            Some(live) => (live.weight != weight).then(|| Shard { weight, ..live.clone() }),
            None => Some(Shard { id, shard_group: id, slots: SlotRange::ALL, weight }),
        };
        self.weights.iter().filter_map(row).collect()
    }
}
