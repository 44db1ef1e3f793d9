//! Gives every new definition a bundle, so that each set is in one, and keeps the bundles' weights.
//!
//! A set with live members stays where most of their weight is, and the others move there. Wholly new sets go, the
//! heaviest first, to the lightest bundle outside the loaded clusters. A bundle that is split takes only sets that split.

mod sets;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use epzilla_common::ShardId;
use epzilla_catalog::{Catalog, Derived, LoadIndex, Replicas, Shard};
use epzilla_model::SlotRange;

use super::Context;
use super::fates::Fates;
use super::rows::Rows;
use crate::bundles::{self, FIRST_SHARD, weight};

struct Bundles<'a> {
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
    fates: &Fates,
    wanted: usize,
    last_shard: &mut ShardId,
    rows: &mut Rows,
) -> Vec<(ShardId, ShardId)> {
    let mut bundles = Bundles::new(context.catalog, wanted, *last_shard);
    fates.ended().for_each(|row| bundles.relieve(row));
    let (mut flows, mut free) = (BTreeSet::new(), Vec::new());
    for set in sets::find(context, fates, &rows.new) {
        let splits = set.new.iter().all(|&place| rows.new[place].splits) && set.live.iter().all(|row| row.splits);
        let Some(home) = heaviest(&set.live) else {
            free.push((set.new.iter().map(|&place| weight(&rows.new[place])).sum::<u64>(), splits, set.new));
            continue;
        };
        let home = if splits || !is_split(context.catalog, home) { home } else { bundles.lightest(false) };
        for row in set.live.into_iter().filter(|row| row.shard != home) {
            flows.insert((row.shard, home));
            bundles.relieve(row);
            bundles.settle(rows.amend(row), home);
        }
        set.new.into_iter().for_each(|place| bundles.settle(&mut rows.new[place], home));
    }
    free.sort_by_key(|(weight, ..)| Reverse(*weight));
    for (weight, splits, members) in free {
        let home = if weight == 0 { FIRST_SHARD } else { bundles.lightest(splits) };
        members.into_iter().for_each(|place| bundles.settle(&mut rows.new[place], home));
    }
    (*last_shard, rows.shards) = (bundles.last_shard, bundles.changed());
    let new = rows.shards.iter().filter(|shard| context.catalog.get::<Shard>(shard.id).is_none());
    let all: Vec<_> = context.catalog.all::<Shard>().chain(new).collect();
    bundles::moves(&flows, context.catalog, all.into_iter())
}

fn is_split(catalog: &Catalog, bundle: ShardId) -> bool {
    catalog.get::<Shard>(bundle).is_some_and(|shard| shard.slots != SlotRange::ALL)
}

/// The bundle that has the most of these.
fn heaviest(rows: &[&Derived]) -> Option<ShardId> {
    let mut weights = BTreeMap::<ShardId, u64>::new();
    rows.iter().for_each(|row| *weights.entry(row.shard).or_default() += weight(row));
    weights.into_iter().min_by_key(|(_, weight)| Reverse(*weight)).map(|(shard, _)| shard)
}

impl<'a> Bundles<'a> {
    fn new(catalog: &'a Catalog, wanted: usize, last_shard: ShardId) -> Self {
        let heads = catalog.all::<Shard>().filter(|shard| shard.id == shard.bundle);
        let mut weights: BTreeMap<_, _> = heads.map(|shard| (shard.id, shard.weight)).collect();
        weights.entry(FIRST_SHARD).or_default();
        let is_loaded = |bundle: &&ShardId| {
            catalog.get::<Replicas>(**bundle).is_some_and(|row| LoadIndex::stands_out(catalog, &row.cluster))
        };
        let loaded = weights.keys().filter(is_loaded).copied().collect();
        Self { catalog, weights, loaded, wanted, last_shard: last_shard.max(FIRST_SHARD) }
    }

    fn relieve(&mut self, row: &Derived) {
        self.weights.entry(row.shard).and_modify(|sum| *sum = sum.saturating_sub(weight(row)));
    }

    fn settle(&mut self, row: &mut Derived, bundle: ShardId) {
        row.shard = bundle;
        *self.weights.entry(bundle).or_default() += weight(row);
    }

    /// A new one if none will do, or if there may be more and none is empty.
    fn lightest(&mut self, splits: bool) -> ShardId {
        let fits = |bundle: &ShardId| !self.loaded.contains(bundle) && (splits || !is_split(self.catalog, *bundle));
        match self.weights.iter().filter(|(bundle, _)| fits(bundle)).map(|(&bundle, &weight)| (weight, bundle)).min() {
            Some((weight, bundle)) if weight == 0 || self.weights.len() >= self.wanted => bundle,
            _ => {
                self.last_shard.0 += 1;
                self.last_shard
            }
        }
    }

    fn changed(&self) -> Vec<Shard> {
        let row = |(&id, &weight): (&ShardId, &u64)| match self.catalog.get::<Shard>(id) {
            Some(live) => (live.weight != weight).then(|| Shard { weight, ..live.clone() }),
            None => Some(Shard { id, bundle: id, slots: SlotRange::ALL, weight }),
        };
        self.weights.iter().filter_map(row).collect()
    }
}
