//! A table's rows as a part of a checkpoint, in layers.
//!
//! Rows are never changed, only added with a higher number or removed. So a layer has the rows from some number on, and
//! one bit for every row that is still there. The lowest layer starts at 0.

use std::iter::once;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use epzilla_model::codec::{self, Envelope};
use epzilla_model::{Schema, SchemaKind, Value};
use serde::{Deserialize, Serialize};

use super::rows::{BLOCK, Presence, Rows, is_present};

const LAYER: Envelope = Envelope { what: "a layer of a table", magic: *b"EPZB", version: 1 };
/// Rows are encoded in pieces of about this many, so that no more are decoded at once.
const PIECE_ROWS: usize = 4_096;

/// As they were at one position. A clone is cheap.
#[derive(Clone)]
pub struct TableRows(pub(super) Arc<Rows>);

#[derive(Serialize, Deserialize)]
struct Head {
    width: usize,
    key: Vec<usize>,
    written: u64,
    declared: Range<u64>,
    presence: Vec<(u64, Presence)>,
}

impl TableRows {
    /// `None` for a stream.
    pub fn empty(schema: &Schema) -> Option<Self> {
        let SchemaKind::Table { key } = &schema.kind else { return None };
        Some(Self(Arc::new(Rows::new(schema.columns.len(), key[..].into(), 0))))
    }

    /// The number of the next row.
    pub fn written(&self) -> u64 {
        self.0.written
    }

    /// In the order in which they were written.
    pub fn iter(&self) -> impl Iterator<Item = &[Value]> {
        self.0.starting_at(0).map(|fact| fact.values)
    }

    /// About what they take in memory.
    pub fn bytes(&self) -> usize {
        self.0.bytes()
    }

    /// It goes on top of any state of the table in which at least `since` rows had been written.
    pub fn seal(&self, since: u64) -> Vec<u8> {
        let rows = &self.0;
        let head = Head {
            width: rows.width,
            key: rows.key.to_vec(),
            written: rows.written,
            declared: rows.declared.clone(),
            presence: rows.presence(),
        };
        let pieces = || {
            let mut facts = rows.starting_at(since).map(|fact| (fact.number, fact.values));
            let some = std::iter::from_fn(move || Some(Vec::from_iter(facts.by_ref().take(PIECE_ROWS))));
            once(codec::encode(&head)).chain(some.take_while(|some| !some.is_empty()).map(|some| codec::encode(&some)))
        };
        LAYER.seal_with(|bytes| {
            // Encoding twice takes less than the memory of a buffer that doubles.
            bytes.reserve_exact(pieces().map(|piece| size_of::<u64>() + piece.len()).sum());
            for piece in pieces() {
                bytes.extend((piece.len() as u64).to_le_bytes());
                bytes.extend(piece);
            }
        })
    }

    /// The lowest layer comes first.
    pub fn open(layers: Vec<Bytes>) -> Result<Self, codec::Error> {
        let top = layers.last().ok_or_else(ends_early)?;
        let Head { width, key, written, declared, presence } = codec::decode(take(&mut LAYER.unseal(top)?.1)?)?;
        let is_kept = |number: u64| {
            presence
                .binary_search_by_key(&(number / BLOCK), |(id, _)| *id)
                .is_ok_and(|at| is_present(&presence[at].1, number))
        };
        let mut rows = Rows::new(width, key.into(), 0);
        for layer in layers {
            let mut rest = LAYER.unseal(&layer)?.1;
            take(&mut rest)?;
            while !rest.is_empty() {
                for (number, values) in codec::decode::<Vec<(u64, Vec<Value>)>>(take(&mut rest)?)? {
                    if number >= rows.written && is_kept(number) && values.len() == width {
                        rows.push(number, values);
                    }
                }
            }
        }
        (rows.written, rows.declared) = (written, declared);
        if rows.presence() != presence {
            return Err(codec::Error::Damaged("its layers lack some rows of the table".into()));
        }
        Ok(Self(Arc::new(rows)))
    }
}

/// One piece, which has its length before it.
fn take<'a>(rest: &mut &'a [u8]) -> Result<&'a [u8], codec::Error> {
    let (length, after) = rest.split_first_chunk().ok_or_else(ends_early)?;
    let (piece, after) = after.split_at_checked(u64::from_le_bytes(*length) as usize).ok_or_else(ends_early)?;
    *rest = after;
    Ok(piece)
}

fn ends_early() -> codec::Error {
    codec::Error::Damaged("a layer of a table ends early".into())
}
