//! Measures this node's load for its beacon and, while it leads its cluster, folds all of theirs into the load index.

mod machine;

use std::sync::Arc;
use std::time::Duration;

use epzilla_catalog::{Catalog, Draining, Group, Leader, LoadIndex};
use epzilla_common::{Epoch, Role};
use epzilla_member::Fatal;
use epzilla_protocol::beacon::{Beacon, Load};
use machine::Machine;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use crate::node::Node;

const SAMPLE_EVERY: Duration = Duration::from_millis(250);
const FOLD_EVERY: Duration = Duration::from_secs(1);
/// A replica that has been behind this long counts as fully loaded.
const FULL_LAG: Duration = Duration::from_secs(10);
/// The index keeps its value until the load is this far, in percent, outside that value's tenth.
const MARGIN: u32 = 3;

pub async fn measure(node: Arc<Node>) -> Result<(), Fatal> {
    let settings = node.member.settings();
    let mut machine = node.member.host().is_real().then(|| Machine::new(settings)).flatten();
    let percent = |share: f64| (share * 100.0).round().clamp(0.0, 100.0) as u8;
    loop {
        let (now, mut busy, mut behind) = (Instant::now(), Vec::new(), Duration::ZERO);
        for replica in node.replicas.borrow().values() {
            let mut meter = replica.meter.lock();
            meter.sample(now);
            busy.push(meter.busy(now));
            behind = behind.max(meter.behind_since.map_or(Duration::ZERO, |since| now - since));
        }
        node.runs.lock().values().for_each(|run| run.meter.lock().sample(now));
        let reading = machine.as_mut().map(|machine| machine.read(|| neighbours(&node))).unwrap_or_default();
        let limit = [reading.memory_limit, Some(settings.limits.node_memory).filter(|bytes| *bytes > 0)];
        let limit = limit.into_iter().flatten().min();
        let table_bytes = node.tables.bytes();
        node.memory.set_limit(limit, table_bytes);
        let memory = limit.map_or(0.0, |limit| reading.memory_used as f64 / limit as f64);
        let [cpu, memory, network] = [reading.cpu, memory, reading.network].map(percent);
        let load = Load {
            threads: settings.threads as u16,
            busy: percent(busy.iter().sum::<f64>() / settings.threads as f64),
            busiest_shard: percent(busy.into_iter().fold(0.0, f64::max)),
            lag: percent(behind.div_duration_f64(FULL_LAG)),
            cpu,
            memory,
            network,
            budget: node.memory.budget(),
            run_room: limit.map(|_| node.memory.room_for_runs()),
            table_bytes,
            table_room: node.memory.room_for_tables(),
            state: percent(node.memory.share()),
        };
        node.member.set_vitals(|vitals| vitals.load = load);
        sleep(SAMPLE_EVERY).await;
    }
}

/// How many nodes share this one's machine, as far as their addresses tell.
fn neighbours(node: &Node) -> u64 {
    let own = node.member.beacon().address.ip();
    node.member.directory().live(Role::Node).iter().filter(|other| other.address.ip() == own).count().max(1) as u64
}

/// Only under the epoch that the catalog has, so a deposed leader writes nothing.
pub async fn keep_index(node: Arc<Node>, mut epoch: watch::Receiver<Option<Epoch>>) -> Result<(), Fatal> {
    while let Ok(Some(epoch)) = epoch.wait_for(Option::is_some).await.map(|epoch| *epoch) {
        let topology = node.topology();
        if let Some(group @ Group::Cluster(cluster)) = &crate::cluster(&node.member.beacon(), &topology) {
            let nodes = node.member.directory().live(Role::Node);
            let known = topology.get::<LoadIndex>(group).map(|row| row.index);
            let index = fold(&nodes, group, &topology, known);
            let write = node.dispatchers.transact(|transaction| {
                if known != Some(index) && transaction.get::<Leader>(group).is_some_and(|it| it.epoch == epoch) {
                    transaction.put(LoadIndex { cluster: cluster.clone(), index });
                }
            });
            _ = timeout(FOLD_EVERY, write).await;
        }
        sleep(FOLD_EVERY).await;
    }
    Ok(())
}

/// The mean over the cluster's nodes of whatever each is shortest of.
fn fold(nodes: &[Beacon], group: &Group, topology: &Catalog, known: Option<u8>) -> u8 {
    let serves = |node: &&Beacon| {
        crate::cluster(node, topology).as_ref() == Some(group) && topology.get::<Draining>(&node.id).is_none()
    };
    let pressures: Vec<_> = nodes.iter().filter(serves).map(|node| u32::from(node.vitals.load.pressure())).collect();
    index_of(pressures.iter().sum::<u32>() / pressures.len().max(1) as u32, known)
}

fn index_of(percent: u32, known: Option<u8>) -> u8 {
    let tenth = |percent: u32| (percent / 10).min(9) as u8;
    known
        .filter(|known| (tenth(percent.saturating_sub(MARGIN))..=tenth(percent + MARGIN)).contains(known))
        .unwrap_or(tenth(percent))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_index_goes_from_0_to_9_and_ignores_jitter_at_an_edge() {
        assert_eq!([0, 9, 10, 55, 100].map(|percent| index_of(percent, None)), [0, 0, 1, 5, 9]);
        assert_eq!([46, 47, 62, 63].map(|percent| index_of(percent, Some(5))), [4, 5, 5, 6]);
    }
}
