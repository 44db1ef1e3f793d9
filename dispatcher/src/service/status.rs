//! How the system is doing, from what this dispatcher knows and what the nodes report. It needs no majority.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use epzilla_catalog::{
    Catalog, Checkpoint, Derived, Draining, Enlisted, Group, InSync, Input, Key, LoadIndex, Quarantine, Replicas, Run,
    Shard, Sink,
};
use epzilla_common::rpc::Answer;
use epzilla_common::{MemberId, Role, ShardId};
use epzilla_member::Sighting;
use epzilla_model::{Name, Position, Stage, Time};
use epzilla_protocol::load::ShardLoad;
use epzilla_protocol::status::{
    GetReport, MemberStatus, Pulse, ShardReport, ShardStatus, State, Status, StreamStatus, TriggerReport, TriggerStatus,
};
use futures::future::join_all;

use super::placement::{Loads, NodePool};
use super::{Service, backlog, bottlenecks, connectors, idle, lapses, presence, problems, runs, symptoms};
use crate::state_machine::{Arrivals, Stream};

/// A node that takes longer is left out.
const REPORT_WAIT: Duration = Duration::from_secs(1);

/// All that a status is made from.
pub struct StatusFacts {
    pub catalog: Catalog,
    pub position: Position,
    pub arrivals: Arrivals,
    pub now: Time,
    pub streams: BTreeMap<Name, Stream>,
    pub sightings: Vec<Sighting>,
    /// Of the nodes that have answered.
    pub reports: BTreeMap<MemberId, Vec<ShardReport>>,
    /// Only of the nodes with background runs.
    pub loads: Loads,
    pub voters: Vec<MemberId>,
    /// Unlike `voters`, without the founders of a system that has yet to be founded.
    pub seated: Vec<MemberId>,
    pub disowned: Vec<MemberId>,
    pub has_leader: bool,
    pub held_back: Option<String>,
    pub replicas: usize,
    shortest_silence: Duration,
    /// The only one whose triggers and connectors are shown.
    pub owner: Option<String>,
}

pub async fn status(service: Arc<Service>, owner: Option<String>) -> Answer<Status> {
    let member = service.member.clone();
    // Taken before the reports, so that what arrives meanwhile is not shown as lag.
    let (catalog, position, streams) = service.applied.with(|state_machine| {
        (state_machine.catalog.clone(), state_machine.position(), state_machine.streams().clone())
    });
    let reports = member.directory().live(Role::Node).into_iter().map(async |node| {
        Some((node.id, member.caller().call_within(node.address, &GetReport {}, REPORT_WAIT).await.ok()?))
    });
    let loads = Loads::gather(&member, Run::live(&catalog).filter_map(|run| run.replicas(&catalog)));
    let (reports, loads, mut sinks, mut sources) = tokio::join!(biased; join_all(reports), loads, connectors::sinks(&member, &catalog), connectors::sources(&service, &catalog));
    let reports = reports.into_iter().flatten().collect();
    let facts = StatusFacts {
        catalog,
        position,
        arrivals: service.applied.arrivals(),
        now: member.host().now(),
        streams,
        sightings: member.directory().all(),
        reports,
        loads,
        voters: service.voters(),
        seated: service.consensus.voters().into_iter().map(|voter| voter.id).collect(),
        disowned: service.disowned(),
        has_leader: service.require_leader().is_ok(),
        held_back: service.held_back(),
        replicas: member.settings().replicas,
        shortest_silence: member.settings().timing.shortest_silence,
        owner,
    };
    sinks.retain(|it| facts.catalog.get(&it.name).is_some_and(|row: &Sink| facts.shows(&row.owner)));
    sources.retain(|it| facts.catalog.get(&it.name).is_some_and(|row: &Input| facts.shows(&row.owner)));
    let lapses = lapses::problems(&service, |stream| facts.shows(&stream.owner)).await;
    let describe = move || Status {
        name: member.settings().name.clone(),
        system: member.system(),
        answered_by: member.id().clone(),
        problems: [
            problems::all(&facts),
            symptoms::all(&facts),
            runs::report::problems(&facts),
            problems::of_connectors("sink", &sinks),
            problems::of_connectors("source of", &sources),
            lapses,
        ]
        .concat(),
        bottlenecks: bottlenecks::all(&facts, member.settings().balance.above),
        position,
        behind: facts.alerts_behind(),
        holds_back: facts.held_back.is_some(),
        checkpoint: facts.catalog.get(Key::Only).map(|Checkpoint(barrier)| (barrier.position, barrier.time)),
        members: facts.members(),
        clusters: facts.clusters(),
        shards: facts.shards(),
        moves: facts.catalog.all().cloned().collect(),
        member_changes: presence::changes(&facts.catalog),
        streams: facts.streams(),
        triggers: facts.triggers(),
        sinks,
        sources,
    };
    Ok(service.member.host().work(describe).await)
}

pub fn pulse(service: &Service) -> Pulse {
    let (events, position) = service.applied.with(|state_machine| {
        let events = state_machine.streams().iter().map(|(name, stream)| (name.clone(), stream.clock.events));
        (events.collect(), state_machine.position())
    });
    let behind = alerts_behind(&service.catalog(), &service.member.directory().all(), &service.applied.arrivals());
    Pulse { events, position, behind, is_serving: service.member.beacon().vitals.is_serving }
}

