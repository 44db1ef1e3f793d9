//! For tests: a catalog and nodes that exist only as beacons.

use epzilla_catalog::{Draining, Enlisted, LoadIndex, Replicas, Row, Shard};
use epzilla_common::Role;
use epzilla_model::SlotRange;
use epzilla_protocol::beacon::Beacon;

use super::*;
use crate::service::problems::list;

/// A node's cluster is the letter that its id starts with, and `s` makes a spare.
pub struct Site {
    pub catalog: Catalog,
    pub settings: Settings,
    pub nodes: Vec<Sighting>,
    pub listening: ListeningTime,
    spares: Spares,
}

impl Site {
    pub fn new(shards: u32, nodes: &[&str]) -> Self {
        let (since, settings) = (Instant::now(), Settings { replicas: 2, ..Settings::default() });
        let listening = ListeningTime { since, now: since + Duration::from_secs(9) };
        let mut site =
            Self { catalog: Catalog::default(), settings, nodes: Vec::new(), listening, spares: Spares::default() };
        (1..=shards)
            .map(ShardId)
            .for_each(|id| site.put(Shard { id, shard_group: id, slots: SlotRange::ALL, weight: 1 }));
        nodes.iter().for_each(|id| site.start(id));
        site
    }

    fn put(&mut self, row: impl Row) {
        self.catalog.write(&[Write::Put(row.into_record())]);
    }

    pub fn start(&mut self, id: &str) {
        let beacon = Beacon {
            system: None,
            id: id.into(),
            role: Role::Node,
            cluster: Some(id[..1].to_owned()).filter(|cluster| cluster != "s"),
            address: ([127, 0, 0, 1], 1).into(),
            folder: 1,
            pid: 1,
            data: String::new(),
            release: String::new(),
            vitals: Default::default(),
        };
        self.nodes.push(Sighting { beacon, heard: self.listening.now, is_live: true, restarts: 0 });
    }

    pub fn kill(&mut self, id: &str) {
        let node = self.nodes.iter_mut().find(|node| node.beacon.id.0 == id).unwrap();
        (node.is_live, node.heard) = (false, self.listening.now);
    }

    pub fn drain(&mut self, id: &str) {
        self.put(Draining { member: id.into(), run: Some(0) });
    }

    pub fn set_index(&mut self, cluster: &str, index: u8) {
        self.put(LoadIndex { cluster: cluster.into(), index });
    }

    pub fn enlisted(&self) -> usize {
        self.catalog.all::<Enlisted>().count()
    }

    pub fn facts(&self) -> PlacementFacts<'_> {
        PlacementFacts {
            catalog: &self.catalog,
            sightings: &self.nodes,
            settings: &self.settings,
            listening: self.listening,
            time: Time(0),
        }
    }

    /// Each shard's nodes, with those that are leaving in brackets, after this many seconds.
    pub fn after(&mut self, seconds: u64) -> Vec<String> {
        self.listening.now += Duration::from_secs(seconds);
        let mut spares = std::mem::take(&mut self.spares);
        self.catalog.write(&spares.review(&self.facts()).writes);
        self.spares = spares;
        self.place(Default::default())
    }

    pub fn catch_up(&mut self) -> Vec<String> {
        self.place(self.catalog.all::<Shard>().map(|shard| shard.id).collect())
    }

    fn place(&mut self, caught_up: std::collections::BTreeSet<ShardId>) -> Vec<String> {
        self.catalog.write(&plan::place(&self.facts(), &Default::default(), &caught_up).writes);
        assert_eq!(plan::place(&self.facts(), &Default::default(), &Default::default()).writes, []);
        let words = |row: &Replicas| match &row.leaving[..] {
            [] => list(&row.nodes),
            leaving => format!("{} ({})", list(&row.nodes), list(leaving)),
        };
        self.catalog.all().map(words).collect()
    }
}
