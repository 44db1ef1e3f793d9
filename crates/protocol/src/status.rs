//! How the system is doing: from a client to any dispatcher, which asks the nodes.

use std::collections::BTreeMap;
use std::time::Duration;

use epzilla_model::{Micros, Name, Position, Slot, Stage, Time};
use serde::{Deserialize, Serialize};

use super::connectors::Health;
use super::load::ShardLoad;
use crate::beacon::Beacon;
use epzilla_catalog::{Gap, Moved, PresenceChange};
use epzilla_common::{MemberId, Role, ShardId, SystemId};

/// Answered also without a majority, from what that dispatcher knows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GetStatus {
    /// Leaves out other owners' triggers and connectors, and the bottlenecks, which quote keys.
    pub owner: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "next-release", serde(tag = "added"))]
pub struct Status {
    pub name: String,
    pub system: Option<SystemId>,
    pub answered_by: MemberId,
    /// What needs an operator's attention, in sentences.
    pub problems: Vec<String>,
    /// What keeps busy shards from being spread further, in sentences.
    pub bottlenecks: Vec<String>,
    pub position: Position,
    /// How long the oldest event has waited whose alerts no accumulator has stored. `None` if none is in sync.
    pub behind: Option<Duration>,
    /// Whether producers must wait.
    pub holds_back: bool,
    /// The position and time of the latest complete checkpoint.
    pub checkpoint: Option<(Position, Time)>,
    pub members: Vec<MemberStatus>,
    /// Each with its load index, once it has one.
    pub clusters: Vec<(String, Option<u8>)>,
    pub shards: Vec<ShardStatus>,
    /// The oldest first.
    pub moves: Vec<Moved>,
    /// The oldest first.
    #[serde(default)]
    pub member_changes: Vec<(Time, MemberId, PresenceChange)>,
    pub streams: Vec<StreamStatus>,
    pub triggers: Vec<TriggerStatus>,
    pub sinks: Vec<ConnectorStatus>,
    pub sources: Vec<ConnectorStatus>,
}

