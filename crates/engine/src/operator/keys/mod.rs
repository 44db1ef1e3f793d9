//! An operator's keys: their state, found by hash, and one timer each.

mod directory;
mod pages;

use std::collections::VecDeque;

use directory::{Directory, Tag};
use epzilla_model::{KeyHash, Slot, Time, Value};
use pages::Pages;
pub use pages::Place;

use super::footprint;
use super::packed::Packed;
use super::queue::{Queue, ordered_by};
use crate::Epoch;
use crate::prefetch::prefetch;

pub type Key = Packed;
pub type KeyId = u32;

/// Where a tag starts in its hash. It holds the slot's bits.
const TAG_SHIFT: u32 = 16;
/// It is not in the draft that is under way yet.
const UNSAVED: u32 = 1 << 31;
/// It came in the present epoch.
const NEW: u32 = 1 << 30;

pub struct Entry<S> {
    pub key: Key,
    pub state: S,
    /// The time of its last row.
    pub last_seen: Time,
    /// When its timer rings: `Time::END` if it has none. A timer may ring early, but never late.
    rings: Time,
    tag: Tag,
    /// The epoch in which it has last changed, below the two flags.
    marks: u32,
}

impl<S> Entry<S> {
    #[inline(always)]
    pub fn slot(&self) -> Slot {
        KeyHash(u64::from(self.tag) << TAG_SHIFT).slot()
    }

    pub fn hash(&self) -> KeyHash {
        KeyHash::of(&*self.key)
    }

    fn has_changed_since(&self, epoch: Epoch) -> bool {
        self.marks & !(UNSAVED | NEW) >= epoch
    }
}

#[inline(always)]
fn tag_of(hash: KeyHash) -> Tag {
    (hash.0 >> TAG_SHIFT) as Tag
}

pub struct Keys<S> {
    entries: Pages<Entry<S>>,
    directory: Directory,
    /// Also holds stale timers, which no longer match their entry's `rings`.
    timers: Queue<Timer>,
    /// The present epoch, and the first whose beginning it has seen.
    epoch: Epoch,
    first_epoch: Option<Epoch>,
    /// The keys that some save may have, and that have gone since, with when.
    removed: VecDeque<(Epoch, Key)>,
}

/// Those of one time are equal, so that they count as in order.
#[derive(Clone, Copy)]
#[repr(Rust, packed(4))]
struct Timer(Time, KeyId);

impl Timer {
    #[inline(always)]
    fn time(&self) -> Time {
        self.0
    }
}

ordered_by!([] Timer, |a, b| a.time().cmp(&b.time()));

impl<S> Default for Keys<S> {
    fn default() -> Self {
        let (entries, directory, timers, removed) = Default::default();
        Self { entries, directory, timers, epoch: 0, first_epoch: None, removed }
    }
}

impl<S> Keys<S> {
    /// About what a key of so many columns takes here.
    pub fn bytes(columns: usize) -> usize {
        let own = size_of::<Entry<S>>() + footprint::listed(size_of::<Timer>()) + Directory::BYTES_FOR_A_KEY;
        own + if columns > 1 { footprint::values(columns) } else { 0 }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline(always)]
    #[expect(clippy::manual_find, reason = "`find` is not inlined here")]
    pub fn find(&self, hash: KeyHash, columns: &[usize], row: &[Value]) -> Option<KeyId> {
        for id in self.directory.with_tag(tag_of(hash)) {
            if self.entries.get(id).is_some_and(|entry| entry.key.is_in(columns, row)) {
                return Some(id);
            }
        }
        None
    }

    /// Fetches the entries that probably have these hashes, and gives their places.
    #[inline(always)]
    pub fn prefetch(&self, hashes: &[KeyHash]) -> impl Iterator<Item = &Place<Entry<S>>> {
        hashes.iter().for_each(|hash| self.directory.prefetch(tag_of(*hash)));
        let ids = hashes.iter().filter_map(|hash| self.directory.with_tag(tag_of(*hash)).next());
        ids.map(|id| self.entries.place(id)).inspect(|place| prefetch(*place))
    }

    /// Prepares for `prefetch_ringing`.
    pub fn order_timers(&mut self, time: Time) {
        self.timers.order_first(|timer| timer.time() < time);
    }

    /// As `prefetch`, for the first few timers before that time.
    #[inline(always)]
    pub fn prefetch_ringing(&self, time: Time) -> impl Iterator<Item = &Place<Entry<S>>> {
        let timers = self.timers.first_few(move |timer| timer.time() < time);
        timers.map(|timer| self.entries.place(timer.1)).inspect(|place| prefetch(*place))
    }

    /// Fetches what removing the key will touch.
    #[inline(always)]
    pub fn prefetch_removal(&self, entry: &Entry<S>) {
        self.directory.prefetch(entry.tag);
    }

