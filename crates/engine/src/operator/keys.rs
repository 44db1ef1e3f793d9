//! An operator's keys: their state, found by hash, and one timer each.

use std::cmp::Ordering;
use std::collections::VecDeque;

use epzilla_model::{KeyHash, Time, Value};
use hashbrown::HashTable;
use slab::Slab;
use smallvec::SmallVec;

use super::footprint;
use super::queue::Queue;
use crate::Epoch;

pub type Key = SmallVec<[Value; 1]>;
pub type KeyId = u32;

pub struct Entry<S> {
    pub key: Key,
    pub hash: KeyHash,
    pub state: S,
    /// The time of its last row.
    pub last_seen: Time,
    /// When its timer rings: `Time::END` if it has none. A timer may ring early, but never late.
    rings: Time,
    /// It is not in the draft that is under way yet.
    is_unsaved: bool,
    /// When it has last changed, and whether it came in the present epoch.
    changed: Epoch,
    is_new: bool,
}

pub struct Keys<S> {
    entries: Slab<Entry<S>>,
    by_hash: HashTable<KeyId>,
    /// Also holds stale timers, which no longer match their entry's `rings`.
    timers: Queue<Timer>,
    /// The present epoch, and the first whose beginning it has seen.
    epoch: Epoch,
    first_epoch: Option<Epoch>,
    /// The keys that some save may have, and that have gone since, with when.
    removed: VecDeque<(Epoch, Key)>,
}

/// Those of one time are equal, so that they count as in order.
struct Timer(Time, KeyId);

impl Ord for Timer {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

impl PartialOrd for Timer {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Timer {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for Timer {}

impl<S> Default for Keys<S> {
    fn default() -> Self {
        let (entries, by_hash, timers, removed) = Default::default();
        Self { entries, by_hash, timers, epoch: 0, first_epoch: None, removed }
    }
}

impl<S> Keys<S> {
    /// About what a key of so many columns takes here.
    pub fn bytes(columns: usize) -> usize {
        let own = size_of::<Entry<S>>() + size_of::<Timer>() + 2 * size_of::<KeyId>();
        footprint::listed(own) + if columns > 1 { footprint::values(columns) } else { 0 }
    }

    #[inline(always)]
    pub fn find(&self, hash: KeyHash, columns: &[usize], row: &[Value]) -> Option<KeyId> {
        let is_it = |id: &KeyId| {
            let entry = &self.entries[*id as usize];
            entry.hash == hash && entry.key.iter().zip(columns).all(|(value, &column)| *value == row[column])
        };
        self.by_hash.find(hash.0, is_it).copied()
    }

    /// Nearly always the key with this hash. It reads only the table.
    #[inline(always)]
    pub fn guess(&self, hash: KeyHash) -> Option<&Entry<S>> {
        self.entries.get(*self.by_hash.find(hash.0, |_| true)? as usize)
    }

    /// Nearly always one at most.
    pub fn with_hash(&self, hash: KeyHash) -> impl Iterator<Item = &Entry<S>> {
        self.ids_with(hash).map(|id| &self.entries[id as usize])
    }

    /// Those whose timer is set for before that time.
    pub fn ringing_before(&self, time: Time) -> impl Iterator<Item = KeyHash> {
        let timers = self.timers.those_while(move |timer| timer.0 < time);
        timers.filter_map(|timer| self.entries.get(timer.1 as usize).filter(|it| it.rings == timer.0)).map(|it| it.hash)
    }

    pub fn insert(&mut self, key: Key, hash: KeyHash, state: S, last_seen: Time) -> KeyId {
        let (rings, changed) = (Time::END, self.epoch);
        let entry = Entry { key, hash, state, last_seen, rings, is_unsaved: false, changed, is_new: true };
        let id = self.entries.insert(entry) as KeyId;
        self.by_hash.insert_unique(hash.0, id, |id| self.entries[*id as usize].hash.0);
        id
    }

