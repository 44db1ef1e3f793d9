//! Which nodes there are, in which clusters, and which of them are given up.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use epzilla_catalog::{Catalog, Draining, Enlisted};
use epzilla_common::{MemberId, Role};
use epzilla_member::Sighting;
use epzilla_protocol::beacon::Load;
use tokio::time::Instant;

/// The time for which this leader has been listening without a break.
#[derive(Clone, Copy)]
pub struct ListeningTime {
    pub since: Instant,
    pub now: Instant,
}

pub struct NodePool<'a> {
    nodes: BTreeMap<&'a MemberId, &'a Sighting>,
    /// Without those that have come back with a cluster of their own.
    pub(super) enlisted: BTreeMap<MemberId, String>,
    draining: BTreeSet<&'a MemberId>,
}

impl<'a> NodePool<'a> {
    pub fn new(catalog: &Catalog, sightings: &'a [Sighting]) -> Self {
        let nodes = sightings.iter().filter(|seen| seen.beacon.role == Role::Node);
        let nodes: BTreeMap<_, _> = nodes.map(|seen| (&seen.beacon.id, seen)).collect();
        let is_spare = |row: &&Enlisted| nodes.get(&row.node).is_none_or(|seen| seen.beacon.cluster.is_none());
        let enlisted = catalog.all().filter(is_spare).map(|row| (row.node.clone(), row.cluster.clone())).collect();
        let drains = |seen: &&&Sighting| {
            catalog.get(&seen.beacon.id).is_some_and(|row: &Draining| row.concerns(seen.beacon.vitals.run))
        };
        let draining = nodes.values().filter(drains).map(|seen| &seen.beacon.id).collect();
        Self { nodes, enlisted, draining }
    }

    pub fn cluster_of(&self, node: &MemberId) -> Option<&str> {
        let own = self.nodes.get(node).and_then(|seen| seen.beacon.cluster.as_ref());
        own.or(self.enlisted.get(node)).map(String::as_str)
    }

    pub(super) fn has_left(&self, node: &MemberId, cluster: &str) -> bool {
        self.nodes.contains_key(node) && self.cluster_of(node) != Some(cluster)
    }

    pub(super) fn is_live(&self, node: &MemberId) -> bool {
        self.nodes.get(node).is_some_and(|seen| seen.is_live)
    }

    /// Whether it is down, and has been silent for `limit` while the leader listened.
    pub(super) fn is_lost(&self, node: &MemberId, listening: ListeningTime, limit: Duration) -> bool {
        let heard = self.nodes.get(node).map_or(listening.since, |seen| seen.heard.max(listening.since));
        !self.is_live(node) && listening.now - heard >= limit
    }

    pub(super) fn is_draining(&self, node: &MemberId) -> bool {
        self.draining.contains(node)
    }

    pub(super) fn draining(&self) -> impl Iterator<Item = &'a MemberId> {
        self.draining.iter().copied()
    }

    pub(super) fn load(&self, node: &MemberId) -> Load {
        self.nodes.get(node).map(|seen| seen.beacon.vitals.load).unwrap_or_default()
    }

    /// The live nodes of a cluster, or the live spares, without those that are draining.
    pub fn live(&self, cluster: Option<&str>) -> impl Iterator<Item = &'a MemberId> {
        self.available().filter(move |node| self.cluster_of(node) == cluster)
    }

    /// Those with a node that can take work.
    pub fn clusters(&self) -> BTreeSet<&str> {
        self.available().filter_map(|node| self.cluster_of(node)).collect()
    }

    pub(super) fn has_any(&self, cluster: &str) -> bool {
        self.nodes.keys().any(|node| self.is_live(node) && self.cluster_of(node) == Some(cluster))
    }

    fn available(&self) -> impl Iterator<Item = &'a MemberId> {
        self.nodes.keys().copied().filter(|node| self.is_live(node) && !self.is_draining(node))
    }

    /// How many shards a cluster can run with none of its nodes running two, and at least one.
    pub(super) fn room(&self, cluster: &str, replicas: usize) -> usize {
        (self.live(Some(cluster)).count() / replicas.max(1)).max(1)
    }
}
