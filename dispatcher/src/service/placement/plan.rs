//! Keeps every shard on its nodes, as one pure function. Applied to its own result it changes nothing.
//!
//! A live node that loses a shard stays in its row as `leaving`, and runs on until the new owners have caught up.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use epzilla_catalog::{Commit, Draining, Enlisted, Group, LoadIndex, Replicas, Shard, Transaction};
use epzilla_common::{MemberId, ShardId};

use super::PlacementFacts;
use super::history::History;
use super::pool::NodePool;

/// The cluster that spares form when there are no other nodes.
pub const CLUSTER_OF_SPARES: &str = "spares";

const LONG_GONE: Duration = Duration::from_hours(1);

/// `needed` are shards whose parts a pending checkpoint lacks. One that has been merged away runs on for that.
pub fn place(facts: &PlacementFacts, needed: &BTreeSet<ShardId>, caught_up: &BTreeSet<ShardId>) -> Commit {
    let (catalog, mut transaction) = (facts.catalog, facts.catalog.begin());
    let shards: BTreeSet<_> = transaction.all::<Shard>().map(|shard| shard.id).chain(needed.iter().copied()).collect();
    let rows = shards.iter().filter_map(|&shard| Some((shard, catalog.get::<Replicas>(shard)?.clone()))).collect();
    let mut plan = Plan { pool: NodePool::new(catalog, facts.sightings), facts, rows, history: History::default() };
    for row in plan.rows.values_mut() {
        row.leaving.retain(|node| plan.pool.is_live(node) && !caught_up.contains(&row.shard));
    }
    for &shard in &shards {
        plan.evacuate(shard);
        plan.mend(shard);
    }
    for &shard in &shards {
        plan.house(shard);
        plan.evacuate(shard);
    }
    if facts.settings.balance.enabled && plan.has_heard_all() && !plan.listed().any(|node| plan.may_return(node)) {
        while plan.employ_a_cluster().or_else(|| plan.employ_a_node()).is_some() {}
    }
    plan.write_members(&mut transaction);
    plan.write_shards(&mut transaction);
    transaction.finish()
}

struct Plan<'a> {
    facts: &'a PlacementFacts<'a>,
    pool: NodePool<'a>,
    rows: BTreeMap<ShardId, Replicas>,
    history: History,
}

