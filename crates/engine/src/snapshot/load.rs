//! Gives saved state to a shard.

use std::collections::{BTreeMap, BTreeSet};

use epzilla_model::{Digest, Position, Slot, codec};

use super::StatePiece;
use super::format::{Content, Stored};
use crate::{HashMap, HashSet, Shard, StateSize};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RestoreError {
    #[error(transparent)]
    Format(#[from] codec::Error),
    #[error("the pieces were saved at different positions, {} and {}", .0.0, .1.0)]
    Mixed(Position, Position),
    #[error("the piece with the watermarks and tables is missing")]
    Incomplete,
    #[error(
        "some of the state fits no operator: it was saved with other rules, or by a release that plans them differently"
    )]
    Stray,
}

/// The state in a shard's slots that it has not taken. Operators are named by their `state_identity`.
#[derive(Default)]
#[must_use]
pub struct Unfit {
    /// The shard has no such operator.
    pub unclaimed: BTreeSet<(Digest, Slot)>,
    /// The operator cannot read its state. It may have that of other slots, and must not run.
    pub unreadable: BTreeMap<Digest, codec::Error>,
}

/// Restores shards that have applied nothing yet. Together they must have every operator and slot that has state.
pub fn restore(shards: &mut [Shard], pieces: &[StatePiece]) -> Result<(), RestoreError> {
    let mut unclaimed = BTreeSet::new();
    for shard in &mut *shards {
        shard.restore_inputs(pieces)?;
        let mut unfit = shard.load_operators(pieces)?;
        if let Some((_, cause)) = unfit.unreadable.pop_first() {
            return Err(cause.into());
        }
        unclaimed.append(&mut unfit.unclaimed);
    }
    let has_slot = |slot| shards.iter().filter(move |shard| shard.slots.contains(slot));
    let is_taken = |&(identity, slot): &_| has_slot(slot).any(|shard| shard.network.operator(identity).is_some());
    let is_covered = pieces.iter().filter_map(|piece| piece.slot).all(|slot| has_slot(slot).next().is_some());
    if is_covered && unclaimed.iter().all(is_taken) { Ok(()) } else { Err(RestoreError::Stray) }
}

impl Shard {
    /// Takes only the position, and the watermarks and rows of the streams and tables that are declared.
    pub fn restore_inputs(&mut self, pieces: &[StatePiece]) -> Result<(), RestoreError> {
        let mut common = pieces.iter().filter(|piece| piece.slot.is_none());
        let first = common.next().ok_or(RestoreError::Incomplete)?;
        let Stored { position, content: Content::Common { watermarks, tables } } = Stored::open(&first.bytes)? else {
            return Err(RestoreError::Incomplete);
        };
        self.position = position;
        tables.into_iter().for_each(|table| self.network.tables.load(table));
        for (stream, watermark) in watermarks {
            if let Some(source) = self.network.sources.get(&stream) {
                self.schedule.advance(source.clock, watermark);
            }
        }
        common.filter(|other| *other != first).try_for_each(|other| self.open(other).map(drop))
    }

    /// Gives the operators that have no state theirs, from pieces that were saved at the shard's position.
    ///
    /// The others are left alone, and a piece that comes twice counts once: equal identities have equal state.
    pub fn load_operators(&mut self, pieces: &[StatePiece]) -> Result<Unfit, RestoreError> {
        let (slots, mut was_empty, mut loaded) = (self.slots, HashMap::default(), HashSet::default());
        let mut unfit = Unfit::default();
        for piece in pieces.iter().filter(|piece| piece.slot.is_some_and(|slot| slots.contains(slot))) {
            let Content::Operator { identity, slot, format, state } = self.open(piece)? else { continue };
            let Some(id) = self.network.operator(identity).filter(|_| slots.contains(slot)) else {
                unfit.unclaimed.insert((identity, slot));
                continue;
            };
            let is_empty = || self.schedule.operators[id as usize].operator.size() == StateSize::default();
            // Waking it makes it run at the next position, which sets its alarm.
            if *was_empty.entry(id).or_insert_with(is_empty)
                && loaded.insert((id, slot))
                && let Err(cause) = self.schedule.wake(id).load(format, &state)
            {
                unfit.unreadable.entry(identity).or_insert(cause);
            }
        }
        Ok(unfit)
    }

    fn open(&self, piece: &StatePiece) -> Result<Content, RestoreError> {
        let Stored { position, content } = Stored::open(&piece.bytes)?;
        if position == self.position { Ok(content) } else { Err(RestoreError::Mixed(self.position, position)) }
    }
}
