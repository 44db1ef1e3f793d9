//! Saving and restoring a shard, in pieces that shards of any other split can pick from.

use std::collections::BTreeMap;

use epzilla_model::codec::{self, Envelope};
use epzilla_model::{Digest, Name, Position, Slot, Time};
use serde::{Deserialize, Serialize};

use crate::Shard;
use crate::table::SavedTable;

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
    Operator { identity: Digest, slot: Slot, state: Vec<u8> },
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

impl Shard {
    /// The same log gives the same pieces, whatever the shard's history of saves and restores.
    pub fn save(&self) -> Vec<Piece> {
        let piece = |slot, content| Piece { slot, bytes: STATE.seal(&Stored { position: self.position, content }) };
        let watermarks =
            self.network.sources.iter().map(|(name, source)| (name.clone(), self.schedule.watermark(source.clock)));
        let mut pieces =
            vec![piece(None, Content::Common { watermarks: watermarks.collect(), tables: self.network.tables.save() })];
        let operators = self
            .schedule
            .operators
            .iter()
            .map(|(_, scheduled)| (self.network.identity(scheduled.node), &scheduled.operator));
        for (identity, operator) in operators.collect::<BTreeMap<_, _>>() {
            pieces.extend(
                operator
                    .save()
                    .into_iter()
                    .map(|(slot, state)| piece(Some(slot), Content::Operator { identity, slot, state })),
            );
        }
        pieces
    }

    /// Takes what belongs to this shard, which has applied nothing yet, from the pieces of all shards.
    pub fn restore(&mut self, pieces: &[Piece]) -> Result<(), RestoreError> {
        let (mut saved_at, mut has_common) = (None, false);
        let slots = self.slots;
        for piece in pieces.iter().filter(|piece| piece.slot.is_none_or(|slot| slots.contains(slot))) {
            let Stored { position, content } = STATE.open(&piece.bytes)?;
            if let Some(other) = saved_at.replace(position).filter(|other| *other != position) {
                return Err(RestoreError::Mixed(other, position));
            }
            match content {
                Content::Common { .. } if has_common => {}
                Content::Common { watermarks, tables } => {
                    has_common = true;
                    self.position = position;
                    tables.into_iter().for_each(|table| self.network.tables.load(table));
                    for (stream, watermark) in watermarks {
                        self.network
                            .sources
                            .get(&stream)
                            .inspect(|source| self.schedule.advance(source.clock, watermark));
                    }
                }
                Content::Operator { identity, slot, state } => {
                    if let Some(operator) = self.network.operator(identity).filter(|_| slots.contains(slot)) {
                        // Its run at the next position sets its alarm.
                        self.schedule.wake(operator).load(&state)?;
                    }
                }
            }
        }
        if has_common { Ok(()) } else { Err(RestoreError::Incomplete) }
    }
}
