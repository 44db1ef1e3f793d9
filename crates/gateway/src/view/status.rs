//! How the system is doing. A `lag` counts log positions.

use std::time::Duration;

use epzilla_catalog::PresenceChange;
use epzilla_common::{MemberId, Role};
use epzilla_model::Time;
use epzilla_protocol::status::{
    self as wire, ConnectorStatus, MemberStatus, ShardStatus, State, StreamStatus, TriggerStatus,
};
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
pub struct Status {
    pub name: String,
    pub system: Option<String>,
    /// `healthy`, `degraded` or `unavailable`.
    pub health: &'static str,
    pub majority: bool,
    pub answered_by: String,
    pub problems: Vec<String>,
    pub bottlenecks: Vec<String>,
    /// Those of the members that are up. There are several during a rolling upgrade.
    pub releases: Vec<String>,
    pub position: u64,
    /// How long the oldest event has waited whose alerts are not stored yet.
    pub behind_seconds: Option<f64>,
    pub producers_held_back: bool,
    pub checkpoint: Option<Checkpoint>,
    /// Of the first dispatcher that is live.
    pub http: Option<String>,
    pub members: Vec<Member>,
    pub clusters: Vec<Cluster>,
    pub moves: Vec<Move>,
    /// The oldest first.
    pub member_changes: Vec<MemberChange>,
    pub shards: Vec<Shard>,
    pub streams: Vec<Stream>,
    pub triggers: Vec<Trigger>,
    /// Also of those that `offset` and `limit` leave out.
    pub trigger_count: usize,
    pub sinks: Vec<Connector>,
    pub sources: Vec<Connector>,
}

#[derive(Serialize, ToSchema)]
pub struct Checkpoint {
    pub position: u64,
    pub time: String,
}

#[derive(Serialize, ToSchema)]
pub struct Member {
    pub id: String,
    /// `nameserver`, `dispatcher`, `node` or `accumulator`.
    pub role: &'static str,
    pub cluster: Option<String>,
    pub pid: Option<u32>,
    /// `live`, `spare` or `down`.
    pub state: &'static str,
    pub leader: bool,
    pub draining: bool,
    pub load: Option<Load>,
    pub data: Option<String>,
    pub address: Option<String>,
    pub http: Option<String>,
    pub lag: Option<u64>,
    /// In a row, each within a minute of the start before.
    pub restarts: u32,
    pub clients: Option<u32>,
    pub release: Option<String>,
}

/// A node's. All but `threads` and `table_bytes` are in percent.
#[derive(Serialize, ToSchema)]
pub struct Load {
    pub threads: u16,
    pub busy: u8,
    pub cpu: u8,
    pub memory: u8,
    /// Of the memory that its shards' state may take.
    pub state: u8,
    pub table_bytes: u64,
    pub network: u8,
    pub lag: u8,
}

#[derive(Serialize, ToSchema)]
pub struct Cluster {
    pub name: String,
    pub load_index: Option<u8>,
}

#[derive(Serialize, ToSchema)]
pub struct Move {
    pub time: String,
    pub what: String,
    pub reason: String,
}

#[derive(Serialize, ToSchema)]
pub struct MemberChange {
    pub time: String,
    pub member: String,
    /// `down`, `back` as the same process, or `restarted`.
    pub change: &'static str,
}

#[derive(Serialize, ToSchema)]
pub struct StageSlots {
    pub stage: u8,
    /// The first and the last.
    pub slots: Vec<u16>,
}

#[derive(Serialize, ToSchema)]
pub struct Shard {
    pub id: String,
    pub cluster: Option<String>,
    pub nodes: Vec<String>,
    pub leaving: Vec<String>,
    /// The first and the last. If it has several stages, those of the first.
    pub slots: Vec<u16>,
    /// Empty unless its sets have several.
    pub stages: Vec<StageSlots>,
    /// An estimate.
    pub state_bytes: Option<u64>,
    /// In percent of a thread.
    pub busy: Option<u64>,
    /// Those that the status lists, and how many it has in all.
    pub triggers: Vec<String>,
    pub trigger_count: usize,
    pub lag: Option<u64>,
    pub behind_seconds: Option<f64>,
    pub missing_replicas: usize,
}

#[derive(Serialize, ToSchema)]
pub struct Stream {
    pub name: String,
    pub events: u64,
    pub rejects: u64,
    pub watermark: Option<String>,
    /// The events that were late and accepted, and those of them that are not evaluated yet.
    pub late: u64,
    pub late_waiting: u64,
    /// The delay that would have made 99.9% of its recent events punctual.
    pub suggested_delay_seconds: Option<f64>,
}

