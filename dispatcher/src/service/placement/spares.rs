//! Wakes a spare for a cluster whose load index stays high, and takes it back when the index stays low.
//!
//! The index of a full cluster dips whenever its shards are split or moved, which is most often just when it is full. So
//! a high index is judged by its mean since it rose, and a dip does not start the wait anew. A change in the number of
//! nodes does, and a node is not taken back if the cluster would then call for one.

use std::collections::BTreeMap;

use epzilla_catalog::{Commit, Draining, Enlisted, Group, LoadIndex};
use epzilla_config::Balance;
use tokio::time::Instant;

use super::history::History;
use super::{NodePool, PlacementFacts};

/// By cluster.
#[derive(Default)]
pub struct Spares(BTreeMap<String, Spell>);

/// A time for which a cluster's index has been high, or low.
#[derive(Clone, Copy)]
struct Spell {
    is_high: bool,
    nodes: usize,
    since: Instant,
    /// The last look, and the index then.
    last: (Instant, u8),
    /// The index, summed over the seconds.
    area: f64,
}

impl Spell {
    fn begin(index: u8, nodes: usize, now: Instant, limits: &Balance) -> Option<Self> {
        let is_high = index >= limits.wake_at;
        (is_high || index <= limits.release_at).then_some(Self {
            is_high,
            nodes,
            since: now,
            last: (now, index),
            area: 0.0,
        })
    }

    /// `None` if it has ended.
    fn go_on(self, index: u8, nodes: usize, now: Instant, limits: &Balance) -> Option<Self> {
        let area = self.area + f64::from(self.last.1) * (now - self.last.0).as_secs_f64();
        // An index is rounded down, so the load that it stands for is half a step more on average.
        let is_mean_high = area >= (f64::from(limits.wake_at) - 0.5) * (now - self.since).as_secs_f64();
        let lasts = if self.is_high { is_mean_high && index > limits.release_at } else { index <= limits.release_at };
        (lasts && nodes == self.nodes).then_some(Self { last: (now, index), area, ..self })
    }
}

impl Spares {
    pub fn review(&mut self, facts: &PlacementFacts) -> Commit {
        let (pool, limits) = (NodePool::new(facts.catalog, facts.sightings), &facts.settings.balance);
        let (earlier, mut transaction) = (std::mem::take(&mut self.0), facts.catalog.begin());
        let (mut history, mut spares) = (History::default(), pool.live(None));
        for cluster in pool.clusters().into_iter().filter(|_| limits.enabled) {
            let Some(&LoadIndex { index, .. }) = facts.catalog.get(&Group::Cluster(cluster.into())) else { continue };
            let (nodes, now) = (pool.live(Some(cluster)).count(), facts.listening.now);
            let lasting = earlier.get(cluster).and_then(|spell| spell.go_on(index, nodes, now, limits));
            let Some(spell @ Spell { is_high, since, .. }) =
                lasting.or_else(|| Spell::begin(index, nodes, now, limits))
            else {
                continue;
            };
            self.0.insert(cluster.into(), spell);
            let wait = if is_high { limits.wake_after } else { limits.release_after };
            if now - since < wait || (is_high && index + 1 < limits.wake_at) {
                continue;
            }
            let reason = format!("its load index has been {} for {wait:.0?}", if is_high { "high" } else { "low" });
            let can_do_without = nodes > facts.settings.replicas
                && usize::from(index + 1) * nodes <= usize::from(limits.wake_at) * (nodes - 1);
            let borrowed = pool.live(Some(cluster)).filter(|node| pool.enlisted.contains_key(*node)).last();
            if is_high && let Some(node) = spares.next() {
                transaction.put(Enlisted { node: node.clone(), cluster: cluster.into() });
                history.add(format!("woke {node} for cluster {cluster}"), reason);
            } else if let Some(node) = borrowed.filter(|_| !is_high && can_do_without) {
                transaction.put(Draining { member: node.clone(), run: None });
                history.add(format!("cluster {cluster} gives back {node}"), reason);
            }
        }
        history.write(&mut transaction, facts.time);
        transaction.finish()
    }
}
