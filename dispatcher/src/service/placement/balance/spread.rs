//! Lets idle nodes take work from the busiest: from their own cluster first, and whole shards before cutting one.

use std::collections::BTreeSet;

use epzilla_common::{MemberId, ShardId};

use super::cut::Cut;
use super::model::{Measure, Model};
use super::stages;

/// A shard that keeps its one thread this busy is split, however idle its node is.
pub const FULL_THREAD: f64 = 0.85;
/// A node gives state away from this share of its budget on, in percent, and takes none beyond it.
pub const FULL_OF_STATE: u8 = 60;
/// A node is left alone up to this many times the level.
pub const TOLERANCE: f64 = 1.15;
/// In threads. Less is noise.
const LEAST_GAIN: f64 = 0.03;
/// Each shard costs the dispatchers a feed and the accumulators a source.
const MOST_SHARDS_A_THREAD: usize = 8;
/// What a move is taken to cost: saving, sending and loading the state, and a fixed part.
const STATE_BYTES_A_SECOND: f64 = 100e6;
const FIXED_COST_S: f64 = 0.1;
const MOST_STEPS: usize = 256;

pub fn overloaded(model: &Model) -> BTreeSet<MemberId> {
    let above = if model.measure == Measure::Time { model.facts.settings.balance.above } else { FULL_OF_STATE };
    let floor = (f64::from(above) / 100.0).max(TOLERANCE * model.level());
    model.nodes.iter().filter(|(_, node)| node.usage() > floor).map(|(id, _)| (*id).clone()).collect()
}

pub fn spread(model: &mut Model, overloaded: &BTreeSet<MemberId>) {
    // Once a node gives, it gives down to about the level.
    let (goal, mut stuck) = (TOLERANCE * model.level(), BTreeSet::new());
    for _ in 0..MOST_STEPS {
        let givers = overloaded.iter().filter(|id| !stuck.contains(id) && model.nodes[id].usage() > goal);
        let Some(giver) = givers.max_by(|a, b| model.nodes[a].usage().total_cmp(&model.nodes[b].usage())) else {
            break;
        };
        if relieve(model, giver, true).or_else(|| relieve(model, giver, false)).is_none() {
            stuck.insert(giver);
        }
    }
    if model.measure == Measure::Memory {
        return;
    }
    let full: Vec<_> =
        model.placed_shards.values().filter(|it| it.load >= FULL_THREAD).map(|it| it.row.shard).collect();
    full.into_iter().for_each(|shard| _ = add_a_thread(model, shard));
}

/// One step. `None` if there is none that pays.
fn relieve(model: &mut Model, giver: &MemberId, in_own_cluster: bool) -> Option<()> {
    let (level, node) = (model.level(), &model.nodes[giver]);
    let state = if model.measure == Measure::Time { "busy" } else { "full of state" };
    let (excess, reason) =
        (node.load - level * node.threads, format!("{giver} was {:.0}% {state}", 100.0 * node.usage()));
    let own = model.placed_shards.values().filter(|placed| placed.row.nodes.contains(giver));
    let mut options: Vec<_> = own
        .filter_map(|placed| {
            let nodes = takers(model, placed.row.shard, giver, in_own_cluster)?;
            let new = nodes.iter().filter(|id| !placed.row.nodes.contains(id)).map(|id| &model.nodes[id]);
            let room = new.map(|node| level * node.threads - node.load).reduce(f64::min)?;
            (room > 0.0).then(|| (placed.row.shard, placed.load, excess.min(room), nodes))
        })
        .collect();
    options.sort_by(|a, b| b.1.total_cmp(&a.1));
    let is_good = |model: &Model, shard, load, nodes: &[MemberId]| {
        pays(model, shard, load, gain(model, giver, shard, load, nodes)) && model.has_room(shard, load, nodes)
    };

    let fits = |&&(shard, load, wanted, ref nodes): &&(ShardId, f64, f64, Vec<_>)| {
        load <= TOLERANCE * wanted && is_good(model, shard, load, nodes)
    };
    let whole = options.iter().find(fits);
    let may_cut = model.placed_shards.len()
        < MOST_SHARDS_A_THREAD * model.nodes.values().map(|node| node.threads as usize).sum::<usize>();
    if let Some((shard, _, wanted, nodes)) = options.first().filter(|it| may_cut && is_good(model, it.0, it.2, &it.3))
        && stages::share(model, *shard, (*wanted, nodes), &reason).is_some()
    {
        return Some(());
    }
    for (shard, _, wanted, nodes) in options.iter().filter(|_| may_cut && whole.is_none()) {
        if let Some(cut) = model.find_cut(*shard, *wanted).filter(|(_, load)| is_good(model, *shard, *load, nodes)) {
            split_off(model, *shard, cut, nodes, &reason);
            return Some(());
        } else if is_good(model, *shard, *wanted, nodes) && make_way(model, *shard, excess).is_some() {
            return Some(());
        }
    }
    let (shard, _, _, nodes) = whole.or_else(|| options.iter().rev().find(|it| is_good(model, it.0, it.1, &it.3)))?;
    model
        .history
        .add(format!("moved {shard} from {} to {}", list(&model.placed_shards[shard].row.nodes), list(nodes)), reason);
    model.relocate(*shard, nodes.clone());
    Some(())
}

