use epzilla_common::beacon::Beacon;
use epzilla_common::catalog::{Replicas, Shard};
use epzilla_common::{Role, ShardId};
use epzilla_model::SlotRange;

use super::*;

/// A node's cluster is the letter that its id starts with, and `s` makes a spare.
struct Site {
    catalog: Catalog,
    nodes: Vec<Sighting>,
    vigil: Vigil,
}

impl Site {
    fn new(shards: u32, nodes: &[&str]) -> Self {
        let (mut catalog, since) = (Catalog::default(), Instant::now());
        let mut transaction = catalog.begin();
        (1..=shards).for_each(|id| transaction.put(Shard { id: ShardId(id), slots: SlotRange::ALL, weight: 1 }));
        catalog.write(&transaction.finish().writes);
        let mut site = Self { catalog, nodes: Vec::new(), vigil: Vigil { since, now: since + Duration::from_secs(9) } };
        nodes.iter().for_each(|id| site.start(id));
        site
    }

    fn start(&mut self, id: &str) {
        let beacon = Beacon {
            system: None,
            id: id.into(),
            role: Role::Node,
            cluster: Some(id[..1].to_owned()).filter(|cluster| cluster != "s"),
            address: ([127, 0, 0, 1], 1).into(),
            folder: 1,
            pid: 1,
            data: String::new(),
            vitals: Default::default(),
        };
        self.nodes.push(Sighting { beacon, heard: self.vigil.now, is_live: true });
    }

    fn kill(&mut self, id: &str) {
        let node = self.nodes.iter_mut().find(|node| node.beacon.id.0 == id).unwrap();
        (node.is_live, node.heard) = (false, self.vigil.now);
    }

    /// Each shard's nodes, after this many seconds.
    fn after(&mut self, seconds: u64) -> Vec<String> {
        self.vigil.now += Duration::from_secs(seconds);
        let settings = Settings { replicas: 2, ..Settings::default() };
        self.catalog.write(&plan::place(&self.catalog, &self.nodes, &settings, self.vigil).writes);
        assert_eq!(plan::place(&self.catalog, &self.nodes, &settings, self.vigil).writes, []);
        self.catalog.all::<Replicas>().map(|row| crate::service::problems::list(&row.nodes)).collect()
    }
}

#[test]
fn every_cluster_gets_a_shard_and_spares_wait() {
    assert_eq!(Site::new(2, &["a1", "a2", "b1", "b2", "s1"]).after(0), ["a1, a2", "b1, b2"]);
}

#[test]
fn a_lost_node_is_replaced_from_its_cluster_and_then_by_a_spare() {
    let mut site = Site::new(1, &["a1", "a2", "a3", "s1"]);
    site.after(0);
    site.kill("a1");
    assert_eq!(site.after(2), ["a1, a2"]);
    assert_eq!(site.after(1), ["a3, a2"]);
    site.kill("a2");
    assert_eq!(site.after(3), ["a3, s1"]);
}

#[test]
fn a_shard_that_has_lost_all_its_nodes_goes_to_another_cluster_and_returns() {
    let mut site = Site::new(2, &["a1", "a2", "b1", "b2"]);
    site.after(0);
    site.kill("b1");
    site.kill("b2");
    assert_eq!(site.after(3), ["a1, a2", "a1, a2"]);
    site.start("c1");
    site.start("c2");
    assert_eq!(site.after(0), ["a1, a2", "c1, c2"]);
}