#[derive(Serialize, ToSchema)]
pub struct Trigger {
    pub name: String,
    pub owner: String,
    pub shard: String,
    pub alerts: u64,
    pub rejects: u64,
    pub state_keys: u64,
    pub state_rows: u64,
    /// An estimate.
    pub state_bytes: u64,
    /// About how much of a thread it keeps busy, in percent.
    pub busy: u64,
    /// `running`, `warming`, `paused`, in the `background`, `suspended` until there is memory, or `stopped` for good.
    pub state: &'static str,
    /// In the background: how long the oldest event has waited for its alerts.
    pub behind_seconds: Option<f64>,
    /// While its state is built from the log: how much of that is done, in percent.
    pub warmed: Option<u64>,
    /// Whether it reaches further back than the events that it has seen.
    pub lacks_history: bool,
    /// The event time after which that makes no difference.
    pub complete_at: Option<String>,
    /// When its pause ends by itself.
    pub resumes_at: Option<String>,
    pub quarantined: bool,
    /// The stream whose watermark it waits for.
    pub held_by: Option<String>,
    /// The event time that this watermark must pass for its first waiting row or deadline.
    pub waits_until: Option<String>,
    /// The time of day at which a silence would bring that about. Without one, only an event can.
    pub expected_at: Option<String>,
}

/// A sink, or a stream or table that has a source.
#[derive(Serialize, ToSchema)]
pub struct Connector {
    pub name: String,
    pub r#type: String,
    /// `running`, `failing`, or `waiting` for a leader.
    pub state: &'static str,
    /// The alerts that a sink has delivered, a stream's events, or the messages that a table has read.
    pub count: u64,
    /// Of a sink: the alerts that it has read and not delivered yet, those that silences have kept from it, and the
    /// refused ones that are set aside.
    pub waiting: u64,
    pub silenced: u64,
    pub refused: u64,
    /// In a row.
    pub failures: u64,
    pub error: Option<String>,
}

pub fn health(status: &wire::Status, has_majority: bool) -> &'static str {
    match status.problems[..] {
        _ if !has_majority => "unavailable",
        [] => "healthy",
        _ => "degraded",
    }
}

pub fn state_name(state: State) -> &'static str {
    match state {
        State::Live => "live",
        State::Spare => "spare",
        State::Down => "down",
    }
}

pub fn http_address(members: &[MemberStatus]) -> Option<String> {
    members.iter().filter(|member| member.state == State::Live).find_map(url)
}

fn url(member: &MemberStatus) -> Option<String> {
    let (address, has_tls) = member.beacon.as_ref()?.vitals.http?;
    Some(format!("{}://{address}", if has_tls { "https" } else { "http" }))
}

fn seconds(time: Duration) -> f64 {
    time.as_millis() as f64 / 1e3
}

fn percent(share: f64) -> u64 {
    (100.0 * share).round() as u64
}

fn texts(all: &[impl ToString]) -> Vec<String> {
    all.iter().map(ToString::to_string).collect()
}

impl Status {
    pub fn of(status: wire::Status, majority: bool) -> Self {
        Self {
            health: health(&status, majority),
            majority,
            releases: status.releases().into_keys().map(Into::into).collect(),
            name: status.name,
            system: status.system.map(|system| system.to_string()),
            answered_by: status.answered_by.0,
            problems: status.problems,
            bottlenecks: status.bottlenecks,
            position: status.position.0,
            behind_seconds: status.behind.map(seconds),
            producers_held_back: status.holds_back,
            checkpoint: status
                .checkpoint
                .map(|(position, time)| Checkpoint { position: position.0, time: time.to_string() }),
            http: http_address(&status.members),
            members: status.members.iter().map(Member::of).collect(),
            clusters: status.clusters.into_iter().map(|(name, load_index)| Cluster { name, load_index }).collect(),
            moves: status
                .moves
                .into_iter()
                .map(|it| Move { time: it.time.to_string(), what: it.what, reason: it.reason })
                .collect(),
            member_changes: status.member_changes.into_iter().map(MemberChange::of).collect(),
            shards: status.shards.into_iter().map(Shard::of).collect(),
            streams: status.streams.into_iter().map(Stream::of).collect(),
            trigger_count: status.triggers.len(),
            triggers: status.triggers.into_iter().map(Trigger::of).collect(),
            sinks: status.sinks.into_iter().map(Connector::of).collect(),
            sources: status.sources.into_iter().map(Connector::of).collect(),
        }
    }
}