fn alerts_behind(catalog: &Catalog, sightings: &[Sighting], arrivals: &Arrivals) -> Option<Duration> {
    let find = |id: &MemberId| sightings.iter().find(|seen| seen.beacon.id == *id).cloned();
    backlog::in_sync(catalog, find).into_iter().map(|(position, _)| arrivals.wait(position)).min()
}

impl StatusFacts {
    fn shows(&self, owner: &str) -> bool {
        self.owner.as_ref().is_none_or(|own| own == owner)
    }

    /// Views are everyone's to read.
    pub fn shows_definition(&self, name: &Name) -> bool {
        self.catalog.get(name).is_none_or(|row: &Derived| !row.is_trigger || self.shows(&row.owner))
    }

    fn shown_triggers(&self) -> impl Iterator<Item = &Derived> {
        self.catalog.all::<Derived>().filter(|row| row.is_trigger && self.shows(&row.owner))
    }

    /// By role and id. Those that were never heard are known from the settings or the catalog.
    pub fn members(&self) -> Vec<MemberStatus> {
        let (catalog, pool) = (&self.catalog, NodePool::new(&self.catalog, &self.sightings));
        let placed = catalog.all::<Replicas>().flat_map(|row| row.nodes.iter().map(|node| (node, &row.cluster)));
        let nodes = placed.chain(catalog.all::<Enlisted>().map(|row| (&row.node, &row.cluster)));
        let expected = (self.voters.iter().map(|id| (Role::Dispatcher, id, None)))
            .chain(nodes.map(|(id, cluster)| (Role::Node, id, Some(cluster.clone()))))
            .chain(catalog.all::<InSync>().map(|row| (Role::Accumulator, &row.accumulator, None)));
        let unheard = expected.map(|(role, id, cluster)| MemberStatus {
            id: id.clone(),
            role,
            cluster,
            state: State::Down,
            leads: false,
            votes: self.seated.contains(id),
            is_draining: false,
            lag: None,
            restarts: 0,
            beacon: None,
        });
        let members = unheard.chain(self.sightings.iter().map(|seen| self.member(seen, &pool)));
        let by_id: BTreeMap<_, _> = members.map(|member| ((member.role, member.id.clone()), member)).collect();
        by_id.into_values().collect()
    }

    fn member(&self, seen @ Sighting { beacon, is_live, .. }: &Sighting, pool: &NodePool) -> MemberStatus {
        let (id, role) = (beacon.id.clone(), beacon.role);
        let cluster = pool.cluster_of(&id).map(String::from);
        let (state, position) = match role {
            _ if !is_live => (State::Down, None),
            Role::NameServer => (State::Live, None),
            Role::Dispatcher | Role::Accumulator => (State::Live, Some(beacon.vitals.position)),
            Role::Node if cluster.is_none() => (State::Spare, None),
            Role::Node => (State::Live, self.reports.get(&id).into_iter().flatten().map(|it| it.position).min()),
        };
        let (leads, lag) = (*is_live && beacon.vitals.leads, position.map(|position| self.lag(position)));
        let is_draining =
            *is_live && self.catalog.get(&id).is_some_and(|row: &Draining| row.concerns(beacon.vitals.run));
        MemberStatus {
            votes: self.seated.contains(&id),
            id,
            role,
            cluster,
            state,
            leads,
            is_draining,
            lag,
            restarts: seen.recent_restarts(),
            beacon: Some(beacon.clone()),
        }
    }

    fn clusters(&self) -> Vec<(String, Option<u8>)> {
        let index = |cluster: &str| self.catalog.get(&Group::Cluster(cluster.into())).map(|row: &LoadIndex| row.index);
        NodePool::new(&self.catalog, &self.sightings).clusters().into_iter().map(|it| (it.into(), index(it))).collect()
    }

    /// Of its busiest replica.
    pub fn load_of(&self, shard: ShardId) -> Option<&ShardLoad> {
        self.reports_of(shard).filter_map(|(_, report)| report.load.as_ref()).max_by(|a, b| a.busy.total_cmp(&b.busy))
    }

    /// The first and the last of each shard group.
    fn stages(&self) -> BTreeMap<ShardId, [Stage; 2]> {
        let mut all = BTreeMap::new();
        for Shard { shard_group, slots, .. } in self.catalog.all() {
            let [first, last] = all.entry(*shard_group).or_insert([Stage::FIRST; 2]);
            (*first, *last) = (slots.last.stage().min(*first), slots.first.stage().max(*last));
        }
        for (group, stage) in self.catalog.all::<Derived>().filter_map(|row| Some((row.shard, row.last_stage?))) {
            all.entry(group).and_modify(|[_, last]| *last = stage.max(*last));
        }
        all
    }

