//! Placement, as one pure function. Applied to its own result it changes nothing.
//!
//! A change costs a replay from the checkpoint, so a shard is moved only to mend it or to even out the load.

use std::collections::BTreeMap;

use epzilla_common::catalog::{Catalog, Commit, Enlisted, Replicas, Shard, Transaction};
use epzilla_common::member::Sighting;
use epzilla_common::{MemberId, ShardId};
use epzilla_config::Settings;

use super::roster::{Roster, Vigil};

/// The cluster that spares form when there are no other nodes.
pub const CLUSTER_OF_SPARES: &str = "spares";

pub fn place(catalog: &Catalog, sightings: &[Sighting], settings: &Settings, vigil: Vigil) -> Commit {
    let mut transaction = catalog.begin();
    let shards: Vec<_> = transaction.all::<Shard>().map(|shard| shard.id).collect();
    let rows = shards.iter().filter_map(|&shard| Some((shard, catalog.get::<Replicas>(shard)?.clone()))).collect();
    let mut plan = Plan { roster: Roster::new(catalog, sightings), settings, vigil, rows };
    for &shard in &shards {
        plan.mend(shard);
    }
    for &shard in &shards {
        plan.house(shard);
    }
    if plan.has_heard_all() && !plan.listed().any(|node| plan.may_return(node)) {
        while plan.even_out_clusters().is_some() {}
        while plan.even_out_nodes().is_some() {}
    }
    plan.write(catalog, &mut transaction);
    transaction.finish()
}

struct Plan<'a> {
    roster: Roster<'a>,
    settings: &'a Settings,
    vigil: Vigil,
    rows: BTreeMap<ShardId, Replicas>,
}

