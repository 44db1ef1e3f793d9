//! The catalog's rows about definitions that run apart from their shard, and about when they must.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::AddAssign;

use epzilla_common::{LogIndex, RunId, ShardId};
use epzilla_model::{Digest, Name, Pace, Position, SlotRange, Time};
use serde::{Deserialize, Serialize};

use super::{Barrier, Catalog, Derived, Replicas, Shard};

/// It always exists.
pub const FIRST_SHARD: ShardId = ShardId(1);

/// What definitions may cost in their shards, from this row's place in the log on. Before the first there is no limit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Allowance {
    pub pace: Pace,
    /// The state that each shard may hold, and that of one which is not named.
    pub bytes: BTreeMap<ShardId, u64>,
    pub other_bytes: u64,
}

impl Allowance {
    pub fn bytes_of(&self, shard: ShardId) -> u64 {
        self.bytes.get(&shard).copied().unwrap_or(self.other_bytes)
    }
}

/// Definitions by name, each with the edition that created it.
pub type Versions = BTreeMap<Name, u64>;

/// A background run: definitions that a shard has taken out, and that are computed apart at their own pace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    /// It runs on this shard's nodes.
    pub shard: ShardId,
    pub slots: SlotRange,
    /// Whether rows of other slots may cross into those. It then computes the others too.
    #[serde(default)]
    pub is_fed: bool,
    pub members: Versions,
    /// The views, triggers and tables that the members read. It computes these too, and drops their alerts.
    pub needs: Versions,
    /// The states that any of them has from an earlier version. It computes those of the earlier versions too.
    pub kept: BTreeSet<Digest>,
    /// The members that it has given up.
    pub former: Versions,
    /// The shard has given the members' alerts before this position.
    pub from: Position,
    pub cause: RunCause,
    /// The complete checkpoints that have its state between them, oldest first. `None` is the log's beginning.
    pub origins: Vec<Option<Barrier>>,
    pub end: Option<RunEnd>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RunCause {
    Time,
    Memory,
    /// They read what another run computes, or another run has them for other key slots.
    Company,
    /// They are new, and their state is built from the log.
    History,
}

/// The row stays until a checkpoint is past it, since until then a shard may need its origins.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunEnd {
    pub at: Position,
    /// If not, it has no members left.
    pub rejoins: bool,
}

/// How much of a run's output is in the log.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Delivered {
    pub run: RunId,
    pub mark: Mark,
    /// It needs no entry before this one, unless it must start again.
    pub entry: LogIndex,
    /// When the entry arrived that it was computing.
    pub arrival: Option<Time>,
    pub counts: BTreeMap<Name, Counts>,
}

/// What a definition has given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub alerts: u64,
    pub rejects: u64,
}

impl Counts {
    /// Of one alert or one reject.
    pub fn one(is_reject: bool) -> Self {
        Self { alerts: (!is_reject).into(), rejects: is_reject.into() }
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, more: Self) {
        (self.alerts, self.rejects) = (self.alerts + more.alerts, self.rejects + more.rejects);
    }
}

/// A place in a run's output. It stays the same place when a member goes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub position: Position,
    /// How many of each member's records at that position are before it.
    pub seen: BTreeMap<Name, u64>,
}

impl Mark {
    pub fn at(position: Position) -> Self {
        Self { position, seen: BTreeMap::new() }
    }
}

impl Run {
    pub fn live(catalog: &Catalog) -> impl Iterator<Item = &Self> {
        catalog.all::<Self>().filter(|run| run.end.is_none())
    }

    pub fn computed_slots(&self) -> SlotRange {
        if self.is_fed { self.slots.with_feeders() } else { self.slots }
    }

    pub fn has_ended_before(&self, barrier: &Barrier) -> bool {
        self.end.is_some_and(|end| end.at < barrier.position)
    }

    /// Whether the checkpoint there lacks its state.
    pub fn is_missing_at(&self, barrier: &Barrier) -> bool {
        self.from <= barrier.position && !self.has_ended_before(barrier) && !barrier.runs.contains(&self.id)
    }

    /// Its shard, unless that has been merged away.
    pub fn home(&self, catalog: &Catalog) -> ShardId {
        catalog.get::<Shard>(self.shard).map_or(FIRST_SHARD, |shard| shard.id)
    }

    pub fn replicas<'a>(&self, catalog: &'a Catalog) -> Option<&'a Replicas> {
        catalog.get(self.home(catalog))
    }

    pub fn reads(&self, name: &Name, created: u64) -> bool {
        self.needs.get(name) == Some(&created)
    }

    /// Whether it computes any of these.
    pub fn shares_members(&self, members: &Versions) -> bool {
        self.members.iter().any(|(name, created)| members.get(name) == Some(created))
    }

    /// The members that have not been dropped, replaced or stopped.
    pub fn present<'a>(&'a self, catalog: &'a Catalog) -> impl Iterator<Item = &'a Derived> {
        self.members.iter().filter_map(|(name, created)| Derived::present(catalog, name, *created))
    }

    pub fn delivered(&self, catalog: &Catalog) -> Delivered {
        let nothing = || Delivered { run: self.id, mark: Mark::at(self.from), ..Delivered::default() };
        catalog.get::<Delivered>(self.id).cloned().unwrap_or_else(nothing)
    }
}
