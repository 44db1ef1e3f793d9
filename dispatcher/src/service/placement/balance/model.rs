//! The shards and nodes with their loads, as they would be after the steps of a round so far.

use std::collections::BTreeMap;

use epzilla_catalog::{Commit, Replicas, Shard};
use epzilla_common::{MemberId, ShardId};
use epzilla_definitions::Reshaping;
use epzilla_model::{Name, SlotRange, Stage, StageSlot};
use epzilla_protocol::load::ShardLoad;

use super::spread::FULL_OF_STATE;
use super::stages;
use crate::service::placement::history::History;
use crate::service::placement::loads::Loads;
use crate::service::placement::{NodePool, PlacementFacts};

/// What a load is.
#[derive(Clone, Copy, PartialEq)]
pub enum Measure {
    /// Threads that are kept busy.
    Time,
    /// State, where the least budget of any node counts as one thread.
    Memory,
}

pub struct Model<'a> {
    pub measure: Measure,
    pub facts: &'a PlacementFacts<'a>,
    pub nodes: BTreeMap<&'a MemberId, Node>,
    pub placed_shards: BTreeMap<ShardId, PlacedShard>,
    pub shape: Reshaping<'a>,
    pub history: History,
}

pub struct Node {
    pub cluster: String,
    pub threads: f64,
    pub load: f64,
    pub shards: usize,
    budget: f64,
    state_bytes: f64,
}

impl Node {
    /// The share of its threads that is busy.
    pub fn usage(&self) -> f64 {
        self.load / self.threads
    }
}

#[derive(Clone)]
pub struct PlacedShard {
    pub row: Replicas,
    /// On each of its nodes.
    pub load: f64,
    pub state_bytes: f64,
    /// These two are parts of `load`, unless the shard is nearly idle. The first is by `StageSlot`.
    pub by_slot: Vec<f64>,
    pub by_definition: BTreeMap<Name, f64>,
    /// As in `Profile`.
    pub fed: Vec<(Stage, f64)>,
    pub takes_sums: bool,
}

impl PlacedShard {
    /// Each stage's keys are taken to spread evenly over its slots.
    fn by_memory(
        row: &Replicas,
        slots: SlotRange,
        ShardLoad { state_bytes, largest, state_by_stage, .. }: &ShardLoad,
        unit: f64,
    ) -> Self {
        let (load, mut by_slot) = (*state_bytes as f64 / unit, vec![0.0; StageSlot::COUNT]);
        let all = state_by_stage.iter().map(|(_, bytes)| bytes).sum::<u64>() as f64;
        for (own, bytes) in
            state_by_stage.iter().filter_map(|(it, bytes)| Some((slots.shared_with(it.slots())?, bytes)))
        {
            own.iter().for_each(|slot| by_slot[usize::from(slot.0)] = load * *bytes as f64 / all / own.count() as f64);
        }
        Self {
            row: row.clone(),
            load,
            state_bytes: *state_bytes as f64,
            by_slot,
            fed: Vec::new(),
            takes_sums: false,
            by_definition: largest.iter().map(|(name, bytes)| (name.clone(), *bytes as f64 / unit)).collect(),
        }
    }
}