impl Plan<'_> {
    /// Brings a shard up to its replicas within its cluster. A lost node stays listed until another takes its place.
    fn mend(&mut self, shard: ShardId) {
        let Some(mut row) = self.rows.remove(&shard) else { return };
        let replicas = self.settings.replicas;
        row.nodes.retain(|node| !self.roster.has_left(node, &row.cluster));
        if row.nodes.len() > replicas {
            row.nodes.sort_by_key(|node| !self.roster.is_live(node));
            row.nodes.truncate(replicas);
        }
        loop {
            let lost = row.nodes.iter().position(|node| self.is_lost(node));
            let Some(place) = (row.nodes.len() < replicas).then_some(row.nodes.len()).or(lost) else { break };
            let Some(node) = self.recruit(&row) else { break };
            row.nodes.splice(place..row.nodes.len().min(place + 1), [node]);
        }
        self.rows.insert(shard, row);
    }

    /// The idlest node of the cluster that does not run the shard yet, or else a spare.
    fn recruit(&mut self, row: &Replicas) -> Option<MemberId> {
        let free = self.roster.live(Some(&row.cluster)).filter(|node| !row.nodes.contains(node));
        if let Some(node) = free.min_by_key(|node| self.load_of_node(node)) {
            return Some(node.clone());
        }
        let spare = self.spare()?;
        self.roster.enlisted.insert(spare.clone(), row.cluster.clone());
        Some(spare)
    }

    fn spare(&self) -> Option<MemberId> {
        self.roster.live(None).next().filter(|_| self.has_heard_all()).cloned()
    }

    /// Finds a cluster for a shard that is new, or that has lost all its nodes.
    fn house(&mut self, shard: ShardId) {
        if self.rows.get(&shard).is_some_and(|row| !row.nodes.iter().all(|node| self.is_lost(node))) {
            return;
        }
        let emptiest = self.emptiest(self.roster.clusters()).or_else(|| self.spare().map(|_| CLUSTER_OF_SPARES.into()));
        if let Some(cluster) = emptiest {
            self.settle(shard, cluster);
        }
    }

    fn settle(&mut self, shard: ShardId, cluster: String) {
        self.rows.insert(shard, Replicas { shard, cluster, nodes: Vec::new() });
        self.mend(shard);
    }

    /// The one with the fewest shards for its room. Of equals, one that has all the replicas to give.
    fn emptiest<'c>(&self, clusters: impl IntoIterator<Item = &'c str>) -> Option<String> {
        let fullness = |cluster: &str| self.shards_of(cluster).count() as f64 / self.room(cluster) as f64;
        let order =
            |a: &&str, b: &&str| fullness(a).total_cmp(&fullness(b)).then(self.strength(b).cmp(&self.strength(a)));
        clusters.into_iter().min_by(order).map(String::from)
    }

    /// Moves one shard from a crowded cluster to one that will be less so, and that gives it no fewer replicas.
    fn even_out_clusters(&mut self) -> Option<()> {
        let clusters = self.roster.clusters();
        let load = |cluster: &str| self.shards_of(cluster).count();
        let (shard, to) = clusters.iter().filter(|from| load(from) > self.room(from)).find_map(|from| {
            let is_better = |to: &&str| {
                self.strength(to) >= self.strength(from)
                    && (load(to) + 1) * self.room(from) < load(from) * self.room(to)
            };
            Some((self.shards_of(from).last()?.shard, self.emptiest(clusters.iter().copied().filter(is_better))?))
        })?;
        self.settle(shard, to);
        Some(())
    }

    /// Moves one replica to a node of its cluster that runs at least two fewer.
    fn even_out_nodes(&mut self) -> Option<()> {
        let (shard, place, to) = self.rows.values().rev().find_map(|row| {
            let free = self.roster.live(Some(&row.cluster)).filter(|node| !row.nodes.contains(node));
            let idlest = free.min_by_key(|node| self.load_of_node(node))?;
            let place = row.nodes.iter().position(|node| self.load_of_node(node) >= self.load_of_node(idlest) + 2)?;
            Some((row.shard, place, idlest.clone()))
        })?;
        self.rows.get_mut(&shard)?.nodes[place] = to;
        Some(())
    }

    fn write(&self, catalog: &Catalog, transaction: &mut Transaction) {
        // A lost spare that runs nothing comes back as a spare.
        let is_needed = |node: &MemberId| !self.is_lost(node) || self.load_of_node(node) > 0;
        for Enlisted { node, .. } in transaction.all() {
            if !self.roster.enlisted.contains_key(node) || !is_needed(node) {
                transaction.delete::<Enlisted>(node);
            }
        }
        for (node, cluster) in self.roster.enlisted.iter().filter(|(node, _)| catalog.get::<Enlisted>(*node).is_none())
        {
            transaction.put(Enlisted { node: node.clone(), cluster: cluster.clone() });
        }
        for row in transaction.all::<Replicas>().filter(|row| !self.rows.contains_key(&row.shard)) {
            transaction.delete::<Replicas>(row.shard);
        }
        for row in self.rows.values().filter(|row| catalog.get(row.shard) != Some(*row)) {
            transaction.put(row.clone());
        }
    }

    /// Whether every live node has had time to be heard by this leader.
    fn has_heard_all(&self) -> bool {
        let timing = &self.settings.timing;
        self.vigil.now - self.vigil.since >= timing.down_after.min(timing.replace_after)
    }

    fn is_lost(&self, node: &MemberId) -> bool {
        self.roster.is_lost(node, self.vigil, self.settings.timing.replace_after)
    }

    fn may_return(&self, node: &MemberId) -> bool {
        !self.roster.is_live(node) && !self.is_lost(node)
    }

    fn listed(&self) -> impl Iterator<Item = &MemberId> {
        self.rows.values().flat_map(|row| &row.nodes)
    }

    fn load_of_node(&self, node: &MemberId) -> usize {
        self.listed().filter(|listed| *listed == node).count()
    }

    fn shards_of(&self, cluster: &str) -> impl Iterator<Item = &Replicas> {
        self.rows.values().filter(move |row| row.cluster == cluster)
    }

    fn room(&self, cluster: &str) -> usize {
        self.roster.room(cluster, self.settings.replicas)
    }

    /// How many replicas a shard gets there.
    fn strength(&self, cluster: &str) -> usize {
        self.roster.live(Some(cluster)).count().min(self.settings.replicas)
    }
}
