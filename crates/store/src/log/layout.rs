//! The bytes of a segment: a head, a note, and records. Numbers are little-endian.
//!
//! | Part | Bytes |
//! | --- | --- |
//! | head | the owner's envelope around the first record's number (8) |
//! | note | the number before which the records have been synced (8), and its checksum (8) |
//! | record | length (4), checksum of the content (8), checksum of those twelve bytes (4), content |
//!
//! A record's number seeds both of its checksums, so a record in the wrong place is a damaged one.
//!
//! The note tells a torn tail from damage. It is overwritten after each sync and becomes durable with the next, so it
//! may say too little but never too much. Putting it into later records would leave the last sync without a witness,
//! and would not show that a file has lost its end.

use epzilla_model::codec::{self, Envelope};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

pub const NOTE_AT: u64 = 22;
pub const RECORDS_AT: u64 = NOTE_AT + 16;
pub const HEADER_BYTES: usize = 16;

/// A segment without records.
pub fn empty(format: &Envelope, first: u64) -> Vec<u8> {
    [format.seal(&first.to_le_bytes()), note(first)].concat()
}

pub fn note(synced: u64) -> Vec<u8> {
    let number = synced.to_le_bytes();
    [number, xxh3_64(&number).to_le_bytes()].concat()
}

/// What the bytes before `RECORDS_AT` say.
pub struct Head {
    /// Of the format of the segment's records.
    pub version: u16,
    /// The records before it are known to have been synced. A torn note says nothing.
    pub synced: u64,
}

pub fn open(format: &Envelope, first: u64, bytes: &[u8]) -> Result<Head, codec::Error> {
    let (head, noted) = bytes.split_at(bytes.len().min(NOTE_AT as usize));
    let (version, content) = format.unseal(head)?;
    let found = u64::from_le_bytes(codec::decode(content)?);
    if found != first {
        return Err(codec::Error::Damaged(format!("it starts at record {found}, which is not what its name says")));
    }
    let synced = noted.first_chunk().map(|number| u64::from_le_bytes(*number));
    Ok(Head { version, synced: synced.filter(|&synced| note(synced) == noted).unwrap_or(first) })
}

#[derive(Clone, Copy, PartialEq)]
pub struct Header {
    pub length: u32,
    checksum: u64,
}

impl Header {
    /// `None` if the content is too long.
    pub fn of(number: u64, content: &[u8]) -> Option<Self> {
        Some(Self { length: content.len().try_into().ok()?, checksum: xxh3_64_with_seed(content, number) })
    }

    pub fn encode(self, number: u64) -> [u8; HEADER_BYTES] {
        let mut bytes = [0; HEADER_BYTES];
        bytes[..4].copy_from_slice(&self.length.to_le_bytes());
        bytes[4..12].copy_from_slice(&self.checksum.to_le_bytes());
        let check = xxh3_64_with_seed(&bytes[..12], number) as u32;
        bytes[12..].copy_from_slice(&check.to_le_bytes());
        bytes
    }

    pub fn decode(number: u64, bytes: &[u8]) -> Option<Self> {
        let (length, rest) = bytes.split_first_chunk()?;
        let header = Self { length: u32::from_le_bytes(*length), checksum: u64::from_le_bytes(*rest.first_chunk()?) };
        (header.encode(number) == bytes).then_some(header)
    }
}
