//! The one binary encoding: bincode with variable-length integers, and an envelope for whatever is stored.
//!
//! bincode cannot skip a field that it does not know, so any change to a stored type needs a new format version.

use bincode::Options;
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(256);
    encode_into(&mut bytes, value);
    bytes
}

pub fn encode_into(bytes: &mut Vec<u8>, value: &impl Serialize) {
    bincode::options().serialize_into(bytes, value).expect("every sequence that we encode knows its length");
}

/// Reads what `encode` wrote. No length inside it is believed beyond the length of `bytes`.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    bincode::options()
        .with_limit(bytes.len() as u64)
        .deserialize(bytes)
        .map_err(|error| Error::Damaged(error.to_string()))
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("this is not {0}")]
    Foreign(&'static str),
    #[error("{what} has format version {found}, and this release reads version {known}")]
    Version { what: &'static str, found: u16, known: u16 },
    #[error("the data is damaged: {0}")]
    Damaged(String),
}

/// A kind of stored data. Its bytes are the magic, the version, a checksum of all the rest, and the content.
pub struct Envelope {
    pub what: &'static str,
    pub magic: [u8; 4],
    pub version: u16,
}

const HEAD_BYTES: usize = 6;

impl Envelope {
    pub fn seal(&self, value: &impl Serialize) -> Vec<u8> {
        let mut bytes = [&self.magic[..], &self.version.to_le_bytes(), &[0; 8]].concat();
        encode_into(&mut bytes, value);
        let (head, rest) = bytes.split_at_mut(HEAD_BYTES);
        let (sum, content) = rest.split_at_mut(8);
        sum.copy_from_slice(&checksum(head, content));
        bytes
    }

    pub fn open<T: DeserializeOwned>(&self, bytes: &[u8]) -> Result<T, Error> {
        let rest = bytes.strip_prefix(&self.magic).ok_or(Error::Foreign(self.what))?;
        match rest.first_chunk().map(|version| u16::from_le_bytes(*version)) {
            Some(found) if found != self.version => Err(Error::Version { what: self.what, found, known: self.version }),
            _ => decode(check(bytes)?),
        }
    }
}

/// Checks an envelope of any kind and version, and gives its content.
pub fn check(sealed: &[u8]) -> Result<&[u8], Error> {
    let parts = sealed.split_at_checked(HEAD_BYTES).and_then(|(head, rest)| Some((head, rest.split_first_chunk()?)));
    let (head, (sum, content)) = parts.ok_or_else(|| Error::Damaged("it ends early".into()))?;
    if *sum == checksum(head, content) { Ok(content) } else { Err(Error::Damaged("its checksum is wrong".into())) }
}

fn checksum(head: &[u8], content: &[u8]) -> [u8; 8] {
    xxh3_64_with_seed(content, xxh3_64(head)).to_le_bytes()
}

/// For `#[serde(with)]`: a decimal as its 16 bytes, which keep its scale.
pub mod decimal {
    use rust_decimal::Decimal;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(value: &Decimal, serializer: S) -> Result<S::Ok, S::Error> {
        value.serialize().serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Decimal, D::Error> {
        <[u8; 16]>::deserialize(deserializer).map(Decimal::deserialize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOTE: Envelope = Envelope { what: "a note", magic: *b"NOTE", version: 1 };

    #[test]
    fn any_flipped_bit_or_cut_is_refused() {
        let sealed = NOTE.seal(&"hello");
        assert_eq!(NOTE.open::<String>(&sealed).unwrap(), "hello");
        for at in 0..sealed.len() {
            let mut damaged = sealed.clone();
            damaged[at] ^= 4;
            assert!(NOTE.open::<String>(&damaged).is_err());
            assert!(NOTE.open::<String>(&sealed[..at]).is_err());
        }
    }

    #[test]
    fn a_newer_version_is_named() {
        let newer = Envelope { version: 2, ..NOTE }.seal(&1);
        assert_eq!(NOTE.open::<i32>(&newer), Err(Error::Version { what: "a note", found: 2, known: 1 }));
    }
}