    fn shards(&self) -> Vec<ShardStatus> {
        let mut triggers = BTreeMap::<ShardId, Vec<Name>>::new();
        for trigger in self.shown_triggers() {
            triggers.entry(trigger.shard).or_default().push(trigger.name.clone());
        }
        let stages = self.stages();
        let status = |&Shard { id, shard_group, slots, .. }| {
            let [first, last] = stages[&shard_group];
            let row = self.catalog.get::<Replicas>(id);
            ShardStatus {
                id,
                cluster: row.map(|row| row.cluster.clone()),
                nodes: row.map(|row| row.nodes.clone()).unwrap_or_default(),
                leaving: row.map(|row| row.leaving.clone()).unwrap_or_default(),
                slots: slots.by_stage(first, last).collect(),
                is_cut: first < last,
                state_bytes: self.load_of(id).map(|load| load.state_bytes),
                busy: self.load_of(id).map(|load| load.busy),
                triggers: triggers.get(&shard_group).cloned().unwrap_or_default(),
                lag: self.reached(id).map(|position| self.lag(position)),
                behind: self.shard_behind(id),
                missing_replicas: self.replicas.saturating_sub(self.live_replicas(id)),
            }
        };
        self.catalog.all().map(status).collect()
    }

    fn streams(&self) -> Vec<StreamStatus> {
        let status = |(name, Stream { clock, rejects, lateness, .. }): (&Name, &Stream)| StreamStatus {
            name: name.clone(),
            events: clock.events,
            rejects: *rejects,
            watermark: (clock.watermark != Time::START).then_some(clock.watermark),
            late: lateness.count,
            arrears: lateness.arrears().map_or(0, |arrears| arrears.count),
            suggested_delay: lateness.suggested_delay(),
        };
        self.streams.iter().map(status).collect()
    }

    /// Each with the sums over the shards of its shard group. One that no node has reported yet has no counts.
    fn triggers(&self) -> Vec<TriggerStatus> {
        let mut sums = BTreeMap::<(ShardId, &Name), TriggerReport>::new();
        for shard in self.catalog.all::<Shard>() {
            for part in self.ahead(shard.id).into_iter().flat_map(|report| &report.triggers) {
                sums.entry((shard.shard_group, &part.name)).or_default().add(part);
            }
        }
        let barred: BTreeSet<_> = self.catalog.all::<Quarantine>().map(|row| (&row.name, row.created)).collect();
        let apart = runs::report::triggers(self);
        let status = |row: &Derived| {
            let Derived { name, owner, shard, created, paused_until, birth, .. } = row;
            let watermarks = || {
                self.catalog
                    .streams_beneath(row)
                    .into_iter()
                    .filter_map(|it| Some(self.streams.get(&it.name)?.clock.watermark))
            };
            let gap =
                birth.as_ref().and_then(|birth| birth.gap).filter(|gap| watermarks().any(|time| gap.matters_at(time)));
            let paused_until = paused_until.filter(|until| *until > self.now);
            let mut report =
                TriggerReport { name: name.clone(), ..sums.get(&(*shard, name)).cloned().unwrap_or_default() };
            let is_quarantined = barred.contains(&(name, *created));
            apart.get(name).into_iter().flat_map(|(_, parts)| parts).for_each(|part| report.add(part));
            let background = apart.get(name).map(|(background, _)| *background);
            let awaited = report.held_by.as_ref().and_then(|stream| self.catalog.get(stream)).zip(report.due);
            let expected = awaited
                .and_then(|(input, due)| idle::expected(input, &self.streams, due, self.shortest_silence, self.now));
            TriggerStatus {
                owner: owner.clone(),
                shard: *shard,
                is_quarantined,
                background,
                paused_until,
                gap,
                expected,
                report,
            }
        };
        self.shown_triggers().map(status).collect()
    }

    pub fn reports_of(&self, shard: ShardId) -> impl Iterator<Item = (&MemberId, &ShardReport)> {
        let all = self.reports.iter().flat_map(|(node, reports)| reports.iter().map(move |report| (node, report)));
        all.filter(move |(_, report)| report.shard == shard)
    }

    /// The replica that is ahead, among those that run if any does.
    fn ahead(&self, shard: ShardId) -> Option<&ShardReport> {
        self.reports_of(shard).map(|(_, report)| report).max_by_key(|it| (it.halted.is_none(), it.position))
    }

    fn reached(&self, shard: ShardId) -> Option<Position> {
        self.ahead(shard).filter(|report| report.halted.is_none()).map(|report| report.position)
    }

    /// `None` if no node runs it.
    pub fn shard_behind(&self, shard: ShardId) -> Option<Duration> {
        self.reached(shard).map(|position| self.arrivals.wait(position))
    }

    /// `None` if no live accumulator is in sync.
    pub fn alerts_behind(&self) -> Option<Duration> {
        alerts_behind(&self.catalog, &self.sightings, &self.arrivals)
    }

    pub fn live_replicas(&self, shard: ShardId) -> usize {
        let nodes = self.catalog.get::<Replicas>(shard).map_or(&[][..], |row| &row.nodes);
        self.sightings.iter().filter(|seen| seen.is_live && nodes.contains(&seen.beacon.id)).count()
    }

    fn lag(&self, position: Position) -> u64 {
        self.position.0.saturating_sub(position.0)
    }
}
