//! Gives saved state to a shard.

use std::collections::{BTreeMap, BTreeSet};

use epzilla_model::{Digest, Position, Slot, Stage, codec};

use super::format::{Content, Stored};
use super::{StateLayer, StatePiece};
use crate::operator::Layering;
use crate::schedule::OperatorId;
use crate::{HashMap, Shard, StateSize, TextGauge};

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
        let mut loading = Loading::default();
        shard.load_pieces(pieces, &[], 0, &mut loading)?;
        let mut unfit = loading.unfit;
        if let Some((_, cause)) = unfit.unreadable.pop_first() {
            return Err(cause.into());
        }
        unclaimed.append(&mut unfit.unclaimed);
        unclaimed.append(&mut loading.elsewhere);
    }
    let is_taken = |&(identity, slot): &_| shards.iter().any(|shard| shard.holder(identity, slot).is_some());
    let is_covered = |slot| shards.iter().any(|shard| shard.has_in_some_stage(slot));
    let is_whole = pieces.iter().filter_map(|piece| piece.slot).all(is_covered) && unclaimed.iter().all(is_taken);
    if is_whole { Ok(()) } else { Err(RestoreError::Stray) }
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

    /// Gives the operators that have no state theirs, from saves that were made at the shard's position. Each save comes
    /// with the layers beneath it, the lowest first.
    ///
    /// The others are left alone, and state that comes twice counts once: equal identities have equal state. It ends
    /// early if the watch says so.
    pub fn load_operators(
        &mut self,
        saves: &[Vec<StateLayer>],
        gauges: &BTreeMap<Digest, TextGauge>,
    ) -> Result<Unfit, RestoreError> {
        for (id, gauge) in gauges.iter().filter_map(|(identity, it)| Some((self.network.operator(*identity)?, it))) {
            if self.schedule.operators[id as usize].operator.gauge() == TextGauge::default() {
                self.schedule.touch(id).set_gauge(*gauge);
            }
        }
        let mut loading = Loading::default();
        for (save, layers) in saves.iter().enumerate() {
            for (depth, layer) in layers.iter().enumerate() {
                self.load_pieces(&layer.pieces, &layers[depth + 1..], save, &mut loading)?;
            }
        }
        Ok(loading.unfit)
    }

    fn load_pieces(
        &mut self,
        pieces: &[StatePiece],
        above: &[StateLayer],
        save: usize,
        Loading { was_empty, sources, unfit, elsewhere }: &mut Loading,
    ) -> Result<(), RestoreError> {
        let is_top = above.is_empty();
        for piece in Vec::from_iter(pieces.iter().filter(|it| it.slot.is_some_and(|slot| self.has_in_some_stage(slot))))
        {
            let (identity, slot, format, state, removed) =
                match if is_top { self.open(piece)? } else { Stored::open(&piece.bytes)?.content } {
                    Content::Operator { identity, slot, format, state } => (identity, slot, format, state, None),
                    Content::Changes { identity, slot, format, state, removed } => {
                        (identity, slot, format, state, Some(removed))
                    }
                    Content::Common { .. } => continue,
                };
            if !above.iter().all(|layer| layer.carried.contains(&identity)) {
                continue;
            }
            let Some(id) = self.holder(identity, slot) else {
                let is_known = self.network.operator(identity).is_some();
                if is_known { &mut *elsewhere } else { &mut unfit.unclaimed }.insert((identity, slot));
                continue;
            };
            let is_empty = || self.schedule.operators[id as usize].operator.size() == StateSize::default();
            // Waking it makes it run at the next position, which sets its alarm.
            if *was_empty.entry(id).or_insert_with(is_empty)
                && sources.take(id, slot, (save, above.len()))
                && let Err(cause) =
                    self.schedule.wake(id).load(format, &state, Layering { removed: removed.as_deref(), is_top })
            {
                unfit.unreadable.entry(identity).or_insert(cause);
            }
            if !self.consult_watch() {
                break;
            }
        }
        Ok(())
    }

    fn has_in_some_stage(&self, slot: Slot) -> bool {
        (Stage::FIRST.0..=Stage::LAST.0).any(|stage| self.share.slots.contains(Stage(stage).slot(slot)))
    }

    /// That operator, if it has this slot here.
    fn holder(&self, identity: Digest, slot: Slot) -> Option<OperatorId> {
        let has_slot = |id: &OperatorId| {
            let stage = self.network.staging(self.schedule.operators[*id as usize].node).stage;
            self.share.slots.contains(stage.slot(slot))
        };
        self.network.operator(identity).filter(has_slot)
    }

    fn open(&self, piece: &StatePiece) -> Result<Content, RestoreError> {
        let Stored { position, content } = Stored::open(&piece.bytes)?;
        if position == self.position { Ok(content) } else { Err(RestoreError::Mixed(self.position, position)) }
    }
}

#[derive(Default)]
struct Loading {
    was_empty: HashMap<OperatorId, bool>,
    sources: Sources,
    unfit: Unfit,
    /// It has these operators, but in other slots.
    elsewhere: BTreeSet<(Digest, Slot)>,
}

/// For each operator and slot, the save and the layer that it was last loaded from.
#[derive(Default)]
struct Sources(HashMap<(OperatorId, Slot), (usize, usize)>);

impl Sources {
    /// Whether the piece is the first, or from another layer of the first one's save.
    fn take(&mut self, id: OperatorId, slot: Slot, (save, layer): (usize, usize)) -> bool {
        let is_new = self.0.get(&(id, slot)).is_none_or(|last| last.0 == save && last.1 != layer);
        if is_new {
            self.0.insert((id, slot), (save, layer));
        }
        is_new
    }
}