/// The little of a status that asks no other member, and costs the same for any number of triggers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GetPulse {}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pulse {
    /// Of each stream, since it was created.
    pub events: BTreeMap<Name, u64>,
    /// These two are as in `Status`.
    pub position: Position,
    pub behind: Option<Duration>,
    /// Whether this dispatcher keeps up with a leader. If not, it does not know the present.
    pub is_serving: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConnectorStatus {
    pub name: Name,
    pub protocol: String,
    /// The alerts that a sink has delivered, or the events of a source's stream.
    pub count: u64,
    /// Of a sink: how many alerts silences have kept from it, and how many refused ones are set aside.
    #[serde(default)]
    pub silenced: u64,
    #[serde(default)]
    pub refused: u64,
    /// Of a source: when its broker was found to have lost the session, if that was lately.
    #[serde(default)]
    pub session_lost: Option<Time>,
    /// `None` while no leader runs it.
    pub health: Option<Health>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MemberStatus {
    pub id: MemberId,
    pub role: Role,
    /// Also of an enlisted spare.
    pub cluster: Option<String>,
    pub state: State,
    pub leads: bool,
    pub votes: bool,
    pub is_draining: bool,
    /// In positions.
    pub lag: Option<u64>,
    /// In quick succession, and up to now.
    pub restarts: u32,
    /// Its last. `None` for one that is known only from the catalog or the settings.
    pub beacon: Option<Beacon>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    Live,
    Spare,
    Down,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShardStatus {
    pub id: ShardId,
    pub cluster: Option<String>,
    pub nodes: Vec<MemberId>,
    pub leaving: Vec<MemberId>,
    /// Its first and last slot in each stage that its shard group has.
    pub slots: Vec<(Stage, [Slot; 2])>,
    /// Whether that has more than one.
    pub is_cut: bool,
    pub state_bytes: Option<u64>,
    /// The share of a thread that it keeps busy.
    pub busy: Option<f64>,
    pub triggers: Vec<Name>,
    /// Of the replica that is ahead, in positions. `None` if none runs.
    pub lag: Option<u64>,
    /// The same, as a time.
    pub behind: Option<Duration>,
    /// How many more replicas it should have.
    pub missing_replicas: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StreamStatus {
    pub name: Name,
    pub events: u64,
    pub rejects: u64,
    pub watermark: Option<Time>,
    /// Those of the events that were late and accepted, and how many of those are not evaluated yet.
    #[serde(default)]
    pub late: u64,
    #[serde(default)]
    pub arrears: u64,
    /// The one that would have made 99.9% of its recent events punctual.
    #[serde(default)]
    pub suggested_delay: Option<Micros>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TriggerStatus {
    pub owner: String,
    pub shard: ShardId,
    pub is_quarantined: bool,
    /// Only while it runs apart from its shard.
    pub background: Option<Background>,
    /// `Time::END` until it is resumed.
    pub paused_until: Option<Time>,
    /// Only while that can make a difference.
    pub gap: Option<Gap>,
    /// When a silence would bring the watermark past `report.due`. `None` if only an event can.
    #[serde(default)]
    pub expected: Option<Time>,
    pub report: TriggerReport,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Background {
    /// Whether it waits for memory.
    pub is_suspended: bool,
    /// While its state is built from the log, the share of that which is done.
    pub warming: Option<f64>,
    /// How long the oldest event has waited whose alerts it has not given.
    pub behind: Duration,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GetReport {}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShardReport {
    pub shard: ShardId,
    pub position: Position,
    /// Why the replica has stopped, if it has.
    pub halted: Option<String>,
    /// What is amiss, though it goes on.
    pub warning: Option<String>,
    pub load: Option<ShardLoad>,
    pub triggers: Vec<TriggerReport>,
    /// Of the views and triggers that have rejected a row since the replica started.
    pub last_rejects: Vec<(Name, Position)>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TriggerReport {
    pub name: Name,
    /// Since this version was created.
    pub alerts: u64,
    pub rejects: u64,
    /// In its own operators and those of the views that it reads.
    pub state_keys: u64,
    pub state_rows: u64,
    /// An estimate.
    pub state_bytes: u64,
    /// About the share of a thread that it has kept busy in the last second.
    pub busy: f64,
    /// Of the streams that it waits on, the one with the least watermark, while it holds any rows.
    pub held_by: Option<Name>,
    /// The watermark must pass this time for the first of its waiting rows and deadlines.
    #[serde(default)]
    pub due: Option<Time>,
}

impl Status {
    /// How many of the members that are up run each release. There are several during a rolling upgrade.
    pub fn releases(&self) -> BTreeMap<&str, usize> {
        let up = self.members.iter().filter(|member| member.state != State::Down);
        let mut counts = BTreeMap::new();
        for beacon in up.filter_map(|member| member.beacon.as_ref()) {
            *counts.entry(beacon.release.as_str()).or_default() += 1;
        }
        counts
    }
}

impl TriggerReport {
    /// Of the same trigger for other key slots, or for another stretch of the log.
    pub fn add(&mut self, part: &Self) {
        self.alerts += part.alerts;
        self.rejects += part.rejects;
        self.state_keys += part.state_keys;
        self.state_rows += part.state_rows;
        self.state_bytes += part.state_bytes;
        self.busy += part.busy;
        self.due = self.due.into_iter().chain(part.due).min();
        self.held_by = self.held_by.take().or_else(|| part.held_by.clone());
    }
}

impl TriggerStatus {
    pub fn state(&self) -> &'static str {
        match self.background {
            _ if self.is_quarantined => "stopped",
            Some(Background { is_suspended: true, .. }) => "suspended",
            Some(Background { warming: Some(_), .. }) => "warming",
            _ if self.paused_until.is_some() => "paused",
            Some(_) => "background",
            None => "running",
        }
    }
}

impl ConnectorStatus {
    pub fn state(&self) -> &'static str {
        self.health.as_ref().map_or("waiting", |health| if health.error.is_some() { "failing" } else { "running" })
    }
}
