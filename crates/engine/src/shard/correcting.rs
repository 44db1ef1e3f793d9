//! What it takes to compute some keys again in another shard, and to put the result in place of their state.

use std::sync::Arc;

use epzilla_model::Digest;

use super::Shard;
use crate::{KeySet, Steering};

impl Shard {
    /// From now on its operators drop the rows of other keys, and load no state for them.
    pub fn confine(&mut self, keys: &Arc<KeySet>) {
        self.schedule.operators.iter_mut().for_each(|(_, scheduled)| scheduled.operator.confine(keys.clone()));
    }

    /// As `take_operators`, from a shard that was confined to these keys. A save may be under way.
    pub fn take_keys(&mut self, from: &mut Self, identities: impl IntoIterator<Item = Digest>, keys: &KeySet) {
        for identity in identities {
            if let Some((own, other)) = self.network.operator(identity).zip(from.network.operator(identity)) {
                from.schedule.touch(other).narrow(self.share.slots);
                let operator = self.schedule.wake(own);
                operator.forget_keys(Some(keys));
                operator.take_state(from.schedule.touch(other));
            }
        }
    }

    pub fn forget_keys(&mut self, keys: &KeySet) {
        for id in Vec::from_iter(self.schedule.operators.iter().map(|(id, _)| id)) {
            self.schedule.touch(id as _).forget_keys(Some(keys));
        }
    }

    /// Has an operator forget the keys whose state is as in `other`. Gives the rest, of both.
    pub fn keep_differing(&mut self, other: &mut Self, identity: Digest) -> KeySet {
        let Some((own, theirs)) = self.network.operator(identity).zip(other.network.operator(identity)) else {
            return KeySet::default();
        };
        let (operator, theirs) = (self.schedule.touch(own), other.schedule.touch(theirs).digests());
        let own = operator.digests();
        let (equal, differing) = own.keys().chain(theirs.keys()).partition(|key| own.get(key) == theirs.get(key));
        operator.forget_keys(Some(&equal));
        differing
    }

    pub fn empty_operators(&mut self, identities: impl IntoIterator<Item = Digest>) {
        for id in identities.into_iter().filter_map(|identity| self.network.operator(identity)) {
            self.schedule.touch(id).forget_keys(None);
        }
    }

    /// Of a `SUPPRESS`.
    pub fn steer(&mut self, identity: Digest, steering: Steering) {
        if let Some(id) = self.network.operator(identity) {
            self.schedule.touch(id).steer(steering);
        }
    }
}
