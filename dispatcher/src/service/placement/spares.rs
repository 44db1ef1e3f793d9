//! Wakes a spare for a cluster whose load index stays high, and takes it back when the index stays low.
//!
//! Each change starts the wait anew, and a node is not taken back if the cluster would then call for one.

use std::collections::BTreeMap;

use epzilla_catalog::{Commit, Draining, Enlisted, Group, LoadIndex};
use tokio::time::Instant;

use super::history::History;
use super::{NodePool, PlacementFacts};

/// For each cluster: whether its index is high or low, with how many nodes, since when.
#[derive(Default)]
pub struct Spares(BTreeMap<String, ((bool, usize), Instant)>);

impl Spares {
    pub fn review(&mut self, facts: &PlacementFacts) -> Commit {
        let (pool, limits) = (NodePool::new(facts.catalog, facts.sightings), &facts.settings.balance);
        let (earlier, mut transaction) = (std::mem::take(&mut self.0), facts.catalog.begin());
        let (mut history, mut spares) = (History::default(), pool.live(None));
        for cluster in pool.clusters().into_iter().filter(|_| limits.enabled) {
            let Some(&LoadIndex { index, .. }) = facts.catalog.get(&Group::Cluster(cluster.into())) else { continue };
            let (nodes, is_high) = (pool.live(Some(cluster)).count(), index >= limits.wake_at);
            if !is_high && index > limits.release_at {
                continue;
            }
            let state = (is_high, nodes);
            let since =
                earlier.get(cluster).filter(|(was, _)| *was == state).map_or(facts.listening.now, |(_, since)| *since);
            self.0.insert(cluster.into(), (state, since));
            let wait = if is_high { limits.wake_after } else { limits.release_after };
            if facts.listening.now - since < wait {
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
