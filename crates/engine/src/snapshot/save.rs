//! Saves a shard, at once or a little at a time while it runs on.

use std::collections::BTreeMap;

use epzilla_model::{Digest, Position, Slot};

use super::StatePiece;
use super::format::{Content, Stored};
use crate::Shard;
use crate::operator::Draft;
use crate::schedule::OperatorId;

/// A save that is under way, or that lacks only the work that any thread can do.
pub struct Saving {
    position: Position,
    common: StatePiece,
    unfinished: Vec<(Digest, OperatorId)>,
    drafts: BTreeMap<Digest, (u16, Draft)>,
}

impl Saving {
    pub fn position(&self) -> Position {
        self.position
    }

    /// As `Shard::save` would have given them at its position, once `Shard::go_on_saving` has said that it is complete.
    pub fn pieces(self) -> Vec<StatePiece> {
        assert!(self.unfinished.is_empty(), "the save is not complete");
        let states = self.drafts.into_iter().map(|(identity, (format, draft))| (identity, format, draft.finish()));
        pieces(self.position, self.common, states)
    }
}

fn pieces<S: IntoIterator<Item = (Slot, Vec<u8>)>>(
    position: Position,
    common: StatePiece,
    states: impl Iterator<Item = (Digest, u16, S)>,
) -> Vec<StatePiece> {
    let of_operator = |(identity, format, states): (Digest, u16, S)| {
        states.into_iter().map(move |(slot, state)| {
            let content = Content::Operator { identity, slot, format, state: state.into() };
            StatePiece { slot: Some(slot), bytes: Stored { position, content }.seal() }
        })
    };
    [common].into_iter().chain(states.flat_map(of_operator)).collect()
}

impl Shard {
    /// The same log gives the same pieces, whatever the shard's history of saves and restores.
    pub fn save(&self) -> Vec<StatePiece> {
        let state = |(identity, id): (Digest, OperatorId)| {
            let operator = &self.schedule.operators[id as usize].operator;
            (identity, operator.format(), operator.save())
        };
        pieces(self.position, self.common(), self.operators().into_iter().map(state))
    }

    /// Starts a save that does not hold the shard up: it may apply the log meanwhile, but no definition may come or go.
    pub fn begin_saving(&mut self) -> Saving {
        self.schedule.operators.iter_mut().for_each(|(_, scheduled)| scheduled.operator.begin_saving());
        let unfinished = self.operators().into_iter().collect();
        Saving { position: self.position, common: self.common(), unfinished, drafts: BTreeMap::new() }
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
