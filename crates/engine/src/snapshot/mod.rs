//! Saving and restoring a shard's state, in pieces that shards of any other split can pick from.
//!
//! There is one piece for each operator and key slot that has state, and one with the position, the watermarks and the
//! tables, which all shards have alike. An operator's piece names it by [`state_identity`], and not by its place in a
//! shard. So a shard with the slots 0 to 127 can be restored from the pieces of one that had all slots, and a set can
//! move to another shard: each takes the pieces of its own operators and slots.
//!
//! That leaves pieces which a shard does not take, and only the caller knows whether they are another shard's or
//! nobody's. State that is dropped unnoticed would give wrong alerts later, so loading reports every piece that it has
//! left.

mod format;
mod load;
mod save;

use epzilla_model::{Digest, Slot};
pub use load::{RestoreError, Unfit, restore};
pub use save::Saving;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StatePiece {
    /// The slot whose state of one operator this is. `None` for the piece that all shards have alike.
    pub slot: Option<Slot>,
    pub bytes: Vec<u8>,
}

/// Names the state of the operator with this plan identity, in a definition with this creation number.
pub fn state_identity(plan: Digest, created: u64) -> Digest {
    plan.nth(created)
}
