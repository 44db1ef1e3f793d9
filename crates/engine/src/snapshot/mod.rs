//! Saving and restoring a shard's state, in pieces that shards of any other split can pick from.
//!
//! There is one piece for each operator and key slot that has state, and one with the position, the watermarks and the
//! tables that are not saved apart. An operator's piece names it by [`state_identity`], and not by its place in a
//! shard. So a shard with the slots 0 to 127 can be restored from the pieces of one that had all slots, and a set can
//! move to another shard: each takes the pieces of its own operators and slots.
//!
//! A save may have only the keys that have changed or gone since an earlier one. It is then a layer, which goes on top of
//! that save or of any later one.
//!
//! That leaves pieces which a shard does not take, and only the caller knows whether they are another shard's or
//! nobody's. State that is dropped unnoticed would give wrong alerts later, so loading reports every piece that it has
//! left.

mod format;
mod load;
mod save;

use std::collections::BTreeSet;

use epzilla_model::{Digest, Slot};
pub use load::{RestoreError, Unfit, restore};
pub use save::Saving;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StatePiece {
    /// The slot whose state of one operator this is. `None` for the piece with the watermarks.
    pub slot: Option<Slot>,
    pub bytes: Vec<u8>,
}

/// One save of a shard.
#[derive(Clone, Debug, Default)]
pub struct StateLayer {
    pub pieces: Vec<StatePiece>,
    /// The operators of which it has only the changes. Any other's earlier state is void.
    pub carried: BTreeSet<Digest>,
}

/// The time from one save of a shard to the next. The first save begins epoch 1.
pub type Epoch = u32;

/// Names the state of the operator with this plan identity and this birth.
pub fn state_identity(plan: Digest, birth: u64) -> Digest {
    plan.nth(birth)
}
