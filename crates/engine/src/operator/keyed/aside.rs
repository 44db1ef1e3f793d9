//! Lets an operator work on a copy of a few of its keys, and then forget that it has.

use std::collections::BTreeSet;
use std::mem::take;

use epzilla_model::{KeyHash, Time, codec};

use super::{Counts, Draft, HotKeyVote, Inbox, KeyId, Keyed, Keys, Logic, TextGauge};

/// All that rows and timers can change.
pub struct Aside<S> {
    inbox: Inbox,
    keys: Keys<S>,
    counts: Vec<Counts>,
    draft: Option<(Draft, KeyId)>,
    gauge: TextGauge,
    vote: HotKeyVote,
    /// What has been copied. `None` stands for all keys that have work.
    copied: BTreeSet<Option<KeyHash>>,
}

impl<L: Logic> Keyed<L> {
    /// As `Operator::copy_state`.
    pub(super) fn copy(&mut self, key: Option<KeyHash>, watermark: Time, most: usize) -> Option<usize> {
        let aside = self.aside.get_or_insert_with(|| {
            Box::new(Aside {
                inbox: take(&mut self.inbox),
                keys: take(&mut self.keys),
                counts: take(&mut self.counts),
                draft: self.draft.take(),
                gauge: self.gauge,
                vote: take(&mut self.vote),
                copied: BTreeSet::new(),
            })
        });
        if !aside.copied.insert(key) {
            return None;
        }
        let hashes: Vec<_> = match key {
            Some(hash) => vec![hash],
            None => {
                let waiting = aside.inbox.before(watermark).map(|waiting| waiting.hash);
                let mut busy = Vec::from_iter(waiting.chain(aside.keys.ringing_before(watermark)).take(most + 1));
                if busy.len() > most {
                    return Some(busy.len());
                }
                busy.retain(|hash| aside.copied.insert(Some(*hash)));
                busy
            }
        };
        let (mut count, mut rows, mut states) = (hashes.len(), Vec::new(), Vec::new());
        for hash in hashes {
            rows.extend(aside.inbox.copies_of(hash, watermark));
            for (_, entry) in aside.keys.with_hash(hash) {
                count += self.logic.held(&entry.state);
                if count + rows.len() > most {
                    return Some(most + 1);
                }
                let state = codec::decode(&codec::encode(&entry.state)).expect("what was just saved loads");
                states.push((entry.key.clone(), hash, state, entry.last_seen));
            }
        }
        count += rows.len();
        states.into_iter().for_each(|(key, hash, state, last_seen)| self.keep(key, hash, state, last_seen));
        for waiting in rows {
            self.counts(waiting.hash).waiting += 1;
            self.inbox.push(waiting);
        }
        Some(count)
    }

    pub(super) fn end_copy(&mut self) {
        let Some(aside) = self.aside.take() else { return };
        let Aside { inbox, keys, counts, draft, gauge, vote, .. } = *aside;
        (self.inbox, self.keys, self.counts, self.draft, self.gauge, self.vote) =
            (inbox, keys, counts, draft, gauge, vote);
        // Only work that was cut short leaves anything in these.
        (self.arrivals, self.rows) = Default::default();
    }
}
