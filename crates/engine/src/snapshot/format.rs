//! The stored form of a piece of state.

use std::collections::BTreeMap;

use bytes::Bytes;
use epzilla_model::codec::{self, Envelope};
use epzilla_model::{Digest, Name, Position, Slot, Time};
use serde::{Deserialize, Serialize};

use crate::table::SavedTable;

const STATE: Envelope = Envelope { what: "a piece of engine state", magic: *b"EPZS", version: 2 };

#[derive(Serialize, Deserialize)]
pub struct Stored {
    pub position: Position,
    pub content: Content,
}

#[derive(Serialize, Deserialize)]
pub enum Content {
    Common {
        watermarks: BTreeMap<Name, Time>,
        tables: Vec<SavedTable>,
    },
    /// `format` is the version of `state`. Each kind of operator counts its own.
    Operator {
        identity: Digest,
        slot: Slot,
        format: u16,
        state: Bytes,
    },
    /// `state` has all waiting rows, and the keys that have changed.
    Changes {
        identity: Digest,
        slot: Slot,
        format: u16,
        state: Bytes,
        removed: Bytes,
    },
}

impl Stored {
    pub fn seal(&self) -> Vec<u8> {
        STATE.seal(self)
    }

    pub fn open(bytes: &[u8]) -> Result<Self, codec::Error> {
        match STATE.unseal(bytes)? {
            (1, content) => codec::decode(content).map(v1::migrate),
            (_, content) => codec::decode(content),
        }
    }
}

/// Version 1 named no operator's format. All were at their first.
mod v1 {
    use super::*;

    #[derive(Deserialize)]
    pub enum Content {
        Common { watermarks: BTreeMap<Name, Time>, tables: Vec<SavedTable> },
        Operator { identity: Digest, slot: Slot, state: Bytes },
    }

    pub fn migrate((position, content): (Position, Content)) -> Stored {
        let content = match content {
            Content::Common { watermarks, tables } => super::Content::Common { watermarks, tables },
            Content::Operator { identity, slot, state } => {
                super::Content::Operator { identity, slot, format: 1, state }
            }
        };
        Stored { position, content }
    }
}