    pub fn ids(&self) -> Vec<KeyId> {
        self.entries.iter().map(|(id, _)| id as KeyId).collect()
    }

    pub fn ids_with(&self, hash: KeyHash) -> impl Iterator<Item = KeyId> {
        self.by_hash.iter_hash(hash.0).copied().filter(move |id| self.entries[*id as usize].hash == hash)
    }

    pub fn into_entries(self) -> impl Iterator<Item = Entry<S>> {
        self.entries.into_iter().map(|(_, entry)| entry)
    }

    pub fn remove(&mut self, id: KeyId) -> S {
        let entry = self.entries.remove(id as usize);
        if let Ok(found) = self.by_hash.find_entry(entry.hash.0, |other| *other == id) {
            found.remove();
        }
        if !entry.is_new {
            self.removed.push_back((self.epoch, entry.key));
        }
        entry.state
    }

    #[inline(always)]
    pub fn get(&mut self, id: KeyId) -> &mut Entry<S> {
        &mut self.entries[id as usize]
    }

    /// Makes the key's timer ring at `time` or before. Leaving an earlier timer alone spares the queue most rows.
    #[inline(always)]
    pub fn ring_by(&mut self, id: KeyId, time: Time) {
        let entry = self.get(id);
        if time < entry.rings {
            entry.rings = time;
            self.timers.push(Timer(time, id));
            if self.timers.len() > 2 * self.entries.capacity() + 64 {
                let set = self.entries.iter().filter(|(_, entry)| entry.rings != Time::END);
                self.timers = Queue::default();
                set.for_each(|(id, entry)| self.timers.push(Timer(entry.rings, id as KeyId)));
            }
        }
    }

    #[inline]
    pub fn next_timer(&self) -> Option<Time> {
        self.timers.first().map(|timer| timer.0)
    }

    /// Takes the next timer, and returns its key unless it was stale.
    pub fn ring(&mut self) -> Option<KeyId> {
        let Timer(time, id) = self.timers.pop()?;
        let entry = self.entries.get_mut(id as usize).filter(|entry| entry.rings == time)?;
        entry.rings = Time::END;
        Some(id)
    }

    /// Each key has a lower id.
    pub fn id_limit(&self) -> KeyId {
        self.entries.capacity() as KeyId
    }

    #[inline(always)]
    pub fn mark_changed(&mut self, id: KeyId) {
        self.get(id).changed = self.epoch;
    }

    pub fn knows_changes_since(&self, epoch: Epoch) -> bool {
        self.first_epoch.is_some_and(|first| first <= epoch)
    }

    pub fn count_changed(&self, since: Epoch) -> usize {
        self.entries.iter().filter(|(_, entry)| entry.changed >= since).count()
    }

    /// Marks those that have changed since that epoch began.
    pub fn mark_unsaved(&mut self, since: Epoch) {
        self.entries.iter_mut().for_each(|(_, entry)| entry.is_unsaved = entry.changed >= since);
    }

    pub fn removed_since(&self, since: Epoch) -> impl Iterator<Item = &Key> {
        self.removed.iter().filter(move |(epoch, _)| *epoch >= since).map(|(_, key)| key)
    }

    pub fn begin_epoch(&mut self, epoch: Epoch, oldest: Epoch) {
        self.entries.iter_mut().for_each(|(_, entry)| entry.is_new = false);
        (self.epoch, self.first_epoch) = (epoch, self.first_epoch.or(Some(epoch)));
        self.removed.drain(..self.removed.partition_point(|(gone, _)| *gone < oldest));
        self.removed.shrink_to_fit();
    }

    /// The key, if there is one and it has not been saved. It counts as saved afterwards.
    pub fn take_unsaved(&mut self, id: KeyId) -> Option<&Entry<S>> {
        let entry = self.entries.get_mut(id as usize)?;
        std::mem::take(&mut entry.is_unsaved).then_some(entry)
    }

    /// In no particular order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Entry<S>> {
        self.entries.iter().map(|(_, entry)| entry)
    }
}