    /// Nearly always one at most.
    pub fn with_hash(&self, hash: KeyHash) -> impl Iterator<Item = (KeyId, &Entry<S>)> {
        let entries = self.directory.with_tag(tag_of(hash)).filter_map(|id| Some((id, self.entries.get(id)?)));
        entries.filter(move |(_, entry)| entry.hash() == hash)
    }

    /// Those whose timer is set for before that time.
    pub fn ringing_before(&self, time: Time) -> impl Iterator<Item = KeyHash> {
        let timers = self.timers.those_while(move |timer| timer.time() < time);
        timers.filter_map(|timer| self.entries.get(timer.1).filter(|it| it.rings == timer.time())).map(Entry::hash)
    }

    #[inline(always)]
    pub fn insert(&mut self, key: Key, hash: KeyHash, state: S, last_seen: Time) -> KeyId {
        let (tag, marks) = (tag_of(hash), self.epoch | NEW);
        let id = self.entries.insert(Entry { key, state, last_seen, rings: Time::END, tag, marks });
        self.directory.insert(tag, id);
        id
    }

    pub fn ids(&self) -> Vec<KeyId> {
        self.entries.iter().map(|(id, _)| id).collect()
    }

    pub fn into_entries(self) -> impl Iterator<Item = Entry<S>> {
        self.entries.into_items()
    }

    #[inline(always)]
    pub fn remove(&mut self, id: KeyId) -> S {
        let entry = self.entries.remove(id);
        self.directory.remove(entry.tag, id);
        if entry.marks & NEW == 0 {
            self.removed.push_back((self.epoch, entry.key));
        }
        entry.state
    }

    #[inline(always)]
    pub fn get(&mut self, id: KeyId) -> &mut Entry<S> {
        self.entries.get_mut(id).expect("only a key that is there is asked for")
    }

    /// Makes the key's timer ring at `time` or before. Leaving an earlier timer alone spares the queue most rows.
    #[inline(always)]
    pub fn ring_by(&mut self, id: KeyId, time: Time) {
        let entry = self.get(id);
        if time < entry.rings {
            entry.rings = time;
            self.timers.push(Timer(time, id));
            if self.timers.len() > 2 * self.entries.limit() + 64 {
                self.drop_stale_timers();
            }
        }
    }

    #[cold]
    fn drop_stale_timers(&mut self) {
        self.timers = Queue::default();
        let set = self.entries.iter().filter(|(_, entry)| entry.rings != Time::END);
        set.for_each(|(id, entry)| self.timers.push(Timer(entry.rings, id)));
    }

    #[inline]
    pub fn next_timer(&self) -> Option<Time> {
        self.timers.first().map(Timer::time)
    }

    /// Takes the next timer, and returns its key unless it was stale.
    #[inline(always)]
    pub fn ring(&mut self) -> Option<KeyId> {
        let Timer(time, id) = self.timers.pop()?;
        let entry = self.entries.get_mut(id).filter(|entry| entry.rings == time)?;
        entry.rings = Time::END;
        Some(id)
    }

    /// Each key has a lower id.
    pub fn id_limit(&self) -> KeyId {
        self.entries.limit() as KeyId
    }

    #[inline(always)]
    pub fn mark_changed(&mut self, id: KeyId) {
        let (epoch, entry) = (self.epoch, self.get(id));
        entry.marks = entry.marks & (UNSAVED | NEW) | epoch;
    }

    pub fn knows_changes_since(&self, epoch: Epoch) -> bool {
        self.first_epoch.is_some_and(|first| first <= epoch)
    }

    pub fn count_changed(&self, since: Epoch) -> usize {
        self.iter().filter(|entry| entry.has_changed_since(since)).count()
    }

    /// Marks those that have changed since that epoch began.
    pub fn mark_unsaved(&mut self, since: Epoch) {
        for entry in self.entries.iter_mut() {
            entry.marks = entry.marks & !UNSAVED | if entry.has_changed_since(since) { UNSAVED } else { 0 };
        }
    }

    pub fn removed_since(&self, since: Epoch) -> impl Iterator<Item = &Key> {
        self.removed.iter().filter(move |(epoch, _)| *epoch >= since).map(|(_, key)| key)
    }

    pub fn begin_epoch(&mut self, epoch: Epoch, oldest: Epoch) {
        self.entries.iter_mut().for_each(|entry| entry.marks &= !NEW);
        (self.epoch, self.first_epoch) = (epoch, self.first_epoch.or(Some(epoch)));
        self.removed.drain(..self.removed.partition_point(|(gone, _)| *gone < oldest));
        self.removed.shrink_to_fit();
    }

    /// The key, if there is one and it has not been saved. It counts as saved afterwards.
    pub fn take_unsaved(&mut self, id: KeyId) -> Option<&Entry<S>> {
        let entry = self.entries.get_mut(id).filter(|entry| entry.marks & UNSAVED != 0)?;
        entry.marks &= !UNSAVED;
        Some(entry)
    }

    /// In no particular order.
    pub fn iter(&self) -> impl Iterator<Item = &Entry<S>> {
        self.entries.iter().map(|(_, entry)| entry)
    }
}