/// Where a shard would run without `giver`: with the idlest node of its cluster, or on the idlest of another cluster.
fn takers(model: &Model, shard: ShardId, giver: &MemberId, in_own_cluster: bool) -> Option<Vec<MemberId>> {
    let row = &model.placed_shards[&shard].row;
    let mut free: Vec<_> = model.nodes.iter().filter(|(id, _)| !row.nodes.contains(id)).collect();
    free.retain(|(_, node)| (node.cluster == row.cluster) == in_own_cluster);
    free.sort_by(|(_, a), (_, b)| a.usage().total_cmp(&b.usage()).then(a.shards.cmp(&b.shards)));
    if in_own_cluster {
        let taker = *free.first()?.0;
        return Some(row.nodes.iter().map(|node| if node == giver { taker } else { node }).cloned().collect());
    }
    let replicas = model.facts.settings.replicas;
    (1..=free.len()).find_map(|seen| {
        let mates = free[..seen].iter().filter(|(_, node)| node.cluster == free[seen - 1].1.cluster);
        Some(mates.map(|(id, _)| (**id).clone()).collect::<Vec<_>>()).filter(|mates| mates.len() == replicas)
    })
}

/// By how many threads the busier of the giver and the takers is relieved.
fn gain(model: &Model, giver: &MemberId, shard: ShardId, load: f64, nodes: &[MemberId]) -> f64 {
    let (giver, old) = (&model.nodes[giver], &model.placed_shards[&shard].row.nodes);
    let takers = nodes.iter().filter(|id| !old.contains(id)).map(|id| &model.nodes[id]);
    let after =
        takers.map(|node| (node.load + load) / node.threads).fold((giver.load - load) / giver.threads, f64::max);
    (giver.usage() - after) * giver.threads
}

/// A cut makes both parts load their state again.
pub fn pays(model: &Model, shard: ShardId, load: f64, gain: f64) -> bool {
    let cost_s = FIXED_COST_S + model.placed_shards[&shard].state_bytes / STATE_BYTES_A_SECOND;
    let is_worth_it =
        model.measure == Measure::Memory || gain * model.facts.settings.balance.payback.as_secs_f64() > cost_s;
    load > 0.0 && gain >= LEAST_GAIN && is_worth_it
}

pub fn split_off<'a>(
    model: &mut Model<'a>,
    shard: ShardId,
    (cut, load): (Cut<'a>, f64),
    nodes: &[MemberId],
    reason: &str,
) {
    let (new, words) = model.cut(shard, cut, load);
    model.history.add(format!("split {words} of {shard} off as {new}, on {}", list(nodes)), reason);
    model.relocate(new, nodes.into());
}

/// Cuts a shard where it stands, so that a later step can take `relief` from it.
fn make_way(model: &mut Model, shard: ShardId, relief: f64) -> Option<()> {
    if stages::open_sums(model, shard).is_some() {
        return Some(());
    }
    let Some((cut, load)) = model.find_captives(shard) else { return stages::cut(model, shard, relief) };
    let (new, words) = model.cut(shard, cut, load);
    model.history.add(format!("split {words} of {shard} off as {new}"), "other sets there have no common key");
    Some(())
}

/// Halves a shard whose nodes have a thread to spare.
fn add_a_thread(model: &mut Model, shard: ShardId) -> Option<()> {
    let placed = &model.placed_shards[&shard];
    let has_thread = placed.row.nodes.iter().all(|id| model.nodes[id].threads - model.nodes[id].load >= FULL_THREAD);
    let half = Some(placed.load / 2.0).filter(|&half| has_thread && pays(model, shard, half, half))?;
    let Some((cut, load)) = model.find_cut(shard, half) else { return make_way(model, shard, half) };
    (load.min(2.0 * half - load) >= half / 4.0).then(|| {
        let (new, words) = model.cut(shard, cut, load);
        model
            .history
            .add(format!("split {words} of {shard} off as {new}"), format!("{shard} kept its one thread busy"));
    })
}

fn list(nodes: &[MemberId]) -> String {
    crate::service::problems::list(nodes)
}
