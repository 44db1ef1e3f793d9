//! Merges shards that have long been quiet: neighbouring ranges of a shard group, and shard groups beyond what the
//! nodes call for.

use std::collections::BTreeMap;

use epzilla_catalog::Shard;
use epzilla_common::ShardId;
use epzilla_model::SlotRange;
use tokio::time::Instant;

use super::model::Model;
use crate::service::placement::{PlacementFacts, shards_wanted};

/// Alerts wait while the merged shard loads its state, so a larger one stays apart.
const MOST_STATE_BYTES: f64 = 32e6;

/// Since when each shard has been quiet.
#[derive(Default)]
pub struct Quiet(BTreeMap<ShardId, Instant>);

pub fn has_candidates(facts: &PlacementFacts) -> bool {
    let shards = || facts.catalog.all::<Shard>();
    shards().any(|shard| shard.slots != SlotRange::ALL) || shards().count() > wanted(facts)
}

fn wanted(facts: &PlacementFacts) -> usize {
    shards_wanted(facts.catalog, facts.sightings, facts.settings)
}

impl Quiet {
    /// Two quiet shards together stay at half of what calls for a split.
    pub fn observe(&mut self, model: &Model) {
        let (earlier, limit) = (std::mem::take(&mut self.0), f64::from(model.facts.settings.balance.above) / 400.0);
        let quiet = model.placed_shards.iter().filter(|(_, placed)| placed.load < limit);
        self.0 = quiet.map(|(id, _)| (*id, earlier.get(id).copied().unwrap_or(model.facts.listening.now))).collect();
    }

    /// Each shard takes part in one merge at most.
    pub fn merge(&mut self, model: &mut Model) {
        let (facts, after) = (model.facts, model.facts.settings.balance.merge_after);
        let ripe = self.0.iter().filter(|(_, since)| facts.listening.now - **since >= after);
        let mut ripe: Vec<_> = ripe.map(|(id, _)| model.shard(*id).clone()).collect();
        ripe.sort_by_key(|shard| (shard.slots != SlotRange::ALL, shard.shard_group, shard.slots.first));
        let mut surplus =
            model.shape.shards().values().filter(|it| it.id == it.shard_group).count().saturating_sub(wanted(facts));
        let mut rest = &ripe[..];
        while let [lower, upper, ..] = rest {
            let are_whole = lower.slots == SlotRange::ALL && upper.slots == SlotRange::ALL;
            let are_neighbours =
                lower.shard_group == upper.shard_group && lower.slots.last.0 == upper.slots.first.0.wrapping_sub(1);
            if !(are_neighbours || are_whole && surplus > 0) || !fit_together(model, lower.id, upper.id) {
                rest = &rest[1..];
                continue;
            }
            if are_whole {
                model.shape.fold(upper.id, lower.id);
                surplus -= 1;
            } else {
                model.shape.merge(lower.id, upper.id);
            }
            let (gone, mut merged) = (model.take(upper.id), model.take(lower.id));
            merged.load += gone.load;
            model.add(merged);
            model
                .history
                .add(format!("merged {} into {}", upper.id, lower.id), format!("both were quiet for {after:.0?}"));
            rest = &rest[2..];
        }
    }
}

/// Without making a node busy enough to give the work away again.
fn fit_together(model: &Model, lower: ShardId, upper: ShardId) -> bool {
    let (lower, upper) = (&model.placed_shards[&lower], &model.placed_shards[&upper]);
    let limit = f64::from(model.facts.settings.balance.above) / 200.0;
    let mut gaining = lower.row.nodes.iter().filter(|id| !upper.row.nodes.contains(id)).map(|id| &model.nodes[id]);
    lower.state_bytes + upper.state_bytes <= MOST_STATE_BYTES
        && gaining.all(|node| (node.load + upper.load) / node.threads <= limit)
}
