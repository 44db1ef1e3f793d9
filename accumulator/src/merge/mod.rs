//! Merges the dispatchers' rejects and every shard's output into the one order of the alert log. It does no I/O.
//!
//! A record goes out once no source can bring an earlier one. Only an empty source holds the others back, and that one
//! has room, so full buffers never deadlock. The log is a source too: no record passes a position before all shards
//! that exist there are known.

mod source;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::iter::once;
use std::sync::Arc;

use epzilla_catalog::{Barrier, Key, Table, Write};
use epzilla_common::{LogIndex, ShardId};
use epzilla_model::Position;
use epzilla_protocol::log::{Action, LogPage, Step};
use epzilla_protocol::output::{Item, OutputPage, Place, Record};
use serde::{Deserialize, Serialize};
use source::Source;

/// The log is not read while this many of its steps and pages lie ahead.
const MAX_WAYPOINTS: usize = 4_096;

/// All that a merge needs to go on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stand {
    /// The records before it have gone out.
    pub place: Place,
    /// An entry that starts at or before `place`, and after every barrier that `place` has passed.
    pub index: LogIndex,
    /// Those that exist before that entry.
    pub shards: Arc<BTreeSet<ShardId>>,
}

impl Stand {
    pub fn after(barrier: &Barrier) -> Self {
        let (place, shards) = (Place { position: barrier.position, seen: 0 }, barrier.shards.iter().copied().collect());
        Self { place, index: LogIndex(barrier.index.0 + 1), shards: Arc::new(shards) }
    }
}

#[derive(Default)]
pub struct Merged {
    pub items: Vec<(Position, Item)>,
    /// A checkpoint waits until that is durable.
    pub has_passed_barrier: bool,
}

/// The start of an entry, from where the log can be read again.
struct Waypoint {
    stand: Stand,
    follows_barrier: bool,
}

pub struct Merge {
    stand: Stand,
    /// Behind `stand.place` at first: the sources repeat its position's records, and those that had gone out are dropped.
    counted: Place,
    rejects: Source,
    shards: BTreeMap<ShardId, Source>,
    waypoints: VecDeque<Waypoint>,
    /// The next entry to read, and the shards that exist before it.
    unread: LogIndex,
    existing: Arc<BTreeSet<ShardId>>,
}

impl Merge {
    pub fn new(stand: Stand) -> Self {
        let position = stand.place.position;
        Self {
            counted: Place { position, seen: 0 },
            rejects: Source::starting_at(position),
            shards: stand.shards.iter().map(|&shard| (shard, Source::starting_at(position))).collect(),
            waypoints: VecDeque::new(),
            unread: stand.index,
            existing: stand.shards.clone(),
            stand,
        }
    }

    pub fn stand(&self) -> &Stand {
        &self.stand
    }

    /// Where to read the log, if there is room for more.
    pub fn wanted_entry(&self) -> Option<LogIndex> {
        (self.rejects.has_room() && self.waypoints.len() < MAX_WAYPOINTS).then_some(self.unread)
    }

    /// Where to read each shard for which there is room.
    pub fn wanted_output(&self) -> impl Iterator<Item = (ShardId, Place)> {
        self.shards
            .iter()
            .filter(|(_, source)| source.has_room() && !source.has_all())
            .map(|(&shard, source)| (shard, source.next))
    }

    /// Takes the page that starts at `wanted_entry`.
    pub fn take_log(&mut self, page: LogPage) {
        if page.next <= self.unread {
            return;
        }
        page.steps.into_iter().for_each(|step| self.take_step(step));
        self.reach(page.next, page.frontier, false);
    }

    /// Takes any replica's answer to what was wanted at any time.
    pub fn take_output(&mut self, shard: ShardId, from: Place, page: OutputPage) {
        if let Some(source) = self.shards.get_mut(&shard) {
            source.take(from, page);
        }
    }

    /// The next items that are certain, until they weigh `most_bytes`.
    pub fn drain(&mut self, most_bytes: usize) -> Merged {
        let (mut items, mut bytes) = (Vec::new(), 0);
        while let Some(Record { position, item, .. }) = (bytes < most_bytes).then(|| self.least().pop()).flatten() {
            if count_in(&mut self.counted, position) >= self.stand.place {
                bytes += weight(&item);
                items.push((position, item));
            }
        }
        let frontier = Place { position: self.least().position(), seen: 0 };
        self.shards.retain(|_, source| !source.is_finished());
        Merged { items, has_passed_barrier: self.advance(self.stand.place.max(self.counted).max(frontier)) }
    }

    fn least(&mut self) -> &mut Source {
        let shards = self.shards.values_mut().filter(|source| !source.is_finished());
        let least = once(&mut self.rejects).chain(shards).min_by(|one, other| one.order(other));
        least.expect("the rejects are always a source")
    }

    /// Returns whether it has passed a barrier.
    fn advance(&mut self, place: Place) -> bool {
        let mut has_passed_barrier = false;
        while let Some(passed) = self.waypoints.pop_front_if(|waypoint| waypoint.stand.place <= place) {
            has_passed_barrier |= passed.follows_barrier;
            self.stand = passed.stand;
        }
        self.stand.place = place;
        has_passed_barrier
    }

    fn take_step(&mut self, step: Step) {
        match step.action {
            Action::Rejects(records) if step.first >= self.rejects.next.position => {
                records.into_iter().for_each(|record| self.rejects.push(record));
            }
            Action::Change(change) => {
                change.writes.iter().for_each(|write| self.take_write(write, step.first, step.end))
            }
            _ => {}
        }
        self.reach(LogIndex(step.index.0 + 1), step.end, step.barrier.is_some());
    }

    fn take_write(&mut self, write: &Write, first: Position, end: Position) {
        match write {
            Write::Put(epzilla_catalog::Record::Shard(shard)) => {
                Arc::make_mut(&mut self.existing).insert(shard.id);
                let start = first.max(self.stand.place.position);
                self.shards.entry(shard.id).or_insert_with(|| Source::starting_at(start)).until = None;
            }
            Write::Delete(Table::Shard, Key::Shard(shard)) => {
                Arc::make_mut(&mut self.existing).remove(shard);
                self.shards.entry(*shard).and_modify(|source| source.until = Some(end));
            }
            _ => {}
        }
    }

    fn reach(&mut self, index: LogIndex, position: Position, follows_barrier: bool) {
        let place = Place { position, seen: 0 };
        (self.unread, self.rejects.next) = (index, self.rejects.next.max(place));
        self.waypoints
            .push_back(Waypoint { stand: Stand { place, index, shards: self.existing.clone() }, follows_barrier });
    }
}

/// Moves `place` past a record at `position`, and returns that record's own place.
pub fn count_in(place: &mut Place, position: Position) -> Place {
    let own = Place { position, seen: if position == place.position { place.seen } else { 0 } };
    *place = Place { position, seen: own.seen + 1 };
    own
}

/// About what it takes of memory.
pub fn weight(item: &Item) -> usize {
    size_of::<Record>() + item.json.len()
}