impl Plan<'_> {
    /// Takes a shard out of a cluster whose nodes are all draining, or from too few spares, if another has all the replicas
    /// to give.
    fn evacuate(&mut self, shard: ShardId) {
        let Some(row) = self.rows.get(&shard) else { return };
        let is_draining = self.strength(&row.cluster) == 0 && row.nodes.iter().any(|node| self.pool.is_draining(node));
        let is_short = row.cluster == CLUSTER_OF_SPARES && row.nodes.len() < self.replicas() && self.spare().is_none();
        if is_draining || is_short && self.has_heard_all() && self.strength(&row.cluster) < self.replicas() {
            let whole = self.pool.clusters().into_iter().filter(|it| self.strength(it) == self.replicas());
            let reason =
                format!("cluster {} {}", row.cluster, if is_draining { "is draining" } else { "has too few nodes" });
            self.emptiest(whole).into_iter().for_each(|cluster| self.settle(shard, cluster, &reason));
        }
    }

    /// Brings a shard up to its replicas within its cluster. A node that is lost or draining stays until another takes
    /// its place.
    fn mend(&mut self, shard: ShardId) {
        let Some(mut row) = self.rows.remove(&shard) else { return };
        let (mut nodes, replicas) = (row.nodes.clone(), self.replicas());
        nodes.retain(|node| !self.pool.has_left(node, &row.cluster));
        if nodes.len() > replicas {
            nodes.sort_by_key(|node| !self.pool.is_live(node));
            nodes.truncate(replicas);
        }
        loop {
            let unfit = nodes.iter().position(|node| self.is_lost(node) || self.pool.is_draining(node));
            let Some(place) = (nodes.len() < replicas).then_some(nodes.len()).or(unfit) else { break };
            let Some(node) = self.recruit(&row, &nodes) else { break };
            if let Some(old) = nodes.get(place) {
                let state = if self.is_lost(old) { "lost" } else { "draining" };
                self.history.add(format!("moved {shard} from {old} to {node}"), format!("{old} is {state}"));
            }
            nodes.splice(place..nodes.len().min(place + 1), [node]);
        }
        row.hand_over(nodes, |node| self.pool.is_live(node));
        self.rows.insert(shard, row);
    }

    /// A node of the cluster that still runs the shard, else the idlest, else a spare.
    fn recruit(&mut self, row: &Replicas, taken: &[MemberId]) -> Option<MemberId> {
        let free = self.pool.live(Some(&row.cluster)).filter(|node| !taken.contains(node));
        let effort =
            |node: &&MemberId| (!row.leaving.contains(node), self.pool.load(node).busy / 25, self.shards_on(node));
        if let Some(node) = free.min_by_key(effort) {
            return Some(node.clone());
        }
        let spare = self.spare()?;
        self.pool.enlisted.insert(spare.clone(), row.cluster.clone());
        Some(spare)
    }

    fn spare(&self) -> Option<MemberId> {
        self.pool.live(None).next().filter(|_| self.has_heard_all()).cloned()
    }

    /// Finds a cluster for a shard that is new, or that has lost all its nodes.
    fn house(&mut self, shard: ShardId) {
        if self.rows.get(&shard).is_some_and(|row| !row.nodes.iter().all(|node| self.is_lost(node))) {
            return;
        }
        let emptiest = self.emptiest(self.pool.clusters()).or_else(|| self.spare().map(|_| CLUSTER_OF_SPARES.into()));
        if let Some(cluster) = emptiest {
            self.settle(shard, cluster, "its nodes are lost");
        } else if let Some(row) = self.rows.get_mut(&shard).filter(|row| row.leaving.is_empty()) {
            // A node that is draining is better than none.
            row.leaving.extend(self.pool.draining().filter(|node| self.pool.is_live(node)).take(1).cloned());
        }
    }

    fn settle(&mut self, shard: ShardId, cluster: String, reason: &str) {
        let old = self.rows.remove(&shard);
        if let Some(old) = &old {
            self.history.add(format!("moved {shard} from cluster {} to {cluster}", old.cluster), reason);
        }
        let leaving = old.iter().flat_map(Replicas::running).filter(|node| self.pool.is_live(node)).cloned().collect();
        self.rows.insert(shard, Replicas { shard, cluster, nodes: Vec::new(), leaving });
        self.mend(shard);
    }

    /// Of those whose load does not stand out, the one with the fewest shards for its room. Of equals, one that has all
    /// the replicas to give.
    fn emptiest<'c>(&self, clusters: impl IntoIterator<Item = &'c str>) -> Option<String> {
        let rank = |cluster: &&str| {
            let fullness = 1_000 * self.shards_of(cluster).count() / self.pool.room(cluster, self.replicas());
            (LoadIndex::stands_out(self.facts.catalog, cluster), fullness, std::cmp::Reverse(self.strength(cluster)))
        };
        clusters.into_iter().min_by_key(rank).map(String::from)
    }

    /// Gives a cluster without shards one of a cluster that has several, if it gets no fewer replicas there.
    fn employ_a_cluster(&mut self) -> Option<()> {
        let clusters = self.pool.clusters();
        let to = *clusters.iter().filter(|it| self.shards_of(it).count() == 0).max_by_key(|it| self.strength(it))?;
        let weaker = clusters.iter().filter(|from| self.strength(from) <= self.strength(to));
        let from = weaker.max_by_key(|from| self.shards_of(from).count())?;
        let shard = self.shards_of(from).skip(1).filter(|row| self.can_move(row)).last()?.shard;
        self.settle(shard, to.into(), &format!("cluster {to} had no work"));
        Some(())
    }

    /// Gives a node without shards one of a node of its cluster that has several.
    fn employ_a_node(&mut self) -> Option<()> {
        let (shard, place, to) = self.rows.values().rev().filter(|row| self.can_move(row)).find_map(|row| {
            let idle = self.pool.live(Some(&row.cluster)).find(|node| self.shards_on(node) == 0)?;
            Some((row.shard, row.nodes.iter().position(|node| self.shards_on(node) > 1)?, idle.clone()))
        })?;
        let row = self.rows.get_mut(&shard)?;
        let mut nodes = row.nodes.clone();
        let from = std::mem::replace(&mut nodes[place], to.clone());
        self.history.add(format!("moved {shard} from {from} to {to}"), format!("{to} had no work"));
        row.hand_over(nodes, |node| self.pool.is_live(node));
        Some(())
    }

    /// The stages of a set stay close, until load parts them.
    fn can_move(&self, row: &Replicas) -> bool {
        let catalog = self.facts.catalog;
        row.leaving.is_empty() && catalog.get::<Shard>(row.shard).is_some_and(|shard| !shard.is_of_a_cut_group(catalog))
    }

    fn write_members(&mut self, transaction: &mut Transaction) {
        let catalog = self.facts.catalog;
        let is_free = |node: &MemberId| !self.rows.values().any(|row| row.running().any(|other| other == node));
        let mut returned = Vec::new();
        for row in transaction.all::<Draining>() {
            let seen = self.facts.sightings.iter().find(|seen| seen.beacon.id == row.member);
            let is_given_back = row.run.is_none() && is_free(&row.member);
            let is_long_gone = seen.is_none_or(|seen| !seen.is_live)
                && self.pool.is_lost(&row.member, self.facts.listening, LONG_GONE);
            if is_given_back || is_long_gone || seen.is_some_and(|seen| !row.concerns(seen.beacon.vitals.run)) {
                transaction.delete::<Draining>(&row.member);
                returned.extend(is_given_back.then_some(&row.member));
            }
        }
        // A lost spare that runs nothing comes back as a spare.
        let enlisted = &self.pool.enlisted;
        for Enlisted { node, .. } in transaction.all() {
            if !enlisted.contains_key(node) || returned.contains(&node) || self.is_lost(node) && is_free(node) {
                transaction.delete::<Enlisted>(node);
            }
        }
        for (node, cluster) in enlisted.iter().filter(|(node, _)| catalog.get::<Enlisted>(*node).is_none()) {
            transaction.put(Enlisted { node: node.clone(), cluster: cluster.clone() });
        }
        for row in catalog.all::<LoadIndex>().filter(|row| self.has_heard_all() && !self.pool.has_any(&row.cluster)) {
            transaction.delete::<LoadIndex>(&Group::Cluster(row.cluster.clone()));
        }
    }

    fn write_shards(self, transaction: &mut Transaction) {
        for row in transaction.all::<Replicas>().filter(|row| !self.rows.contains_key(&row.shard)) {
            transaction.delete::<Replicas>(row.shard);
        }
        let changed = self.rows.into_values().filter(|row| self.facts.catalog.get(row.shard) != Some(row));
        changed.for_each(|row| transaction.put(row));
        self.history.write(transaction, self.facts.time);
    }

    /// Whether every live node has had time to be heard by this leader.
    fn has_heard_all(&self) -> bool {
        let (timing, listening) = (&self.facts.settings.timing, self.facts.listening);
        listening.now - listening.since >= timing.down_after.min(timing.replace_after)
    }

    fn is_lost(&self, node: &MemberId) -> bool {
        self.pool.is_lost(node, self.facts.listening, self.facts.settings.timing.replace_after)
    }

    fn may_return(&self, node: &MemberId) -> bool {
        !self.pool.is_live(node) && !self.is_lost(node)
    }

    fn listed(&self) -> impl Iterator<Item = &MemberId> {
        self.rows.values().flat_map(|row| &row.nodes)
    }

    fn shards_on(&self, node: &MemberId) -> usize {
        self.listed().filter(|listed| *listed == node).count()
    }

    fn shards_of(&self, cluster: &str) -> impl Iterator<Item = &Replicas> {
        self.rows.values().filter(move |row| row.cluster == cluster)
    }

    fn replicas(&self) -> usize {
        self.facts.settings.replicas
    }

    /// How many replicas a shard gets there.
    fn strength(&self, cluster: &str) -> usize {
        self.pool.live(Some(cluster)).count().min(self.replicas())
    }
}
