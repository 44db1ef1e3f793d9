//! The catalog's rows about who does what. They are stored, like the others.

use epzilla_model::{Position, SlotRange, Stage, Time};
use serde::{Deserialize, Serialize};

use super::{Catalog, TablePart};
use epzilla_common::{Epoch, LogIndex, MemberId, RunId, ShardId};

/// A range of the key slots of a shard group of sets. The first apply creates shard 1, which holds the tables that
/// nothing reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shard {
    pub id: ShardId,
    /// The id of the shard group's shard that has slot 0. A shard group's shards have each slot once.
    pub shard_group: ShardId,
    pub slots: SlotRange,
    /// The sum of the estimated costs of the shard group's definitions, in its first shard.
    pub weight: u64,
}

impl Shard {
    /// Whether some shard of its group has only other stages than the first.
    pub fn is_of_a_cut_group(&self, catalog: &Catalog) -> bool {
        catalog.all::<Self>().any(|it| it.shard_group == self.shard_group && !it.slots.has_any_of(Stage::FIRST))
    }

    /// Whether rows can cross from its operators to those of the other, if their key changes.
    pub fn can_feed(&self, other: &Self) -> bool {
        self.shard_group == other.shard_group
            && self.slots.last < other.slots.first
            && self.slots.first.stage().max(Stage::FIRST) < other.slots.last.stage()
    }
}

/// Who computes a shard. Any node can start any shard from any checkpoint, so a change needs no barrier.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replicas {
    pub shard: ShardId,
    pub cluster: String,
    pub nodes: Vec<MemberId>,
    /// Former owners, which run on until `nodes` have caught up.
    pub leaving: Vec<MemberId>,
}

impl Replicas {
    pub fn running(&self) -> impl Iterator<Item = &MemberId> {
        self.nodes.iter().chain(&self.leaving)
    }

    /// Those of its present nodes that `can_run_on` stay, as leaving.
    pub fn hand_over(&mut self, nodes: Vec<MemberId>, can_run_on: impl Fn(&MemberId) -> bool) {
        self.leaving = self.running().filter(|node| !nodes.contains(node) && can_run_on(node)).cloned().collect();
        self.nodes = nodes;
    }
}

/// A spare that serves in a cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Enlisted {
    pub node: MemberId,
    pub cluster: String,
}

/// Members that elect a leader among themselves.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Group {
    /// Their leader and epoch are Raft's, and have no row.
    Dispatchers,
    Cluster(String),
    Accumulators,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leader {
    pub group: Group,
    pub member: MemberId,
    pub epoch: Epoch,
    #[cfg(feature = "next-release")]
    pub added: Option<u64>,
}

impl Leader {
    pub fn new(group: Group, member: MemberId, epoch: Epoch) -> Self {
        Self {
            group,
            member,
            epoch,
            #[cfg(feature = "next-release")]
            added: Some(1),
        }
    }
}

/// An accumulator that checkpoints wait for, and for which nodes keep their output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InSync {
    pub accumulator: MemberId,
    /// As in its beacon.
    pub folder: u64,
}

impl InSync {
    /// Whether the accumulator is, with this very folder.
    pub fn holds(catalog: &super::Catalog, accumulator: &MemberId, folder: u64) -> bool {
        catalog.get::<Self>(accumulator).is_some_and(|row| row.folder == folder)
    }
}

/// The latest complete checkpoint. Without one, everything starts from the log's first entry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint(pub Barrier);

/// A log entry after which every shard saves its state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Barrier {
    pub index: LogIndex,
    /// The first position after the entry.
    pub position: Position,
    pub time: Time,
    /// All that exist after the entry, and those that it has merged away. Each has one part in the checkpoint.
    pub shards: Vec<ShardId>,
    /// `(from, to)`: the entry moved definitions or key slots, whose state is in the part of `from`.
    pub moves: Vec<(ShardId, ShardId)>,
    /// The background runs that have a part too.
    #[serde(default)]
    pub runs: Vec<RunId>,
    #[serde(default)]
    pub tables: Vec<TablePart>,
}

impl Barrier {
    /// One without moves, runs or tables.
    pub fn plain(index: LogIndex, position: Position, time: Time, shards: Vec<ShardId>) -> Self {
        Self { index, position, time, shards, moves: Vec::new(), runs: Vec::new(), tables: Vec::new() }
    }

    pub fn table(&self, id: u64) -> Option<&TablePart> {
        self.tables.iter().find(|table| table.version.table_id() == id)
    }

    /// The entry after it.
    pub fn next(&self) -> LogIndex {
        LogIndex(self.index.0 + 1)
    }
}

/// How loaded a cluster is, from 0 to 9, as its leader has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoadIndex {
    pub cluster: String,
    pub index: u8,
}

impl LoadIndex {
    /// Whether the cluster is so much more loaded than another that new work had better go there.
    pub fn stands_out(catalog: &Catalog, cluster: &str) -> bool {
        const CLEAR_GAP: u8 = 3;
        let own = catalog.all::<Self>().find(|row| row.cluster == cluster).map_or(0, |row| row.index);
        catalog.all::<Self>().any(|other| other.index + CLEAR_GAP <= own)
    }
}

/// A member that is to have no work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Draining {
    pub member: MemberId,
    /// As in its vitals, so that a restart ends it. `None` for a node on its way back to the spares.
    pub run: Option<u32>,
}

impl Draining {
    /// Whether it is about the process whose beacon has this `run`.
    pub fn concerns(&self, run: u32) -> bool {
        self.run.is_none_or(|drained| drained == run)
    }
}

/// One of the last changes to the shards or clusters, in words.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Moved {
    pub number: u64,
    pub time: Time,
    pub what: String,
    pub reason: String,
}

/// A member as the dispatchers' leader last saw it. Unlike a beacon, this outlives both of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Presence {
    pub member: MemberId,
    /// As in its beacon.
    pub run: u32,
    pub is_live: bool,
    /// The last few, the oldest first.
    pub changes: Vec<(Time, PresenceChange)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PresenceChange {
    /// It has stopped, or can no longer be heard.
    Down,
    /// The same process is heard again.
    Back,
    Restarted,
}

impl PresenceChange {
    pub fn word(self) -> &'static str {
        match self {
            Self::Down => "down",
            Self::Back => "back",
            Self::Restarted => "restarted",
        }
    }
}
