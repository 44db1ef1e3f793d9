//! A shard's part of a checkpoint: the engine's pieces, and how much each definition has given.

use std::collections::BTreeMap;
use std::fmt::Display;

use bytes::Bytes;
use epzilla_engine::Piece;
use epzilla_model::codec::Envelope;
use epzilla_model::{Name, Position, Slot};
use serde::{Deserialize, Serialize};

use super::Error;

const PART: Envelope = Envelope { what: "a shard's part of a checkpoint", magic: *b"EPZP", version: 1 };

/// Since the definition was created.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub alerts: u64,
    pub rejects: u64,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    position: Position,
    pieces: Vec<(Option<Slot>, Bytes)>,
    /// By folded name, without those that have given nothing.
    counts: BTreeMap<Name, Counts>,
}

pub fn seal(position: Position, pieces: Vec<Piece>, counts: BTreeMap<Name, Counts>) -> Bytes {
    let pieces = pieces.into_iter().map(|piece| (piece.slot, piece.bytes.into())).collect();
    PART.seal(&Stored { position, pieces, counts }).into()
}

/// The contents of some parts of one checkpoint.
#[derive(Default)]
pub struct Parts {
    pub pieces: Vec<Piece>,
    pub counts: BTreeMap<Name, Counts>,
}

impl Parts {
    pub fn open(sealed: &[Bytes], position: Position) -> Result<Self, Error> {
        let mut all = Self::default();
        // After a restore, every shard has the same part.
        let distinct = sealed.iter().enumerate().filter(|(at, part)| !sealed[..*at].contains(part));
        for (_, part) in distinct {
            let stored: Stored = PART.open(part).map_err(unfit)?;
            if stored.position != position {
                return Err(unfit(format!("it was saved at position {}, not {}", stored.position.0, position.0)));
            }
            all.pieces.extend(stored.pieces.into_iter().map(|(slot, bytes)| Piece { slot, bytes: bytes.into() }));
            all.counts.extend(stored.counts);
        }
        Ok(all)
    }
}

pub fn unfit(cause: impl Display) -> Error {
    Error::new(format!("a checkpoint part does not load: {cause}"))
}