impl Member {
    fn of(member: &MemberStatus) -> Self {
        let beacon = member.beacon.as_ref();
        let load = beacon.filter(|it| it.role == Role::Node).map(|it| it.vitals.load);
        Self {
            id: member.id.to_string(),
            role: member.role.name(),
            cluster: member.cluster.clone(),
            pid: beacon.map(|beacon| beacon.pid),
            state: state_name(member.state),
            leader: member.leads,
            draining: member.is_draining,
            load: load.map(|it| Load {
                threads: it.threads,
                busy: it.busy,
                cpu: it.cpu,
                memory: it.memory,
                state: it.state,
                table_bytes: it.table_bytes,
                network: it.network,
                lag: it.lag,
            }),
            data: beacon.map(|beacon| beacon.data.clone()),
            address: beacon.map(|beacon| beacon.address.to_string()),
            http: url(member),
            lag: member.lag,
            restarts: member.restarts,
            clients: beacon.map(|beacon| beacon.vitals.clients),
            release: beacon.map(|beacon| beacon.release.clone()),
        }
    }
}

impl MemberChange {
    fn of((time, member, change): (Time, MemberId, PresenceChange)) -> Self {
        Self { time: time.to_string(), member: member.0, change: change.word() }
    }
}

impl Shard {
    fn of(shard: ShardStatus) -> Self {
        let ShardStatus {
            id,
            cluster,
            nodes,
            leaving,
            slots,
            is_cut,
            state_bytes,
            busy,
            triggers,
            lag,
            behind,
            missing_replicas,
        } = shard;
        let stages = || {
            slots.iter().map(|(stage, slots)| StageSlots { stage: stage.0, slots: slots.map(|it| it.0.into()).into() })
        };
        Self {
            id: id.to_string(),
            cluster,
            nodes: texts(&nodes),
            leaving: texts(&leaving),
            slots: stages().next().map(|it| it.slots).unwrap_or_default(),
            stages: stages().filter(|_| is_cut).collect(),
            state_bytes,
            busy: busy.map(percent),
            triggers: texts(&triggers),
            trigger_count: triggers.len(),
            lag,
            behind_seconds: behind.map(seconds),
            missing_replicas,
        }
    }
}

impl Stream {
    fn of(StreamStatus { name, events, rejects, watermark, late, arrears, suggested_delay }: StreamStatus) -> Self {
        let watermark = watermark.map(|time| time.to_string());
        let suggested_delay_seconds = suggested_delay.map(|delay| delay as f64 / 1e6);
        Self {
            name: name.to_string(),
            events,
            rejects,
            watermark,
            late,
            late_waiting: arrears,
            suggested_delay_seconds,
        }
    }
}

impl Trigger {
    fn of(status: TriggerStatus) -> Self {
        let (state, TriggerStatus { owner, shard, is_quarantined, background, paused_until, gap, expected, report }) =
            (status.state(), status);
        Self {
            name: report.name.to_string(),
            owner,
            shard: shard.to_string(),
            alerts: report.alerts,
            rejects: report.rejects,
            state_keys: report.state_keys,
            state_rows: report.state_rows,
            state_bytes: report.state_bytes,
            busy: percent(report.busy),
            state,
            behind_seconds: background.map(|background| seconds(background.behind)),
            warmed: background.and_then(|background| background.warming).map(|share| (100.0 * share) as u64),
            lacks_history: gap.is_some(),
            complete_at: gap.and_then(|gap| gap.until).map(|time| time.to_string()),
            resumes_at: paused_until.filter(|until| *until != Time::END).map(|time| time.to_string()),
            quarantined: is_quarantined,
            waits_until: report.due.map(|time| time.to_string()),
            expected_at: expected.map(|time| time.to_string()),
            held_by: report.held_by.map(|stream| stream.to_string()),
        }
    }
}

impl Connector {
    fn of(status: ConnectorStatus) -> Self {
        let (state, health) = (status.state(), status.health.unwrap_or_default());
        Self {
            name: status.name.to_string(),
            r#type: status.protocol,
            state,
            count: status.count,
            waiting: health.waiting.map_or(0, |(count, _)| count),
            silenced: status.silenced,
            refused: status.refused,
            failures: health.failures,
            error: health.error,
        }
    }
}
