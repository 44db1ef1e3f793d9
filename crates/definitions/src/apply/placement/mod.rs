//! Gives every new definition a shard group, so that each set is in one, and keeps the shard groups' weights.
//!
//! A set with live members stays where most of their weight is, and the others move there. Without any, it stays
//! where the state is that it keeps from its predecessors. Wholly new sets go, the
//! heaviest first, to the lightest shard group outside the loaded clusters. A shard group that is split takes no new set
//! whose rows would cross, since only the balancer knows whether that pays. A set that reads a table stays with the shard groups that hold it, so that no rows need be moved.

mod sets;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use epzilla_catalog::{Catalog, Derived, FIRST_SHARD, Holders, LoadIndex, Replicas, Shard};
use epzilla_common::ShardId;
use epzilla_model::SlotRange;

use super::Context;
use super::decisions::Decisions;
use super::rows::Rows;
use crate::shard_groups::{self, weight};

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
        let splits = set.new.iter().all(|&place| rows.new[place].splits);
        let heirs = set.new.iter().map(|&place| &rows.new[place]).filter(|row| row.kept_states().next().is_some());
        let predecessors = Vec::from_iter(heirs.filter_map(|row| context.catalog.get::<Derived>(&row.name)));
        let Some(home) = heaviest(&set.live).or_else(|| heaviest(&predecessors)) else {
            free.push((set.new.iter().map(|&place| weight(&rows.new[place])).sum::<u64>(), splits, set.new));
            continue;
        };
        for row in set.live.into_iter().filter(|row| row.shard != home) {
            flows.insert((row.shard, home));
            shard_groups.relieve(row);
            shard_groups.settle(rows.amend(row), home);
        }
        set.new.into_iter().for_each(|place| shard_groups.settle(&mut rows.new[place], home));
    }
    free.sort_by_key(|(weight, ..)| Reverse(*weight));
    for (weight, splits, members) in free {
        let holders = holders(context.catalog, members.iter().map(|&place| &rows.new[place]));
        let home = match holders {
            None if weight == 0 => FIRST_SHARD,
            _ => shard_groups.lightest(splits, holders),
        };
        members.into_iter().for_each(|place| shard_groups.settle(&mut rows.new[place], home));
    }
    (*last_shard, rows.shards) = (shard_groups.last_shard, shard_groups.changed());
    let new = rows.shards.iter().filter(|shard| context.catalog.get::<Shard>(shard.id).is_none());
    let all: Vec<_> = context.catalog.all::<Shard>().chain(new).collect();
    shard_groups::moves(&flows, context.catalog, all.into_iter())
}

/// The shard groups that hold all the tables which these name, if they name any that has holders.
fn holders<'a>(catalog: &Catalog, rows: impl Iterator<Item = &'a Derived>) -> Option<BTreeSet<ShardId>> {
    let tables = rows.flat_map(|row| &row.reads).filter_map(|read| catalog.get::<Holders>(read));
    tables.map(|row| BTreeSet::from_iter(row.groups.clone())).reduce(|all, groups| &all & &groups)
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

    /// One of `preferred` if any will do. A new one if none will, or if there may be more and none is empty.
    fn lightest(&mut self, splits: bool, preferred: Option<BTreeSet<ShardId>>) -> ShardId {
        let fits = |shard_group: &ShardId| {
            !self.loaded.contains(shard_group) && (splits || !is_split(self.catalog, *shard_group))
        };
        let preferred = preferred.into_iter().flatten().filter(fits);
        if let Some(shard_group) = preferred.min_by_key(|shard_group| self.weights.get(shard_group)) {
            return shard_group;
        }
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
