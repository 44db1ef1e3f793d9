//! The node: computes shards from the log.
//!
//! Internal to epzilla: this crate has no stable API.
//!
//! A node stores nothing. It runs a replica of each shard that the catalog gives it, and a replica can always start
//! again from the latest checkpoint. It also runs the background runs of those shards.

mod audit;
mod background;
mod buffer;
pub mod compute;
mod consult;
mod crossing;
mod digest;
mod feed;
mod fetch;
mod inquiry;
mod load;
mod memory;
mod meter;
mod node;
mod readers;
mod replica;
mod saved;
mod serve;
pub mod sketch;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use epzilla_catalog::{Catalog, Enlisted, Group};
use epzilla_common::Role;
use epzilla_common::rpc::Router;
use epzilla_member::{Dispatchers, Fatal, Launch, Member};
use epzilla_protocol::beacon::Beacon;
use node::Node;

/// Runs a node until it is stopped.
pub async fn run(launch: Launch) -> Result<(), Fatal> {
    let member = Member::open(launch, Role::Node).await?;
    let dispatchers = Dispatchers::start(&member);
    let node = Arc::new(Node::new(&member, &dispatchers));
    let mut router = Router::default();
    serve::add_services(&node, &mut router);
    let epoch = epzilla_member::lead(&member, &mut router, &dispatchers, cluster);
    member.spawn(load::measure(node.clone()));
    member.spawn(load::keep_index(node.clone(), epoch));
    member.spawn(node.follow_placement());
    member.run(router).await
}

/// A spare has none.
fn cluster(beacon: &Beacon, topology: &Catalog) -> Option<Group> {
    let enlisted = || topology.get::<Enlisted>(&beacon.id).map(|row| row.cluster.clone());
    beacon.cluster.clone().or_else(enlisted).filter(|_| beacon.role == Role::Node).map(Group::Cluster)
}
