//! A shard whose rows cross to or from other shards.
//!
//! It comes to a position only when all its **feeders** have passed it. Those are pure functions of the log, so it still is
//! one. Nothing goes the other way: a feeder neither knows nor minds what its readers do.
//!
//! A feeder that does not run a definition tells of a **gap**. The reader then cannot run it either, and takes it out where
//! the gap begins. Its background run needs no feeder, since it computes the earlier slots itself.

use std::collections::BTreeMap;

use bytes::Bytes;
use epzilla_catalog::{Derived, RunCause, Shard};
use epzilla_common::ShardId;
use epzilla_engine::Parcel;
use epzilla_model::{Name, Position, SlotRange};
use epzilla_protocol::log::{Action, Step};
use serde::{Deserialize, Serialize};

use super::scope::ActiveScope;
use super::{Compute, Next};

/// Rows are encoded once there are so many, so that their storage is used again.
const PARCEL_ROWS: usize = 1_024;

/// Positions for which a feeder has not given a definition's rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gap {
    pub lack: Lack,
    pub from: Position,
    pub to: Position,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Lack {
    name: Name,
    created: u64,
    reason: Reason,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Reason {
    Absent,
    Quarantined,
    /// With the cause. Another replica may not have this gap.
    Unrestorable(String),
}

/// What a portion has for later shards.
#[derive(Default)]
pub struct Outgoing {
    pub parcels: Vec<Parcel>,
    pub gaps: Vec<Gap>,
    /// No later row is before it.
    pub frontier: Position,
}

/// What one feeder has for some slots, from where the reader has asked up to `frontier`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Incoming {
    pub rows: Bytes,
    pub gaps: Vec<Gap>,
    pub frontier: Position,
}

/// Where a shard stands with one feeder.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Demand {
    pub feeder: ShardId,
    pub slots: SlotRange,
    pub from: Position,
    /// If not, it can go on without, but would soon need them.
    pub is_urgent: bool,
}

#[derive(Default)]
pub struct Links {
    /// How far it has each one's rows. That outlasts being a feeder, so that no row comes twice.
    reached: BTreeMap<ShardId, Position>,
    /// As of its last look.
    feeders: Vec<(ShardId, SlotRange)>,
    gaps: Vec<(ShardId, Gap)>,
    /// Whether some other shard may have it among those.
    may_feed: bool,
    /// The end of the last step that may have changed what it runs.
    pub settled: Position,
    /// The first position at which it has to look at its feeders again.
    pub limit: Position,
    parcels: Vec<Parcel>,
}

impl Compute {
    fn siblings(&self) -> impl Iterator<Item = &Shard> {
        let group = if let ActiveScope::Shard(assignment) = &self.scope { assignment.shard_group } else { None };
        self.catalog.all::<Shard>().filter(move |row| Some(row.shard_group) == group)
    }

    /// After the catalog has changed.
    pub(super) fn link(&mut self) {
        if self.scope.shard().is_some() {
            self.engine.link(Vec::from_iter(self.siblings().map(|row| row.slots)));
            let has_cuts = || self.catalog.all().any(|row: &Derived| row.last_stage.is_some() && self.scope.owns(row));
            self.links.may_feed =
                self.scope.slots().last != SlotRange::ALL.last && (self.engine.has_sums_stage() || has_cuts());
        }
    }

    /// The position to which all feeders must have come before it begins the step. Only events are taken a few at a time.
    pub(super) fn needed_for(&self, step: &Step) -> Position {
        let is_of_events = matches!(step.action, Action::Events(_) | Action::Excerpt(_));
        if is_of_events && self.suspected != Some(step.index) { step.first.plus(1) } else { step.end }
    }

    /// Goes on towards `next`, and says what it lacks unless all feeders have come to `needed`. It will soon need them up to `soon`.
    pub(super) fn follow_feeders(&mut self, next: Position, needed: Position, soon: Position) -> Option<Next> {
        let (position, slots) = (self.position(), self.scope.slots());
        let earlier = self.siblings().take_while(|_| slots.first != SlotRange::ALL.first);
        self.links.feeders = earlier.filter(|it| self.engine.is_fed_by(it.slots)).map(|it| (it.id, it.slots)).collect();
        let (mut demands, mut least) = (Vec::new(), Position(u64::MAX));
        for &(feeder, _) in &self.links.feeders {
            let from = self.links.reached.get(&feeder).map_or(position, |reached| position.max(*reached));
            demands.extend((from < soon).then_some(Demand { feeder, slots, from, is_urgent: from < needed }));
            least = least.min(from);
        }
        self.engine.skip_to(next.min(least));
        self.follow_gaps(least);
        let ahead = self.links.gaps.iter().map(|(_, gap)| gap.from).filter(|from| *from > next);
        self.links.limit = ahead.fold(least, Position::min);
        (least < needed).then_some(Next::Rows(demands))
    }

