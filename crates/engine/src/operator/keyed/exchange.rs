//! Replaces the state of some keys by what another operator has computed for them.

use std::any::Any;
use std::mem::take;

use epzilla_model::{Digest, KeyHash};

use super::{KeySet, Keyed, Logic, Operator};
use crate::HashMap;

impl<L: Logic> Keyed<L> {
    /// As `Operator::forget_keys`.
    pub(super) fn forget_all(&mut self, keys: Option<&KeySet>) {
        let of = |keys: &KeySet| keys.iter().flat_map(|hash| self.keys.with_hash(*hash)).map(|(id, _)| id).collect();
        let mut ids = keys.map_or_else(|| self.keys.ids(), of);
        ids.sort_unstable();
        for id in ids {
            self.before_changing(id);
            let (hash, state) = (self.keys.get(id).hash(), self.keys.remove(id));
            self.counts(hash).held -= self.logic.held(&state) as u32;
        }
        self.inbox.retain(|waiting| {
            let goes = keys.is_none_or(|keys| keys.contains(&waiting.hash));
            self.counts[usize::from(waiting.hash.slot().0)].waiting -= u32::from(goes);
            !goes
        });
    }

    /// As `Operator::digests`.
    pub(super) fn digest_all(&self) -> HashMap<KeyHash, u64> {
        let held = self.keys.iter().map(|it| (it.hash(), Digest::of(&(&it.state, self.ttl.map(|_| it.last_seen)))));
        let mut all = HashMap::<_, u64>::default();
        for (hash, Digest([digest, _])) in held.chain(self.inbox.iter().map(|it| (it.hash, Digest::of(it)))) {
            *all.entry(hash).or_default() ^= digest;
        }
        all
    }

    /// As `Operator::take_state`.
    pub(super) fn take_all(&mut self, from: &mut dyn Operator) {
        let from: &mut Self = (from as &mut dyn Any).downcast_mut().expect("equal plans make equal operators");
        for entry in take(&mut from.keys).into_entries() {
            let hash = entry.hash();
            self.keep(entry.key, hash, entry.state, entry.last_seen);
        }
        while let Some(waiting) = from.inbox.pop() {
            self.counts(waiting.hash).waiting += 1;
            self.inbox.push(waiting);
        }
        from.counts.clear();
    }
}
