//! Shard groups: some sets that run together, on one shard or on several that each have a range of the key slots.

use std::collections::{BTreeMap, BTreeSet};

use epzilla_catalog::{Catalog, Derived, Edition, Key, Row, Shard, Transaction, Write};
use epzilla_common::ShardId;
use epzilla_model::{Name, SlotRange, StageSlot};
use foldhash::HashMap;
use petgraph::unionfind::UnionFind;

use crate::holders;

/// The cost of an operator, where an indexed condition costs 1.
const OPERATOR_WEIGHT: u64 = 10;

/// Whether its readers must run where it does. A view without state is copied instead.
pub fn binds(row: &Derived) -> bool {
    row.keeps_state || row.is_trigger
}

/// A view without state runs only where it is read.
pub fn weight(row: &Derived) -> u64 {
    u64::from(binds(row)) + OPERATOR_WEIGHT * row.operators.len() as u64
}

/// `(from, to)` for every two shards between which state goes, if definitions go between these shard groups.
pub fn moves<'a>(
    shard_groups: &BTreeSet<(ShardId, ShardId)>,
    before: &Catalog,
    after: impl Iterator<Item = &'a Shard> + Clone,
) -> Vec<(ShardId, ShardId)> {
    let pairs = before.all::<Shard>().flat_map(|old| after.clone().map(move |new| (old, new)));
    let has_state_for = |(old, new): &(&Shard, &Shard)| {
        old.id != new.id && shard_groups.contains(&(old.shard_group, new.shard_group)) && old.slots.overlaps(new.slots)
    };
    pairs.filter(has_state_for).map(|(old, new)| (old.id, new.id)).collect()
}

/// Definitions that cannot be parted.
pub struct Set<'a> {
    pub members: Vec<&'a Derived>,
}

impl Set<'_> {
    /// As `Derived::splits`.
    pub fn splits(&self) -> bool {
        self.members.iter().all(|row| row.splits)
    }
}

/// Changes to the shards, on their way into one transaction. Its entry must be a barrier.
#[derive(Clone)]
pub struct Reshaping<'a> {
    catalog: &'a Catalog,
    shards: BTreeMap<ShardId, Shard>,
    /// The definitions that have another shard group than in the catalog.
    homes: BTreeMap<&'a Name, ShardId>,
    /// `(from, to)`, in terms of the catalog's shard groups and the final ones.
    flows: BTreeSet<(ShardId, ShardId)>,
    last_shard: ShardId,
}

impl<'a> Reshaping<'a> {
    pub fn new(catalog: &'a Catalog) -> Self {
        let shards = catalog.all::<Shard>().map(|shard| (shard.id, shard.clone())).collect();
        let last_shard = catalog.get::<Edition>(Key::Only).map(|edition| edition.last_shard).unwrap_or_default();
        Self { catalog, shards, homes: BTreeMap::new(), flows: BTreeSet::new(), last_shard }
    }

    pub fn shards(&self) -> &BTreeMap<ShardId, Shard> {
        &self.shards
    }

