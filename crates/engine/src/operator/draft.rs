//! An operator's state as it was at one position, collected key by key while the operator runs on.

use std::collections::BTreeMap;
use std::ops::Range;

use epzilla_model::{KeyHash, Slot, codec};
use serde::Serialize;

use super::inbox::{Inbox, Waiting};
use super::keys::{Entry, Key};

#[derive(Default)]
pub struct Draft(BTreeMap<Slot, SlotDraft>);

#[derive(Default)]
struct SlotDraft {
    /// Encoded, unless there are none.
    waiting: Option<Vec<u8>>,
    bytes: Vec<u8>,
    /// Where each key is in `bytes`.
    keys: Vec<Range<usize>>,
    removed: Vec<Key>,
}

/// One slot's, encoded.
pub struct SlotState {
    pub slot: Slot,
    pub state: Vec<u8>,
    /// The keys that have gone, where `state` has only those that have changed.
    pub removed: Vec<u8>,
}

impl Draft {
    pub fn of(inbox: &Inbox) -> Self {
        let mut slots = BTreeMap::<Slot, Vec<&Waiting>>::new();
        inbox.iter().for_each(|waiting| slots.entry(waiting.hash.slot()).or_default().push(waiting));
        let draft = |(slot, mut waiting): (Slot, Vec<&Waiting>)| {
            waiting.sort_unstable();
            (slot, SlotDraft { waiting: Some(codec::encode(&waiting)), ..SlotDraft::default() })
        };
        Self(slots.into_iter().map(draft).collect())
    }

    /// Returns how many bytes it has taken.
    pub(super) fn add(&mut self, entry: &Entry<impl Serialize>) -> usize {
        let SlotDraft { bytes, keys, .. } = self.0.entry(entry.slot()).or_default();
        let start = bytes.len();
        codec::encode_into(bytes, &(&entry.key, entry.last_seen, &entry.state));
        keys.push(start..bytes.len());
        bytes.len() - start
    }

    pub(super) fn add_removed(&mut self, key: &Key) {
        self.0.entry(KeyHash::of(&**key).slot()).or_default().removed.push(key.clone());
    }

    /// About what it will take.
    pub fn bytes(&self) -> usize {
        let waiting = |slot: &SlotDraft| slot.waiting.as_ref().map_or(0, Vec::len);
        self.0.values().map(|slot| waiting(slot) + slot.bytes.len() + size_of_val(&slot.removed[..])).sum()
    }

    /// The state of each slot that has any. The order in which the keys were added does not show.
    pub fn finish(self) -> impl Iterator<Item = SlotState> {
        self.0.into_iter().map(|(slot, SlotDraft { waiting, bytes, mut keys, removed })| {
            keys.sort_unstable_by_key(|key| &bytes[key.clone()]);
            let mut state = waiting.unwrap_or_else(|| codec::encode(&Vec::<Waiting>::new()));
            codec::encode_into(&mut state, &keys.len());
            state.reserve_exact(bytes.len());
            keys.into_iter().for_each(|key| state.extend_from_slice(&bytes[key]));
            SlotState { slot, state, removed: codec::encode(&removed) }
        })
    }
}
