//! Saving and restoring a shard, in pieces that shards of any other split can pick from.

use std::collections::BTreeMap;

use bytes::Bytes;
use epzilla_model::codec::{self, Envelope};
use epzilla_model::{Digest, Name, Position, Slot, Time};
use serde::{Deserialize, Serialize};

use crate::operator::Draft;
use crate::schedule::OperatorId;
use crate::table::SavedTable;
use crate::{HashMap, HashSet, Shard, StateSize};

const STATE: Envelope = Envelope { what: "a piece of engine state", magic: *b"EPZS", version: 1 };

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    /// The slot whose state of one operator this is. `None` for the piece that all shards have alike.
    pub slot: Option<Slot>,
    pub bytes: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    position: Position,
    content: Content,
}

#[derive(Serialize, Deserialize)]
enum Content {
    Common { watermarks: BTreeMap<Name, Time>, tables: Vec<SavedTable> },
    Operator { identity: Digest, slot: Slot, state: Bytes },
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RestoreError {
    #[error(transparent)]
    Format(#[from] codec::Error),
    #[error("the pieces were saved at different positions, {} and {}", .0.0, .1.0)]
    Mixed(Position, Position),
    #[error("the piece with the watermarks and tables is missing")]
    Incomplete,
}

/// A save that is under way, or that lacks only the work that any thread can do.
pub struct Saving {
    position: Position,
    common: Piece,
    unfinished: Vec<(Digest, OperatorId)>,
    drafts: BTreeMap<Digest, Draft>,
}

impl Saving {
    pub fn position(&self) -> Position {
        self.position
    }

    /// As `Shard::save` would have given them at its position, once `Shard::go_on_saving` has said that it is complete.
    pub fn pieces(self) -> Vec<Piece> {
        assert!(self.unfinished.is_empty(), "the save is not complete");
        let states = self.drafts.into_iter().map(|(identity, draft)| (identity, draft.finish()));
        pieces(self.position, self.common, states)
    }
}

fn pieces<S: IntoIterator<Item = (Slot, Vec<u8>)>>(
    position: Position,
    common: Piece,
    states: impl Iterator<Item = (Digest, S)>,
) -> Vec<Piece> {
    let of_operator = |(identity, states): (Digest, S)| {
        states.into_iter().map(move |(slot, state)| {
            let content = Content::Operator { identity, slot, state: state.into() };
            Piece { slot: Some(slot), bytes: STATE.seal(&Stored { position, content }) }
        })
    };
    [common].into_iter().chain(states.flat_map(of_operator)).collect()
}

impl Shard {
    /// The same log gives the same pieces, whatever the shard's history of saves and restores.
    pub fn save(&self) -> Vec<Piece> {
        let state =
            |(identity, id): (Digest, OperatorId)| (identity, self.schedule.operators[id as usize].operator.save());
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
            let Some(draft) = self.schedule.operators[id as usize].operator.go_on_saving(&mut budget_bytes) else {
                break;
            };
            saving.drafts.insert(identity, draft);
            saving.unfinished.pop();
        }
        saving.unfinished.is_empty()
    }

    fn operators(&self) -> BTreeMap<Digest, OperatorId> {
        self.schedule.operators.iter().map(|(id, it)| (self.network.identity(it.node), id as OperatorId)).collect()
    }

    fn common(&self) -> Piece {
        let watermarks =
            self.network.sources.iter().map(|(name, source)| (name.clone(), self.schedule.watermark(source.clock)));
        let content = Content::Common { watermarks: watermarks.collect(), tables: self.network.tables.save() };
        Piece { slot: None, bytes: STATE.seal(&Stored { position: self.position, content }) }
    }

    /// Takes what belongs to this shard, which has applied nothing yet, from the pieces of all shards.
    pub fn restore(&mut self, pieces: &[Piece]) -> Result<(), RestoreError> {
        self.restore_inputs(pieces)?;
        self.load_operators(pieces)
    }

    /// Takes only the position, and the watermarks and rows of the streams and tables that are declared.
    pub fn restore_inputs(&mut self, pieces: &[Piece]) -> Result<(), RestoreError> {
        let mut common = pieces.iter().filter(|piece| piece.slot.is_none());
        let first = common.next().ok_or(RestoreError::Incomplete)?;
        let Stored { position, content: Content::Common { watermarks, tables } } = STATE.open(&first.bytes)? else {
            return Err(RestoreError::Incomplete);
        };
        self.position = position;
        tables.into_iter().for_each(|table| self.network.tables.load(table));
        for (stream, watermark) in watermarks {
            self.network.sources.get(&stream).inspect(|source| self.schedule.advance(source.clock, watermark));
        }
        common.filter(|other| *other != first).try_for_each(|other| self.open(other).map(drop))
    }

    /// Gives the operators that have no state theirs, from pieces that were saved at the shard's position.
    ///
    /// The others are left alone, and a piece that comes twice counts once: equal identities have equal state.
    pub fn load_operators(&mut self, pieces: &[Piece]) -> Result<(), RestoreError> {
        let (slots, mut was_empty, mut loaded) = (self.slots, HashMap::default(), HashSet::default());
        for piece in pieces.iter().filter(|piece| piece.slot.is_some_and(|slot| slots.contains(slot))) {
            let Content::Operator { identity, slot, state } = self.open(piece)? else { continue };
            let Some(id) = self.network.operator(identity).filter(|_| slots.contains(slot)) else { continue };
            let is_empty = || self.schedule.operators[id as usize].operator.size() == StateSize::default();
            if *was_empty.entry(id).or_insert_with(is_empty) && loaded.insert((id, slot)) {
                // Its run at the next position sets its alarm.
                self.schedule.wake(id).load(&state)?;
            }
        }
        Ok(())
    }

    fn open(&self, piece: &Piece) -> Result<Content, RestoreError> {
        let Stored { position, content } = STATE.open(&piece.bytes)?;
        if position == self.position { Ok(content) } else { Err(RestoreError::Mixed(self.position, position)) }
    }
}
