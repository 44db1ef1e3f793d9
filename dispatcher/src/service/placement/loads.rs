//! Asks the nodes how their replicas are doing, and tells when the new owners of a shard have caught up.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use epzilla_catalog::{Catalog, Replicas};
use epzilla_common::{MemberId, RunId, ShardId};
use epzilla_member::{Member, Sighting};
use epzilla_model::Position;
use epzilla_protocol::load::{GetLoad, NodeLoad, ShardLoad};
use epzilla_protocol::runs::RunLoad;
use futures::future::join_all;
use tokio::time::Instant;

/// Short, since the leader mends nothing while it waits.
const ANSWER_WAIT: Duration = Duration::from_millis(400);
/// A new owner that runs but is no faster than the old one never catches up, and takes over after this long.
const CATCH_UP_LIMIT: Duration = Duration::from_secs(60);

/// Of the replicas that run, on the nodes that have answered.
#[derive(Default)]
pub struct Loads {
    pub shards: BTreeMap<(ShardId, MemberId), ShardLoad>,
    pub runs: Vec<(MemberId, RunLoad)>,
}

impl Loads {
    pub async fn gather(member: &Member, rows: impl Iterator<Item = &Replicas>) -> Self {
        let nodes: BTreeSet<_> = rows.flat_map(Replicas::running).collect();
        let live = nodes.into_iter().filter_map(|node| member.directory().get(node)).filter(|seen| seen.is_live);
        let ask = async |seen: Sighting| {
            let load = member.caller().call_within(seen.beacon.address, &GetLoad {}, ANSWER_WAIT).await;
            (seen.beacon.id, load.unwrap_or_default())
        };
        let mut all = Self::default();
        for (node, NodeLoad { shards, runs }) in join_all(live.map(ask)).await {
            all.shards.extend(shards.into_iter().map(|load| ((load.shard, node.clone()), load)));
            all.runs.extend(runs.into_iter().map(|load| (node.clone(), load)));
        }
        all
    }

    pub fn of(&self, shard: ShardId, node: &MemberId) -> Option<&ShardLoad> {
        self.shards.get(&(shard, node.clone()))
    }

    pub fn of_run(&self, run: RunId) -> impl Iterator<Item = &RunLoad> {
        self.runs.iter().map(|(_, load)| load).filter(move |load| load.run == run)
    }

    /// Of the replica that holds the most.
    pub fn state_bytes(&self, shard: ShardId) -> u64 {
        let own = self.shards.range((shard, MemberId(String::new()))..).take_while(|((id, _), _)| *id == shard);
        own.map(|(_, load)| load.state_bytes).max().unwrap_or(0)
    }
}

#[derive(Default)]
pub struct Handovers(BTreeMap<ShardId, Handover>);

#[derive(Clone, Copy, Default)]
struct Handover {
    /// Where the old owners were at the last look. Under load nobody is ever level with them.
    goal: Option<Position>,
    running_since: Option<Instant>,
}

impl Handovers {
    pub fn are_under_way(&self) -> bool {
        !self.0.is_empty()
    }

    /// The shards that no longer need the nodes that are leaving.
    pub async fn caught_up(&mut self, member: &Member, catalog: &Catalog) -> BTreeSet<ShardId> {
        let rows = || catalog.all::<Replicas>().filter(|row| !row.leaving.is_empty());
        let (loads, earlier) = (Loads::gather(member, rows()).await, std::mem::take(&mut self.0));
        let mut has_caught_up = |row: &&Replicas| {
            let position = |node| loads.of(row.shard, node).map(|load| load.position);
            let (slowest, last) = (row.nodes.iter().map(position).min().flatten(), earlier.get(&row.shard).copied());
            let running_since = slowest.map(|_| last.and_then(|last| last.running_since).unwrap_or_else(Instant::now));
            self.0.insert(row.shard, Handover { goal: row.running().filter_map(position).max(), running_since });
            let is_overdue = running_since.is_some_and(|since| since.elapsed() >= CATCH_UP_LIMIT);
            is_overdue || last.is_some_and(|last| last.goal.is_some() && slowest >= last.goal)
        };
        rows().filter(|row| has_caught_up(row)).map(|row| row.shard).collect()
    }
}
