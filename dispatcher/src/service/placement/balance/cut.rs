//! Cuts a shard in two, by key slot or between its sets, so that the new part has about a given load.

use std::collections::BTreeMap;

use epzilla_catalog::{Derived, Replicas};
use epzilla_common::ShardId;
use epzilla_definitions::Set;
use epzilla_model::{SlotRange, StageSlot};

use super::model::{Model, PlacedShard};

/// With more of a shard's load in one slot, its sets are parted first: once it is split by slot, they cannot be.
const LUMPY: f64 = 0.25;

pub enum Cut<'a> {
    /// The slots from here on.
    Slots(StageSlot),
    Sets(Vec<&'a Derived>),
}

impl<'a> Model<'a> {
    /// The best cut for a new part of about `wanted`, and that part's load.
    pub fn find_cut(&self, shard: ShardId, wanted: f64) -> Option<(Cut<'a>, f64)> {
        let (placed, row) = (&self.placed_shards[&shard], self.shard(shard));
        let is_even = placed.stages().len() <= 1 && self.hot_slot(shard).is_none();
        let by_slots = by_slots(placed, row.slots, wanted).filter(|_| is_even);
        if row.slots != SlotRange::ALL {
            return by_slots;
        }
        let sets = self.shape.sets(row.shard_group);
        let do_all_split = sets.iter().all(Set::splits);
        if do_all_split && by_slots.is_some() && placed.by_slot.iter().all(|&load| load <= LUMPY * placed.load) {
            return by_slots;
        }
        by_sets(placed, sets, wanted)
            .or_else(|| by_slots.filter(|_| do_all_split || self.find_captives(shard).is_none()))
    }

    /// The sets that split, if they have much of the load and share a shard with others whose rows a split would send across.
    pub fn find_captives(&self, shard: ShardId) -> Option<(Cut<'a>, f64)> {
        let (placed, row) = (&self.placed_shards[&shard], self.shard(shard));
        let (captives, others): (Vec<_>, Vec<_>) = self.shape.sets(row.shard_group).into_iter().partition(Set::splits);
        let rows: Vec<_> = captives.into_iter().flat_map(|set| set.members).collect();
        let load = placed.load - others.iter().map(|set| load_of(placed, &set.members)).sum::<f64>();
        (row.slots == SlotRange::ALL && !others.is_empty() && !rows.is_empty() && load >= placed.load / 2.0)
            .then_some((Cut::Sets(rows), load))
    }

    /// Returns the new shard, which is on the same nodes so far, and words for what it has.
    pub fn cut(&mut self, shard: ShardId, cut: Cut<'a>, load: f64) -> (ShardId, String) {
        let mut old = self.take(shard);
        let mut new = PlacedShard { load, state_bytes: old.state_bytes * load / old.load, ..old.clone() };
        let (id, words) = match cut {
            Cut::Slots(at) => {
                new.by_slot[..at.0.into()].fill(0.0);
                old.by_slot[at.0.into()..].fill(0.0);
                let id = self.shape.split(shard, at);
                (id, format!("slots {}", self.shard(id).slots))
            }
            Cut::Sets(rows) => {
                let taken = rows.iter().filter_map(|row| old.by_definition.remove_entry(&row.name));
                new.by_definition = taken.collect::<BTreeMap<_, _>>();
                new.by_slot.iter_mut().for_each(|part| *part *= load / old.load);
                old.by_slot.iter_mut().for_each(|part| *part *= 1.0 - load / old.load);
                let others = if rows.len() > 1 { format!(" and {} more", rows.len() - 1) } else { String::new() };
                (self.shape.carve(&rows), format!("`{}`{others}", rows[0].name))
            }
        };
        (old.load, old.state_bytes) = (old.load - load, old.state_bytes - new.state_bytes);
        new.row = Replicas { shard: id, ..new.row };
        self.add(old);
        self.add(new);
        (id, words)
    }
}

pub fn by_slots<'a>(placed: &PlacedShard, slots: SlotRange, wanted: f64) -> Option<(Cut<'a>, f64)> {
    let upper = slots.iter().rev().take(slots.count() - 1).scan(0.0, |load, slot| {
        *load += placed.by_slot[usize::from(slot.0)];
        Some((slot, *load))
    });
    let real = upper.filter(|&(_, load)| load > 0.0 && load < 0.98 * placed.load);
    real.min_by(|a, b| (a.1 - wanted).abs().total_cmp(&(b.1 - wanted).abs())).map(|(at, load)| (Cut::Slots(at), load))
}

/// The heaviest sets that bring the part nearer to `wanted`. The very heaviest stays.
fn by_sets<'a>(placed: &PlacedShard, sets: Vec<Set<'a>>, wanted: f64) -> Option<(Cut<'a>, f64)> {
    let mut sets: Vec<_> = sets.into_iter().map(|set| (load_of(placed, &set.members), set.members)).collect();
    sets.sort_by(|a, b| b.0.total_cmp(&a.0));
    let (mut rows, mut sum) = (Vec::new(), 0.0);
    for (load, members) in sets.into_iter().skip(1) {
        if load > 0.0 && sum + load / 2.0 < wanted {
            sum += load;
            rows.extend(members);
        }
    }
    (sum >= wanted / 4.0).then_some((Cut::Sets(rows), sum))
}

fn load_of(placed: &PlacedShard, rows: &[&Derived]) -> f64 {
    rows.iter().filter_map(|row| placed.by_definition.get(&row.name)).sum()
}
