//! A shard's part of a checkpoint: the engine's pieces, and how much each definition has given.

use std::collections::BTreeMap;
use std::fmt::Display;

use bytes::Bytes;
use epzilla_engine::{Piece, Saving};
use epzilla_model::codec::Envelope;
use epzilla_model::{Name, Position, Slot, SlotRange};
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
    slots: SlotRange,
    pieces: Vec<(Option<Slot>, Bytes)>,
    /// By folded name, without those that have given nothing.
    counts: BTreeMap<Name, Counts>,
}

/// Sealing takes long, and any thread can do it.
pub enum Unsealed {
    Sealed(Bytes),
    Draft(Box<Saving>, SlotRange, BTreeMap<Name, Counts>),
}

impl Unsealed {
    pub fn seal(self) -> Bytes {
        match self {
            Self::Sealed(part) => part,
            Self::Draft(saving, slots, counts) => seal(saving.position(), slots, saving.pieces(), counts),
        }
    }
}

pub fn seal(position: Position, slots: SlotRange, pieces: Vec<Piece>, counts: BTreeMap<Name, Counts>) -> Bytes {
    let pieces = pieces.into_iter().map(|piece| (piece.slot, piece.bytes.into())).collect();
    PART.seal(&Stored { position, slots, pieces, counts }).into()
}

/// The contents of some parts of one checkpoint.
#[derive(Default)]
pub struct Parts {
    pub pieces: Vec<Piece>,
    pub counts: BTreeMap<Name, Counts>,
}

impl Parts {
    /// A part's counts go to the shard that has its first slot, so that a shard group's sums stay right.
    pub fn open(sealed: &[Bytes], position: Position, slots: SlotRange) -> Result<Self, Error> {
        let mut all = Self::default();
        // After a restore, every shard has the same part.
        let distinct = sealed.iter().enumerate().filter(|(at, part)| !sealed[..*at].contains(part));
        for (_, part) in distinct {
            let stored: Stored = PART.open(part).map_err(unfit)?;
            if stored.position != position {
                return Err(unfit(format!("it was saved at position {}, not {}", stored.position.0, position.0)));
            }
            all.pieces.extend(stored.pieces.into_iter().map(|(slot, bytes)| Piece { slot, bytes: bytes.into() }));
            for (name, counts) in stored.counts.into_iter().filter(|_| slots.contains(stored.slots.first)) {
                let sum = all.counts.entry(name).or_default();
                *sum = Counts { alerts: sum.alerts + counts.alerts, rejects: sum.rejects + counts.rejects };
            }
        }
        Ok(all)
    }
}

pub fn unfit(cause: impl Display) -> Error {
    Error::new(format!("a checkpoint part does not load: {cause}"))
}
