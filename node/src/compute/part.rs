//! A shard's part of a checkpoint: the engine's pieces, and what the node knows of its definitions besides.

use std::collections::BTreeMap;
use std::fmt::Display;

use bytes::Bytes;
use epzilla_catalog::Quarantine;
use epzilla_engine::{Saving, StatePiece};
use epzilla_model::codec::{self, Envelope, tagged};
use epzilla_model::{Name, Position, Slot, SlotRange};
use serde::{Deserialize, Serialize};

use super::Error;

const PART: Envelope = Envelope { what: "a shard's part of a checkpoint", magic: *b"EPZP", version: 2 };

/// Since the definition was created.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub alerts: u64,
    pub rejects: u64,
}

/// What a part has besides the engine's state.
#[derive(Default, Serialize, Deserialize)]
pub struct Notes {
    /// By folded name, without those that have given nothing.
    pub counts: BTreeMap<Name, Counts>,
    /// The definitions that could not be restored, until the log says so too. The part has no state for them.
    pub stopped: Vec<Quarantine>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    position: Position,
    slots: SlotRange,
    pieces: Vec<(Option<Slot>, Bytes)>,
    notes: Notes,
}

impl Stored {
    fn open(part: &[u8]) -> Result<Self, codec::Error> {
        match PART.unseal(part)? {
            (1, content) => {
                let (position, slots, pieces, counts): (_, _, _, BTreeMap<Name, (u64, u64)>) = codec::decode(content)?;
                let counts = counts.into_iter().map(|(name, (alerts, rejects))| (name, Counts { alerts, rejects }));
                Ok(Self { position, slots, pieces, notes: Notes { counts: counts.collect(), stopped: Vec::new() } })
            }
            (_, content) => tagged::decode(content),
        }
    }
}

/// Sealing takes long, and any thread can do it.
pub enum Unsealed {
    Sealed(Bytes),
    Draft(Box<Saving>, SlotRange, Notes),
}

impl Unsealed {
    pub fn seal(self) -> Bytes {
        match self {
            Self::Sealed(part) => part,
            Self::Draft(saving, slots, notes) => seal(saving.position(), slots, saving.pieces(), notes),
        }
    }
}

pub fn seal(position: Position, slots: SlotRange, pieces: Vec<StatePiece>, notes: Notes) -> Bytes {
    let pieces = pieces.into_iter().map(|piece| (piece.slot, piece.bytes.into())).collect();
    PART.seal_with(|bytes| tagged::encode_into(bytes, &Stored { position, slots, pieces, notes })).into()
}

/// The contents of some parts of one checkpoint.
#[derive(Default)]
pub struct Parts {
    pub pieces: Vec<StatePiece>,
    pub notes: Notes,
}

impl Parts {
    /// A part's counts go to the shard that has its first slot, so that a shard group's sums stay right.
    pub fn open(sealed: &[Bytes], position: Position, slots: SlotRange) -> Result<Self, Error> {
        let mut all = Self::default();
        // After a restore, every shard has the same part.
        let distinct = sealed.iter().enumerate().filter(|(at, part)| !sealed[..*at].contains(part));
        for (_, part) in distinct {
            let stored = Stored::open(part).map_err(unfit)?;
            if stored.position != position {
                return Err(unfit(format!("it was saved at position {}, not {}", stored.position.0, position.0)));
            }
            all.pieces.extend(stored.pieces.into_iter().map(|(slot, bytes)| StatePiece { slot, bytes: bytes.into() }));
            all.notes.stopped.extend(stored.notes.stopped);
            for (name, counts) in stored.notes.counts.into_iter().filter(|_| slots.contains(stored.slots.first)) {
                let sum = all.notes.counts.entry(name).or_default();
                *sum = Counts { alerts: sum.alerts + counts.alerts, rejects: sum.rejects + counts.rejects };
            }
        }
        Ok(all)
    }
}

pub fn unfit(cause: impl Display) -> Error {
    Error::new(format!("a checkpoint part does not load: {cause}"))
}
