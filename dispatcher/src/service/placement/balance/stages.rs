//! Spreads a shard whose load is in several stages, or in one key that can take sums.
//!
//! It is first cut where it stands. A node that then takes some of it gets the same share of each stage. That keeps the parts
//! close, spreads the state like the load, and needs no guess at which stage's rows cost more.

use std::collections::BTreeMap;

use epzilla_catalog::{Catalog, Shard};
use epzilla_common::{MemberId, ShardId};
use epzilla_model::{Slot, Stage, StageSlot};
use epzilla_protocol::load::ShardLoad;

use super::cut::{Cut, by_slots};
use super::model::{Model, PlacedShard};
use super::spread::{self, TOLERANCE};

/// What it takes to send a row, and again to receive it.
const CROSSING_S: f64 = 0.3e-6;
/// A stage with less of a shard's load goes along with its neighbour.
const LEAST_SHARE: f64 = 0.05;
/// Each range of a stage reads each of the one before, so a node takes of several only while it gets this much of each.
const LEAST_PIECE: f64 = 1.0 / 8.0;

impl PlacedShard {
    fn load_in(&self, stage: Stage) -> f64 {
        stage.slots().iter().map(|slot| self.by_slot[usize::from(slot.0)]).sum()
    }

    /// Those that have much of its load.
    pub fn stages(&self) -> Vec<Stage> {
        (0..=Stage::LAST.0).map(Stage).filter(|stage| self.load_in(*stage) > LEAST_SHARE * self.load).collect()
    }
}

impl Model<'_> {
    /// The slot of a key that is too much for one node or thread, and whose events are not summed up apart yet.
    pub fn hot_slot(&self, shard: ShardId) -> Option<StageSlot> {
        let (placed, row) = (self.placed_shards.get(&shard).filter(|placed| placed.takes_sums)?, self.shard(shard));
        let load = |slot: &StageSlot| placed.by_slot[usize::from(slot.0)];
        let hottest = row.slots.iter().max_by(|a, b| load(a).total_cmp(&load(b)))?;
        let fair = (TOLERANCE * self.level() * self.nodes[&placed.row.nodes[0]].threads).min(0.5);
        (self.shard(row.shard_group).slots.last.stage() > Stage::SUMS && load(&hottest) > fair).then_some(hottest)
    }

    fn siblings(&self, shard: ShardId) -> impl Iterator<Item = &PlacedShard> {
        let group = self.shard(shard).shard_group;
        self.placed_shards.values().filter(move |placed| self.shard(placed.row.shard).shard_group == group)
    }
}

/// For each shard group that is cut, the positions a second at which its shards would together be as busy as they are.
///
/// One that waits for a slow feeder looks idle, and one that runs ahead of its readers looks full. At one pace they compare.
pub fn common_paces(catalog: &Catalog, all: &[(&Shard, &ShardLoad)]) -> BTreeMap<ShardId, f64> {
    let mut sums = BTreeMap::<_, (f64, f64)>::new();
    for (shard, load) in all.iter().filter(|(shard, _)| shard.is_of_a_cut_group(catalog)) {
        if let Some(cost) = load.position_cost {
            let (busy, costs) = sums.entry(shard.shard_group).or_default();
            (*busy, *costs) = (*busy + load.busy, *costs + cost);
        }
    }
    sums.into_iter()
        .filter(|(_, (_, costs))| *costs > 0.0)
        .map(|(group, (busy, costs))| (group, busy / costs))
        .collect()
}

/// Parts its stages, if it then gains more by giving away `relief` than the rows cost that would cross.
pub fn cut(model: &mut Model, mut shard: ShardId, relief: f64) -> Option<()> {
    let placed = &model.placed_shards[&shard];
    let (stages, load) = (placed.stages(), placed.load);
    let later = stages.get(1..).filter(|later| !later.is_empty())?;
    let traffic = |stage| placed.fed.iter().filter(|(fed, _)| *fed == stage).map(|(_, rows)| rows * CROSSING_S).sum();
    let traffic: Vec<f64> = later.iter().copied().map(traffic).collect();
    let kept = (load - relief).max(0.0) * (1.0 + 2.0 * traffic.iter().sum::<f64>() / load);
    spread::pays(model, shard, load, load - kept).then_some(())?;
    for (&stage, traffic) in later.iter().zip(traffic) {
        let upper = (stage.0..=Stage::LAST.0).map(|stage| model.placed_shards[&shard].load_in(Stage(stage))).sum();
        let (new, _) = model.cut(shard, Cut::Slots(stage.slot(Slot(0))), upper);
        model.history.add(format!("cut stage {} of {shard} off as {new}", stage.0), "its rows change their key there");
        for id in [shard, new] {
            let mut placed = model.take(id);
            let growth = 1.0 + traffic / placed.load;
            placed.by_slot.iter_mut().chain([&mut placed.load]).for_each(|load| *load *= growth);
            model.add(placed);
        }
        shard = new;
    }
    Some(())
}

/// Gives `Stage::SUMS` a shard of its own, to which the load of the hot key then goes.
pub fn open_sums(model: &mut Model, shard: ShardId) -> Option<()> {
    let (slot, first) = (model.hot_slot(shard)?, model.shard(shard).shard_group);
    let mut placed = model.take(shard);
    let hot = std::mem::take(&mut placed.by_slot[usize::from(slot.0)]);
    placed.load -= hot;
    model.add(placed);
    let mut placed = model.take(first);
    let rest = placed.load;
    placed.by_slot[..Slot::COUNT].fill(hot / Slot::COUNT as f64);
    placed.load += hot;
    model.add(placed);
    let (new, _) = model.cut(first, Cut::Slots(Stage::FIRST.slot(Slot(0))), rest);
    model.history.add(format!("cut the keys of {first} off as {new}"), format!("one key had most rows of {shard}"));
    Some(())
}

/// If the shard's nodes have several stages of its sets: gives `nodes` about `wanted`, from each in proportion.
pub fn share(model: &mut Model, shard: ShardId, (wanted, nodes): (f64, &[MemberId]), reason: &str) -> Option<()> {
    let holders = &model.placed_shards[&shard].row.nodes;
    let near = model.siblings(shard).filter(|placed| placed.row.nodes == *holders);
    let mut near = Vec::from_iter(near.filter_map(|placed| Some((*placed.stages().first()?, placed))));
    near.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.load.total_cmp(&a.1.load)));
    let all: f64 = near.iter().map(|(_, placed)| placed.load).sum();
    let mut pieces = Vec::new();
    for of_stage in near.chunk_by(|a, b| a.0 == b.0) {
        let (stage, heaviest) = of_stage[0];
        let piece = wanted * of_stage.iter().map(|(_, placed)| placed.load).sum::<f64>() / all;
        let whole: f64 = model.siblings(shard).map(|placed| placed.load_in(stage)).sum();
        pieces.extend((piece >= LEAST_PIECE * whole).then_some((heaviest.row.shard, piece)));
    }
    let find = |&(shard, piece): &(ShardId, f64)| {
        Some((shard, by_slots(&model.placed_shards[&shard], model.shard(shard).slots, piece)?))
    };
    let cuts = Some(Vec::from_iter(pieces.iter().filter_map(find))).filter(|cuts| cuts.len() > 1)?;
    cuts.into_iter().for_each(|(shard, cut)| spread::split_off(model, shard, cut, nodes, reason));
    Some(())
}