impl<'a> Model<'a> {
    /// `None` unless every shard runs on all its nodes, and those stay.
    pub fn new(facts: &'a PlacementFacts<'a>, loads: &Loads, measure: Measure) -> Option<Self> {
        let (pool, mut nodes) = (NodePool::new(facts.catalog, facts.sightings), BTreeMap::new());
        let budget = |id| pool.load(id).budget.map_or(f64::MAX, |bytes| bytes.max(1) as f64);
        let all = pool.clusters().into_iter().flat_map(|cluster| pool.live(Some(cluster)));
        let unit = all.map(budget).fold(f64::MAX, f64::min);
        for cluster in pool.clusters() {
            let node = |id| Node {
                cluster: cluster.into(),
                threads: if measure == Measure::Time { pool.load(id).threads.max(1).into() } else { budget(id) / unit },
                load: 0.0,
                shards: 0,
                budget: budget(id),
                state_bytes: 0.0,
            };
            nodes.extend(pool.live(Some(cluster)).map(|id| (id, node(id))));
        }
        let (placed_shards, history) = Default::default();
        let mut model = Self { measure, facts, nodes, placed_shards, shape: Reshaping::new(facts.catalog), history };
        let busiest = |shard: &'a Shard| {
            let row: &Replicas = facts.catalog.get(shard.id)?;
            let staying =
                row.nodes.iter().map(|node| loads.of(shard.id, node).filter(|_| model.nodes.contains_key(node)));
            Some((shard, staying.collect::<Option<Vec<_>>>()?.into_iter().max_by(|a, b| a.busy.total_cmp(&b.busy))?))
        };
        let all = facts.catalog.all().map(busiest).collect::<Option<Vec<_>>>()?;
        let paces = stages::common_paces(facts.catalog, &all);
        for (&Shard { id, slots, shard_group, .. }, load) in all {
            let row: &Replicas = facts.catalog.get(id)?;
            if measure == Measure::Memory {
                model.add(PlacedShard::by_memory(row, slots, load, unit));
                continue;
            }
            let busy = paces.get(&shard_group).zip(load.position_cost).map_or(load.busy, |(pace, cost)| pace * cost);
            let (profile, total) = (&load.profile, load.profile.by_slot.iter().sum::<u64>().max(1) as f64);
            let of_definitions = total.max(profile.by_definition.iter().map(|(_, units)| units).sum::<u64>() as f64);
            let of_definition = |(name, units): &(Name, u64)| (name.clone(), busy * *units as f64 / of_definitions);
            let of_slot = |slot: usize| {
                slot.checked_sub(profile.first_slot)
                    .and_then(|at| profile.by_slot.get(at))
                    .map_or(0.0, |&units| busy * units as f64 / total)
            };
            model.add(PlacedShard {
                row: row.clone(),
                load: busy,
                state_bytes: load.state_bytes as f64,
                by_slot: (0..StageSlot::COUNT).map(of_slot).collect(),
                fed: profile.fed.clone(),
                takes_sums: profile.takes_sums && profile.hot_key.is_some(),
                by_definition: profile.by_definition.iter().map(of_definition).collect(),
            });
        }
        Some(model)
    }

    /// The usage that a round aims at for every node. It is the mean, unless that would spread a little work very thin.
    pub fn level(&self) -> f64 {
        let sum = |of: fn(&Node) -> f64| self.nodes.values().map(of).sum::<f64>();
        (sum(|node| node.load) / sum(|node| node.threads)).max(f64::from(self.facts.settings.balance.above) / 300.0)
    }

    /// Whether those of the nodes that do not run the shard yet can take the state that goes with so much of its load.
    pub fn has_room(&self, shard: ShardId, load: f64, nodes: &[MemberId]) -> bool {
        let placed = &self.placed_shards[&shard];
        let bytes = placed.state_bytes * (load / placed.load).min(1.0);
        let mut takers = nodes.iter().filter(|id| !placed.row.nodes.contains(id)).map(|id| &self.nodes[id]);
        takers.all(|node| node.state_bytes + bytes <= node.budget / 100.0 * f64::from(FULL_OF_STATE))
    }

    pub fn shard(&self, id: ShardId) -> &Shard {
        &self.shape.shards()[&id]
    }

    pub fn add(&mut self, placed: PlacedShard) {
        self.count(&placed, 1);
        self.placed_shards.insert(placed.row.shard, placed);
    }

    pub fn take(&mut self, shard: ShardId) -> PlacedShard {
        let placed = self.placed_shards.remove(&shard).expect("only the model's own shards are changed");
        self.count(&placed, -1);
        placed
    }

    fn count(&mut self, placed: &PlacedShard, sign: i8) {
        for id in &placed.row.nodes {
            let node = self.nodes.get_mut(id).expect("a shard runs on the model's own nodes");
            node.state_bytes += f64::from(sign) * placed.state_bytes;
            (node.load, node.shards) =
                (node.load + f64::from(sign) * placed.load, node.shards.saturating_add_signed(sign.into()));
        }
    }

    pub fn relocate(&mut self, shard: ShardId, nodes: Vec<MemberId>) {
        let mut placed = self.take(shard);
        (placed.row.cluster, placed.row.nodes) = (self.nodes[&nodes[0]].cluster.clone(), nodes);
        self.add(placed);
    }

    pub fn finish(self) -> (Commit, Vec<(ShardId, ShardId)>) {
        let (catalog, mut transaction) = (self.facts.catalog, self.facts.catalog.begin());
        _ = transaction.all::<Replicas>();
        let moves = self.shape.finish(&mut transaction);
        for PlacedShard { row: wanted, .. } in self.placed_shards.into_values() {
            let old = catalog.get::<Replicas>(wanted.shard);
            let mut row = Replicas { cluster: wanted.cluster.clone(), ..old.unwrap_or(&wanted).clone() };
            row.hand_over(wanted.nodes, |_| true);
            if old != Some(&row) {
                transaction.put(row);
            }
        }
        self.history.write(&mut transaction, self.facts.time);
        (transaction.finish(), moves)
    }
}
