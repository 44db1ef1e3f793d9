//! Keeps count of the state that this node holds, against what it may.
//!
//! The counts are the engine's estimates. What the process really takes would be the better figure, but an allocator
//! keeps what has been freed, so it would not show that shedding state has helped. A table counts half as much again, for
//! saving it. Shards may hold the *budget*, half of what the tables leave of the node's limit, and the leader shares
//! that out. The rest is for saving and loading state, for buffers, and for errors of the estimates. Background runs may
//! fill what the shards leave, and a little more. An inquiry has what all those leave, and yields first.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

/// What a node takes without any state.
const BASE_BYTES: u64 = 64 << 20;

#[derive(Clone, Default)]
pub struct StateMemory(Arc<Mutex<Ledger>>);

#[derive(Default)]
struct Ledger {
    /// The node's limit, less what it takes without any state.
    usable: Option<u64>,
    table_bytes: u64,
    claims: BTreeMap<u64, (Holder, u64)>,
    last_claim: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Holder {
    Shard,
    Run,
    Inquiry,
}

/// It ends with its last clone.
#[derive(Clone)]
pub struct Claim(Arc<Entry>);

struct Entry {
    memory: StateMemory,
    number: u64,
}

impl Ledger {
    fn held(&self, by: Option<Holder>) -> u64 {
        self.claims.values().filter(|(holder, _)| by.is_none_or(|by| by == *holder)).map(|(_, bytes)| bytes).sum()
    }

    /// So many fifths of the budget.
    fn fifths(&self, count: u64) -> u64 {
        self.budget().map_or(u64::MAX, |budget| budget / 5 * count)
    }

    fn budget(&self) -> Option<u64> {
        self.usable.map(|usable| usable.saturating_sub(self.table_bytes / 2 * 3) / 2)
    }
}

impl StateMemory {
    pub fn set_limit(&self, limit: Option<u64>, table_bytes: u64) {
        let mut ledger = self.0.lock();
        (ledger.usable, ledger.table_bytes) =
            (limit.map(|limit| limit.saturating_sub(BASE_BYTES).max(limit / 2)), table_bytes);
    }

    pub fn room_for_tables(&self) -> Option<u64> {
        let ledger = self.0.lock();
        ledger.usable.map(|usable| (usable / 5 * 3).saturating_sub(ledger.table_bytes))
    }

    pub fn budget(&self) -> Option<u64> {
        self.0.lock().budget()
    }

    /// Of the budget, what the shards hold.
    pub fn share(&self) -> f64 {
        let ledger = self.0.lock();
        ledger.budget().map_or(0.0, |budget| ledger.held(Some(Holder::Shard)) as f64 / budget.max(1) as f64)
    }

    pub fn room_for_runs(&self) -> u64 {
        let ledger = self.0.lock();
        ledger.fifths(6).saturating_sub(ledger.held(None) - ledger.held(Some(Holder::Inquiry)))
    }

    pub fn claim(&self, holder: Holder) -> Claim {
        let mut ledger = self.0.lock();
        ledger.last_claim += 1;
        let number = ledger.last_claim;
        ledger.claims.insert(number, (holder, 0));
        Claim(Arc::new(Entry { memory: self.clone(), number }))
    }
}

impl Claim {
    pub fn set(&self, bytes: u64) {
        self.0.memory.0.lock().claims.entry(self.0.number).and_modify(|(_, held)| *held = bytes);
    }

    pub fn bytes(&self) -> u64 {
        self.0.memory.0.lock().claims[&self.0.number].1
    }

    /// Whether the node holds too much, and this is the largest of its kind. Shards come to that only where the limit is
    /// far below what their allowance was made for.
    pub fn must_yield(&self) -> bool {
        let ledger = self.0.memory.0.lock();
        let (own, bytes) = ledger.claims[&self.0.number];
        let is_too_much = match own {
            Holder::Inquiry => ledger.held(None) > ledger.fifths(6),
            Holder::Run => ledger.held(None) - ledger.held(Some(Holder::Inquiry)) > ledger.fifths(6),
            Holder::Shard => ledger.held(Some(Holder::Shard)) > ledger.fifths(8),
        };
        is_too_much && bytes > 0 && ledger.claims.values().all(|&(holder, other)| holder != own || other <= bytes)
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.memory.0.lock().claims.remove(&self.number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_run_yields_to_the_shards() {
        let memory = StateMemory::default();
        memory.set_limit(Some(4_600), 200);
        let [shard, small, large] = [Holder::Shard, Holder::Run, Holder::Run].map(|holder| memory.claim(holder));
        [(&shard, 700), (&small, 100), (&large, 400)].iter().for_each(|(claim, bytes)| claim.set(*bytes));
        assert!(!large.must_yield());
        shard.set(900);
        assert_eq!([&shard, &small, &large].map(Claim::must_yield), [false, false, true]);
        drop(large);
        assert_eq!((memory.room_for_runs(), memory.share()), (200, 0.9));
        shard.set(1_700);
        assert!(shard.must_yield());
    }
}
