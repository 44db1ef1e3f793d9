//! Saves a shard, at once or a little at a time while it runs on, and whole or only what has changed.

use std::collections::{BTreeMap, BTreeSet};

use epzilla_model::{Digest, Position};

use super::format::{Content, Stored};
use super::{Epoch, StateLayer, StatePiece};
use crate::Shard;
use crate::operator::{Draft, SlotState};
use crate::schedule::OperatorId;

/// A save that is under way, or that lacks only the work that any thread can do.
pub struct Saving {
    position: Position,
    common: StatePiece,
    carried: BTreeSet<Digest>,
    unfinished: Vec<(Digest, OperatorId)>,
    drafts: BTreeMap<Digest, (u16, Draft)>,
}

impl Saving {
    pub fn position(&self) -> Position {
        self.position
    }

    /// Whether it needs no earlier save beneath it.
    pub fn is_whole(&self) -> bool {
        self.carried.is_empty()
    }

    /// About what the operators' pieces will take.
    pub fn bytes(&self) -> usize {
        self.drafts.values().map(|(_, draft)| draft.bytes()).sum()
    }

    /// Once `Shard::go_on_saving` has said that it is complete. If it is whole, these are the pieces that `Shard::save`
    /// would have given at its position.
    pub fn layer(self) -> StateLayer {
        assert!(self.unfinished.is_empty(), "the save is not complete");
        let Self { position, common, carried, drafts, .. } = self;
        let mut pieces = vec![common];
        for (identity, (format, draft)) in drafts {
            pieces.extend(
                draft.finish().map(|state| piece(position, identity, format, state, carried.contains(&identity))),
            );
        }
        StateLayer { pieces, carried }
    }
}

fn piece(position: Position, identity: Digest, format: u16, state: SlotState, is_carried: bool) -> StatePiece {
    let (slot, state, removed) = (state.slot, state.state.into(), state.removed.into());
    let content = if is_carried {
        Content::Changes { identity, slot, format, state, removed }
    } else {
        Content::Operator { identity, slot, format, state }
    };
    StatePiece { slot: Some(slot), bytes: Stored { position, content }.seal() }
}

impl Shard {
    /// The same log gives the same pieces, whatever the shard's history of saves and restores.
    pub fn save(&self) -> Vec<StatePiece> {
        let mut pieces = vec![self.common()];
        for (identity, id) in self.operators() {
            let operator = &self.schedule.operators[id as usize].operator;
            let states = operator.save().finish();
            pieces.extend(states.map(|state| piece(self.position, identity, operator.format(), state, false)));
        }
        pieces
    }

    /// Begins an epoch at the present state, which is stored already.
    pub fn mark_saved(&mut self) -> Epoch {
        self.epoch += 1;
        self.schedule.operators.iter_mut().for_each(|(_, scheduled)| scheduled.operator.begin_epoch(self.epoch, 0));
        self.epoch
    }

    /// About how many of its `state_bytes` a save of the changes since that epoch would have.
    pub fn changed_bytes(&self, since: Epoch) -> u64 {
        self.schedule.operators.iter().map(|(_, scheduled)| scheduled.operator.changed_bytes(since)).sum()
    }

    /// Starts a save that does not hold the shard up: it may apply the log meanwhile, but no definition may come or go.
    ///
    /// With `since`, it has only what has changed since that epoch began. No later save may name one before `oldest`.
    /// Returns the epoch that begins here.
    pub fn begin_saving(&mut self, since: Option<Epoch>, oldest: Epoch) -> (Saving, Epoch) {
        let (unfinished, mut carried) = (Vec::from_iter(self.operators()), BTreeSet::new());
        self.epoch += 1;
        for &(identity, id) in &unfinished {
            let operator = &mut self.schedule.operators[id as usize].operator;
            if operator.begin_saving(since) {
                carried.insert(identity);
            }
            operator.begin_epoch(self.epoch, oldest);
        }
        (
            Saving { position: self.position, common: self.common(), carried, unfinished, drafts: BTreeMap::new() },
            self.epoch,
        )
    }

    /// Saves about so many more bytes, and returns whether the save is complete.
    pub fn go_on_saving(&mut self, saving: &mut Saving, mut budget_bytes: usize) -> bool {
        while let Some(&(identity, id)) = saving.unfinished.last() {
            let operator = &mut self.schedule.operators[id as usize].operator;
            let Some(draft) = operator.go_on_saving(&mut budget_bytes) else { break };
            saving.drafts.insert(identity, (operator.format(), draft));
            saving.unfinished.pop();
        }
        saving.unfinished.is_empty()
    }

    fn operators(&self) -> BTreeMap<Digest, OperatorId> {
        self.schedule.operators.iter().map(|(id, it)| (self.network.identity(it.node), id as OperatorId)).collect()
    }

    fn common(&self) -> StatePiece {
        let watermarks =
            self.network.sources.iter().map(|(name, source)| (name.clone(), self.schedule.watermark(source.clock)));
        let content = Content::Common { watermarks: watermarks.collect(), tables: self.network.tables.save() };
        StatePiece { slot: None, bytes: Stored { position: self.position, content }.seal() }
    }
}