    pub(super) fn feeders(&self) -> Vec<ShardId> {
        self.links.feeders.iter().map(|(id, _)| *id).collect()
    }

    /// Answers `Next::Rows`, with at least those that are urgent.
    pub fn take_rows(&mut self, all: Vec<(ShardId, Incoming)>) {
        let position = self.position();
        self.links.reached.retain(|_, reached| *reached > position);
        for (feeder, Incoming { rows, gaps, frontier }) in all {
            self.engine.receive(rows);
            self.links.gaps.extend(gaps.into_iter().map(|gap| (feeder, gap)));
            self.links.reached.insert(feeder, frontier);
        }
    }

    /// A replica may notice a gap some empty positions later than another, and still acts as of the same one. All gaps
    /// before `known` are at hand.
    fn follow_gaps(&mut self, known: Position) {
        let (position, settled, mut found) = (self.position(), self.links.settled, BTreeMap::<_, Vec<_>>::new());
        for (feeder, Gap { lack, from, to }) in &self.links.gaps {
            let at = settled.max(*from);
            if at <= position && at < known.min(*to) && self.depends_on(*feeder, lack) {
                found.entry((at, lack.reason.clone())).or_default().push(lack.name.clone());
            }
        }
        self.links.gaps.retain(|(_, gap)| gap.to > position);
        for ((at, reason), mut names) in found {
            names.retain(|name| self.own.runs(name));
            names.sort_unstable();
            names.dedup();
            self.finish_draft();
            match reason {
                Reason::Absent => self.take_out(&names, self.scope.slots(), (at, at), RunCause::Company),
                Reason::Quarantined => {
                    self.engine.remove(&names);
                    self.own.bar(&names);
                }
                Reason::Unrestorable(cause) => self.stop(names.into_iter().map(|name| (name, cause.clone())).collect()),
            }
        }
    }

    fn depends_on(&self, feeder: ShardId, Lack { name, created, .. }: &Lack) -> bool {
        self.own.runs(name)
            && self.catalog.get::<Derived>(name).is_some_and(|row| row.created == *created)
            && self.links.feeders.iter().any(|(id, slots)| *id == feeder && self.engine.is_fed_for(name, *slots))
    }

    /// After some positions of a step. No sum reaches beyond that.
    pub(super) fn pack_rows(&mut self, is_at_end: bool) {
        if is_at_end {
            self.engine.end_sums();
        }
        if self.engine.unsent_rows() >= PARCEL_ROWS {
            self.pack();
        }
    }

    /// Gives up to where all rows are packed.
    fn pack(&mut self) -> Position {
        let (parcel, frontier) = self.engine.send();
        self.links.parcels.extend(parcel.last_position().is_some().then_some(parcel));
        frontier
    }

    /// What it does not run as a portion begins, each since when.
    pub(super) fn lacks(&self) -> Vec<(Lack, Position)> {
        if !self.links.may_feed {
            return Vec::new();
        }
        let absent = self.absent.iter().map(|(name, created)| (lack(name, *created, Reason::Absent), self.position()));
        let stopped = self.stopped().into_iter();
        absent.chain(stopped.map(|it| (lack(&it.name, it.created, Reason::Unrestorable(it.cause)), it.at))).collect()
    }

    /// Of the portion that began at `start`, when it had these `lacks`.
    pub(super) fn outgoing(&mut self, start: Position, mut lacks: Vec<(Lack, Position)>) -> Outgoing {
        let frontier = self.pack();
        if self.links.may_feed {
            for take_out in &self.taken_out {
                let members = take_out.members.iter();
                lacks.extend(members.map(|(name, created)| (lack(name, *created, Reason::Absent), take_out.from)));
            }
            lacks.extend(self.quarantines.iter().map(|it| (lack(&it.name, it.created, Reason::Quarantined), it.at)));
        }
        let to = self.position();
        let gaps = lacks.into_iter().map(|(lack, from)| Gap { lack, from: from.max(start), to });
        Outgoing {
            parcels: std::mem::take(&mut self.links.parcels),
            gaps: gaps.filter(|it| it.from < to).collect(),
            frontier,
        }
    }
}

fn lack(name: &Name, created: u64, reason: Reason) -> Lack {
    Lack { name: name.clone(), created, reason }
}
