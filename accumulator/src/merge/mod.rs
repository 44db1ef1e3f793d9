//! Merges what is in the dispatchers' log, which is rejects and the alerts of background runs, and every shard's output into the one order of the alert log. It does no I/O.
//!
//! Shards compute at their own pace, and come and go as they are split and merged. Yet all accumulators must write the
//! same items in the same order, since a cursor is only a count of items and must mean the same at each of them.
//!
//! Each shard is one **input**, and the dispatchers' log is another. An input gives its records in `Record::order`, and
//! with them its **frontier**: the position before which it has nothing more. The least record of all goes out once no
//! input could still bring an earlier one. For example:
//!
//! | Input | Records waiting, by position | Frontier |
//! | --- | --- | --- |
//! | the log | 4 | 20 |
//! | shard 1 | 3, 7, 9 | 12 |
//! | shard 2 | 5 | 7 |
//!
//! The records at 3, 4 and 5 go out. The one at 7 waits, because shard 2 may have one there that sorts before it.
//!
//! What could go wrong, and why it does not:
//!
//! - *A shard that nobody knows of yet has earlier records.* The log says where each shard begins and ends, and no record
//!   passes the log's frontier.
//! - *Full buffers deadlock.* Only an empty input holds the others back, and an empty one has room.
//! - *Two replicas answer, or one answers late.* A record's `Place`, its position and its number there, is the same at
//!   every replica, so an input drops what it has had.
//! - *The accumulator restarts in the middle of a position.* Each stored page has the merge's `Progress`. The inputs give
//!   that position again from its start, and as many records as had gone out are dropped. They are counted and never
//!   compared, so the order within a position must stay the same from one release to the next.

mod input;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::iter::once;
use std::sync::Arc;

use epzilla_alerts::Item;
use epzilla_catalog::{Barrier, Key, Table, Write};
use epzilla_common::{LogIndex, ShardId};
use epzilla_model::Position;
use epzilla_protocol::log::{Action, LogPage, Step};
use epzilla_protocol::output::{OutputPage, Place, Record};
use input::Input;
use serde::{Deserialize, Serialize};

/// The log is not read while this many of its steps and pages lie ahead.
const MAX_RESUME_POINTS: usize = 4_096;

/// All that a merge needs to go on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// The records before it have gone out.
    pub place: Place,
    /// An entry that starts at or before `place`, and after every barrier that `place` has passed.
    pub index: LogIndex,
    /// Those that exist before that entry.
    pub shards: Arc<BTreeSet<ShardId>>,
}

impl Progress {
    pub fn after(barrier: &Barrier) -> Self {
        let (place, shards) = (Place { position: barrier.position, seen: 0 }, barrier.shards.iter().copied().collect());
        Self { place, index: barrier.next(), shards: Arc::new(shards) }
    }
}

#[derive(Default)]
pub struct Merged {
    pub items: Vec<(Position, Item)>,
    /// A checkpoint waits until that is durable.
    pub has_passed_barrier: bool,
}

/// The start of an entry, from where the log can be read again.
struct ResumePoint {
    progress: Progress,
    follows_barrier: bool,
}

pub struct Merge {
    progress: Progress,
    /// Behind `progress.place` at first: the inputs repeat its position's records, and those that had gone out are
    /// dropped.
    counted: Place,
    rejects: Input,
    shards: BTreeMap<ShardId, Input>,
    resume_points: VecDeque<ResumePoint>,
    /// The next entry to read, and the shards that exist before it.
    unread: LogIndex,
    existing: Arc<BTreeSet<ShardId>>,
}

impl Merge {
    pub fn new(progress: Progress) -> Self {
        let position = progress.place.position;
        Self {
            counted: Place { position, seen: 0 },
            rejects: Input::starting_at(position),
            shards: progress.shards.iter().map(|&shard| (shard, Input::starting_at(position))).collect(),
            resume_points: VecDeque::new(),
            unread: progress.index,
            existing: progress.shards.clone(),
            progress,
        }
    }

    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    /// Where to read the log, if there is room for more.
    pub fn wanted_entry(&self) -> Option<LogIndex> {
        (self.rejects.has_room() && self.resume_points.len() < MAX_RESUME_POINTS).then_some(self.unread)
    }

    /// Where to read each shard for which there is room.
    pub fn wanted_output(&self) -> impl Iterator<Item = (ShardId, Place)> {
        self.shards
            .iter()
            .filter(|(_, input)| input.has_room() && !input.has_all())
            .map(|(&shard, input)| (shard, input.next))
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
        if let Some(input) = self.shards.get_mut(&shard) {
            input.take(from, page);
        }
    }

    /// The next items that are certain, until they weigh `most_bytes`.
    pub fn drain(&mut self, most_bytes: usize) -> Merged {
        let (mut items, mut bytes) = (Vec::new(), 0);
        while bytes < most_bytes
            && let Some(Record { position, item, .. }) = self.least().pop()
        {
            if count_in(&mut self.counted, position) >= self.progress.place {
                bytes += weight(&item);
                items.push((position, item));
            }
        }
        let frontier = Place { position: self.least().position(), seen: 0 };
        self.shards.retain(|_, input| !input.is_finished());
        Merged { items, has_passed_barrier: self.advance(self.progress.place.max(self.counted).max(frontier)) }
    }

    fn least(&mut self) -> &mut Input {
        let shards = self.shards.values_mut().filter(|input| !input.is_finished());
        let least = once(&mut self.rejects).chain(shards).min_by(|one, other| one.order(other));
        least.expect("the rejects are always an input")
    }

    /// Returns whether it has passed a barrier.
    fn advance(&mut self, place: Place) -> bool {
        let mut has_passed_barrier = false;
        while let Some(passed) = self.resume_points.pop_front_if(|point| point.progress.place <= place) {
            has_passed_barrier |= passed.follows_barrier;
            self.progress = passed.progress;
        }
        self.progress.place = place;
        has_passed_barrier
    }

    fn take_step(&mut self, step: Step) {
        match step.action {
            Action::Rejects(records) | Action::Delayed { records, .. } if step.first >= self.rejects.next.position => {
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
                let start = first.max(self.progress.place.position);
                self.shards.entry(shard.id).or_insert_with(|| Input::starting_at(start)).until = None;
            }
            Write::Delete(Table::Shard, Key::Shard(shard)) => {
                Arc::make_mut(&mut self.existing).remove(shard);
                self.shards.entry(*shard).and_modify(|input| input.until = Some(end));
            }
            _ => {}
        }
    }

    fn reach(&mut self, index: LogIndex, position: Position, follows_barrier: bool) {
        let place = Place { position, seen: 0 };
        (self.unread, self.rejects.next) = (index, self.rejects.next.max(place));
        self.resume_points.push_back(ResumePoint {
            progress: Progress { place, index, shards: self.existing.clone() },
            follows_barrier,
        });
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
    size_of::<Record>() + item.weight()
}