    /// It takes a pass over the catalog.
    pub fn sets(&self, shard_group: ShardId) -> Vec<Set<'a>> {
        let rows: Vec<_> = self.members(shard_group).collect();
        let places: HashMap<_, _> = rows.iter().enumerate().map(|(place, row)| (&row.name, place)).collect();
        let (mut joined, mut keepers) = (UnionFind::new(rows.len()), HashMap::default());
        for (place, row) in rows.iter().enumerate() {
            let read = row.reads.iter().filter_map(|read| places.get(read).copied()).filter(|&read| binds(rows[read]));
            let sharers = row.states().map(|state| *keepers.entry(state).or_insert(place));
            read.chain(sharers).for_each(|other| _ = joined.union(place, other));
        }
        let mut sets = BTreeMap::<usize, Vec<_>>::new();
        rows.iter().zip(joined.into_labeling()).for_each(|(row, label)| sets.entry(label).or_default().push(*row));
        sets.into_values().map(|members| Set { members }).collect()
    }

    /// Gives the slots from `at` on to a new shard.
    pub fn split(&mut self, shard: ShardId, at: StageSlot) -> ShardId {
        let lower = self.shards.get_mut(&shard).expect("a shard that exists is split");
        let (slots, shard_group) = (SlotRange { first: at, last: lower.slots.last }, lower.shard_group);
        lower.slots.last = StageSlot(at.0 - 1);
        self.add(|id| Shard { id, shard_group, slots, weight: 0 })
    }

    /// `upper` has the slots that follow those of `lower`, in the same shard group.
    pub fn merge(&mut self, lower: ShardId, upper: ShardId) {
        let last = self.shards.remove(&upper).expect("shards that exist are merged").slots.last;
        self.shards.entry(lower).and_modify(|shard| shard.slots.last = last);
    }

    /// Makes a new shard group of some whole sets.
    pub fn carve(&mut self, rows: &[&'a Derived]) -> ShardId {
        let shard_group = self.add(|id| Shard { id, shard_group: id, slots: SlotRange::ALL, weight: 0 });
        rows.iter().for_each(|row| self.rehome(row, shard_group));
        shard_group
    }

    /// Ends a shard group of one shard, other than the first, and gives its sets to another such.
    pub fn fold(&mut self, shard_group: ShardId, into: ShardId) {
        self.members(shard_group).collect::<Vec<_>>().into_iter().for_each(|row| self.rehome(row, into));
        // Also if it was empty: that keeps it in the barrier, and so running until the accumulators are past its end.
        self.flows.insert((shard_group, into));
        self.shards.remove(&shard_group);
    }

    /// Returns the moves. Without any, nothing has changed.
    pub fn finish(mut self, transaction: &mut Transaction) -> Vec<(ShardId, ShardId)> {
        let mut writes = Vec::new();
        let edition = transaction.get::<Edition>(Key::Only).cloned().unwrap_or_default();
        self.flows.extend(self.catalog.all::<Shard>().map(|shard| (shard.shard_group, shard.shard_group)));
        let moves = moves(&self.flows, self.catalog, self.shards.values());
        if moves.is_empty() {
            return moves;
        }
        for (name, &shard) in &self.homes {
            let row: &Derived = self.catalog.get(*name).expect("only the catalog's definitions are moved");
            writes.push(Write::Put(Derived { shard, ..row.clone() }.into_record()));
        }
        holders::settle(self.catalog, &mut writes);
        transaction.extend(writes);
        for gone in self.catalog.all::<Shard>().filter(|shard| !self.shards.contains_key(&shard.id)) {
            transaction.delete::<Shard>(gone.id);
        }
        let changed = self.shards.into_values().filter(|shard| self.catalog.get(shard.id) != Some(shard));
        changed.for_each(|shard| transaction.put(shard));
        transaction.put(Edition { last_shard: self.last_shard, ..edition });
        moves
    }

    fn members(&self, shard_group: ShardId) -> impl Iterator<Item = &'a Derived> {
        self.catalog.all().filter(move |row: &&Derived| self.home(row) == shard_group)
    }

    fn home(&self, row: &Derived) -> ShardId {
        self.homes.get(&row.name).copied().unwrap_or(row.shard)
    }

    fn rehome(&mut self, row: &'a Derived, shard_group: ShardId) {
        self.shards.entry(self.home(row)).and_modify(|from| from.weight = from.weight.saturating_sub(weight(row)));
        self.shards.entry(shard_group).and_modify(|to| to.weight += weight(row));
        self.homes.insert(&row.name, shard_group);
        self.flows.insert((row.shard, shard_group));
    }

    fn add(&mut self, shard: impl FnOnce(ShardId) -> Shard) -> ShardId {
        self.last_shard.0 += 1;
        self.shards.insert(self.last_shard, shard(self.last_shard));
        self.last_shard
    }
}
